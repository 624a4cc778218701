"""Predictive checks: the observed responses beside ones that the model simulates."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from foliax.plots._figures import WIDTH, as_label, by_arviz, label_positions, panels
from foliax.plots._libraries import Axes, Figure, plt
from foliax.plots._survival import kaplan_meier, only_right_censored
from foliax.regression._fit import Fit
from foliax.regression.analysis import choose_seed, predict
from foliax.regression.data import Response

_MAX_ROWS = 5000  # More would not change the picture.
_DRAWS = 200  # five in each tail of a 95% interval
_CURVES = 40  # More would hide each other.
_MAX_COUNTS = 60  # Larger counts read better as a density.
_HUGE = 1e150
"""Draws from a prior can overflow."""
_SIZE = (WIDTH, 4)


def predictive(fit: Fit, *, seed: int | None = 0) -> Figure:
    """The check that suits the response: labels, 0 and 1, counts, times or numbers."""
    design, seed = fit._training, choose_seed(seed)
    random = np.random.default_rng(seed)
    rows = _sample_rows(design.weights, random)
    response, table = design.response.take(rows), design.table.iloc[rows]

    def simulate(kind: str) -> np.ndarray:
        draws = predict(fit, table, kind, seed=seed, draws=_DRAWS).values  # pyright: ignore[reportArgumentType]
        return draws.reshape(-1, *draws.shape[2:])

    simulated, observed = simulate("response"), response.values
    name = as_label(response.name)
    both = np.append(simulated, observed)
    if response.parts is not None:
        figure = _shares(response, simulated)
    elif response.interval is not None and only_right_censored(response):
        figure = _survival(response, simulated, name)
    elif response.labels is not None and len(response.labels) > 2:
        figure = _counts(observed, simulated, name, response.labels)
    elif np.isin(both, (0, 1)).all():
        chance = simulate("mean").mean(0).reshape(len(rows), -1)[:, -1]
        one = as_label(response.labels[-1]) if response.labels else "1"
        figure = _calibration(observed, simulated, chance, f"{name} = {one}")
    else:
        if response.interval is not None:
            observed = _fill_in(response, simulated, random)
            name += ", with censored values filled in by the model"
        counts = (both == np.round(both)).all() and both.min() >= 0
        if counts and np.quantile(observed, 0.98) <= _MAX_COUNTS:
            figure = _counts(observed, simulated, name)
        else:
            figure = _densities(observed, simulated, name)
    source = "Prior" if fit._recipe.prior_only else "Posterior"
    sampled = not np.array_equal(np.sort(rows), np.arange(len(design.rows)))
    how = "in proportion to their weights" if np.ptp(design.weights) else "at random"
    part = f" ({len(rows):,} rows {how})" if sampled else ""
    figure.suptitle(f"{source} predictive check{part}")
    _legend(figure.axes[0])
    return figure


def _sample_rows(weights: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Rows in proportion to their weights. If those are equal, none comes twice."""
    order = random.permutation(np.flatnonzero(weights))
    ends, count = np.cumsum(weights[order]), len(order)
    if np.ptp(weights[order]) or (weights == np.round(weights)).all():
        count = max(count, round(ends[-1]))
    count = min(count, _MAX_ROWS)
    return order[np.searchsorted(ends, (np.arange(count) + 0.5) * ends[-1] / count)]


