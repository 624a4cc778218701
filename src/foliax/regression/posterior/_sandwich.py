"""Calibrate the working likelihood of a quantile regression.

The asymmetric Laplace likelihood peaks at the quantile τ of any data, but is as wide as
it should be only if they follow it. In its coefficients the score has the variance
J = Σ b² xxᵀ, and the slope H = Σ b f(0) xxᵀ / √(τ (1 − τ)), with f the density of a
row's residual. The estimate has the covariance H⁻¹JH⁻¹, and the posterior H⁻¹.

Three changes, learned from a pilot fit, give the posterior that covariance:

1. The likelihood is raised to the power ω for which H = J on average. That serves all
   terms, and is enough if f(0) is the same in every row. Effects need H = J near each
   row, so in a model that has some, ω is divided by the row's own spread.
2. It is read at β̂ + C (β − β̂), for a C with CᵀHC = HJ⁻¹H. That is the curvature
   adjustment of Chandler and Bate (2007), and changes only the rows' columns.
3. Where each effect rests on few rows, the predictor errs towards the nearer tail. That
   bias is estimated, and goes into the offset.

Priors apply to the result as to any likelihood, and it is sampled exactly.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from foliax.regression.data import AllReduce
from foliax.regression.model import Likelihood, Regression, Rows
from foliax.regression.posterior._approximation import Approximation
from foliax.regression.posterior._fitting import fit, start
from foliax.regression.posterior._submodels import find_submodels
from foliax.regression.posterior._system import solve_system

PASSES, SETTLED = 6, 1.5
"""The pilot is fitted again until ω changes by less than this factor."""
BANDWIDTH = 0.55
"""Of Hall and Sheather's. In simulations theirs made 95% intervals cover 97%."""
SMOOTHING = 10.0 ** np.arange(-4, 1)
"""The rows' precisions that are tried for their spreads, over that for the quantile."""
MAX_LOG = 3.0  # Of a relative spread. A far row of a linear term would run away.
RIDGE = 1e-3  # On the coefficients, in units of all the rows' precision.
USUAL_NOISE = 1.5
"""Over the rows near the quantile: H's squared relative error if the spread is the same
in all rows. Intervals then need no widening, since the estimate of H errs low."""


class _Density(NamedTuple):
    """Of the residuals at zero, and what follows from them."""

    power: float
    """ω"""
    shares: np.ndarray
    """Each row's estimate of its own, over the average."""
    variances: np.ndarray
    """Of each row's score, without its weight: b²."""
    near: float
    """How many rows lie near enough to the quantile to count."""
    biases: np.ndarray
    """Of each row's predictor."""
    residuals: np.ndarray


def calibrated(regression: Regression) -> Regression:
    """With the likelihood of each quantile regression adjusted."""
    for number, data in enumerate(regression.likelihoods):
        if data.observation.family.quantile and not data.observation.prior_only:
            regression = _with(regression, number, _calibrate(regression, number))
    return regression


def _with(regression: Regression, number: int, data: Likelihood) -> Regression:
    every = list(regression.likelihoods)
    every[number] = data
    return replace(regression, likelihoods=tuple(every))


def _calibrate(regression: Regression, number: int) -> Likelihood:
    data, power = regression.likelihoods[number], 1.0
    local = np.ones(len(data.weight))

    def pilot(power: float) -> tuple[Approximation, _Density]:
        tempered = _with(regression, number, _raised(data, power, local))
        fit(every := start(tempered, find_submodels(tempered)))
        (mean,) = (each for each in every if (number, 0) in each.slots)
        return mean, _density(mean, number, data.weight, power, local)

    mean, found = pilot(power)
    linear = len(mean.submodel.slots) == 1 and not data.observation.composition
    if linear and len(mean.effects):
        local = 1 / _spreads(mean, found.residuals, data.weight)
        if not mean.across.every((local == 1).all()):
            mean, found = pilot(power := found.power)
    for turn in range(PASSES):
        if abs(math.log(found.power / power)) < math.log(SETTLED):
            break
        # The effects shrink as ω falls, which raises its estimate, so it is damped.
        power = math.sqrt(power * found.power) if turn else found.power
        mean, found = pilot(power)
    rows = data.mean._replace(offset=data.mean.offset + found.biases)
    if linear and len(mean.coefficients):
        rows = _adjusted(rows, mean, found, data.weight)
    return replace(
        _raised(data, found.power, local), rows={**data.rows, data.predictors[0]: rows}
    )


