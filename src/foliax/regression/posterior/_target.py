"""A regression's posterior as the engine's target: one pass over the rows a call."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from foliax.regression._families import Family
from foliax.regression._rows import Rows
from foliax.regression.posterior._chart import Chart, Parameters
from foliax.regression.posterior._nest import IN_BOUNDS, gather

TILE = 45_000
"""About so many numbers of a tile and its temporaries stay in the cache."""


class Tiles(NamedTuple):
    """Rows cut into equal tiles: every array starts with the axes (tile, row)."""

    base: Any
    """The linear predictor with the coefficients at the reference, and no effects."""
    directions: Any
    """The design matrix times the chart's basis."""
    statistic: Any
    weight: Any
    indices: Any
    slopes: Any
    """For each factor and column; None for an intercept."""


def cut_tiles(rows: Rows, base: np.ndarray, basis: np.ndarray) -> Tiles:
    count = math.ceil(len(base) / max(TILE // (len(basis) + 16), 64))
    length = math.ceil(len(base) / count)

    def cut(a: np.ndarray, mode: Any = "edge") -> Array:
        padding = [(0, count * length - len(a))] + [(0, 0)] * (a.ndim - 1)
        return jax.device_put(
            np.pad(a, padding, mode).reshape(count, length, *a.shape[1:])
        )

    return Tiles(
        cut(base),
        cut(rows.matrix @ basis),
        cut(rows.statistic),
        cut(rows.weight, "constant"),
        [cut(index) for index in rows.indices],
        [[None if np.all(c == 1) else cut(c) for c in each.T] for each in rows.slopes],
    )


def single_precision(tiles: Tiles) -> Tiles:
    def narrow(a: Array) -> Array:
        return jax.device_put(np.asarray(a, np.float32)) if a.dtype == float else a

    return jax.tree.map(narrow, tiles)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Posterior:
    """Its methods are written for a batch of chains on the last axis, where gathers and
    segment sums move whole vectors, and `vmap` is routed to that form."""

    family: Family = field(metadata={"static": True})
    chart: Chart
    tiles: Tiles
    rough_tiles: Tiles
    """For forces, in float32 where that is accurate enough."""
    summary: tuple[np.ndarray, ...]

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        return _for_one_chain(Posterior.evaluate_batch)(self, position)

    def force(self, position: Array) -> Array:
        return _for_one_chain(Posterior.force_batch)(self, position)

    def evaluate_batch(self, position: Array) -> tuple[Array, Array]:
        parameters, rest, draw = self._without_rows(position)

        def add(total: Array, tile: Tiles) -> Array:
            eta = self.predictor(parameters, tile)
            return total + self._rows(tile, eta, parameters.auxiliary)

        return rest + _fold(add, jnp.zeros_like(rest), self.tiles), draw

    def force_batch(self, position: Array) -> Array:
        (parameters, rest), pull_back = jax.vjp(
            lambda position: self._without_rows(position)[:2], position
        )
        rough = jax.tree.map(
            lambda a: a.astype(self.rough_tiles.base.dtype), parameters
        )

        def add(total: Parameters, tile: Tiles) -> Parameters:
            """Transposes `predictor` by hand, to add up the forces in place."""
            slope, auxiliary = jax.grad(lambda *a: self._rows(tile, *a).sum(), (0, 1))(
                self.predictor(rough, tile), rough.auxiliary
            )
            effects = [
                [
                    each.at[index].add(_times(column, slope), **IN_BOUNDS)
                    for column, each in zip(columns, totals, strict=True)
                ]
                for index, columns, totals in zip(
                    tile.indices, tile.slopes, total.effects, strict=True
                )
            ]
            shift = total.shift + tile.directions.T @ slope
            return Parameters(shift, effects, total.auxiliary + auxiliary)

        total = _fold(add, jax.tree.map(jnp.zeros_like, rough), self.rough_tiles)
        total = jax.tree.map(lambda a: a.astype(position.dtype), total)
        return pull_back((total, jnp.ones_like(rest)))[0]

    def _without_rows(self, position: Array) -> tuple[Parameters, Array, Array]:
        parameters, log_prior, draw = self.chart.place(position)
        normaliser = total_normaliser(self.family, self.summary, parameters.auxiliary)
        return parameters, log_prior + normaliser, draw

    def predictor(self, parameters: Parameters, tile: Tiles) -> Array:
        """The linear predictor of one tile, (rows, chains)."""
        eta = tile.base[:, None] + tile.directions @ parameters.shift
        for index, slopes, effects in zip(
            tile.indices, tile.slopes, parameters.effects, strict=True
        ):
            for column, effect in zip(slopes, effects, strict=True):
                eta += _times(column, gather(effect, index))
        return eta

    def _rows(self, tile: Tiles, eta: Array, auxiliary: Array) -> Array:
        return tile.weight @ self.family.kernel(tile.statistic[:, None], eta, auxiliary)


def total_normaliser(family: Family, summary: Any, auxiliary: Array) -> Array:
    values, weights = summary
    return (weights[:, None] * family.normaliser(values[:, None], auxiliary)).sum(0)


def _times(column: Array | None, values: Array) -> Array:
    return values if column is None else column[:, None] * values


def _fold[T](add: Callable[[T, Tiles], T], total: T, tiles: Tiles) -> T:
    if len(tiles.base) == 1:
        return add(total, jax.tree.map(lambda a: a[0], tiles))
    return jax.lax.scan(lambda total, tile: (add(total, tile), None), total, tiles)[0]


@cache
def _for_one_chain(batched: Callable[[Posterior, Array], Any]) -> Callable[..., Any]:
    """The function of one position whose `vmap` is `batched`, traced once a shape."""
    batched = jax.jit(batched)

    def single(posterior: Posterior, position: Array) -> Any:
        return jax.tree.map(lambda a: a[..., 0], batched(posterior, position[:, None]))

    def rule(size: int, mapped: Any, posterior: Posterior, positions: Array) -> Any:
        result = jax.tree.map(jnp.transpose, batched(posterior, positions.T))
        return result, jax.tree.map(lambda _: True, result)

    function = jax.custom_batching.custom_vmap(single)
    function.def_vmap(rule)
    return function
