"""Coordinates for a family whose parameters move the whole predictor.

A larger shift leaves the logarithms of the responses lower and further apart. So the
intercept, the slopes, the effects and all sds must follow it along a thin, curved
ridge. The family gives that level A and that log scale L. The Gaussian approximation is
then fitted to a working predictor w, in which there is no ridge:

    η = A₀ + s (A − A₀) + exp(L − L₀) (w − A₀),

and the map's results are taken to η. A₀ and L₀ are their values at a pilot fit. The
share s is under 1 as far as the intercept's prior holds it back.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import jax
import numpy as np

from foliax._arrays import Array, xp
from foliax.regression.blocks import pytree, static
from foliax.regression.families import ResponseFamily
from foliax.regression.posterior._approximation import Approximation
from foliax.regression.posterior._coordinates import Placed
from foliax.regression.posterior._edges import StandInModel
from foliax.regression.posterior._fitting import fit
from foliax.regression.posterior._level_profile import is_scalable
from foliax.regression.posterior._reparameterisation import (
    Extension,
    Reparameterisation,
)
from foliax.regression.posterior._row_effects import scaled

NODES = 32
"""So many of the responses' quantiles stand for all of them."""
PILOT_ITERATIONS = 12
"""A pilot that needs more is crawling, because its anchor is far from the mode."""


@pytree
class Drift:
    family: ResponseFamily = static()
    nodes: np.ndarray
    anchor: np.ndarray
    """The family's parameters at the pilot fit, as a column."""
    share: float

    def at(self, fixed: Array) -> tuple[Array, Array]:
        """a and log c, for η = a + c w."""
        (level, scale), (first, unit) = (
            self.family.drift(self.nodes, each) for each in (fixed, self.anchor)
        )
        share = self.share * self.family.drift_share(self.anchor)
        return share * (level - first) - xp.expm1(scale - unit) * first, scale - unit


@dataclass(frozen=True)
class _Working(StandInModel):
    """The family's first parameter is in the predictor's units."""

    nodes: tuple[float, ...]
    anchor: tuple[float, ...]
    share: float

    @property
    def drift(self) -> Drift:
        nodes, anchor = np.c_[list(self.nodes)], np.c_[list(self.anchor)]
        return Drift(self.family, nodes, anchor, self.share)

    def kernel(self, statistic: Any, etas: Sequence[Array], fixed: Array) -> Array:
        level, scale = self.drift.at(fixed)
        moved = [fixed[0] + scale, *fixed[1:]]
        return self.hard.kernel(statistic, [level + xp.exp(scale) * etas[0]], moved)

    def normaliser(self, summary: Any, fixed: Array) -> Array:
        moved = fixed + np.eye(len(fixed), 1) * self.drift.at(fixed)[1]
        return self.hard.normaliser(summary, moved)


def follow_drift(every: Sequence[Approximation]) -> Drift | None:
    """Make them those of the working predictor, if these coordinates serve."""
    fitted, expander = every[0], every[0].expander
    data, terms = expander.likelihoods[0], fitted.submodel.terms
    observation = data.observation
    if not observation.family.drifts or observation.prior_only or len(every) > 1:
        return None
    others = (t for number, t in terms.items() if number != data.constants)
    if (
        len(data.predictors) > 1
        or len(expander.likelihoods) > 1
        or observation.composition
        or not next(iter(fitted.submodel.coefficients.values())).intercept
        or any(
            np.isfinite(ends).any() for ends in (fitted.prior.bounds, fitted.bounds[0])
        )
        or any(
            t.local[0] or any(h.restricted for h in t.hyperparameters) for t in others
        )
        or not is_scalable(fitted)
    ):
        return None
    y = expander.across.joined([*jax.tree.leaves(data.statistic), data.weight][0])
    nodes = tuple(np.quantile(y, np.linspace(0, 1, NODES)).tolist())

    def anchored(share: float) -> Drift:
        anchor = tuple(expander.fixed[0].tolist())
        working = _Working(observation, nodes, anchor, share)
        expander.substitute(0, working)
        return working.drift

    pilot = anchored(1.0)
    fit(every, PILOT_ITERATIONS)
    share = _data_share(fitted)
    _leave(pilot, fitted)
    return anchored(share)


def _data_share(fitted: Approximation) -> float:
    """How far the intercept would follow a shift of every row: 1 − (ΣP)₀₀, for the
    coefficients' covariance Σ and their prior precision P."""
    root, inverse = fitted.covariance_root, np.linalg.inv(fitted.basis)
    held = root[0] @ (inverse @ root).T @ fitted.prior_precision @ inverse[:, 0]
    return float(np.clip(1 - held, 0, 1))


def _leave(drift: Drift, fitted: Approximation) -> None:
    """Take the approximation from the working predictor to the predictor itself."""
    (level,), (scale,) = drift.at(fitted.expander.fixed[0][:, None])
    factor, first = np.exp(scale), np.eye(len(fitted.coefficients))[0]
    hyper = fitted.hyper + scale * fitted.submodel.is_log_scale[:, 0]
    fitted.set_hyper(range(len(hyper)), hyper, margin=0)
    fitted.effects = factor * fitted.effects
    fitted.set_coefficients(factor * fitted.coefficients + level * first, 1 / factor)


@pytree
class Drifting(Extension):
    """The `Coordinates` of the predictor itself, from those of the working one."""

    drift: Drift
    constants: int = static()
    is_log_scale: np.ndarray

    @classmethod
    def of(cls, rest: Reparameterisation, drift: Drift, fitted: Approximation) -> Self:
        constants = fitted.expander.likelihoods[0].constants or 0
        return cls(rest, drift, constants, fitted.submodel.is_log_scale)

    def place(self, position: Array) -> Placed:
        placed = self.rest.place(position)
        level, scale = self.drift.at(placed.free[self.constants])
        placed = scaled(self.rest, placed, xp.exp(scale), self.is_log_scale)
        return placed._replace(
            shift=placed.shift + self.rest.coefficients.intercepts[0] * level,
            coefficients=placed.coefficients + np.eye(len(placed.shift), 1) * level,
        )
