"""What calibration and power share: true values, and responses drawn given them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import xarray as xr

from foliax import inference
from foliax.errors import ConvergenceWarning, InputError, warn
from foliax.inference import Variable
from foliax.regression._fit import Fit
from foliax.regression._sample import draw
from foliax.regression._stated import Stated
from foliax.regression.analysis import Draws, Recipe
from foliax.regression.analysis._draws import stream
from foliax.regression.analysis._predictions import Predictions
from foliax.regression.design import Design, redesign
from foliax.regression.formula._latent import LATENT
from foliax.regression.many._jobs import Outcome
from foliax.regression.model import Regression

if TYPE_CHECKING:
    from foliax.samplers import Method

THIN = 4
"""Truths are at least so many draws of the prior apart, to be nearly independent."""
MAX_COUNT = 2**53
"""Floats skip whole numbers beyond this, and further out the draws are capped."""


@dataclass(frozen=True)
class Process:
    """A model as the source of data."""

    recipe: Recipe
    variables: Sequence[Variable]

    @property
    def names(self) -> list[str]:
        return [name for each in self.variables for name in each.element_names]

    def at(self, values: np.ndarray) -> Draws:
        """Values with axes (draw, parameter), as predictions take them."""
        posterior = inference.as_dataset(values[None], self.variables)
        return Draws(xr.DataTree.from_dict({"posterior": posterior}), None)

    def respond(self, design: Design, truth: np.ndarray, seed: int) -> np.ndarray:
        """A response for each row, coded as a `Response` holds it."""
        found = Predictions(self.recipe, design, self.at(truth[None]), seed, "response")
        values = found(np.arange(len(design.rows)))[..., 0].astype(float)
        if not np.isfinite(values).all():
            raise InputError("The true values give responses that are not finite.")
        if self.recipe.observation.family.discrete and values.max() > MAX_COUNT:
            raise InputError("The true values give counts too large to simulate.")
        return values


class Truths(NamedTuple):
    process: Process
    values: np.ndarray
    """(repeat, parameter)"""

    @classmethod
    def of_prior(cls, stated: Stated, count: int, seed: int) -> Self:
        regression, seed = stated.regression, seed_for(seed, "prior")
        result = sampled(regression, seed, prior_only=True)
        chains, length, _ = result.record.values.shape
        if chains * length < THIN * count:
            more = -(-THIN * count // chains)
            settings = inference.Settings(chains, more, seed, progress=False)
            result = draw(regression, settings, prior_only=True)
        if verdict := result.verdict(regression.all_variables):
            warn(f"In the prior: {verdict}", ConvergenceWarning)
        if result.interrupted:
            raise KeyboardInterrupt
        process = Process(stated.recipe, regression.all_variables)
        return cls(process, spaced(result.record.values, count))

    @classmethod
    def of_fit(cls, fit: Fit, count: int) -> Self:
        recipe, found = fit._recipe, fit.trace["posterior"].variables
        if LATENT in recipe.learned:
            raise InputError("A fit with me() or mi() cannot be the truth.")
        if any(each._recipe.learned != recipe.learned for each in fit._scored_parts()):
            raise InputError(
                "The fits of this pool differ in their centres, knots or levels. Take "
                "one of its fits as the truth."
            )
        variables, parts = [], []
        for name in (*recipe.parameters, *recipe.levels):
            own = found[inference.trace_name(name)]
            axes = {str(axis): found[axis].values.tolist() for axis in own.dims[2:]}
            variables.append(Variable(name, axes))
            parts.append(spaced(fit._variable(name)[1], count))
        return cls(Process(recipe, variables), np.hstack(parts))


def spaced(values: np.ndarray, count: int) -> np.ndarray:
    """So many draws, evenly along all chains: (draw, parameter)."""
    chains, length, _ = values.shape
    places = (np.arange(count) + 0.5) * chains * length / count
    return values[np.divmod(places.astype(int), length)]


def seed_for(seed: int, *names: str | int) -> int:
    return int(stream(seed, *names).integers(2**32))


def simulated_design(stated: Stated, what: str) -> Design:
    """The model's rows. Refuses what the model does not say how to simulate."""
    if stated.regression.parts:
        raise InputError(f"{what} takes a model of one response.")
    if stated.regression.across.shared:
        raise InputError(f"{what} needs all rows, but they are split over processes.")
    recipe, rows = stated.recipe, stated.rows
    if LATENT in recipe.learned:
        raise InputError(f"{what} cannot simulate the true values of me() or mi().")
    design = redesign(recipe.formula, recipe.learned, rows.table, response=True)
    if (rows.weights != 1).any():
        raise InputError(
            f"{what} cannot simulate weighted rows. Give each observation a row."
        )
    if design.response.interval is not None or recipe.observation.family.own_limits:
        raise InputError(
            f"{what} cannot simulate censored times: the model does not say how rows "
            "come to be censored."
        )
    return replace(design, weights=rows.weights)


def with_response(design: Design, values: np.ndarray) -> Design:
    """The values may be a row of counts or shares for each row."""
    several = {"values": 1.0 * values.argmax(-1), "parts": values}
    changed: Any = several if values.ndim > 1 else {"values": values}
    return replace(design, response=replace(design.response, **changed))


def sampled(
    regression: Regression,
    seed: int,
    method: "str | Method" = "auto",
    prior_only: bool = False,
) -> inference.Result:
    settings = inference.Settings(seed=seed, progress=False)
    result = draw(regression, settings, method, prior_only=prior_only)
    if result.interrupted:
        raise KeyboardInterrupt
    return result


def troubles(outcomes: Sequence[Outcome | None]) -> tuple[str, ...]:
    """Notes on the fits that failed, or whose value's `verdict` is not None."""
    done = [each for each in outcomes if each]
    failed = Counter(str(each.error) for each in done if each.error)
    unconverged = Counter(e.value.verdict for e in done if e.value and e.value.verdict)
    return tuple(
        f"{found.total():,} of {len(done):,} fits {what}, as in: "
        + found.most_common(1)[0][0]
        for found, what in ((failed, "failed"), (unconverged, "did not converge"))
        if found
    )
