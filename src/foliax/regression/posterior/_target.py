"""A regression's posterior as the engine's target: one pass over the rows a call."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from foliax.regression._rows import Observations, Rows
from foliax.regression.families import Likelihood
from foliax.regression.posterior._atlas import Atlas
from foliax.regression.posterior._chart import Parameters
from foliax.regression.posterior._nest import IN_BOUNDS, gather

TILE = 45_000
"""About so many numbers of a tile and its temporaries stay in the cache."""


class Part(NamedTuple):
    """What one predictor reads."""

    base: Any
    """The predictor with the coefficients at the reference, and no effects."""
    directions: Any
    """The design matrix times the chart's basis, then any penalised columns."""
    indices: Any
    slopes: Any
    """For each factor and column; None for an intercept."""


class Tiles(NamedTuple):
    """Rows cut into equal tiles: every array starts with the axes (tile, row)."""

    parts: list[Part]
    statistic: Any
    weight: Any


def cut_tiles(
    data: Observations, bases: Sequence[np.ndarray], turns: Sequence[np.ndarray]
) -> Tiles:
    """`bases` are the parts' `base`, and `turns` their charts' bases."""
    arrays = (a for rows in data.parts for a in (rows.matrix, *rows.penalised))
    width = sum(a.shape[1] for a in arrays if a.ndim == 2) + 16 * len(data.parts)
    count = math.ceil(len(data.weight) / max(TILE // width, 64))
    length = math.ceil(len(data.weight) / count)

    def cut(a: np.ndarray, mode: Any = "edge") -> Array:
        padding = [(0, count * length - len(a))] + [(0, 0)] * (a.ndim - 1)
        return jax.device_put(
            np.pad(a, padding, mode).reshape(count, length, *a.shape[1:])
        )

    def part(rows: Rows, base: np.ndarray, basis: np.ndarray) -> Part:
        fields = [each for each in rows.penalised if each.ndim == 1]
        directions, *columns = rows.matrix @ basis, *rows.penalised[len(fields) :]
        slopes = [
            [None if np.all(c == 1) else cut(c) for c in s.T] for s in rows.slopes
        ]
        return Part(
            cut(base),
            cut(np.hstack([directions, *columns]) if columns else directions),
            [cut(index) for index in (*rows.indices, *fields)],
            slopes + [[None]] * len(fields),
        )

    parts = list(map(part, data.parts, bases, turns))
    return Tiles(parts, jax.tree.map(cut, data.statistic), cut(data.weight, "constant"))


def single_precision(tiles: Tiles) -> Tiles:
    def narrow(a: Array) -> Array:
        return jax.device_put(np.asarray(a, np.float32)) if a.dtype == float else a

    return jax.tree.map(narrow, tiles)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Posterior:
    """Its methods are written for a batch of chains on the last axis, where gathers and
    segment sums move whole vectors, and `vmap` is routed to that form."""

    likelihood: Likelihood = field(metadata={"static": True})
    atlas: Atlas
    tiles: Tiles
    rough_atlas: Atlas | None
    rough_tiles: Tiles
    """For forces, in float32 where that is accurate enough."""
    summary: tuple[np.ndarray, ...]

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        return _for_one_chain(Posterior.evaluate_batch)(self, position)

    def force(self, position: Array) -> Array:
        return _for_one_chain(Posterior.force_batch)(self, position)

    def evaluate_batch(self, position: Array) -> tuple[Array, Array]:
        parameters, rest, draw = self._without_rows(self.atlas, position)

        def add(total: Array, tile: Tiles) -> Array:
            etas = list(map(predictor, parameters, tile.parts))
            return total + self._rows(tile, etas, parameters[0].fixed)

        return rest + _fold(add, jnp.zeros_like(rest), self.tiles), draw

    def force_batch(self, position: Array) -> Array:
        atlas = self.rough_atlas or self.atlas
        (parameters, rest), pull_back = jax.vjp(
            lambda position: self._without_rows(atlas, position)[:2], position
        )
        rough = jax.tree.map(
            lambda a: a.astype(self.rough_tiles.weight.dtype), parameters
        )

        def add(totals: list[Parameters], tile: Tiles) -> list[Parameters]:
            slopes, fixed = jax.grad(lambda *a: self._rows(tile, *a).sum(), (0, 1))(
                list(map(predictor, rough, tile.parts)), rough[0].fixed
            )
            first, *others = map(_add_force, totals, tile.parts, slopes)
            return [first._replace(fixed=first.fixed + fixed), *others]

        total = _fold(add, jax.tree.map(jnp.zeros_like, rough), self.rough_tiles)
        total = jax.tree.map(lambda a: a.astype(position.dtype), total)
        return pull_back((total, jnp.ones_like(rest)))[0]

    def _without_rows(
        self, atlas: Atlas, position: Array
    ) -> tuple[list[Parameters], Array, Array]:
        parameters, log_prior, draw = atlas.place(position)
        normaliser = self.likelihood.normaliser(self.summary, parameters[0].fixed)
        return parameters, log_prior + normaliser, draw

    def _rows(self, tile: Tiles, etas: list[Array], fixed: Array) -> Array:
        statistic = jax.tree.map(lambda a: a[:, None], tile.statistic)
        return tile.weight @ self.likelihood.kernel(statistic, etas, fixed)


def predictor(parameters: Parameters, part: Part) -> Array:
    """Of one tile, (rows, chains)."""
    eta = part.base[:, None] + part.directions @ parameters.shift
    for index, slopes, effects in zip(
        part.indices, part.slopes, parameters.effects, strict=True
    ):
        for column, effect in zip(slopes, effects, strict=True):
            eta += _times(column, gather(effect, index))
    return eta


def _add_force(total: Parameters, part: Part, slope: Array) -> Parameters:
    """Transposes `predictor` by hand, to add up the forces in place."""
    effects = [
        [
            each.at[index].add(_times(column, slope), **IN_BOUNDS)
            for column, each in zip(columns, totals, strict=True)
        ]
        for index, columns, totals in zip(
            part.indices, part.slopes, total.effects, strict=True
        )
    ]
    return Parameters(total.shift + part.directions.T @ slope, effects, total.fixed)


def _times(column: Array | None, values: Array) -> Array:
    return values if column is None else column[:, None] * values


def _fold[T](add: Callable[[T, Tiles], T], total: T, tiles: Tiles) -> T:
    if len(tiles.weight) == 1:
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
