import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from foliax import geometry as geo
from foliax.errors import InputError
from tests.geometry.cases import close, random_definite


def grid(*axes):
    return np.array(list(itertools.product(*axes)))


# Each case gives a family, natural parameters, a quadrature that is exact for it to
# rounding, and SciPy's log density on the quadrature's nodes.


def normal(rng):
    mean, sd, nodes = rng.normal(), rng.uniform(0.5, 2), np.arange(-25, 25, 0.2)
    point = np.array([0.5, mean]) / sd**2
    return geo.Normal(), point, nodes, 0.2, stats.norm(mean, sd).logpdf(nodes)


def multivariate_normal(rng):
    mean, covariance = rng.normal(size=2), random_definite(rng, 2) / 4 + np.eye(2) / 2
    nodes, family = grid(*[np.arange(-16, 16, 0.4)] * 2), geo.MultivariateNormal(2)
    point = jax.jit(family.from_moments)(mean, covariance)
    return (
        family,
        point,
        nodes,
        0.16,
        stats.multivariate_normal(mean, covariance).logpdf(nodes),
    )


def bernoulli(rng):
    p, nodes = rng.uniform(size=2), grid([0, 1], [0, 1])
    return (
        geo.Bernoulli(),
        special.logit(p),
        nodes,
        1,
        stats.bernoulli(p).logpmf(nodes).sum(1),
    )


def categorical(rng):
    p = rng.dirichlet(np.ones(4))
    return geo.Categorical(4), np.log(p[1:] / p[0]), np.arange(4), 1, np.log(p)


def poisson(rng):
    rate, nodes = rng.uniform(0.5, 9, 1), np.arange(80)
    return geo.Poisson(), np.log(rate), nodes, 1, stats.poisson(rate).logpmf(nodes)


def exponential(rng):
    rate, nodes = rng.uniform(0.5, 3, 1), np.exp(np.arange(-35, 6, 0.1))
    return (
        geo.Exponential(),
        -rate,
        nodes,
        0.1 * nodes,
        stats.expon(0, 1 / rate).logpdf(nodes),
    )


def unit_normal(rng):
    mean, nodes = rng.normal(size=1), np.arange(-15, 15, 0.2)
    return geo.UnitNormal(), mean, nodes, 0.2, stats.norm(mean).logpdf(nodes)


def logistic(rng):
    design = np.random.default_rng(0).normal(size=(5, 2))
    point, nodes = rng.normal(size=2), grid(*[[0, 1]] * 5)
    logs = stats.bernoulli(special.expit(design @ point)).logpmf(nodes).sum(1)
    return geo.GeneralizedLinear(geo.Bernoulli(), design), point, nodes, 1, logs


@jax.jit
def describe(family, a, b, nodes):
    mean = family.mean_parameters(a)
    return (
        jax.vmap(family.log_prob, (None, 0))(a, nodes),
        jax.vmap(family.statistic)(nodes),
        mean,
        family.fisher_information(a),
        family.kl(a, b),
        family.natural_parameters(mean),
    )


@pytest.mark.parametrize(
    "case",
    [
        normal,
        multivariate_normal,
        bernoulli,
        categorical,
        poisson,
        exponential,
        unit_normal,
        logistic,
    ],
)
def test_family_against_scipy(case):
    rng = np.random.default_rng(1)
    for _ in range(3):
        (family, a, nodes, weights, logs), (_, b, _, _, others) = case(rng), case(rng)
        found = jax.device_get(describe(family, a, b, nodes))
        log_probs, statistics, mean, fisher, kl, natural = found
        mass = weights * np.exp(logs)
        close(log_probs, logs)
        close(mean, mass @ statistics)
        close(fisher, ((statistics - mean).T * mass) @ (statistics - mean))
        close(kl, mass @ (logs - others))
        close(natural, a)


def test_normal_moments_both_ways():
    rng = np.random.default_rng(2)
    for family, moments in [
        (geo.Normal(), (1.5, 0.3)),
        (geo.MultivariateNormal(3), (rng.normal(size=3), random_definite(rng, 3))),
    ]:
        back = jax.jit(lambda f, m: f.to_moments(f.from_moments(*m)))(family, moments)
        close(back[0], moments[0])
        close(back[1], moments[1])


def test_bernoulli_derivatives_at_zero():
    third = jax.jacfwd(geo.Bernoulli().metric)
    close(jax.jit(jax.jacfwd(third))(np.zeros(1)).ravel(), -1 / 8)


def test_a_large_design_gives_the_same_metric():
    rng = np.random.default_rng(3)
    design, point = rng.normal(size=(2000, 10)), rng.normal(size=10) / 4
    metric = jax.jit(geo.GeneralizedLinear(geo.Poisson(), design, 2.0).metric)(point)
    close(metric, 2 * (design.T * np.exp(design @ point)) @ design)


def test_conjugate_prior_has_its_exact_expectation():
    family, mean = geo.Normal(), np.array([-2.0, 0.8])
    prior = geo.ConjugatePrior(family, 6.0, mean)
    first, location = grid(np.exp(np.arange(-12, 3, 0.1)), np.arange(-14, 14, 0.1)).T
    points = np.column_stack([first, 2 * first * 0.8 + location * np.sqrt(first) / 2])
    logs, means = jax.jit(
        jax.vmap(lambda x: (prior.log_density(x), family.gradient(x)))
    )(points)
    mass = np.exp(logs) * first**1.5
    close(mass @ np.asarray(means) / mass.sum(), mean)


def test_conjugate_update_is_bayes_rule():
    rng = np.random.default_rng(4)
    family, outcomes = geo.Normal(), rng.normal(size=7)
    prior = family.conjugate_prior(2.0, [-3.0, 1.0])

    @jax.jit
    @jax.vmap
    def check(point):
        updated = prior.update(outcomes)
        likelihood = jax.vmap(family.log_prob, (None, 0))(point, outcomes).sum()
        along = jnp.array([[1.0], [2.0]])
        return [
            (updated.log_density(point), prior.log_density(point) + likelihood),
            (geo.primal_coordinates(updated, updated.gradient(point)), point),
            (updated.metric(point), jax.hessian(updated)(point)),
            *zip(
                updated.expand(point, along),
                geo.convex(updated).expand(point, along),
                strict=True,
            ),
        ]

    for actual, expected in check(rng.uniform(0.2, 2, size=(5, 2))):
        close(actual, expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: geo.Normal().conjugate_prior(1, [-1.0, 2.0]), "proper only if"),
        (lambda: geo.Normal().conjugate_prior(0, [-5.0, 2.0]), "must be positive"),
        (
            lambda: geo.Poisson().conjugate_prior(1, [2.0]).update([1, -2]),
            "index 1 cannot",
        ),
        (
            lambda: geo.Poisson().conjugate_prior(1, [2.0]).update([[1, 2]]),
            "one outcome in each",
        ),
        (lambda: geo.Categorical(3)([1.0]), "expects 2 numbers"),
        (
            lambda: geo.GeneralizedLinear(geo.Poisson(), np.eye(3))([1.0]),
            "does not fit",
        ),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
