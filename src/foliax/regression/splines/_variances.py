"""How precise each row of a pilot fit is, judged from its residuals."""

import numpy as np

from foliax.regression.data import AllReduce

CAPS = 16
"""Tried for a row's precision. Weights that are off by a factor of two lose little."""


def log_sizes(
    residual: np.ndarray, counted: np.ndarray, across: AllReduce
) -> np.ndarray:
    """log(|residual| / median), within the sizes of the `counted` rows.

    The least 1% are raised, since a residual may be zero by chance or by overfitting.
    """
    sizes = across.joined(abs(residual[counted & (residual != 0)]))
    if not len(sizes):
        return np.zeros(len(residual))
    low, middle, high = np.quantile(sizes, [0.01, 0.5, 1])
    return np.log(abs(residual).clip(low, high) / middle)


def overdispersed(
    precision: np.ndarray, residual: np.ndarray, repeats: np.ndarray, across: AllReduce
) -> np.ndarray:
    """1 / (1 / precision + φ), for the φ under which the residuals are likeliest.

    A negative binomial's rate has such a variance, which no exposure brings below φ.
    So has any row, when φ stands for what the pilot fit cannot express. The likelihood
    is the normal one, with the scale profiled out.
    """
    counted = across.joined(precision[repeats > 0])
    floors = 1 / np.geomspace(10 * counted.max(), counted.min(), CAPS)
    squares, variance = repeats * residual**2, 1 / precision
    sums = [
        (squares @ (1 / v), repeats @ np.log(v)) for v in map(variance.__add__, floors)
    ]
    scale, logs = across.total(np.array(sums)).T
    deviance = across.total(repeats.sum()) * np.log(scale + 1e-300) + logs
    return 1 / (variance + floors[deviance.argmin()])
