"""Placing effects vector by vector, in the basis that an `EigenbasisBlock` found."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from foliax._arrays import Array, gather, split, xp
from foliax.regression.blocks._effects import (
    Key,
    Placement,
    Quadratic,
    Scale,
    Scales,
    canonical_mean,
    pytree,
    static,
)
from foliax.regression.blocks._elimination import eliminate

MAX_DENSE, LEADING = 64, 16
"""So many vectors share the dense preconditioner; of more, the best known few do."""


@pytree
class Anchor:
    """An intercept, and a normal that is close to its prior.

    The data see only its sum with a field's overall level. So the basis leaves the
    level out, the sum is placed as the intercept, and it is split last. Otherwise rho
    near 1 makes a funnel.
    """

    place: int = static()
    mean: float
    precision: float

    def level(
        self, scale: Scale, sums: Array, b: Array, noise: Array, coefficients: Array
    ) -> tuple[tuple[int, Array], Array]:
        """The overall level given the rest `b`, and the log-determinant of its map.
        `sums` are those of the rows of the penalty's matrices."""
        sd = scale.root[0, 0]
        canonical = -(scale.weights * xp.matmul(sums, b)).sum(0) / sd**2
        if len(coefficients):
            canonical += self.precision * (coefficients[self.place] - self.mean)
        prior = xp.matmul(sums.sum(1), scale.weights)
        information = xp.reshape(self.precision, (1, 1, 1, 1))
        factor = eliminate(information, canonical[None], scale.root, prior)
        (mean,), log_determinant = factor.draw(noise[None], [], prior=0.0)
        return (self.place, mean), log_determinant


@pytree
class Companion:
    """Its `variance` is that at the reference. As that grows by d, the basis's
    information is divided by 1 + d · rate, and so is its canonical mean + d · tilt.
    Both are exact to first order."""

    key: Key = static()
    order: np.ndarray | None
    """Its levels' places among the field's, unless they are the same."""
    variance: np.ndarray
    rate: np.ndarray
    tilt: np.ndarray

    def in_own_order(self, x: Array) -> Array:
        return x if self.order is None else gather(x, self.order)

    def in_field_order(self, x: Array) -> Array:
        return x if self.order is None else gather(x, xp.argsort(self.order))


class Coupling(NamedTuple):
    """What a penalty with parameters does in the basis. The `weights` of its matrices,
    and the `variance` sd², are those at the reference."""

    slopes: np.ndarray
    """(vectors, matrices): each matrix's off-diagonal part, times the reference
    mean."""
    weights: np.ndarray
    variance: np.ndarray
    forms: np.ndarray
    """(vectors, matrices): their diagonals."""
    sums: np.ndarray
    """(matrices, levels): their rows' sums."""

    def correction(self, weights: Array, variance: Array) -> Array:
        """Times the `slopes`, it makes the mean exact to first order, and fades as that
        mean does."""
        ratio = variance / self.variance
        change = (weights - ratio * self.weights) / self.variance
        return -change * 5 / (4 * ratio + 1)


