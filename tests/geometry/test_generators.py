import subprocess
import sys
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from foliax import geometry as geo
from foliax.errors import InputError
from tests.geometry.cases import close, for_all, random_definite, random_skewed, skewed


def test_legendre_duality():
    def pairs(f, a, b, c, time):
        dual = geo.legendre_dual(f)
        eta_a, eta_b, eta_c = (geo.dual_coordinates(f, x) for x in (a, b, c))
        value, gradient, metric = dual.expand(eta_b)
        d = f.divergence
        middle = geo.dual_geodesic(f, a, b, time)
        return {
            "value": (value, b @ eta_b - f(b)),
            "inverse": (gradient, b),
            "metric": (metric @ f.metric(b), jnp.eye(3)),
            "autodiff metric": (jax.hessian(dual.value)(eta_b), metric),
            "mixed form": (d(a, b), f(a) + value - a @ eta_b),
            "three points": (d(a, c), d(a, b) + d(b, c) + (a - b) @ (eta_b - eta_c)),
            "dual geodesic": (f.gradient(middle), (1 - time) * eta_a + time * eta_b),
        }

    rng = np.random.default_rng(0)
    f = random_skewed(rng, 3, 10)
    for_all(pairs, f, *rng.normal(size=(3, 10, 3)), rng.uniform(size=10))


def test_dual_divergence_swaps_arguments():
    def pairs(a, b):
        f = geo.Bernoulli()
        dual = geo.legendre_dual(f)
        assert geo.legendre_dual(dual) is f
        return {
            "swap": (dual.divergence(f.gradient(b), f.gradient(a)), f.divergence(a, b)),
            "inverse": (geo.primal_coordinates(dual, a), f.gradient(a)),
            "outside": (dual(f.gradient(a) + 1), jnp.inf),
            "line": (geo.primal_geodesic(a, b, 0.25), a + (b - a) / 4),
        }

    for_all(pairs, *np.random.default_rng(1).normal(size=(2, 5, 3)))


def closed_forms(rng):
    matrix, shift = random_definite(rng, 3), rng.normal(size=3)
    design, weights = rng.normal(size=(7, 3)), rng.uniform(1, 3, size=7)
    glm = geo.GeneralizedLinear(geo.Bernoulli(), design, weights)
    return {
        "euclidean": (geo.Euclidean(), lambda x: x @ x / 2),
        "dense": (geo.Quadratic(matrix, shift), lambda x: x @ (matrix @ x / 2 - shift)),
        "lopsided": (
            geo.Quadratic(np.triu(matrix)),
            lambda x: x @ np.triu(matrix) @ x / 2,
        ),
        "diagonal": (geo.Quadratic(weights[:3]), lambda x: weights[:3] @ x**2 / 2),
        "posterior": (
            geo.posterior(lambda x: -skewed(design, x)),
            lambda x: skewed(design, x),
        ),
        "sum": (
            np.float64(2.5) * glm + geo.Quadratic(0.1, shift),
            lambda x: (
                2.5 * weights @ jnp.log1p(jnp.exp(design @ x)) + x @ (x / 20 - shift)
            ),
        ),
    }


@pytest.mark.parametrize("name", closed_forms(np.random.default_rng(0)))
def test_closed_forms_match_autodiff(name):
    rng = np.random.default_rng(2)
    f, formula = closed_forms(rng)[name]

    def pairs(a, b, directions):
        gradient, metric = jax.grad(formula)(b), jax.hessian(formula)(b)
        along, prepared = f.expand(b, directions), f.along(directions)(b)
        return {
            "value": (jnp.array([f(b), along.value]), formula(b)),
            "gradient": (f.gradient(b), gradient),
            "metric": (f.metric(b), metric),
            "gradient along": (along.gradient, gradient @ directions),
            "metric along": (along.metric, directions.T @ metric @ directions),
            "prepared": (ravel_pytree(prepared)[0], ravel_pytree(along)[0]),
            "divergence": (
                f.divergence(a, b),
                formula(a) - formula(b) - gradient @ (a - b),
            ),
        }

    for_all(pairs, *rng.normal(size=(2, 5, 3)), rng.normal(size=(5, 3, 2)))
    assert f.is_quadratic == (name not in ("posterior", "sum"))


