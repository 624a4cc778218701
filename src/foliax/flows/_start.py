"""Where the default flow starts: from a Gaussian, or from a mixture of normals.

A mixture follows clusters, and spread that changes from place to place, with fewer rows
than a network needs. But it cuts a smooth surface into flat pieces, and training does
not mend the seams. Held-out rows decide which the table has.
"""

import itertools
from operator import itemgetter

import numpy as np

from foliax.flows._clusters import Clusters, grow
from foliax.flows._gaussian import Gaussian, gaussians, principal_components

MAX_CLUSTERED = 128  # columns; a mixture costs their square for each row and component
MIN_HELD_OUT = 20  # fewer rows cannot judge a mixture
HEAT = 4  # levels of a mixture, so 8 components, on which the columns' maps compete
FEATURES = (
    200  # enough to follow a surface of a few dimensions, at a small share of the cost
)


def best_start(
    x: np.ndarray, weights: np.ndarray, split: int, *, clustered: bool
) -> tuple[Gaussian, Clusters | None]:
    """A map of the columns and, if it serves, a mixture for the whitened rows.

    The rows before `split` are fitted, and the rest are held out.
    """
    starts = gaussians(x, weights, split)
    if not clustered or x.shape[1] > MAX_CLUSTERED or len(x) - split < MIN_HELD_OUT:
        return max(starts, key=lambda start: start.score(weights)), None

    def held(terms: np.ndarray) -> float:
        return float(np.average(terms, weights=weights[split:]))

    mixtures, surfaces = [], []
    for start in starts:
        levels = grow(start.white, weights, split, start.loadings.T)
        *_, clusters = itertools.islice(levels, HEAT)
        log_det = start.log_det - np.log(start.variances).sum() / 2
        terms = clusters.log_density + log_det
        # Held-out rows are few, and the others' terms optimistic: each set counts half.
        fitted = np.average(terms[:split], weights=weights[:split]) - start.optimism
        mixtures.append(
            (fitted + held(terms[split:]), start, log_det, clusters, levels)
        )
        if start.latent_dim < x.shape[1]:
            smooth = _surface(start, clusters, weights, split)
            surfaces.append((held(smooth + log_det[split:]), start))
    _, start, log_det, clusters, levels = max(mixtures, key=itemgetter(0))
    *_, clusters = clusters, *levels
    score, smoothest = max(surfaces, key=itemgetter(0), default=(-np.inf, start))
    if score > held((clusters.log_density + log_det)[split:]):
        return smoothest, None
    return start, clusters if len(clusters.weights) > 1 else None


def _surface(
    start: Gaussian, clusters: Clusters, weights: np.ndarray, split: int
) -> np.ndarray:
    """The held-out rows' log densities under a quick stand-in for a tall flow.

    The first components follow the mixture's margin, in place of the couplings. The
    others are regressed on random features of those, in place of the network.
    """
    z, d = start.white, start.latent_dim
    rng, sd = np.random.default_rng(0), start.variances[:d] ** 0.5
    slopes = rng.normal(size=(d, FEATURES)) * sd[:, None] / np.linalg.norm(sd)
    features = np.tanh(z[:, :d] @ slopes + rng.normal(size=FEATURES))
    weighted = features[:split].T * weights[:split] / weights.mean()
    inverse = np.linalg.inv(weighted @ features[:split] + 0.01 * np.eye(FEATURES))
    errors = z[:, d:] - features @ (inverse @ (weighted @ z[:split, d:]))
    directions, variances = principal_components(errors, weights, split)
    squares = (errors[split:] @ directions) ** 2 / variances
    smooth = -(squares + np.log(variances)).sum(1) / 2

    def log_term(weight: float, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        whiten = np.linalg.inv(np.linalg.cholesky(covariance[:d, :d]))
        squares = ((z[split:, :d] - mean[:d]) @ whiten.T) ** 2
        return np.log(weight) + (np.log(whiten.diagonal()) - squares / 2).sum(1)

    parts = clusters.weights, clusters.means, clusters.covariances
    return smooth + np.logaddexp.reduce(list(map(log_term, *parts)))
