"""Fits or tables of estimates side by side, for a paper."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from foliax._files import replacing
from foliax.errors import InputError, some, unknown
from foliax.regression._fit import Fit
from foliax.regression.analysis import _markup, described, of_interest
from foliax.regression.analysis._interest import MANY, Described, stem
from foliax.regression.analysis._ratios import ratio_variables
from foliax.regression.analysis._summary import rounded

FORMATS = {".md": "markdown", ".tex": "latex", ".csv": "csv", ".html": "html"}
OMITTED = ("dummies", "basis")
MAX_CELLS = 100_000  # A longer table is data, which pandas writes better.


class _Column(NamedTuple):
    numbers: pd.DataFrame
    """The estimate, the interval's ends, and any probabilities."""
    facts: dict[str, str]
    """What stands below those, such as the number of rows."""
    label: str | None
    ratios: bool
    warning: str | None


def tabulate(
    results: Any,
    names: str | Iterable[str] | None = None,
    *,
    ratios: bool = False,
    prob: float = 0.95,
    digits: int | None = None,
    labels: Mapping[Any, str] | None = None,
) -> "Tabulated":
    """A table for a paper, with a column of estimates and intervals for each result.

    Args:
        results: A fit, or a table such as `means` or `average` gives. Or several of
            either, in a list or in a dict by their headings.
        names: The variables or single parameters to show, in order. By default the
            coefficients, then the intercepts and sds. Many dummies are only mentioned.
        ratios: Show the fits' `ratios`, in the place of their summaries.
        prob: The probability of the fits' intervals.
        digits: After the decimal point. By default, as an interval's width warrants.
        labels: Words to show in the place of some names or levels.

    Returns:
        What prints as text, and has `to_markdown`, `to_latex`, `to_csv` and `save`.

    Examples:
        >>> import foliax
        >>> import pandas as pd
        >>> found = pd.DataFrame({"mean": 0.5, "2.5%": 0.2, "97.5%": 0.8}, ["dose"])
        >>> print(foliax.tabulate({"Crude": found}))
                          Crude
        dose  0.50 [0.20, 0.80]
        Posterior means, with 95% intervals.
    """
    if isinstance(results, Fit | pd.DataFrame):
        results = {"": results}
    elif not isinstance(results, Mapping):
        listed = list(results) if isinstance(results, list | tuple) else [results]
        results = {f"({i})": each for i, each in enumerate(listed, 1)}
    if not results or len(set(map(str, results))) < len(results):
        raise InputError(
            "tabulate() needs a result, and a heading of its own for each."
        )
    if not (digits is None or (isinstance(digits, int) and 0 <= digits <= 15)):
        raise InputError(f"digits must be a whole number from 0 to 15, not {digits!r}.")
    if not isinstance(labels or {}, Mapping):
        raise InputError("labels must be a dict of words, by the names they replace.")
    names = [names] if isinstance(names, str) else names and list(names)
    columns, roles = {}, {}
    for heading, each in results.items():
        if isinstance(each, Fit):
            columns[str(heading)], own = _of_fit(each, names, ratios, prob)
            roles = roles | {k: v for k, v in own.items() if k not in roles}
        else:
            columns[str(heading)] = _of_table(each)
    index = _rows([each.numbers.index for each in columns.values()], roles, names)
    if len(index) * len(columns) > MAX_CELLS:
        raise InputError(f"The table would have more than {MAX_CELLS:,} estimates.")
    words = {str(name): str(word) for name, word in (labels or {}).items()}
    return Tabulated(columns, index, digits, words)