def test_posterior_geometry():
    """π ∝ exp(−D(θ, mode)), and D is KL plus the prior's divergence."""

    def pairs(design, response, a, b):
        family, prior = geo.GeneralizedLinear(geo.Poisson(), design), geo.Quadratic(0.5)
        f = geo.posterior(lambda x: family.log_prob(x, response) - prior(x))
        mode = geo.minimize(f, a).result()
        return {
            "density": (f(a) - f(mode), f.divergence(a, mode)),
            "parts": (f.divergence(a, b), family.kl(b, a) + prior.divergence(a, b)),
        }

    rng = np.random.default_rng(3)
    design, response = rng.normal(size=(5, 8, 2)), rng.poisson(2, size=(5, 8))
    for_all(pairs, design, response, *rng.normal(size=(2, 5, 2)))


def test_gaussian_primal_and_dual_coordinates_are_independent():
    rng = np.random.default_rng(4)
    precision = random_definite(rng, 3)
    f = geo.Quadratic(precision)
    draws = rng.multivariate_normal(np.zeros(3), np.linalg.inv(precision), 40_000)
    mixed = jax.jit(jax.vmap(geo.k_cut(f, 1, 3).from_primal))(draws)
    assert np.abs(np.corrcoef(mixed.T)[0, 1:]).max() < 0.02  # four standard errors
    assert np.abs(np.corrcoef(draws.T)[0, 1:]).max() > 0.1


def test_domains_intersect():
    f = geo.Euclidean().restrict(geo.Box(upper=[1, 5])) + geo.convex(
        lambda x: jnp.sum(1 / x), domain=lambda x: x > 0
    )
    points = np.array([[0.5, 4], [2, 4], [0.5, -4], [np.nan, 1]])
    assert jax.jit(jax.vmap(f.contains))(points).tolist() == [True, False, False, False]
    assert jax.jit(f.divergence)(points[0], points[1]) == np.inf


def test_a_subclass_can_supply_its_derivatives():
    @jax.tree_util.register_dataclass
    @dataclass(frozen=True)
    class Opaque(geo.Generator):
        scale: float

        def value(self, point):
            return self.scale * jnp.sum(jnp.exp(jax.lax.stop_gradient(point)))

        def gradient(self, point):
            return self.scale * jnp.exp(jax.lax.stop_gradient(point))

        def metric(self, point):
            return jnp.diag(self.gradient(point))

    close(
        geo.minimize(Opaque(2.0), [0, 0], np.eye(2), [1, 6]).result(), np.log([0.5, 3])
    )


def test_new_data_reuse_compiled_code():
    traces = []

    @jax.jit
    def evaluate(f):
        traces.append(f)
        return f(np.ones(2))

    rng = np.random.default_rng(5)
    assert evaluate(random_skewed(rng, 2)) != evaluate(random_skewed(rng, 2))
    assert len(traces) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: geo.Euclidean()(np.eye(2)), "must be a vector"),
        (lambda: geo.convex(jnp.exp)([1.0, 2.0]), "one number"),
        (lambda: geo.convex(3), "Expected a function"),
        (lambda: -1 * geo.Euclidean(), "not convex"),
        (lambda: geo.Quadratic(np.eye(3))([1.0, 2.0]), "do not fit"),
        (lambda: geo.minimize(jnp.sum, [1.0]), "Expected a generator"),
        (lambda: geo.minimize(geo.Euclidean(), [1.0], np.eye(2)), "one row for each"),
        (lambda: geo.minimize(geo.Euclidean(), [1.0], level=[1, 2]), "1 dual coord"),
        (
            lambda: geo.check_generator(geo.Quadratic(-1.0), [1.0]),
            "not strictly convex",
        ),
        (lambda: geo.check_generator(geo.Exponential(), [1.0]), "outside the domain"),
        (lambda: geo.primal_coordinates(geo.Poisson(), [-1.0]), "No point"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_import_is_light():
    check = (
        "import sys, jax, foliax.geometry; assert not jax.config.jax_enable_x64; "
        "assert not {'equinox', 'pandas', 'xarray', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", check], check=True)
