"""Fit a mixture of normals to a density of a few dimensions, whatever its modes.

This is adaptive multiple importance sampling (Cornuet et al. 2012) along the tempered
path q₀^(1 − β) π^β, from a wide q₀. Each round raises β as far as all the points so far
allow, fits a mixture to them by weighted EM, and draws more points from it. A
narrow peak has next to no mass early on that path, so the peaks are found first, and
have components of their own throughout.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, softmax

from foliax.inference._peaks import LogDensity, find_peaks
from foliax.inference._problem import Problem
from foliax.samplers import NormalMixture, Selector, ThroughMixture

POINTS = 256
"""Of a round, and a quarter of those of the first, which must see every basin."""
MAX_ROUNDS = 40  # a backstop: an unfinished fit costs acceptance, never exactness
PATH_ESS, FINAL_ESS = 100, 1000
"""The effective points that let β rise, and that settle the last fit, for each two
dimensions: about 10 and 100 for each component."""
COMPONENTS = 8  # always so many, so that fits share compiled code
POWERS = 1, 0.4, 0.15
"""Components are fitted to these powers of the density. The posterior of a log sd has
ridges with exponential tails, in which a chain would stick for want of proposals."""
WIDER = 2.5
"""Copies of the middle ones have so many times their sds."""
SHARES = 0.68, 0.15, 0.08, 0.05, 0.03, 0.01
"""Of those three sets, the copies, the peaks, and q₀."""
EM_STEPS, EM_POINTS = 10, 1024  # few, since every round fits again


def through_mixture(problem: Problem, mixture: NormalMixture) -> Problem:
    """The problem with its leading coordinates taken from the mixture."""
    selector = Selector.of(np.asarray(mixture.shares))
    return replace(
        problem,
        target=ThroughMixture(problem.target, mixture, selector),
        dimension=problem.dimension + 1,
        dense=0,  # The mixture is wider than the target, so starts need be no wider.
        selector=selector,
    )


def fit_mixture(
    log_density: LogDensity, centre: np.ndarray, sds: np.ndarray
) -> NormalMixture:
    """A mixture of normals close to the density, from q₀ = N(`centre`, `sds`²)."""
    random, scale = np.random.default_rng(0), max(1, len(centre) / 2)
    wide = NormalMixture.of(np.ones(1), centre[None], np.diag(sds**2)[None])
    proposals, beta, x = [wide] * 4, 0.0, _draw(wide, 4 * POINTS, random)
    log_p, log_q = log_density(x), _log_q(wide, x) + np.log(4)
    mixture = peaks = find_peaks(log_density, x, log_p, POWERS[1])
    for _ in range(MAX_ROUNDS):
        new = _draw(mixture, POINTS, random)
        proposals.append(mixture)
        earlier = logsumexp([_log_q(each, new) for each in proposals], 0)
        log_q = np.append(np.logaddexp(log_q, _log_q(mixture, x)), earlier)
        x, log_p = np.vstack([x, new]), np.append(log_p, log_density(new))

        log_wide = _log_q(wide, x)
        rise = log_p - log_wide
        betas = np.geomspace(max(beta, 1e-12), 1, 64)
        sizes = _ess(softmax(log_wide - log_q + betas[:, None] * rise, 1))
        beta = betas[sizes >= min(PATH_ESS * scale, sizes[0])].max()
        weights = softmax(log_wide - log_q + np.outer(POWERS, beta * rise), 1)
        fitted = [_em(x, each, random) for each in weights]
        _, means, roots, inverses = fitted[1]
        wider = NormalMixture(fitted[1].shares, means, WIDER * roots, inverses / WIDER)
        parts = *fitted, wider, peaks, wide
        weighted = (
            p._replace(shares=s * p.shares) for p, s in zip(parts, SHARES, strict=True)
        )
        mixture = NormalMixture(*map(np.concatenate, zip(*weighted, strict=True)))
        if beta == 1 and _ess(weights).min() >= FINAL_ESS * scale:
            break
    return mixture


def _draw(
    mixture: NormalMixture, count: int, random: np.random.Generator
) -> np.ndarray:
    chosen = random.choice(len(mixture.shares), count, p=mixture.shares)
    noise = random.standard_normal((count, mixture.means.shape[1], 1))
    return np.asarray(mixture.means[chosen] + (mixture.roots[chosen] @ noise)[..., 0])


def _log_q(mixture: NormalMixture, x: np.ndarray) -> np.ndarray:
    return np.logaddexp.reduce(mixture.log_terms(x))


def _ess(weights: np.ndarray) -> np.ndarray:
    """Kish's effective sample size, 1 / Σw², of weights that sum to 1."""
    return 1 / (weights**2).sum(-1)


def _em(
    x: np.ndarray, weights: np.ndarray, random: np.random.Generator
) -> NormalMixture:
    """A mixture fitted by weighted EM, from seeds that k-means++ spreads out.

    Each covariance is shrunk towards the pooled one, as by two more effective points,
    so that none collapses on a single heavy point.
    """
    marks = (np.arange(EM_POINTS) + 0.5) / EM_POINTS  # Systematic resampling.
    kept, counts = np.unique(np.cumsum(weights).searchsorted(marks), return_counts=True)
    prior_weight = 2 / _ess(weights)
    x, weights = x[kept], counts / EM_POINTS
    sds = np.sqrt(weights @ (x - weights @ x) ** 2) + 1e-6
    distances = [np.full(len(x), 1e9)]
    for _ in range(COMPONENTS):
        chances = weights * np.min(distances, 0) + 1e-300
        seed = x[random.choice(len(x), p=chances / chances.sum())]
        distances.append((((x - seed) / sds) ** 2).sum(1))
    terms = -1e6 * np.array(distances[1:])

    def refit(terms: np.ndarray) -> NormalMixture:
        mass = softmax(terms, 0) * weights + 1e-12
        shares = mass.sum(1)
        means = mass @ x / shares[:, None]
        gaps = x - means[:, None]
        scatter = (gaps.mT * mass[:, None]) @ gaps
        pooled = scatter.sum(0) + np.diag(1e-6 * sds**2)
        total = shares[:, None, None] + prior_weight
        covariances = (scatter + prior_weight * pooled) / total
        return NormalMixture.of(shares + prior_weight / 4, means, covariances)

    for _ in range(EM_STEPS):
        terms = refit(terms).log_terms(x)
    return refit(terms)