def _raised(data: Likelihood, power: float, local: np.ndarray) -> Likelihood:
    """The kernel is linear in b, so a `local` weight of it alone multiplies b."""
    values, weights = data.summary
    weight = power * local * data.weight
    return replace(data, weight=weight, summary=(values, power * weights))


def _spreads(
    mean: Approximation, residuals: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Relative to their geometric mean: log |residual|, smoothed by the predictor's own
    terms. Each half of the rows predicts the other, to choose how far. They are all 1
    unless that gains a standard error."""
    across, matrix, structure = mean.across, mean.rows.matrix, mean.structure
    # A residual near 0 would have a huge logarithm.
    logs = np.log(abs(residuals) + 0.02 * across.average(abs(residuals), weight))
    logs = logs - across.average(logs, weight)
    each = (
        weight * across.total(mean.system.curvature.sum()) / across.total(weight.sum())
    )

    def smoothed(share: float, rows: np.ndarray) -> np.ndarray:
        curvature = share * each * rows
        slope = curvature * logs
        system = solve_system(
            structure,
            mean.blocks,
            curvature,
            matrix=matrix,
            basis=mean.basis,
            prior=RIDGE * share * np.eye(len(mean.basis)),
            gradients=(
                across.total(structure.transposed(slope)),
                across.total(slope @ matrix) @ mean.basis,
            ),
        )
        own = matrix @ (mean.basis @ system.coefficients_step)
        return own + structure.times(system.effects_step)

    half = np.random.default_rng(0).random(len(logs)) < 0.5
    found = (np.where(half, smoothed(e, ~half), smoothed(e, half)) for e in SMOOTHING)
    gains = np.array([weight * (logs**2 - (logs - each) ** 2) for each in found])
    totals = across.total(gains.sum(1))
    best = totals.argmax()
    if not totals[best] > np.sqrt(across.total(gains[best] @ gains[best])):
        return np.ones(len(logs))
    logs = smoothed(float(SMOOTHING[best]), np.ones(len(logs)))
    return np.exp((logs - across.average(logs, weight)).clip(-MAX_LOG, MAX_LOG))


def _density(
    mean: Approximation,
    number: int,
    weight: np.ndarray,
    power: float,
    local: np.ndarray,
) -> _Density:
    """From each row's residual had it been left out, to one step, in units of 1 / b.
    The average is Siddiqui's difference of quantiles, and the shares Powell's
    kernel."""
    expander, across = mean.expander, mean.across
    tau = expander.likelihoods[number].observation.family.quantile or 0.5
    root, b = math.sqrt(tau * (1 - tau)), local * np.exp(expander.auxiliary(number)[0])
    spread = b * expander.by_slot(mean.slots, mean.spread)[number, 0]
    residuals = -b * expander.etas[number, 0]
    score = power * (tau - special.ndtr(-residuals / spread)) / root
    apart = spread**2 / (1 - (spread * power) ** 2).clip(0.5)
    residuals = residuals + apart * score

    weights, z = across.joined(weight), special.ndtri(tau)
    count = max(min(weights.sum(), len(weights)), 1)
    ratio = 1.5 * math.exp(-z * z) / math.tau / (2 * z * z + 1)
    half = BANDWIDTH * (1.96**2 * ratio / count) ** (1 / 3)
    half = min(max(half, 2 / count), 0.9 * tau, 0.9 * (1 - tau))
    low, high = _quantiles(across.joined(residuals), weights, [tau - half, tau + half])
    # Rounded responses have no density above 1 over their steps.
    steps = np.diff(across.unique(expander.likelihoods[number].mean.offset))
    step = (
        np.median(steps) * across.average(b + 0 * weight, weight) if len(steps) else 0
    )
    width = max(high - low, 2 * half * step) or 1.0
    kernel = np.exp(-2 * (residuals / width) ** 2) + 1e-12
    # With few rows near the quantile for each coefficient, shares shrink towards 1.
    near, columns = 2 * half * count, len(mean.coefficients) / 2
    shares = (near * kernel / across.average(kernel, weight) + columns) / (
        near + columns
    )
    biases = np.zeros(len(weight))
    if len(mean.effects):
        bias = _bias(residuals, apart, weight, tau, across)
        biases = bias * apart / across.average(apart, weight) / b
    return _Density(
        float(2 * half / width / root),
        shares,
        b**2 + 0 * weight,
        near,
        biases,
        residuals,
    )


def _bias(
    residuals: np.ndarray,
    variances: np.ndarray,
    weight: np.ndarray,
    tau: float,
    across: AllReduce,
) -> float:
    """Of the predictors. Their errors, with these variances, move the residuals'
    quantile outwards, about as far as the same errors would move it again."""
    r, sds, weight = map(across.joined, (residuals, np.sqrt(variances), weight))

    def quantile(noise: float) -> float:
        def excess(at: float) -> float:
            return weight @ special.ndtr((at - r) / (noise * sds)) / weight.sum() - tau

        from scipy.optimize import root_scalar  # Slow to import.

        ends = (r - 9 * sds).min(), (r + 9 * sds).max()
        return root_scalar(excess, bracket=ends).root

    # With 1¼ and 2 times the variance, to extrapolate to none. The ¼ smooths.
    near, far = quantile(0.5), quantile(1.0)
    return -(near + (near - far) * 1.25 / 0.75)


def _quantiles(values: np.ndarray, weights: np.ndarray, at: list[float]) -> np.ndarray:
    order = np.argsort(values)
    middles = np.cumsum(weights[order]) - weights[order] / 2
    return np.interp(at, middles / weights.sum(), values[order])


def _adjusted(
    rows: Rows, mean: Approximation, density: _Density, weight: np.ndarray
) -> Rows:
    """Only the part of each column that the effects do not take up is changed: the rest
    is known through their prior, and not through single rows."""
    x = _beside_effects(mean)
    stretch = _stretch(x, weight, density, mean.across) - np.eye(x.shape[1])
    change = x @ stretch @ np.linalg.inv(mean.basis)
    offset = rows.offset - change @ mean.coefficients
    return rows._replace(matrix=rows.matrix + change, offset=offset)


def _beside_effects(mean: Approximation) -> np.ndarray:
    """How the predictor moves along the `basis`, if the effects follow."""
    system, cut = mean.system, mean.structure.early_size
    early = -np.linalg.solve(system.dense[:cut, :cut], system.dense[:cut, cut:])
    late = system.follow[:, cut:] + system.follow[:, :cut] @ early
    taken = [mean.structure.times(each) for each in np.vstack([early, late]).T]
    return mean.rows.matrix @ mean.basis + np.transpose(taken)


def _stretch(
    x: np.ndarray, weight: np.ndarray, density: _Density, across: AllReduce
) -> np.ndarray:
    """C. In a direction where H rests on fewer rows than usual, the sd gains the excess
    of H's squared relative error, as a t interval's would."""
    each, size = weight * density.variances, x.shape[1]
    score, slope = (across.total((x.T * w) @ x) for w in (each, each * density.shares))
    ridge = 1e-10 * np.trace(score) * np.eye(size)  # For columns that are dependent.
    ratios, axes = linalg.eigh(slope + ridge, score + ridge)
    squares = (unit := x @ axes / np.sqrt(ratios)) ** 2
    own = weight * (density.variances * density.shares) ** 2 * squares.sum(1)
    noise = 3 / (size + 2) * across.total((unit.T * own) @ unit)
    errors, ways = np.linalg.eigh(noise)
    noise = ways * (errors - USUAL_NOISE / density.near).clip(0) @ ways.T
    # Where H is the identity, the sandwich's root is 1 / √ratios.
    root = (np.eye(size) + noise) / np.sqrt(ratios)
    values, vectors = np.linalg.eigh(root @ root.T)
    scaled = axes / np.sqrt(ratios)
    return scaled @ (vectors / np.sqrt(values)) @ vectors.T @ np.linalg.inv(scaled)
