"""The forms of `adjacency`, read as areas and neighbours, and matched with the rows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from foliax.errors import InputError, some
from foliax.regression.data._column import tidy
from foliax.regression.data._levels import in_order, match, number, plain, whole_as_int
from foliax.regression.data._limits import check_area_count
from foliax.regression.data._shapes import (
    has_shapes,
    has_weights,
    neighbours_of_weights,
    outlines,
    polygons,
    touching,
)
from foliax.regression.data._texts import fold
from foliax.regression.data._values import Factor, State

_FORMS = (
    "adjacency must be an edge list with two columns of areas, a dict from each area "
    "to its neighbours, a square matrix of 0 and 1, libpysal's weights or a "
    "GeoDataFrame"
)


@dataclass(frozen=True)
class Map:
    count: int
    areas: list[Any] | None
    """None for a matrix without labels."""
    pairs: np.ndarray
    """(pairs, 2) positions, in either direction and perhaps repeated."""


def _read_map(adjacency: Any, used: Collection[Any]) -> Map:
    """`used` are the areas in the data, which tell a dict of columns from a map."""
    if has_shapes(adjacency):
        check_area_count(len(adjacency))
        return Map(
            len(adjacency), list(map(label_of, adjacency.index)), touching(adjacency)
        )
    if has_weights(adjacency):
        adjacency = neighbours_of_weights(adjacency)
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


def learn_map(state: State, factor: Factor, adjacency: Any) -> list[str]:
    """Keep the areas, sorted, each edge once, and any outlines. Returns notes."""
    used = [plain(whole_as_int(level)) for level in factor.levels]
    check_area_count(len(used))
    if has_shapes(adjacency):
        adjacency = polygons(adjacency, factor.name)
    found = _read_map(adjacency, used)
    areas = list(found.areas or _matrix_order(factor, used, found.count))
    pairs = found.pairs[found.pairs[:, 0] != found.pairs[:, 1]]
    if not len(pairs):
        raise InputError("The map has no edges.")
    positions = match(used, areas)
    off_map = [area for area, i in zip(used, positions, strict=True) if i < 0]
    rowless = [areas[i] for i in np.setdiff1d(np.arange(len(areas)), positions)]
    if off_map:
        _check_same_labels(factor.name, used, areas, off_map, rowless)
    for area, i in zip(used, positions, strict=True):
        if i >= 0:
            areas[i] = area
    areas += off_map
    check_area_count(len(areas))
    order = match(ordered := in_order(areas), areas)
    if has_shapes(adjacency):
        drawn = [*outlines(adjacency), *[[]] * len(off_map)]
        state["outlines"] = [drawn[i] for i in order]
    areas = ordered
    edges = np.unique(np.sort(np.argsort(order)[pairs], axis=1), axis=0)
    state.update(areas=areas, edges=edges.tolist())
    islands = [areas[i] for i in np.setdiff1d(np.arange(len(areas)), edges)]
    return [
        f"In {factor.name!r}, {len(listed):,} of {len(areas):,} areas {fact}: "
        f"{some(listed, 20)}."
        for listed, fact in (
            (islands, "are islands, with no neighbour on the map"),
            (rowless, "are on the map but have no rows"),
        )
        if listed
    ]


def _matrix_order(factor: Factor, used: list[Any], count: int) -> Sequence[Any]:
    """The areas of a matrix without labels, if the data leaves no doubt."""
    if factor.order is not None and len(factor.order) == count:
        return factor.order
    numbers = set(map(number, used))
    fitting = [r for r in (range(count), range(1, count + 1)) if numbers <= set(r)]
    if len(fitting) == 1:
        return fitting[0]
    doubt = "may be counted from 0 or from 1" if fitting else "are not its row numbers"
    raise InputError(
        f"The order of the {count:,} rows of the adjacency matrix is ambiguous: it has "
        f"no labels, and the areas in {factor.name!r} ({some(used)}) {doubt}. Give a "
        "DataFrame with the areas as its index and columns, or an edge list."
    )


def _check_same_labels(
    name: str, used: list[Any], areas: list[Any], off_map: list[Any], rowless: list[Any]
) -> None:
    """Refuse areas that are off the map because it labels them in another way."""
    cure = "If an area really has no neighbours, list it as its own neighbour."
    data, drawn = set(map(number, used)), set(map(number, areas))
    if len(off_map) == len(used):
        raise InputError(
            f"{name!r} and the map have no label in common: the data has "
            f"{some(used)} and the map {some(areas)}."
        )
    if None not in data | drawn and (0 in data) != (0 in drawn):
        shift = 1 if 0 in data else -1
        if len({(area or 0) + shift for area in data} - drawn) < len(off_map):
            raise InputError(
                f"{name!r} seems to be counted from {int(shift < 0)} and the map from "
                f"{int(shift > 0)}: the map lacks {some(off_map)}, and the data "
                f"{some(rowless)}. Count both alike. {cure}"
            )
    spellings = {fold(str(area)): area for area in areas}
    for area in off_map:
        if (other := spellings.get(fold(str(area)))) is not None:
            raise InputError(
                f"{name!r} has {area!r} where the map has {other!r}. Spell them alike."
            )
    if len(off_map) > len(used) / 2 and len(rowless) > len(areas) / 2:
        raise InputError(
            f"Most areas of {name!r} are not on the map ({some(off_map)}), and most "
            f"of the map's have no rows ({some(rowless)}). Label them alike. {cure}"
        )
