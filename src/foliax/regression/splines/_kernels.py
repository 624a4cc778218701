"""Stationary Gaussian processes: their kernels, and their values between knots."""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special

from foliax._arrays import Array, xp
from foliax.errors import InputError
from foliax.regression.data._chunks import chunks
from foliax.regression.data._values import State
from foliax.regression.splines._places import distances, spread_out

KERNELS = {"exp_quad": np.inf, "matern52": 2.5, "matern32": 1.5, "matern12": 0.5}
"""Each one's smoothness ν. The squared exponential is the Matérn kernels' limit."""
SPELLINGS = {"ExpQuad": "exp_quad", "exponential": "matern12"} | {
    spelt: name for name in KERNELS for spelt in (name, name.capitalize())
}
"""brms's and Bambi's."""
NEARLY_ALL = 0.6
"""Knots at a larger share of the places would save too little to forgo exactness."""
JITTER = 1e-9
"""Added to the knots' correlations, so that they have a Cholesky factor. It is noise
with 3e-5 of the process's sd."""
FLOOR = -50
"""Of log correlations. Products of smaller ones underflow, which is ten times
slower."""
STEP = 0.05
"""Draws whose log length scales round to the same multiple of this are kriged together.
A length scale is seldom known to within twice as much."""
WAVES, SLOWEST, QUICKEST = 512, 0.1, 300
"""So many frequencies, over that range in units of 1 / ℓ, give the sd at a new place to
within a few per cent."""


def smoothness(kernel: str) -> float:
    if kernel not in SPELLINGS:
        raise InputError(f"kernel is one of {', '.join(KERNELS)}, not {kernel!r}.")
    return KERNELS[SPELLINGS[kernel]]


def correlation(nu: float, r: Array) -> Array:
    """At distances in units of the length scale."""
    if nu == np.inf:
        return xp.exp(xp.maximum(-0.5 * r * r, FLOOR))
    r = xp.maximum(-np.sqrt(2 * nu) * r, FLOOR)
    if nu == 0.5:
        return xp.exp(r)
    return xp.exp(r) * (1 - r if nu == 1.5 else 1 + r * (r / 3 - 1))


class Knots(NamedTuple):
    nu: float
    places: np.ndarray

    def between(self, x: np.ndarray, length: float) -> np.ndarray:
        return correlation(self.nu, distances(x, self.places) / length)

    def factor(self, length: float) -> Any:
        own = self.between(self.places, length) + JITTER * np.eye(len(self.places))
        return linalg.cho_factor(own)

    def interpolate(
        self, x: np.ndarray, length: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Kriging weights, (places, knots), and the share of the variance that each
        place has given the knots. A knot is its own value."""
        weights, left = np.empty((len(x), len(self.places))), np.empty(len(x))
        factor = self.factor(length)
        for rows in chunks(len(x)):
            apart = distances(x[rows], self.places)
            near = correlation(self.nu, apart / length)
            found, at = linalg.cho_solve(factor, near.T).T, (apart == 0).any(1)
            weights[rows] = np.where(at[:, None], apart == 0, found)
            left[rows] = ~at * (1 + JITTER - np.einsum("ij,ij->i", found, near))
        return weights, left

    def missed(self, x: np.ndarray, weights: np.ndarray, length: float) -> np.ndarray:
        """Var(f(x) − Σ weight · f(knot)) / σ², for any weights, beyond the jitter's."""
        image = weights @ self.between(self.places, length) - 2 * self.between(
            x, length
        )
        return (1 - 10 * JITTER + np.einsum("ij,ij->i", image, weights)).clip(0)


def choose_knots(
    nu: float, x: np.ndarray, count: float, most: int, length: float
) -> State:
    """Weights hardly depend on a `length` scale that spans a few knots. The squared
    exponential's are the exception, and suit only scales above about their own."""
    from scipy.spatial import KDTree

    distinct = np.unique(x, axis=0)
    count = len(distinct) if count >= NEARLY_ALL * len(distinct) else int(count)
    knots = Knots(nu, spread_out(distinct, min(count, most)))
    gap = KDTree(knots.places).query(distinct)[0].max()
    usual = gap * (4 if nu == np.inf else 8) or np.ptp(x)
    length = float(max(length, usual / 2) if length else usual)
    left = knots.interpolate(distinct, length)[1].max()
    return {"knots": knots.places.tolist(), "length": length, "left": float(left)}


class Kriging:
    """Whole functions that pass through draws of the knots' values u, (knots, draws).

    By Matheron's rule, g(x) + k(x, knots) K⁻¹ (u − g(knots)) is a draw of the process
    given u, if g is one from its prior. Here g is a sum of waves with normal
    amplitudes, so a draw's value at a place does not depend on the other places.
    """

    def __init__(
        self,
        knots: Knots,
        values: np.ndarray,
        sds: np.ndarray,
        lengths: np.ndarray,
        random: np.random.Generator,
    ) -> None:
        self._knots, size = knots, knots.places.shape[1]
        steps = np.round(np.log(lengths) / STEP)
        radii = np.geomspace(SLOWEST / lengths.max(), QUICKEST / lengths.min(), WAVES)
        # Multiples of irrational numbers spread the directions evenly.
        ways = special.ndtri(
            np.outer(1 + np.arange(WAVES), np.sqrt([2, 3, 7])[:size]) % 1
        )
        self._frequencies = ways.T * radii / np.linalg.norm(ways, axis=1)
        self._amplitudes = random.standard_normal((2 * WAVES, len(sds))) * sds
        self._groups, waves = [], self._waves(knots.places)
        for step in np.unique(steps):
            own, length = np.flatnonzero(steps == step), np.exp(STEP * step)
            below = _spectrum(knots.nu, size, radii[1:] * radii[:-1] * length**2)
            shares = np.diff(below, prepend=0, append=1).clip(0)
            self._amplitudes[:, own] *= np.tile(np.sqrt(shares), 2)[:, None]
            gaps = values[:, own] - waves @ self._amplitudes[:, own]
            self._groups.append(
                (own, length, linalg.cho_solve(knots.factor(length), gaps))
            )

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """(places, draws)"""
        found = self._waves(x) @ self._amplitudes
        apart = distances(x, self._knots.places)
        nearest = apart.argmin(1)
        for own, length, weights in self._groups:
            found[:, own] += correlation(self._knots.nu, apart / length) @ weights
            # The nearest knot's jitter makes the function meet that knot's value.
            found[:, own] += JITTER * weights[nearest]
        return found

    def _waves(self, x: np.ndarray) -> np.ndarray:
        phases = (x - self._knots.places[0]) @ self._frequencies
        return np.hstack([np.cos(phases), np.sin(phases)])


def _spectrum(nu: float, size: int, squares: np.ndarray) -> np.ndarray:
    """The share of the variance with |ωℓ|² below these. In so many dimensions, ωℓ has a
    Student t distribution with 2ν degrees of freedom."""
    if nu == np.inf:
        return special.chdtr(size, squares)
    return special.fdtr(size, 2 * nu, squares / size)
