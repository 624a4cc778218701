"""From rows and priors to the problem that the engine samples."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import jax
import numpy as np
from scipy import linalg

from foliax._devices import mesh
from foliax.inference import Problem
from foliax.priors import Flat, HalfFlat, Prior
from foliax.regression import _pool as pool
from foliax.regression._linear import Linear
from foliax.regression._rows import Observations
from foliax.regression._slabs import rounded, window
from foliax.regression.families import Cumulative, Likelihood
from foliax.regression.posterior._atlas import Atlas
from foliax.regression.posterior._chart import Chart, Coefficients
from foliax.regression.posterior._densities import Independent, Scalars
from foliax.regression.posterior._modes import Modes
from foliax.regression.posterior._start import start_surrogates
from foliax.regression.posterior._surrogate import Surrogate, fit_surrogates
from foliax.regression.posterior._target import Posterior
from foliax.regression.posterior._tiles import Cutting, single_precision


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
    surrogates = start_surrogates(likelihood, data, linears, auxiliary)
    fit_surrogates(surrogates)
    charts, turns = map(list, zip(*map(_chart, surrogates, linears), strict=True))
    if isinstance(likelihood.law, Cumulative):
        charts[0] = _with_thresholds(charts[0], linears[0], auxiliary["threshold"])
    atlas = Atlas(tuple(charts), None if np.all(np.diff(order) == 1) else order)
    narrow = pool.every(
        likelihood.single_precision
        and not cutting.whole
        and all(map(_harmless, surrogates))
        and all(np.abs(a).max() < 1e30 for a in jax.tree.leaves(data.statistic))
    )
    bases = [each.base for each in surrogates]
    del surrogates  # They hold several numbers a row.
    cut = cutting.cut(data, bases, turns)

    modes = [p.basis.size for c in charts for p in c.penalised if isinstance(p, Modes)]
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
    force_work = count * (0.13 * width + row_work / 3 + 1.5 * varying)
    rest += 0.12 * sum(modes)
    return Problem(
        posterior, atlas.size, atlas.dense, density_work + rest, force_work + rest
    )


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


def _with_thresholds(chart: Chart, linear: Linear, prior: Prior) -> Chart:
    """Their prior takes the place of those that stood in for it in the surrogate."""
    links = chart.hyperparameters.fixed.links
    gaps = Scalars.of([HalfFlat()] * len(links), links)
    slopes = Independent.of([Flat(), *linear.priors[1:]])
    return replace(
        chart,
        hyperparameters=replace(chart.hyperparameters, fixed=gaps),
        coefficients=replace(chart.coefficients, prior=slopes),
        thresholds=Independent.of([prior] * (len(links) + 1)),
    )


def _chart(surrogate: Surrogate, linear: Linear) -> tuple[Chart, np.ndarray]:
    """The chart, and its basis for the coefficients of the rows' matrix."""
    prior, structure, system = surrogate.prior, surrogate.structure, surrogate.system
    precision, follow = system.conditionals()[-1]
    prior_share, turn = linalg.eigh(surrogate.prior_precision, precision)
    basis = prior.values(surrogate.basis @ turn)
    positive = np.flatnonzero(prior.positive)
    coefficients = Coefficients(
        prior.density,
        prior.values(surrogate.coefficients)[:, None],
        basis,
        (1 - prior_share).clip(1e-12, 1)[:, None],
        -(surrogate.prior_pull @ turn)[:, None],
        -turn.T @ precision @ follow,
        positive,
        _right_inverse(basis[positive]),
        linear.scales.means * linear.table.centred,
    )
    turned = system.follow @ linalg.block_diag(np.eye(structure.small_size), turn)
    system = replace(system, follow=turned)
    small, wide = system.nests(surrogate.effects)
    penalised = tuple(
        block.chart(system.means(span, surrogate.effects))
        for block, span in zip(surrogate.blocks, structure.penalised, strict=True)
    )
    powers = [] if surrogate.slot else _sharpening(surrogate)
    root = np.linalg.cholesky(np.linalg.inv(surrogate.hyper_precision))
    chart = Chart(
        surrogate.hyperparameters,
        surrogate.hyper[:, None],
        root,
        _knees(surrogate, np.linalg.norm(root, axis=1)),
        np.pad(np.array(powers, float), (0, len(surrogate.hyper) - len(powers))),
        coefficients,
        small,
        wide,
        tuple(surrogate.effects[structure.places[i], None] for i in structure.small),
        penalised,
        None,
    )
    return chart, surrogate.basis @ turn


def _sharpening(surrogate: Surrogate) -> list[float]:
    expander = surrogate.expander
    likelihood, law = expander.likelihood, expander.likelihood.law
    auxiliary = likelihood.auxiliary(expander.etas[1:], expander.fixed)
    pairs = zip(law.parameters, law.sharpening(surrogate.eta, auxiliary), strict=True)
    powers = [power for parameter, power in pairs if parameter in likelihood.fixed]
    return np.mean(pool.gather(powers), axis=0).tolist()


def _knees(surrogate: Surrogate, sds: np.ndarray) -> np.ndarray:
    """How far from the reference each hyperparameter's likelihood levels off.

    A variance is lost in noise once it is below its own standard error. If a group's
    sd is within a few of those of zero, much of the posterior lies on the level part,
    and the knee comes closer.
    """
    fixed = () if surrogate.slot else surrogate.expander.likelihood.fixed
    sides: list[str] = [parameter.plateau for parameter in fixed]
    for each in surrogate.hyperparameters.covariances:
        sides += ["group"] * each.width + ["both"] * (each.size - each.width)
    for process in surrogate.hyperparameters.processes:
        sides += ["low", "both"][: len(process.scalars.links)]
    knees = []
    for side, at, sd in zip(sides, surrogate.hyper, sds, strict=True):
        reach, never = 1 - np.log(2 * sd) / 2, 100.0
        if side == "both":
            knees.append((min(-at, 0) - 2, max(-at, 0) + 2))
        elif side == "group":
            plateau = np.exp(-1 / (8 * sd**2))  # Its height, over the peak's.
            knees.append((min(4 * plateau, 1) - reach, never))
        else:
            low, high = (reach if side == end else never for end in ("low", "high"))
            knees.append((-low, high))
    return np.reshape(knees, (-1, 2)).T[..., None]


def _right_inverse(matrix: np.ndarray) -> np.ndarray:
    """The pseudo-inverse of a wide matrix of full rank, whatever its rows' scales."""
    q, r = np.linalg.qr(matrix.T)
    return linalg.solve_triangular(r, q.T).T
