"""Field terms: an effect for each area of a map, or each step in time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from foliax.errors import Advice, InputError, some
from foliax.regression.design._algebra import AREA_FIELDS
from foliax.regression.design._bases import State
from foliax.regression.design._calls import bind
from foliax.regression.design._design import Field
from foliax.regression.design._evaluate import Evaluator
from foliax.regression.design._functions import as_factor
from foliax.regression.design._levels import (
    check_known,
    match,
    number,
    plain,
    whole_as_int,
)
from foliax.regression.design._limits import check_area_count
from foliax.regression.design._maps import read_map
from foliax.regression.design._syntax import Node
from foliax.regression.design._texts import fold
from foliax.regression.design._times import place_times
from foliax.regression.design._values import Factor


def field_variable(node: Node) -> Node:
    if node.calls(*AREA_FIELDS):
        return bind(node, lambda area: None).args[0]
    return bind(node, lambda time: None).args[0]


def assign_maps(fields: Sequence[Node], adjacency: Any) -> dict[Node, Any]:
    """The map of each field of areas."""
    names = {n: field_variable(n).text for n in fields if n.calls(*AREA_FIELDS)}
    if adjacency is not None and not names:
        raise InputError(
            Advice.ADJACENCY,
            " is given, but the formula has no car(), icar() or bym2() term.",
        )
    if not (isinstance(adjacency, Mapping) and adjacency.keys() & set(names.values())):
        if adjacency is not None and len(set(names.values())) > 1:
            raise InputError(
                "The formula has areas in several columns, so ",
                Advice.MAP_PER_COLUMN,
                ".",
            )
        adjacency = dict.fromkeys(names.values(), adjacency)
    maps = {node: adjacency.get(name) for node, name in names.items()}
    for node, found in maps.items():
        if found is None:
            raise InputError(
                f"{node.text} needs ",
                Advice.ADJACENCY,
                f", to say which areas of {names[node]!r} are neighbours.",
            )
    return maps


def build_field(node: Node, evaluator: Evaluator, adjacency: Any) -> Field:
    variable = evaluator.variable(field_variable(node))
    state = evaluator.state(node.text)
    try:
        if node.calls(*AREA_FIELDS):
            factor = as_factor(variable)
            if not state:
                evaluator.notes += _learn_map(state, factor, adjacency)
            positions = match(factor.levels, state["areas"])
            check_known(factor, positions, state["areas"], "area")
            levels, index = tuple(map(str, state["areas"])), positions[factor.codes]
            edges = np.array(state["edges"])
        else:
            levels, index = place_times(state, variable, evaluator.in_own_zone)
            if len(levels) < (fewest := 3 if node.calls("rw2") else 2):
                raise InputError(f"There must be at least {fewest} times.")
            edges = np.arange(len(levels) - 1)[:, None] + [0, 1]
    except InputError as error:
        raise error.prefixed(f"In {node.text}: ") from None
    return Field(node.text, node.value, levels, index.astype(np.int32), edges)


def _learn_map(state: State, factor: Factor, adjacency: Any) -> list[str]:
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

    def rank(i: int) -> tuple[bool, float, str]:
        value = number(areas[i])
        return value is None, value or 0, str(areas[i])

    order = sorted(range(len(areas)), key=rank)
    areas = [areas[i] for i in order]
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
