"""Climb a nonlinear model's log posterior from many starts at once.

It is Levenberg-Marquardt on the coefficients, with group effects left out, and a Newton
step on one of the family's parameters in between. The last axis is the start.

In a·exp(b·year) the ridge is straight only in log a, so a plain step soon leaves it. A
step that fails is therefore tried again with one predictor's coefficients moved by
factors: a·exp(step / a) in the place of a + step.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from scipy import special

from foliax._arrays import Array, log_sigmoid
from foliax.priors import Prior
from foliax.regression.model._regression import Likelihood
from foliax.regression.terms import ModelTerm
from foliax.regression.terms._hyperpriors import Independent

ITERATIONS = 50
"""Starts in a peak's basin take 5 to 20. The rest are wandering on a plateau."""
SETTLED = 0.01
"""A gain in log density that moves no parameter by more than 0.15 sds."""
STEP = 1e-3
"""Of central differences, in spreads. Rounding in a curvature is then near 1e-9."""


class Points(NamedTuple):
    free: np.ndarray
    """The coefficients, with any bounds taken away by a logarithm or a logit."""
    fixed: np.ndarray
    """The family's parameters that have no formula, on the scales of their links."""
    heights: np.ndarray
    settled: np.ndarray

    def take(self, which: Any) -> Self:
        return type(self)(*(each[..., which] for each in self))


