"""A fit as HTML, without pictures. Every user's text passes through `tag`."""

from collections.abc import Sequence
from html import escape

import pandas as pd

from foliax.inference import MAX_R_HAT, MIN_ESS
from foliax.regression._fit import Fit
from foliax.regression.analysis import abridged_summary, summary_text, worst_diagnostics

_ROWS_IN_A_NOTEBOOK = 60  # as pandas shows


def tag(name: str, text: object, attributes: str = "") -> str:
    return f"<{f'{name} {attributes}'.strip()}>{escape(str(text))}</{name}>"


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Each row starts with its name."""
    left = 'style="text-align:left"'
    head = "".join(tag("th", name) for name in header)
    body = "\n".join(
        f"<tr>{tag('th', name, left)}{''.join(tag('td', c) for c in cells)}</tr>"
        for name, *cells in rows
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody>\n{body}\n</tbody></table>"


def summary_table(shown: pd.DataFrame, note: str) -> str:
    _, *lines = summary_text(shown.reset_index(drop=True)).splitlines()
    rows = [[n, *line.split()[1:]] for n, line in zip(shown.index, lines, strict=True)]
    return table(["", *shown.columns], rows) + tag("p", note) * bool(note)


def verdict(fit: Fit) -> str:
    """Whether the draws can be trusted, in a box."""
    sizes = fit.trace["posterior"].sizes
    text = f"{sizes['chain']:,} chains of {sizes['draw']:,} draws. "
    if fit.verdict is None:
        ess, r_hat = worst_diagnostics(fit)
        head = "Converged."
        text += (
            f"The chains agree (R-hat is at most {r_hat:.3f}; the limit is "
            f"{MAX_R_HAT}), and every parameter's draws are worth at least {ess:,} "
            f"independent ones ({MIN_ESS:,} are required)."
        )
    else:
        head, text = "Warning: do not rely on these results.", text + fit.verdict
    if fit.prior_only:
        text += " These are draws from the prior: the responses played no part."
    colour = "#2e8b57" if fit.verdict is None else "#d32f2f"
    style = f"border-left:4px solid {colour};background:{colour}1a;padding:.6em 1em"
    return f'<p style="{style}">{tag("strong", head)} {escape(text)}</p>'


def model(fit: Fit) -> str:
    style = 'style="white-space:pre-wrap;max-height:30em;overflow:auto"'
    return tag("pre", fit._recipe.description, style)


def notebook_view(fit: Fit) -> str:
    """The verdict, the model with its priors, and the summary, as HTML."""
    shown = abridged_summary(fit, fit.summary(), _ROWS_IN_A_NOTEBOOK)
    parts = verdict(fit), model(fit), summary_table(*shown)
    # These classes keep Jupyter from typesetting what lies between two $.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
