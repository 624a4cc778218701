"""A regression's posterior as the engine's target: one pass over the rows a call."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from foliax._compiled import jit
from foliax.regression.families import Likelihood
from foliax.regression.posterior._atlas import Atlas, Responsibility
from foliax.regression.posterior._chart import Parameters
from foliax.regression.posterior._nest import IN_BOUNDS, gather
from foliax.regression.posterior._tiles import Part, Tiles, fold

FEW_COLUMNS = 8
"""So few are added up quicker in the loop that gathers effects than by a product."""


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
    turns: list[np.ndarray] | None
    """The charts' bases, if the tiles hold the design matrices as they are."""
    mesh: Mesh | None = field(metadata={"static": True})
    """The devices that the tiles are dealt out over."""

    def restricted(self, share: Responsibility) -> Self:
        """The part of the posterior that one of several modes is responsible for."""
        atlas, rough = (
            each and replace(each, responsibility=share)
            for each in (self.atlas, self.rough_atlas)
        )
        return replace(self, atlas=atlas, rough_atlas=rough)

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        return _for_one_chain(Posterior.evaluate_batch)(self, position)

    def gradient(self, position: Array) -> Array:
        return _for_one_chain(Posterior.force_batch)(self, position)

    def evaluate_batch(self, position: Array) -> tuple[Array, Array]:
        parameters, rest, draw = self._without_rows(self.atlas, position)

        def add(total: Array, tile: Tiles) -> Array:
            etas = list(map(predictor, parameters, tile.parts))
            given = _columns(tile), etas, parameters[0].fixed
            return total + self.likelihood.total(tile.weight, *given)

        return rest + fold(add, jnp.zeros_like(rest), self.tiles, self.mesh), draw

    def force_batch(self, position: Array) -> Array:
        atlas = self.rough_atlas or self.atlas
        (parameters, rest), pull_back = jax.vjp(
            lambda position: self._without_rows(atlas, position)[:2], position
        )
        rough = jax.tree.map(
            lambda a: a.astype(self.rough_tiles.weight.dtype), parameters
        )

        def add(totals: list[Parameters], tile: Tiles) -> list[Parameters]:
            def rows(etas: list[Array], fixed: Array) -> Array:
                kernel = self.likelihood.kernel(_columns(tile), etas, fixed)
                return jnp.sum(tile.weight @ kernel)

            slopes, fixed = jax.grad(rows, (0, 1))(
                list(map(predictor, rough, tile.parts)), rough[0].fixed
            )
            first, *others = map(_add_force, totals, tile.parts, slopes)
            return [first._replace(fixed=first.fixed + fixed), *others]

        zero = jax.tree.map(jnp.zeros_like, rough)
        total = fold(add, zero, self.rough_tiles, self.mesh)
        total = jax.tree.map(lambda a: a.astype(position.dtype), total)
        return pull_back((total, jnp.ones_like(rest)))[0]

    def _without_rows(
        self, atlas: Atlas, position: Array
    ) -> tuple[list[Parameters], Array, Array]:
        parameters, log_prior, draw = atlas.place(position)
        normaliser = self.likelihood.normaliser(self.summary, parameters[0].fixed)
        if self.turns is not None:
            pairs = zip(parameters, self.turns, strict=True)
            parameters = [p._replace(shift=turn @ p.shift) for p, turn in pairs]
        return parameters, log_prior + normaliser, draw


def predictor(parameters: Parameters, part: Part) -> Array:
    """Of one tile, (rows, chains)."""
    eta = part.base[:, None]
    if part.indices and len(parameters.shift) <= FEW_COLUMNS:
        for j, shift in enumerate(parameters.shift):
            eta += _times(part.directions[:, j], shift)
    else:
        eta += part.directions @ parameters.shift
    for index, slopes, effects in zip(
        part.indices, part.slopes, parameters.effects, strict=True
    ):
        for column, effect in zip(slopes, effects, strict=True):
            eta += _times(column, gather(effect, index))
    return _once(eta, part)


def _add_force(total: Parameters, part: Part, slope: Array) -> Parameters:
    """Transposes `predictor` by hand, to add up the forces in place."""
    slope = _once(slope, part)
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


def _once(values: Array, part: Part) -> Array:
    """With groups, XLA would compute these again in each loop that reads them."""
    return jax.lax.optimization_barrier(values) if part.indices else values


def _times(column: Array | None, values: Array) -> Array:
    return values if column is None else column[:, None] * values


def _columns(tile: Tiles) -> Any:
    return jax.tree.map(lambda a: a[:, None], tile.statistic)


def _for_one_chain(batched: Callable[[Posterior, Array], Any]) -> Callable[..., Any]:
    """The function of one position whose `vmap` is `batched`, traced once a shape."""
    batched = jit(batched)

    def single(posterior: Posterior, position: Array) -> Any:
        return jax.tree.map(lambda a: a[..., 0], batched(posterior, position[:, None]))

    def rule(size: int, mapped: Any, posterior: Posterior, positions: Array) -> Any:
        result = jax.tree.map(jnp.transpose, batched(posterior, positions.T))
        return result, jax.tree.map(lambda _: True, result)

    function = jax.custom_batching.custom_vmap(single)
    function.def_vmap(rule)
    return function
