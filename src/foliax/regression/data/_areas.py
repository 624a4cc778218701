"""A map's areas, matched with those of the rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from foliax.errors import InputError, some
from foliax.regression.data._levels import in_order, match, number, plain, whole_as_int
from foliax.regression.data._limits import check_area_count
from foliax.regression.data._maps import read_map
from foliax.regression.data._texts import fold
from foliax.regression.data._values import Factor, State


def learn_map(state: State, factor: Factor, adjacency: Any) -> list[str]:
    """Keep the areas, sorted, and each edge once. Returns notes."""
    used = [plain(whole_as_int(level)) for level in factor.levels]
    check_area_count(len(used))
    found = read_map(adjacency, used)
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
