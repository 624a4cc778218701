"""A mixture of normals, fitted to weighted points by expectation-maximisation."""

import numpy as np

from foliax.samplers import NormalMixture

STEPS, POINTS = 10, 1024  # few, since callers fit again as they get more points


def fit_em(
    x: np.ndarray, weights: np.ndarray, components: int, random: np.random.Generator
) -> NormalMixture:
    """For `x` of (points, dimension), from seeds that k-means++ spreads out.

    Each covariance is shrunk towards the pooled one, as by two more effective points,
    so that none collapses on a single heavy point.
    """
    marks = (np.arange(POINTS) + 0.5) / POINTS  # Systematic resampling.
    kept, counts = np.unique(np.cumsum(weights).searchsorted(marks), return_counts=True)
    prior_weight = 2 * weights @ weights
    x, weights = np.ascontiguousarray(x[kept].T), counts / POINTS
    sds = np.sqrt((x - (x @ weights)[:, None]) ** 2 @ weights) + 1e-6
    distances, nearest = [], np.ones(len(weights))
    for uniform in random.random(components):
        chances = np.cumsum(weights * nearest + 1e-300)
        seed = x[:, chances.searchsorted(uniform * chances[-1]), None]
        distances.append(sds**-2 @ (x - seed) ** 2)
        nearest = np.min(distances, 0)

    def refit(terms: np.ndarray) -> NormalMixture:
        mass = np.exp((terms - terms.max(0)).clip(-50))
        mass = mass * (weights / mass.sum(0)) + 1e-12
        shares = mass.sum(1)
        means = mass @ x.T / shares[:, None]
        gaps = x - means[..., None]
        scatter = (gaps * mass[:, None]) @ gaps.mT
        pooled = scatter.sum(0) + np.diag(1e-6 * sds**2)
        total = shares[:, None, None] + prior_weight
        covariances = (scatter + prior_weight * pooled) / total
        return NormalMixture.of(shares + prior_weight / 4, means, covariances)

    mixture = refit(-1e6 * np.array(distances))
    for _ in range(STEPS):
        mixture = refit(mixture.log_terms(x.T))
    return mixture
