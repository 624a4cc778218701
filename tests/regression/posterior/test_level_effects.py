"""Intercepts of levels with few discrete rows, placed by conditional quantiles."""

from dataclasses import replace

import jax
import numpy as np
import pytest

import foliax
from foliax.regression.posterior import _level_effects, _level_fit, _level_profile
from foliax.regression.posterior._level_effects import LevelEffects
from foliax.regression.posterior._target import Posterior
from tests.quick import quick_compilation  # noqa: F401
from tests.regression.posterior.test_density import gaps
from tests.regression.simulate import problem_of, respond

pytestmark = pytest.mark.usefixtures("x64")


@pytest.fixture
def always(monkeypatch):
    """Even for the twin's small table, whose sds are vague. Gives the maps made."""
    made, coordinates = [], _level_fit._coordinates

    def recorded(profile):
        made.append(coordinates(profile))
        return made[-1]

    monkeypatch.setattr(_level_fit, "MIN_MISFIT", 0)
    monkeypatch.setattr(_level_profile, "MAX_VAGUE", 3)
    monkeypatch.setattr(_level_fit, "_coordinates", recorded)
    return made


@pytest.mark.parametrize(
    ("formula", "family", "link"),
    [
        ("y ~ x + (1 | few) + (1 | many) + ar1(trials) + s(z, k=5)", "bernoulli", None),
        ("p(y, trials) ~ kind + (1 | child) + (1 + x | parent)", "binomial", "cloglog"),
        ("y ~ (1 | many) + (1 + x | parent)", "poisson", None),
        ("y ~ 0 + (1 | many) + offset(x / 4)", "negativebinomial", None),
    ],
)
def test_the_density_is_exact(always, formula, family, link):
    found = gaps(formula, family, link, family == "binomial", weights="weight")
    assert always
    assert np.ptp(found) < 1e-5


@pytest.mark.usefixtures("always")
def test_the_twin_exposes_a_quantile_function_with_the_wrong_slope(monkeypatch):
    right = _level_effects.quantile

    def quantile(location, slopes, z, patterns):
        value = right(location, slopes, z, patterns)[0]
        return value, right(location, slopes, z / 2, patterns)[1]

    monkeypatch.setattr(_level_effects, "quantile", quantile)
    jax.clear_caches()
    found = gaps("y ~ x + (1 | many)", "bernoulli")
    jax.clear_caches()
    assert np.ptp(found) > 1e-3


def simulated(family, link="logit", formula="y ~ x + (1 | g)", sd=2.5, rows=3):
    """600 levels of one to so many `rows`, in 60 villages. Many levels are alike."""
    random = np.random.default_rng(0)
    g = np.repeat(np.arange(600), random.integers(1, rows + 1, 600))
    x, village = random.integers(3, size=len(g)), g // 10
    eta = x / 2 - 2 + random.normal(0, sd, 600)[g]
    eta += random.normal(size=60)[village] * ("village" in formula)
    y = respond(random, family, eta, link=link)
    data = {"y": y, "x": x, "g": g, "village": village}
    link = link if family == "bernoulli" else None
    return problem_of(foliax.Model(formula, data, family=family, link=link))


def weights_variance(problem):
    """Of the log importance weights of standard normal positions, in NumPy."""
    z = np.random.default_rng(1).standard_normal((problem.dimension, 200))
    log_density = jax.device_get(problem.target).evaluate_batch(z)[0]
    return np.var(log_density + 0.5 * (z**2).sum(0))


@pytest.mark.parametrize(
    "given",
    [
        ("bernoulli",),
        ("bernoulli", "probit"),
        ("bernoulli", "logit", "y ~ x + (1 | g) + (1 | village)"),
        ("poisson", None, "y ~ x + (1 | g)", 1.5, 1),
        ("negativebinomial",),
    ],
)
def test_positions_are_nearly_standard_normal_where_they_were_not(monkeypatch, given):
    variance = weights_variance(simulated(*given))
    assert variance < 0.5
    monkeypatch.setattr(_level_fit, "MIN_MISFIT", np.inf)
    assert weights_variance(simulated(*given)) > 10 * variance


@pytest.mark.parametrize("given", [{"sd": 0.3}, {"sd": 0.5, "rows": 60}])
def test_levels_that_are_nearly_normal_keep_the_cheaper_coordinates(given):
    problem = simulated("bernoulli", **given)
    maps = [mode.target.prior.maps[0] for mode in problem.modes or [problem]]
    assert not any(isinstance(each, LevelEffects) for each in maps)


def test_the_gradient_in_float32_is_close():
    problem = simulated("bernoulli", formula="y ~ x + (1 | g) + (1 | village)")
    z = np.random.default_rng(1).standard_normal((problem.dimension, 4))
    narrow = replace(problem.target, gradient_prior=problem.target.prior.in_float32())
    wide, gradient = (
        replace(narrow, gradient_prior=None),
        jax.jit(Posterior.gradient_batch),
    )
    np.testing.assert_allclose(gradient(narrow, z), gradient(wide, z), atol=2e-3)