def _fill_in(
    response: Response, simulated: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """For a censored row, one of its simulated values that fall in its interval."""
    assert response.interval is not None
    low, high = response.interval.T
    inside = (low <= simulated) & (simulated <= high)
    picks = (inside * random.random(inside.shape)).argmax(0)
    return np.clip(simulated[picks, np.arange(len(low))], low, high)


def _tree(observed: np.ndarray, simulated: np.ndarray) -> xr.DataTree:
    draws = {"chain": [0], "draw": np.arange(len(simulated))}
    seen = xr.Dataset({"y": ("row", observed)})
    new = xr.Dataset({"y": ((*draws, "row"), simulated[None])}, draws)
    return xr.DataTree.from_dict({"observed_data": seen, "posterior_predictive": new})


def _some(simulated: np.ndarray) -> np.ndarray:
    return simulated[:: -(-len(simulated) // _CURVES)]


def _densities(observed: np.ndarray, simulated: np.ndarray, name: str) -> Figure:
    """Long tails would squash the rest, so they are logged, or gathered at the ends."""
    both = np.vstack([observed, _some(simulated)]).clip(-_HUGE, _HUGE)
    low, middle, high = np.quantile(observed, [0.01, 0.5, 0.99])
    if high - middle > 6 * (middle - low) and both.min() >= 0:
        shift = int(observed.min() == 0)
        both = np.log10((both + shift).clip(1 / _HUGE))
        name = f"log₁₀({name}{' + 1' * shift})"
    low, high = np.quantile(both[0], [0.01, 0.99])
    reach = 10 * (high - low or abs(high) or 1)
    ends = np.quantile(both[1:], [0.05, 0.95]).clip(low - reach, high + reach)
    low, high = min(low, ends[0]), max(high, ends[1])
    clipped = np.clip(both, low - (high - low) / 2, high + (high - low) / 2)
    if (clipped != both).mean() > 0.002:
        name += ", with the far tails gathered at the ends"
    smooth = bool(np.ptp(clipped, axis=1).all()) and len(observed) >= 20
    figure = by_arviz(
        "plot_ppc_dist",
        _tree(clipped[0], clipped[1:]),
        _SIZE,
        kind="kde" if smooth else "ecdf",
        num_samples=len(both) - 1,
        visuals={"title": False, "predictive_dist": {"linewidth": 0.8}},
    )
    figure.axes[0].set_xlabel(name)
    return figure


def _shares(response: Response, simulated: np.ndarray) -> Figure:
    """Each label's share of a row's total, as a cumulative distribution."""
    both = np.concatenate([_some(simulated), [response.parts]])  # pyright: ignore
    shares = both / np.maximum(both.sum(2, keepdims=True), 1e-300)
    figure, grid = panels(shares.shape[2], sharey=True)
    for axes, label, own in zip(grid, response.labels or (), shares.T, strict=True):
        *others, observed = own.T
        for each in others:
            axes.ecdf(each, color="C0", alpha=0.3, lw=0.8)
        axes.ecdf(observed, color="k")
        axes.set(xlabel=f"Share of {as_label(label)}", ylabel="Rows at or below")
    return figure


def _counts(
    observed: np.ndarray,
    simulated: np.ndarray,
    name: str,
    labels: tuple[str, ...] | None = None,
) -> Figure:
    """A rootogram, whose last point also holds any larger counts."""
    usual = max(np.quantile(a, 0.995, method="higher") for a in (observed, simulated))
    top = len(labels) - 1 if labels else int(min(usual + 1, _MAX_COUNTS + 1))
    figure = by_arviz(
        "plot_ppc_rootogram",
        _tree(*(np.minimum(v, top).astype(int) for v in (observed, simulated))),
        _SIZE,
        ci_prob=0.95,
        point_estimate="mean",
        yscale="linear" if labels else "sqrt",
        visuals={"title": False, "grid": False},
    )
    axes = figure.axes[0]
    if labels:
        label_positions(axes, labels, 30)
        axes.set_xlim(-0.5, top + 0.5)
    else:
        ticks = range(top, -1, -(1 + top // 20))[::-1]
        axes.set_xticks(ticks, [*map(str, ticks[:-1]), f"≥ {top}"])
    axes.set(xlabel=name, ylabel="Rows", ylim=(0, None))
    return figure


def _calibration(
    observed: np.ndarray, simulated: np.ndarray, chance: np.ndarray, event: str
) -> Figure:
    """Shares of ones, in bins of rows with like probabilities.

    ArviZ's calibration plot estimates each row's probability from the simulated ones
    themselves, which for rare events takes far more draws than these.
    """
    count = int(np.clip(len(chance) // 20, 2, 10))
    edges = np.quantile(chance, np.arange(1, count) / count)
    _, bins = np.unique(np.searchsorted(edges, chance), return_inverse=True)
    means = np.eye(bins.max() + 1)[bins] / np.bincount(bins)
    x, shares = chance @ means, simulated @ means
    figure, (axes,) = panels(1)
    axes.vlines(x, *np.quantile(shares, [0.025, 0.975], axis=0), alpha=0.3, linewidth=4)
    axes.plot(x, shares.mean(0), "-", color="C0", linewidth=0.8)
    axes.plot(x, observed @ means, "o", color="black")
    axes.set(xlabel="Predicted probability, in bins", ylabel=f"Share with {event}")
    return figure


def _survival(response: Response, simulated: np.ndarray, name: str) -> Figure:
    """The Kaplan–Meier curve, and the simulated times' curves.

    ArviZ's version rescales each simulated curve to end where the observed times do.
    """
    ones = np.ones(len(response.values))
    grid = np.linspace(response.values.min(), response.values.max(), 400)
    figure, (axes,) = panels(1)

    def draw(rows: Response, **style: Any) -> None:
        times, curve = kaplan_meier(rows, ones)
        at = np.searchsorted(times, grid, "right") - 1
        axes.step(grid, curve[at.clip(0)], where="post", **style)

    for each in _some(simulated):
        new = replace(response, values=each, interval=None)
        draw(new, color="C0", alpha=0.3, linewidth=0.8)
    draw(response, color="black")
    axes.set(xlabel=name, ylabel="Share beyond (Kaplan–Meier)")
    return figure


def _legend(axes: Axes) -> None:
    keys = [plt.Line2D([], [], color=colour, linewidth=2) for colour in ("k", "C0")]  # pyright: ignore[reportPrivateImportUsage]
    axes.legend(keys, ["Observed", "Simulated"], frameon=False)
