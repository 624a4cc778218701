"""A fixed map that gives each column a normal distribution."""

# Pyright cannot see Equinox's abstract fields, or FlowJAX's conversion of arguments.
# pyright: reportIncompatibleMethodOverride=false
# pyright: reportIncompatibleVariableOverride=false

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from flowjax.bijections import AbstractBijection
from jax import Array
from numpy.typing import ArrayLike
from paramax import non_trainable

from foliax.errors import InputError
from foliax.flows._layer import Shape, parameter


class Quantiles(AbstractBijection):
    """Sends each column's `knots` to `scores`, by a rational-quadratic spline.

    Both have a row for each knot, and rise. Beyond the last knots the map grows like a
    logarithm, so that a sharp edge in the data does not make outliers impossible.
    """

    shape: Shape
    cond_shape: ClassVar[None] = None
    table: Array  # (knot, score, slope), by knot, by column

    def __init__(self, knots: ArrayLike, scores: ArrayLike) -> None:
        table = knot_table(knots, scores)
        self.shape, self.table = table.shape[2:], non_trainable(parameter(table))

    def inverse_and_log_det(self, y: Array, condition: Array | None = None) -> tuple:
        z, log_slope = to_scores(jnp, self.table, y)
        return z, log_slope.sum()

    def transform_and_log_det(self, x: Array, condition: Array | None = None) -> tuple:
        z = jnp.clip(x, self.table[1, 0], self.table[1, -1])
        (x0, z0, d0), (x1, z1, d1) = _neighbours(jnp, self.table, self.table[1], z)
        slope, share = (z1 - z0) / (x1 - x0), (z - z0) / (z1 - z0)
        b = d0 * (1 - share) - d1 * share + 2 * slope * share
        square = (b - 2 * slope * share) ** 2 + 4 * slope**2 * share * (1 - share)
        y = x0 + (x1 - x0) * 2 * slope * share / (b + jnp.sqrt(square))
        y += jnp.where(x > z, jnp.expm1(abs(x - z)) / d1, -jnp.expm1(abs(x - z)) / d0)
        return y, -self.inverse_and_log_det(y)[1]


def knot_table(knots: ArrayLike, scores: ArrayLike) -> np.ndarray:
    """Adds the slope at each knot: the harmonic mean of the chords beside it."""
    x, z = np.broadcast_arrays(knots, scores)
    if len(x) < 2 or not (np.diff([x, z], axis=1) > 0).all():
        raise InputError("`knots` and `scores` must rise along their first axis.")
    runs = np.diff(x, axis=0) / np.diff(z, axis=0)
    runs = np.concatenate([runs[:1], runs, runs[-1:]])
    return np.stack([x, z, 2 / (runs[:-1] + runs[1:])])


def _neighbours(xp: Any, table: Any, knots: Any, value: Any) -> tuple[Any, Any]:
    """The table's entries on each side of a value."""
    index = (value[..., None] > knots[1:-1].T).sum(-1)
    columns = xp.arange(table.shape[2])
    return table[:, index, columns], table[:, index + 1, columns]


def to_scores(xp: Any, table: Any, y: Any) -> tuple[Any, Any]:
    """The map and its log slope. `xp` is `jax.numpy` or, to save compiling, NumPy."""
    first, last = table[0, 0], table[0, -1]
    x = xp.where(y < first, first, xp.where(y > last, last, y))
    (x0, z0, d0), (x1, z1, d1) = _neighbours(xp, table, table[0], x)
    slope, t = (z1 - z0) / (x1 - x0), (x - x0) / (x1 - x0)
    below = slope + (d0 + d1 - 2 * slope) * t * (1 - t)
    z = z0 + (z1 - z0) * (slope * t**2 + d0 * t * (1 - t)) / below
    rise = slope**2 * (d1 * t**2 + 2 * slope * t * (1 - t) + d0 * (1 - t) ** 2)
    rise = rise / below**2
    side = xp.sign(y - x)
    tail = xp.log1p(side * (y - x) * rise)
    return z + side * tail, xp.log(rise) - tail
