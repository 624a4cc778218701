"""What the plots of a fit share: panels, and users' text as labels."""

import math
import textwrap
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from foliax.errors import InputError
from foliax.plots._libraries import Axes, Figure, arviz_plots, plt

WIDTH = 9  # inches, the width of the report's text
MAX_PANELS = 12  # four rows of three fit a page
MAX_TICKS = 40  # more labels would overlap
LONGEST_LABEL = 44  # a third of the width
LETTER = 0.56  # The mean width of a letter in Matplotlib's font, in units of its size
COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000"
"""Okabe and Ito's, which the colour-blind tell apart, less a yellow that is too
pale."""
BLUE, ORANGE, RED = COLOURS[0], COLOURS[1], COLOURS[5]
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


@dataclass
class Sheet:
    """The panels of one plot, in a figure of their own or in the user's.

    In the user's, nothing is drawn outside the panels, since other plots may share it.
    """

    figure: Figure
    grid: list[Axes]
    own: bool
    title: str = ""

    @classmethod
    def of(
        cls,
        ax: Any,
        count: int = 1,
        *,
        height: float = 2.8,
        shape: tuple[int, int] | None = None,
        size: tuple[float, float] | None = None,
        sharex: bool = False,
        sharey: bool = False,
    ) -> Self:
        """The Axes in `ax`, or for None new ones, in rows of that `height`."""
        if ax is None:
            rows, columns, usual = layout(count, height)
            figure, every = plt.subplots(
                *shape or (rows, columns),
                squeeze=False,
                sharex=sharex,
                sharey=sharey,
                figsize=size or usual,
                layout="constrained",
            )
            for axes in every.flat[count:]:
                axes.remove()
            return cls(figure, list(every.flat[:count]), own=True)
        grid = np.ravel(np.asarray(ax, object)).tolist()
        if wrong := [type(each) for each in grid if not isinstance(each, Axes)]:
            raise InputError(f"ax takes Matplotlib's Axes, not a {wrong[0].__name__}.")
        if len(grid) != count:
            raise InputError(
                f"This plot has {count} panel{'s' * (count > 1)}, but ax has "
                f"{len(grid)}. Give one Axes for each panel."
            )
        for axes in grid[1:]:
            if sharex and not axes.get_shared_x_axes().get_siblings(axes)[1:]:
                axes.sharex(grid[0])
            if sharey and not axes.get_shared_y_axes().get_siblings(axes)[1:]:
                axes.sharey(grid[0])
        return cls(grid[0].figure.figure, grid, own=False)

    def titled(self, title: str) -> Self:
        self.title = title
        return self

    def label(self, x: str = "", y: str = "") -> None:
        """What all the panels have along x or y."""
        if self.own and len(self.grid) > 1:
            for text, put in ((x, self.figure.supxlabel), (y, self.figure.supylabel)):
                if text:
                    put(text, fontsize="medium")
            return
        for axes in self.grid:
            axes.set(**{k: text for k, text in (("xlabel", x), ("ylabel", y)) if text})

    def legend(self, keys: Sequence[Any], names: Sequence[str], **style: Any) -> None:
        """For all the panels: beside them, or in the user's figure in the first."""
        if self.own:
            style = {"loc": "outside right center"} | style
            self.figure.legend(keys, names, frameon=False, **style)
        else:
            small = {"fontsize": "small", "title_fontsize": "small"}
            self.grid[0].legend(keys, names, title=style.get("title"), **small)

    def finish(self, prefix: str = "") -> Figure:
        """Write the title, which in the user's figure goes over the first panel."""
        first, title = self.grid[0], prefix + self.title
        if self.own and title:
            self.figure.suptitle(wrapped(title, self.figure.get_figwidth(), 12))
        elif title:
            lines = wrapped(title, width_of(first), 10), first.get_title()
            first.set_title("\n".join(filter(None, lines)), fontsize="medium")
        return self.figure


def width_of(axes: Axes) -> float:
    """In inches, before the layout makes room for labels."""
    return axes.bbox.width / axes.figure.dpi


def wrapped(text: str, inches: float, points: float) -> str:
    """In lines that fit that width, in letters of that size."""
    width = max(20, round(72 * inches / (LETTER * points)))
    lines = text.split("\n")
    return "\n".join(textwrap.fill(e, width, break_long_words=False) for e in lines)


def value_text(value: Any) -> str:
    """A number to four digits, or a time without its zeros."""
    if isinstance(value, pd.Timestamp):
        return str(value.tz_localize(None).floor("s")).removesuffix(" 00:00:00")
    if isinstance(value, pd.Timedelta):
        return str(value.round("s")).removesuffix(" 00:00:00")
    if isinstance(value, float):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
    return str(value)


def assignments(values: Iterable[tuple[Any, Any]]) -> str:
    """Such as "age = 41.2, sex = f"."""
    texts = (f"{as_label(k, 30)} = {as_label(value_text(v), 30)}" for k, v in values)
    return ", ".join(texts)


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
