"""Modes of time are independent under only one rho of an autoregression.

At another, the prior correlates them, and every area pays for that again. Let C be the
correlations of the prior's precision among the modes, each scaled by the prior's share
in its modes. With C = RRᵀ, each area's noise z becomes R⁻ᵀz. That is exact with no
data.
"""

import numpy as np

from foliax._arrays import Array, cholesky, gather, log_determinant, solve_lower, xp
from foliax.regression.blocks._effects import pytree

MAX_MIXED = 100
"""Each draw costs the cube of the modes."""


@pytree
class ModeMixing:
    matrices: np.ndarray
    """(matrices, modes, modes): those of the penalty in time."""
    shares: np.ndarray
    """(modes,): the mean share of the prior in the precision."""
    order: np.ndarray | None = None
    """The unknowns mode by mode, if they do not lie so, ..."""
    places: np.ndarray | None = None
    """... and each one's place in that order."""

    def __call__(self, noise: Array, weights: Array) -> tuple[Array, Array]:
        """Also the log-determinant. `weights` are those of time by space."""
        count, chains = len(self.shares), weights.shape[1]
        weights = weights.reshape(len(self.matrices), -1, chains).sum(1)
        prior = xp.tensordot(weights.T, self.matrices, 1)
        scales = xp.sqrt(self.shares / xp.diagonal(prior, axis1=1, axis2=2))
        rest = np.eye(count) * (1 - self.shares)
        root = cholesky(prior * scales[:, None] * scales[..., None] + rest)
        unit = np.broadcast_to(np.eye(count), root.shape)
        matrix = solve_lower(root, unit, transposed=True).astype(noise.dtype)
        noise = noise if self.order is None else gather(noise, self.order)
        maps = noise.reshape(count, -1, noise.shape[1]).transpose(2, 0, 1)
        found = xp.matmul(matrix, maps).transpose(1, 2, 0).reshape(len(noise), -1)
        found = found if self.places is None else gather(found, self.places)
        return found, -maps.shape[2] * log_determinant(root)
