"""A likelihood with an edge or a kink, made smooth for the Gaussian approximation.

Let d be a row's distance inside the edge, and s the sd of its predictor. The family is
given (d + √(d² + s² / 4)) / 2 in the place of d, and the row gains the barrier
−exp(1 − d / s). A posterior that piles up on the edge is exponential, and this gives it
a normal with about its own mean and sd. At a kink, |η| becomes √(η² + (0.6 s)²). An
edge that only forms as σ nears 0 keeps a width, since σ⁴ becomes σ⁴ + (0.6 s)⁴.
The sampler sees the likelihood as it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from foliax._arrays import Array, xp
from foliax.regression.data import AllReduce
from foliax.regression.families import ObservationModel
from foliax.regression.model import Likelihood

ROUNDING = 0.6
"""In sds. It bridges the gaps between four nodes, which could all miss a kink."""
STEEPEST = 3.0
"""From so many sds on, the barrier grows as a square, so that one step undoes it."""


@dataclass(frozen=True)
class StandInModel:
    """What an expansion reads of an `ObservationModel`."""

    hard: ObservationModel

    def __getattr__(self, name: str) -> Any:
        return getattr(self.hard, name)


@dataclass(frozen=True)
class _Rounded(StandInModel):
    def kernel(self, statistic: Any, etas: Sequence[Array], fixed: Array) -> Array:
        (own, spread), (eta, *others) = statistic, etas
        size = xp.sqrt(eta**2 + (ROUNDING * spread) ** 2)
        up, down = (self.hard.kernel(own, [e, *others], fixed) for e in (size, -size))
        return (up + down + eta / size * (up - down)) / 2


@dataclass(frozen=True)
class _Blurred(StandInModel):
    def kernel(self, statistic: Any, etas: Sequence[Array], fixed: Array) -> Array:
        own, spread = statistic
        log_sigma = xp.logaddexp(4 * fixed[0], 4 * xp.log(ROUNDING * spread)) / 4
        return self.hard.kernel(own, etas, [log_sigma, *fixed[1:]])


@dataclass(frozen=True)
class _Softened(StandInModel):
    place: int
    sign: int

    def kernel(self, statistic: Any, etas: Sequence[Array], fixed: Array) -> Array:
        own, (edge, spread, share) = statistic
        t = self.sign * (etas[self.place] - edge) / spread
        root = xp.sqrt(t**2 + 0.25)
        inside = xp.where(t > 0, t + root, 0.25 / (root + xp.abs(t))) / 2
        etas = list(etas)
        etas[self.place] = edge + self.sign * spread * inside
        excess = xp.maximum(1 - t - STEEPEST, 0)
        barrier = xp.exp(1 - t - excess) * (1 + excess + excess**2 / 2)
        return self.hard.kernel(own, etas, fixed) - share * barrier


def soften(
    observation: ObservationModel,
    data: Likelihood,
    etas: Sequence[np.ndarray],
    spreads: Sequence[np.ndarray | None],
    across: AllReduce,
) -> tuple[Any, Any]:
    """The observation model and its statistic, given where each predictor stands, and
    the spreads of those that are to move."""
    family = observation.family
    if family.kinked and spreads[0] is not None:
        return _Rounded(observation), (data.statistic, spreads[0])
    if family.sharpens and spreads[0] is not None and len(etas) == 1:
        return _Blurred(observation), (data.statistic, spreads[0])
    if (edge := family.edge) is None or observation.prior_only:
        return observation, data.statistic
    place = observation.predictors.index(edge.parameter)
    at = family.edge_at(jax.tree.leaves(data.statistic)[0])
    distance, spread = edge.sign * (etas[place] - at), spreads[place]
    if spread is None:
        spread, share = 1e-3 * abs(distance) + 1e-12, 0 * distance
    else:  # Many rows that are about as near must not push as many times as hard.
        t = distance / spread
        near = across.total(np.exp(np.min(across.gather(t.min())) - t).sum())
        share = 1 / (near**0.75 * data.weight)
    softened = _Softened(observation, place, edge.sign)
    return softened, (data.statistic, (at, spread, share))