def _of_fit(
    fit: Fit, names: Any, ratios: bool, prob: float
) -> tuple[_Column, dict[str, tuple[str, bool]]]:
    """With each row's variable, and whether that is among the terms of interest."""
    every, wanted, facts = described(fit), of_interest(fit), {}
    variables = list(ratio_variables(fit) if ratios else every)
    levels = bool(names) and not ratios and not set(names) <= set(every)
    table = fit.ratios(prob) if ratios else fit.summary(levels, prob)
    roles = {}
    for variable in [*variables, *fit._recipe.levels * levels]:
        own = every.get(variable, Described("other", 0))
        short = own.role == "coefficient" or own.size <= MANY
        if names or variable in wanted or (short and own.role not in OMITTED):
            rows = fit._variable(variable)[0]
            roles |= dict.fromkeys(rows, (variable, variable in wanted))
        elif own.role == "dummies":
            facts[variable if own.size > 1 else f"{stem(variable)}…"] = "yes"
    # Its text has the count even if the rows were not saved, or were shared out.
    for count in re.findall(r"^Rows: +([\d,]+)$", fit._recipe.description, re.M)[:1]:
        facts["Rows"] = count
    warning = fit.verdict or (fit.prior_only and "These are draws from the prior.")
    column = _of_table(table.loc[list(roles)])
    label = table.attrs.get("label")
    return column._replace(facts=facts, label=label, warning=warning or None), roles


def _of_table(table: Any) -> _Column:
    heads = list(map(str, table.columns)) if isinstance(table, pd.DataFrame) else []
    middle = [name for name in ("mean", "median") if name in heads][:1]
    ends = [k for k in heads if k.endswith("%") and k[:-1].replace(".", "").isdigit()]
    if not middle or len(ends) != 2:
        raise InputError(
            "tabulate() takes fits, or tables with a mean or a median and an interval, "
            f"and this {type(table).__name__} is neither."
        )
    if table.index.has_duplicates:
        twice = table.index[table.index.duplicated()].tolist()
        raise InputError(f"The table has several rows for {some(twice)}.")
    chances = [k for k in heads if k.startswith("P(") or k == "probability"]
    numbers, said = (
        pd.DataFrame(table[middle + ends + chances], dtype=float),
        table.attrs,
    )
    label = ", ".join(str(e) for e in (said.get("label"), table.columns.name) if e)
    return _Column(numbers, {}, label, said.get("null") == 1, said.get("warning"))


def _rows(
    indexes: list[pd.Index], roles: Mapping[str, tuple[str, bool]], names: Any
) -> pd.Index:
    """Those of any column: as they are named, or else the terms of interest first."""
    if len({each.nlevels for each in indexes}) > 1:
        raise InputError("The tables' indexes must have the same number of levels.")
    index = indexes[0].append(indexes[1:]).unique().set_names(indexes[0].names)
    if not names:
        later = [not roles.get(row, ("", True))[1] for row in index]
        return index[np.argsort(later, kind="stable")]
    keys = list(map(str, index.get_level_values(0)))
    owners, places = [roles.get(key, [key])[0] for key in keys], []
    for name in map(str, names):
        pairs = enumerate(zip(keys, owners, strict=True))
        if not (found := [i for i, both in pairs if name in both]):
            raise unknown("parameter", name, dict.fromkeys(owners + keys))
        places += found
    return index[list(dict.fromkeys(places))]