@pytree
class Rotated:
    """Coordinates are any anchored level's, the vectors', then any companion's."""

    key: Key = static()
    basis: np.ndarray
    """(levels, vectors)"""
    information: np.ndarray
    """(K, K, vectors, 1)"""
    canonical: np.ndarray
    """(K, vectors, 1 + earlier)"""
    by_level: Quadratic | None
    """Those two for the levels themselves, with a companion or a coupling."""
    companion: Companion | None
    coupling: Coupling | None
    anchor: Anchor | None
    transposed: np.ndarray | None = None
    """Of the basis in float32. XLA's product with a transpose takes thrice as long."""
    log_constant: float = 0.0
    """Its penalty's, if there is a coupling."""

    @property
    def size(self) -> int:
        return sum(self._sizes)

    @property
    def dense(self) -> int:
        return self.size if self.size <= MAX_DENSE else LEADING

    @property
    def basis_size(self) -> int:
        return self.basis.size * len(self.canonical)

    @property
    def log_volume(self) -> float:
        if self.coupling is None:
            return 0.0
        level = np.ones((len(self.basis), self._sizes[0]))
        own = np.linalg.slogdet(np.hstack([self.basis, level]))[1]
        return float(own + self.log_constant)

    def in_float32(self) -> Self:
        basis = np.asarray(self.basis, np.float32)
        return replace(self, basis=basis, transposed=np.ascontiguousarray(basis.T))

    def place(
        self,
        scales: Scales,
        noise: Array,
        multiplier: Array,
        moved: Array,
        coefficients: Array,
    ) -> Placement:
        scale, other, prior = scales[self.key], self.companion, 1.0
        first, noise, last = split(noise, self._sizes)
        information, canonical = self.information, canonical_mean(self.canonical, moved)
        if other is not None:
            change = multiplier * scales[other.key].root[0, 0] ** 2 - other.variance
            damping = 1 / (1 + change * other.rate)
            information = damping * information
            canonical = damping * (canonical + change * other.tilt)
        if self.coupling is not None:
            variance = multiplier * scale.root[0, 0] ** 2
            change = self.coupling.correction(scale.weights, variance)
            canonical = canonical + xp.matmul(self.coupling.slopes, change)
            prior = xp.matmul(self.coupling.forms, scale.weights)
        factor = eliminate(
            information, canonical, scale.root, prior, multiplier=multiplier
        )
        noise = noise.reshape(*self.canonical.shape[:2], -1)
        vectors, total = factor.draw(noise, [], prior=float(self.coupling is None))
        own = [self._from_basis(each) for each in vectors]
        if self.coupling is not None:
            (b,), level, sums = own, None, self.coupling.sums
            if self.anchor is not None:
                level, more = self.anchor.level(scale, sums, b, first, coefficients)
                b, total = b + level[1], total + more
            return Placement({self.key: [b]}, total + scale.log_prior(b), level)
        effects = {self.key: own}
        if other is not None and self.by_level is not None:
            h, whole = self.by_level
            left = canonical_mean(whole, moved) - h * own[0]
            root = scales[other.key].root
            factor = eliminate(h[None, None], left[None], root, multiplier=multiplier)
            (rest,), more = factor.draw(last[None], [])
            effects[other.key] = [other.in_own_order(rest)]
            total = total + more
        return Placement(effects, total)

    def log_evidence(self, scales: Scales) -> Array:
        if self.by_level is not None:
            return noiseless_evidence(self, scales, self.by_level, self.companion)
        canonical, root = self.canonical[..., :1], scales[self.key].root
        return eliminate(self.information, canonical, root).log_evidence

    @property
    def _sizes(self) -> tuple[int, int, int]:
        others = len(self.basis) * (self.companion is not None)
        return int(self.anchor is not None), self.canonical[..., 0].size, others

    def _from_basis(self, x: Array) -> Array:
        if self.transposed is None:
            return xp.matmul(self.basis, x)
        return _times(self.basis, self.transposed, x)


def noiseless_evidence(
    field: Any, scales: Scales, by_level: Quadratic, companion: Companion | None = None
) -> Array:
    """The density of a field's `Conditional` with no noise, given its levels'
    likelihood. It is the log evidence if that is exact, and else has the same slope."""
    none, noise = np.zeros((0, 1)), np.zeros((field.size, 1))
    effects, total, level = field.place(scales, noise, np.ones(1), none, none)
    b = effects[field.key][0] - (level[1] if level else 0)
    if companion is not None:
        b = b + companion.in_field_order(effects[companion.key][0])
    return total + by_level.at(b)


@jax.custom_vjp
def _times(matrix: Any, transposed: Any, x: Array) -> Array:
    return xp.matmul(matrix, x.astype(matrix.dtype)).astype(x.dtype)


_times.defvjp(
    lambda *given: (_times(*given), given[:2]),
    lambda pair, slope: (None, None, _times(*pair[::-1], slope)),
)
