"""Coefficients at which a regression of angles has other peaks.

A steep slope winds the mean round the circle, so the likelihood in it is a periodogram.
Its height grows with the length R of the residuals' mean, as unit vectors.
"""

import math

import numpy as np

from foliax.regression.posterior._approximation import Approximation

MAX_ROWS, MAX_FITS = 400, 4
"""Those rows show any peak that matters, since more rows leave only the highest."""
STARTS, STEPS = 64, 12
SWEEPS = np.arange(-8, 8.1, 0.5)
"""The radians that one sd of a column may add. A peak is about 1 wide."""
LOWER = 12.0
"""A peak whose log height is so far below another's holds no mass."""


def turning_fits(mean: Approximation) -> list[np.ndarray]:
    """Changes to the coefficients. They climb from random starts, and from the best
    slope of each column alone."""
    data, across = mean.expander.likelihoods[mean.submodel.slots[0][0]], mean.across
    if not data.observation.family.circular or len(mean.submodel.slots) > 1:
        return []
    own, random = np.random.default_rng(0).spawn(2)
    some = own.choice(len(data.weight), min(len(data.weight), MAX_ROWS), replace=False)
    x, eta, weight = (
        across.joined(a[some]) for a in (mean.rows.matrix, mean.eta, data.weight)
    )
    count, weight = across.total(data.weight.sum()), weight / weight.sum()
    sds = np.sqrt(weight @ (x - weight @ x) ** 2)
    units = np.diag(np.divide(1, sds, np.zeros(len(sds)), where=sds > 1e-9 * abs(x[0])))
    solver = np.linalg.pinv(np.sqrt(weight[:, None]) * x) * np.sqrt(weight)

    def resultant(changes: np.ndarray) -> np.ndarray:
        return weight @ np.exp(1j * (eta[:, None] + x @ changes))

    alone = (np.outer(unit, SWEEPS) for unit in units[:STARTS] if unit.any())
    best = [each[:, abs(resultant(each)).argmax()] for each in alone]
    noise = random.normal(size=(len(sds), STARTS)) * np.geomspace(0.5, 3, STARTS)
    changes = np.column_stack([0 * sds, *best, units @ noise / len(sds) ** 0.5])
    changes -= np.outer(solver.sum(1), np.angle(resultant(changes)))
    for _ in range(STEPS):
        angles = (eta[:, None] + x @ changes).astype(np.float32)
        length = weight @ np.cos(angles)
        changes -= solver @ np.sin(angles) / np.maximum(length, 0.3)

    # A column of whole numbers gives the same fit a turn further on. The prior decides.
    whole = np.all(x == np.round(x), axis=0)[:, None]
    for _ in range(2):  # The intercept's prior applies with the other columns centred.
        values = mean.prior.values(mean.coefficients[:, None] + changes)
        changes -= (
            whole
            * math.tau
            * np.round((values - mean.prior.centres[:, None]) / math.tau)
        )
    length = np.real(resultant(changes)).clip(0, 1 - 1e-12)
    steps = np.linalg.solve(mean.basis, changes)
    heights = -count / 2 * np.log1p(-(length**2)) * (2 - length)
    heights += (
        mean.prior_gradient @ steps
        - (steps * (mean.prior_precision @ steps)).sum(0) / 2
    )
    kept = [0]
    for i in np.argsort(-heights):
        apart = weight @ (1 - np.cos(x @ (changes[:, kept] - changes[:, [i]])))
        high = heights[i] > heights.max() - LOWER
        if high and len(kept) <= MAX_FITS and apart.min() > 0.05:
            kept.append(i)
    return list(changes.T[kept[1:]])
