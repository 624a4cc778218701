"""Observed responses beside simulated ones, drawn as suits their kind.

Each check sets its scale from all the rows, and then draws any part of them.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from arviz_stats.base import array_stats  # pyright: ignore

from foliax.plots._figures import BLUE, as_label, label_positions, room_for_ticks
from foliax.plots._libraries import Axes, ticker
from foliax.plots._survival import kaplan_meier
from foliax.regression.data import Response

MAX_COUNTS = 60  # Larger counts read better as a density.
_CURVES = 40  # More would hide each other.
HUGE = 1e150
"""Draws from a prior can overflow."""
_SIMULATED: dict[str, Any] = {"color": BLUE, "alpha": 0.3, "linewidth": 0.8}
_OBSERVED: dict[str, Any] = {"color": "k"}
_KERNEL: dict[str, Any] = {"bw": "silverman", "bound_correction": False}
"""Reflecting a sample at its ends would bend the tails of a small one upwards."""


class Check(NamedTuple):
    draw: Callable[[Axes, np.ndarray], None]
    """For the rows at some positions."""
    x: str
    y: str
    title: str = ""
    shared: bool = True
    """Whether its panels have one range along x."""


def _some(simulated: np.ndarray) -> np.ndarray:
    return simulated[:: -(-len(simulated) // _CURVES)]


def densities(
    observed: np.ndarray, simulated: np.ndarray, name: str, fewest: int
) -> Check:
    """Long tails would squash the rest, so they are logged, or gathered at the ends.
    If the `fewest` rows of a panel give no density, it has distribution functions."""
    both = np.vstack([observed, _some(simulated)]).clip(-HUGE, HUGE)
    low, middle, high = np.quantile(observed, [0.01, 0.5, 0.99])
    if high - middle > 6 * (middle - low) and both.min() >= 0:
        shift = int(observed.min() == 0)
        both = np.log10((both + shift).clip(1 / HUGE))
        name = f"log₁₀({name}{' + 1' * shift})"
    low, high = np.quantile(both[0], [0.01, 0.99])
    reach = 10 * (high - low or abs(high) or 1)
    ends = np.quantile(both[1:], [0.05, 0.95]).clip(low - reach, high + reach)
    low, high = min(low, ends[0]), max(high, ends[1])
    clipped = np.clip(both, low - (high - low) / 2, high + (high - low) / 2)
    if (clipped != both).mean() > 0.002:
        name += ", with the far tails gathered at the ends"
    if fewest < 20 or not np.ptp(clipped, axis=1).all():
        return Check(partial(_cumulative, clipped), name, "Rows at or below")

    def draw(axes: Axes, rows: np.ndarray) -> None:
        for i, each in reversed(list(enumerate(clipped[:, rows]))):
            style = _SIMULATED if i else _OBSERVED
            if np.ptp(each):
                axes.plot(*array_stats.kde(each, **_KERNEL)[:2], **style)
            else:
                axes.axvline(each[0], **style)
        axes.set(yticks=[], ylim=(0, None))

    return Check(draw, name, "Density")


def _cumulative(both: np.ndarray, axes: Axes, rows: np.ndarray) -> None:
    """The observed values come first."""
    for each in both[1:, rows]:
        axes.ecdf(each, **_SIMULATED)
    axes.ecdf(both[0, rows], **_OBSERVED)


def shares(response: Response, simulated: np.ndarray) -> list[Check]:
    """Each label's share of a row's total, as a cumulative distribution."""
    both = np.concatenate([[response.parts], _some(simulated)])  # pyright: ignore
    both = both / np.maximum(both.sum(2, keepdims=True), 1e-300)
    return [
        Check(
            partial(_cumulative, both[..., i]),
            "Share",
            "Rows at or below",
            as_label(label),
        )
        for i, label in enumerate(response.labels or ())
    ]


def counts(
    observed: np.ndarray,
    simulated: np.ndarray,
    name: str,
    labels: tuple[str, ...] | None = None,
) -> Check:
    """A rootogram, whose last point also holds any larger counts."""
    usual = max(np.quantile(a, 0.995, method="higher") for a in (observed, simulated))
    top = len(labels) - 1 if labels else int(min(usual + 1, MAX_COUNTS + 1))
    both = np.minimum(np.vstack([observed, simulated]), top).astype(int)

    def draw(axes: Axes, rows: np.ndarray) -> None:
        tallies = np.array([np.bincount(e, minlength=top + 1) for e in both[:, rows]])
        _dots(axes, np.arange(top + 1), tallies, joined=not labels)
        if labels:
            label_positions(axes, labels, room_for_ticks(axes))
            axes.set_xlim(-0.5, top + 0.5)
        else:
            step = 1 + 2 * top // room_for_ticks(axes)
            ticks = [*range(0, top - step + 1, step), top]
            axes.set_xticks(ticks, [*map(str, ticks[:-1]), f"≥ {top}"])
            axes.set_yscale("function", functions=(_root, lambda y: y * abs(y)))
        axes.yaxis.set_major_locator(ticker.MaxNLocator(5, integer=True))
        most = axes.dataLim.ymax
        axes.set_ylim(0 if labels else -most / 1000, 1.1 * most)

    return Check(draw, name, "Rows" if labels else "Rows, on a square-root scale")


def _root(y: Any) -> Any:
    return np.sign(y) * np.sqrt(np.abs(y))


def _dots(axes: Axes, x: np.ndarray, both: np.ndarray, joined: bool) -> None:
    """The observed values, which come first, over the others' means and intervals."""
    size = float(np.clip(5 * room_for_ticks(axes) / len(x), 2, 6))
    ends = np.quantile(both[1:], [0.025, 0.975], axis=0)
    axes.vlines(x, *ends, color=BLUE, alpha=0.3, linewidth=size)
    axes.plot(x, both[1:].mean(0), "-" if joined else "_", color=BLUE, lw=0.8, ms=14)
    axes.plot(x, both[0], "o", color="k", markersize=0.9 * size)


def calibration(
    observed: np.ndarray, simulated: np.ndarray, chance: np.ndarray, event: str
) -> Check:
    """Shares of ones, in bins of rows with like probabilities."""

    def draw(axes: Axes, rows: np.ndarray) -> None:
        own, count = chance[rows], int(np.clip(len(rows) // 20, 2, 10))
        edges = np.quantile(own, np.arange(1, count) / count)
        _, bins = np.unique(np.searchsorted(edges, own), return_inverse=True)
        means = np.eye(bins.max() + 1)[bins] / np.bincount(bins)
        both = np.vstack([observed[rows], simulated[:, rows]])
        _dots(axes, own @ means, both @ means, joined=True)

    return Check(
        draw, "Predicted probability, in bins", f"Share with {event}", shared=False
    )


def survival(response: Response, simulated: np.ndarray, name: str) -> Check:
    """The Kaplan–Meier curve, and the simulated times' curves."""

    def draw(axes: Axes, rows: np.ndarray) -> None:
        own = response.take(rows)
        grid = np.linspace(own.values.min(), own.values.max(), 400)
        new = [replace(own, values=e, interval=None) for e in _some(simulated)[:, rows]]
        for each in (*new, own):
            times, curve = kaplan_meier(each, np.ones(len(rows)))
            at = np.searchsorted(times, grid, "right") - 1
            style = _OBSERVED if each is own else _SIMULATED
            axes.step(grid, curve[at.clip(0)], where="post", **style)

    return Check(draw, name, "Share beyond (Kaplan–Meier)")
