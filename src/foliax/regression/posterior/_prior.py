"""From positions to the model's parameters: their log prior, and the draw to record."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from foliax._arrays import Array, log_sum_exp, split, stack, xp
from foliax.regression.blocks import pytree, static
from foliax.regression.posterior._coordinates import Coordinates, Placed, deal
from foliax.regression.posterior._shaped import Shapes
from foliax.regression.terms._population import CoefficientPrior

type Named = dict[tuple[int, str], Array]
"""By their terms' numbers and their keys in those."""

TAIL = 8
"""Degrees of freedom that keep a skewed mode's long tail in its own charge."""


class Responsibility(NamedTuple):
    """One mode's share of each point, when several are sampled side by side.

    It is rₖ = qₖ / Σ qⱼ, with qⱼ a Student t about mode j's landmarks. Any shares that
    add up to 1 give exact draws, and these leave each mode to the map that suits it.
    """

    centres: np.ndarray
    """(modes, landmarks, 1)"""
    sds: np.ndarray
    log_heights: np.ndarray
    own: np.ndarray
    log_volume: np.ndarray
    """What this mode's maps leave out, without which modes could not be compared."""

    def log_share(self, landmarks: Array) -> Array:
        squares = (((landmarks - self.centres) / self.sds) ** 2).sum(1)
        logs = self.log_heights - (TAIL + len(landmarks)) / 2 * xp.log1p(squares / TAIL)
        return logs[self.own] - log_sum_exp(logs) + self.log_volume


class Parameters(NamedTuple):
    submodels: list[Placed]
    log_prior: Array
    """Plus the maps' log-determinants."""
    draw: Array
    landmarks: Array
    """The hyperparameters and coefficients, by which modes are told apart."""


@pytree
class Prior:
    maps: tuple[Coordinates, ...]
    """One for each submodel."""
    coefficients: dict[int, CoefficientPrior]
    layout: tuple[tuple[int, str], ...] = static()
    sigmas: tuple[tuple[int, int, int], ...] = static(default=())
    """The population terms of means that have a `sigma` in their units, each with the
    term that holds it, and its place there."""
    shapes: dict[int, Shapes] | None = None
    """Of the submodels that have mo() terms."""
    responsibility: Responsibility | None = None

    @property
    def size(self) -> int:
        return sum(each.size for each in self.maps)

    @property
    def dense(self) -> int:
        return sum(each.dense for each in self.maps)

    @property
    def log_volume(self) -> float:
        """What `place` leaves out, unless a `responsibility` puts that back."""
        return sum(each.log_volume for each in self.maps)

    def in_float32(self) -> Self:
        return replace(self, maps=tuple(each.in_float32() for each in self.maps))

    def place(self, position: Array) -> Parameters:
        placed, total, named, landmarks = self._place_all(position)
        draw = stack(
            [named[name].reshape(-1, position.shape[1]) for name in self.layout]
        )
        if self.responsibility is not None:
            total = total + self.responsibility.log_share(landmarks)
        return Parameters(placed, total, draw, landmarks)

    def _place_all(self, position: Array) -> tuple[list[Placed], Array, Named, Array]:
        """Named arrays have the axes (element, copy, chain)."""
        parts = deal(position, [(each.dense, each.size) for each in self.maps])
        placed = [each.place(part) for each, part in zip(self.maps, parts, strict=True)]
        for i, shapes in (self.shapes or {}).items():
            placed[i] = shapes.apply(placed[i])
        totals, own, landmarks = zip(*map(self._describe, placed), strict=True)
        named = {k: xp.stack([e[k] for e in own if k in e], 1) for k in self.layout}
        return placed, sum(totals), named, stack(landmarks)

    def _describe(self, placed: Placed) -> tuple[Array, Named, Array]:
        """A submodel's log prior, its arrays, and its landmarks."""
        total, named = placed.log_density, {}
        for number, term in placed.terms.items():
            effects = [placed.effects[number, i] for i in range(len(term.scales))]
            total = total + term.log_prior
            named[number] = term.values | term.report(effects)
            if term.with_sigma is not None:
                own = (placed.free[k][i] for j, k, i in self.sigmas if j == number)
                more, values = term.with_sigma(next(own, None))
                total, named[number] = total + more, named[number] | values
        own = {k: each for k, each in self.coefficients.items() if k in placed.terms}
        parts = split(placed.coefficients, [e.size for e in own.values()])
        intercepts = {}
        for (number, prior), values in zip(own.items(), parts, strict=True):
            found, added = prior.report(values, named[number].get("shrunk"))
            named[number]["coefficients"] = found
            total = total + prior.exact.log_density(values)
            intercepts[number] = values[:1], added, found
        for number, term in placed.terms.items():
            if term.with_intercept is not None:
                mean = max(k for k in intercepts if k < number)
                more, named[number] = term.with_intercept(*intercepts[mean])
                total = total + more
        flat = {(k, key): a for k, each in named.items() for key, a in each.items()}
        return total, flat, stack([*placed.free.values(), placed.coefficients])
