"""How a field takes up a shift in its levels that other effects make.

With W the map from noise to the field at the reference, and G the likelihood's
precision on its levels, a shift d moves the field's conditional mean by −WWᵀGd. That is
a move of −WᵀGd in the noise. The data are left with the information dᵀGd − |WᵀGd|² on
the shift.
"""

from typing import Any

import numpy as np

from foliax._arrays import Array, stack, xp
from foliax.regression.blocks._effects import pytree, static


@pytree
class Absorber:
    basis: Any
    """A `SparseBasis` that whitens the conditional, or such a matrix."""
    information: np.ndarray
    """Of each cell, (cells, 1), as seen through any companion."""
    companion: np.ndarray | None
    """Each cell's information times that companion's conditional sd."""
    to_modes: np.ndarray | None
    """(modes, times)"""
    anchored: bool = static()

    def __call__(self, shift: Array) -> Array:
        """WᵀGd, in the order of the field's noise."""
        cells = turned(self.to_modes, shift)
        if hasattr(self.basis, "transposed"):
            own = self.basis.transposed(self.information * cells)
        else:
            own = xp.matmul(self.basis.T, self.information * cells)
        rest = [] if self.companion is None else [self.companion * cells]
        return stack([np.zeros((int(self.anchored), shift.shape[1])), own, *rest])


def turned(matrix: np.ndarray | None, x: Array) -> Array:
    """(`matrix` ⊗ I) x"""
    if matrix is None:
        return x
    return xp.matmul(matrix, x.reshape(matrix.shape[1], -1)).reshape(-1, x.shape[1])
