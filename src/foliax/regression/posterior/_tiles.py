"""The rows as the sampler reads them: in equal tiles, sized for the device."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from foliax._arrays import is_jax, on_cpu
from foliax._devices import AXIS, sharding
from foliax._memory import check_device_memory, check_memory
from foliax.regression.blocks import Key, pytree, static
from foliax.regression.data import ALONE, AllReduce
from foliax.regression.data._chunks import aligned, chunks, rounded, window
from foliax.regression.model import Likelihood, Rows

TILE = 45_000
"""About so many numbers of a tile and its temporaries stay in the cache."""
LONGEST = 2000
"""The product of so many rows' binary likelihoods cannot overflow."""
ACCELERATOR_TILE = 2**24
"""An accelerator starts several kernels for each tile, at some microseconds each, so
tiles are as long as leaves their temporaries under a gigabyte."""
MAX_UNCOMPILED_ROWS = 1500
"""With more, NumPy loses more time over ten thousand points than compiling a likelihood
takes, which is a tenth of a second."""
MAX_COPIED = 2**28
"""A design matrix of more bytes is read where it lies."""


class Whole(NamedTuple):
    """A matrix that is not cut. Its last tile overlaps the one before."""

    matrix: Any


@pytree
class Part:
    """What one predictor reads."""

    base: Any
    """The predictor with the coefficients at the reference, and no effects."""
    directions: Any
    """The design matrix times the map's basis, then any dense loadings. Or else
    the `Whole` design matrix."""
    indices: Any
    slopes: Any
    """For each indexed loading and column; None for an intercept."""
    indexed: tuple[tuple[Key, int, int], ...] = static()
    """The effects that those read, and from which column to which."""
    dense: tuple[Key, ...] = static()


class Tiles(NamedTuple):
    """Every array starts with the axes (tile, row). Spare rows have no weight."""

    parts: list[Part]
    statistic: Any
    weight: Any