@dataclass(frozen=True, repr=False, eq=False)
class Tabulated:
    """What `foliax.tabulate` returns. Names and labels are escaped in every format."""

    _columns: dict[str, _Column]
    _index: pd.Index
    _digits: int | None
    _words: dict[str, str]

    def to_markdown(self) -> str:
        """A Markdown table and its note."""
        return _markup.as_markdown(*self._laid_out())

    def to_latex(self) -> str:
        """A `tabular` and its note. It needs the package booktabs."""
        return _markup.as_latex(*self._laid_out())

    def to_html(self) -> str:
        """An HTML table and its note."""
        return _markup.as_html(*self._laid_out())

    def to_frame(self) -> pd.DataFrame:
        """A column for each number, in full, and for any warning."""
        head, *labels = self._labels()
        parts = []
        for heading, column in self._columns.items():
            own = column.numbers.reindex(self._index).reset_index(drop=True)
            if column.warning:
                own["warning"] = column.warning
            parts.append(own.add_prefix(heading and f"{heading} "))
        levels = [[row[j] for row in labels] for j in range(len(head))]
        index = pd.MultiIndex.from_arrays(levels, names=[e or "term" for e in head])
        index = index if head[1:] else index.get_level_values(0)
        return pd.concat(parts, axis=1).set_axis(index)

    def to_csv(self) -> str:
        """Of `to_frame`. Text that a spreadsheet would run as a formula gets an
        apostrophe in front."""
        table = self.to_frame().reset_index(allow_duplicates=True)
        table = table.map(lambda e: _markup.inert(e) if isinstance(e, str) else e)
        table = table.rename(columns=_markup.inert)
        return table.to_csv(index=False, lineterminator="\r\n")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it in the format that the name ends in: .md, .tex, .csv or .html."""
        if (suffix := Path(path).suffix.lower()) not in FORMATS:
            raise InputError(f"{path} must end in one of {', '.join(FORMATS)}.")
        text = getattr(self, f"to_{FORMATS[suffix]}")()
        with replacing(path) as partial:
            partial.write_bytes(text.encode())

    def __repr__(self) -> str:
        return _markup.as_text(*self._laid_out())

    def _repr_html_(self) -> str:
        return self.to_html()

    def _labels(self) -> list[list[str]]:
        """The index's names, and then its rows."""
        levels = map(self._index.get_level_values, range(self._index.nlevels))
        rows = zip(*(level.astype(str) for level in levels), strict=True)
        head = ["" if name is None else str(name) for name in self._index.names]
        return [[self._words.get(cell, cell) for cell in row] for row in (head, *rows)]

    def _laid_out(self) -> tuple[list[list[str]], int, list[str]]:
        rows, count = self._labels(), self._index.nlevels
        facts = dict.fromkeys(k for each in self._columns.values() for k in each.facts)
        facts = sorted(facts, key="Rows".__eq__)
        rows += [[self._words.get(name, name), *[""] * (count - 1)] for name in facts]
        every = [each.numbers.reindex(self._index) for each in self._columns.values()]
        ratios = any(each.ratios for each in self._columns.values())
        sds = np.fmin.reduce([_sds(each.to_numpy(), ratios) for each in every])
        for (heading, column), table in zip(self._columns.items(), every, strict=True):
            cells = map(self._cell, table.to_numpy()[:, :3], sds)
            own = [[heading or column.label or "Estimate", *cells]]
            own[0] += [column.facts.get(name, "") for name in facts]
            for name in table.columns[3:]:
                own.append([name, *map(_chance, table[name]), *[""] * len(facts)])
            for row, *more in zip(rows, *own, strict=True):
                row += more
        return rows, count, self._notes()

    def _cell(self, numbers: np.ndarray, sd: float) -> str:
        if np.isnan(numbers[0]):
            return ""
        shown = rounded(numbers.tolist(), sd)
        if self._digits is not None:
            shown = [f"{x:.{self._digits}f}" for x in numbers]
        return "{} [{}, {}]".format(*shown)

    def _notes(self) -> list[str]:
        kinds, warnings = {}, []
        for heading, column in self._columns.items():
            middle, lower, upper = column.numbers.columns[:3]
            percent = float(upper[:-1]) - float(lower[:-1])
            text = f"Posterior {middle}s, with {percent:.10g}% intervals."
            if heading and column.label:
                text = f"{column.label}: {text[0].lower()}{text[1:]}"
            kinds.setdefault(text, []).append(heading)
            if column.warning:
                warnings.append(
                    f"WARNING{heading and ' for '}{heading}: {column.warning}"
                )
        if len(kinds) == 1:
            return [*kinds, *warnings]
        return [*(f"In {', '.join(v)}: {k}" for k, v in kinds.items()), *warnings]


def _sds(numbers: np.ndarray, ratios: bool) -> np.ndarray:
    """What sets each row's digits: half the shorter side of its interval. A ratio's
    lower end keeps two digits, down to a thousandth."""
    middle, lower, upper = numbers.T[:3]
    found = np.minimum(middle - lower, upper - middle) / 2
    found = np.minimum(found, np.clip(lower, 0.01, None)) if ratios else found
    return np.where(found > 1e-12 * abs(middle), found, np.nan)


def _chance(value: float) -> str:
    """Draws cannot show that it is 0 or 1."""
    if np.isnan(value):
        return ""
    return "<0.001" if value < 0.001 else ">0.999" if value > 0.999 else f"{value:.3f}"
