"""Parameters that their priors keep between bounds, or fix."""

from typing import Any, Self

import numpy as np

from foliax._arrays import Array, xp
from foliax.regression._special import softplus
from foliax.regression.blocks import pytree
from foliax.regression.posterior._submodels import Submodel


@pytree
class Squeeze:
    """Takes some entries of a vector from the whole line to between their bounds.

    With a = (x − lower) / s and b = (x − upper) / s, x goes to

        lower + s · (softplus(a) − softplus(b)).

    A few s inside the bounds that is x itself, so a posterior that is far from them
    keeps its shape. s is half of x's sd. Where the bounds are equal, x is left over,
    and is given a normal density about them.
    """

    picks: np.ndarray
    """(entries, how many): the columns of the identity that have bounds."""
    signs: np.ndarray
    """(how many, 1): −1 mirrors an entry that has an upper bound alone."""
    lower: np.ndarray
    upper: np.ndarray
    softness: np.ndarray

    @classmethod
    def of(cls, bounds: np.ndarray, sds: np.ndarray) -> Self | None:
        """None if no bound is finite."""
        if not (which := np.isfinite(bounds).any(1)).any():
            return None
        signs = np.where(np.isfinite(bounds[which, :1]), 1.0, -1.0)
        lower, upper = np.hsplit(np.sort(signs * bounds[which]), 2)
        picks = np.eye(len(bounds))[:, which]
        return cls(picks, signs, lower, upper, sds[which, None] / 2)

    @property
    def log_volume(self) -> float:
        """What makes the normal densities of the fixed entries whole, but for 2π."""
        fixed = np.asarray(self.lower == self.upper)
        return float(-np.log(2 * np.asarray(self.softness)[fixed]).sum())

    def apply(self, vector: Array) -> tuple[Array, Array]:
        """The whole vector, and the log-determinant."""
        x, s = self.signs * xp.matmul(self.picks.T, vector), self.softness
        fixed = self.lower == self.upper
        width = xp.minimum((self.upper - self.lower) / s, 1e30)
        a = (x - self.lower) / s
        inside = xp.minimum(self.lower + s * _gap(a, width), self.upper)
        slope = xp.log(-xp.expm1(-xp.where(fixed, 1, width)))
        slope = slope - softplus(-a) - softplus(a - width)
        others = vector * (1 - self.picks.sum(1, keepdims=True))
        whole = others + xp.matmul(self.picks, self.signs * inside)
        return whole, xp.where(fixed, -(a**2) / 8, slope).sum(0)


def _gap(a: Array, width: Array) -> Array:
    return xp.where(width > 0, softplus(a) - softplus(a - width), 0)


def barrier(values: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slope and the negative curvature of log(x − lower) + log(upper − x).

    Added to a log density, that keeps its maximum off the bounds, about where the mean
    is. It is 0 for a value that is fixed.
    """
    gaps = np.abs(values[:, None] - bounds)
    below, above = 1 / np.where(bounds[:, :1] < bounds[:, 1:], gaps, np.inf).T
    return below - above, below**2 + above**2


def within(values: Array, bounds: Any, margins: Array) -> np.ndarray:
    """Moved inside by the margins, or by a quarter of the interval if that is less."""
    lower, upper = np.reshape(bounds, (-1, 2)).T
    margins = np.minimum(margins, (upper - lower) / 4)
    return np.clip(values, lower + margins, upper - margins)


def restricted(submodel: Submodel) -> bool:
    """Whether any parameter has a bound other than 0. Only the usual coordinates keep
    those."""
    terms = submodel.terms.values()
    own = (prior for each in submodel.coefficients.values() for prior in each.priors)
    return any(p.restricts for term in terms for p in term.priors.values()) or any(
        prior.support == "unit" for prior in own
    )
