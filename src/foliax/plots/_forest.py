"""The forest plot of a meta-analysis."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from foliax.errors import InputError, unknown
from foliax.plots._figures import (
    BLUE,
    RED,
    WIDTH,
    Sheet,
    as_label,
    assignments,
    evenly,
    part_of,
    value_text,
)
from foliax.plots._intervals import (
    as_ratios,
    interval_texts,
    mark_no_effect,
    name_rows,
)
from foliax.plots._libraries import Axes
from foliax.regression._fit import Fit
from foliax.regression.analysis import (
    Draws,
    choose_seed,
    elements,
    moments,
    summary_columns,
)
from foliax.regression.analysis._columns import is_number, labels_of, predictors
from foliax.regression.analysis._conditional import typical_grid
from foliax.regression.analysis._imputed import filled

MAX_ROWS = 150  # three pages
MAX_SUBGROUPS = 12
_NEW = "`a new study`"


class Row(NamedTuple):
    """Each of its marks is an estimate and the ends of an interval."""

    label: str
    marks: dict[str, np.ndarray]
    bold: bool = False


def has_errors(fit: Fit) -> bool:
    return fit._rows is not None and fit._training.response.standard_errors is not None


def forest(
    fit: Fit,
    *,
    labels: Any = None,
    by: str | bool = True,
    at: Mapping[str, Any] | None = None,
    sort: bool = False,
    ratios: bool | str = False,
    prob: float = 0.95,
    seed: int | None = 0,
    ax: Any = None,
) -> Sheet:
    """Each row's estimate as observed and as shrunken, the pooled estimate, and the
    interval for the true effect in a new study, which is new in every grouping.

    A moderator that is a factor makes subgroups, each with its own diamond. For the
    diamonds other moderators are held, as in `conditional_effects`. `ratios` may be
    their name, such as "Odds ratio".
    """
    quantity, ratios = _quantity(fit, ratios), bool(ratios)
    summary_columns(prob)
    design, at = fit._training, dict(at or {})
    if (errors := design.response.standard_errors) is None:
        raise InputError(
            "A forest plot needs estimates with their standard errors, as in "
            'se(y, error) ~ 1 + (1 | study). For other models, see plot("groups").'
        )
    table, y = filled(design), design.response.values
    terms: Any = [term for term in design.all_terms if term.section == "groups"]
    studies = [k for k in fit.group_columns if any(k in t.grouped_by for t in terms)]
    moderators = [k for k in fit.predictors if k not in studies]
    for name in set(predictors(fit, at)) - set(moderators):
        raise unknown("moderator", name, moderators)
    split = _subgroups(fit, table, by, [k for k in moderators if k not in at])
    grid, _, typical = typical_grid(fit, design, split, at, points=2)
    held = {k: typical.get(k, grid[k].iloc[0]) for k in moderators if k not in split}
    draws, seed = Draws.enough(fit.trace, None, len(y)).count, choose_seed(seed)

    def estimates(data: Any, groups: bool) -> np.ndarray:
        found = fit.predict_summary(data, "mean", groups, seed, prob, draws=draws)
        return found.to_numpy()[:, [0, 2, 3]]

    names, heading, order = _names(table, studies, labels)
    order = np.argsort(y, kind="stable") if sort else order
    order = order[design.weights[order] > 0]
    total, ranked = len(order), order[np.argsort(y[order])]
    order = order[np.isin(order, ranked[evenly(total, MAX_ROWS)])]
    reach = special.ndtri(0.5 + prob / 2) * np.array([0, -1, 1])
    each = {"observed": y[:, None] + errors[:, None] * reach}
    each |= {"shrunken": estimates(None, True)} if terms else {}
    each |= {"expected": estimates(None, False)} if held else {}
    pooled = {"pooled": estimates(grid, False)}
    try:
        if studies:
            pooled["new"] = estimates(grid.assign(**dict.fromkeys(studies, _NEW)), True)
            pooled["new"][:, 0] = pooled["pooled"][:, 0]  # without simulation's error
    except InputError:  # A known covariance has no place for a new level.
        pass

    def rows() -> Iterator[Row]:
        for i in range(len(grid)):
            own = order
            for name in split:
                own = own[(table[name] == grid[name].iloc[i]).to_numpy()[own]]
                yield from [Row("", {})] * (i > 0)
                yield Row(assignments([(name, grid[name].iloc[i])]), {}, bold=True)
            yield from (Row(names[j], {k: v[j] for k, v in each.items()}) for j in own)
            for mark, values in pooled.items():
                label = "Pooled" if mark == "pooled" else "A new study"
                yield Row(label, {mark: values[i]}, bold=mark == "pooled")

    every = list(rows())
    sheet = Sheet.of(ax, size=(WIDTH, 2.2 + 0.25 * len(every)))
    axes = sheet.grid[0]
    keys = _draw(axes, every, heading, ratios)
    mark_no_effect(axes, ratios, reach=1)
    axes.set_xlabel(as_label(quantity, 80))
    notes = [f"Pooled at {assignments(held.items())}"] if held else []
    sheet.note("\n".join([*_spreads(fit, prob, ratios), *notes]))
    if sheet.own:
        sheet.legend([*keys.values()], [*keys], loc="outside lower center", ncols=5)
    part = part_of(len(order), total, "estimates, evenly spaced in size")
    source = "Prior draws" if fit.prior_only else "Meta-analysis"
    return sheet.titled(f"{source}, with {100 * prob:g}% intervals{part}")


def _quantity(fit: Fit, ratios: bool | str) -> str:
    """The axis's name. The data say what kind of ratio it is only in `log(odds)`."""
    if not ratios:
        return fit._recipe.response
    if isinstance(ratios, str):
        return ratios
    value = fit._recipe.left.value
    logged = value and value.calls("log", "np.log") and not value.arguments[1:]
    return value.arguments[0].text.strip("`") if value and logged else "Ratio"


