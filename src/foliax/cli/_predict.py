"""A file of new rows, with a saved fit's predictions beside them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

import foliax
from foliax.cli._console import say_notes
from foliax.cli._options import FileOptions
from foliax.cli._read import read_new_rows
from foliax.errors import some, unknown
from foliax.inference import trace_name
from foliax.regression.analysis._average import BLOCK
from foliax.regression.analysis._columns import rows_to_predict
from foliax.regression.design import Design
from foliax.regression.terms import prefix_of


def predict_file(
    fit: "foliax.Fit",
    path: Path,
    options: FileOptions,
    groups: bool,
    missing: Any,
    response: str | None,
    **settings: Any,
) -> pd.DataFrame:
    """The file's columns, then `predict_summary`'s. Each of several responses, and each
    class, takes a row of its own."""
    views = _views(fit := one_response(fit, response))
    recipes = [view._recipe for view in views]
    table, written, notes = read_new_rows(path, recipes, groups, options)
    for view in views:
        notes += _notes(view, view._design(table, groups=groups, missing=missing))
    say_notes(dict.fromkeys(notes))
    summary = fit.predict_summary(
        table, include_group_specific=groups, missing=missing, **settings
    )
    if len(views) > 1:
        order = written.index.get_indexer(summary.index.get_level_values(1))
        summary = summary.swaplevel(0, 1).iloc[order.argsort(kind="stable")]
    rows = summary.index.get_level_values(0)
    results = summary.reset_index(level=0, drop=True)
    if summary.index.nlevels > 1:
        results = results.reset_index()

    names: list[str] = []
    for name in map(str, written.columns):
        while name in names or name in results.columns:
            name += "_input"
        names.append(name)
    written = written.set_axis(names, axis=1).loc[rows].reset_index(drop=True)
    return pd.concat([written, results], axis=1)


def read_census(
    fit: "foliax.Fit",
    path: Path,
    options: FileOptions,
    groups: bool,
    missing: str,
    extra: dict[str, bool],
) -> pd.DataFrame:
    """The rows to average over, with the `extra` columns of `read_new_rows`."""
    recipes = [view._recipe for view in _views(fit)]
    table, _, notes = read_new_rows(path, recipes, groups, options, extra)
    for view in _views(fit):
        rows = rows_to_predict(view, table, groups, missing)[0]
        if dropped := len(table) - len(rows):
            notes.append(f"{dropped:,} of {len(table):,} rows lack a value: left out.")
        # One row of each combination of groups shows which are new.
        grouping = [k for k in map(str, rows) if "group" in view._roles[k]]
        if groups and grouping:
            few = table.loc[rows.drop_duplicates(grouping).index[:BLOCK]]
            notes += _notes(view, view._design(few, groups=True))
    say_notes(dict.fromkeys(notes))
    return table


def one_response(fit: "foliax.Fit", response: str | None) -> "foliax.Fit":
    """Its view of that response, or for None the whole fit."""
    if response not in (None, *fit.responses):
        raise unknown("response", response, fit.responses)
    return fit if response is None else _views(fit)[fit.responses.index(response)]


def _views(fit: Any) -> list["foliax.Fit"]:
    return [fit[name] for name in fit.responses] if fit.responses[1:] else [fit]


def _notes(fit: "foliax.Fit", design: Design) -> Iterator[str]:
    """A misspelt group would otherwise pass for a new one without a word."""
    yield from design.notes
    every = {
        group.factor: (f"{prefix_of(name)}{group.factor}__factor_dim", group.levels)
        for name, predictor in design.predictors.items()
        for group in predictor.groups
    }
    for factor, (axis, levels) in every.items():
        trace = (design.imputed[0][1] if design.imputed else fit).trace
        fitted = trace["posterior"].sizes[trace_name(axis)]
        if new := levels[fitted:]:
            yield (
                f"Levels of {factor!r} that were not fitted get effects drawn from "
                f"the groups' distribution: {some(new, 5)} ({len(new):,} in all)."
            )
