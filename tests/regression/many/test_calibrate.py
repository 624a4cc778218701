"""Simulation-based calibration passes right models, and fails broken ones."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import foliax
from foliax import InputError
from foliax.regression.many import Calibration, _calibrate
from foliax.regression.many._ranks import overall, p_values, rank
from tests.shared import SLOW

QUIET = {"seed": 0, "progress": False, "cores": 1}


def table(rows=20):
    random = np.random.default_rng(0)
    x, z, y = random.normal(size=(3, rows))
    others = {"g": np.arange(rows) % 5, "k": np.arange(rows) % 3, "n": 6, "w": 2}
    return pd.DataFrame({"x": x, "z": z, "y": y, "time": np.exp(y), **others})


def laplace(stretch):
    def log_likelihood(y, mu, b):
        return -jnp.abs(y - mu) / b - jnp.log(2 * b)

    def draw(random, mu, b):
        return random.laplace(mu, stretch * b)

    parameters = {"b": foliax.priors.Gamma(5, 5)}
    return foliax.Family("own", log_likelihood, parameters=parameters, draw=draw)


def test_a_right_model_passes():
    found = foliax.Model("y ~ x", table()).calibrate(60, **QUIET)
    assert found.passed and repr(found).startswith("Passed")
    assert list(found.ranks) == ["Intercept", "x", "sigma", "log-likelihood"]


def test_draws_that_disagree_with_the_likelihood_fail():
    found = foliax.Model("y ~ x", table(40), family=laplace(1.5)).calibrate(25, **QUIET)
    assert found.verdict.startswith("The posterior of b is too high")
    assert found.table.bias["b"] > 1 and repr(found).startswith("FAILED")


@SLOW
def test_the_same_family_passes_with_the_right_draws():
    model = foliax.Model("y ~ x", table(40), family=laplace(1))
    assert model.calibrate(100, **QUIET).passed


def test_a_fit_that_ignores_the_data_fails_by_its_log_likelihood(monkeypatch):
    sampled = _calibrate.sampled
    monkeypatch.setattr(_calibrate, "sampled", lambda *a: sampled(*a, prior_only=True))
    found = foliax.Model("y ~ x", table()).calibrate(15, **QUIET)
    assert list(found.table.index[found.table.p_value < 0.01]) == ["log-likelihood"]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + (z | g)", {}),
        (["y ~ s(x)", "sigma ~ z"], {}),
        ("k ~ x", {"family": "cumulative"}),
        ("y ~ x + z", {"priors": {"coefficients": "Horseshoe()"}}),
        ("y ~ x + z", {"priors": {"coefficients": "R2D2()"}}),
    ],
)
def test_the_prior_is_the_same_for_every_simulated_response(
    formula, options, monkeypatch
):
    model, seen = foliax.Model(formula, table(30), **options), []

    def record(regression, *arguments):
        seen.append(regression)
        raise InputError("Seen.")

    def of_prior(stated, count, seed):
        process = _calibrate.Process(stated.recipe, stated.regression.all_variables)
        values = np.sort(np.random.default_rng(0).random((count, len(process.names))))
        return process, values

    monkeypatch.setattr(_calibrate, "sampled", record)
    monkeypatch.setattr(_calibrate.Truths, "of_prior", of_prior)
    with pytest.raises(InputError, match="Seen"):
        model.calibrate(10, **QUIET)
    first = model._stated.regression
    for other in seen:
        assert other.priors == first.priors
        for a, b in zip(first.terms.values(), other.terms.values(), strict=True):
            jax.tree.map(
                np.testing.assert_allclose, *map(jax.tree.leaves, (a.prior, b.prior))
            )
    assert len(seen) == 10


@SLOW
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("p(k, n) ~ x + (1 | g)", "binomial"),
        ("cbind(k, g, n) ~ x", "multinomial"),
        ("truncated(time, lb=0) ~ x", "gaussian"),
    ],
)
def test_other_models_pass(formula, family):
    priors = {"Intercept": "Normal(1, 0.5)", "x": "Normal(0, 0.3)"}
    model = foliax.Model(formula, table(), family=family, priors=priors)
    assert model.calibrate(40, **QUIET).passed


def test_ranks_are_uniform_with_few_draws_and_ties():
    random = np.random.default_rng(0)
    values = random.integers(3, size=(4, 4000))
    assert overall(p_values(rank(values[1:], values[0], random)[:, None])) > 0.01


def test_the_verdict_allows_for_many_parameters_and_names_the_fault():
    random = np.random.default_rng(0)
    every = [overall(p_values(random.random((30, 10)))) for _ in range(60)]
    assert np.mean(np.array(every) < 0.1) <= 0.2  # Unadjusted, it would be 0.9.
    draws, truth = random.normal(size=(255, 200)), random.normal(size=200)
    faults = {"too low": draws - 0.4, "too wide": draws * 1.4, "misses": draws / 1.4}
    for fault, wrong in faults.items():
        ranks = pd.DataFrame({"a": rank(wrong, truth, random)})
        assert fault in Calibration(ranks, (), 0, 0).verdict
    right = pd.DataFrame({"a": rank(draws, truth, random)})
    assert Calibration(right, (), 0, 0).passed
    assert "too few" in Calibration(right, (), 0, failed=300).verdict


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"priors": {"x": "Flat()"}}, "flat prior"),
        ("y ~ x", {"weights": "w"}, "weighted rows"),
        ("Surv(time, k > 0) ~ x", {"family": "weibull"}, "censored"),
        ("y ~ me(x, time)", {}, "true values"),
        (["y ~ x", "z ~ x"], {}, "one response"),
    ],
)
def test_what_cannot_be_simulated_is_refused(formula, options, message):
    with pytest.raises(InputError, match=message):
        foliax.Model(formula, table(), **options).calibrate(**QUIET)


def test_counts_too_large_to_simulate_are_refused():
    """NumPy caps their rate, so they would not come from the model."""
    priors = {"Intercept": foliax.priors.Normal(45, 1)}
    model = foliax.Model("k ~ 1", table(), family="negativebinomial", priors=priors)
    with pytest.raises(InputError, match="too large to simulate"):
        model.calibrate(10, **QUIET)
