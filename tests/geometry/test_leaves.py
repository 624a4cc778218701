import jax
import jax.numpy as jnp
import numpy as np
import pytest

from foliax import geometry as geo
from foliax.errors import InputError
from tests.geometry.cases import close, for_all, random_skewed


def cases(seed):
    rng = np.random.default_rng(seed)
    directions = rng.normal(size=(8, 4, 2))
    complement = np.linalg.svd(directions)[0][..., 2:] @ (
        np.eye(2) + rng.uniform(size=(8, 2, 2)) / 2
    )
    return random_skewed(rng, 4, 8), directions, complement, *rng.normal(size=(2, 8, 4))


def test_mixed_coordinates():
    def pairs(f, directions, complement, point, start):
        chart = geo.mixed_coordinates(f, directions, complement)
        mixed = chart.from_primal(point)
        inverse = jnp.linalg.inv(jax.jacfwd(chart.from_primal)(point))
        return {
            "dual part": (mixed[:2], jax.grad(f)(point) @ directions),
            "primal part": (complement.T @ (point - complement @ mixed[2:]), 0),
            "round trip": (chart.to_primal(mixed, start), point),
            "metric": (chart.metric(point), inverse.T @ f.metric(point) @ inverse),
        }

    for_all(pairs, *cases(0))


@pytest.mark.parametrize("cut", [0, 3])
def test_k_cut_at_its_extremes(cut):
    def pairs(f, point):
        chart = geo.k_cut(f, cut, 3)
        mixed = chart.from_primal(point)
        return {
            "mixed": (mixed, jnp.concatenate([f.gradient(point)[:cut], point[cut:]])),
            "round trip": (chart.to_primal(mixed), point),
        }

    rng = np.random.default_rng(1)
    for_all(pairs, random_skewed(rng, 3, 5), rng.normal(size=(5, 3)))


def test_k_cut_metric_is_not_the_printed_one():
    """Theorem 3.3.1 wrongly takes the diagonal blocks of G⁻¹ and of G."""
    rng = np.random.default_rng(2)
    f, point = random_skewed(rng, 4), rng.normal(size=4)
    metric, g = jax.jit(lambda x: (geo.k_cut(f, 2, 4).metric(x), f.metric(x)))(point)
    metric, g = np.asarray(metric), np.asarray(g)
    close(metric[:2, :2], np.linalg.inv(g[:2, :2]))
    close(metric[2:, 2:], np.linalg.inv(np.linalg.inv(g)[2:, 2:]))
    assert np.abs(metric[:2, :2] - np.linalg.inv(g)[:2, :2]).max() > 1e-3
    assert np.abs(metric[2:, 2:] - g[2:, 2:]).max() > 1e-3


def test_m_flat_embedding_and_density():
    def target(x):
        return jnp.sum(jnp.sin(x))

    def pairs(f, directions, complement, anchor, other):
        chart = geo.mixed_coordinates(f, directions, complement)
        leaf, free = chart.m_leaf(anchor), other[:2]
        point, jacobian = leaf.embed(free), jax.jacfwd(leaf.embed)(free)
        to_mixed = jax.jacfwd(chart.from_primal)(point) @ jnp.hstack(
            [directions, complement]
        )
        return {
            "on the leaf": (chart.from_primal(point), jnp.append(leaf.level, free)),
            "jacobian": (leaf.jacobian(free), jacobian),
            "orthogonal": (directions.T @ f.metric(point) @ jacobian, 0),
            "density": (
                leaf.conditional_log_density(target, free),
                target(point) - jnp.linalg.slogdet(to_mixed)[1],
            ),
        }

    for_all(pairs, *cases(3), tolerance=1e-7)


