"""The logit of a logistic mixture's CDF, and its inverse, element by element.

A mixture's arrays have the components on their first axis, then the shape of x.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap

MAX_STEPS = 200  # enough for bisection alone to end in float64
STRAGGLERS = 6  # once one element in this many is left, the others stop being computed


class Mixture(NamedTuple):
    weight: Array  # positive, and need not sum to one
    mean: Array
    rate: Array  # the inverse of the scale


def _evaluate(mixture: Mixture, x: Array) -> tuple[Array, Array, Array]:
    """y = logit F(x), log dy/dx, and the derivative of that.

    Far from every component the density and one tail underflow, so we keep their factor
    exp(−distance) as a logarithm. It all takes one exponential for each component.
    """
    weight, mean, rate = mixture
    u = (x - mean) * rate
    past = u > 0
    size = jnp.where(past, u, -u)
    distance = jax.lax.stop_gradient(size.min(0))
    tail, factor = jnp.exp(distance - size), jnp.exp(-distance)
    near = 1 / (1 + tail * factor)  # sigmoid(|u|)
    major, minor = weight * near, weight * near * tail

    below_all, above_all = u.max(0) <= 0, u.min(0) > 0
    lift_below = jnp.where(below_all, 1, factor)
    lift_above = jnp.where(above_all, 1, factor)
    below = jnp.where(past, major, minor * lift_below).sum(0)
    above = jnp.where(past, minor * lift_above, major).sum(0)
    densities = minor * near * rate
    density = densities.sum(0)
    side = above_all.astype(x.dtype) - below_all

    y = jnp.log(below / above) + side * distance
    slope = density * weight.sum(0) / (below * above)
    falls = densities * rate * (2 * near - 1)
    bend = jnp.where(past, -falls, falls).sum(0) / density
    bend += density * (lift_above / above - lift_below / below)
    return y, jnp.log(slope) - (1 - abs(side)) * distance, bend


def transform(mixture: Mixture, x: Array) -> tuple[Array, Array]:
    """y = logit F(x), and log dy/dx."""
    if len(mixture.mean) == 1:
        return (x - mixture.mean[0]) * mixture.rate[0], jnp.log(mixture.rate[0])
    return _evaluate(mixture, x)[:2]


def bracket(mixture: Mixture, y: Array) -> tuple[Array, Array]:
    """The root lies between the least and the greatest of the components' own."""
    roots = mixture.mean + y / mixture.rate
    return roots.min(0), roots.max(0)


class _Search(NamedTuple):
    x: Array
    low: Array
    high: Array
    last_step: Array  # zero once the root is found


def _start(mixture: Mixture, y: Array) -> _Search:
    """Start at the root for the one logistic with the mixture's mean and variance."""
    weight, mean, rate = mixture
    total = weight.sum(0)
    centre = (weight * mean).sum(0) / total
    squares = jnp.square(mean - centre) * (3 / jnp.pi**2) + rate**-2
    scale = jnp.sqrt(jnp.where(weight > 0, weight * squares, 0).sum(0) / total)
    low, high = bracket(mixture, y)
    x = jnp.clip(centre + y * scale, low, high)
    return _Search(x, low, high, 2 * (high - low))


def _refine(mixture: Mixture, y: Array, search: _Search, leave: int) -> _Search:
    """Halley's method, or bisection where it stalls, until `leave` roots remain."""
    eps = float(jnp.finfo(y.dtype).eps)
    short = eps ** (1 / 3) / mixture.rate.max(0)  # the next step would be its cube

    def step(carry: tuple[_Search, Array]) -> tuple[_Search, Array]:
        (x, low, high, last_step), count = carry
        value, log_slope, bend = _evaluate(mixture, x)
        error = value - y
        low, high = jnp.where(error < 0, x, low), jnp.where(error < 0, high, x)
        move = error * jnp.exp(-log_slope)
        move /= jnp.clip(1 - move * bend / 2, 0.5, 2)
        good = (low <= x - move) & (x - move <= high) & (2 * abs(move) <= last_step)
        new = jnp.where(good, x - move, (low + high) / 2)
        new = jnp.where((last_step > 0) & (abs(error) > eps * (2 + abs(y))), new, x)
        last_step = jnp.where(good & (abs(move) < short), 0, abs(new - x))
        return _Search(new, low, high, last_step), count + 1

    def unfinished(carry: tuple[_Search, Array]) -> Array:
        return ((carry[0].last_step > 0).sum() > leave) & (carry[1] < MAX_STEPS)

    return jax.lax.while_loop(unfinished, step, (search, jnp.array(0)))[0]


@custom_vmap
def _solve(mixture: Mixture, y: Array) -> Array:
    shape, y = y.shape, y.ravel()
    mixture = Mixture(*(a.reshape(len(a), -1) for a in mixture))
    few = y.size // STRAGGLERS
    search = _refine(mixture, y, _start(mixture, y), few)
    if not few:
        return search.x.reshape(shape)
    (left,) = jnp.nonzero(search.last_step > 0, size=few)
    mixture, y, rest = jax.tree.map(lambda a: a[..., left], (mixture, y, search))
    return search.x.at[left].set(_refine(mixture, y, rest, 0).x).reshape(shape)


@_solve.def_vmap
def _solve_batch(size: int, batched: list, mixture: Mixture, y: Array) -> tuple:
    """A batch is one longer list of elements, with its stragglers together."""
    mixture, y = jax.tree.map(
        lambda a, has_axis: a if has_axis else jnp.broadcast_to(a, (size, *a.shape)),
        [mixture, y],
        list(batched),
    )
    return _solve(Mixture(*(a.swapaxes(0, 1) for a in mixture)), y), True


@jax.custom_jvp
def invert(mixture: Mixture, y: Array) -> Array:
    """The x for which logit F(x) = y, to rounding error."""
    if len(mixture.mean) == 1:
        return mixture.mean[0] + y / mixture.rate[0]
    return _solve(mixture, y)


@invert.defjvp
def _implicit_derivative(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    x = invert(*primals)
    (_, log_slope), (drift, _) = jax.jvp(
        lambda mixture: transform(mixture, x), primals[:1], tangents[:1]
    )
    return x, (tangents[1] - drift) * jnp.exp(-log_slope)
