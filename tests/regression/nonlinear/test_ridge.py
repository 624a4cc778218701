"""Coefficients that are linear given the others follow their curved ridge."""

import jax
import numpy as np
import pytest
from scipy.optimize import curve_fit

import foliax
from foliax.errors import InputError
from foliax.priors import Normal
from foliax.regression.model import _in_logs
from foliax.regression.posterior import _ridge
from tests.regression.simulate import problem_of
from tests.regression.traps import spring

FORMULA = "y ~ level + size * exp(rate * year); level ~ 1; size ~ 0 + kind; rate ~ 1"
PRIORS = {"size_coefficients": "LogNormal(-5, 5)", "rate_Intercept": "Normal(0, 1)"}
PRIORS["level_Intercept"] = "Normal(0, 10)"


def problem(seed):
    random = np.random.default_rng(seed)
    year, kind = random.uniform(40, 60, 300), random.choice(3, 300, p=[0.6, 0.38, 0.02])
    y = random.normal(2 + (1 + kind) * np.exp(0.15 * (year - 50)), 0.3)
    data = {"y": y, "year": year, "kind": np.array(["a", "b", "rare"])[kind]}
    return problem_of(foliax.Model(FORMULA, data, priors=PRIORS))


@pytest.mark.usefixtures("x64")
def test_the_log_determinant_is_that_of_the_map():
    (ridge,) = problem(0).target.prior.maps
    assert isinstance(ridge, _ridge.Ridge)

    def moved(shift):
        return shift + ridge.shifts @ ridge.move(shift[:, None])[0][:, 0]

    shifts = 2 * np.random.default_rng(1).standard_normal((5, 4))
    jacobians = jax.jit(jax.vmap(jax.jacfwd(moved), 1))(shifts)
    found = ridge.move(shifts)[1]
    assert np.ptp(found) > 0.5
    np.testing.assert_allclose(found, np.linalg.slogdet(jacobians)[1], atol=1e-6)


@pytest.mark.usefixtures("x64")
def test_positions_are_nearly_standard_normal_only_along_the_ridge(monkeypatch):
    def misfit():
        z = np.random.default_rng(1).standard_normal((6, 500))
        with np.errstate(all="ignore"):
            log_w = problem(2).target.evaluate_batch(z)[0] + (z**2).sum(0) / 2
        return np.subtract(*np.nanquantile(np.fmax(log_w, -1e9), [0.75, 0.25]))

    assert misfit() < 1.5
    monkeypatch.setattr(_ridge, "MIN_BEND", np.inf)
    assert misfit() > 3


def test_the_truth_exposes_a_ridge_without_its_determinant(monkeypatch):
    monkeypatch.setattr(_ridge, "log_determinant", lambda root: 0 * root[..., 0, 0])
    ((_, wrong),) = spring("power_law", 1, [0])  # Its scale has a normal prior.
    assert wrong


def test_the_truth_exposes_a_logarithm_without_its_jacobian(monkeypatch):
    """Without it, the normal prior of the logarithm has its mean σ² lower."""
    ((_, wrong),) = spring("power_law", 0, [0])  # Its scale has a lognormal prior.
    assert not wrong
    monkeypatch.setattr(
        _in_logs, "Normal", lambda mu, sigma: Normal(mu - sigma**2, sigma)
    )
    ((_, wrong),) = spring("power_law", 0, [0])
    assert wrong


def test_modes_that_bend_differently_are_sampled_together():
    """The two decays can change places, so each order has half of the mass."""
    random = np.random.default_rng(0)
    t = random.uniform(0, 10, 300)
    y = random.normal(5 * np.exp(-t) + 3 * np.exp(-0.3 * t), 0.1)
    formula = "y ~ a*exp(-exp(k)*t) + b*exp(-exp(m)*t); a ~ 1; b ~ 1; k ~ 1; m ~ 1"
    sds = {"a": 10, "b": 10, "k": 2, "m": 2}
    priors = {f"{name}_Intercept": f"Normal(0, {sd})" for name, sd in sds.items()}
    fit = foliax.fit(formula, {"t": t, "y": y}, priors=priors, seed=0, progress=False)
    draws = fit.trace.posterior
    assert abs((draws["k_Intercept"] > draws["m_Intercept"]).mean() - 0.5) < 0.05