@dataclass(frozen=True)
class Cutting:
    """How this process's rows are cut."""

    devices: int
    count: int
    """Of one device's tiles."""
    length: int
    whole: bool = False
    split: bool = False
    across: AllReduce = ALONE

    @classmethod
    def choose(cls, data: Likelihood, split: bool, across: AllReduce) -> "Cutting":
        if data.correlated:  # A row reads others, which must be in its tile.
            return cls(1, 1, len(data.weight))
        devices = jax.local_device_count() if split else 1
        share = int(np.max(across.gather(math.ceil(len(data.weight) / devices))))
        dense = [_dense(data.rows[name]) for name in data.predictors]
        columns = sum(a.shape[1] for each in dense for a in each)
        width = columns + 16 * len(dense)
        whole = not split and all(len(each) == 1 for each in dense)
        whole &= sum(each[0].nbytes for each in dense) > MAX_COPIED
        if not whole:
            share = rounded(share)
            check_memory(
                12 * devices * share * columns,
                "The sampler's copy of the design",
                "Use fewer rows or columns, or spread the rows over more machines.",
            )
        length = int(np.clip(TILE // width, 64, LONGEST))
        if (split or len(data.weight) > MAX_UNCOMPILED_ROWS) and not on_cpu():
            length = min(max(ACCELERATOR_TILE // width, length), share)
            # A row also has a weight, a response, and each predictor's base.
            kept = (8 if whole else 12) * share * (columns + 2 + len(dense))
            check_device_memory(
                kept + 32 * length * width,
                "The rows",
                'Share them among more devices with split="rows", or set '
                "JAX_PLATFORMS=cpu.",
            )
        count = math.ceil(share / length)
        return cls(devices, count, math.ceil(share / count), whole, split, across)

    def cut(
        self,
        data: Likelihood,
        bases: Sequence[np.ndarray],
        turns: Sequence[np.ndarray],
    ) -> Tiles:
        """`bases` are the parts' `base`, and `turns` their maps' bases."""
        shape, real = (self.devices * self.count, self.length), len(data.weight)
        size = math.prod(shape)
        spare = slice(real, size)
        if self.whole:
            spare = slice(size - self.length, 2 * size - self.length - real)

        def cut(a: np.ndarray) -> np.ndarray:
            found = window(a, 0, size).reshape(shape)
            if self.whole:
                found[-1] = a[-self.length :]
            return found

        def directions(rows: Rows, turn: np.ndarray) -> np.ndarray:
            found = aligned((size, sum(a.shape[1] for a in (turn, *_dense(rows)[1:]))))
            for chunk in chunks(size):
                matrix, *columns = (
                    window(a, chunk.start, len(found[chunk])) for a in _dense(rows)
                )
                np.concatenate([matrix @ turn, *columns], 1, found[chunk])
            return found.reshape(*shape, found.shape[1])

        def part(rows: Rows, base: np.ndarray, turn: np.ndarray) -> Part:
            slopes = [
                [
                    None if self.across.every(np.all(c == 1)) else cut(c)
                    for c in each.values.T
                ]
                for each in rows.indexed
            ]
            return Part(
                cut(base),
                Whole(rows.matrix) if self.whole else directions(rows, turn),
                [cut(each.index) for each in rows.indexed],
                slopes,
                tuple((a.key, a.columns.start, a.columns.stop) for a in rows.indexed),
                tuple(each.key for each in rows.dense),
            )

        weight = cut(data.weight)
        weight.reshape(-1)[spare] = 0
        parts = list(
            map(part, map(data.rows.__getitem__, data.predictors), bases, turns)
        )
        return Tiles(parts, jax.tree.map(cut, data.statistic), weight)

    def place(self, tiles: Tiles, mesh: Mesh | None) -> Tiles:
        """On the device, or dealt out over a mesh."""
        if mesh is None:
            return jax.device_put(tiles, may_alias=True)
        return jax.tree.map(
            lambda a: jax.make_array_from_process_local_data(
                sharding(AXIS), a, (mesh.size * self.count, *a.shape[1:])
            ),
            tiles,
        )


def one_tile(data: Likelihood, base: np.ndarray, turn: np.ndarray) -> Part:
    """What the mean's predictor reads of a few rows, with no axis for the tile."""
    tiles = Cutting(1, 1, len(base)).cut(data, [base], [turn])
    return jax.tree.map(lambda a: a[0], tiles.parts[0])


def single_precision(tiles: Tiles) -> Tiles:
    def narrow(a: np.ndarray) -> np.ndarray:
        found = aligned(a.shape, np.float32 if a.dtype == float else a.dtype)
        found[...] = a
        return found

    return jax.tree.map(narrow, tiles)


def fold[T](
    add: Callable[[T, Tiles], T], zero: T, tiles: Tiles, mesh: Mesh | None = None
) -> T:
    """Add up over all tiles. With a mesh, each device takes its own."""
    if mesh is not None:
        return jax.shard_map(
            lambda own: jax.lax.psum(fold(add, zero, own), AXIS),
            mesh=mesh,
            in_specs=PartitionSpec(AXIS),
            out_specs=PartitionSpec(),
            check_vma=False,
        )(tiles)
    count, length = tiles.weight.shape
    if not is_jax(tiles.weight):
        parts = (jax.tree.map(itemgetter(i), tiles) for i in range(count))
        return reduce(add, parts, zero)

    def step(index: Any, total: T) -> T:
        def one(a: Any) -> Any:
            plain = {"allow_negative_indices": False}
            if isinstance(a, Whole):  # The start is clamped, which makes the overlap.
                first = index * length
                return jax.lax.dynamic_slice_in_dim(a.matrix, first, length, **plain)
            return jax.lax.dynamic_index_in_dim(a, index, keepdims=False, **plain)

        tile = jax.tree.map(one, tiles, is_leaf=lambda a: isinstance(a, Whole))
        return add(total, tile)

    return step(0, zero) if count == 1 else jax.lax.fori_loop(0, count, step, zero)


def _dense(rows: Rows) -> list[np.ndarray]:
    return [rows.matrix, *(each.values for each in rows.dense)]
