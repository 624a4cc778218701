"""The commands and their options."""

import io
import re
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any, Literal, TextIO

import typer
from typer import Argument, Option

import foliax
from foliax.cli._options import FileOptions
from foliax.errors import ConvergenceWarning, InputError

BAD_INPUT = 2
NOT_CONVERGED = 3

app = typer.Typer(
    help="Bayesian regression from a formula.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Progress = Annotated[bool, Option(help="Show a progress bar.")]
Cache = Annotated[bool, Option(help="Keep compiled code on disk for the next run.")]

_AS_OPTIONS = {
    'missing="drop"': "--missing drop",
    "center_predictors=False": "--no-center-predictors",
    "Convert it to dates.": "Give its --date-format, such as '%d/%m/%Y'.",
    "Convert it to numbers.": "Save it as plain numbers.",
    "Correct or empty such cells.": "Correct such cells, or name them with --na.",
}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def main(arguments: list[str] | None = None) -> None:
    """Run the command, and exit with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="foliax")
    except (InputError, OSError) as error:
        _say(f"Error: {error}", sys.stderr)
        sys.exit(BAD_INPUT)
    except MemoryError:
        _say("Error: There is not enough memory for this model and data.", sys.stderr)
        sys.exit(BAD_INPUT)


def _say(text: str, stream: TextIO | None = None) -> None:
    """Print in the command's terms. Control characters from a file are spelt out."""
    for argument, option in _AS_OPTIONS.items():
        text = text.replace(argument, option)
    text = _CONTROL.sub(lambda match: repr(match.group())[1:-1], text)
    print(text, file=stream, flush=True)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        _say(f"foliax {version('foliax')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        Option(
            "--version",
            callback=_show_version,
            is_eager=True,
            help="Print the version.",
        ),
    ] = False,
) -> None:
    pass


@app.command()
def fit(
    formula: Annotated[str, Argument(help="Such as 'y ~ x + (1 | g)'.")],
    data: Annotated[Path, Argument(help="A CSV, TSV, Parquet or xlsx file.")],
    family: Annotated[
        str,
        Option(
            help="gaussian, t, bernoulli, binomial, poisson, negativebinomial, gamma "
            "or beta."
        ),
    ] = "gaussian",
    link: Annotated[str | None, Option(help="Such as logit, probit or log.")] = None,
    prior: Annotated[
        list[str] | None,
        Option(metavar="<name=prior>", help="Such as 'x=Normal(0, 1)'. Repeatable."),
    ] = None,
    weights: Annotated[
        str | None, Option(help="The column that multiplies each log-likelihood.")
    ] = None,
    missing: Annotated[
        Literal["error", "drop"], Option(help="What to do with incomplete rows.")
    ] = "error",
    center_predictors: Annotated[
        bool, Option(help="Apply the Intercept's prior with predictors centred.")
    ] = True,
    show_priors: Annotated[
        bool, Option("--show-priors", help="Print the model and priors, and stop.")
    ] = False,
    chains: Annotated[int | None, Option(min=1, help="The number of chains.")] = None,
    draws: Annotated[
        int | None, Option(min=1, help="Draws a chain. By default, enough to converge.")
    ] = None,
    method: Annotated[str, Option(help="The sampler.")] = "auto",
    seed: Annotated[int | None, Option(min=0, help="Fixes the draws.")] = None,
    levels: Annotated[
        bool, Option("--levels", help="Show the effect of each level of a group.")
    ] = False,
    progress: Progress = True,
    cache: Cache = True,
    sheet: Annotated[str | None, Option(help="The workbook's sheet, by name.")] = None,
    encoding: Annotated[str, Option(help="Such as cp1252 or utf-16.")] = "utf-8",
    separator: Annotated[
        str | None, Option(help="One character, 'tab' or 'space'.")
    ] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark: . or ,")] = None,
    date_format: Annotated[str | None, Option(help="Such as '%d/%m/%Y'.")] = None,
    na: Annotated[
        list[str] | None,
        Option(
            metavar="<str>",
            help="A spelling of missing values; '' for none. Repeatable.",
        ),
    ] = None,
    skip_rows: Annotated[
        int | None, Option(min=0, max=10**9, help="Rows above the header.")
    ] = None,
    skip_footer: Annotated[
        int | None, Option(min=0, help="Rows with content below the data.")
    ] = None,
    pad_rows: Annotated[
        bool, Option("--pad-rows", help="Take short rows to lack their last cells.")
    ] = False,
    header: Annotated[
        bool, Option(help="Without a header the columns are V1, V2, ...")
    ] = True,
) -> None:
    """Fit a regression to a data file and print its summary.

    The status is 0 on success, 2 for bad input, and 3 if the fit did not converge.
    """
    from foliax.cli._read import read_table

    priors = split_priors(prior or [])
    options = FileOptions(
        encoding=encoding,
        separator=separator,
        decimal=decimal,
        date_format=date_format,
        na=tuple(na) if na else None,
        skip_rows=skip_rows,
        skip_footer=skip_footer,
        pad_rows=pad_rows,
        header=header,
        sheet=sheet,
    )
    table, notes = read_table(data, formula, weights, options)
    for note in notes:
        _say(f"Note: {note}", sys.stderr)

    model = foliax.Model(
        formula,
        table,
        family=family,
        link=link,
        priors=priors,
        weights=weights,
        missing=missing,
        center_predictors=center_predictors,
    )
    del table
    if show_priors:
        _say(str(model))
        return
    result = _sample(
        model,
        cache,
        chains=chains,
        draws=draws,
        method=method,
        seed=seed,
        progress=progress,
    )
    _say(result.describe(levels=levels))
    _finish(result)


@app.command()
def demo(
    seed: Annotated[int, Option(min=0, help="Fixes the data and the draws.")] = 0,
    progress: Progress = True,
    cache: Cache = True,
) -> None:
    """Fit simulated data, and print the true values beside the fit."""
    from foliax.cli._demo import FORMULA, TRUTH, simulate

    model = foliax.Model(FORMULA, simulate(seed), family="bernoulli")
    result = _sample(model, cache, seed=seed, progress=progress)
    table = result.summary().loc[list(TRUTH), ["mean", "sd"]]
    table.insert(0, "true", list(TRUTH.values()))
    _say(result.describe())
    _say("\nThe data were simulated. The true values beside the posterior:\n")
    _say(table.to_string(float_format="{:.3f}".format))
    _finish(result)


def split_priors(settings: list[str]) -> dict[str, str]:
    """Each `name=prior` as a pair. Both sides may hold = inside brackets."""
    priors = {}
    for setting in settings:
        match = re.fullmatch(r"(.+?)=\s*(\w+\s*(\([^()]*\))?)\s*", setting)
        if match is None:
            raise InputError(
                f"Cannot read --prior {setting!r}. Write it as 'x=Normal(0, 1)'."
            )
        name = match[1].strip().replace("`", "")
        if name in priors:
            raise InputError(f"--prior is given twice for {name!r}.")
        priors[name] = match[2]
    return priors


def _sample(model: "foliax.Model", cache: bool, **settings: Any) -> "foliax.Fit":
    if cache:
        foliax.use_compile_cache()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # `_finish` says it
        return model.fit(**settings)


def _finish(result: "foliax.Fit") -> None:
    if not result.converged:
        _say("Warning: The fit did not converge; see the summary's head.", sys.stderr)
        raise typer.Exit(NOT_CONVERGED)
