"""Learn a frame from warm-up draws and the forces at them.

Every estimate minimises the Fisher divergence from a standard normal, E|force + z|². It
is what Hamiltonian kicks must make up for, and where the target is normal a few draws
give it without noise.
"""

import numpy as np

from foliax.inference._rulers import MOST_BENT, NEGLIGIBLE, fit_rulers
from foliax.samplers import Frame

WORTH_A_SECOND_TRY = 0.5
"""With more divergence left, the previous directions are tried without turning them."""


def fit_frame(
    positions: np.ndarray, forces: np.ndarray, previous: Frame
) -> tuple[Frame, np.ndarray]:
    """A frame, and the divergence left along its directions, which come worst first."""
    dense = len(previous.skew)
    scale = geometric_scale(positions[:, dense:], forces[:, dense:])
    rest = positions[:, dense:].mean(0) + scale**2 * forces[:, dense:].mean(0)
    positions, forces = positions[:, :dense], forces[:, :dense]

    directions = conjugate_root(positions, forces, np.asarray(previous.directions))
    centre = positions.mean(0) + directions @ (forces.mean(0) @ directions)
    along = np.linalg.solve(directions, (positions - centre).T).T
    forces = forces @ directions
    rotation = _rotation(forces + along)
    rulers, left = fit_rulers(along @ rotation, forces @ rotation)
    if left.sum() > WORTH_A_SECOND_TRY:
        u, _, v = np.linalg.svd(np.linalg.solve(directions, previous.directions))
        unturned = fit_rulers(along @ u @ v, forces @ u @ v)
        if unturned[1].sum() < 0.9 * left.sum():
            rotation, (rulers, left) = u @ v, unturned
    directions = directions @ rotation
    order = np.argsort(-left)
    directions, (shift, log_width, skew, tail) = directions[:, order], rulers[order].T
    centre = np.concatenate([centre + directions @ shift, rest])
    return Frame(centre, directions * np.exp(log_width), skew, tail, scale), left[order]


def geometric_scale(positions: np.ndarray, forces: np.ndarray) -> np.ndarray:
    """The geometric mean of each coordinate's sd and its force's inverse sd."""
    return np.sqrt((positions.std(0) + 1e-9) / (forces.std(0) + 1e-9))


def conjugate_root(
    positions: np.ndarray, forces: np.ndarray, guess: np.ndarray
) -> np.ndarray:
    """Directions V with VVᵀ the geometric mean of cov(positions) and cov(forces)⁻¹.

    Both covariances are shrunk towards the directions `guess`, rescaled.
    """
    along, forces = np.linalg.solve(guess, positions.T).T, forces @ guess
    scale = geometric_scale(along, forces)

    def covariance(a: np.ndarray) -> np.ndarray:
        a = a - a.mean(0)
        return a.T @ a + 0.25 * len(scale) * np.diag(a.var(0) + 1e-9)

    root = np.linalg.cholesky(covariance(along / scale))
    values, vectors = np.linalg.eigh(root.T @ covariance(forces * scale) @ root)
    values = np.maximum(values, 1e-14 * values[-1])
    return (guess * scale) @ root @ vectors * values**-0.25


def _rotation(residuals: np.ndarray) -> np.ndarray:
    """Axes that gather what is not normal into few directions, one cause to each.

    The residual forces' principal axes do the first. A wall, as from a rare category,
    makes spikes along its own normal: the quartimax rotation finds those.
    """
    values, rotation = np.linalg.eigh(residuals.T @ residuals / len(residuals))
    count = min(int(np.sum(values > 5 * NEGLIGIBLE)), MOST_BENT)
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
