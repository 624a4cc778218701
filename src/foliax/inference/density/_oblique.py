"""Find a funnel whose scale depends on a combination of parameters, s = w · x.

A reflection then makes that direction an axis, on which a tall flow can condition.
"""

import numpy as np

from foliax.inference.density._affine import settle
from foliax.inference.density._layer import fit_layer
from foliax.inference.density._tall import Points, encode, slopes
from foliax.samplers import Affine, TallFlow

MIN_SPREAD = 0.5
"""The least sd, along the direction, of the log of a squared gradient: the rest's scale
then varies by a factor of e between the ends of a 95% interval."""
STEPS = 30  # a backstop: the search ends once a step gains under 10%


def scale_direction(positions: np.ndarray, gradients: np.ndarray) -> np.ndarray | None:
    """A first guess at w. Where the rest have sd σ(s), |g|² goes as σ⁻², so its
    logarithm is regressed on the position."""
    affine = settle(positions, gradients)
    z, g = affine.whiten(positions, gradients)
    scales = -np.log(np.vecdot(g, g) + 1e-300)
    scales -= scales.mean()
    # Points far out in the mouth would otherwise set the fit.
    weights = 1 / np.sqrt(np.vecdot(z, z) + np.median(np.vecdot(z, z)))
    terms = np.column_stack([np.ones(len(z)), z])
    w = np.linalg.lstsq(terms * weights[:, None], scales * weights)[0]
    if not np.std(terms @ w) > MIN_SPREAD:
        return None
    return np.linalg.solve(affine.root.T, w[1:])


def find_reflection(points: Points, w: np.ndarray) -> tuple[Affine, TallFlow]:
    """Improve w by turns with a layer that conditions on it. Returns the map from the
    reflected coordinates, and the layer in those."""
    best, least = None, np.inf
    for _ in range(STEPS):
        reflection, axis = _reflection(points[0], w)
        turned = reflection.whiten(*points)
        layer = fit_layer(*turned, [axis])
        z, g = encode(layer, *turned)
        left = np.mean(np.log1p(np.square(z + g)[:, 1:].sum(1)))
        gain = least / left
        if best is None or gain > 1:
            best, least = (reflection, layer), left
        if not gain > 1.1 or left < 1e-6:
            break
        w = np.linalg.solve(reflection.root.T, _better(layer, *turned))
    assert best is not None
    return best


def _reflection(positions: np.ndarray, w: np.ndarray) -> tuple[Affine, int]:
    """Householder's, of the standardised positions, and the axis that it takes w to."""
    scale = positions.std(0) + 1e-300
    normal = w * scale / np.linalg.norm(w * scale)
    axis = int(np.abs(normal).argmax())
    normal[axis] += np.sign(normal[axis])
    normal /= np.linalg.norm(normal)
    return Affine(positions.mean(0), scale, normal[:, None], -np.ones(1)), axis


def _better(
    layer: TallFlow, positions: np.ndarray, gradients: np.ndarray
) -> np.ndarray:
    """A Gauss-Newton step to s + δ · u, for the rest's residuals u = y − μ(s).

    The misfit rⱼ = zⱼ + σⱼ fⱼ, with f the gradient in u and h that in s at fixed u, has
    ∂rⱼ/∂δₖ = (σⱼfⱼ − zⱼ) (log σⱼ)′ uₖ − σⱼ h [j = k]. Points that fit badly count less.
    """
    first = np.argsort(layer.order)
    coordinates, pulled = encode(layer, positions, gradients)
    s, z, g = coordinates[:, :1], coordinates[:, 1:], pulled[:, 1:]
    rise, growth = slopes(layer, s, given := layer.given(s))
    sd, misfit = np.exp(given[1]), z + g
    h = pulled[:, 0] - np.sum(growth[0] * (g * z + 1), axis=1)
    u, a, b = z * sd, (g - z) * growth[0], -sd * h[:, None]
    squares = np.vecdot(misfit, misfit)
    weights = 1 / (squares + np.median(squares) + 1e-300)[:, None]
    cross = (weights * a * b).T @ u
    gram = (weights * np.vecdot(a, a)[:, None] * u).T @ u + cross + cross.T
    gram += np.diag(np.sum(weights * b * b, axis=0))
    right = np.sum(weights * (np.vecdot(a, misfit)[:, None] * u + b * misfit), axis=0)
    step = -np.linalg.lstsq(gram, right)[0]
    lead = 1 - np.median(rise[0] @ step)
    if layer.mixing is not None:
        step = np.linalg.solve(layer.mixing, step)
    w = np.empty(len(first))
    w[first] = np.r_[lead, step]
    return w / layer.scale
