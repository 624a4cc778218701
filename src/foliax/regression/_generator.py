"""A convex generator for a regression, for the orthogonal samplers.

It is minus the log-likelihood with the hyperparameters held at their reference, plus a
quadratic for the priors. With normal priors and no hyperparameters that is −log π, the
thesis's posterior geometry. The sampler is exact whatever the generator.
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from foliax._compiled import jit
from foliax._pytrees import pytree, static
from foliax.errors import InputError
from foliax.geometry import GeneralizedLinear, Generator, Quadratic, ScalarFamily
from foliax.geometry._generator import Sum
from foliax.inference import Problem
from foliax.inference.thesis import Start, check_size
from foliax.regression.families import ObservationModel
from foliax.regression.posterior._reparameterisation import Reparameterisation
from foliax.regression.posterior._target import predictor
from foliax.samplers import Approximation, Method

MIN_PRIOR_SHARE = 1e-4
"""Of the curvature, so that flat priors too leave the generator strongly convex."""
COLUMN_WORK = 0.08
"""The metric is a matrix product here: 25 columns were measured at two gradients."""


def start_of(method: Method, problem: Problem) -> Start:
    """In these coordinates the first approximation is the standard normal."""
    check_size(method, problem)
    standard = Approximation(np.zeros(problem.dimension), np.eye(problem.dimension))
    if method.is_orthogonal and method.generator is None:
        method = replace(method, generator=posterior_generator(problem))
        return Start(problem, method, standard, COLUMN_WORK)
    return Start(problem, method, standard)


@pytree
class _Loss(ScalarFamily):
    """Each row's negative log-likelihood, at a distance from the predictor `base`."""

    observation: ObservationModel = static()
    base: Array
    response: Array
    auxiliary: Array

    def cumulants(self, natural: Array) -> Array:
        eta = self.base + natural
        return -self.observation.kernel((self.response,), [eta], self.auxiliary)

    def log_bases(self, outcome: Array) -> Array:
        return jnp.zeros_like(outcome)


@pytree
class _Unbounded(Sum):
    """A sum whose domain is the whole space, which takes no pass over the rows to
    see."""

    def contains(self, point: ArrayLike) -> Array:
        return jnp.isfinite(point).all()


def posterior_generator(problem: Problem) -> Generator:
    if problem.selector is not None:
        return Quadratic(1.0)
    posterior: Any = problem.target
    (rows, *others), (own, *_) = posterior.likelihoods, posterior.prior.maps
    curved = (
        rows.observation.family.log_concave and rows.observation.plain and not others
    )
    if rows.mesh is not None or rows.turns is not None:
        raise InputError(
            "The orthogonal methods need a copy of all rows on one device, which these "
            "are too many or too spread out for. Use method='auto'."
        )
    plain = isinstance(own, Reparameterisation) and not own.basis_size
    if not (curved and plain) or any(local for *_, local in own.hyperparameters.sizes):
        return Quadratic(1.0)  # The leaves are planes.
    # Given the hyperparameters, which come first, the predictor is affine in the rest.
    free = np.arange(problem.dimension) >= len(own.root)
    probes = np.column_stack([np.zeros(problem.dimension), np.diag(free)])
    likelihood, gradients = jax.device_get(_probe(posterior, probes))
    gradients = gradients * free[:, None]
    secant = gradients[:, :1] - gradients[:, 1:] + np.diag(~free)
    values, axes = np.linalg.eigh((secant + secant.T) / 2)
    prior = axes * np.maximum(values, MIN_PRIOR_SHARE) @ axes.T
    return _Unbounded((likelihood, Quadratic(prior, gradients[:, 0])), (1.0, 1.0))


@jit
def _probe(posterior: Any, probes: Array) -> tuple[Generator, Array]:
    """The likelihood's part of the generator, and the log prior's gradients.

    `probes` has the origin for its first column, and then a step along each axis.
    """

    (rows,) = posterior.likelihoods

    def log_prior(probes: Array) -> tuple[Array, Any]:
        placed, each, *_ = posterior.prior.place(probes)
        return each.sum(), rows.read(placed)

    gradients, ((inputs,), fixed) = jax.grad(log_prior, has_aux=True)(probes)
    tiles = rows.tiles
    predictors = jax.lax.map(lambda part: predictor(inputs, part), tiles.parts[0])
    base, moved = jnp.split(predictors.reshape(-1, probes.shape[1]), [1], axis=1)
    statistic, auxiliary = tiles.statistic[0].ravel(), fixed[:, 0]
    loss = _Loss(rows.observation, base[:, 0], statistic, auxiliary)
    return GeneralizedLinear(loss, moved - base, tiles.weight.ravel()), gradients
