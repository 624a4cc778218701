"""Maps from geopandas and libpysal, neither of which is imported."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from foliax.errors import InputError, some

GRID = 4000
"""Outlines are kept to so many steps across the map, which is finer than a figure."""


def has_shapes(given: Any) -> bool:
    return isinstance(given, pd.DataFrame | pd.Series) and hasattr(
        type(given), "sindex"
    )


def has_weights(given: Any) -> bool:
    """Whether it is libpysal's `W` or `Graph`."""
    return isinstance(getattr(given, "neighbors", None), Mapping)


def neighbours_of_weights(given: Any) -> dict[Any, Any]:
    """Weights that are the same along each row, as standardised ones are, say no more
    than who the neighbours are."""
    for area, weights in given.weights.items():
        if len(weights) and np.ptp(weights) > 1e-9 * np.max(weights):
            raise InputError(
                f"The neighbours of {area!r} have unequal weights, and the map must "
                "say only which areas are neighbours. Use contiguity, such as Queen."
            )
    return {area: list(others) for area, others in given.neighbors.items()}


def polygons(given: Any, column: str) -> Any:
    """One shape for each area, which is that `column`'s value or else the index's."""
    labelled = column in getattr(given, "columns", ())
    shapes: Any = given.geometry.set_axis(given[column] if labelled else given.index)
    wrong = ~shapes.geom_type.isin(["Polygon", "MultiPolygon"]) | shapes.is_empty
    if wrong.any():
        raise InputError(
            f"Each area needs a polygon, which these lack: {some(shapes.index[wrong])}."
        )
    if shapes.index.has_duplicates:  # A table of several times, or an area in pieces.
        again = pd.MultiIndex.from_arrays([shapes.index, shapes.to_wkb()]).duplicated()
        shapes = shapes[~again].to_frame().dissolve(level=0).geometry
    return shapes


def touching(shapes: Any) -> np.ndarray:
    """The positions of the pairs that share any point: queen contiguity."""
    return shapes.sindex.query(shapes, predicate="intersects").T


def outlines(shapes: Any) -> list[list[list[int]]]:
    """For each shape its rings, each as x₀, y₀, x₁, y₁, … on the `GRID`.

    Holes turn the other way. Degrees of longitude are narrowed to true proportions.
    """
    (low, high), stretch = shapes.total_bounds.reshape(2, 2), np.ones(2)
    if shapes.crs is not None and shapes.crs.is_geographic:
        stretch[0] = np.cos(np.radians((low[1] + high[1]) / 2))
    unit = np.max((high - low) * stretch) / GRID

    def rings(shape: Any) -> list[list[int]]:
        parts = getattr(shape, "geoms", [shape])
        every = (ring for part in parts for ring in (part.exterior, *part.interiors))
        points = ((np.array(e.coords)[:, :2] - low) * stretch / unit for e in every)
        return [each.round().astype(int).ravel().tolist() for each in points]

    return [rings(each.simplify(unit).normalize()) for each in shapes]
