"""Densities and samples of flows."""

import math
from typing import Any

import jax
import numpy as np

from foliax.errors import InputError
from foliax.flows import Flow
from foliax.flows._tables import as_numbers, find_column
from foliax.plots._figures import ORANGE, Sheet, as_label, triangle
from foliax.plots._libraries import Axes, Figure

MAX_COLUMNS = 8  # a grid of more pairs cannot be read
DRAWS = 20_000  # eight to a bin, in a histogram of 50 by 50


def density(
    flow: Flow,
    data: Any = None,
    *,
    columns: list | None = None,
    condition: Any = None,
    resolution: int = 100,
    seed: int = 0,
    ax: Any = None,
) -> Figure:
    """Draw a flow's density, with the points of `data` over it.

    In one or two dimensions the density is evaluated on a grid. In more, the picture is
    of histograms of draws: each of `columns`, by default the first four, and each pair.
    `ax` is one Axes, or for so many columns a square grid of them.
    """
    if len(flow.shape) != 1:
        raise InputError("`density` is for vectors. For images, use `sample_grid`.")
    size, key = flow.shape[0], jax.random.key(seed)
    picked = [find_column(c, flow.columns, size) for c in columns or []]
    picked = picked or list(range(min(size, 4)))
    if len(picked) > MAX_COLUMNS:
        raise InputError(f"`density` draws {MAX_COLUMNS} columns at most.")
    draws = np.asarray(flow.sample(key, (DRAWS,), condition))
    if draws.size != DRAWS * size:
        raise InputError("`density` takes one condition, not several.")
    draws = draws.reshape(DRAWS, size)
    points = draws[:0] if data is None else as_numbers(data, "data", flow.columns)
    if points.shape[1:] != (size,) and (size, points.ndim) != (1, 1):
        raise InputError(f"`data` needs {size} columns, and has shape {points.shape}.")
    points = points.reshape(-1, size)
    low, high = np.quantile(draws, [0.002, 0.998], axis=0)
    limits = np.stack([low - (high - low) / 10, high + (high - low) / 10], 1)
    names = flow.columns or [f"x{j}" for j in range(size)]
    labels = [as_label(names[j]) for j in picked]

    if size > 2 or picked != list(range(size)):
        return _pairs(draws[:, picked], points[:, picked], limits[picked], labels, ax)
    ticks = [np.linspace(a, b, resolution) for a, b in limits]
    grid = np.stack(np.meshgrid(*ticks), -1)
    values = np.exp(flow.log_prob_estimate(key, grid, condition, draws=32))
    (axes,) = (sheet := Sheet.of(ax, size=(6.4, 4.8))).grid
    title = "Density" if flow.exact else "Density, estimated"
    axes.set(title=title, xlabel=labels[0], xlim=limits[0])
    if size == 1:
        axes.plot(ticks[0], values)
        _outline(axes, points[:, 0], limits[0])
    else:
        axes.figure.colorbar(axes.pcolormesh(*ticks, values, cmap="Blues"), ax=axes)
        _scatter(axes, *points.T)
        axes.set(ylabel=labels[1], ylim=limits[1])
    return sheet.figure


def _outline(axes: Axes, values: np.ndarray, ends: np.ndarray) -> None:
    edges = np.linspace(ends[0], ends[1], 41).tolist()
    if ((values >= ends[0]) & (values <= ends[1])).any():
        axes.hist(values, edges, density=True, histtype="step", color=ORANGE)


def _scatter(axes: Axes, x: np.ndarray, y: np.ndarray) -> None:
    every = max(1, len(x) // 1000)
    axes.scatter(x[::every], y[::every], s=3, color=ORANGE, alpha=0.5, linewidths=0)


def _pairs(
    draws: np.ndarray,
    points: np.ndarray,
    limits: np.ndarray,
    labels: list[str],
    ax: Any,
) -> Figure:
    sheet, cells = triangle(ax, labels)
    for i, j, axes in cells:
        if j == i:
            axes.hist(draws[:, j], 40, range=tuple(limits[j]), density=True, alpha=0.6)
            _outline(axes, points[:, j], limits[j])
            axes.set(xlim=limits[j], yticks=[])
        else:
            axes.hist2d(*draws.T[[j, i]], bins=50, range=limits[[j, i]], cmap="Blues")
            _scatter(axes, points[:, j], points[:, i])
            axes.set(xlim=limits[j], ylim=limits[i])
    return sheet.figure


def sample_grid(images: Any, *, columns: int | None = None, ax: Any = None) -> Figure:
    """Tile images of shape (count, height, width, channels), with 1 or 3 channels."""
    images = as_numbers(images, "images").astype(float)
    images = images[..., None] if images.ndim == 3 else images
    if images.ndim != 4 or images.shape[-1] not in (1, 3) or not images.size:
        raise InputError(
            "`images` must be (count, height, width, channels), with 1 or 3 channels, "
            f"not {images.shape}."
        )
    columns = columns or math.ceil(len(images) ** 0.5)
    rows = math.ceil(len(images) / columns)
    images = (images - images.min()) / (np.ptp(images) or 1)
    padding = [(0, rows * columns - len(images)), (1, 1), (1, 1), (0, 0)]
    tiles = np.pad(images, padding, constant_values=1)
    tiles = tiles.reshape(rows, columns, *tiles.shape[1:])
    (axes,) = (sheet := Sheet.of(ax, size=(columns, rows))).grid
    whole = np.vstack([np.hstack(list(row)) for row in tiles])
    axes.imshow(whole, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    axes.set_axis_off()
    return sheet.figure
