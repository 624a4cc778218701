"""Main effects beside a finer field, as (1 | g) is beside ar1(t, by=g).

The field can mimic them, so they cannot be placed as if it stood still. They come
first, and see the data through the field as through noise: their information G becomes
G / (1 + τG), with the variance τ that leaves the right total. The field then follows
them. Both only shape the coordinates, and following has a determinant of 1.
"""

from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any

import numpy as np
from scipy import sparse

from foliax._arrays import Array, gather, xp
from foliax.regression.blocks import (
    Absorber,
    Block,
    EigenbasisBlock,
    Key,
    NestedBlock,
    SparseBlock,
    pytree,
    static,
)
from foliax.regression.blocks._effects import canonical_mean
from foliax.regression.posterior._structure import intercepts, parent_of

PROBES = 4
"""Random shifts of the main effects. With many levels one would do."""
MIN_SHARE = 1e-6
"""Of their information, the part that is always left."""


@pytree
class Follower:
    """Tuples have an entry for each set of main effects."""

    absorber: Absorber | None
    keys: tuple[Key, ...] = static()
    parents: tuple[np.ndarray, ...]
    """Each of the field's levels' level among them."""
    means: tuple[np.ndarray, ...]
    """Their mean, then its fall as each dense unknown rises."""

    def follow(
        self,
        field: Any,
        noise: Array,
        effects: Mapping[Key, Array],
        *,
        multiplier: Array,
        moved: Array,
    ) -> tuple[Any, Array]:
        """The field's conditional and its noise, given those `effects`."""
        gaps = [
            effects[key] - canonical_mean(mean, moved)
            for key, mean in zip(self.keys, self.means, strict=True)
        ]
        if self.absorber is None:
            return field.after(sum(map(gather, gaps, self.parents))), noise
        gaps = [xp.sqrt(multiplier) * each for each in gaps]
        return field, noise - self.absorber(sum(map(gather, gaps, self.parents)))


def find_mains(fitted: Any) -> Iterator[tuple[Key, tuple[int, np.ndarray]]]:
    """The approximation's late effects that a field can mimic: a sparse one, or a
    series for each group. Each comes with the number of the finest such field's block,
    and with each of its levels' level among theirs."""
    effects, rows, across = fitted.submodel.effects, fitted.rows, fitted.across
    index = fitted.structure.index
    late = list(enumerate(fitted.blocks))[fitted.structure.early :]

    def is_plain(block: Block) -> bool:
        lone = isinstance(block, NestedBlock) and not block.parents
        return (lone or isinstance(block, EigenbasisBlock | SparseBlock)) and all(
            key in index and effects[key].width == 1 and intercepts(rows, key, across)
            for key in block.keys
        )

    def is_field(block: Block) -> bool:
        penalty = effects[block.keys[0]].penalty
        grouped = penalty is not None and penalty.components is not None
        return isinstance(block, SparseBlock) or (grouped and len(block.keys) == 1)

    def in_every_cell(field: Key, key: Key) -> Any:
        """Space by time needs it in the cells that have no rows, too."""
        own: Any = effects[field]
        parent = parent_of(index[field], index[key], own.levels, across)
        if parent is None or not own.penalty.factors:
            return parent
        grid = parent.reshape(own.penalty.factors[0].matrices[0].shape[0], -1)
        for axis in (0, 1):
            whole = np.broadcast_to(grid.max(axis, keepdims=True), grid.shape).ravel()
            if across.every(np.array_equal(whole[index[field]], index[key])):
                return whole
        return parent

    fields = [(i, b.keys[0]) for i, b in late if is_field(b) and is_plain(b)]
    for number, block in late if fields else ():
        for i, field in fields[::-1] if is_plain(block) else ():
            found = {key: (i, in_every_cell(field, key)) for key in block.keys}
            if i > number and all(parent is not None for _, parent in found.values()):
                yield from found.items()
                break


def seen_through_field(fitted: Any, block: Block, final: bool) -> Block:
    """A block of the approximation, with the information that any field leaves it."""
    if not block.keys or (found := fitted.mains.get(block.keys[0])) is None:
        return block
    field, parent = fitted.blocks[found[0]], found[1]
    whole = np.bincount(parent, field.information, block.size // len(block.keys))
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(whole), PROBES))
    left = max(field.left_over(signs[parent]) / PROBES, MIN_SHARE * whole.sum())
    variance = 0.0
    for _ in range(40 * bool(left)):  # Newton's method on 1 / total rises to its root.
        kept = whole / (1 + variance * whole)
        variance += max(kept.sum() / left - 1, 0) * kept.sum() / (kept @ kept)
    kept, block = whole / (1 + variance * whole), copy(block)
    block.study(sparse.diags_array(np.tile(kept, len(block.keys)), format="csr"))
    if final:
        block.finish()
    return block


def find_followers(fitted: Any, turn: np.ndarray) -> dict[int, Follower]:
    """By the number of the field's block. The coefficients are in `basis` · `turn`."""
    structure, follow = fitted.structure, fitted.system.follow
    cut, found = structure.early_size, {}

    def means(key: Key) -> np.ndarray:
        (at,) = structure.places[key]
        own = follow[at - cut]
        return np.column_stack(
            [fitted.effects[at], -own[:, :cut], -own[:, cut:] @ turn]
        )

    for number in {number for number, _ in fitted.mains.values()}:
        own = {k: parent for k, (i, parent) in fitted.mains.items() if i == number}
        absorber = fitted.blocks[number].absorber()
        found[number] = Follower(
            absorber, (*own,), (*own.values(),), (*map(means, own),)
        )
    return found
