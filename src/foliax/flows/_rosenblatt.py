"""A mixture of normals, as a fixed layer."""

# Pyright cannot see Equinox's abstract fields, or FlowJAX's conversion of arguments.
# pyright: reportIncompatibleMethodOverride=false
# pyright: reportIncompatibleVariableOverride=false

from collections.abc import Iterable
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flowjax.bijections import AbstractBijection
from jax import Array
from numpy.typing import ArrayLike
from paramax import non_trainable

from foliax.errors import InputError
from foliax.flows import _mixture
from foliax.flows._layer import Shape, defensive_weight, parameter
from foliax.flows._mixture import Mixture

RATE = 1.75  # of the logistic nearest to a standard normal, by Kullback and Leibler
MIN_WEIGHT = 1e-12  # a product of two such weights does not underflow in float32


class Rosenblatt(AbstractBijection):
    """z_j = logit F(x_j | x_1, …, x_(j−1)), for a mixture with the given components.

    A normal component is a chain of linear regressions, each of one value on those
    before it. Here their errors are logistic, so each conditional is a mixture of
    logistics, weighted by how well the components explain the earlier values. Under
    that mixture the z_j are independent standard logistics (Rosenblatt's transform).

    Each conditional gives the weight `defensive` to a fixed logistic of scale 2, as in
    `MixtureCoupling`. Densities take one pass, and draws one search for each value.
    """

    shape: Shape
    cond_shape: ClassVar[None] = None
    log_weight: Array  # by component
    mean: Array  # by component, by value
    rate: Array  # likewise: the inverse of the errors' scale
    slopes: Array  # by component, by value, by earlier value
    defensive: float | None

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        covariances: ArrayLike,
        *,
        defensive: float | None = None,
    ) -> None:
        w, means, covariances = (
            np.asarray(a, float) for a in (weights, means, covariances)
        )
        self.shape, self.defensive = means.shape[1:], defensive_weight(defensive)
        shapes = means.ndim, w.shape, covariances.shape
        if shapes != (2, means.shape[:1], means.shape + self.shape) or not all(w > 0):
            raise InputError(
                "Each component needs a positive weight, a vector of means and a "
                "covariance matrix of that size."
            )
        try:
            whiten = np.linalg.inv(np.linalg.cholesky(covariances))
        except np.linalg.LinAlgError:
            raise InputError("`covariances` must be positive definite.") from None
        rate = np.diagonal(whiten, axis1=1, axis2=2)
        values = np.log(w), means, RATE * rate, np.tril(-whiten / rate[..., None], -1)
        arrays = non_trainable(tuple(map(parameter, values)))
        self.log_weight, self.mean, self.rate, self.slopes = arrays

    def _conditional(self, log_weight: Array, mean: Array, rate: Array) -> Mixture:
        weight = jnp.maximum(jax.nn.softmax(log_weight, 0), MIN_WEIGHT)
        return _mixture.defend(Mixture(weight, mean, rate), self.defensive)

    def inverse_and_log_det(self, y: Array, condition: Array | None = None) -> tuple:
        def column(value: Array, *parts: Array) -> tuple[Array, Array]:
            return _mixture.transform(self._conditional(*parts), value)

        # The components go on the last axis, as a few columns would not fill a vector.
        mean = self.mean + jnp.einsum("kji,ki->kj", self.slopes, y - self.mean)
        mean, rate = mean.T, self.rate.T
        earlier = np.tril(np.ones(2 * self.shape, y.dtype), -1)
        log_weight = self.log_weight + earlier @ _fit(y[:, None], mean, rate)
        z, log_slope = jax.vmap(column)(y, log_weight, mean, rate)
        return z, log_slope.sum()

    def transform_and_log_det(self, x: Array, condition: Array | None = None) -> tuple:
        def solve(carry: tuple[Array, Array], j: Array) -> tuple[tuple, None]:
            (y, log_weight), rate = carry, self.rate[:, j]
            mean = self.mean[:, j] + (self.slopes[:, j] * (y - self.mean)).sum(1)
            value = _mixture.invert(self._conditional(log_weight, mean, rate), x[j])
            return (y.at[j].set(value), log_weight + _fit(value, mean, rate)), None

        start = jnp.zeros_like(x), self.log_weight
        (y, _), _ = jax.lax.scan(solve, start, jnp.arange(len(x)))
        return y, -self.inverse_and_log_det(y)[1]


def mixture_terms(layers: Iterable) -> int:
    """How many terms the `Rosenblatt` layers among these compute for each point."""
    means = [layer.mean for layer in layers if isinstance(layer, Rosenblatt)]
    return sum(mean.size for mean in jax.tree.leaves(means))


def _fit(x: Array, mean: Array, rate: Array) -> Array:
    """The log density of a logistic."""
    size = abs(x - mean) * rate
    return jnp.log(rate / jnp.square(1 + jnp.exp(-size))) - size
