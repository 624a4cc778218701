"""The chance that a planned study settles a hypothesis, by simulating the study."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from foliax._process import one_blas_thread
from foliax.errors import InputError, warn, whole_number
from foliax.regression._fit import Fit
from foliax.regression.analysis import Recipe, choose_seed
from foliax.regression.analysis._draws import stream
from foliax.regression.analysis._hypothesis import holds
from foliax.regression.design import redesign
from foliax.regression.many._jobs import Outcome, run_jobs
from foliax.regression.many._simulation import (
    Process,
    sampled,
    seed_for,
    simulated_design,
    troubles,
    with_response,
)
from foliax.regression.many._study import Study
from foliax.regression.many._truths import true_values

if TYPE_CHECKING:
    from foliax.regression._model import Model

MAX_ROWS = 1_000_000  # hundreds of fits of more would take days


def power(
    model: "Model",
    hypotheses: str | Iterable[str],
    truth: Mapping[str, float] | Fit | Literal["prior"],
    *,
    changing: Mapping[str, float] | None = None,
    sizes: int | Iterable[int] | None = None,
    unit: str | None = None,
    certainty: float = 0.975,
    repeats: int = 400,
    seed: int | None = None,
    cores: int | None = None,
    progress: bool = True,
) -> "Power":
    """The chance that a study like the model's rows finds a hypothesis to be true.

    Each repeat simulates responses, with new group effects, and fits them as
    `foliax.fit` would.

    Args:
        hypotheses: As for `Fit.hypothesis`, such as `"arm[drug] > 0"`.
        truth: A value for each parameter of the summary; or "prior", or an earlier
            `Fit`, from which each repeat takes a draw.
        changing: Values that replace those of some parameters in these draws.
        sizes: Numbers of rows, or of `unit`s. The model's own are copied, or a balanced
            part of them is taken. By default it is their number.
        unit: A grouping column, such as "subject", whose levels `sizes` counts.
        certainty: The posterior probability that settles a hypothesis. At 0.975 a 95%
            interval lies to one side, as with a two-sided test at 5%.
        repeats: For each size. 400 give a Monte Carlo error of 0.025 at most.
        seed: Fixes the result, whatever the number of cores or the other sizes.
        cores: So many processes share the fits. By default, as many as pay.

    Ctrl-C returns the result of the fits that are done, with a warning.
    """
    repeats, seed = whole_number("repeats", repeats), choose_seed(seed)
    if not (isinstance(certainty, numbers.Real) and 0.5 < certainty < 1):
        raise InputError(f"certainty must lie between 0.5 and 1, not {certainty!r}.")
    stated = model._stated
    study = Study.of(stated, simulated_design(stated, "power()"), unit)
    texts = [hypotheses] if isinstance(hypotheses, str) else list(map(str, hypotheses))
    names = Process(stated.recipe, stated.regression.all_variables).names
    for text in texts or [""]:
        holds(text, dict.fromkeys(names, np.empty(0)))
    sizes = _sizes(sizes, study)
    process, truths = true_values(stated, study, truth, changing or {}, repeats, seed)
    trial = _Trial(process, stated.recipe, study, texts, seed)

    def job(number: int) -> tuple[int, int, np.ndarray]:
        """The sizes take turns, so that Ctrl-C leaves results for each."""
        i, which = divmod(number, len(sizes))
        return i, sizes[which], truths[i]

    count = repeats * len(sizes)
    outcomes = run_jobs(trial.run, job, count, cores=cores, progress=progress)
    rows = {
        (text, size): _row(own, j, certainty)
        for j, text in enumerate(texts)
        for k, size in enumerate(sizes)
        if (own := [each for each in outcomes[k :: len(sizes)] if each])
    }
    index = pd.MultiIndex.from_tuples(rows, names=["hypothesis", "size"])
    table, notes = pd.DataFrame(list(rows.values()), index), troubles(outcomes)
    for note in notes:
        warn(note)
    return Power(table, certainty, unit, notes, seed)


@dataclass(eq=False, repr=False)
class Power:
    """What `Model.power` returns.

    Attributes:
        table: For each hypothesis and size: the `power`, which is the share of
            `studies` that found it true, its Monte Carlo `error`, the share that found
            it false (`refuted`), and how many `failed`, and so settled nothing.
        notes: On fits that failed, or that did not converge.
    """

    table: pd.DataFrame
    certainty: float
    unit: str | None
    notes: tuple[str, ...]
    seed: int

    def plot(self, ax: Any = None) -> Any:
        """Power against size, with two Monte Carlo errors to each side."""
        from foliax import plots

        return plots.plot_power(self, ax)

    def __repr__(self) -> str:
        lines = [
            f"The chance of a posterior probability of {self.certainty:g} or more",
            f"Size: {f'levels of {self.unit}' if self.unit else 'rows'}",
            *(f"Note: {note}" for note in self.notes),
            f"Seed: {self.seed}",
        ]
        table = self.table.to_string(float_format="{:.3f}".format)
        return "\n".join([*lines, "", table])


class _Found(NamedTuple):
    probabilities: list[float]
    verdict: str | None


@dataclass(frozen=True)
class _Trial:
    process: Process
    analysis: Recipe
    study: Study
    hypotheses: Sequence[str]
    seed: int

    @one_blas_thread()  # pyright: ignore[reportCallIssue]
    def run(self, job: tuple[int, int, np.ndarray]) -> _Found:
        (i, size, truth), source, analysis = job, self.process.recipe, self.analysis
        table = self.study.rows(size, stream(self.seed, "rows", i, size))
        seed = seed_for(self.seed, "data", i, size)
        response = self.process.respond(self.study.unseen(table, source), truth, seed)

        learned = deepcopy(analysis.learned)  # A term may add to it as it is specified.
        design = redesign(analysis.formula, learned, table, response=True)
        design = replace(with_response(design, response), weights=np.ones(len(table)))
        regression = analysis.specify(design)
        result = sampled(regression, seed_for(self.seed, "fit", i, size))
        fitted = Process(analysis, regression.all_variables)
        values = np.moveaxis(result.record.values, 2, 0)
        draws = dict(zip(fitted.names, values, strict=True))
        found = [float(np.mean(holds(text, draws))) for text in self.hypotheses]
        return _Found(found, result.verdict(fitted.variables))


def _row(outcomes: Sequence[Outcome], j: int, certainty: float) -> dict[str, Any]:
    """The error is Agresti and Coull's, which is not 0 when all studies agree."""
    found = np.array([each.value.probabilities[j] for each in outcomes if each.value])
    count, settled = len(outcomes), np.sum(found >= certainty)
    share = (settled + 2) / (count + 4)
    return {
        "power": settled / count,
        "error": math.sqrt(share * (1 - share) / (count + 4)),
        "refuted": np.sum(1 - found >= certainty) / count,
        "studies": count,
        "failed": count - len(found),
    }


def _sizes(given: Any, study: Study) -> list[int]:
    given = len(study.cells) if given is None else given
    every = list(given) if isinstance(given, Iterable) else [given]
    sizes = sorted({whole_number("sizes", each, 2) for each in every or [given]})
    if sizes[-1] * len(study.units) / len(study.cells) > MAX_ROWS:
        raise InputError(f"A simulated study is limited to {MAX_ROWS:,} rows.")
    return sizes
