"""Sample a model, hand over its results, and end with the status that they call for."""

import sys
import warnings
from pathlib import Path
from typing import Any

import typer

import foliax
from foliax.cli._console import say, say_notes
from foliax.cli._outputs import print_fit
from foliax.errors import ConvergenceWarning, InputError

BAD_INPUT = 2
NOT_CONVERGED = 3
LOST_PROCESS = 4
INTERRUPTED = 130


def sample(model: "foliax.Model", cache: bool, **settings: Any) -> "foliax.Fit":
    if cache:
        try:
            foliax.use_compile_cache()
        except (OSError, RuntimeError, InputError) as error:  # The second: no home.
            say_notes([f"Compiled code is not kept for the next run: {error}"])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # `finish` says it
        warnings.filterwarnings("ignore", "Ctrl-C")
        # A cache that has become read-only or full still serves what it holds.
        warnings.filterwarnings("ignore", "Error writing persistent compilation cache")
        warnings.showwarning = lambda text, *_: say(f"Warning: {text}", sys.stderr)
        return model.fit(**settings)


def hand_over(
    result: "foliax.Fit",
    output: Path | None,
    report: Path | None,
    levels: bool,
    json: bool,
    prob: float,
    ratios: bool,
) -> None:
    try:
        if output:
            result.save(output)
        if report:
            result.report(report)
    finally:
        print_fit(result, levels, json, prob, ratios)
    finish(result)


def finish(result: "foliax.Fit") -> None:
    if not result.converged:
        say("Warning: The fit did not converge; see the summary's head.", sys.stderr)
    if result.interrupted:
        say("Ctrl-C stopped the run. The results hold the draws so far.", sys.stderr)
        raise typer.Exit(INTERRUPTED)
    if not result.converged:
        raise typer.Exit(NOT_CONVERGED)
