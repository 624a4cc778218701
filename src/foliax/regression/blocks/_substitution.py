"""A sparse triangular solve as one short loop, which compiles in no time at any size.

The solve is a sequence of products x ← (I + E)x. Their entries are cut into steps of
one shape: some rows, each of which gains a fixed number of entries times other rows. A
long row takes several turns. Each entry moves all chains at once.
"""

from collections.abc import Sequence
from typing import Any, Self

import jax
import numpy as np
from scipy import sparse

from foliax._arrays import IN_BOUNDS, Array, gather, is_jax
from foliax.regression.blocks._effects import pytree
from foliax.regression.data._chunks import rounded

WIDTHS = 2, 4, 8
"""The entries of a turn. More would mostly be padding."""
TURN = 2.0
"""Adding a turn to its row costs about as much as so many entries."""
MIN_ROWS, MAX_ROWS = 16, 512
"""Of a step: enough to outweigh the loop, and few enough to stay in the cache."""


@pytree
class Steps:
    rows: np.ndarray
    """(steps, rows)"""
    columns: np.ndarray
    """(steps, entries, rows)"""
    values: np.ndarray

    @classmethod
    def of(cls, stages: Sequence[Any], labels: np.ndarray) -> Self:
        """For strictly upper triangular matrices, whose row i is x's `labels[i]`.

        Rows come in turn, so each has been read before it changes.
        """
        stages = stages or [sparse.csr_array((len(labels),) * 2)]
        counts = np.concatenate([np.diff(each.indptr) for each in stages])
        width = min(WIDTHS, key=lambda k: (k + TURN) * (-(-counts // k)).sum())
        quarter = (-(-counts // width)).sum() / len(stages) / 4
        length = int(2 ** np.log2(np.clip(quarter, MIN_ROWS, MAX_ROWS)).round())
        parts = [_padded(each, width, length) for each in stages]
        rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
        spare = length * rounded(len(rows) // length) - len(rows)
        rows = np.pad(rows, (0, spare))  # So that similar fits share compiled code.
        columns, values = (np.pad(a, (0, spare * width)) for a in (columns, values))
        labels = labels.astype(np.int32)

        def by_step(a: np.ndarray) -> np.ndarray:
            return a.reshape(-1, length, width).swapaxes(1, 2).copy()

        return cls(
            labels[rows].reshape(-1, length), by_step(labels[columns]), by_step(values)
        )

    def __call__(self, x: Array) -> Array:
        def gains(x: Array, columns: Array, values: Array) -> Array:
            pairs = zip(columns, values, strict=True)
            return sum(value[:, None] * gather(x, column) for column, value in pairs)

        def step(x: Array, entries: Any) -> tuple[Array, None]:
            return x.at[entries[0]].add(gains(x, *entries[1:]), **IN_BOUNDS), None

        every = self.rows, self.columns, self.values
        if is_jax(x, self.values):
            return jax.lax.scan(step, x, every)[0]
        x = x.copy()
        for rows, *entries in zip(*every, strict=True):
            np.add.at(x, rows, gains(x, *entries))
        return x


@pytree
class Substitution:
    """L⁻ᵀx and L⁻¹x, for a unit lower triangular L."""

    backward: Steps
    forward: Steps

    @classmethod
    def of(cls, factor: Any) -> Self:
        """From a `Triangular`. In reverse order, a transpose is upper triangular."""
        stages, order = factor.stages(), factor.order
        mirrored = [sparse.csr_array(each.T)[::-1, ::-1] for each in stages[::-1]]
        return cls(Steps.of(stages, order), Steps.of(mirrored, order[::-1]))

    @property
    def size(self) -> int:
        return self.backward.values.size


def in_one_shape[T](trees: Sequence[T]) -> list[T]:
    """With their `Steps` padded to the largest, since modes are stacked."""

    def is_steps(node: Any) -> bool:
        return isinstance(node, Steps)

    def padded(own: np.ndarray, *every: np.ndarray) -> np.ndarray:
        sizes = zip(own.shape, *(each.shape for each in every), strict=True)
        return np.pad(own, [(0, max(each) - each[0]) for each in sizes])

    def alike(own: Any, *every: Any) -> Any:
        return jax.tree.map(padded, own, *every) if is_steps(own) else own

    return [jax.tree.map(alike, each, *trees, is_leaf=is_steps) for each in trees]


def _padded(stage: Any, width: int, length: int) -> tuple[np.ndarray, ...]:
    """Each turn's row, and its columns and values, in whole steps."""
    counts = np.diff(stage.indptr)
    turns = -(-counts // width)
    total = max(1, -(-turns.sum() // length)) * length
    rows = np.repeat(np.arange(len(counts)), turns)
    shifts = width * (np.cumsum(turns) - turns) - stage.indptr[:-1]
    at = np.arange(stage.nnz) + np.repeat(shifts, counts)
    columns, values = np.zeros(total * width, int), np.zeros(total * width)
    columns[at], values[at] = stage.indices, stage.data
    return np.pad(rows, (0, total - len(rows))), columns, values
