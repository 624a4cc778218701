"""What several responses say together: a row's log-likelihood, and correlated draws."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import xarray as xr

from foliax.regression.analysis._draws import Draws, choose_seed, stream
from foliax.regression.analysis._joint_recipe import JointRecipe
from foliax.regression.analysis._predictions import Predictions
from foliax.regression.design import Designs
from foliax.regression.families._multivariate import log_density


class JointScores:
    """As `Predictions`, for the log-likelihood of all the responses that a row has."""

    dtype = np.float64

    def __init__(
        self,
        recipe: JointRecipe,
        design: Designs,
        draws: Draws,
        seed: int | None,
        past: Designs | None,
    ) -> None:
        self.design, self.draws, self.shape = design, draws, (draws.count,)
        self._parts: dict[str, _Part] = {}
        seed = choose_seed(seed)
        for name, own in design.parts.items():
            some = Draws(recipe.trace_of(name, draws.trace), draws.count)
            given = past and past.counted[name]
            found = Predictions(recipe.parts[name], own, some, seed, past=given)
            self._parts[name] = _Part(found, len(design.weights))
        self.width = max(each.found.width for each in self._parts.values())
        self._correlations = None
        if recipe.rescor:
            self.width *= len(self._parts)
            at = [list(recipe.parts).index(name) for name in self._parts]
            self._correlations = _correlations(draws, len(recipe.parts))[at][:, at]

    def log_likelihood(self, rows: np.ndarray) -> np.ndarray:
        """(row, draw), times the rows' weights."""
        parts = self._parts.values()
        if self._correlations is None:
            return sum(e.by_row(e.found.log_likelihood, rows) for e in parts)  # pyright: ignore[reportReturnType]
        present = np.transpose([each.places[rows] >= 0 for each in parts])
        values = log_density(
            [each.by_row(each.residuals, rows) for each in parts],
            [each.by_row(each.log_sigma, rows) for each in parts],
            self._correlations,
            np.log(self.draws.last("nu")) if "nu" in self.draws else None,
            *np.unique(present, axis=0, return_inverse=True),
        )
        return values * self.design.weights[rows, None]


class _Part:
    """One response, in some of so many rows."""

    def __init__(self, found: Predictions, count: int) -> None:
        self.found, self.places = found, np.full(count, -1)
        self.places[found.design.positions] = np.arange(len(found.design.rows))

    def by_row(self, function: Any, rows: np.ndarray) -> np.ndarray:
        """A function of its own rows, with 0 for those that lack the response."""
        found, own = np.zeros((len(rows), self.found.draws.count)), self.places[rows]
        if (own >= 0).any():
            found[own >= 0] = function(own[own >= 0])
        return found

    def residuals(self, rows: np.ndarray) -> np.ndarray:
        return self.found.design.response.values[rows, None] - self.found(rows)

    def log_sigma(self, rows: np.ndarray) -> np.ndarray:
        return np.log(self.found.distribution(rows).parameter("sigma"))


def with_residuals(
    means: Mapping[str, xr.DataArray],
    sigmas: Mapping[str, Any],
    designs: Designs,
    draws: Draws,
    seed: int,
) -> dict[str, xr.DataArray]:
    """New responses under `rescor`, from all the responses' (chain, draw, row).

    The residuals are σ R^½ z, over √(χ²/ν) if they are t.
    """
    random, shape = stream(seed, "residuals"), (*draws.shape, len(designs.weights))
    values, vectors = np.linalg.eigh(_correlations(draws, len(means)).T)
    roots = (vectors * np.sqrt(values.clip(0))[:, None]) @ vectors.mT
    noise = random.standard_normal((*shape, len(means)))
    noise = noise @ roots.reshape(*draws.shape, *roots.shape[1:])
    if "nu" in draws:
        nu = draws["nu"][..., None]
        noise /= np.sqrt(random.chisquare(nu, shape) / nu)[..., None]
    found = {}
    for i, (name, mean) in enumerate(means.items()):
        own = noise[:, :, designs.parts[name].positions, i]
        found[name] = mean.copy(data=mean.values + sigmas[name] * own)
    return found


def _correlations(draws: Draws, count: int) -> np.ndarray:
    """(response, response, draw)"""
    found = np.repeat(np.eye(count)[..., None], draws.count, 2)
    first, second = np.transpose(list(combinations(range(count), 2)))
    found[first, second] = found[second, first] = draws.last("rescor")
    return found
