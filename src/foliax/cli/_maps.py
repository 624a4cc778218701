"""The files of `--adjacency`: edge lists or matrices, with or without a header."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from foliax.cli._console import say_notes
from foliax.cli._grid import Grid, is_numeric
from foliax.cli._options import FileOptions
from foliax.cli._read import read_file
from foliax.errors import InputError


def map_paths(settings: list[str]) -> dict[str, Path]:
    """Each file by its column's name, or under "" if it is the only one."""
    paths = {}
    for setting in settings:
        named = "=" in setting and not os.path.exists(setting)
        column, path = setting.split("=", 1) if named else ("", setting)
        paths[column.strip("` ")] = Path(path)
    if len(settings) > 1 and ("" in paths or len(paths) < len(settings)):
        raise InputError("Give several maps as --adjacency column=file, one a column.")
    return paths


def read_maps(paths: Mapping[str, Path], table: pd.DataFrame, encoding: str) -> Any:
    maps = {}
    for column, path in paths.items():
        try:
            grid = read_file(path, set(), FileOptions(encoding=encoding))
            maps[column] = _map(grid, table) if isinstance(grid, Grid) else grid[0]
        except InputError as error:
            raise error.prefixed(f"In --adjacency {path}: ") from None
    return maps.get("", maps)


def _map(grid: Grid, table: pd.DataFrame) -> Any:
    """The first row of the grid is a header, or else part of the map."""
    cells = np.vstack([grid.cells.columns, grid.cells.to_numpy(object, na_value="")])
    if not _in_data(["NA"], table):
        cells = np.where(cells == "NA", "", cells)
    cells = cells[(cells != "").sum(axis=1) > 1]  # not titles, remarks or empty rows
    cells = cells[:, (cells != "").any(axis=0)]
    if not len(cells):
        raise InputError("No row has two areas.")
    head, body = cells[0], cells[1:]
    if len(head) == 3 and head[0] == "" and head[1] not in body[:, 0][:1].tolist():
        return body[:, 1:]  # after row numbers, as R and pandas write them
    if len(head) == 2:
        return body if _is_header(head.tolist(), body, table) else cells
    if len(cells) == cells.shape[1] and np.isin(head, ["0", "1"]).all():
        return cells
    return pd.DataFrame(body, columns=head)


def _is_header(names: list[str], body: np.ndarray, table: pd.DataFrame) -> bool:
    """Whether the first row's cells are not areas, here or in the data."""
    if all(map(is_numeric, names)):
        if names == ["0", "1"] and not (body == "0").any():
            raise InputError(
                "The first row, 0 and 1, may be a header or an edge. Put a header such "
                "as from,to in its place, or above it."
            )
        if names == ["0", "1"]:
            say_notes(["The map's first row, 0 and 1, is read as an edge."])
        return False
    return not (np.isin(names, body).any() or _in_data(names, table))


def _in_data(labels: list[str], table: pd.DataFrame) -> bool:
    texts = table.select_dtypes(exclude=["number", "bool", "datetime"])
    return bool(texts.isin(labels).to_numpy().any())
