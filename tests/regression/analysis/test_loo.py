"""Leave-one-out where importance sampling fails, against exact values."""

import functools
import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

import foliax
from foliax.plots._report import _cross_validation
from foliax.priors import Constant, HalfNormal, Normal
from foliax.regression import _loo, _refits
from foliax.regression._refits import lessened
from foliax.regression.analysis._quadrature import log_integral
from foliax.regression.analysis._tempering import log_predictive
from tests.quick import quick_compilation  # noqa: F401
from tests.regression.analysis.made_up import made_up, table
from tests.shared import SLOW

pytestmark = pytest.mark.filterwarnings("ignore:Pareto k")
QUIET = {"seed": 0, "progress": False}


def on_grid(log_prior, log_likelihood):
    """Each row's log density given the others, from (point) and (row, point)."""
    whole = log_prior + log_likelihood.sum(0)
    return special.logsumexp(whole) - special.logsumexp(whole - log_likelihood, 1)


def normal_left_out(y, covariance):
    precision = np.linalg.inv(covariance)
    own = precision.diagonal()
    return stats.norm.logpdf(precision @ y / own, 0, own**-0.5)


def assert_mended(fit, exact, method):
    """Plain PSIS is far off. A row may err by three times what a refit allows."""
    plain, found = fit.loo(budget=0), fit.loo()
    assert plain.warning and plain.elpd - exact.sum() > 1
    assert not found.warning and not len(found.doubtful)
    assert (found.method == method).any()
    assert_allclose(found.elpd_i, exact, atol=0.3, rtol=0.006)
    assert abs(found.elpd - exact.sum()) < (plain.elpd - exact.sum()) / 2
    return found


@functools.cache
def overdispersed():
    """A Poisson regression of counts that vary far more than it allows."""
    random = np.random.default_rng(0)
    x = random.normal(size=40)
    y = random.poisson(np.exp(3 + 0.5 * x + random.normal(size=40)))
    priors = {"Intercept": Normal(0, 5), "x": Normal(0, 5)}
    options = {"priors": priors, "center_predictors": False, **QUIET}
    fit = foliax.fit("y ~ x", {"x": x, "y": y}, family="poisson", **options)
    a, b = np.reshape(np.mgrid[2.5:4.5:250j, -0.5:1.5:250j], (2, -1))
    rows = stats.poisson.logpmf(y[:, None], np.exp(a + np.outer(x, b)))
    return fit, on_grid(-(a**2 + b**2) / 50, rows)


def test_overdispersed_counts_are_refitted():
    fit, exact = overdispersed()
    found = assert_mended(fit, exact, "refitted")
    high = found.influence_pareto_k > found.good_k
    assert_array_equal(found.method == "refitted", high)
    assert found.refits >= high.sum() and f"{high.sum().item()} refitted" in str(found)


def test_the_budget_limits_refits_and_the_rest_are_named():
    fit = overdispersed()[0]
    with pytest.warns(UserWarning, match=r"loo\(budget=0.2\) allows"):
        found = fit.loo(budget=0.02)
    plain = fit.loo(budget=0)
    assert found.refits == 2 and plain.refits == 0
    assert found.warning and set() < set(found.doubtful) < set(plain.doubtful)
    assert "k̂ >" in foliax.compare(fit, plain, budget=0).diag_elpd.iloc[0]


def test_dear_refits_use_up_the_budget_sooner(monkeypatch):
    """Wide tables cost far more than their rows say. Here one refit is that dear."""
    monkeypatch.setattr(_refits, "MAX_COUNTED", 1e6)
    with pytest.warns(UserWarning, match=r"loo\(budget=10\) allows"):
        assert overdispersed()[0].loo().refits == 1


def test_a_group_effect_takes_a_true_values_place_only_if_that_lowers_k():
    """The rows follow their true values, and integrating `g` leaves those as drawn."""
    data = table(24).assign(e=1.0, g=np.arange(24) // 2)
    data["y"] = data.x + 30.0 * (data.index == 0)
    fixed = {"me(x, e)": 1, "sigma": 0.02, "1|g": 0, "1|g_sigma": 0.02}
    found = made_up("y ~ me(x, e) + (1 | g)", data, fixed=fixed).loo()
    assert found.warning and (found.pareto_k <= found.influence_pareto_k).all()


@pytest.mark.parametrize("budget", [-1, math.nan, "all", None])
def test_a_budget_is_a_number(budget):
    with pytest.raises(foliax.InputError, match="budget must"):
        overdispersed()[0].loo(budget=budget)


def test_a_loaded_fit_compare_and_the_report_give_the_same(tmp_path):
    fit = overdispersed()[0]
    fit.save(tmp_path / "fit.nc")
    loaded, found = foliax.load(tmp_path / "fit.nc"), fit.loo(budget=math.inf)
    assert_array_equal(foliax.compare(found, loaded).elpd, found.elpd)
    assert fit.loo(budget=0.1).treatment in _cross_validation(fit, 40)


def test_a_pool_sums_up_what_was_done_for_its_fits():
    fit = overdispersed()[0]
    found, own = foliax.pool([fit, fit]).loo(budget=0.02), fit.loo(budget=0.02)
    assert found.refits == 2 * own.refits
    assert_array_equal(found.doubtful, own.doubtful)
    assert_array_equal(found.method, own.method)


def test_a_fit_that_has_not_converged_is_not_refitted():
    data = table().assign(y=lambda d: d.y.where(d.index != 9, 900))
    with pytest.warns(UserWarning, match="once the fit itself has converged"):
        found = made_up("y ~ x", data, family="poisson").loo()
    assert found.refits == 0 and 9 in found.doubtful


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ x + s(z) + (x | g); sigma ~ x", "gaussian"),
        ("y ~ x + offset(log(exposure)) + rw1(time)", "negativebinomial"),
        ("grade ~ x", "cumulative"),
        ("exposure ~ x", "cox"),
        ("y ~ a * exp(b * z); a ~ 1; b ~ 1", "gaussian"),
    ],
)
def test_a_refit_keeps_the_default_priors(formula, family):
    data = table().assign(y=lambda d: d.y.where(d.index != 9, 40))
    fit = made_up(formula, data, family=family)
    again = fit._recipe.specify(lessened(fit._training, None, 9, 0.0))
    assert again.priors == fit.priors
    assert again.likelihoods[0].weight.sum() == len(data) - 1