def test_inherited_generator():
    def pairs(f, directions, complement, anchor, other):
        leaf = geo.mixed_coordinates(f, directions, complement).m_leaf(anchor)
        free, home = other[:2], leaf.coordinates(anchor)
        value, gradient, metric = leaf.expand(free)
        autodiff = jax.jacfwd(lambda x: (jax.jacfwd(leaf.value)(x),) * 2, has_aux=True)
        hessian, slope = autodiff(free)
        point = leaf.embed(free)
        at_home = f(anchor) - jnp.linalg.pinv(directions) @ anchor @ leaf.level
        return {
            "gradient": (gradient, slope),
            "metric": (metric, hessian),
            "divergence": (
                at_home - value - gradient @ (home - free),
                f.divergence(anchor, point),
            ),
        }

    for_all(pairs, *cases(4))


def test_a_leaf_of_a_leaf_is_a_leaf():
    def pairs(f, anchor, free):
        outer = geo.k_cut(f, 1, 3).m_leaf(anchor)
        inner = geo.k_cut(outer, 1, 2).m_leaf(anchor[1:])
        direct = geo.k_cut(f, 2, 3).m_leaf(anchor)
        return {"point": (inner.embed(free), direct.embed(free)[1:])}

    rng = np.random.default_rng(5)
    for_all(
        pairs,
        random_skewed(rng, 3, 5),
        rng.normal(size=(5, 3)),
        rng.normal(size=(5, 1)),
    )


def test_projections():
    """Pythagoras makes each the minimum of D, with its arguments in this order."""

    def pairs(f, directions, _, anchor, s):
        chart, d = geo.mixed_coordinates(f, directions), f.divergence
        e_leaf, m_leaf = chart.e_leaf(anchor), chart.m_leaf(anchor)
        on_e, on_m = e_leaf.project(s), m_leaf.project(s)
        mine, its = chart.from_primal(anchor), chart.from_primal(s)
        free = e_leaf.coordinates(on_e)
        return {
            "m-projection": (d(anchor, s), d(anchor, on_e) + d(on_e, s)),
            "e-projection": (d(s, anchor), d(s, on_m) + d(on_m, anchor)),
            "on e": (chart.from_primal(on_e), jnp.append(its[:2], mine[2:])),
            "on m": (chart.from_primal(on_m), jnp.append(mine[:2], its[2:])),
            "stationary": (jax.grad(lambda x: d(e_leaf.embed(x), s))(free), 0),
            "inherited": (
                e_leaf.divergence(e_leaf.coordinates(anchor), free),
                d(anchor, on_e),
            ),
            "density": (e_leaf.conditional_log_density(f, free), f(on_e)),
        }

    for_all(pairs, *cases(6))


def test_conditional_density_is_zero_where_the_leaf_ends():
    prior = geo.ConjugatePrior(geo.Normal(), 5.0, np.array([-2.0, 1.0]))
    leaf = geo.mixed_coordinates(prior, [[0], [1]], [[1], [0]]).m_leaf([0.5, 1.0])
    density = jax.jit(lambda x: leaf.conditional_log_density(prior.log_density, x))
    assert density(np.array([-0.1])) == -np.inf
    # With the mean fixed at 1, θ₁ has the density θ₁^(5/2 + 1) exp(−5θ₁).
    close(
        density(np.array([2.0])) - density(np.array([1.0])), 3.5 * np.log(2) - 5, 1e-7
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: geo.mixed_coordinates(f, [[1, 2], [1, 2]]), "independent"),
        (lambda f: geo.mixed_coordinates(f, [[0], [0]]), "independent"),
        (lambda f: geo.mixed_coordinates(f, [[1], [0]], [[1], [1]]), "not orthogonal"),
        (lambda f: geo.mixed_coordinates(f, [[1], [0]], np.eye(2)), "has 1 columns"),
        (lambda f: geo.k_cut(f, 3, 2), "between 0 and 2"),
        (lambda f: geo.k_cut(f, 1, 2).from_primal([1.0]), "Expected 2 coordinates"),
        (lambda f: geo.k_cut(f, 1, 2).m_leaf([-1.0, 0.0]), "outside the domain"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call(geo.Normal())
