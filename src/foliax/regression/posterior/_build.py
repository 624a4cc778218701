"""From rows and priors to the problem that the engine samples."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from foliax import inference
from foliax._devices import mesh
from foliax.inference import Problem
from foliax.priors import Prior
from foliax.regression import _pool as pool
from foliax.regression._linear import Linear
from foliax.regression._rows import Observations
from foliax.regression._slabs import rounded, window
from foliax.regression.families import Likelihood
from foliax.regression.posterior._atlas import Atlas
from foliax.regression.posterior._chart import Chart
from foliax.regression.posterior._collapse import (
    collapse,
    collapsed_work,
    search_region,
)
from foliax.regression.posterior._collapsed import Collapsed
from foliax.regression.posterior._make_chart import make_charts
from foliax.regression.posterior._modes import Modes
from foliax.regression.posterior._row_effects import (
    ROW_WORK,
    row_factor,
    with_row_effects,
    without,
)
from foliax.regression.posterior._search import find_modes
from foliax.regression.posterior._start import start_surrogates
from foliax.regression.posterior._surrogate import Surrogate
from foliax.regression.posterior._switches import in_blocks, with_switches
from foliax.regression.posterior._target import Posterior
from foliax.regression.posterior._tiles import Cutting, single_precision
from foliax.regression.posterior._torn import Torn
from foliax.regression.posterior._weigh import probe, weigh


def build_problem(
    likelihood: Likelihood,
    data: Observations,
    linears: Sequence[Linear],
    auxiliary: Mapping[str, Prior],
    order: np.ndarray,
    split: bool,
) -> Problem:
    """`order` is that of a draw's numbers among the charts', and `split` deals the rows
    out over all devices. Needs float64."""
    data = data._replace(summary=_padded(*map(pool.joined, data.summary)))
    cutting, devices = Cutting.choose(data, split), mesh() if split else None
    assemble = partial(_assemble, likelihood, data, cutting, devices, order)
    surrogates = start_surrogates(likelihood, data, linears, auxiliary)
    if work := collapsed_work(surrogates[0], linears[0]):
        chart, turn = collapse(surrogates[0], linears[0])
        found = _Mode([chart], [turn], [surrogates[0].base], work)
        return _with_mixture(assemble(found, False), chart, linears[0])

    factor, fitted = row_factor(likelihood, data, linears[0]), (data, linears)
    if factor is not None:
        fitted = without(factor, data, linears[0])
        surrogates = start_surrogates(likelihood, *fitted, auxiliary)

    def about(mode: Sequence[Surrogate], torn: list[Torn]) -> _Mode:
        charts, turns = make_charts(mode, fitted[1], auxiliary)
        bases = [each.base for each in mode]
        if torn:
            switches = with_switches(charts[0], turns[0], mode[0], torn)
            return _Mode([switches, *charts[1:]], turns, bases)
        if factor is None:
            return _Mode(charts, turns, bases)
        chart = with_row_effects(
            charts[0], bases[0], turns[0], factor=factor, data=data, linear=linears[0]
        )
        return _Mode([chart], turns, bases, ROW_WORK * len(data.weight))

    fits, torn = zip(*find_modes(surrogates), strict=True)
    narrow = pool.every(
        likelihood.single_precision
        and not cutting.whole
        and factor is None
        and all(_harmless(each) for mode in fits for each in mode)
        and all(np.abs(a).max() < 1e30 for a in jax.tree.leaves(data.statistic))
    )
    torn, blocks = in_blocks(torn)
    modes = list(map(about, fits, torn))
    del surrogates, fits  # They hold several numbers a row.
    switches = blocks, len(torn[0]) // max(blocks, 1)
    problems = [replace(assemble(each, narrow), switches=switches) for each in modes]
    if len(problems) == 1:
        return problems[0]
    return weigh(problems, [sum(c.log_volume for c in each.charts) for each in modes])


class _Mode(NamedTuple):
    """The coordinates about one mode, with an entry for each predictor."""

    charts: list[Any]
    turns: list[np.ndarray]
    """The charts' bases for the coefficients of the rows' matrices."""
    bases: list[np.ndarray]
    """The predictors at the reference, without effects."""
    work: float = 0.0
    """Of placing one chain, beyond a plain chart's."""


def _assemble(
    likelihood: Likelihood,
    data: Observations,
    cutting: Cutting,
    devices: Mesh | None,
    order: np.ndarray,
    mode: _Mode,
    narrow: bool,
) -> Problem:
    """`narrow` computes gradients in float32."""
    charts, turns, bases, work = mode
    atlas = Atlas(tuple(charts), None if np.all(np.diff(order) == 1) else order)
    cut = cutting.cut(data, bases, turns)
    penalised = [p for c in charts if isinstance(c, Chart) for p in c.penalised]
    modes = [each.basis.size for each in penalised if isinstance(each, Modes)]
    rough_atlas = atlas.rough() if narrow and sum(modes) > 10_000 else None
    tiles = cutting.place(cut, devices)
    posterior = Posterior(
        likelihood.weighted(data.weight),
        jax.device_put(atlas),
        tiles,
        jax.device_put(rough_atlas),
        cutting.place(single_precision(cut), devices) if narrow else tiles,
        jax.device_put(data.summary),
        jax.device_put(turns) if cutting.whole else None,
        devices,
    )

    width = sum(a.shape[-1] for p in cut.parts for a in jax.tree.leaves(p.directions))
    varying = sum(len(slopes) for part in cut.parts for slopes in part.slopes)
    rest = 200 + (60 + 0.3 * atlas.dense) * atlas.size + 30 * len(data.summary[0])
    count, row_work = cutting.count * cutting.length, likelihood.row_work
    density_work = count * (0.11 * width + row_work + 1.5 * varying)
    gradient_work = count * (0.13 * width + row_work / 3 + 1.5 * varying)
    rest += 0.12 * sum(modes)
    density_work, gradient_work = (
        density_work + rest + work,
        gradient_work + rest + 3 * work,
    )
    return Problem(posterior, atlas.size, atlas.dense, density_work, gradient_work)


def _with_mixture(problem: Problem, chart: Collapsed, linear: Linear) -> Problem:
    """With no noise in the effects, the density is the hyperparameters' marginal."""

    def marginal(hyper: np.ndarray) -> np.ndarray:
        padding = (0, 0), (0, problem.dimension - chart.dense)
        return probe(problem.target, np.pad(hyper, padding))[0]

    mixture = inference.fit_mixture(marginal, *search_region(chart, linear))
    return inference.through_mixture(problem, mixture)


def _padded(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    size = rounded(len(values))
    return window(values, 0, size), np.pad(weights, (0, size - len(values)))


def _harmless(surrogate: Surrogate) -> bool:
    """Whether rounding the predictor to float32 is small beside a row's sd."""
    effects = surrogate.structure.times(surrogate.effects)
    size = np.abs(surrogate.base) + np.abs(effects) + 1
    error = np.linalg.norm(size * np.sqrt(surrogate.system.curvature), np.inf)
    logs = np.concatenate([surrogate.hyper, [np.log(size.max())]])
    return bool(error < 1e4 and np.abs(logs).max() < 30)
