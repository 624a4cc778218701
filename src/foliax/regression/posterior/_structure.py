"""Find how the grouping factors lie: small or wide, nested or crossed."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from foliax.regression import _pool as pool
from foliax.regression._factors import Factor
from foliax.regression._rows import Rows

SMALL = 64
"""A lone factor with at most this many effects is solved with the coefficients."""
FEW_LEVELS = 20
"""So is any with fewer levels: its sd is vague, and the intercept must follow it."""
MOST_NESTED_COLUMNS = 8


@dataclass(frozen=True)
class Structure:
    """Effects are numbered nest by nest, then by factor, column and level. Those of the
    penalised terms come last."""

    small: tuple[int, ...]
    nests: tuple[tuple[int, ...], ...]
    """The wide factors, in chains that run from the innermost outwards."""
    parents: dict[int, np.ndarray]
    shapes: tuple[tuple[int, int], ...]
    """Each factor's numbers of columns and levels."""
    places: dict[int, slice]
    penalised: tuple[slice, ...]
    matrix: sparse.csr_array
    """Rows × the effects of factors and fields."""
    columns: np.ndarray
    """Rows × the other effects."""

    @property
    def size(self) -> int:
        return self.matrix.shape[1] + self.columns.shape[1]  # pyright: ignore[reportOptionalSubscript]

    @property
    def small_size(self) -> int:
        return self.places[self.small[-1]].stop if self.small else 0

    def span(self, factors: tuple[int, ...]) -> slice:
        return slice(self.places[factors[0]].start, self.places[factors[-1]].stop)

    def times(self, effects: np.ndarray) -> np.ndarray:
        indexed, rest = np.split(effects, [self.size - self.columns.shape[1]])
        return self.matrix @ indexed + self.columns @ rest

    def transposed(self, values: np.ndarray, slab: slice | None = None) -> np.ndarray:
        """Summed over this process's rows, or over a slab of them."""
        both: Any = self.matrix, self.columns
        return np.concatenate([(a[slab] if slab else a).T @ values for a in both])

    def gram(self, curvature: np.ndarray) -> sparse.csr_array:
        gram = (self.matrix.T * curvature) @ self.matrix
        if self.columns.size:
            border = self.transposed(curvature[:, None] * self.columns)
            above = sparse.csr_array(border[: gram.shape[0]])
            gram = sparse.vstack(
                [sparse.hstack([gram, above]), sparse.csr_array(border.T)]
            )
        return pool.total(sparse.csr_array(gram))


def find_structure(
    rows: Rows, factors: tuple[Factor, ...], blocks: Sequence[tuple[int, int]]
) -> Structure:
    """`blocks` are each penalised term's numbers of effects a level, and of levels."""
    shapes = tuple((factor.width, len(factor.levels)) for factor in factors)
    sizes = [width * levels for width, levels in shapes]
    nests: list[list[int]] = []
    parents = {}
    for i in sorted(range(len(factors)), key=lambda i: -shapes[i][1]):
        for nest in nests if shapes[i][1] >= FEW_LEVELS else []:
            inner = nest[-1]
            outer, index = rows.indices[i], rows.indices[inner]
            parent = pool.examples(outer, index, shapes[inner][1])
            narrow = sum(shapes[j][0] for j in [*nest, i]) <= MOST_NESTED_COLUMNS
            if narrow and pool.every(np.array_equal(parent[index], outer)):
                parents[inner] = parent
                nest.append(i)
                break
        else:
            nests.append([i])
    small = tuple(
        i
        for i, *outer in nests[::-1]
        if not outer and (sizes[i] <= SMALL or shapes[i][1] < FEW_LEVELS)
    )
    nests = [nest for nest in nests if nest[0] not in small]

    order = [*small, *(i for nest in nests for i in nest)]
    sizes = [
        *(sizes[i] for i in order),
        *(copies * levels for copies, levels in blocks),
    ]
    spans = [slice(*pair) for pair in pairwise(accumulate(sizes, initial=0))]
    places, penalised = dict(zip(order, spans, strict=False)), spans[len(order) :]

    count = len(rows.offset)
    indexed = [
        (places[i], shapes[i][1], rows.indices[i], rows.slopes[i]) for i in order
    ]
    columns = [np.empty((count, 0))]
    for span, (copies, levels), design in zip(
        penalised, blocks, rows.penalised, strict=True
    ):
        if design.ndim == 1:
            indexed.append((span, levels, design, np.ones((count, copies))))
        else:
            columns.append(design)
    return Structure(
        *(small, tuple(map(tuple, nests)), parents, shapes, places, tuple(penalised)),
        *(_effects_matrix(count, indexed), np.hstack(columns)),
    )


def _effects_matrix(
    count: int, indexed: list[tuple[slice, int, np.ndarray, np.ndarray]]
) -> sparse.csr_array:
    """From each term's place, number of levels, level in each row, and columns."""
    columns, values = [np.empty((count, 0), np.int32)], [np.empty((count, 0))]
    for place, levels, index, slopes in indexed:
        firsts = np.arange(place.start, place.stop, levels, dtype=np.int32)
        columns.append(index[:, None] + firsts)
        values.append(slopes)
    entries = np.hstack(values)
    starts = entries.shape[1] * np.arange(count + 1)
    shape = count, indexed[-1][0].stop if indexed else 0
    return sparse.csr_array(
        (entries.ravel(), np.hstack(columns).ravel(), starts), shape
    )


def level_products(
    rows: Rows, curvature: np.ndarray, factors: tuple[int, ...], levels: int
) -> np.ndarray:
    """Σ curvature · zzᵀ in each level of the first factor, over all their columns."""
    columns = [column for i in factors for column in rows.slopes[i].T]
    index = rows.indices[factors[0]]
    products = np.empty((levels, len(columns), len(columns)))
    for i, first in enumerate(columns):
        for j, second in enumerate(columns[: i + 1]):
            total = np.bincount(index, curvature * first * second, levels)
            products[:, i, j] = products[:, j, i] = total
    return pool.total(products)
