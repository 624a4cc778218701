"""What all exponential families share, and their conjugate prior."""

from __future__ import annotations

import abc

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from foliax._pytrees import pytree
from foliax.errors import InputError
from foliax.geometry._duality import dual_coordinates, primal_coordinates
from foliax.geometry._generator import Expansion, Generator, as_point, is_traced


class ExponentialFamily(Generator):
    """The densities h(y) exp(θ·T(y) − ψ(θ)). As a generator, it is the cumulant ψ."""

    @abc.abstractmethod
    def statistic(self, outcome: Array) -> Array:
        """The sufficient statistic T(y) of one outcome, a vector."""

    def log_base(self, outcome: Array) -> Array:
        """log h(y), which is −∞ for an outcome that cannot occur."""
        return jnp.asarray(0.0)

    def log_prob(self, point: ArrayLike, outcome: ArrayLike) -> Array:
        """The log density or mass of one outcome, at natural parameters θ."""
        point, outcome = as_point(point), jnp.asarray(outcome)
        return point @ self.statistic(outcome) - self(point) + self.log_base(outcome)

    def cumulant(self, point: ArrayLike) -> Array:
        """ψ(θ)."""
        return self(point)

    def mean_parameters(self, point: ArrayLike) -> Array:
        """The mean of T, which is ∇ψ(θ)."""
        return dual_coordinates(self, point)

    def natural_parameters(
        self, mean: ArrayLike, start: ArrayLike | None = None
    ) -> Array:
        """The θ at which T has this mean."""
        return primal_coordinates(self, mean, start)

    def fisher_information(self, point: ArrayLike) -> Array:
        """The covariance of T, which is ∇²ψ(θ)."""
        return self.metric(as_point(point))

    def kl(self, a: ArrayLike, b: ArrayLike) -> Array:
        """KL(p_a ‖ p_b), which is D(b, a)."""
        return self.divergence(b, a)

    def conjugate_prior(
        self, count: Array | float, mean: ArrayLike, start: ArrayLike | None = None
    ) -> ConjugatePrior:
        """The prior worth `count` outcomes whose statistics average `mean`.

        Outside `jit`, an improper prior raises `InputError`. `start` is as in
        `natural_parameters`.
        """
        if isinstance(count, int | float) and not count > 0:
            raise InputError(f"The prior's count must be positive, but is {count}.")
        try:
            self.natural_parameters(mean, start)
        except InputError as error:
            raise InputError(
                "The conjugate prior is proper only if some member of the family "
                f"has {mean} as its mean parameters. {error}"
            ) from None
        return ConjugatePrior(self, count, as_point(mean))


@pytree
class ConjugatePrior(Generator):
    """The density ∝ exp(n(θ·t − ψ(θ))), for a count n and a mean t.

    The mean of ∇ψ(θ) under it is exactly t (Diaconis and Ylvisaker). As a generator
    it is its own posterior geometry, n(ψ(θ) − θ·t).
    """

    family: ExponentialFamily
    count: Array | float
    mean: Array

    def log_density(self, point: ArrayLike) -> Array:
        """The log density up to a constant, and −∞ outside the domain."""
        return -self(point)

    def update(self, outcomes: ArrayLike) -> ConjugatePrior:
        """The posterior after independent outcomes, along the first axis."""
        outcomes = jnp.atleast_1d(jnp.asarray(outcomes))
        statistics = jax.vmap(self.family.statistic)(outcomes)
        if statistics.shape[1:] != self.mean.shape:
            raise InputError(
                f"Each outcome gives {statistics.shape[1]} statistics, but the prior "
                f"has {len(self.mean)}. Put one outcome in each row."
            )
        logs = jax.vmap(self.family.log_base)(outcomes)
        possible = jnp.isfinite(logs) & jnp.all(jnp.isfinite(statistics), axis=1)
        if not is_traced(possible) and not possible.all():
            raise InputError(
                f"The outcome at index {jnp.argmin(possible)} cannot occur in the "
                f"family {type(self.family).__name__}."
            )
        count = self.count + len(outcomes)
        total = self.count * self.mean + jnp.sum(statistics, axis=0)
        mean = jnp.where(possible.all(), total / count, jnp.nan)
        return ConjugatePrior(self.family, count, mean)

    def value(self, point: Array) -> Array:
        return self.count * (self.family.value(point) - as_point(point) @ self.mean)

    def gradient(self, point: Array) -> Array:
        return self.count * (self.family.gradient(point) - self.mean)

    def metric(self, point: Array) -> Array:
        return self.count * self.family.metric(point)

    def expand(self, point: Array, directions: Array | None = None) -> Expansion:
        value, gradient, metric = self.family.expand(point, directions)
        mean = self.mean if directions is None else self.mean @ directions
        parts = value - as_point(point) @ self.mean, gradient - mean, metric
        return Expansion(*(self.count * part for part in parts))

    def inverse_gradient(self, dual: Array) -> Array | None:
        return self.family.inverse_gradient(dual / self.count + self.mean)

    def in_domain(self, point: Array) -> Array:
        return self.family.in_domain(point)
