"""Families with one parameter an outcome, and the regressions built on them."""

import abc
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln, logit
from jax.tree_util import Partial
from jax.typing import ArrayLike

from foliax._pytrees import pytree
from foliax.errors import InputError
from foliax.geometry._family import ExponentialFamily
from foliax.geometry._generator import Expansion, as_point

# The most products of pairs of columns that are worth forming for one call, 1 MB, and
# that are kept for many, 64 MB.
_MAX_PAIRS, _MAX_STORED = 2**17, 2**23


class ScalarFamily(ExponentialFamily):
    """A family with T(y) = y. A vector θ stands for independent outcomes, one each."""

    @abc.abstractmethod
    def cumulants(self, natural: Array) -> Array:
        """ψ of each element."""

    @abc.abstractmethod
    def log_bases(self, outcome: Array) -> Array:
        """log h of each element."""

    def moments(self, natural: Array) -> tuple[Array, Array]:
        """The mean ψ′ and the variance ψ″ of each element."""
        means = jax.grad(lambda x: jnp.sum(self.cumulants(x)))
        return jax.jvp(means, (natural,), (jnp.ones_like(natural),))

    def value(self, point: Array) -> Array:
        return jnp.sum(self.cumulants(as_point(point)))

    def gradient(self, point: Array) -> Array:
        return self.moments(as_point(point))[0]

    def statistic(self, outcome: Array) -> Array:
        return as_point(jnp.atleast_1d(outcome))

    def log_base(self, outcome: Array) -> Array:
        return jnp.sum(self.log_bases(self.statistic(outcome)))


@pytree
class Bernoulli(ScalarFamily):
    """θ is the log odds, and ψ = log(1 + exp θ)."""

    def cumulants(self, natural: Array) -> Array:
        return jax.nn.softplus(natural)

    def moments(self, natural: Array) -> tuple[Array, Array]:
        # Unlike p(1 − p), this keeps its precision in both tails. The `where` in
        # place of `abs` keeps the higher derivatives right at zero.
        positive = natural > 0
        small = jnp.exp(jnp.where(positive, -natural, natural))
        large = 1 / (1 + small)
        return jnp.where(positive, large, small * large), small * large**2

    def log_bases(self, outcome: Array) -> Array:
        return jnp.where((outcome == 0) | (outcome == 1), 0.0, -jnp.inf)

    def inverse_gradient(self, dual: Array) -> Array:
        return logit(dual)


@pytree
class Poisson(ScalarFamily):
    """θ is the log rate, and ψ = exp θ."""

    def cumulants(self, natural: Array) -> Array:
        return jnp.exp(natural)

    def log_bases(self, outcome: Array) -> Array:
        is_count = (outcome >= 0) & (outcome % 1 == 0)
        return jnp.where(is_count, -gammaln(outcome + 1), -jnp.inf)

    def inverse_gradient(self, dual: Array) -> Array:
        return jnp.log(dual)


@pytree
class Exponential(ScalarFamily):
    """θ < 0 is minus the rate, and ψ = −log(−θ)."""

    def cumulants(self, natural: Array) -> Array:
        return -jnp.log(-natural)

    def log_bases(self, outcome: Array) -> Array:
        return jnp.where(outcome >= 0, 0.0, -jnp.inf)

    def inverse_gradient(self, dual: Array) -> Array:
        return -1 / dual

    def in_domain(self, point: Array) -> Array:
        return jnp.all(point < 0)


@pytree
class UnitNormal(ScalarFamily):
    """The normal with variance 1: θ is the mean, and ψ = θ²/2."""

    def cumulants(self, natural: Array) -> Array:
        return natural**2 / 2

    def log_bases(self, outcome: Array) -> Array:
        return jax.scipy.stats.norm.logpdf(outcome)

    def inverse_gradient(self, dual: Array) -> Array:
        return dual

    @property
    def is_quadratic(self) -> bool:
        return True


