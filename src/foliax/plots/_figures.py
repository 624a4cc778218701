"""What the plots of a fit share: panels, and users' text as labels."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from foliax.errors import InputError
from foliax.plots._libraries import Axes, Figure, lines, plt

WIDTH = 9  # inches, the width of the report's text
MAX_PANELS = 12  # four rows of three fit a page
LONGEST_LABEL = 44  # a third of the width
LETTER = 0.56  # The mean width of a letter in Matplotlib's font, in units of its size
COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000"
"""Okabe and Ito's, which the colour-blind tell apart, less a yellow that is too
pale."""
BLUE, ORANGE, RED = COLOURS[0], COLOURS[1], COLOURS[5]


def as_label(text: object, longest: int = LONGEST_LABEL) -> str:
    """Short, printable, and never read as mathematics."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[-(longest // 2 - 1) :]}"
    return text.replace("$", r"\$")


def colours(count: int, ordered: bool = False) -> list[Any]:
    """Distinct ones, or from dark to light for things in order, and for many."""
    if count <= len(COLOURS) and not (ordered and count > 2):
        return list(COLOURS[:count])
    return list(plt.get_cmap("viridis")(np.linspace(0, 0.88, count)))  # Yellow is pale.


def key(colour: Any, width: float = 2, **style: Any) -> Any:
    """A line for a legend."""
    return lines.Line2D([], [], color=colour, linewidth=width, **style)


class AxesError(InputError):
    """The user's Axes do not suit the plot."""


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
        least: float = 4,
        shape: tuple[int, int] | None = None,
        size: tuple[float, float] | None = None,
        sharex: bool = False,
        sharey: bool = False,
    ) -> Self:
        """The Axes in `ax`, or for None new ones, in rows of that `height`. A single
        one is at `least` so many inches high."""
        if ax is None:
            columns = 2 if count == 4 else min(count, 3)
            rows, columns = shape or (math.ceil(count / columns), columns)
            usual = WIDTH, max(rows * height + 0.4, least * (count == 1))
            figure, every = plt.subplots(
                rows,
                columns,
                squeeze=False,
                sharex=sharex,
                sharey=sharey,
                figsize=size or usual,
                layout="constrained",
            )
            for place in range(count, every.size):
                every.flat[place].remove()
                every.flat[place - columns].tick_params(labelbottom=True)
            return cls(figure, list(every.flat[:count]), own=True)
        grid = np.ravel(np.asarray(ax, object)).tolist()
        if wrong := [type(each) for each in grid if not isinstance(each, Axes)]:
            raise AxesError(f"ax takes Matplotlib's Axes, not a {wrong[0].__name__}.")
        if len(grid) != count:
            raise AxesError(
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
            style.setdefault("loc", "outside right center")
            self.figure.legend(keys, names, frameon=False, **style)
        else:
            small: dict[str, Any] = {"fontsize": "small", "title_fontsize": "small"}
            self.grid[0].legend(keys, names, title=style.get("title"), **small)

    def note(self, text: str) -> None:
        """Small print under the panels, or in the user's figure under the first."""
        first, style = self.grid[0], dict[str, Any](fontsize="small", color="0.25")
        if text and self.own and len(self.grid) > 1:
            if shared := self.figure.get_supxlabel():  # The note takes its place.
                plt.setp(self.grid, xlabel=shared)
            self.figure.supxlabel(wrapped(text, self.figure.get_figwidth(), 9), **style)
        elif text:
            style |= {"textcoords": "offset points", "ha": "center", "va": "top"}
            text = wrapped(text, width_of(first), 9)
            first.annotate(text, (0.5, 0), (0, -4), first.xaxis.label, **style)

    def finish(self, prefix: str = "") -> Figure:
        """Write the title, which in the user's figure goes over the first panel."""
        first, title = self.grid[0], prefix + self.title
        if self.own and title:
            self.figure.suptitle(wrapped(title, self.figure.get_figwidth(), 12))
        elif title:
            both = wrapped(title, width_of(first), 10), first.get_title()
            headed = any(
                e.get_fontweight() == "bold" for e in first.texts if e.get_text()
            )
            text, pad = "\n".join(filter(None, both)), 18 if headed else None
            first.set_title(text, fontsize="medium", pad=pad)
        return self.figure


def triangle(ax: Any, labels: list[str]) -> tuple[Sheet, list[tuple[int, int, Axes]]]:
    """A square of panels, and the row, column and Axes of those not above its
    diagonal."""
    count, side = len(labels), min(2.0 * len(labels) + 1, WIDTH)
    sheet = Sheet.of(ax, count**2, shape=(count, count), size=(side, side))
    cells = [(*divmod(place, count), axes) for place, axes in enumerate(sheet.grid)]
    for i, j, axes in cells:
        if j > i:
            axes.remove() if sheet.own else axes.set_axis_off()
            continue
        x, y = (wrapped(labels[k], width_of(axes), 10) for k in (j, i))
        axes.set(xlabel=x if i == count - 1 else "", ylabel=y if i and not j else "")
        axes.tick_params(labelbottom=i == count - 1, labelleft=not j, labelsize="small")
        if i == j:
            axes.set_title(x, fontsize="medium")
    return sheet, [(i, j, axes) for i, j, axes in cells if j <= i]


def width_of(axes: Axes) -> float:
    """In inches, before the layout makes room for labels."""
    return axes.bbox.width / axes.figure.dpi


def wrapped(text: str, inches: float, points: float) -> str:
    """In lines that fit that width, in letters of that size."""
    width = max(20, round(72 * inches / (LETTER * points)))
    parts = text.replace(" = ", "\0").split("\n")  # A name stays with its value.
    filled = (textwrap.fill(each, width, break_long_words=False) for each in parts)
    return "\n".join(filled).replace("\0", " = ")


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
    pairs = ((k, as_label(value_text(v), 30)) for k, v in values)
    return ", ".join(f"{as_label(k, 30)} = {text}" if k else text for k, text in pairs)


def label_positions(axes: Axes, labels: Sequence[object], most: int) -> None:
    """Name the positions 0, 1, 2, … along x, or as many of them as fit."""
    ticks = np.arange(len(labels))[:: math.ceil(len(labels) / most)]
    texts = [as_label(labels[i], 20) for i in ticks]
    crowded = len(texts) * (max(map(len, texts)) + 2) > 3 * most
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(ticks, texts, **(slant if crowded else {}))


def room_for_ticks(axes: Axes) -> int:
    """How many labels fit along it."""
    return max(4, round(4.4 * width_of(axes)))


def evenly(count: int, most: int) -> np.ndarray:
    """At most so many positions among `count`, from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def part_of(shown: int, total: int, what: str) -> str:
    """For a title: which part of the whole a figure shows."""
    return f" ({shown:,} of {total:,} {what})" if shown < total else ""
