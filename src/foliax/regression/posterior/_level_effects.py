"""Coordinates for group intercepts b ~ N(0, s²) whose levels have few discrete rows.

Such a level's conditional is skewed, and changes with s and with the other terms, so
that no one quadratic expansion guides it. Here all else is placed first, by a map that
is fitted to its marginal posterior. Each b is then an increasing function of a standard
normal z: nearly the conditional's quantile at Φ(z). The density in these coordinates is
exact, however good that function is.
"""

from dataclasses import replace
from itertools import pairwise
from typing import Self

import numpy as np

from foliax._arrays import Array, gather, rsqrt, segment_sum, split, stack, xp
from foliax.regression.blocks import pytree, static
from foliax.regression.posterior._coordinates import Placed
from foliax.regression.posterior._reparameterisation import Reparameterisation
from foliax.regression.posterior._row_effects import scaled
from foliax.regression.posterior._target import Inputs, predictor
from foliax.regression.posterior._tiles import Part

KNOTS, ROUNDING = (-2, -1, 0, 1, 2), 1.2
"""Of the `quantile` function. With these, a level adds about 10⁻⁵ to the variance of
the log importance weights. Sharper corners would call for more leapfrog steps."""
REACH = 4.0
"""In posterior sds. The quantile function's shape is not extrapolated further."""
MIN_SLOPE = 0.02
"""Against the normal approximation's. Any positive floor keeps the map one to one."""


@pytree
class Marginal:
    """The map of all but those effects. `own` are log s, and any family's parameter."""

    rest: Reparameterisation
    own: np.ndarray
    """Their places among the hyperparameters."""
    centre: np.ndarray
    """The hyperparameters' position at which they are at their reference, nearly."""
    follow: np.ndarray
    """How the coefficients' positions move with them."""
    is_log_scale: np.ndarray
    """(hyperparameters, 1), and 0 for log s."""
    latent: np.ndarray
    """A binary link's latent sd c, or ∞. The data then tell the other terms only
    relative to √(c² + s²), so they are all placed in that unit."""
    part: Part
    """What the rest of the predictor reads, in the distinct rows."""

    def place(self, position: Array) -> tuple[Placed, Array, Array]:
        """Also how far `own` are from their reference, and the rest of η."""
        rest = self.rest
        sizes = [len(rest.root), len(self.follow)]
        hyper, standard, others = split(position, [*sizes, len(position) - sum(sizes)])
        hyper = hyper + self.centre
        moved = gather(rest.stretch(xp.matmul(rest.root, hyper))[0], self.own)
        standard = standard + xp.matmul(self.follow, moved)
        placed = rest.place(stack([hyper, standard, others]))
        placed = scaled(rest, placed, self.factor(moved[0]), self.is_log_scale)
        return placed, moved, predictor(Inputs.of(placed, self.part), self.part)

    def factor(self, moved: Array) -> Array:
        """√(c² + s²) over its reference value, when log s has `moved`."""
        ratio = xp.exp(2 * gather(self.rest.reference, self.own)[0]) / self.latent**2
        return xp.sqrt((1 + ratio * xp.exp(2 * moved)) / (1 + ratio))


@pytree
class LevelEffects:
    """Positions hold the `marginal` map's, and then one for each level.

    With the sites' canonical mean h and information C, an effect is hσ² + σT(z), for
    σ⁻² = C + s⁻². The location and the slopes of T are quadratic polynomials in h and
    in the marginal map's `own`.
    """

    marginal: Marginal
    patterns: np.ndarray
    owners: np.ndarray
    """The pattern of each level, and of each distinct row."""
    curvature: np.ndarray
    """Of each distinct row's site, times its repeats, (·, 1)."""
    information: np.ndarray
    """(patterns, 1)"""
    canonical: np.ndarray
    """h where the rest of the predictor is 0."""
    expected: np.ndarray
    """The regression of what η takes off h, on `monomials` of `own` standardised."""
    residual: np.ndarray
    """Its residual sd."""
    whiten: np.ndarray
    """What standardises `own`."""
    table: np.ndarray
    """(location and slopes, monomials, patterns, 1)"""
    number: int = static()
    """Of the effects' term."""

    runs_in_numpy = True

    @property
    def size(self) -> int:
        return self.marginal.rest.size + len(self.patterns)

    @property
    def dense(self) -> int:
        return self.marginal.rest.dense

    @property
    def basis_size(self) -> int:
        return self.marginal.rest.basis_size + self.table.size

    @property
    def log_volume(self) -> float:
        return self.marginal.rest.log_volume

    def in_float32(self) -> Self:
        rest = self.marginal.rest.in_float32()
        marginal = replace(self.marginal, rest=rest)
        return replace(self, marginal=marginal, table=self.table.astype(np.float32))

    def place(self, position: Array) -> Placed:
        outer, noise = split(position, [self.marginal.rest.size, len(self.patterns)])
        placed, moved, eta = self.marginal.place(outer)
        sd = placed.terms[self.number].scales[0].root[0, 0]
        taken = segment_sum(self.curvature * eta, self.owners, len(self.residual))
        canonical, own = self.canonical - taken, xp.matmul(self.whiten, moved)
        surprise = (
            xp.matmul(self.expected, monomial_rows(own)) - taken
        ) / self.residual
        narrowing = rsqrt(1 + self.information * sd**2)  # σ / s
        mean = narrowing**2 * sd * canonical
        mean, narrowing, noise, *features = (
            xp.asarray(each, self.table.dtype)
            for each in (mean, narrowing, noise, surprise, *own)
        )
        terms = monomials([xp.clip(each, -REACH, REACH) for each in features])
        first, *slopes = (sum(map(xp.multiply, each, terms)) for each in self.table)
        standard, slope = quantile(
            mean + narrowing * first,
            [narrowing * xp.maximum(each, MIN_SLOPE) for each in slopes],
            noise,
            self.patterns,
        )
        return placed._replace(
            effects=placed.effects | {(self.number, 0): [sd * standard]},
            log_density=placed.log_density + (xp.log(slope) - 0.5 * standard**2).sum(0),
        )


def monomials(x: list[Array]) -> list[Array]:
    """Those of degree 2 at most."""
    x = [np.ones(1, x[0].dtype), *x]
    return [a * b for i, a in enumerate(x) for b in x[i:]]


def monomial_rows(x: Array) -> Array:
    """The `monomials` of an array's rows, as rows."""
    return xp.stack(xp.broadcast_arrays(*monomials([*x])))


def quantile(
    location: Array, slopes: list[Array], z: Array, patterns: np.ndarray
) -> tuple[Array, Array]:
    """T(z) and T′(z) for each level, from its pattern's `location` and `slopes`.

    T is a broken line with those slopes between the `KNOTS` k, in which each |z − k|
    is rounded to √((z − k)² + w²). So T′ is a weighted mean of the slopes.
    """
    slope = gather((slopes[0] + slopes[-1]) / 2, patterns)
    value = gather(location, patterns) + slope * z
    for knot, (before, after) in zip(KNOTS, pairwise(slopes), strict=True):
        gap = z - knot
        square = gap * gap + ROUNDING**2
        bend = gather((after - before) / 2, patterns) * rsqrt(square)
        value, slope = value + bend * square, slope + bend * gap
    return value, slope
