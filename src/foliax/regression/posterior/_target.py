"""A regression's posterior as the engine's target: one pass over the rows a call."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jax.sharding import Mesh

from foliax._arrays import Array, add_rows, gather, is_jax, stack, xp
from foliax._batching import for_one_chain
from foliax._compiled import outer_jit
from foliax.regression.blocks import pytree, static
from foliax.regression.families import ObservationModel
from foliax.regression.posterior._coordinates import Placed
from foliax.regression.posterior._prior import Prior, Responsibility
from foliax.regression.posterior._tiles import Part, Tiles, fold

FEW_COLUMNS = 8
"""So few are added up quicker in the loop that gathers effects than by a product."""
BATCH = 32
"""Tiles are sized for about so many chains."""


class Inputs(NamedTuple):
    """What one predictor reads of the parameters."""

    shift: Array
    """The coefficients', and then the effects that have dense columns."""
    effects: list[list[Array]]
    """For each indexed loading and each of its columns, (levels, chains)."""

    @classmethod
    def of(cls, placed: Placed, part: Part) -> Self:
        shift = stack([placed.shift, *(placed.effects[key][0] for key in part.dense)])
        return cls(shift, [placed.effects[key][a:b] for key, a, b in part.indexed])


@pytree
class TiledLikelihood:
    observation: ObservationModel = static()
    owners: tuple[int, ...] = static()
    """Each predictor's submodel."""
    constants: int | None = static()
    tiles: Tiles
    gradient_tiles: Tiles
    """In float32 where that is accurate enough."""
    summary: tuple[np.ndarray, ...]
    turns: list[np.ndarray] | None
    """The maps' bases, if the tiles hold the design matrices as they are."""
    mesh: Mesh | None = static()
    """The devices that the tiles are dealt out over."""

    def read(self, placed: Sequence[Placed]) -> tuple[list[Inputs], Array]:
        """Each predictor's inputs, and the family's parameters with no formula."""
        own = [placed[owner] for owner in self.owners]
        inputs = list(map(Inputs.of, own, self.tiles.parts))
        if self.turns is not None:
            pairs = zip(inputs, self.turns, strict=True)
            inputs = [each._replace(shift=turn @ each.shift) for each, turn in pairs]
        return inputs, own[0].free.get(self.constants or -1, own[0].coefficients[:0])

    def kernel(self, inputs: list[Inputs], fixed: Array) -> Array:
        """The sum over all rows."""

        def add(total: Array, tile: Tiles) -> Array:
            etas = list(map(predictor, inputs, tile.parts))
            return total + self.observation.total(
                tile.weight, _columns(tile), etas, fixed
            )

        return fold(add, np.zeros(fixed.shape[1]), self.tiles, self.mesh)

    def gradient(self, given: tuple[list[Inputs], Array]) -> tuple[list[Inputs], Array]:
        """Of that, in what it is given."""
        precision = self.gradient_tiles.weight.dtype
        inputs, fixed = rounded = jax.tree.map(lambda a: a.astype(precision), given)

        def add(totals: Any, tile: Tiles) -> Any:
            def rows(etas: list[Array], fixed: Array) -> Array:
                return (
                    tile.weight @ self.observation.kernel(_columns(tile), etas, fixed)
                ).sum()

            slopes, more = jax.grad(rows, (0, 1))(
                list(map(predictor, inputs, tile.parts)), fixed
            )
            summed = list(map(_add_gradient, totals[0], tile.parts, slopes))
            return summed, totals[1] + more

        total = fold(
            add, jax.tree.map(xp.zeros_like, rounded), self.gradient_tiles, self.mesh
        )
        return jax.tree.map(lambda a: a.astype(float), total)


