"""From positions to the model's parameters: their log prior, and the draw to record."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from foliax._arrays import Array, special, split, stack, xp
from foliax.regression.blocks import pytree, static
from foliax.regression.posterior._reparameterisation import Coordinates, Placed, deal
from foliax.regression.terms._population import CoefficientPrior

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
        return logs[self.own] - special.logsumexp(logs, 0) + self.log_volume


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
    responsibility: Responsibility | None = None

    @property
    def size(self) -> int:
        return sum(each.size for each in self.maps)

    @property
    def dense(self) -> int:
        return sum(each.dense for each in self.maps)

    def in_float32(self) -> Self:
        return replace(self, maps=tuple(each.in_float32() for each in self.maps))

    def place(self, position: Array) -> Parameters:
        parts = deal(position, [(each.dense, each.size) for each in self.maps])
        placed = [each.place(part) for each, part in zip(self.maps, parts, strict=True)]
        totals, named = zip(*map(self._named, placed), strict=True)
        arrays = (
            [each[name] for each in named if name in each] for name in self.layout
        )
        draw = stack([xp.stack(a, 1).reshape(-1, position.shape[1]) for a in arrays])
        landmarks = stack(
            [a for e in placed for a in (*e.free.values(), e.coefficients)]
        )
        total = sum(totals)
        if self.responsibility is not None:
            total = total + self.responsibility.log_share(landmarks)
        return Parameters(placed, total, draw, landmarks)

    def _named(self, placed: Placed) -> tuple[Array, dict[tuple[int, str], Array]]:
        """A submodel's log prior, and its arrays by their terms and keys."""
        total, named = placed.log_density, {}
        for number, term in placed.terms.items():
            effects = [placed.effects[number, i] for i in range(len(term.scales))]
            total, named[number] = (
                total + term.log_prior,
                term.values | term.report(effects),
            )
        own = {k: each for k, each in self.coefficients.items() if k in placed.terms}
        parts, intercept = (
            split(placed.coefficients, [e.size for e in own.values()]),
            (),
        )
        for (number, prior), values in zip(own.items(), parts, strict=True):
            found, added = prior.report(values, named[number].get("shrunk"))
            named[number]["coefficients"], total = (
                found,
                total + prior.exact.log_density(values),
            )
            intercept = intercept or (values[:1], added)
        for number, term in placed.terms.items():
            if term.with_intercept is not None:
                more, named[number] = term.with_intercept(*intercept)
                total = total + more
        return total, {
            (k, key): a for k, each in named.items() for key, a in each.items()
        }
