"""A predictor with many copies, one for each class, in code that is compiled once.

The copies' maps are stacked and applied together. The rows then read a single
predictor, in the first copy's basis, with the copies side by side as further chains.
"""

from dataclasses import replace
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from foliax._arrays import Array, is_jax, split, xp
from foliax.regression.blocks import pytree, static
from foliax.regression.families import ObservationModel
from foliax.regression.families._categorical import SideBySide
from foliax.regression.posterior._coordinates import Placed
from foliax.regression.posterior._prior import Named, Prior
from foliax.regression.posterior._tiles import Tiles

MIN_COPIES = 6
"""Fewer compile about as soon one by one, and then sample sooner."""


def stackable(prior: Prior, observation: ObservationModel) -> bool:
    shapes = [jax.tree.map(np.shape, each) for each in prior.maps]
    alike = all(
        jax.tree.flatten(each) == jax.tree.flatten(shapes[0]) for each in shapes
    )
    many = (observation.family.copies or 0) >= MIN_COPIES
    return alike and many and observation.family.discrete and not observation.prior_only


def stack_prior(prior: Prior) -> Prior:
    first, *_ = own = [getattr(each, "coefficients") for each in prior.maps]  # noqa: B009
    changes = [np.hstack([e.basis, e.reference - first.reference]) for e in own]
    return StackedPrior(
        maps=(jax.tree.map(_stacked, *prior.maps),),
        coefficients=prior.coefficients,
        layout=prior.layout,
        sizes=(prior.dense, prior.size),
        changes=np.linalg.solve(first.basis, changes),
    )


def stack_rows(
    observation: ObservationModel, tiles: Tiles
) -> tuple[ObservationModel, Tiles]:
    family = SideBySide.of(observation.link, len(tiles.parts) + 1)
    return replace(observation, family=family, varying=()), Tiles(
        tiles.parts[:1], (np.stack(tiles.statistic, -1),), tiles.weight
    )


@pytree
class StackedPrior(Prior):
    sizes: tuple[int, int] = static(default=(0, 0))
    changes: Any = None
    """(copies, p, p + 1): the affine map from each copy's shift to the first's."""

    @property
    def dense(self) -> int:
        return self.sizes[0]

    @property
    def size(self) -> int:
        return self.sizes[1]

    @property
    def log_volume(self) -> float:
        every = map(itemgetter, range(len(self.changes)))
        return sum(jax.tree.map(one, self.maps[0]).log_volume for one in every)

    def _place_all(self, position: Array) -> tuple[list[Placed], Array, Named, Array]:
        count, chains = len(self.changes), position.shape[1]

        def one(own: Any, change: Array, part: Array) -> Any:
            placed = own.place(part)
            shift = xp.matmul(change[:, :-1], placed.shift) + change[:, -1:]
            return (shift, placed.effects), *self._describe(placed)

        parts = split(position, [self.dense, self.size - self.dense])
        parts = [each.reshape(count, -1, chains) for each in parts if len(each)]
        given = self.maps[0], self.changes, xp.concatenate(parts, 1)
        if is_jax(position):
            read, total, named, landmarks = jax.vmap(one)(*given)
        else:
            each = (one(*jax.tree.map(itemgetter(i), given)) for i in range(count))
            read, total, named, landmarks = jax.tree.map(_stacked, *each)
        shift, effects = jax.tree.map(
            lambda a: a.swapaxes(0, 1).reshape(a.shape[1], count * chains), read
        )
        placed = Placed({}, {}, shift, np.zeros((0, chains)), effects, total)
        named = {key: a.swapaxes(0, 1) for key, a in named.items()}
        return [placed], total.sum(0), named, landmarks.reshape(-1, chains)


def _stacked(*arrays: np.ndarray) -> np.ndarray:
    return np.stack(arrays)
