"""Shares that add up to 1, by breaking a stick.

Each takes the part logistic(x − log n) of what is left, where n shares come after it.
So at x = 0 all are equal. A share's long tail towards 0 then lies along one axis, where
the sampler's coordinates shorten it. Under a Dirichlet(α), x has the density Π shareᵅ.
"""

from functools import cache

import numpy as np
from scipy import linalg

from foliax._arrays import Array, log_sigmoid, xp


def log_shares(sizes: tuple[int, ...], free: Array) -> Array:
    """Of several sticks, with so many shares each, from (one fewer each, chains)."""
    own, later = (each.astype(free.dtype) for each in _places(sizes))
    logits = free - xp.log(later.sum(0))[:, None]
    return xp.matmul(own, logits) + xp.matmul(own + later, log_sigmoid(-logits))


def free_of(sizes: tuple[int, ...], shares: np.ndarray) -> np.ndarray:
    """The inverse, from the shares themselves."""
    (own, later), shares = _places(sizes), shares.clip(1e-300)
    return np.log(own.T @ shares) - np.log((later / later.sum(0)).T @ shares)


@cache
def _places(sizes: tuple[int, ...]) -> tuple[Array, Array]:
    """(share, break): the share that each break takes, and those that come after."""
    return (
        linalg.block_diag(*(np.eye(k, k - 1) for k in sizes)),
        linalg.block_diag(*(np.tri(k, k - 1, -1) for k in sizes)),
    )
