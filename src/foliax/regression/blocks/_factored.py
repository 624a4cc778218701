"""Placing a field vector by vector, in the basis that a `SparseBlock` found.

The basis whitens the conditional at the reference. Elsewhere each vector gets its own
conditional sd, and the mean is exact to first order in the hyperparameters. The
log-determinant is the sum of those log sds, so the map is exact whatever it misses.
"""

from typing import Any, Self

import jax
import numpy as np

from foliax._arrays import Array, rsqrt, split, stack, xp
from foliax.regression.blocks._absorber import turned
from foliax.regression.blocks._effects import (
    Key,
    Placement,
    Quadratic,
    Scale,
    Scales,
    canonical_mean,
    column_sums,
    pytree,
    static,
)
from foliax.regression.blocks._mode_mixing import ModeMixing
from foliax.regression.blocks._rotated import (
    LEADING,
    Anchor,
    Companion,
    Coupling,
    noiseless_evidence,
)
from foliax.regression.blocks._sparse_basis import SparseBasis

ENTRY_COST = 4
"""An entry of a sparse factor costs about as much as so many of a dense basis."""


@pytree
class Factored:
    """Coordinates are any anchored level's, the vectors', then any companion's.

    Of space by time, a cell is an area in one of the `modes` of time. Otherwise cells
    are the levels.
    """

    key: Key = static()
    stiff: bool = static()
    """The prior takes differences that float32 would lose."""
    basis: SparseBasis
    modes: np.ndarray | None
    """(times, modes)"""
    mixings: tuple[ModeMixing, ...]
    """For the vectors and any companion, if the process in time has a rho."""
    by_vector: Quadratic
    coupling: Coupling
    anchor: Anchor | None
    companion: Companion | None
    by_cell: Quadratic | None
    companion_forms: tuple[np.ndarray, np.ndarray] | None
    """The diagonals of its penalty's matrices, for each cell and for each vector."""
    by_level: Quadratic | None
    """Only for `log_evidence`."""
    log_constant: float
    """Of its penalties and their constraints."""

    @property
    def size(self) -> int:
        return sum(self._sizes)

    @property
    def dense(self) -> int:
        return min(self.size, LEADING)

    @property
    def basis_size(self) -> int:
        turning = 0 if self.modes is None else self.size * len(self.modes)
        return ENTRY_COST * self.basis.factor.size + turning

    @property
    def log_volume(self) -> float:
        own = float(self.basis.log_volume + self.log_constant)
        if (modes := self.modes) is None:
            return own
        each = np.linalg.slogdet(modes.T @ modes)[1] / 2 / modes.shape[1]
        return own + float(self.size * each)

    def in_float32(self) -> Self:
        if self.stiff:
            return self

        def rounded(a: Any) -> Any:
            return np.asarray(a, np.float32) if np.result_type(a).kind == "f" else a

        return jax.tree.map(rounded, self)

    def place(
        self,
        scales: Scales,
        noise: Array,
        multiplier: Array,
        moved: Array,
        coefficients: Array,
    ) -> Placement:
        """Precisions are divided by the `multiplier`. Whatever depends on the chain
        enters by a matrix product, whose gradient XLA sums quickly."""
        scale, other, (h, canonical) = scales[self.key], self.companion, self.by_vector
        first, noise = split(noise, [self._sizes[0], self.size - self._sizes[0]])
        spread = _product(np.ones((len(noise), 1), h.dtype), multiplier[None] ** -0.5)
        noise, last = split(noise.astype(h.dtype) * spread, self._sizes[1:])
        noises, mixed = [noise, last], 0.0
        for i, mixing in enumerate(self.mixings):
            noises[i], more = mixing(noises[i], scale.weights)
            mixed = mixed + more
        noise, last = noises
        variance = multiplier * scale.root[0, 0] ** 2
        change = _correction(self.coupling, scale.weights, variance)
        canonical = canonical[:, :1] + _product(
            xp.hstack([canonical[:, 1:], self.coupling.slopes]),
            stack([-xp.broadcast_to(moved, (len(moved), change.shape[1])), change]),
        )
        if other is not None and self.companion_forms is not None:
            spare = _precisions(self.companion_forms[1], scales[other.key], multiplier)
            change = 1 / spare - other.variance
            damping = 1 / (1 + change * other.rate)
            h, canonical = damping * h, damping * (canonical + change * other.tilt)
        likelihood, forms = Quadratic(h, canonical), self.coupling.forms
        vectors, total = _draw(likelihood, scale, forms, multiplier, noise)
        cells, effects, total = self.basis.times(vectors), {}, total + mixed
        if other is not None and self.by_cell and self.companion_forms:
            own, (h, whole) = scales[other.key], self.by_cell
            left = Quadratic(
                h, canonical_mean(whole, moved.astype(h.dtype)) - h * cells
            )
            rest, more = _draw(left, own, self.companion_forms[0], multiplier, last)
            rest = turned(self.modes, rest)
            total = total + more + own.log_prior(rest)
            effects[other.key] = [other.in_own_order(rest).astype(float)]
        b, level = turned(self.modes, cells), None
        if self.anchor is not None:
            sums = self.coupling.sums
            level, more = self.anchor.level(scale, sums, b, first, coefficients)
            b = b + _product(np.ones((len(b), 1), b.dtype), level[1])
            total = total + more
        effects[self.key] = [b.astype(float)]
        return Placement(effects, total + scale.log_prior(b), level)

    def log_evidence(self, scales: Scales) -> Array:
        assert self.by_level is not None
        return noiseless_evidence(self, scales, self.by_level, self.companion)

    @property
    def _sizes(self) -> tuple[int, int, int]:
        others = len(self.basis.slots) * (self.companion is not None)
        return int(self.anchor is not None), len(self.basis.kept), others


def _product(columns: Array, by_chain: Array) -> Array:
    return xp.matmul(columns, by_chain.astype(columns.dtype))


def _correction(coupling: Coupling, weights: Array, variance: Array) -> Array:
    """Times the slopes, it is one Jacobi step from the reference mean. That must fade
    as the sd nears 0, but not before: a smooth mean has large slopes in this basis,
    which all but cancel the diagonal."""
    ratio = variance / coupling.variance
    fade = 1 - xp.maximum(1 - ratio, 0) ** 4
    return fade * (coupling.weights / coupling.variance - weights / variance)


def _precisions(forms: Array, scale: Scale, multiplier: Array) -> Array:
    return _product(forms, scale.weights / (multiplier * scale.root[0, 0] ** 2))


def _draw(
    likelihood: Quadratic, scale: Scale, forms: Array, multiplier: Array, noise: Array
) -> tuple[Array, Array]:
    """The unknowns, and the log-determinant of the map to them, in units of the sd."""
    sds = rsqrt(likelihood.information + _precisions(forms, scale, multiplier))
    unit = xp.log(multiplier * scale.root[0, 0, 0] ** 2) / 2
    found = sds * (sds * likelihood.canonical + noise)
    return found, column_sums(xp.log(sds)) - len(sds) * unit
