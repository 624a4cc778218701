"""The forms of `adjacency`, each read as areas and the pairs that are neighbours."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from foliax.errors import InputError
from foliax.regression.data._column import tidy
from foliax.regression.data._levels import match, plain, whole_as_int
from foliax.regression.data._limits import check_area_count

_FORMS = (
    "adjacency must be an edge list with two columns of areas, a dict from each area "
    "to its neighbours, or a square matrix of 0 and 1"
)


@dataclass(frozen=True)
class Map:
    count: int
    areas: list[Any] | None
    """None for a matrix without labels."""
    pairs: np.ndarray
    """(pairs, 2) positions, in either direction and perhaps repeated."""


def read_map(adjacency: Any, used: Collection[Any]) -> Map:
    """`used` are the areas in the data, which tell a dict of columns from a map."""
    if hasattr(adjacency, "tocoo"):
        return _matrix(adjacency, None)
    if hasattr(type(adjacency), "get_columns"):
        adjacency = pd.DataFrame(adjacency.to_dict(as_series=False))
    if isinstance(adjacency, Mapping):
        return _dict(adjacency, used)
    if isinstance(adjacency, pd.DataFrame):
        if (labelled := _labelled_matrix(adjacency)) is not None:
            return labelled
        cells = adjacency.to_numpy(object if adjacency.shape[1] == 2 else None)
    elif isinstance(adjacency, np.ndarray):
        cells = np.asarray(adjacency)
    elif _is_collection(adjacency):
        cells = np.array(list(adjacency), dtype=object)
    else:
        raise InputError(f"{_FORMS}, not {type(adjacency).__name__}.")
    if cells.ndim == 2 and cells.shape[1] == 2 and cells.tolist() != [[0, 1], [1, 0]]:
        return _edges(cells)
    return _matrix(cells, None)


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def label_of(cell: Any) -> Any:
    """A cell that names a level, as plain data."""
    cell = whole_as_int(cell.item() if isinstance(cell, np.generic) else cell)
    return tidy(cell) if isinstance(cell, str) else plain(cell)


def _dict(adjacency: Mapping[Any, Any], used: Collection[Any]) -> Map:
    lists = [list(v) if _is_collection(v) else [v] for v in adjacency.values()]
    if len(lists) == 2 and len(lists[0]) == len(lists[1]):
        areas = [*used, *map(label_of, lists[0] + lists[1])]
        if not {str(label_of(key)) for key in adjacency} & set(map(str, areas)):
            return _edges(np.array(lists, dtype=object).T)
    check_area_count(len(lists))
    pairs = [
        (area, other)
        for area, neighbours in zip(adjacency, lists, strict=True)
        for other in (area, *neighbours)
    ]
    if any(_is_collection(other) for _, other in pairs):
        raise InputError(
            f"{_FORMS}. A dict of several maps has the areas' columns as its keys."
        )
    return _edges(np.array(pairs, dtype=object).reshape(-1, 2))


def _edges(cells: np.ndarray) -> Map:
    """An area beside itself or beside a blank is on the map, with no edge from that."""
    try:
        codes, values = pd.factorize(cells.ravel())
    except TypeError:
        raise InputError(f"{_FORMS}.") from None
    check_area_count(len(values))
    areas = [label_of(value) for value in values]
    by_label = {str(area): area for area in areas if area != ""}
    positions = np.append(match(list(map(str, areas)), list(by_label)), -1)
    pairs = positions[codes].reshape(-1, 2)
    return Map(len(by_label), list(by_label.values()), pairs[(pairs >= 0).all(axis=1)])


def _labelled_matrix(frame: pd.DataFrame) -> Map | None:
    """A table whose columns are areas, as are its index or its first column."""
    count, numbered = len(frame), frame.index.equals(pd.RangeIndex(len(frame)))
    if frame.shape[1] == count + 1 > 2:
        frame, numbered = frame.set_index(frame.columns[0]), False
    if frame.shape[1] != count or (numbered and frame.columns.equals(frame.index)):
        return None
    columns = list(map(label_of, frame.columns))
    rows = columns if numbered and count > 2 else list(map(label_of, frame.index))
    order = match(rows, columns)
    if sorted(order) != list(range(count)):
        if count == 2:
            return None
        stray = rows[int(order.argmin())]
        raise InputError(
            f"{_FORMS}. A matrix has each area once in its rows and once in its "
            f"columns, but the row {stray!r} has no column of its own."
        )
    return _matrix(frame.to_numpy()[:, order], rows)


def _matrix(cells: Any, areas: list[Any] | None) -> Map:
    from scipy import sparse

    if len(cells.shape) != 2 or cells.shape[0] != cells.shape[1]:
        raise InputError(f"{_FORMS}, but it has the shape {cells.shape}.")
    count = cells.shape[0]
    check_area_count(count)
    try:
        numeric = cells.dtype.kind in "biu"
        matrix = sparse.coo_array(cells if numeric else cells.astype(float), copy=True)
    except (TypeError, ValueError):
        raise InputError(f"{_FORMS}, but it holds text or blanks.") from None
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    pairs = np.column_stack(matrix.coords).astype(np.int64)

    def between(k: Any) -> str:
        row, column = (i if areas is None else areas[i] for i in pairs[k].tolist())
        return f"row {row!r}, column {column!r}"

    if (weighted := matrix.data != 1).any():
        raise InputError(
            f"The adjacency matrix must hold 0 and 1, not weights, but has "
            f"{matrix.data[weighted.argmax()]:g} in {between(weighted.argmax())}."
        )
    if not (mutual := np.isin(pairs @ [count, 1], pairs @ [1, count])).all():
        raise InputError(
            f"The adjacency matrix is not symmetric: it has 1 in "
            f"{between(mutual.argmin())}, but 0 the other way round."
        )
    return Map(count, areas, pairs)
