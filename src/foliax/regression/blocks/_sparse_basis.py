"""A basis of levels that is never written out: the inverse of a sparse factor.

With P = LDLᵀ it is B = L⁻ᵀD^(−½)HJ, and BᵀPB = I. Each reflection in H turns a linear
constraint of each component into one coordinate, and J leaves those coordinates out. So
effects meet their constraints exactly, as they would by kriging.
"""

from dataclasses import replace
from typing import Any, Self

import jax
import numpy as np

from foliax._arrays import Array, gather, is_jax, segment_sum, stack
from foliax.regression.blocks._effects import Penalty, column_sums, pytree, static
from foliax.regression.blocks._substitution import Substitution


@pytree
class SparseBasis:
    factor: Any
    """A `Triangular` while the approximation is fitted, and then a `Substitution`."""
    sds: np.ndarray
    """D^(−½), as (levels, 1)."""
    kept: np.ndarray
    """The level of each vector. The last to be eliminated, the widest, come first."""
    slots: np.ndarray
    """The vector of each level, or one past the last if it has none."""
    reflections: tuple[np.ndarray, ...]
    """Each v of I − vvᵀ, (levels, 1), which acts on each component apart."""
    components: np.ndarray
    count: int = static()
    log_volume: np.ndarray

    @classmethod
    def of(
        cls, factor: Any, penalty: Penalty, parts: list[Any]
    ) -> tuple[Self, np.ndarray]:
        """Also the diagonal of BᵀMB for each M of `parts`, which the factor has for its
        own basis."""
        size, forms, sds = len(factor.order), factor.forms, factor.pivots**-0.5
        labels, every = penalty.components, np.arange(size, dtype=np.int32)
        labels = np.zeros(size, np.int32) if labels is None else labels.astype(np.int32)
        count, volume = int(labels.max()) + 1, np.log(sds).sum()
        basis = cls(factor, sds, every, every, (), labels, count, volume)
        kept = factor.order[::-1].astype(np.int32)
        for constraint in penalty.constraints:
            normal = np.zeros(size)
            normal[kept] = basis.transposed(constraint[:, None])[kept, 0]
            norms = np.sqrt(np.bincount(labels, normal**2, count))
            firsts = np.unique(labels[kept], return_index=True)[1]
            firsts = firsts[norms[labels[kept[firsts]]] > 0]
            dropped, kept = kept[firsts], np.delete(kept, firsts)
            v = normal / np.where(norms > 0, norms, 1)[labels]
            v[dropped] += np.copysign(1, v[dropped])
            v = v[:, None] * np.sqrt(2 / basis._totals(v[:, None] ** 2).clip(1))
            if parts:
                along = basis.times(v)
                images = basis.transposed(np.hstack([m @ along for m in parts]))
                forms = forms - 2 * v * images + v**2 * basis._totals(v * images)
            volume = volume - np.log(norms[norms > 0]).sum()
            basis = replace(basis, reflections=(*basis.reflections, v))
        slots = np.full(size, len(kept), np.int32)
        slots[kept] = np.arange(len(kept))
        found = replace(basis, kept=kept, slots=slots, log_volume=np.array(volume))
        return found, forms[kept]

    def compilable(self) -> Self:
        return replace(self, factor=Substitution.of(self.factor))

    def times(self, x: Array) -> Array:
        """Bx, for (vectors, ·)."""
        return (_times if is_jax(x, self.sds) else SparseBasis._times)(self, x)

    def transposed(self, x: Array) -> Array:
        """Bᵀx, for (levels, ·)."""
        return (_transposed if is_jax(x, self.sds) else SparseBasis._transposed)(
            self, x
        )

    def inverse(self, x: np.ndarray) -> np.ndarray:
        """The coordinates of effects that meet the constraints."""
        return self._coordinates(self.factor.innovations(x) / self.sds)

    def _times(self, x: Array) -> Array:
        found = gather(stack([x, np.zeros((1, x.shape[1]), x.dtype)]), self.slots)
        for v in self.reflections[::-1]:
            found = found - v * self._totals(v * found)
        return self.factor.backward(self.sds * found)

    def _transposed(self, x: Array) -> Array:
        return self._coordinates(self.sds * self.factor.forward(x))

    def _coordinates(self, x: Array) -> Array:
        for v in self.reflections:
            x = x - v * self._totals(v * x)
        return gather(x, self.kept)

    def _totals(self, x: Array) -> Array:
        """Over each level's component."""
        if self.count == 1:
            return column_sums(x)[None]
        return gather(segment_sum(x, self.components, self.count), self.components)


def _linear(function: Any, transposed: Any) -> Any:
    """Each solve is the other's gradient, which spares JAX the loop's."""
    found = jax.custom_vjp(function)
    found.defvjp(
        lambda basis, x: (function(basis, x), basis),
        lambda basis, slope: (None, transposed(basis, slope)),
    )
    return found


_times = _linear(SparseBasis._times, SparseBasis._transposed)
_transposed = _linear(SparseBasis._transposed, SparseBasis._times)
