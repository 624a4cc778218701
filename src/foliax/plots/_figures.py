"""What the plots of a fit share: panels, and users' text as labels."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from foliax.plots._libraries import Axes, Figure, arviz_plots, plt

WIDTH = 9  # inches, the width of the report's text
MAX_PANELS = 12  # four rows of three fit a page
MAX_TICKS = 40  # more labels would overlap
LONGEST_LABEL = 44  # a third of the width
_ARVIZ_INTERNALS = "Dataset.to_array is|Found chain dimension|.* look binary"
"""Warnings about how ArviZ is written or called, which a user cannot act on."""


def as_label(text: object, longest: int = LONGEST_LABEL) -> str:
    """Short, printable, and never read as mathematics."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[-(longest // 2 - 1) :]}"
    return text.replace("$", r"\$")


def layout(count: int, height: float = 2.8) -> tuple[int, int, tuple[float, float]]:
    """The rows, columns and size of a figure with so many panels."""
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    return rows, columns, (WIDTH, max(rows * height + 0.4, 4 * (count == 1)))


def panels(
    count: int, height: float = 2.8, **options: Any
) -> tuple[Figure, list[Axes]]:
    rows, columns, size = layout(count, height)
    figure, grid = plt.subplots(
        rows, columns, squeeze=False, figsize=size, layout="constrained", **options
    )
    for axes in grid.flat[count:]:
        axes.remove()
    return figure, list(grid.flat[:count])


def by_arviz(name: str, data: Any, size: tuple[float, float], **options: Any) -> Figure:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _ARVIZ_INTERNALS)
        collection = getattr(arviz_plots, name)(
            data,
            backend="matplotlib",
            figure_kwargs={"figsize": size, "layout": "constrained"},
            **options,
        )
    return collection.viz["figure"].item()


def label_positions(axes: Axes, labels: Sequence[object], most: int) -> None:
    """Name the positions 0, 1, 2, … along x, or as many of them as fit."""
    ticks = np.arange(len(labels))[:: math.ceil(len(labels) / most)]
    texts = [as_label(labels[i], 20) for i in ticks]
    crowded = len(texts) * (max(map(len, texts)) + 2) > 3 * most
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(ticks, texts, **(slant if crowded else {}))


def room_for_ticks(count: int) -> int:
    """How many labels fit along a panel, in a figure with so many panels."""
    return 30 // layout(count)[1]


def part_of(shown: int, total: int, what: str) -> str:
    """For a title: which part of the whole a figure shows."""
    return f" ({shown:,} of {total:,} {what})" if shown < total else ""
