"""Fit x = shift + width · sinh(tail · asinh(z) + skew) along each direction.

It is least squares on z + ∂ log p(z) / ∂z, which is zero if z is standard normal. All
directions take their steps together. SciPy's solver takes them one by one, and
importing it is half of a small fit's warm-up.
"""

import numpy as np

NEGLIGIBLE = 0.01
"""A smaller Fisher divergence, like that of an sd 5% off, counts as normal."""
MAX_TRANSFORMED = 128
"""Only so many directions, the least normal, are fitted, which bounds the cost."""
LOWEST, HIGHEST = np.array([[-20, -8, -2, 1], [20, 3, 2, 2.5]])
"""Of shift, log width, skew and tail. Beyond these a transform could all but hide a
side of the target."""
MAX_STEPS = 20  # a backstop: a fit ends once a step gains under 1%
DIFFERENCE = 1e-6  # for the Jacobian: far above rounding, and far below any bend


def fit_sinh_arcsinh(
    along: np.ndarray, gradients: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's shift, log width, skew and tail, and the divergence left."""
    transforms = np.tile([0.0, 0.0, 0.0, 1.0], (along.shape[1], 1))
    left = np.mean((gradients + along) ** 2, axis=0)
    active = np.argsort(-left)[:MAX_TRANSFORMED]
    active, damping = active[left[active] > NEGLIGIBLE], np.full(len(left), 1e-4)
    for _ in range(MAX_STEPS):
        if not len(active):
            break
        points, before = (along.T[active], gradients.T[active]), left[active]
        tried = _step(transforms[active], damping[active], points)
        after = np.mean(_residuals(tried, *points) ** 2, axis=1)
        better = after < before
        transforms[active[better]], left[active[better]] = tried[better], after[better]
        damping[active] *= np.where(better, 0.2, 10)
        active = active[~(better & (after > 0.99 * before)) & (damping[active] < 10)]
    return transforms, left


def _step(
    transforms: np.ndarray, damping: np.ndarray, points: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    """A Levenberg-Marquardt step, in the entries that no bound holds."""
    residuals = _residuals(transforms, *points)
    nudged = [_residuals(transforms + DIFFERENCE * each, *points) for each in np.eye(4)]
    jacobian = (np.stack(nudged, axis=1) - residuals[:, None]) / DIFFERENCE
    downhill = -(jacobian @ residuals[..., None])
    free = np.where(downhill[..., 0] > 0, transforms < HIGHEST, transforms > LOWEST)[
        ..., None
    ]
    gram = (jacobian * free) @ jacobian.mT * free.mT
    gram += np.eye(4) * (damping[:, None, None] * gram + 1e-9)
    step = np.linalg.solve(gram, downhill * free)[..., 0]
    step /= np.maximum(1, np.abs(step).max(1, keepdims=True))
    return np.clip(transforms + step, LOWEST, HIGHEST)


def _residuals(
    transforms: np.ndarray, along: np.ndarray, gradients: np.ndarray
) -> np.ndarray:
    """z + g · dx/dz + d log(dx/dz) / dz, at each point x with gradient g."""
    shift, log_width, skew, tail = transforms.T[..., None]
    x = (along - shift) * np.exp(-log_width)
    z = np.sinh((np.arcsinh(x) - skew) / tail)
    cosh_x, cosh_z = np.sqrt(1 + x * x), np.sqrt(1 + z * z)
    stretch = tail * cosh_x / cosh_z
    bend = tail * x / (cosh_x * cosh_z) - z / cosh_z**2
    return gradients * np.exp(log_width) * stretch + bend + z
