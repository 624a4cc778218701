"""A convex generator for a regression, for the orthogonal samplers.

It is minus the log-likelihood with the hyperparameters held at their reference, plus a
quadratic for the priors. With normal priors and no hyperparameters that is −log π, the
thesis's posterior geometry. The sampler is exact whatever the generator.
"""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from foliax.geometry import GeneralizedLinear, Generator, Quadratic, ScalarFamily
from foliax.inference import Problem
from foliax.inference.thesis._named import Start, check_size
from foliax.regression._families import (
    Binomial,
    Family,
    Gamma,
    NegativeBinomial,
    Poisson,
)
from foliax.samplers import Approximation, Method

CURVED = (Binomial, Poisson, NegativeBinomial, Gamma)
"""Concave in the linear predictor, but not quadratic. Other families get planes."""
LEAST_PRIOR_SHARE = 1e-4
"""Of the curvature, so that flat priors too leave the generator strongly convex."""


def start_of(method: Method, problem: Problem) -> Start:
    """In the chart's coordinates the first approximation is the standard normal."""
    check_size(method, problem)
    standard = Approximation(np.zeros(problem.dimension), np.eye(problem.dimension))
    if not method.is_orthogonal or method.generator is not None:
        return Start(problem, standard)
    return Start(problem, standard, posterior_generator(problem))


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class _Loss(ScalarFamily):
    """Each row's negative log-likelihood, given its predictor's distance from `base`."""

    family: Family = field(metadata={"static": True})
    base: Array
    response: Array
    auxiliary: Array

    def cumulants(self, natural: Array) -> Array:
        return -self.family.kernel(self.response, self.base + natural, self.auxiliary)

    def log_bases(self, outcome: Array) -> Array:
        return jnp.zeros_like(outcome)


def posterior_generator(problem: Problem) -> Generator:
    """Its minimum is at the origin, where its metric is about the identity."""
    posterior: Any = problem.target
    if not isinstance(posterior.family, CURVED):
        return Quadratic(1.0)
    likelihood, (_, gradient, metric) = _likelihood(posterior, problem.dimension)
    shares, axes = np.linalg.eigh(metric)
    prior = axes * np.maximum(1 - shares, LEAST_PRIOR_SHARE) @ axes.T
    return likelihood + Quadratic(prior, gradient)


@jax.jit(static_argnames="dimension")
def _likelihood(posterior: Any, dimension: int) -> tuple[Generator, Any]:
    """The likelihood's part of the generator, and its expansion at the origin."""
    # The predictor is affine in all but the hyperparameters, which come first.
    moves = jnp.diag(jnp.arange(dimension) >= len(posterior.chart.root)).astype(float)
    parameters = posterior.chart.place(jnp.pad(moves, ((0, 0), (1, 0))))[0]
    tiles = posterior.tiles
    predictors = jax.lax.map(lambda tile: posterior.predictor(parameters, tile), tiles)
    base, moved = jnp.split(predictors.reshape(-1, dimension + 1), [1], axis=1)
    statistic, auxiliary = tiles.statistic.ravel(), parameters.auxiliary[:, 0]
    loss = _Loss(posterior.family, base[:, 0], statistic, auxiliary)
    likelihood = GeneralizedLinear(loss, moved - base, tiles.weight.ravel())
    return likelihood, likelihood.expand(jnp.zeros(dimension))
