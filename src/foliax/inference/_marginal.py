"""Fit a mixture of normals to a density of a few dimensions, whatever its modes.

This is adaptive multiple importance sampling (Cornuet et al. 2012) along the tempered
path q₀^(1 − β) π^β, from a wide q₀. Each round raises β as far as all the points so far
allow, fits a mixture to them by weighted EM, and draws more points from it. A
narrow peak has next to no mass early on that path, so the peaks are found first, and
have components of their own throughout.
"""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from foliax.inference._em import fit_em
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


def through_mixture(problem: Problem, mixture: NormalMixture) -> Problem:
    """The problem with its leading coordinates taken from the mixture."""
    selector = Selector.of(np.asarray(mixture.shares))
    return replace(
        problem,
        target=ThroughMixture(problem.target, mixture, selector),
        dimension=problem.dimension + 1,
        hyperparameters=0,
        dense=0,  # The mixture is wider than the target, so starts need be no wider.
        selector=selector,
    )


def fit_mixture(
    log_density: LogDensity, centre: np.ndarray, sds: np.ndarray
) -> NormalMixture:
    """A mixture of normals close to the density, from q₀ = N(`centre`, `sds`²)."""
    random, scale = np.random.default_rng(0), max(1, len(centre) / 2)
    wide = NormalMixture.of(np.ones(1), centre[None], np.diag(sds**2)[None])
    proposals, beta, x = [wide] * 4, 0.0, wide.draw(random, 4 * POINTS)
    log_p, log_q = log_density(x), wide.log_density(x) + np.log(4)
    mixture = peaks = find_peaks(log_density, x, log_p, POWERS[1])
    for _ in range(MAX_ROUNDS):
        new = mixture.draw(random, POINTS)
        proposals.append(mixture)
        earlier = NormalMixture.join(proposals, [1] * len(proposals)).log_density(new)
        earlier += np.log(len(proposals))
        log_q = np.append(np.logaddexp(log_q, mixture.log_density(x)), earlier)
        x, log_p = np.vstack([x, new]), np.append(log_p, log_density(new))

        log_wide = wide.log_density(x)
        rise = log_p - log_wide
        betas = np.geomspace(max(beta, 1e-12), 1, 64)
        sizes = _ess(softmax(log_wide - log_q + betas[:, None] * rise, 1))
        beta = betas[sizes >= min(PATH_ESS * scale, sizes[0])].max()
        weights = softmax(log_wide - log_q + np.outer(POWERS, beta * rise), 1)
        fitted = [fit_em(x, each, COMPONENTS, random) for each in weights]
        parts = *fitted, fitted[1].widened(WIDER), peaks, wide
        mixture = NormalMixture.join(parts, SHARES)
        if beta == 1 and _ess(weights).min() >= FINAL_ESS * scale:
            break
    return mixture


def _ess(weights: np.ndarray) -> np.ndarray:
    """Kish's effective sample size, 1 / Σw², of weights that sum to 1."""
    return 1 / (weights**2).sum(-1)
