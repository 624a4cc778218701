"""Calibration, the edges of links, quantile regression, and the peaks of angles."""

import numpy as np
import pytest
from scipy import special, stats

import foliax
from foliax.priors import Constant, Gamma, Normal
from foliax.regression.families import _relinked
from foliax.regression.posterior import _build
from tests.regression.families.calibration import CASES, p_value
from tests.shared import SLOW

QUICK = "beta_binomial", "poisson identity"


def fit(formula, data, seed=0, **options):
    return foliax.fit(formula, data, seed=seed, progress=False, **options)


@pytest.mark.filterwarnings("ignore::foliax.ConvergenceWarning")
@pytest.mark.parametrize(
    "case", [c if c in QUICK else pytest.param(c, marks=SLOW) for c in CASES]
)
def test_ranks_are_uniform(case):
    """benchmarks/regression/calibration.py has more repeats."""
    assert p_value(case, 25) > 1e-3


@pytest.mark.filterwarnings("ignore::foliax.ConvergenceWarning")
def test_ranks_under_another_prior_are_not():
    assert p_value("beta_binomial", 25, {"kappa": Gamma(4, 0.1)}) < 1e-6


def edge_gaps(family, seed, method="auto"):
    """Of the coefficients' means and sds from quadrature's, in those sds.

    The predictors at x = 0 and at x = 1 each lie on one side of 0. The grid is on them.
    """
    random, x = np.random.default_rng(seed), np.linspace(0, 1, 40)
    if family == "poisson":
        y, link, ends = random.poisson((6 * x - 1).clip(0)), "identity", (1.5, 9)
    else:
        y, link, ends = random.random(40) < np.exp(1.5 * (x - 0.8)), "log", (-4, -1.2)
    priors = dict.fromkeys(["Intercept", "x"], Normal(0, 5))
    options = {"family": family, "link": link, "center_predictors": False}
    found = fit(
        "y ~ x", {"x": x, "y": y}, seed, priors=priors, method=method, **options
    )
    first, last = np.meshgrid(*(end * (np.arange(150) + 0.5) / 150 for end in ends))
    at = np.array([first.ravel(), (last - first).ravel()])
    eta, y = at[0] + x[:, None] * at[1], y[:, None]
    rows = (
        stats.poisson.logpmf(y, eta)
        if link == "identity"
        else stats.bernoulli.logpmf(y, np.exp(eta))
    )
    weights = special.softmax(rows.sum(0) - (at**2).sum(0) / 50)
    mean = at @ weights
    sd, table = np.sqrt((at - mean[:, None]) ** 2 @ weights), found.summary()
    assert found.converged
    return np.abs([table["mean"] - mean, table["sd"] - sd]) / sd


@pytest.mark.parametrize("family", ["poisson", "bernoulli"])
@pytest.mark.parametrize("seed", range(3))
def test_mass_that_piles_up_on_an_edge(family, seed):
    assert edge_gaps(family, seed).max() < 0.13  # Four errors, at an ESS of 1,000.


@SLOW
def test_compiled_moves_keep_to_an_edge():
    assert edge_gaps("poisson", 0, "conjugate_directions").max() < 0.13


def test_an_edge_that_is_out_of_place_shows(monkeypatch):
    log_mean = _relinked._Power._log_mean
    monkeypatch.setattr(
        _relinked._Power, "_log_mean", lambda s, e: log_mean(s, e + 0.2)
    )
    assert edge_gaps("poisson", 0).max() > 0.13


@pytest.mark.parametrize(
    ("family", "link", "edge"),
    [("poisson", "identity", 0), ("bernoulli", "log", 1), ("gamma", "inverse", np.inf)],
)
def test_predictions_beyond_an_edge_say_so(family, link, edge):
    x = np.arange(40) % 2
    y = {"poisson": 1 + 9 * x, "gamma": 5 - 4 * x}.get(
        family, np.arange(40) % 10 < 8 - 7 * x
    )
    y = y + (family != "bernoulli") * (np.arange(40) % 3)
    found = fit("y ~ x", {"x": x, "y": y}, family=family, link=link)
    found.predict(kind="response")
    for kind in ("mean", "response"):
        with pytest.warns(UserWarning, match=f"leaves the range of the {family}"):
            assert (found.predict({"x": [-50]}, kind) == edge).all()


def quantile_sds(quantile, rows=1500):
    """Over the sandwich's, for normal errors whose sd is 1 or 3."""
    random, x = np.random.default_rng(0), np.arange(rows) % 4 == 0
    data = {"x": 1.0 * x, "y": random.normal(0, 1 + 2 * x)}
    options = {
        "family": "asymmetriclaplace",
        "priors": {"quantile": Constant(quantile)},
    }
    found, z = fit("y ~ x", data, **options), special.ndtri(quantile)
    unit = np.sqrt(quantile * (1 - quantile) / rows) / stats.norm.pdf(z)
    errors = unit * np.sqrt([4 / 3, 4 / 3 + 36])
    predicted = found.predict_summary({"x": [0, 1]})["mean"]
    assert np.all(abs(predicted - z * np.array([1, 3])) < 4 * errors)
    return found.summary()["sd"][:2].values / errors


@pytest.mark.parametrize("quantile", [0.1, 0.5])
def test_quantile_regression_has_the_sandwichs_errors(quantile):
    """They rest on some 20 to 50 rows near the quantile."""
    assert np.all(abs(np.log(quantile_sds(quantile))) < 0.3)


def test_the_working_likelihood_alone_is_too_narrow(monkeypatch):
    monkeypatch.setattr(_build, "calibrated", lambda regression: regression)
    assert np.log(quantile_sds(0.1)).min() < -0.5


def test_a_level_s_quantile_is_as_uncertain_as_its_own_spread_makes_it():
    """Half the levels have five times the spread. A median's sd is 1.25 σ / √n."""
    random, g = np.random.default_rng(0), np.arange(800) // 100
    sds = np.resize([0.2, 1], 8)
    data = {"g": g, "y": random.normal(random.normal(0, 3, 8)[g], sds[g])}
    priors = {"quantile": Constant(0.5)}
    found = fit("y ~ (1 | g)", data, family="asymmetriclaplace", priors=priors)
    ratios = found.predict_summary({"g": range(8)})["sd"] / (0.125 * sds)
    assert np.all(abs(np.log(ratios.to_numpy().reshape(4, 2)).mean(0)) < 0.3)


def test_bambis_fixed_kappa_is_a_quantile():
    data = {"y": np.random.default_rng(0).normal(size=50)}
    means = (
        fit("y ~ 1", data, family="asymmetriclaplace", priors=priors).predict().mean()
        for priors in ({"quantile": Constant(0.2)}, {"kappa": Constant(0.5)})
    )
    assert float(next(means)) == pytest.approx(float(next(means)))


@pytest.mark.parametrize("slope", [0.5, 9, -20])
def test_angles_that_wind_round(slope):
    random = np.random.default_rng(0)
    x = random.uniform(-0.5, 0.5, 150)
    y = random.vonmises(3 + slope * x, 2) % (2 * np.pi)
    found = fit("y ~ x", {"x": x, "y": y}, family="vonmises")
    assert found.converged
    assert found.summary()["mean"]["x"] == pytest.approx(slope, abs=1)
    assert found.predict(kind="response", draws=50).min() >= 0
