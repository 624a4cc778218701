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


def defend(mixture: Mixture, weight: float | None) -> Mixture:
    """Give this share of the weight, if any, to a logistic of mean 0 and scale 2."""
    if weight is None:
        return mixture
    share = mixture.weight.sum(0) * (weight / (1 - weight))
    fixed = share, jnp.zeros_like(share), jnp.full_like(share, 0.5)
    pairs = zip(mixture, fixed, strict=True)
    return Mixture(*(jnp.concatenate([a, b[None]]) for a, b in pairs))


class _Terms(NamedTuple):
    """The components' terms in F, in 1 − F and in the density, before their weights.

    Far from every component the density and one tail underflow, so both leave out a
    factor exp(−distance). It all takes one exponential for each component.
    """

    below: Array
    above: Array
    density: Array
    sigmoid: Array  # of u = (x − mean) · rate
    distance: Array
    side: Array  # 1 if x is above every mean, −1 if below every one, or else 0


def _terms(mixture: Mixture, x: Array) -> _Terms:
    u = (x - mixture.mean) * mixture.rate
    past = u > 0
    size = jnp.where(past, u, -u)
    distance = jax.lax.stop_gradient(size.min(0))
    tail, factor = jnp.exp(distance - size), jnp.exp(-distance)
    major = 1 / (1 + tail * factor)  # sigmoid(|u|)
    minor = major * tail
    count = past.sum(0, dtype=x.dtype)
    below_all, above_all = count == 0, count == len(u)
    return _Terms(
        below=jnp.where(past, major, minor * jnp.where(below_all, 1, factor)),
        above=jnp.where(past, minor * jnp.where(above_all, 1, factor), major),
        density=minor * major * mixture.rate,
        sigmoid=jnp.where(past, major, minor * factor),
        distance=distance,
        side=above_all.astype(x.dtype) - below_all,
    )


def _evaluate(mixture: Mixture, x: Array) -> tuple[tuple[Array, Array], tuple]:
    """y = logit F(x) and log dy/dx, and the partial derivatives of each.

    Those are with respect to each component's weight, its u, and its rate at fixed u.
    """
    weight, terms = mixture.weight, _terms(mixture, x)
    below, above, density = ((weight * term).sum(0) for term in terms[:3])
    total = weight.sum(0)
    y = jnp.log(below / above) + terms.side * terms.distance
    log_slope = jnp.log(density * total / (below * above))
    log_slope -= (1 - abs(terms.side)) * terms.distance

    b, a, d = terms.below / below, terms.above / above, terms.density / density
    rise, fall = b * (1 - terms.sigmoid), a * terms.sigmoid
    of_y = b - a, weight * (rise + fall), 0
    by_u = weight * (d * (1 - 2 * terms.sigmoid) - rise + fall)
    of_slope = d + 1 / total - b - a, by_u, weight * d / mixture.rate
    return (y, log_slope), (of_y, of_slope)


@jax.custom_jvp
def _transform(mixture: Mixture, x: Array) -> tuple[Array, Array]:
    return _evaluate(mixture, x)[0]


@_transform.defjvp
def _closed_form_derivative(primals: tuple, tangents: tuple) -> tuple:
    """It compiles sooner than JAX's own, and stores fewer arrays."""
    (mixture, x), (change, dx) = primals, tangents
    values, partials = _evaluate(mixture, x)
    du = (dx - change.mean) * mixture.rate + (x - mixture.mean) * change.rate
    return values, tuple(
        (by_weight * change.weight + by_u * du + by_rate * change.rate).sum(0)
        for by_weight, by_u, by_rate in partials
    )


def transform(mixture: Mixture, x: Array) -> tuple[Array, Array]:
    """y = logit F(x), and log dy/dx."""
    if len(mixture.mean) == 1:
        return (x - mixture.mean[0]) * mixture.rate[0], jnp.log(mixture.rate[0])
    return _transform(mixture, x)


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
        (value, log_slope), (_, (_, by_u, _)) = _evaluate(mixture, x)
        bend = (by_u * mixture.rate).sum(0)  # the derivative of the log slope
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
