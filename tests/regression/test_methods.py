"""The thesis's samplers on regressions."""

import jax
import numpy as np
import pytest

import foliax
from foliax.priors import Normal
from foliax.regression._generator import posterior_generator
from foliax.samplers import Method
from tests.geometry.conftest import _float64, quick_compilation  # noqa: F401
from tests.regression.simulate import problem_of
from tests.shared import SLOW

RANDOM = np.random.default_rng(0)
X, GROUP = RANDOM.normal(size=40), np.arange(40) % 4
DATA = {
    "x": X,
    "g": GROUP,
    "count": RANDOM.poisson(np.exp(0.5 * X - 1)),
    "size": RANDOM.gamma(3, np.exp(0.3 * X)),
    "yes": RANDOM.logistic(size=40) < X + GROUP - 1.5,
}
PRIORS = {"Intercept": Normal(0, 2), "x": Normal(0, 2)}


def assert_means_agree(table, means, errors=0.0):
    error = np.hypot(table["sd"] / np.sqrt(table["ess_bulk"]), errors)
    assert np.all(np.abs(table["mean"] - means) < 5 * error)


def test_gibbs_on_a_poisson_regression_matches_quadrature():
    fit = foliax.fit(
        *("count ~ x", DATA),
        **{"family": "poisson", "priors": PRIORS, "center_predictors": False},
        **{"method": "gibbs", "chains": 8, "draws": 400, "seed": 0, "progress": False},
    )
    grid = np.stack(np.meshgrid(*[np.linspace(-4, 4, 200)] * 2), -1).reshape(-1, 2)
    eta = grid @ np.vstack([np.ones(40), X])
    weights = np.exp(eta @ DATA["count"] - np.exp(eta).sum(1) - (grid**2).sum(1) / 8)
    means = np.average(grid, 0, weights)
    assert_means_agree(fit.summary(), means)
    sds = np.average((grid - means) ** 2, 0, weights) ** 0.5
    np.testing.assert_allclose(fit.summary()["sd"], sds, rtol=0.08)
    assert fit.trace["posterior"].attrs["sampler"].startswith("gibbs")


@SLOW
def test_orthogonal_gibbs_agrees_with_the_engine_on_a_multilevel_model():
    model = foliax.Model("yes ~ x + (1 | g)", DATA, family="bernoulli")
    ours, engine = (
        model.fit(method=method, seed=0, progress=False).summary(levels=True)
        for method in (Method("orthogonal_gibbs", block_size=4), "auto")
    )
    assert_means_agree(ours, engine["mean"], engine["sd"] / np.sqrt(engine["ess_bulk"]))


def test_with_normal_priors_the_generator_is_the_posterior_one():
    problem = problem_of(
        foliax.Model("count ~ x", DATA, family="poisson", priors=PRIORS)
    )
    generator = posterior_generator(problem)

    def gap(position):
        return generator.value(position) + problem.target.evaluate(position)[0]

    gaps = jax.jit(jax.vmap(gap))(2 * np.random.default_rng(0).normal(size=(8, 2)))
    assert not generator.is_quadratic
    assert np.ptp(gaps) < 1e-8


def test_a_family_with_a_dispersion_gets_a_convex_generator():
    generator = posterior_generator(
        problem_of(foliax.Model("size ~ x", DATA, family="gamma"))
    )
    points = 3 * np.random.default_rng(0).normal(size=(20, 3))
    assert np.linalg.eigvalsh(jax.jit(jax.vmap(generator.metric))(points)).min() > 0


def test_hopeless_sizes_and_unknown_names_are_refused():
    wide = {"y": np.arange(1200) % 3, "g": np.arange(1200) // 2}
    model = foliax.Model("y ~ 1 + (1 | g)", wide, family="poisson")
    with pytest.raises(foliax.InputError, match="Did you mean 'orthogonal_gibbs'"):
        model.fit(method="orthogonal-gibbs")
    with pytest.raises(foliax.InputError, match="limited to 500 parameters"):
        model.fit(method="orthogonal_gibbs", progress=False)
