"""The files of `--matrix`: a labelled square, or entries in three columns."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from foliax.cli._grid import TEXT, Grid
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
            found[name] = _read(path, FileOptions(encoding=encoding))
        except InputError as error:
            raise error.prefixed(f"In --matrix {path}: ") from None
    return found


def _read(path: Path, options: FileOptions) -> pd.DataFrame:
    grid = read_file(path, set(), options)
    if not isinstance(grid, Grid):
        return grid[0].reset_index(drop=True)
    # With no header, decimal commas split the rows as evenly as the separator does.
    mark = re.search("[;\t]", grid.cells.columns[0])
    if mark and grid.separator == ",":
        return _read(path, replace(options, separator=mark[0]))
    cells = np.vstack([grid.cells.columns, grid.cells.to_numpy(object, na_value="")])
    cells = cells[(cells != "").sum(axis=1) > 1]  # not titles, remarks or empty rows
    cells = _with_points(cells[:, (cells != "").any(axis=0)])
    if cells.shape[1] == 4 < len(cells) and not cells[0, 0]:
        cells = cells[:, 1:]  # after row numbers, as R and pandas write them
    if cells.shape[1] == 3 < len(cells) and _starts_with_entry(cells):
        return pd.DataFrame(cells)
    return pd.DataFrame(cells[1:], columns=cells[0] if len(cells) else None)


def _with_points(cells: np.ndarray) -> np.ndarray:
    """In place of decimal commas, unless every one of those could mark thousands."""
    texts = pd.Series(cells.ravel(), dtype=TEXT)
    commas = texts[texts.str.fullmatch(r"-?\d+,\d+([eE][+-]?\d+)?")]
    if not commas.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all():
        cells.flat[commas.index] = commas.str.replace(",", ".")
    return cells


def _starts_with_entry(cells: np.ndarray) -> bool:
    """And not with a header, such as pandas's `level_0,level_1,0`."""
    row, column, value = cells[0]
    known = row == column or {row, column} <= set(cells[1:, :2].flat)
    return known and bool(pd.notna(pd.to_numeric(value, errors="coerce")))
