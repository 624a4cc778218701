"""The preconditioner: conjugate directions, each with a sinh-arcsinh transform."""

import math
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from foliax._elementary import exp

type Numbers = Array | np.ndarray


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Frame:
    """A preconditioner: coordinates z in which a target is close to standard normal.

    The first k positions are `centre + directions @ sinh(tail · asinh(z) + skew)`: the
    directions are conjugate under a quadratic generator, and the sinh-arcsinh transform
    of Jones and Pewsey (2009) takes up skewness and heavy tails along each. The rest,
    for which a dense matrix would cost too much, are `centre + scale · z`.
    """

    centre: Numbers
    """(dimension,)"""
    directions: Numbers
    """(k, k), one direction a column."""
    skew: Numbers
    """(k,)"""
    tail: Numbers
    """(k,)"""
    scale: Numbers
    """(dimension − k,)"""

    @classmethod
    def standard(cls, dimension: int, dense: int) -> Self:
        """The identity map, with `dense` directions."""
        return cls(
            np.zeros(dimension),
            np.eye(dense),
            np.zeros(dense),
            np.ones(dense),
            np.ones(dimension - dense),
        )

    @property
    def log_volume(self) -> float:
        """The constant that `position` leaves out of its log-determinant."""
        widths = np.concatenate([np.asarray(self.tail) / 2, self.scale])
        return float(np.linalg.slogdet(self.directions)[1] + np.log(widths).sum())

    def position(self, coordinates: Array) -> tuple[Array, Array]:
        """The position, and the log-determinant up to a constant: the sum of log
        cosh(tail · asinh(z) + skew) − ½ log(1 + z²)."""
        head, rest = jnp.split(coordinates, [len(self.skew)])
        sign = jnp.where(head < 0, -1, 1)
        arcsinh = sign * jnp.log(sign * head + jnp.sqrt(1 + head**2))
        grown = exp(self.tail * arcsinh + self.skew)
        shrunk = 1 / grown
        moved = [self.directions @ (0.5 * (grown - shrunk)), self.scale * rest]
        stretch = (grown + shrunk) ** 2 / (1 + head**2)
        return jnp.concatenate(moved) + self.centre, 0.5 * jnp.log(stretch).sum()

    def positions(self, coordinates: np.ndarray) -> np.ndarray:
        """`position` for many points on the last axis, in NumPy."""
        head, rest = np.split(coordinates, [len(self.skew)], axis=-1)
        along = np.sinh(self.tail * np.arcsinh(head) + self.skew)
        moved = [along @ self.directions.T, self.scale * rest]
        return np.concatenate(moved, axis=-1) + self.centre

    def coordinates(self, position: Numbers) -> Any:
        """The inverse of `position`, for positions on the last axis."""
        xp: Any = position.__array_namespace__()
        head, rest = xp.split(position - self.centre, [len(self.skew)], axis=-1)
        columns = head.reshape(math.prod(head.shape[:-1]), len(self.skew)).T
        along = xp.linalg.solve(self.directions, columns).T.reshape(head.shape)
        head = xp.sinh((xp.arcsinh(along) - self.skew) / self.tail)
        return xp.concatenate([head, rest / self.scale], axis=-1)
