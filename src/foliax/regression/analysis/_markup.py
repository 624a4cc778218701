"""Rows of cells as Markdown, LaTeX or HTML, in which a user's text stays text."""

import html
import re
from collections.abc import Sequence

type Rows = Sequence[Sequence[str]]
"""The first is the header. Each starts with its labels, and then has its numbers."""

FORMULA = r"\s*[=+\-@]|[\t\r]"
"""How a cell starts that a spreadsheet would run, ..."""
NUMBER = r"\s*[+-][\d.,]*\d([eE][+-]?\d+)?\s*"
"""... unless it is no more than this."""

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")
_LATEX = {mark: "\\" + mark for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
    "…": r"\ldots{}",
}


def inert(text: str) -> str:
    """With an apostrophe in front, if a spreadsheet would run it as a formula."""
    runs = re.match(FORMULA, text) and not re.fullmatch(NUMBER, text)
    return f"'{text}" if runs else text


def one_line(text: str) -> str:
    return _CONTROL.sub(" ", text)


def as_text(rows: Rows, labels: int, notes: Sequence[str]) -> str:
    lines = _aligned([list(map(one_line, row)) for row in rows], labels)
    return "\n".join([*("  ".join(e).rstrip() for e in lines), *map(one_line, notes)])


def as_markdown(rows: Rows, labels: int, notes: Sequence[str]) -> str:
    def escaped(text: str) -> str:
        # A bracket makes a link only before another, a parenthesis or a colon.
        marks = r"[\\`*_{}<>|&$~#@^]|(?<=\])[(\[:]"
        return re.sub(marks, r"\\\g<0>", one_line(text))

    head, *body = _aligned([list(map(escaped, row)) for row in rows], labels)
    rule = ["-" * (len(cell) - 1) for cell in head]
    rule = [f":{e}" if j < labels else f"{e}:" for j, e in enumerate(rule)]
    lines = [f"| {' | '.join(row)} |" for row in (head, rule, *body)]
    return "\n".join([*lines, "", " ".join(map(escaped, notes)), ""])


def as_latex(rows: Rows, labels: int, notes: Sequence[str]) -> str:
    """It needs the package booktabs."""

    def escaped(text: str) -> str:
        text = "".join(_LATEX.get(mark, mark) for mark in one_line(text))
        text = re.sub(r"(^|(?<=[ \[]))-(?=\d)", "$-$", text)
        text = re.sub(r"-(?=-)", "-{}", text)
        # After the last line's \\, a bracket or a star would be read as its option.
        return "{}" + text if text.lstrip().startswith(("[", "*")) else text

    cells = _aligned([list(map(escaped, row)) for row in rows], labels)
    head, *body = (" & ".join(row) + r" \\" for row in cells)
    columns = "l" * labels + "r" * (len(rows[0]) - labels)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", head, r"\midrule", *body]
    lines += [r"\bottomrule", r"\end{tabular}", ""]
    note = " ".join(map(escaped, notes))
    return "\n".join([*lines, rf"\smallskip{{\footnotesize {note}}}", ""])


def as_html(rows: Rows, labels: int, notes: Sequence[str]) -> str:
    def line(row: Sequence[str], tag: str) -> str:
        cells = (
            f'<{tag} style="text-align:{"left" if j < labels else "right"}">'
            f"{html.escape(cell)}</{tag}>"
            for j, cell in enumerate(row)
        )
        return f"<tr>{''.join(cells)}</tr>"

    body = "\n".join(line(row, "td") for row in rows[1:])
    # These classes keep Jupyter from typesetting what lies between two $.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<table><thead>{line(rows[0], 'th')}</thead><tbody>\n{body}\n</tbody></table>"
        f"<p>{html.escape(' '.join(notes))}</p></div>\n"
    )


def _aligned(rows: Rows, labels: int) -> list[list[str]]:
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    return [
        [
            cell.ljust(width) if j < labels else cell.rjust(width)
            for j, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        for row in rows
    ]
