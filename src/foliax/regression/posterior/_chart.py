"""The coordinates in which a regression is sampled.

Given the hyperparameters (dispersions, group sds and correlations), a quadratic
expansion of the likelihood makes coefficients and group effects Gaussian. The chart
maps standard normal positions to that Gaussian, block after block: factors with few
levels, coefficients, factors with many. Each block follows those before it along the
surrogate's m-flat leaf. So there is no funnel, and no parameterisation to choose. The
surrogate only shapes the coordinates: the density in them is the exact posterior.
"""

import math
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from foliax.regression._special import softplus
from foliax.regression.posterior._densities import Covariance, Entries, Independent
from foliax.regression.posterior._nest import Nest

type Effects = list[list[Array]]
"""For each factor and each of its columns, (levels, chains)."""


class Parameters(NamedTuple):
    """What the likelihood reads, with the chain on the last axis."""

    shift: Array
    """The coefficients' distance from the reference, in the chart's basis."""
    effects: Effects
    auxiliary: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Hyperparameters:
    """The priors of the auxiliary parameters, then of each factor's covariance."""

    count: int = field(metadata={"static": True})
    """How many auxiliary parameters there are."""
    auxiliary: Independent
    covariances: tuple[Covariance, ...]

    def unpack(self, free: Array) -> tuple[list[Entries], Array, list[Array]]:
        """Each covariance's Cholesky factor, the log prior, and the user's values."""
        sizes = [self.count, *(each.size for each in self.covariances)]
        logs, *rest = jnp.split(free, list(accumulate(sizes))[:-1])
        parts = [c.unpack(f) for c, f in zip(self.covariances, rest, strict=True)]
        log_prior = self.auxiliary.log_density_of_logs(logs) + sum(p[1] for p in parts)
        return [p[0] for p in parts], log_prior, [jnp.exp(logs), *(p[2] for p in parts)]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Coefficients:
    """The coefficients, in a basis that diagonalises their prior and their likelihood.

    Vectors are columns, (p, 1).
    """

    prior: Independent
    reference: np.ndarray
    basis: np.ndarray
    data_share: np.ndarray
    """The likelihood's part of each direction's precision, which is 1 in all."""
    data_pull: np.ndarray
    """The likelihood's gradient at the reference, which the prior's cancels."""
    cross: np.ndarray
    """How that falls as the effects of factors with few levels move."""
    positive: np.ndarray
    """The places of the coefficients whose priors are positive."""
    follow: np.ndarray
    """The shortest shift that moves each of those by 1 and keeps the others."""
    means: np.ndarray
    """Intercept − means · coefficients is the intercept to report."""

    def place(
        self, noise: Array, strength: Array, moved: Array
    ) -> tuple[Array, Array, Array]:
        """The shift, the log prior plus the log-determinant, and the user's values."""
        sd = jax.lax.rsqrt(strength * self.data_share + (1 - self.data_share))
        pull = (strength - 1) * self.data_pull - strength * (self.cross @ moved)
        shift = sd * (sd * pull + noise)
        total = jnp.log(sd).sum(0)
        values = jnp.matmul(self.basis, shift) + self.reference
        if len(self.positive):
            softness = 0.5 * jnp.linalg.norm(self.basis[self.positive], axis=1)[:, None]
            free = values[self.positive] / softness
            bounded = softness * softplus(free)
            shift += self.follow @ (softness * softplus(-free))
            total -= softplus(-free).sum(0)
            values = jnp.matmul(self.basis, shift) + self.reference
            values = values.at[self.positive].set(bounded)
        total += self.prior.log_density(values)
        return shift, total, values.at[:1].add(-self.means @ values)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Chart:
    """Positions hold hyperparameters, coefficients, then the nests' effects in turn."""

    hyperparameters: Hyperparameters
    reference: np.ndarray
    """(hyperparameters, 1), unconstrained."""
    root: np.ndarray
    """Of their covariance, roughly."""
    knees: np.ndarray
    """(2, hyperparameters, 1). Where the likelihood levels off, as an sd nears 0 or a
    correlation ±1, the posterior has an exponential tail, in which chains would stick.
    Below the first knee and above the second, steps grow so that the tail is normal."""
    sharpening: np.ndarray
    """How the logarithm of the likelihood's curvature grows with each of them."""
    coefficients: Coefficients
    small: tuple[Nest, ...]
    wide: tuple[Nest, ...]
    centres: tuple[np.ndarray, ...]
    """The small factors' effects at the reference, (columns × levels, 1)."""

    def place(self, position: Array) -> tuple[Parameters, Array, Array]:
        """The parameters, the log prior of the position, and the draw to record."""
        shapes = [p.shape[:2] for nest in self.small + self.wide for p in nest.pulls]
        sizes = [len(self.root), len(self.coefficients.basis), *map(math.prod, shapes)]
        hyper, standard, *rest = jnp.split(position, list(accumulate(sizes))[:-1])
        noise = (a.reshape(*shape, -1) for a, shape in zip(rest, shapes, strict=True))

        hyper, log_stretch = self._stretch(jnp.matmul(self.root, hyper))
        strength = jnp.exp(self.sharpening @ hyper)
        hyper += self.reference
        roots, log_prior, shown = self.hyperparameters.unpack(hyper)
        log_prior += log_stretch
        effects: Effects = [[] for _ in roots]

        def place_nest(nest: Nest, moved: Array) -> Array:
            pivots = nest.eliminate(roots, strength, moved)
            found, total = nest.place(roots, pivots, [next(noise) for _ in pivots])
            for factor, each in zip(nest.factors, found, strict=True):
                effects[factor] = each
            return total

        moved = position[:0]
        for nest, centre in zip(self.small, self.centres, strict=True):
            log_prior += place_nest(nest, moved)
            moved = jnp.vstack([moved, jnp.vstack(effects[nest.factors[0]]) - centre])
        shift, total, values = self.coefficients.place(standard, strength, moved)
        log_prior += total
        moved = jnp.vstack([moved, shift])
        for nest in self.wide:
            log_prior += place_nest(nest, moved)

        pairs = zip(self.hyperparameters.covariances, effects, strict=True)
        levels = [
            column for each, columns in pairs for column in each.for_user(columns)
        ]
        parameters = Parameters(shift, effects, hyper[: self.hyperparameters.count])
        return parameters, log_prior, jnp.vstack([values, *shown, *levels])

    def _stretch(self, x: Array) -> tuple[Array, Array]:
        past = jnp.stack([self.knees[0] - x, x - self.knees[1]])
        low, high = excess = jax.nn.softplus(past)
        slope = 1 + 2 * (excess * jax.nn.sigmoid(past)).sum(0)
        return x + high**2 - low**2, jnp.log(slope).sum(0)