GROWTH = "y ~ a * exp(b * year); a ~ 1; b ~ 1"


def growth(seed, middle, rate=0.01):
    """The standard error of log a is about `middle` / 1,000."""
    random = np.random.default_rng(seed)
    t = random.uniform(-25, 25, 200)
    return {"year": middle + t, "y": random.normal(10 * np.exp(rate * t), 2)}


@pytest.mark.parametrize(
    ("seed", "middle", "rate"), [(0, 1000, 0.01), (1, 1975, -0.03), (2, 12_000, 0.01)]
)
def test_a_curve_of_raw_years_agrees_with_least_squares(seed, middle, rate):
    data = growth(seed, middle, rate)
    (right, _), covariance = curve_fit(
        lambda t, b, a: a * np.exp(b * t), data["year"] - middle, data["y"], [0, 10]
    )
    fit = foliax.fit(GROWTH, data, seed=0, progress=False)
    found, error = fit.summary().loc["b_Intercept"], covariance[0, 0] ** 0.5
    assert isinstance(fit.priors["a_Intercept"], foliax.priors.LogNormal)
    assert found["mean"] == pytest.approx(right, abs=0.15 * error)
    assert found["sd"] == pytest.approx(error, rel=0.08)


def test_so_does_one_of_counts_with_their_glm():
    random = np.random.default_rng(1)
    year = random.uniform(1950, 2000, 100)
    data = {"year": year, "y": random.poisson(10 * np.exp(0.05 * (year - 1975)))}
    options = {"family": "poisson", "seed": 0, "progress": False}
    right = foliax.fit("y ~ year", data, **options).summary().loc["year"]
    found = foliax.fit(GROWTH, data, link="identity", **options).summary().iloc[-1]
    assert found["mean"] == pytest.approx(right["mean"], abs=0.15 * right["sd"])
    assert found["sd"] == pytest.approx(right["sd"], rel=0.08)


@pytest.mark.parametrize(
    ("formula", "middle"), [(GROWTH, 25_000), (GROWTH.replace("~ a", "~ -a"), 1975)]
)
def test_a_ridge_that_no_default_suits_is_refused(formula, middle):
    with pytest.raises(InputError, match="subtract a typical value"):
        foliax.Model(formula, growth(0, middle))


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    ("prior", "curved"), [("LogNormal(15, 10)", False), ("Normal(0, 1e8)", True)]
)
def test_independent_proposals_are_kept_from_a_ridge_that_stays_curved(prior, curved):
    """They gave b an sd that was a quarter too small, and converged."""
    random = np.random.default_rng(1)
    t = random.uniform(-25, 25, 100)
    data = {"x": 100 + t, "y": random.normal(30 / (1 + np.exp(-0.15 * t)), 2)}
    formula = "y ~ c / (1 + a * exp(b * x)); a ~ 1; b ~ 1; c ~ 1"
    priors = {"a_Intercept": prior, "b_Intercept": "Normal(0, 1)"}
    model = foliax.Model(formula, data, priors=priors)
    assert problem_of(model).needs_gradients == curved


@pytest.mark.parametrize("seed", range(2))
def test_a_profile_that_cannot_move_rules_nothing_out(seed):
    """Gompertz's a is e¹⁹⁷ here, and the pilot ends on a ridge far from that."""
    random = np.random.default_rng(seed)
    t = random.uniform(-25, 25, 60)
    data = {"year": 1975 + t, "y": random.normal(30 * np.exp(-np.exp(-0.1 * t)), 1)}
    with pytest.raises(InputError, match="No default prior"):
        foliax.Model("y ~ c * exp(-a * exp(b * year)); a ~ 1; b ~ 1; c ~ 1", data)
