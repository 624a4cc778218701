"""The commands that make tables from saved fits."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

import foliax
from foliax.cli._console import say
from foliax.cli._options import (
    Draws,
    FileOptions,
    GroupEffects,
    Json,
    Levels,
    Missing,
    Parameter,
    Prob,
    Ratios,
    Response,
    Saved,
    with_file_options,
)
from foliax.cli._running import NOT_CONVERGED, hand_over
from foliax.errors import InputError, unknown

Kind = Annotated[
    Literal["mean", "link"],
    Option(help="The expected response, or the linear predictor."),
]
Format = Annotated[
    Literal["text", "markdown", "latex", "html", "csv", "json"] | None,
    Option(help="By default as the output's name ends, and else text."),
]
Output = Annotated[
    Path | None,
    Option("--output", "-o", help="A .md, .tex, .html, .csv or .json file."),
]
Contrasts = Annotated[
    Literal["control", "pairwise", "consecutive", "average"] | None,
    Option(help="Compare the levels."),
]
Control = Annotated[str | None, Option(help="The level to compare the others with.")]
Ratio = Annotated[
    bool, Option("--ratio", help="Compare as ratios. Odds ratios need --kind link.")
]
Digits = Annotated[int | None, Option(min=0, max=15, help="After the decimal point.")]
Seed = Annotated[int | None, Option(min=0, help="Fixes the effects of new groups.")]


def _repeatable(metavar: str, text: str) -> Any:
    return Option(metavar=f"<{metavar}>", help=f"{text} Repeatable.")


def summary(
    fit: Saved,
    prob: Prob = 0.95,
    ratios: Ratios = False,
    levels: Levels = False,
    json: Json = False,
) -> None:
    """Print a saved fit, as foliax fit did."""
    hand_over(foliax.load(fit), None, None, levels, json, prob, ratios)


def table(
    fits: Annotated[list[Path], Argument(help="Files from foliax fit --output.")],
    heading: Annotated[
        list[str] | None, _repeatable("text", "One a fit. By default the files' names.")
    ] = None,
    term: Annotated[
        list[str] | None, _repeatable("name", "Show only these, in this order.")
    ] = None,
    ratios: Ratios = False,
    group: Annotated[
        str | None, Option(help="Show the own coefficients of this factor's levels.")
    ] = None,
    variance_shares: Annotated[
        bool,
        Option("--variance-shares", help="Show each term's share of the variance."),
    ] = False,
    prob: Prob = 0.95,
    digits: Digits = None,
    format: Format = None,
    output: Output = None,
) -> None:
    """Put saved fits side by side, as text, Markdown, LaTeX, HTML or CSV."""
    from foliax.cli._estimates import choose_format, write_estimates

    chosen = choose_format(format, output, fits)
    if sum([ratios, group is not None, variance_shares]) > 1:
        raise InputError("Give one of --ratios, --group and --variance-shares.")
    stems = [path.stem for path in fits] if fits[1:] else [""]
    headings = heading or (stems if len(set(stems)) == len(fits) else [*map(str, fits)])
    if not len(headings) == len(set(headings)) == len(fits):
        raise InputError(
            "Give each fit once, and a --heading of its own or none at all."
        )
    loaded = list(map(foliax.load, fits))
    with _reporting(loaded):
        results: list[Any] = loaded
        if group is not None:
            results = [each.group_coefficients(group, prob) for each in loaded]
        elif variance_shares:
            results = [each.variance_shares(prob=prob) for each in loaded]
        columns = dict(zip(headings, results, strict=True))
        found = foliax.tabulate(columns, term, ratios=ratios, prob=prob, digits=digits)
        write_estimates(found, chosen, output)


@with_file_options
def average(
    options: FileOptions,
    fit: Saved,
    data: Annotated[
        Path | None, Argument(help="Such as a census. By default, the rows fitted.")
    ] = None,
    by: Annotated[
        list[str] | None, _repeatable("column", "Average within its levels.")
    ] = None,
    weights: Annotated[
        str | None, Option(help="A column, such as each row's number of people.")
    ] = None,
    contrasts: Contrasts = None,
    control: Control = None,
    ratio: Ratio = False,
    kind: Kind = "mean",
    parameter: Parameter = None,
    response: Response = None,
    group_effects: GroupEffects = True,
    missing: Missing = "error",
    prob: Prob = 0.95,
    draws: Draws = None,
    seed: Seed = None,
    digits: Digits = None,
    format: Format = None,
    output: Output = None,
) -> None:
    """Average a saved fit's predictions over rows, as in poststratification."""
    from foliax.cli._estimates import choose_format, write_estimates
    from foliax.cli._predict import one_response, read_census

    chosen = choose_format(format, output, [fit, *filter(None, [data])])
    result = one_response(foliax.load(fit), response)
    extra = dict.fromkeys(by or (), True) | ({weights: False} if weights else {})
    rows = data and read_census(result, data, options, group_effects, missing, extra)
    with _reporting([result]):
        found = result.average(
            rows,
            by,
            weights,
            contrasts=contrasts,
            control=control,
            ratio=ratio,
            kind=kind,
            include_group_specific=group_effects,
            parameter=parameter,
            prob=prob,
            draws=draws,
            seed=seed,
            missing=missing,
        )
        write_estimates(found, chosen, output, digits)


