"""Fit the shapes of mo() terms, in turns with the Gaussian approximation.

That sees a linear model, whose columns have the current shapes. Given its sign, an
effect lies in a convex cone, where a concave likelihood has one peak. So the posterior
has at most two arms for each shape, one rising and one falling, and both are tried.
"""

from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from foliax._arrays import solve_lower
from foliax.regression.model import Regression
from foliax.regression.posterior._approximation import SETTLED, Approximation
from foliax.regression.posterior._fitting import fit, start
from foliax.regression.posterior._scoring import ascend
from foliax.regression.posterior._shaped_columns import (
    columns_of,
    marginal_reshaping,
    plain_shapes,
    reshape,
)
from foliax.regression.posterior._submodels import Submodel
from foliax.regression.terms._monotonic import departure
from foliax.regression.terms._sticks import free_of

MAX_ROUNDS, MAX_STEPS = 12, 15  # backstops: two rounds of a few steps are usual
MAX_ARMS = 8
"""Of combinations over all shapes. No more modes are kept."""
CORNER = 3.0
"""An arm is looked for where one step's share is e³ times each other's."""
MIN_Z = 1.5
"""An arm whose effect is within so many sds of 0 is no mode apart from the other."""


class _Peak(NamedTuple):
    free: np.ndarray
    """The hyperparameters of all a submodel's shapes."""
    precision: np.ndarray


def shaped_starts(
    regression: Regression, submodels: Sequence[Submodel]
) -> Iterator[list[Approximation]]:
    """The approximations, fitted at each arm."""
    shaped = {i: each for i, each in enumerate(submodels) if plain_shapes(each)}
    fit(every := start(regression, submodels))
    surfaces = [_Surface(every[i], each) for i, each in shaped.items()]
    arms = product(*(each.arms() for each in surfaces))
    for count, peaks in enumerate(islice(arms, MAX_ARMS)):
        if count:
            fit(every := start(regression, submodels))
        for _ in range(MAX_ROUNDS):
            for i, surface, peak in zip(shaped, surfaces, peaks, strict=True):
                at = surface.places
                every[i].set_hyper(at, peak.free)
                every[i].hyper_precision[np.ix_(at, at)] = peak.precision
                reshape(every[i], shaped[i])
            fit(every)
            before = [peak.free for peak in peaks]
            pairs = zip(shaped.items(), before, strict=True)
            peaks = [_Surface(every[i], each).climb(at) for (i, each), at in pairs]
            steps = zip(peaks, before, strict=True)
            if (
                sum((a - b) @ precision @ (a - b) for (a, precision), b in steps)
                < SETTLED
            ):
                break
        yield every


class _Surface:
    """The log posterior of a submodel's shapes, with all else integrated out."""

    def __init__(self, fitted: Approximation, whole: Submodel) -> None:
        columns, every = list(columns_of(whole)), fitted.hyperparameters
        self._reshaping = marginal_reshaping(fitted, columns)
        self._priors = every.only([each.shape.number for each in columns])
        self._bounds = fitted.prior.bounds[[each.shape.place for each in columns]].T
        self.places = np.hstack([every.places[k] for k in self._priors.priors])

    def at(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Also the coefficients' z scores, (point, coefficient)."""
        own, terms = self._reshaping, self._priors.unpack(free).values()
        given = own.given([departure(each.values) for each in terms])
        slopes = own.slopes[:-1].T * np.ones_like(given.root)
        roots = solve_lower(given.root, slopes)
        means = own.coefficients[:-1, 0] + (roots * given.centre).sum(1)
        sds, (lower, upper) = np.linalg.norm(roots, axis=1), self._bounds
        inside = special.log_ndtr(np.minimum(means - lower, upper - means) / sds).sum(1)
        prior = sum(each.log_prior for each in terms)
        return prior + given.log_evidence + inside, means / sds

    def climb(self, free: np.ndarray) -> _Peak:
        every, precision = np.ones(len(free), bool), np.eye(len(free))
        bounds = np.outer(every, [-np.inf, np.inf])
        for _ in range(MAX_STEPS):
            with np.errstate(all="ignore"):
                objective = [lambda x: (self.at(x)[0], None)]
                step, precision = ascend(objective, free, every, bounds)
            free = free + step
            if step @ precision @ step < SETTLED:
                break
        return _Peak(free, precision)

    def arms(self) -> list[_Peak]:
        """The highest peak, and those at which clear effects have other signs."""
        found: dict[bytes, tuple[float, _Peak, np.ndarray]] = {}

        def climb_from(free: np.ndarray) -> None:
            peak = self.climb(free)
            (height,), (z,) = self.at(peak.free[:, None])
            if height > found.get(signs := np.sign(z).tobytes(), [-np.inf])[0]:
                found[signs] = height, peak, z

        def highest() -> list[tuple[float, _Peak, np.ndarray]]:
            return sorted(found.values(), key=lambda each: -each[0])[:MAX_ARMS]

        climb_from(np.zeros(len(self.places)))  # It may stay in the dip between arms.
        for j, (number, places) in enumerate(self._priors.places.items()):
            prior: Any = self._priors.priors[number]
            corners = product(*(_corners(len(each)) for each in prior.alphas))
            corners = np.array(list(map(np.hstack, corners))).T
            for height, peak, z in highest():
                points = np.tile(peak.free[:, None], corners.shape[1])
                points[places] = corners
                heights, there = self.at(points)
                other = there[:, j] * z[j] < 0
                for side in filter(np.any, (other, ~other & (heights > height))):
                    climb_from(points[:, side][:, heights[side].argmax()])
        (_, best, first), *others = highest()
        clear = (p for _, p, z in others if np.all(abs(z[z * first < 0]) > MIN_Z))
        return [best, *clear]


def _corners(steps: int) -> np.ndarray:
    return free_of((steps,), np.exp(CORNER * np.eye(steps))).T
