"""Simulation-based calibration (Talts et al. 2018).

If true values come from the prior and data from the likelihood, the truth is one more
draw from the posterior. So its rank among the draws is uniform, and so is that of any
function of it and the data, such as the log-likelihood (Modrák et al. 2023).
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from foliax._process import one_blas_thread
from foliax.errors import InputError, whole_number
from foliax.regression._stated import Stated
from foliax.regression.analysis import choose_seed
from foliax.regression.analysis._draws import in_chunks, stream
from foliax.regression.analysis._predictions import Predictions
from foliax.regression.data import ALONE
from foliax.regression.design import Design
from foliax.regression.many._jobs import run_jobs
from foliax.regression.many._ranks import TESTS, overall, p_values, rank
from foliax.regression.many._simulation import (
    Process,
    Truths,
    sampled,
    seed_for,
    simulated_design,
    spaced,
    troubles,
    with_response,
)
from foliax.regression.model._choices import Choices
from foliax.regression.model._fixed import as_offsets, find_fixed
from foliax.regression.model._location import locate
from foliax.regression.model._specify import exact_names

if TYPE_CHECKING:
    from foliax.regression._model import Model
    from foliax.samplers import Method

LEVEL = 0.01
"""At most this share of right models fail by chance, however many parameters."""
RANKED = 255
"""So many draws are ranked: at an ESS of 1,000 they are nearly independent."""
LEVELS = 3
"""Of each group term or smooth, so many effects are checked. More would tell little
else, and weaken the tests of all the rest."""
MIN_REPEATS = 10  # fewer could not show even a gross error
LIKELIHOOD = "log-likelihood"


def calibrate(
    model: "Model",
    repeats: int = 200,
    *,
    method: "str | Method" = "auto",
    seed: int | None = None,
    cores: int | None = None,
    progress: bool = True,
) -> "Calibration":
    """Check that fits recover true values as often as they claim to.

    Each repeat draws parameters from the priors and responses for the model's rows, and
    fits those. The priors are the model's own throughout, and are not scaled again.

    Args:
        repeats: 200 show a bias of a third of an sd, or an sd that is off by a quarter.
        method: The sampler to check.
        seed: Fixes the result, whatever the number of cores.
        cores: So many processes share the fits. By default, as many as pay.

    Ctrl-C returns the result of the fits that are done, with a warning.
    """
    repeats, seed = whole_number("repeats", repeats, MIN_REPEATS), choose_seed(seed)
    stated = model._stated
    design = _with_scale_held(simulated_design(stated, "calibrate()"), stated)
    process, truths = Truths.of_prior(stated, repeats, seed)
    held = replace(process.recipe, given_priors=stated.regression.priors)
    checked = _checked(stated, truths)
    trial = _Trial(replace(process, recipe=held), design, checked, method, seed)
    outcomes = run_jobs(
        trial.run, lambda i: (i, truths[i]), repeats, cores=cores, progress=progress
    )
    found = {i: each.value for i, each in enumerate(outcomes) if each and each.value}
    names = [*np.array(process.names)[checked].tolist(), LIKELIHOOD]
    rows = [each.ranks for each in found.values()]
    ranks = pd.DataFrame(rows, pd.Index(list(found), name="repeat"), names)
    failed = sum(bool(each and each.error) for each in outcomes)
    return Calibration(ranks, troubles(outcomes), seed, failed)


@dataclass(eq=False, repr=False)
class Calibration:
    """What `Model.calibrate` returns.

    Attributes:
        ranks: For each repeat and parameter, the share of draws below the truth.
        notes: On fits that failed, and are left out, or that did not converge.
        failed: How many are left out.
    """

    ranks: pd.DataFrame
    notes: tuple[str, ...]
    seed: int
    failed: int

    @property
    def table(self) -> pd.DataFrame:
        """For each parameter: the `bias` of its posterior in sds, its `width` over the
        right one, how often the 50% and 95% intervals hold the truth, and the `p_value`
        of all that, which allows for the number of parameters."""
        scores, p = special.ndtri(self.ranks), p_values(self.ranks.to_numpy())
        distance = 2 * abs(self.ranks - 0.5)
        columns = {
            "bias": -scores.mean(),
            "width": 1 / scores.std(),
            **{f"in_{each:.0%}": (distance < each).mean() for each in (0.5, 0.95)},
            "p_value": np.minimum(p.min(0) * p.size, 1),
        }
        return pd.DataFrame(columns).rename_axis("parameter")

    @property
    def p_value(self) -> float:
        """The chance, at most, that a right model's ranks would look so uneven."""
        return overall(p_values(self.ranks.to_numpy()))

    @property
    def passed(self) -> bool:
        """Whether no test found a fault. Otherwise `verdict` names the worst."""
        return self.verdict is None

    @property
    def verdict(self) -> str | None:
        """None, or a sentence on what is wrong."""
        if (count := len(self.ranks)) < max(MIN_REPEATS, self.failed):
            return f"Only {count:,} fits were completed, which is too few to tell."
        if overall(p := p_values(self.ranks.to_numpy())) >= LEVEL:
            return None
        test, place = np.unravel_index(p.argmin(), p.shape)
        name = self.ranks.columns[int(place)]
        scores = special.ndtri(self.ranks[name].to_numpy())
        fault = {
            "location": "is too low" if scores.mean() > 0 else "is too high",
            "spread": "misses too often" if np.mean(scores**2) > 1 else "is too wide",
            "shape": "has the wrong shape",
        }[TESTS[test]]
        return f"The posterior of {name} {fault} (p = {overall(p):.1g})."

    def plot(self, parameters: list[str] | None = None, ax: Any = None) -> Any:
        """The ranks' distribution function less the uniform one, in a band that holds
        it if the model is right. By default the worst twelve parameters."""
        from foliax import plots

        return plots.plot_calibration(self, parameters, ax)

    def __repr__(self) -> str:
        passed = f"Passed: the ranks look uniform (p = {self.p_value:.2g})."
        lines = [
            passed if self.passed else f"FAILED: {self.verdict}",
            f"Fits: {len(self.ranks):,}",
            *(f"Note: {note}" for note in self.notes),
            f"Seed: {self.seed}",
        ]
        table = self.table.to_string(float_format="{:.2f}".format, index_names=False)
        return "\n".join([*lines, "", table])


