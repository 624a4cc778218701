"""The files of `--matrix`: a labelled square, or entries in three columns."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from foliax.cli._grid import Grid
from foliax.cli._options import FileOptions
from foliax.cli._read import read_file
from foliax.errors import InputError


def matrix_paths(settings: list[str]) -> dict[str, Path]:
    pairs = (setting.partition("=") for setting in settings)
    paths = {name.strip(): Path(path) for name, _, path in pairs if path}
    if len(paths) < len(settings):
        raise InputError("Give each matrix once, as in --matrix A=file.")
    return paths


def read_matrices(paths: Mapping[str, Path], encoding: str) -> dict[str, pd.DataFrame]:
    found = {}
    for name, path in paths.items():
        try:
            grid = read_file(path, set(), FileOptions(encoding=encoding))
        except InputError as error:
            raise error.prefixed(f"In --matrix {path}: ") from None
        found[name] = _table(grid) if isinstance(grid, Grid) else grid[0]
    return found


def _table(grid: Grid) -> pd.DataFrame:
    """A comma inside a number can only be its decimal mark, if none has a point."""
    cells = np.vstack([grid.cells.columns, grid.cells.to_numpy(str, na_value="")])
    cells = cells[(cells != "").sum(axis=1) > 1]  # not titles, remarks or empty rows
    cells = cells[:, (cells != "").any(axis=0)]
    table = pd.DataFrame(cells)
    if len(cells) and not table.iloc[1:, -1].str.contains(".", regex=False).any():
        table.iloc[1:, 1:] = table.iloc[1:, 1:].replace(
            r"^(-?\d+),", r"\1.", regex=True
        )
    if table.shape[1] == 4 < len(table) and not table.iat[0, 0]:
        table = table.iloc[:, 1:]  # after row numbers, as R and pandas write them
    if table.shape[1] == 3 < len(table):
        first = str(table.iat[0, 2]).replace(",", ".")
        if pd.notna(pd.to_numeric(first, errors="coerce")):  # No header.
            table.iat[0, 2] = first
            return table
    return pd.DataFrame(
        table.values[1:], columns=table.values[0] if len(table) else None
    )
