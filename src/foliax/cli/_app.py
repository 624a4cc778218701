"""The commands and their options."""

import atexit
import gc
import io
import re
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

import foliax
from foliax.cli import _analyse, _cluster
from foliax.cli._console import say, say_error, say_notes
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
from foliax.cli._running import (
    BAD_INPUT,
    LOST_PROCESS,
    NOT_CONVERGED,
    finish,
    hand_over,
    sample,
)
from foliax.errors import ClusterError, InputError

app = typer.Typer(
    help="Bayesian regression from a formula.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_FORMATS = "CSV, TSV, xlsx, Parquet, Stata, SPSS, SAS or RDS"

Progress = Annotated[bool, Option(help="Show a progress bar.")]
Cache = Annotated[bool, Option(help="Keep compiled code on disk for the next run.")]
Output = Annotated[
    Path | None, Option("--output", "-o", help="Save the fit, as in fit.nc.")
]
Report = Annotated[Path | None, Option(help="Write a web page, as in report.html.")]


def main(arguments: list[str] | None = None) -> None:
    """Run the command, and exit with its status."""
    if arguments is None:  # The process is ours.
        _collect_seldom()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = _run(arguments)
    _cluster.leave(status)
    sys.exit(status)


def _collect_seldom() -> None:
    """Imports make some 450,000 lasting objects. To search those for garbage would take
    a tenth of a quick command, so the first collection waits until there are more."""
    gc.set_threshold(600_000)
    gc.callbacks.append(lambda *_: gc.set_threshold(50_000))
    atexit.register(gc.freeze)


def _run(arguments: list[str] | None) -> int:
    try:
        return app(arguments, prog_name="foliax")
    except SystemExit as stop:
        return int(stop.code or 0)
    except (InputError, OSError, ClusterError) as error:
        say_error(error)
        return LOST_PROCESS if isinstance(error, ClusterError) else BAD_INPUT
    except MemoryError:
        say("Error: There is not enough memory for this model and data.", sys.stderr)
        return BAD_INPUT


@app.callback(invoke_without_command=True)
def _main_options(
    version: Annotated[bool, Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        from importlib import metadata

        say(f"foliax {metadata.version('foliax')}")
        raise typer.Exit


@app.command()
@with_file_options
def fit(
    options: FileOptions,
    formula: Annotated[str, Argument(help="Such as 'y ~ x + (1 | g)'.")],
    data: Annotated[Path, Argument(help=f"A {_FORMATS} file.")],
    family: Annotated[
        list[str] | None,
        Option(
            metavar="<str>",
            help="One of gaussian, t, skew_normal, exgaussian, laplace, "
            "asymmetriclaplace, lognormal, shifted_lognormal, gamma, exponential, "
            "weibull, wald, cox, hurdle_gamma, hurdle_lognormal, tweedie, "
            "vonmises, beta, zero_inflated_beta, zero_one_inflated_beta, "
            "bernoulli, binomial, beta_binomial, poisson, negativebinomial, "
            "zero_inflated_poisson, zero_inflated_negativebinomial, "
            "zero_inflated_binomial, hurdle_poisson, hurdle_negativebinomial, "
            "cumulative, sratio, cratio, acat, categorical, multinomial, dirichlet. "
            "By default gaussian. Several responses take one, or one each.",
        ),
    ] = None,
    link: Annotated[
        list[str] | None,
        Option(metavar="<str>", help="Such as logit or log: one, or one each."),
    ] = None,
    rescor: Annotated[
        bool, Option("--rescor", help="Correlate the residuals of several responses.")
    ] = False,
    prior: Annotated[
        list[str] | None,
        Option(metavar="<name=prior>", help="Such as 'x=Normal(0, 1)'. Repeatable."),
    ] = None,
    weights: Annotated[
        str | None, Option(help="A column w of frequencies, or survey(w).")
    ] = None,
    adjacency: Annotated[
        list[str] | None,
        Option(
            metavar="<[column=]file>",
            help="The map for car(), icar() or bym2(): two columns of neighbours.",
        ),
    ] = None,
    matrix: Annotated[
        list[str] | None,
        Option(metavar="<name=file>", help="For gr(g, cov=name) or prec=. Repeatable."),
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="<column>", help="Fit each level on its own. Repeatable."),
    ] = None,
    missing: Missing = "error",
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
    prob: Prob = 0.95,
    ratios: Ratios = False,
    levels: Levels = False,
    output: Output = None,
    report: Report = None,
    json: Json = False,
    progress: Progress = True,
    cache: Cache = True,
    checkpoint: Annotated[
        Path | None, Option(help="Keep the draws here as they come, or go on from it.")
    ] = None,
    split: Annotated[
        Literal["chains", "rows"] | None, Option(help="Share these among devices.")
    ] = None,
    coordinator: Annotated[str | None, Option(help="Process 0's host:port.")] = None,
    processes: Annotated[int | None, Option(min=1, help="How many share it.")] = None,
    process: Annotated[int | None, Option(min=0, help="This one, from 0.")] = None,
) -> None:
    """Fit a regression to a data file and print its summary.

    The status is 0 on success, 2 for bad input, 3 if the fit did not converge, 4 if
    another process was lost, and 130 after Ctrl-C, which keeps the draws so far.
    """
    from foliax.cli import _each, _outputs
    from foliax.cli._maps import map_paths, read_maps
    from foliax.cli._matrices import matrix_paths, read_matrices
    from foliax.cli._read import read_table

    priors, maps = split_priors(prior or []), map_paths(adjacency or [])
    matrices = matrix_paths(matrix or [])
    if show_priors and (output or report):
        raise InputError("--show-priors fits nothing, so there is nothing to write.")
    outputs = {"--output": output, "--report": report, "--checkpoint": checkpoint}
    single = {"--report": report, "--checkpoint": checkpoint, "--split": split}
    single |= {"--show-priors": show_priors, "--ratios": ratios, "--prob": prob != 0.95}
    writer = _each.check(single, output, json) if by else None
    if not process:
        _outputs.check(outputs, [data, *maps.values(), *matrices.values()])
    _cluster.join(split, coordinator, processes, process)
    if report:
        _outputs.check_plots_installed()
    family = family or ["gaussian"]
    table, notes = read_table(data, formula, weights, options, family, by or ())
    say_notes(notes)

    stated: Any = dict(  # noqa: C408
        family=family if family[1:] else family[0],
        link=link and (link if link[1:] else link[0]),
        rescor=rescor,
        priors=priors,
        weights=weights,
        missing=missing,
        center_predictors=center_predictors,
        adjacency=read_maps(maps, table, options.encoding) if maps else None,
        matrices=read_matrices(matrices, options.encoding),
    )
    asked: Any = {"chains": chains, "draws": draws, "method": method, "seed": seed}
    asked["progress"] = progress
    if writer:
        return _each.run(
            formula, table, writer, output, levels, by=by, **stated, **asked
        )
    model = foliax.Model(formula, table, split=split, **stated)
    del table
    if show_priors:
        _outputs.print_model(model, json)
        return
    result = sample(model, cache, checkpoint=checkpoint, split=split, **asked)
    _cluster.waiting = False
    if not process:  # Process 0 speaks for all.
        hand_over(result, output, report, levels, json, prob, ratios)


@app.command()
@with_file_options
def predict(
    options: FileOptions,
    fit: Saved,
    data: Annotated[Path, Argument(help=f"New rows: a {_FORMATS} file.")],
    kind: Annotated[
        Literal["mean", "response", "link"],
        Option(help="The expected response, a new one, or the linear predictor."),
    ] = "mean",
    parameter: Parameter = None,
    response: Response = None,
    prob: Prob = 0.95,
    group_effects: GroupEffects = True,
    past: Annotated[
        bool, Option(help="Condition correlated residuals on the rows fitted.")
    ] = False,
    missing: Missing = "error",
    draws: Draws = None,
    seed: Annotated[
        int | None, Option(min=0, help="Fixes new groups, times and responses.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="By default, standard output.")
    ] = None,
    json: Json = False,
) -> None:
    """Predict new rows from a saved fit, and write them with the results as CSV.

    The status is 0 on success, 2 for bad input, and 3 if the fit had not converged.
    """
    from foliax.cli import _outputs
    from foliax.cli._predict import predict_file
    from foliax.cli._tables import choose_writer, write_table

    writer = choose_writer(output, json)
    _outputs.check({"--output": output}, [fit, data])
    result = foliax.load(fit)
    table = predict_file(
        result,
        data,
        options,
        groups=group_effects,
        missing=missing,
        response=response,
        kind=kind,
        parameter=parameter,
        past=past,
        prob=prob,
        draws=draws,
        seed=seed,
    )
    write_table(table, writer, output)
    if result.verdict is not None:
        say(f"Warning: {result.verdict}", sys.stderr)
        raise typer.Exit(NOT_CONVERGED)


for _command in (_analyse.summary, _analyse.table, _analyse.means, _analyse.average):
    app.command()(_command)


@app.command()
def pool(
    fits: Annotated[
        list[Path], Argument(help="Files from foliax fit --output, one for each table.")
    ],
    prob: Prob = 0.95,
    ratios: Ratios = False,
    levels: Levels = False,
    output: Output = None,
    report: Report = None,
    json: Json = False,
) -> None:
    """Combine the fits of one model to several imputed tables, and print the summary.

    The status is 0 on success, 2 for bad input, and 3 if a fit had not converged.
    """
    from foliax.cli import _outputs

    _outputs.check({"--output": output, "--report": report}, fits)
    if report:
        _outputs.check_plots_installed()
    hand_over(
        foliax.pool(map(foliax.load, fits)), output, report, levels, json, prob, ratios
    )


@app.command()
def demo(
    seed: Annotated[int, Option(min=0, help="Fixes the data and the draws.")] = 0,
    progress: Progress = True,
    cache: Cache = True,
) -> None:
    """Fit simulated data, and print the true values beside the fit."""
    from foliax.cli._demo import FORMULA, TRUTH, simulate

    model = foliax.Model(FORMULA, simulate(seed), family="bernoulli")
    result = sample(model, cache, seed=seed, progress=progress)
    table = result.summary().loc[list(TRUTH), ["mean", "sd"]]
    table.insert(0, "true", list(TRUTH.values()))
    say(result.describe())
    say("\nThe data were simulated. The true values beside the posterior:\n")
    say(table.to_string(float_format="{:.3f}".format))
    finish(result)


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
