"""Learn a preconditioner from warm-up draws and the log density's gradients at them.

Every estimate minimises the Fisher divergence from a standard normal, E|g + z|², for
coordinates z and the gradient g in them. It is what leapfrog steps must make up for,
and where the target is normal a few draws give it without noise.
"""

import numpy as np

from foliax.inference._sinh_arcsinh import MAX_TRANSFORMED, NEGLIGIBLE, fit_sinh_arcsinh
from foliax.samplers import Frame

WORTH_A_SECOND_TRY = 0.5
"""With more divergence left, the rotation may have undone the previous directions' fit,
so they are tried as they were."""


def fit_preconditioner(
    positions: np.ndarray, gradients: np.ndarray, previous: Frame
) -> tuple[Frame, np.ndarray]:
    """A preconditioner, and the divergence left along its directions, worst first. The
    centre is E[x] + VVᵀE[g], which is exact for a normal of covariance VVᵀ."""
    dense = len(previous.skew)
    scale = geometric_scale(positions[:, dense:], gradients[:, dense:])
    rest = positions[:, dense:].mean(0) + scale**2 * gradients[:, dense:].mean(0)
    positions, gradients = positions[:, :dense], gradients[:, :dense]

    directions = conjugate_root(positions, gradients, np.asarray(previous.directions))
    centre = positions.mean(0) + directions @ (gradients.mean(0) @ directions)
    along = np.linalg.solve(directions, (positions - centre).T).T
    gradients = gradients @ directions
    rotation = _rotation(gradients + along)
    transforms, left = fit_sinh_arcsinh(along @ rotation, gradients @ rotation)
    if left.sum() > WORTH_A_SECOND_TRY:
        u, _, v = np.linalg.svd(np.linalg.solve(directions, previous.directions))
        unturned = fit_sinh_arcsinh(along @ u @ v, gradients @ u @ v)
        if unturned[1].sum() < 0.9 * left.sum():
            rotation, (transforms, left) = u @ v, unturned
    directions = directions @ rotation
    order = np.argsort(-left)
    directions = directions[:, order]
    shift, log_width, skew, tail = transforms[order].T
    centre = np.concatenate([centre + directions @ shift, rest])
    return Frame(centre, directions * np.exp(log_width), skew, tail, scale), left[order]


def geometric_scale(positions: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """√(sd(x) / sd(g)) for each coordinate, which leaves the least divergence."""
    return np.sqrt((positions.std(0) + 1e-9) / (gradients.std(0) + 1e-9))


def conjugate_root(
    positions: np.ndarray, gradients: np.ndarray, guess: np.ndarray
) -> np.ndarray:
    """Directions V with VVᵀ the geometric mean of cov(positions) and cov(gradients)⁻¹.

    Both covariances are shrunk towards the directions `guess`, rescaled.
    """
    along, gradients = np.linalg.solve(guess, positions.T).T, gradients @ guess
    scale = geometric_scale(along, gradients)

    def covariance(a: np.ndarray) -> np.ndarray:
        a = a - a.mean(0)
        return a.T @ a + 0.25 * len(scale) * np.diag(a.var(0) + 1e-9)

    root = np.linalg.cholesky(covariance(along / scale))
    values, vectors = np.linalg.eigh(root.T @ covariance(gradients * scale) @ root)
    values = np.maximum(values, 1e-14 * values[-1])
    return (guess * scale) @ root @ vectors * values**-0.25


def _rotation(residuals: np.ndarray) -> np.ndarray:
    """Axes that gather what is not normal into few directions, one cause to each.

    The principal axes of g + z do the first. A wall, as from a rare category,
    makes spikes along its own normal: the quartimax rotation finds those.
    """
    values, rotation = np.linalg.eigh(residuals.T @ residuals / len(residuals))
    count = min(int(np.sum(values > 5 * NEGLIGIBLE)), MAX_TRANSFORMED)
    if count > 1:
        spiky = residuals @ rotation[:, -count:]
        spiky /= np.linalg.norm(spiky, axis=1, keepdims=True) ** 0.5
        turn = np.eye(count)
        for _ in range(30):
            turned = spiky @ turn
            left, _, right = np.linalg.svd(spiky.T @ (turned * turned * turned))
            turn = left @ right
        rotation[:, -count:] = rotation[:, -count:] @ turn
    return rotation
