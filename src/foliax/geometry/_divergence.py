"""The geometry that any divergence D(a, b) induces, and ways to make divergences."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from foliax.errors import InputError, unknown
from foliax.geometry._generator import as_point
from foliax.subspace import log_volume

type Divergence = Callable[[Array, Array], Array]
type LogProb = Callable[[Array, Array], Array]

_DUAL_SHARE = {"primal": 0.0, "dual": 1.0, "levi_civita": 0.5}


def induced_metric(divergence: Divergence, point: ArrayLike) -> Array:
    """gᵢⱼ = −∂ᵢ∂′ⱼD at a = b = point, where a prime differentiates b."""
    point = as_point(point)
    return -jax.jacfwd(jax.grad(divergence, 0), 1)(point, point)


def connection(divergence: Divergence, point: ArrayLike, kind: str = "primal") -> Array:
    """The coefficients Γ[i, j, k] = g(∇ᵢ∂ⱼ, ∂ₖ).

    The "primal" ones are −∂ᵢ∂ⱼ∂′ₖD, the "dual" ones are −∂′ᵢ∂′ⱼ∂ₖD, and
    "levi_civita" is their mean.
    """
    if kind not in _DUAL_SHARE:
        raise unknown("connection", kind, _DUAL_SHARE)
    point, share = as_point(point), _DUAL_SHARE[kind]

    def third(twice: int) -> Array:
        once = jax.grad(divergence, 1 - twice)
        return -jax.jacfwd(jax.jacfwd(once, twice), twice)(point, point)

    terms = [w * third(slot) for slot, w in enumerate((1 - share, share)) if w]
    return jnp.moveaxis(sum(terms[1:], terms[0]), 0, -1)


def christoffel_symbols(
    divergence: Divergence, point: ArrayLike, kind: str = "primal"
) -> Array:
    """The connection with its last index raised: ∇ᵢ∂ⱼ = Σₖ Γ[i, j, k] ∂ₖ."""
    inverse = jnp.linalg.inv(induced_metric(divergence, point))
    return connection(divergence, point, kind) @ inverse


def curvature(divergence: Divergence, point: ArrayLike, kind: str = "primal") -> Array:
    """The curvature tensor: (∇ᵢ∇ⱼ − ∇ⱼ∇ᵢ) ∂ₖ = Σₗ R[i, j, k, l] ∂ₗ."""

    def twice(at: Array) -> tuple[Array, Array]:
        symbols = christoffel_symbols(divergence, at, kind)
        return symbols, symbols

    slopes, symbols = jax.jacfwd(twice, has_aux=True)(as_point(point))
    half = jnp.moveaxis(slopes, -1, 0) + jnp.einsum("jkm,iml->ijkl", symbols, symbols)
    return half - half.swapaxes(0, 1)


def parallel_transport(
    divergence: Divergence,
    curve: Callable[[Array], Array],
    vector: ArrayLike,
    kind: str = "primal",
    steps: int = 100,
) -> Array:
    """Carry a tangent vector from curve(0) to curve(1).

    It takes equal Runge-Kutta steps, so the error falls as steps⁻⁴.
    """
    if steps < 1:
        raise InputError(f"steps must be at least 1, but is {steps}.")
    vector = as_point(vector)

    def rate(time: Array) -> Array:
        point, velocity = jax.jvp(curve, (time,), (jnp.ones_like(time),))
        symbols = christoffel_symbols(divergence, point, kind)
        return -jnp.einsum("i,ijk->kj", velocity, symbols) / steps

    def step(v: Array, rates: tuple[Array, Array, Array]) -> tuple[Array, None]:
        begin, middle, end = rates
        k1 = begin @ v
        k2 = middle @ (v + k1 / 2)
        k3 = middle @ (v + k2 / 2)
        return v + (k1 + 2 * k2 + 2 * k3 + end @ (v + k3)) / 6, None

    rates = lax.map(rate, jnp.linspace(0, 1, 2 * steps + 1, dtype=vector.dtype))
    vector = vector.astype(jnp.result_type(vector, rates))
    return lax.scan(step, vector, (rates[:-1:2], rates[1::2], rates[2::2]))[0]


def pull_back(
    divergence: Divergence, embedding: Callable[[Array], Array]
) -> Divergence:
    """The divergence D(L(a), L(b)) on a submanifold, or in new coordinates."""
    return lambda a, b: divergence(embedding(a), embedding(b))


def pull_back_density(
    log_density: Callable[[Array], Array], to_old: Callable[[Array], Array]
) -> Callable[[Array], Array]:
    """The log density of new coordinates x, where θ = to_old(x) is one-to-one.

    It is log π(θ) + ½ log det(JᵀJ), with J the Jacobian. If x has fewer coordinates
    than θ, that is π against the Euclidean area of the submanifold.
    """

    def transformed(point: Array) -> Array:
        point = as_point(point)
        return log_density(to_old(point)) + log_volume(jax.jacfwd(to_old)(point))

    return transformed


def _integral(
    term: Callable[[Array, Array], Array],
    log_prob: LogProb,
    outcomes: ArrayLike,
    weights: ArrayLike,
) -> Divergence:
    """Σ w term(log p_a, log p_b), without the outcomes that neither can produce."""
    outcomes, weights = jnp.asarray(outcomes), jnp.asarray(weights)
    log_probs = jax.vmap(log_prob, (None, 0))

    def divergence(a: Array, b: Array) -> Array:
        logs = log_probs(as_point(a), outcomes), log_probs(as_point(b), outcomes)
        never = jnp.isneginf(logs[0]) & jnp.isneginf(logs[1])
        terms = term(*(jnp.where(never, 0, log) for log in logs))
        return jnp.sum(jnp.where(never, 0, weights * terms))

    return divergence


def f_divergence(
    f: Callable[[Array], Array],
    log_prob: LogProb,
    outcomes: ArrayLike,
    weights: ArrayLike = 1.0,
) -> Divergence:
    """D(a, b) = Σ w p_a f(p_b / p_a), for a convex elementwise f with f(1) = 0.

    `log_prob(point, outcome)` is a family whose members share their support. The sum
    is over `outcomes`: all of them, or the nodes of a quadrature with `weights`.
    The metric is f″(1) times the Fisher information.
    """
    return _integral(
        lambda a, b: jnp.exp(a) * f(jnp.exp(b - a)), log_prob, outcomes, weights
    )


def kl_divergence(
    log_prob: LogProb, outcomes: ArrayLike, weights: ArrayLike = 1.0
) -> Divergence:
    """KL(p_a ‖ p_b): the f-divergence of −log u, safe from overflow in the tails."""

    def term(a: Array, b: Array) -> Array:
        return jnp.exp(a) * jnp.where(jnp.isneginf(a), 0, a - b)

    return _integral(term, log_prob, outcomes, weights)


def chi_squared_divergence(
    log_prob: LogProb, outcomes: ArrayLike, weights: ArrayLike = 1.0
) -> Divergence:
    """Pearson's Σ w (p_b − p_a)² / p_a: the f-divergence of (u − 1)²."""

    def term(a: Array, b: Array) -> Array:
        return (jnp.exp(b - a / 2) - jnp.exp(a / 2)) ** 2

    return _integral(term, log_prob, outcomes, weights)
