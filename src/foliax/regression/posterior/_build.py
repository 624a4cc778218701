"""From rows and priors to the problem that the engine samples."""

from dataclasses import replace

import jax
import numpy as np
from scipy import linalg

from foliax.inference import Problem
from foliax.regression._factors import Factor
from foliax.regression._families import Family
from foliax.regression._prior_table import PriorTable
from foliax.regression._rows import Rows
from foliax.regression._scales import Scales
from foliax.regression.posterior._chart import Chart, Coefficients, Hyperparameters
from foliax.regression.posterior._densities import Covariance, Independent
from foliax.regression.posterior._structure import find_structure
from foliax.regression.posterior._surrogate import CoefficientPrior, Surrogate
from foliax.regression.posterior._system import System
from foliax.regression.posterior._target import Posterior, cut_tiles, single_precision


def build_problem(
    family: Family,
    rows: Rows,
    factors: tuple[Factor, ...],
    table: PriorTable,
    scales: Scales,
) -> Problem:
    """Needs float64 turned on."""
    surrogate = _start(family, rows, factors, table, scales)
    system = surrogate.fit()
    chart, turn = _chart(surrogate, system, scales.means * table.centred)
    base, effects = surrogate.base, len(surrogate.effects)
    tiles = cut_tiles(rows, base, surrogate.basis @ turn)
    # Forces may be float32 if rounding the predictor is harmless beside a row's sd.
    size = np.abs(base) + np.abs(surrogate.structure.matrix @ surrogate.effects) + 1
    harmless = np.linalg.norm(size * np.sqrt(system.curvature), np.inf) < 1e4
    in_range = (
        np.abs(np.concatenate([surrogate.hyper, [np.log(size.max())]])).max() < 30
    )
    narrow = harmless and in_range and np.abs(rows.statistic).max() < 1e30
    rough = single_precision(tiles) if narrow else tiles
    posterior = jax.device_put(Posterior(family, chart, tiles, rough, rows.summary))

    dense = len(surrogate.hyper) + len(surrogate.coefficients)
    dimension = dense + effects
    dense += surrogate.structure.small_size
    count, width = rows.matrix.shape
    varying = sum(factor.width for factor in factors)
    rest = 200 + 60 * dimension + 0.3 * dense * dimension + 30 * len(rows.summary[0])
    density_work = count * (0.11 * width + family.row_work + 1.5 * varying) + rest
    force_work = count * (0.13 * width + family.row_work / 3 + 1.5 * varying) + rest
    return Problem(posterior, dimension, dense, density_work, force_work)


def _start(
    family: Family,
    rows: Rows,
    factors: tuple[Factor, ...],
    table: PriorTable,
    scales: Scales,
) -> Surrogate:
    """The surrogate at the model with an intercept alone."""
    priors = list(table.coefficients.values())
    prior = CoefficientPrior(
        Independent.of(priors),
        np.array([each.arguments.get("mu", 0.0) for each in priors], float),
        np.array([each.positive for each in priors], bool),
        scales.means * (not table.centred),
    )
    sds = (
        scales.spread
        / scales.spreads
        / np.sqrt(rows.summary[1].sum() * len(priors) + 1)
    )
    coefficients = np.where(prior.positive, sds, 0.0)
    if scales.intercept:
        lowest = prior.means @ coefficients + sds[0] if prior.positive[0] else -np.inf
        coefficients[0] = max(scales.centre, lowest)
    elif family.link == "log":  # Other columns, such as a factor's, must stand in.
        constant = np.full(len(rows.weight), scales.centre)
        found = np.linalg.lstsq(rows.matrix / scales.spreads, constant, 1e-3)[0]
        if np.allclose(rows.matrix @ (found / scales.spreads), constant, atol=3):
            coefficients = np.where(prior.positive, sds, found / scales.spreads)

    covariances = tuple(
        Covariance(
            factor.runs,
            Independent.of(sd_priors.values()),
            Independent.of(correlation_priors.values()),
            np.log(factor.scale)[:, None],
            factor.shift if factor.shift.any() else None,
        )
        for factor, sd_priors, correlation_priors in zip(
            factors, table.sds, table.correlations, strict=True
        )
    )
    auxiliary = Independent.of(table.auxiliary.values())
    hyper = [np.log(family.start(scales.spread))]
    for each in covariances:
        hyper += [np.full(each.width, np.log(scales.spread / 2))]
        hyper += [np.zeros(each.size - each.width)]
    structure = find_structure(rows, factors)
    return Surrogate(
        *(family, rows, structure, prior),
        Hyperparameters(len(family.auxiliary), auxiliary, covariances),
        *(coefficients, np.diag(sds), np.zeros(structure.size)),
        np.concatenate(hyper),
    )


def _chart(
    surrogate: Surrogate, system: System, means: np.ndarray
) -> tuple[Chart, np.ndarray]:
    """The chart, and its coefficients' basis in terms of the surrogate's."""
    prior, structure = surrogate.prior, surrogate.structure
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
        means,
    )
    turned = system.follow @ linalg.block_diag(np.eye(structure.small_size), turn)
    small, wide = replace(system, follow=turned).nests(surrogate.effects)
    powers = surrogate.family.sharpening(surrogate.eta, surrogate.hyper)
    root = np.linalg.cholesky(np.linalg.inv(surrogate.hyper_precision))
    chart = Chart(
        surrogate.hyperparameters,
        surrogate.hyper[:, None],
        root,
        _knees(surrogate, np.linalg.norm(root, axis=1)),
        np.pad(powers, (0, len(surrogate.hyper) - len(powers))),
        coefficients,
        small,
        wide,
        tuple(surrogate.effects[structure.places[i], None] for i in structure.small),
    )
    return chart, turn


def _knees(surrogate: Surrogate, sds: np.ndarray) -> np.ndarray:
    """How far from the reference each hyperparameter's likelihood levels off.

    A variance is lost in noise once it is below its own standard error.
    """
    sides = list(surrogate.family.plateaus)
    for each in surrogate.hyperparameters.covariances:
        sides += ["low"] * each.width + ["both"] * (each.size - each.width)
    knees = []
    for side, at, sd in zip(sides, surrogate.hyper, sds, strict=True):
        reach, never = 1 - np.log(2 * sd) / 2, 100.0
        if side == "both":
            knees.append((min(-at, 0) - 2, max(-at, 0) + 2))
        else:
            knees.append((-reach, never) if side == "low" else (-never, reach))
    return np.reshape(knees, (-1, 2)).T[..., None]


def _right_inverse(matrix: np.ndarray) -> np.ndarray:
    """The pseudo-inverse of a wide matrix of full rank, whatever its rows' scales."""
    q, r = np.linalg.qr(matrix.T)
    return linalg.solve_triangular(r, q.T).T