@pytree
class GeneralizedLinear(ExponentialFamily):
    """The regression θ = Xβ with the canonical link, as a family in β.

    An outcome is the whole response vector. ψ(β) = Σ wᵢ ψ(xᵢ·β) and T(y) = XᵀWy:
    `weights` multiply each row's log-likelihood.
    """

    family: ScalarFamily
    design: ArrayLike
    weights: ArrayLike = 1.0

    def _design(self, axis: int, vector: Array) -> Array:
        design = jnp.asarray(self.design)
        if design.ndim != 2 or vector.shape != (design.shape[axis],):
            name = ("A response", "A point")[axis]
            raise InputError(
                f"{name} of shape {vector.shape} does not fit a design matrix of "
                f"shape {design.shape}."
            )
        return design.astype(jnp.result_type(design, vector))

    def expand(self, point: Array, directions: Array | None = None) -> Expansion:
        point = as_point(point)
        return self._along(self._design(1, point), directions, _MAX_PAIRS)(point)

    def along(self, directions: Array) -> Callable[[Array], Expansion]:
        return self._along(self._design(1, directions[:, 0]), directions, _MAX_STORED)

    def _along(
        self, design: Array, directions: Array | None, room: int
    ) -> Callable[[Array], Expansion]:
        """With the products of the pairs of columns of XA, if there is `room` for so
        many. Under `vmap`, the metrics of all points are then one matrix product."""
        columns = design if directions is None else design @ directions
        weighted = jnp.asarray(self.weights)[..., None] * columns
        left, right = np.triu_indices(columns.shape[1])
        if len(columns) * len(left) <= room:
            metric = Partial(_from_pairs, weighted[:, left] * columns[:, right])
        else:
            metric = Partial(_from_columns, weighted, columns)
        return Partial(GeneralizedLinear._expand, self, design.T, weighted, metric)

    def _expand(
        self, transposed: Array, weighted: Array, metric: Callable, point: Array
    ) -> Expansion:
        # With the point on the left, `vmap` leaves rows last, and transposes nothing.
        natural = point @ transposed
        means, variances = self.family.moments(natural)
        value = jnp.sum(jnp.asarray(self.weights) * self.family.cumulants(natural))
        return Expansion(value, means @ weighted, metric(variances))

    def value(self, point: Array) -> Array:
        point = as_point(point)
        cumulants = self.family.cumulants(self._design(1, point) @ point)
        return jnp.sum(jnp.asarray(self.weights) * cumulants)

    def gradient(self, point: Array) -> Array:
        point = as_point(point)
        return self.statistic(self.family.gradient(self._design(1, point) @ point))

    def metric(self, point: Array) -> Array:
        return self.expand(point).metric

    def statistic(self, outcome: Array) -> Array:
        outcome = self.family.statistic(jnp.asarray(outcome))
        return (jnp.asarray(self.weights) * outcome) @ self._design(0, outcome)

    def log_base(self, outcome: Array) -> Array:
        logs = self.family.log_bases(self.family.statistic(outcome))
        weights = jnp.asarray(self.weights)
        return jnp.sum(jnp.where(weights == 0, 0, weights * logs))

    def in_domain(self, point: Array) -> Array:
        return self.family.in_domain(self._design(1, point) @ point)

    @property
    def is_quadratic(self) -> bool:
        return self.family.is_quadratic


def _from_pairs(pairs: Array, variances: Array) -> Array:
    """The symmetric matrix whose upper triangle is `variances @ pairs`."""
    size = math.isqrt(2 * pairs.shape[1])
    places = np.zeros((size, size), np.int32)
    places[np.triu_indices(size)] = np.arange(pairs.shape[1])
    return (variances @ pairs)[np.maximum(places, places.T)]


def _from_columns(weighted: Array, columns: Array, variances: Array) -> Array:
    return (weighted.T * variances) @ columns