@pytree
class Posterior:
    """Its methods are written for a batch of chains on the last axis, where gathers and
    segment sums move whole vectors, and `vmap` is routed to that form."""

    prior: Prior
    gradient_prior: Prior | None
    """With large bases in float32."""
    likelihoods: tuple[TiledLikelihood, ...]

    def restricted(self, share: Responsibility | None) -> Self:
        """The part of the posterior that one of several modes is responsible for."""
        prior, other = (
            each and replace(each, responsibility=share)
            for each in (self.prior, self.gradient_prior)
        )
        return replace(self, prior=prior, gradient_prior=other)

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        return for_one_chain(Posterior.evaluate_batch)(self, position)

    def gradient(self, position: Array) -> Array:
        return for_one_chain(Posterior.gradient_batch)(self, position)

    def evaluate_batch(self, position: Array) -> tuple[Array, Array]:
        return self.with_landmarks(position)[:2]

    def with_landmarks(self, position: Array) -> tuple[Array, Array, Array]:
        """For positions in NumPy, only what lies on the device is compiled: all, or the
        pass over the rows, which is a few operations whatever the terms, or nothing."""
        if not is_jax(position) and is_jax(jax.tree.leaves(self.prior.maps)):
            return _in_batches(_with_landmarks, self, position)
        (given, total), rest = self._without_rows(self.prior, position)
        for likelihood, each in zip(self.likelihoods, given, strict=True):
            if is_jax(likelihood.tiles.weight) and not is_jax(position):
                total = total + _in_batches(_kernel, likelihood, *each)
            else:
                total = total + likelihood.kernel(*each)
        return total, *rest

    def gradient_batch(self, position: Array) -> Array:
        prior = self.gradient_prior or self.prior
        (given, total), pull_back = jax.vjp(
            lambda x: self._without_rows(prior, x)[0], position
        )
        rows = [
            each.gradient(own)
            for each, own in zip(self.likelihoods, given, strict=True)
        ]
        return pull_back((rows, xp.ones_like(total)))[0]

    def _without_rows(self, prior: Prior, position: Array) -> Any:
        placed, total, *rest = prior.place(position)
        given = [each.read(placed) for each in self.likelihoods]
        for each, (_, fixed) in zip(self.likelihoods, given, strict=True):
            total = total + each.observation.normaliser(each.summary, fixed)
        return (given, total), rest


# They are called from a thread for each core.
_kernel = outer_jit(lambda data, *given: data.kernel(*given), one_core=True)
_with_landmarks = outer_jit(Posterior.with_landmarks, one_core=True)


def _in_batches(compiled: Callable[..., Any], owner: Any, *arguments: Any) -> Any:
    """Over the last axis of NumPy's arrays. Batches have one width, to compile once."""
    count, found = arguments[-1].shape[1], []
    for first in range(0, count, BATCH):
        places = np.arange(first, first + BATCH)
        some = partial(np.take, indices=places, axis=1, mode="clip")
        found.append(compiled(owner, *jax.tree.map(some, arguments)))
    return jax.tree.map(lambda *each: np.hstack(each)[..., :count], *found)


def predictor(inputs: Inputs, part: Part) -> Array:
    """Of one tile, (rows, chains)."""
    eta = part.base[:, None]
    if part.indices and len(inputs.shift) <= FEW_COLUMNS and is_jax(inputs.shift):
        for j, shift in enumerate(inputs.shift):
            eta = eta + _times(part.directions[:, j], shift)
    else:
        eta = eta + xp.matmul(part.directions, inputs.shift)
    for index, slopes, effects in zip(
        part.indices, part.slopes, inputs.effects, strict=True
    ):
        for column, effect in zip(slopes, effects, strict=True):
            eta = eta + _times(column, gather(effect, index))
    return _once(eta, part)


def _add_gradient(total: Inputs, part: Part, slope: Array) -> Inputs:
    """Transposes `predictor` by hand, to add up the gradients in place."""
    slope = _once(slope, part)
    effects = [
        [
            add_rows(each, index, _times(column, slope))
            for column, each in zip(columns, totals, strict=True)
        ]
        for index, columns, totals in zip(
            part.indices, part.slopes, total.effects, strict=True
        )
    ]
    return Inputs(total.shift + part.directions.T @ slope, effects)


def _once(values: Array, part: Part) -> Array:
    """With groups, XLA would compute these again in each loop that reads them."""
    return (
        jax.lax.optimization_barrier(values)
        if part.indices and is_jax(values)
        else values
    )


def _times(column: Array | None, values: Array) -> Array:
    return values if column is None else column[:, None] * values


def _columns(tile: Tiles) -> Any:
    return jax.tree.map(lambda a: a[:, None], tile.statistic)
