"""Find how the grouping factors lie: small or wide, nested or crossed."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from scipy import sparse

from foliax.regression._factors import Factor
from foliax.regression._rows import Rows

SMALL = 64
"""A lone factor with at most this many effects is solved with the coefficients."""
FEW_LEVELS = 20
"""So is any with fewer levels: its sd is vague, and the intercept must follow it."""
MOST_NESTED_COLUMNS = 8


@dataclass(frozen=True)
class Structure:
    """Effects are numbered nest by nest, then by factor, column and level."""

    small: tuple[int, ...]
    nests: tuple[tuple[int, ...], ...]
    """The wide factors, in chains that run from the innermost outwards."""
    parents: dict[int, np.ndarray]
    shapes: tuple[tuple[int, int], ...]
    """Each factor's numbers of columns and levels."""
    places: dict[int, slice]
    matrix: sparse.csr_array
    """Rows × effects."""

    @property
    def size(self) -> int:
        return sum(width * levels for width, levels in self.shapes)

    @property
    def small_size(self) -> int:
        return self.places[self.small[-1]].stop if self.small else 0

    def span(self, factors: tuple[int, ...]) -> slice:
        return slice(self.places[factors[0]].start, self.places[factors[-1]].stop)


def find_structure(rows: Rows, factors: tuple[Factor, ...]) -> Structure:
    shapes = tuple((factor.width, len(factor.levels)) for factor in factors)
    sizes = [width * levels for width, levels in shapes]
    nests: list[list[int]] = []
    parents = {}
    for i in sorted(range(len(factors)), key=lambda i: -shapes[i][1]):
        for nest in nests if shapes[i][1] >= FEW_LEVELS else []:
            inner = nest[-1]
            parent = np.zeros(shapes[inner][1], np.int32)
            parent[rows.indices[inner]] = rows.indices[i]
            narrow = sum(shapes[j][0] for j in [*nest, i]) <= MOST_NESTED_COLUMNS
            if narrow and np.array_equal(parent[rows.indices[inner]], rows.indices[i]):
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
    bounds = pairwise(accumulate((sizes[i] for i in order), initial=0))
    places = {i: slice(*pair) for i, pair in zip(order, bounds, strict=True)}
    matrix = _effects_matrix(rows, places, shapes)
    return Structure(small, tuple(map(tuple, nests)), parents, shapes, places, matrix)


def _effects_matrix(
    rows: Rows, places: dict[int, slice], shapes: tuple[tuple[int, int], ...]
) -> sparse.csr_array:
    count = len(rows.weight)
    columns, values = [np.empty((count, 0), np.int32)], [np.empty((count, 0))]
    for i, place in places.items():
        firsts = np.arange(place.start, place.stop, shapes[i][1], dtype=np.int32)
        columns.append(rows.indices[i][:, None] + firsts)
        values.append(rows.slopes[i])
    entries = np.hstack(values)
    return sparse.csr_array(
        (
            entries.ravel(),
            np.hstack(columns).ravel(),
            entries.shape[1] * np.arange(count + 1),
        ),
        (count, sum(width * levels for width, levels in shapes)),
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
    return products
