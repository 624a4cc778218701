"""Fit a sinh-arcsinh ruler to each direction, by least squares on z + force.

All directions take their steps together. SciPy's solver takes them one by one, and
importing it is half of a small fit's warm-up.
"""

import numpy as np

NEGLIGIBLE = 0.01
"""A direction with a smaller Fisher divergence counts as normal."""
MOST_BENT = 128
"""At most this many directions get a bent ruler."""
LOWEST, HIGHEST = np.array([[-20, -8, -2, 1], [20, 3, 2, 2.5]])
"""Of shift, log width, skew and tail. Beyond these a ruler could all but hide a side of
the target."""
MOST_STEPS, NUDGE = 20, 1e-6


def fit_rulers(along: np.ndarray, forces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's shift, log width, skew and tail, and the divergence left."""
    rulers = np.tile([0.0, 0.0, 0.0, 1.0], (along.shape[1], 1))
    left = np.mean((forces + along) ** 2, axis=0)
    active = np.argsort(-left)[:MOST_BENT]
    active, damping = active[left[active] > NEGLIGIBLE], np.full(len(left), 1e-4)
    for _ in range(MOST_STEPS):
        if not len(active):
            break
        points, before = (along.T[active], forces.T[active]), left[active]
        tried = _step(rulers[active], damping[active], points)
        after = np.mean(_misses(tried, *points) ** 2, axis=1)
        better = after < before
        rulers[active[better]], left[active[better]] = tried[better], after[better]
        damping[active] *= np.where(better, 0.2, 10)
        active = active[~(better & (after > 0.99 * before)) & (damping[active] < 10)]
    return rulers, left


def _step(
    rulers: np.ndarray, damping: np.ndarray, points: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    """One of Levenberg and Marquardt's, in the entries that no bound holds."""
    misses = _misses(rulers, *points)
    nudged = [_misses(rulers + NUDGE * each, *points) for each in np.eye(4)]
    jacobian = (np.stack(nudged, axis=1) - misses[:, None]) / NUDGE
    downhill = -(jacobian @ misses[..., None])
    free = np.where(downhill[..., 0] > 0, rulers < HIGHEST, rulers > LOWEST)[..., None]
    gram = (jacobian * free) @ jacobian.mT * free.mT
    gram += np.eye(4) * (damping[:, None, None] * gram + 1e-9)
    step = np.linalg.solve(gram, downhill * free)[..., 0]
    step /= np.maximum(1, np.abs(step).max(1, keepdims=True))
    return np.clip(rulers + step, LOWEST, HIGHEST)


def _misses(rulers: np.ndarray, along: np.ndarray, forces: np.ndarray) -> np.ndarray:
    shift, log_width, skew, tail = rulers.T[..., None]
    x = (along - shift) * np.exp(-log_width)
    z = np.sinh((np.arcsinh(x) - skew) / tail)
    cosh_x, cosh_z = np.sqrt(1 + x * x), np.sqrt(1 + z * z)
    stretch = tail * cosh_x / cosh_z
    bend = tail * x / (cosh_x * cosh_z) - z / cosh_z**2
    return forces * np.exp(log_width) * stretch + bend + z