class Surface:
    """The log posterior density of the `free` coefficients.

    Args:
        matrices: (predictor, row, coefficient), for all of the likelihood's predictors.
        spreads: Of the family's predictors.
    """

    def __init__(
        self,
        data: Likelihood,
        matrices: np.ndarray,
        priors: Sequence[Prior],
        constants: ModelTerm | None,
        spreads: Sequence[float],
    ) -> None:
        self.data, self.matrices, self.priors = data, matrices, priors
        self.constants, self.spreads = constants, spreads
        self._composition: Any = data.observation.composition
        self._family = data.uncomposed.observation
        self._statistic, self._columns = jax.tree.map(
            lambda a: a[:, None], data.statistic
        )
        self._offsets = np.array([data.rows[name].offset for name in data.predictors])
        self._density = Independent.of_coefficients(priors)
        self._lower, self._upper = np.reshape(
            [p.bounds for p in priors], (-1, 2, 1)
        ).swapaxes(0, 1)
        self._factors = matrices.any(1) & np.isinf([self._lower, self._upper]).all(0).T

    def values(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients, and the logarithms of their derivatives in `free`."""
        lower, upper = self._lower, self._upper
        cases = [np.isfinite(upper - lower), np.isfinite(lower), np.isfinite(upper)]
        if not np.any(cases):
            return free, np.zeros(free.shape)
        between = lower + (upper - lower) * special.expit(free)
        slope = np.log(upper - lower) + log_sigmoid(free) + log_sigmoid(-free)
        return (
            np.select(
                cases, [between, lower + np.exp(free), upper - np.exp(-free)], free
            ),
            np.select(cases, [slope, free, -free], 0.0),
        )

    def freed(self, values: np.ndarray) -> np.ndarray:
        """Its inverse. A value outside its bounds goes to 0."""
        below, above = (
            np.log(gap) for gap in (values - self._lower, self._upper - values)
        )
        logit = np.where(below == np.inf, 0, below) - np.where(
            above == np.inf, 0, above
        )
        found = np.where((below == np.inf) & (above == np.inf), values, logit)
        return np.where(np.isfinite(found), found, 0.0)

    def log_priors(self, free: np.ndarray) -> np.ndarray:
        """Of each coefficient."""
        values, log_slopes = self.values(free)
        found = log_slopes + self._density.by_entry(values)
        return np.where(np.isnan(found), -np.inf, found)

    def linear(self, free: np.ndarray) -> np.ndarray:
        """(predictor, row, start)"""
        return self._offsets[..., None] + self.matrices @ self.values(free)[0]

    def composed(self, linear: Array) -> list[np.ndarray]:
        """The family's predictors."""
        return self._composition.apply(linear, self._columns)[: len(self.spreads)]

    def at(self, free: np.ndarray, fixed: np.ndarray, constraint: Any = None) -> Points:
        """`constraint` is as for `climb`."""
        heights = self._log_likelihood(self.composed(self.linear(free)), fixed)
        heights = heights + self.log_priors(free).sum(0)
        if constraint is not None:
            heights -= 0.5 * ((constraint[0] * free).sum(0) - constraint[1]) ** 2
        heights = np.where(np.isfinite(heights), heights, -np.inf)
        return Points(free, fixed, heights, np.zeros(len(heights), bool))

    def climb(
        self, free: np.ndarray, fixed: np.ndarray, constraint: Any = None
    ) -> Points:
        """A soft `constraint` (a, b) gives each start the penalty ½ (aᵀfree − b)²."""
        found = self.at(free.copy(), fixed.copy(), constraint)
        damping = np.full(len(found.heights), 0.01)
        active = np.flatnonzero(found.heights > -np.inf)
        for iteration in range(ITERATIONS):
            if not len(active):
                break
            here = found.take(active)
            own = constraint and [each[..., active] for each in constraint]
            gradient, precision = self.expand(here, own)
            step = _damped_step(gradient, precision, damping[active])
            there = self.at(here.free + step, here.fixed, own)
            if len(failed := np.flatnonzero(there.heights < here.heights - SETTLED)):
                some = own and [each[..., failed] for each in own]
                other = self._by_factors(here.take(failed), step[:, failed], some)
                there.free[:, failed], there.heights[failed] = other.free, other.heights
            better = there.heights > here.heights - 1e-9
            there = Points(*map(np.where, [better] * 4, there, here))
            if len(fixed):
                there = self._step_fixed(there, iteration % len(fixed))
            expected = (gradient * step).sum(0) * (1 + damping[active])
            small = np.fmax(expected, there.heights - here.heights) < SETTLED
            settled = small & (damping[active] < 0.01) & (iteration >= len(fixed))
            damping[active] *= np.where(better, 0.2, 8)
            for whole, part in zip(found, (*there[:3], settled), strict=True):
                whole[..., active] = part
            active = active[~settled & (damping[active] < 1e9)]
        return found

    def _by_factors(self, here: Points, step: np.ndarray, constraint: Any) -> Points:
        """For each start, the best of the predictors to move so."""
        count, starts = len(self._factors), step.shape[1]
        scaled = here.free * np.exp(step / here.free)
        usable = self._factors[..., None] & np.isfinite(scaled)
        found = self.at(
            np.hstack(list(np.where(usable, scaled, here.free + step))),
            np.tile(here.fixed, count),
            constraint and [np.tile(each, count) for each in constraint],
        )
        best = found.heights.reshape(count, starts).argmax(0)
        return found.take(best * starts + np.arange(starts))

    def expand(
        self, at: Points, constraint: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gradient, and Gauss-Newton's precision, (start, ·, ·)."""
        log_slopes = self.values(at.free)[1]
        etas, slopes = self._composition.linearise(self.linear(at.free), self._columns)
        etas, weight = etas[: len(self.spreads)], self.data.weight[:, None]
        middle, gradient, precision = self._kernel(etas, at.fixed), 0.0, 0.0
        for i, spread in enumerate(self.spreads):
            step = STEP * spread
            up, down = (
                self._kernel([*etas[:i], etas[i] + each, *etas[i + 1 :]], at.fixed)
                for each in (step, -step)
            )
            slope, bend = (up - down) / (2 * step), (2 * middle - up - down) / step**2
            # Where a row is not concave, its squared score stands in.
            bend = np.where(bend * spread**2 > 1e-6, bend, slope**2)
            slope, bend = (
                np.where(np.isfinite(a), a * weight, 0).T for a in (slope, bend)
            )
            jacobian = sum(
                np.broadcast_to(by_row, middle.shape).T[..., None]
                * self.matrices[place]
                for place, by_row in slopes[i].items()
            )
            gradient = gradient + (slope[:, None] @ jacobian)[:, 0].T
            precision = precision + (bend[..., None] * jacobian).mT @ jacobian

        scales = np.exp(log_slopes)
        step = STEP * np.where(log_slopes == 0, np.abs(at.free) + 1e-3, 1)
        down, middle, up = (self.log_priors(at.free + k * step) for k in (-1, 0, 1))
        own = np.abs(2 * middle - up - down) / step**2
        precision = precision * scales.T[..., None] * scales.T[:, None]
        precision = precision + own.T[..., None] * np.eye(len(own))
        gradient = gradient * scales + (up - down) / (2 * step)
        if constraint is None:
            return gradient, precision
        a, b = constraint
        gradient = gradient - a * ((a * at.free).sum(0) - b)
        return gradient, precision + a.T[..., None] * a.T[:, None]

    def _kernel(self, etas: Sequence[Array], fixed: np.ndarray) -> np.ndarray:
        return np.asarray(self._family.kernel(self._statistic, etas, fixed))

    def _log_likelihood(self, etas: Sequence[Array], fixed: np.ndarray) -> np.ndarray:
        """With the prior of the family's parameters."""
        total = self.data.weight @ self._kernel(etas, fixed)
        total = total + np.asarray(self._family.normaliser(self.data.summary, fixed))
        if self.constants is None:
            return total
        return total + np.asarray(
            self.constants.prior.unpack(fixed, fixed[:0]).log_prior
        )

    def _step_fixed(self, at: Points, i: int) -> Points:
        """Newton's step in one of the family's parameters, of at most 1.5. From far
        above a scale's best value that overshoots, so a third of it is tried next."""
        etas, unit = self.composed(self.linear(at.free)), np.eye(len(at.fixed), 1, -i)
        down, middle, up = (
            self._log_likelihood(etas, at.fixed + k * unit) for k in (-0.1, 0, 0.1)
        )
        step = 0.05 * (up - down) / (np.abs(2 * middle - up - down) + 1e-9)
        assert self.constants is not None
        step, fixed, gain = np.nan_to_num(step).clip(-1.5, 1.5), at.fixed, 0 * middle
        for _ in range(2):
            fixed = at.fixed + unit * step
            fixed[i] = fixed[i].clip(*self.constants.hyperparameters[i].bounds)
            gain = self._log_likelihood(etas, fixed) - middle
            if not (overshot := gain < -SETTLED).any():
                break
            step = np.where(overshot, step / 3, step)
        return at._replace(
            fixed=np.where(gain > 0, fixed, at.fixed),
            heights=at.heights + np.where(gain > 0, gain, 0),
        )


def covariance_of(precision: np.ndarray, damping: Any = 1e-12) -> np.ndarray:
    """The inverse of each matrix, with its diagonal increased by that share."""
    precision = np.where(np.isfinite(precision), precision, 0)
    diagonal = np.einsum("...ii->...i", precision)
    scale = np.where(diagonal > 1e-200, diagonal, 1e-200) ** -0.5
    scale = scale[..., None] * scale[..., None, :]
    ridge = np.maximum(damping, 1e-12)[..., None, None] * np.eye(diagonal.shape[-1])
    return np.linalg.inv(precision * scale + ridge) * scale


def _damped_step(gradient: Array, precision: Array, damping: Array) -> np.ndarray:
    usable = np.isfinite(precision).all((1, 2)) & np.isfinite(gradient).all(0)
    step = (
        covariance_of(precision * usable[:, None, None], damping)
        @ gradient.T[..., None]
    )
    return np.where(usable, step[..., 0].T, 0.0)
