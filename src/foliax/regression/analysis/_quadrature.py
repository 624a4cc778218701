"""Many integrals over the line at once, each of a standard normal times a likelihood.

The rule is the trapezoidal one in x, where t = peak + a · width · sinh(x / a). Its
error falls exponentially in the number of nodes, which are dense at the peak and yet
reach across the prior. Halving the step keeps the old nodes, and shows the error.
"""

from collections.abc import Callable

import numpy as np

type LogLikelihood = Callable[[np.ndarray], np.ndarray]

STRETCH = 1.5
"""a: the nodes are about evenly spaced within so many widths of the peak."""
PRIOR_REACH, MIN_REACH, MAX_REACH = 5.0, 6.0, 200.0
"""Nodes go so many prior sds out, but between these numbers of widths."""
INTERVALS, HALVINGS = 12, 3
"""25 nodes serve a peak that is nearly normal, and 97 one that ends in a cliff."""
TOLERANCE = 0.02
"""Of the mean change that halving makes to the logarithms. The error is then about the
square of that. A single draw that changes five times as much also asks for more."""
MAX_STEPS = 30  # A Poisson's log mean falls by 1 in each of Newton's steps.


@np.errstate(all="ignore")
def log_integral(log_likelihood: LogLikelihood, start: np.ndarray) -> np.ndarray:
    """log ∫ N(t | 0, 1) exp(log_likelihood(t)) dt, for arrays of (row, draw).

    A row in which the rule has not converged is NaN.
    """

    def log_density(t: np.ndarray) -> np.ndarray:
        return np.fmax(log_likelihood(t) - t * t / 2, -np.inf)

    peak, height, width = _peak(log_density, start)
    reach = np.clip((PRIOR_REACH + abs(peak)) / width, MIN_REACH, MAX_REACH)
    end = np.arcsinh(reach / STRETCH)

    def total(nodes: np.ndarray) -> np.ndarray:
        found = np.zeros(start.shape)
        for node in nodes:
            up = np.exp(node * end)
            sinh = (up - 1 / up) / 2
            t = peak + STRETCH * width * sinh
            found += np.exp(log_density(t) - height) * (up - sinh)
        return found

    count, settled = INTERVALS, np.zeros(len(start), bool)
    found = total(np.linspace(-1, 1, count + 1))
    for _ in range(HALVINGS):
        between = total((2 * np.arange(count) + 1) / count - 1)
        change = abs(between - found) / (between + found)
        found, count = found + between, 2 * count
        settled = change.mean(1) < TOLERANCE
        if settled.all() and change.max() < 5 * TOLERANCE:
            break
    found[~settled] = np.nan
    return height + np.log(found * STRETCH * width * end * np.sqrt(2 / np.pi) / count)


def _peak(log_density: LogLikelihood, at: np.ndarray) -> tuple[np.ndarray, ...]:
    """Its place, height and width, by Newton's steps within a trust region.

    Differences span the width, so a kink does no harm.
    """
    height, width, limit = log_density(at), np.full(at.shape, 0.02), 4.0
    for _ in range(MAX_STEPS):
        h = width / 2
        below, above = log_density(at - h) - height, log_density(at + h) - height
        curvature = np.maximum(-(below + above) / h**2, 1)
        width = np.where(np.isfinite(curvature), curvature**-0.5, h / 2)
        step = np.nan_to_num((above - below) / (2 * h) * width**2).clip(-limit, limit)
        tried = log_density(at + step)
        better, level = tried > height, ~(tried > height + 0.5)
        at, height = at + step * better, np.maximum(tried, height)
        limit = np.where(better, 2 * limit, abs(step) / 3)
        if (level & (abs(step) < width) & (width > h / 2)).all():
            break
    return at, height, width