@functools.cache
def with_row_effects():
    random = np.random.default_rng(0)
    y = random.poisson(np.exp(2 + 1.2 * random.normal(size=40)))
    data = pd.DataFrame({"y": y, "row": range(40)})
    priors = {"Intercept": Normal(0, 5), "group_sd": HalfNormal(2)}
    fit = foliax.fit("y ~ (1 | row)", data, family="poisson", priors=priors, **QUIET)
    a, sd = np.reshape(np.mgrid[0.5:3.5:40j, 0.3:2.5:40j], (2, -1))
    eta = np.linspace(-8, 8, 1500)[:, None]
    likelihood = stats.poisson.pmf(y, np.exp(eta)).T
    rows = np.log(likelihood @ stats.norm.pdf(eta, a, sd) * (eta[1] - eta[0]))
    return fit, on_grid(-(a**2) / 50 - sd**2 / 8, rows)


def test_observation_level_effects_are_integrated_out():
    fit, exact = with_row_effects()
    found = assert_mended(fit, exact, "integrated")
    own = found.method.values == "integrated"
    assert_allclose(found.elpd_i[own], exact[own], atol=0.05)
    assert found.refits == 0


def test_the_budget_limits_integrals(monkeypatch):
    monkeypatch.setattr(_loo, "BUDGET", 1000)
    found = with_row_effects()[0].loo(budget=0.005)
    own = found.method == "integrated"
    assert own.sum() == 5 and (found.influence_pareto_k[own] > found.good_k).all()
    assert found.warning


def slopes():
    """Three precise rows for each subject, and the covariance of all."""
    random = np.random.default_rng(0)
    g, x = np.repeat(range(12), 3), random.normal(size=36)
    covariance = np.equal.outer(g, g) * (1 + np.outer(x, x)) + 4 + 0.01 * np.eye(36)
    y = np.linalg.cholesky(covariance) @ random.normal(size=36)
    return pd.DataFrame({"g": g, "x": x, "y": y}), covariance


@SLOW
def test_a_row_of_several_responses_is_left_out_of_each_that_has_it():
    """In `y` an intercept and a slope are integrated along one line. Row 3 is an
    outlier of `b`, which has no effects."""
    data, covariance = slopes()
    b = np.random.default_rng(1).normal(size=36) + 60 * (data.index == 3)
    data["b"] = np.where(data.index == 0, np.nan, b)
    priors = {"Intercept": Normal(0, 2), "group_sd": Constant(1)}
    formulas = ["se(y, 0.1) ~ (x || g)", "se(b, 1) ~ 1"]
    fit = foliax.fit(formulas, data, priors=priors, **QUIET)
    own = normal_left_out(b[1:], 4 + np.eye(35))
    assert_mended(fit["b"], own, "refitted")
    exact = normal_left_out(data.y, covariance)
    assert assert_mended(fit["y"], exact, "integrated").refits == 0
    exact += np.append(0, own)
    assert assert_mended(fit, exact, "integrated").method[3] == "refitted"


@pytest.mark.parametrize("distance", [0, 3, 10, 300])
def test_tempering_finds_the_density_of_any_outlier(distance):
    """The other rows leave the mean N(0, 1), and this one's error has the sd 0.5."""
    random, made = np.random.default_rng(0), []

    def refit(weight):
        made.append(weight)
        precision = 1 + 4 * weight
        mean = 4 * weight * distance / precision
        draws = random.normal(mean, precision**-0.5, (4, 500))
        return stats.norm.logpdf(distance, draws, 0.5)

    found, precise = log_predictive(refit(1.0), refit)
    exact = stats.norm.logpdf(distance, 0, 1.25**0.5)
    assert precise and found == pytest.approx(exact, abs=0.3, rel=0.006)
    if distance >= 10:
        found, precise = log_predictive(refit(1.0), lambda w: None if w else refit(w))
        assert not precise and math.isfinite(found)


@pytest.mark.parametrize("sd", [0.01, 1, 5])
@pytest.mark.parametrize(
    "log_likelihood",
    [
        lambda eta: stats.poisson.logpmf(0, np.exp(eta)),
        lambda eta: stats.poisson.logpmf(5000, 3000 * np.exp(eta)),
        lambda eta: special.log_expit(eta - 3),
        lambda eta: stats.laplace.logpdf(eta, 1, 0.3),
        lambda eta: stats.t.logpdf(eta, 3, 4, 0.5),
    ],
)
def test_integrals_are_scipys(log_likelihood, sd):
    t = np.linspace(-25, 25, 200_001)
    logs = log_likelihood(sd * t) + stats.norm.logpdf(t)
    exact = logs.max() + np.log(integrate.trapezoid(np.exp(logs - logs.max()), t))
    starts = np.random.default_rng(0).choice(t, (1, 20), p=special.softmax(logs))
    found = log_integral(lambda t: log_likelihood(sd * t), starts)
    assert_allclose(found, exact, atol=0.02)
