"""Coefficients that are linear given the others follow their curved ridge."""

import jax
import numpy as np
import pytest

import foliax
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
