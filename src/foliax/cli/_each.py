"""`foliax fit --by`: a fit for each level, written as one table."""

import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import typer

import foliax
from foliax.cli._console import say
from foliax.cli._running import INTERRUPTED, NOT_CONVERGED
from foliax.cli._tables import Writer, choose_writer, write_table
from foliax.errors import InputError


def check(others: Mapping[str, Any], output: Path | None, json: bool) -> Writer:
    """Before any work. `others` are the options that concern a single fit."""
    for option in (name for name, given in others.items() if given):
        raise InputError(f"--by writes one table for many fits, and takes no {option}.")
    return choose_writer(output, json)


def run(
    formula: str,
    table: pd.DataFrame,
    writer: Writer,
    output: Path | None,
    levels: bool,
    **options: Any,
) -> None:
    """A level with no results still has a line, with its status and the cause."""
    summarise = _with_levels if levels else None
    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = lambda text, *_: say(f"Warning: {text}", sys.stderr)
        fits = foliax.fit_each(formula, table, summarise=summarise, **options)
    results, status = fits.table.drop(columns="status"), fits.status
    results = results.reset_index(-1, allow_duplicates=True)
    lines = status[[]].join(results).join(status[["status", "message"]], sort=False)
    write_table(lines.reset_index(allow_duplicates=True), writer, output)
    if (status["status"] == "not run").any():
        raise typer.Exit(INTERRUPTED)
    if status["status"].isin(["unconverged", "failed"]).any():
        raise typer.Exit(NOT_CONVERGED)


def _with_levels(fit: "foliax.Fit") -> pd.DataFrame:
    return fit.summary(levels=True)