class _Ranked(NamedTuple):
    ranks: np.ndarray
    verdict: str | None


@dataclass(frozen=True)
class _Trial:
    process: Process
    design: Design
    checked: np.ndarray
    method: "str | Method"
    seed: int

    @one_blas_thread()  # pyright: ignore[reportCallIssue]
    def run(self, job: tuple[int, np.ndarray]) -> _Ranked:
        """A fit that is refused for its data can be left out: ranks are uniform given
        any data."""
        (i, truth), process = job, self.process
        response = process.respond(self.design, truth, seed_for(self.seed, "data", i))
        design = with_response(self.design, response)
        regression = process.recipe.specify(design)
        if regression.priors != process.recipe.given_priors:
            raise InputError("This model's priors cannot be held as its data change.")
        result = sampled(regression, seed_for(self.seed, "fit", i), self.method)

        values = np.vstack([truth, spaced(result.record.values, RANKED)])
        found = Predictions(process.recipe, design, process.at(values))
        rows = np.arange(len(response))
        parts = in_chunks(lambda r: found.log_likelihood(r).sum(0), rows, found.width)
        values = np.column_stack([values[:, self.checked], sum(parts)])
        # Draws that depend on each other would make extreme ranks too common.
        effective = np.nan_to_num(result.diagnostics.ess[self.checked]).min()
        count = int(np.clip(effective / 2, 1, RANKED))
        random = stream(self.seed, "rank", i)
        ranks = rank(spaced(values[None, 1:], count), values[0], random)
        return _Ranked(ranks, result.verdict(process.variables))


def _checked(stated: Stated, truths: np.ndarray) -> np.ndarray:
    """The places in a draw of the parameters that are ranked."""
    shown, levels = stated.regression.variables()
    places = list(range(first := sum(each.size for each in shown)))
    for each in levels:
        some = np.linspace(0, each.size - 1, min(LEVELS, each.size)).astype(int)
        places, first = [*places, *first + some], first + each.size
    return np.array([j for j in places if np.ptp(truths[:, j]) > 0])


def _with_scale_held(design: Design, stated: Stated) -> Design:
    """A shrinkage prior is in units of the response's spread, which it does not
    show."""
    if all(p.support != "coefficients" for p in stated.regression.priors.values()):
        return design
    observation = stated.recipe.observation
    observed = observation.observe(design.response)
    weight = design.weights * observed.exposure
    choices = Choices(stated.recipe.given_priors, exact_names(design))
    fixed = find_fixed(design, choices, observation.family.intercept_as)
    moved = as_offsets(design, fixed, stated.recipe.center_predictors, ALONE)
    located = locate(observation, moved, weight, observed.y, ALONE)
    return replace(design, located=located)
