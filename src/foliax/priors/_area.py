"""The area under a user's own density of one number, whatever its place and scale."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

LOGS = np.arange(-90, 90, 0.004)
"""Of the distances from the peak at which it is read. A jump in the density then costs
under 0.2%, and a t with half a degree of freedom is covered."""
ROUNDS = 5
"""Each brings the peak 500 times nearer, so these reach float64's precision."""
TOLERANCE = 0.005
"""Of the logarithm, between the sums over every point and every other one."""


@np.errstate(all="ignore")
def log_area(
    log_density: Callable[[np.ndarray], np.ndarray],
    lower: float,
    upper: float,
    near: float,
) -> float:
    """log ∫ exp(`log_density`), or NaN if that does not settle. The trapezoid rule runs
    from the peak to each end, in steps that shrink towards both. The search for the
    peak starts `near` some point."""

    def about(peak: float) -> tuple[float, np.ndarray]:
        """The highest point, and the logarithms of the rule's terms."""
        sides = [_side(peak, end) for end in (lower, upper)]
        x, log_steps = map(np.array, zip(*sides, strict=True))
        heights = np.array(log_density(x.ravel()), float).reshape(x.shape)
        heights[np.isnan(heights) | (x <= lower) | (x >= upper)] = -np.inf
        return x.flat[heights.argmax()], heights + log_steps + np.log(LOGS[1] - LOGS[0])

    peak, terms = about(float(np.clip(near, lower, upper)))
    for _ in range(ROUNDS):
        peak, terms = about(peak)
    whole = float(np.logaddexp.reduce(terms, None))
    coarse = np.logaddexp.reduce(terms[:, ::2], None) + math.log(2)
    settled = abs(whole - coarse) < TOLERANCE and terms[:, [0, -1]].max() < whole - 15
    return whole if settled else math.nan


def _side(peak: float, end: float) -> tuple[np.ndarray, np.ndarray]:
    """Points from the one to the other, and the log of their slope in `LOGS`."""
    if math.isinf(end):
        return peak + np.copysign(np.exp(LOGS), end), LOGS
    gone, left = special.expit(LOGS), special.expit(-LOGS)
    return left * peak + gone * end, np.log(abs(end - peak) * gone * left)