def _subgroups(fit: Fit, table: pd.DataFrame, by: Any, known: list[str]) -> list[str]:
    """The moderator that makes them, if there is one."""
    factors = [
        name
        for name in known
        if table[name].nunique()
        <= (2 if is_number(fit, table[name]) else MAX_SUBGROUPS)
    ]
    if isinstance(by, bool) or by is None:
        return factors[: bool(by)]
    if not isinstance(by, str) or by not in factors:
        raise InputError(
            f"{unknown('moderator for subgroups:', by, factors)} It must be a factor "
            f"in the formula, with at most {MAX_SUBGROUPS} levels, and not in at."
        )
    return [by]


def _names(
    table: pd.DataFrame, studies: list[str], labels: Any
) -> tuple[list[str], str, np.ndarray]:
    """Each row's label, their heading, and an order that keeps a study's rows together.

    By default a label has the grouping columns, from the coarsest until rows differ.
    """
    columns = sorted(studies, key=lambda name: table[name].nunique())
    enough = (
        i for i in range(1, len(columns)) if not table.duplicated(columns[:i]).any()
    )
    shown = table[columns[: next(enough, None)]]
    keys = [np.arange(len(table)), *(pd.factorize(table[k])[0] for k in columns[::-1])]
    if labels is not None:
        shown = labels_of(labels, table, None).to_frame().rename(columns={"by": ""})
    elif not columns:
        shown = table.index.to_frame().rename(columns={0: "Row"})
    texts = [", ".join(map(value_text, row)) for row in shown.itertuples(index=False)]
    heading = as_label(", ".join(map(str, shown.columns)), 30)
    return [as_label(text, 36) for text in texts], heading, np.lexsort(keys)


def _spreads(fit: Fit, prob: float, ratios: bool) -> list[str]:
    """The heterogeneity, τ, if a few numbers say it."""
    sds = [p for p in elements(fit, levels=False) if "|" in p.variable]
    sds = [p for p in sds if p.variable.endswith("_sigma")]
    return [
        f"τ by {as_label(p.name.removeprefix('1|').replace('_sigma', ''), 30)} = "
        + interval_texts(moments(p.draws.ravel(), prob)[:, [0, 2, 3]])[0]
        + " on the log scale" * ratios
        for p in (sds if len(sds) <= 3 else ())
    ]


def _draw(axes: Axes, rows: list[Row], heading: str, ratios: bool) -> dict[str, Any]:
    """Returns the keys of a legend, by their texts."""
    marks: dict[str, Any] = {}
    scale: Any = as_ratios if ratios else np.asarray
    for kind in {kind for row in rows for kind in row.marks}:
        places = [i for i, row in enumerate(rows) if kind in row.marks]
        marks[kind] = np.array(places), np.array([rows[i].marks[kind] for i in places])
    keys, apart = {}, 0.17 * ("shrunken" in marks)

    places, observed = marks["observed"]
    middle, low, high = scale(observed).T
    precision = (observed[:, 2] - observed[:, 1]) ** -2  # A square's area shows it.
    axes.hlines(places - apart, low, high, "k", linewidth=1)
    areas = (55 * precision / precision.max()).clip(6)
    keys["Observed"] = axes.scatter(middle, places - apart, areas, "k", marker="s")
    if "shrunken" in marks:
        middle, low, high = scale(marks["shrunken"][1]).T
        axes.hlines(places + apart, low, high, BLUE, linewidth=1.3)
        keys["Shrunken"] = axes.scatter(middle, places + apart, 16, BLUE, zorder=3)
    for kind, text, colour in (
        ("expected", "Expected from the moderators", "0.82"),
        ("pooled", "Pooled", RED),
    ):
        for place, numbers in zip(*marks.get(kind, ((), ())), strict=True):
            x, y = scale(numbers)[[1, 0, 2, 0]], place + np.array([0, -0.4, 0, 0.4])
            (keys[text],) = axes.fill(x, y, color=colour, linewidth=0, zorder=0.5)
    if "new" in marks:
        places, (_, low, high) = marks["new"][0], scale(marks["new"][1]).T
        keys["Prediction interval"] = axes.hlines(places, low, high, RED, linewidth=2.5)
    if len(marks["pooled"][0]) == 1 and "expected" not in marks:
        axes.axvline(scale(marks["pooled"][1][0, 0]), color=RED, ls=":", lw=1, zorder=0)

    def column(*kinds: str) -> list[Any]:
        found = ([row.marks[k] for k in kinds if k in row.marks] for row in rows)
        return [own[0] if own else np.full(3, np.nan) for own in found]

    both = scale([*column("observed"), *column("shrunken", "pooled", "new")])
    texts = interval_texts(both, ratios, alike=True)
    columns = {"Observed": texts[: len(rows)], "Model": texts[len(rows) :]}
    bold = [i for i, row in enumerate(rows) if row.bold]
    name_rows(axes, [row.label for row in rows], columns, heading=heading, bold=bold)
    return keys