def means(
    fit: Saved,
    names: Annotated[
        list[str] | None, Argument(help="The columns whose levels get a mean each.")
    ] = None,
    by: Annotated[
        list[str] | None, _repeatable("column", "Compare within its levels.")
    ] = None,
    contrasts: Contrasts = None,
    control: Control = None,
    ratio: Ratio = False,
    at: Annotated[
        list[str] | None, _repeatable("column=value", "A value of the grid.")
    ] = None,
    weights: Annotated[
        Literal["equal", "proportional", "outer", "cells", "flat"],
        Option(help="Of the cells that are averaged."),
    ] = "equal",
    kind: Kind = "mean",
    regrid: Annotated[
        bool, Option("--regrid", help="Average means, not linear predictors.")
    ] = False,
    parameter: Parameter = None,
    response: Response = None,
    prob: Prob = 0.95,
    digits: Digits = None,
    format: Format = None,
    output: Output = None,
) -> None:
    """Give a saved fit's estimated marginal means, or their contrasts."""
    from foliax.cli._estimates import choose_format, write_estimates
    from foliax.cli._predict import one_response

    chosen = choose_format(format, output, [fit])
    result = one_response(foliax.load(fit), response)
    with _reporting([result]):
        found = result.means(
            names or None,
            by,
            contrasts=contrasts,
            control=control,
            ratio=ratio,
            at=_values(at or [], result._kept.table),
            weights=weights,
            kind=kind,
            regrid=regrid,
            parameter=parameter,
            prob=prob,
        )
        write_estimates(found, chosen, output, digits)


def _values(settings: Sequence[str], rows: Any) -> dict[str, list[Any]]:
    """Each `column=value`, with the value of the column's kind."""
    found: dict[str, list[Any]] = {}
    for name, equals, text in (setting.partition("=") for setting in settings):
        if not equals:
            raise InputError(f"Cannot read --at {name!r}. Write it as 'age=50'.")
        if name not in rows:
            raise unknown("column", name, rows.columns)
        value: Any = text
        if rows[name].dtype.kind in "iuf":
            try:
                value = int(text) if text.isdigit() else float(text)
            except ValueError:
                raise InputError(f"In --at: {name!r} takes a number.") from None
        elif rows[name].dtype.kind not in "mM":
            value = {str(level): level for level in rows[name].unique()}.get(text, text)
        found.setdefault(name, []).append(value)
    return found


@contextmanager
def _reporting(fits: Sequence["foliax.Fit"]) -> Iterator[None]:
    """Warnings go to standard error, and the status says whether all converged."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = lambda text, *_: say(f"Warning: {text}", sys.stderr)
        yield
    for verdict in filter(None, (each.verdict for each in fits)):
        say(f"Warning: {verdict}", sys.stderr)
        raise typer.Exit(NOT_CONVERGED)
