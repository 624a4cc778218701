"""The prior of one level's effects given those of all other levels, which is normal.

Leave-one-out integrates a row's own effects against it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from foliax.regression.blocks._windows import Occasions
from foliax.regression.terms._context import prefix_of
from foliax.regression.terms._correlations import ResidualProcess
from foliax.regression.terms._graph import Graph, diagonal
from foliax.regression.terms._series import Series
from foliax.regression.terms._term import Conditional, Lookup, Priors

type Precision = Sequence[tuple[Any, Any]]
"""Σ weight · matrix, over pairs of a weight for each draw and a sparse matrix."""

LOOSE = 30
"""A shift by 1/30 of a prior's scale changes its log density by a few hundredths, up
for some rows and down for others."""


def from_precision(effects: Lookup, parts: Precision, scale: np.ndarray) -> Conditional:
    """For effects b with the precision Σ⁻¹ ⊗ P, where `scale` is Σ.

    Level l lies (Pb)ₗ / Pₗₗ from its mean, and has the covariance Σ / Pₗₗ.
    """
    matrices = [(w, sparse.csr_array(m), m.diagonal()[:, None]) for w, m in parts]

    def conditional(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        total = sum(w * _times(m[levels], effects) for w, m, _ in matrices)
        own = np.sum([w * d[levels] for w, _, d in matrices], 0)[:, None]
        return total / own, scale / own[:, None]

    return conditional


def can_shift(priors: Priors, predictor: str, shift: np.ndarray) -> bool:
    """Whether the intercept's prior would hardly notice a `shift`.

    One of n effects that sum to zero can then move alone, while the intercept takes up
    1/n of the move.
    """
    prior = priors.get(f"{prefix_of(predictor)}Intercept")
    if prior is None or prior.restricts:
        return False
    return prior.flat or prior.arguments.get("sigma", 0) > LOOSE * shift.mean()


def in_time(series: Series, rho: Any) -> Precision:
    """Of an rw1 or an ar1 whose sd is 1."""
    path = series.path
    if series.kind == "rw1":
        return [(1.0, path.laplacian)]
    inner, scale = diagonal(path.degrees - 1), 1 / (1 - rho**2)
    neighbours = diagonal(path.degrees) - path.laplacian
    unit = diagonal(np.ones(series.size))
    return (scale, unit), (scale * rho**2, inner), (-scale * rho, neighbours)


def in_space(graph: Graph, rho: np.ndarray) -> Precision:
    """Of a CAR whose sd is 1, which is the intrinsic one if ρ is 1."""
    islands = np.ones_like(rho), diagonal(graph.degrees == 0)
    return (rho, graph.laplacian), (1 - rho, diagonal(graph.degrees)), islands


def of_bym2(
    graph: Graph, whole: Lookup, part: Lookup, *, sd: np.ndarray, rho: np.ndarray
) -> Conditional:
    """Of the `whole` effect u + v, whose spatial `part` is u.

    Let area i's whole effect grow by τ, while u grows by αg and v by τeᵢ − αg, for g
    the centred eᵢ. No other area's whole effect changes, and u still sums to zero. The
    prior is normal in (α, τ), and α is integrated out.
    """
    linked, counts = graph.degrees > 0, np.bincount(graph.components)
    sizes = graph.sizes(graph.variances(), apart=True)
    matrix = diagonal(sizes**2) @ (graph.laplacian + diagonal(~linked))
    spatial = from_precision(part, [(1.0, matrix)], rho * sd**2)
    shares = linked / counts[graph.components]
    members = sparse.csr_array((shares, (graph.components, np.arange(graph.size))))
    means, p = _times(members, whole)[:, 0], 1 / ((1 - rho) * sd**2)

    def conditional(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (u, variance), v = spatial(levels), whole(levels) - part(levels)
        u, a, v = u[:, 0], 1 / variance[:, 0, 0], v[:, 0]
        pg = p * (1 - shares[levels, None])
        slope = a * u - p * (v - means[graph.components[levels]])
        precision = p - pg**2 / (a + pg)
        deviation = (p * v + pg * slope / (a + pg)) / precision
        return deviation[:, None], 1 / precision[:, None, None]

    return conditional


def of_residuals(
    effects: Lookup, every: Occasions, process: ResidualProcess, sd: np.ndarray
) -> Conditional:
    """Each latent residual given the others of its window."""
    sides = (side(every, process.memory) for side in (every.before, every.after))
    index = np.vstack([np.arange(len(every.time)), *sides])

    def conditional(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        at = index[:, levels]
        windows, weights = process.weights(every.times(at))
        used, own = np.unique(at[at >= 0]), weights[0, windows.pattern]
        total = windows.combine(weights, effects(used)[:, 0], used.searchsorted(at))
        return (total / own)[:, None], (sd / own)[:, None, None] ** 2

    return conditional


def _times(matrix: Any, effects: Lookup) -> np.ndarray:
    """The product, for which only the levels that it needs are looked up."""
    used = np.unique(matrix.indices)
    values = effects(used)
    flat = values.reshape(len(used), values.shape[1] * values.shape[2])
    return (matrix[:, used] @ flat).reshape(-1, *values.shape[1:])
