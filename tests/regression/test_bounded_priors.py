"""Priors with bounds, constants and R2D2, against quadrature and importance
sampling."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import foliax
from foliax.priors import (
    R2D2,
    Beta,
    Constant,
    Flat,
    HalfNormal,
    InverseGamma,
    LogNormal,
    Normal,
    Truncated,
    Uniform,
)
from foliax.regression.posterior import _bounds
from foliax.regression.terms import _r2d2
from tests.regression.simulate import problem_of, table
from tests.regression.terms.test_contract import CASES

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(30, 3))
LINE = pd.DataFrame({"x": X[:, 0], "z": X[:, 1] + 2, "w": X[:, 2]})
LINE["y"] = RANDOM.normal(0.8 * LINE.x)
SCHOOLS = {
    "y": [28, 8, -3, 7, -1, 1, 18, 12],
    "error": [15, 10, 16, 11, 9, 11, 10, 18],
    "school": list("abcdefgh"),
}


def fitted(formula, data, priors, **options):
    fit = foliax.fit(formula, data, priors=priors, seed=0, progress=False, **options)
    assert fit.converged
    return fit


def misfit(fit, name, values, log_weights):
    """The largest gap between the draws' distribution function and the weights'."""
    values, weights = np.broadcast_arrays(values, special.softmax(log_weights))
    draws = fit.trace["posterior"][name].values.ravel()
    levels = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
    shares = [weights[values < q].sum() for q in np.quantile(draws, levels)]
    return np.max(np.abs(shares - levels) / np.sqrt(levels * (1 - levels) / 1000))


def grid(prior, lower, upper):
    """Points that crowd at the ends, where mass may pile up, and their log widths."""
    lower, upper = np.clip(prior.bounds, lower, upper)
    angles = np.pi * (np.arange(700) + 0.5) / 700
    return lower + (upper - lower) * np.sin(angles / 2) ** 2, np.log(np.sin(angles))


def line_misfit(slope, sigma, log_slope, log_sigma):
    fit = fitted("y ~ 0 + x", LINE, {"x": slope, "sigma": sigma})
    (b, widths), (s, _) = grid(slope, -1, 3), grid(sigma, 0.3, 3)
    b, widths = b[:, None], widths[:, None] + widths
    squares = ((LINE.y.values - b * LINE.x.values) ** 2).sum(1, keepdims=True)
    logs = widths + log_slope(b) + log_sigma(s) - 30 * np.log(s) - squares / s**2 / 2
    return max(misfit(fit, "x", b, logs), misfit(fit, "sigma", s, logs))


@pytest.mark.parametrize(
    ("slope", "sigma", "log_slope", "log_sigma"),
    [
        (Uniform(-1, 0.2), Uniform(0, 0.8), np.zeros_like, np.zeros_like),
        (Uniform(0.7, 0.71), Uniform(0, 1000), np.zeros_like, np.zeros_like),
        (Truncated(Flat(), upper=0.5), Uniform(1.5, 9), np.zeros_like, np.zeros_like),
        (
            Truncated(Normal(0, 0.5), lower=1),
            Truncated(HalfNormal(1), 0.9, 1.1),
            stats.norm(0, 0.5).logpdf,
            stats.norm.logpdf,
        ),
        (
            Beta(2, 5),
            InverseGamma(8, 12),
            stats.beta(2, 5).logpdf,
            stats.invgamma(8, scale=12).logpdf,
        ),
        (
            LogNormal(-1, 0.3),
            Truncated(LogNormal(0.5, 0.2), upper=1.3),
            stats.lognorm(0.3, scale=np.exp(-1)).logpdf,
            stats.lognorm(0.2, scale=np.exp(0.5)).logpdf,
        ),
    ],
)
def test_a_line_agrees_with_quadrature(slope, sigma, log_slope, log_sigma):
    assert line_misfit(slope, sigma, log_slope, log_sigma) < 4


def test_quadrature_exposes_a_squeeze_without_its_determinant(monkeypatch):
    apply = _bounds.Squeeze.apply

    def broken(self, vector):
        values, more = apply(self, vector)
        return values, 2 * more

    monkeypatch.setattr(_bounds.Squeeze, "apply", broken)
    assert line_misfit(Uniform(-1, 0.2), Uniform(0, 0.8), *[np.zeros_like] * 2) > 4


@pytest.mark.parametrize("sd", [Uniform(0, 6), Uniform(10, 100), Constant(5)])
def test_a_group_sd_agrees_with_quadrature(sd):
    given = {"Intercept": Normal(0, 20), "group_sd": sd}
    fit = fitted("se(y, error) ~ 1 + (1 | school)", SCHOOLS, given)
    mu, (tau, widths) = np.linspace(-50, 60, 700)[:, None], grid(sd, 0, 100)
    sds = np.hypot(tau[:, None], SCHOOLS["error"])
    logs = stats.norm(mu[..., None], sds).logpdf(SCHOOLS["y"]).sum(2) - mu**2 / 800
    logs += widths
    assert misfit(fit, "Intercept", mu, logs) < 4
    if isinstance(sd, Constant):
        assert np.all(fit.trace["posterior"]["1|school_sigma"] == 5)
    else:
        assert misfit(fit, "1|school_sigma", tau, logs) < 4


@pytest.mark.parametrize("fixed", ["Intercept", "z"])
def test_constants_leave_the_others_their_conditional(fixed, tmp_path):
    given = dict.fromkeys(["Intercept", "x", "z"], Flat())
    fit = fitted(
        "y ~ x + z", LINE, given | {fixed: Constant(0.3), "sigma": Constant(2)}
    )
    columns = LINE.assign(Intercept=1.0)[list(given)]
    rest = columns.drop(columns=fixed)
    mean = np.linalg.lstsq(rest, LINE.y - 0.3 * columns[fixed])[0]
    sds = 2 * np.sqrt(np.diag(np.linalg.inv(rest.T @ rest)))
    summary = fit.summary()
    np.testing.assert_array_less(abs(summary["mean"][rest.columns] - mean), 0.13 * sds)
    np.testing.assert_allclose(summary["sd"][rest.columns], sds, 0.1)
    assert summary.loc[[fixed, "sigma"], "2.5%"].tolist() == [0.3, 2]
    fit.save(tmp_path / "fit.nc")
    longer = foliax.load(tmp_path / "fit.nc").extend(100, progress=False)
    assert longer.converged and longer.priors == fit.priors


@pytest.mark.parametrize("case", CASES)
@pytest.mark.usefixtures("x64")
def test_every_term_keeps_to_its_limits_or_refuses_them(case):
    formula, options = CASES[case]
    data = table("gaussian")
    defaults = foliax.Model(formula, data, **options).priors
    names = [k for k, p in defaults.items() if p.support in ("positive", "unit")]
    given = options | {"priors": dict.fromkeys(names, Uniform(0.3, 0.4))}
    try:
        model = foliax.Model(formula, data, **given)
    except foliax.InputError as error:
        assert "cannot take Uniform" in str(error)
        return
    problem = problem_of(model)
    problem = (problem.modes or [problem])[0]
    position = 3 * np.random.default_rng(0).normal(size=(problem.dimension, 8))
    draws = np.asarray(problem.target.evaluate_batch(position)[1])
    shown = model._stated.regression.variables()[0]
    asked = [v.name in names or e in names for v in shown for e in v.element_names]
    limited = draws[np.flatnonzero(asked)]
    assert len(limited) >= len(names)
    assert limited.min() > 0.3 - 1e-9 and limited.max() < 0.4 + 1e-9


@pytest.mark.parametrize(
    ("formula", "given", "said"),
    [
        ("y ~ x", {"sigma": Constant(0)}, "strictly between 0 and inf"),
        ("y ~ x", {"sigma": Uniform(-2, -1)}, "leaves no value"),
        ("y ~ x", {"x": "Truncated(Gamma(2, 1), upper=0)"}, "leaves nothing"),
        ("y ~ x", {"x": "Uniform(1, 0)"}, "in that order"),
        ("y ~ x", {"x": "Dirichlet([1, 2])"}, "shares that add up to 1"),
        ("y ~ (I(x + 50) | few)", {"1|few": Constant(1)}, "Centre their columns"),
        ("y ~ x", {"x": Truncated(Flat(), upper=0), "sigma": "R2D2()"}, "only coeff"),
    ],
)
def test_impossible_priors_name_the_cause(formula, given, said):
    with pytest.raises(foliax.InputError, match=said):
        foliax.Model(formula, table("gaussian"), priors=given)


@pytest.mark.parametrize("fixed", ["x", "Intercept"])
def test_a_fixed_coefficient_is_not_taken_for_an_exact_fit(fixed):
    given = {fixed: Constant(0.3)}
    assert 0.7 < fitted("y ~ x + z", LINE, given).summary()["mean"]["sigma"] < 1.4
    exact = LINE.assign(y=0.3 + 0.3 * LINE.x + LINE.z)
    with pytest.raises(foliax.InputError, match="give it exactly"):
        foliax.Model("y ~ x + z", exact, priors=given)


def r2d2_misfit(prior):
    """The twin draws the scales from their prior, and integrates the rest out."""
    given = {"Intercept": Flat(), "coefficients": prior, "sigma": LogNormal(0, 0.3)}
    fit = fitted("I(3 * y) ~ x + z + w", LINE, given)
    random, count = np.random.default_rng(1), 60_000
    r2 = random.beta(*prior.precision * np.array([prior.mean, 1 - prior.mean]), count)
    shares = random.dirichlet([prior.concentration] * 3, count)
    sigma = random.uniform(1.4, 4.5, count)
    x, y = (X - X.mean(0)) / X.std(0), 3 * (LINE.y.values - LINE.y.mean())
    sds = np.sqrt(shares * (r2 / (1 - r2))[:, None])
    precision = np.eye(3) + sds[:, None] * (x.T @ x) * sds[..., None]
    means = np.linalg.solve(precision, (sds * (y @ x))[..., None])[..., 0] * sds
    logs = stats.lognorm(0.3).logpdf(sigma) - 29 * np.log(sigma)
    logs -= (np.linalg.slogdet(precision)[1] + (y @ y - means @ (y @ x)) / sigma**2) / 2
    sd = sigma * sds[:, 0] * np.sqrt(np.linalg.inv(precision)[:, 0, 0])
    slope = random.normal(means[:, 0], sd) / X[:, 0].std()
    twins = {"R2D2_R2": r2, "sigma": sigma, "x": slope}
    return max(misfit(fit, name, values, logs) for name, values in twins.items())


@pytest.mark.parametrize("prior", [R2D2(), R2D2(0.2, 10, 3)])
def test_r2d2_agrees_with_importance_sampling(prior):
    assert r2d2_misfit(prior) < 4


def test_that_exposes_a_wrong_r2d2_prior(monkeypatch):
    monkeypatch.setattr(_r2d2, "log_sigmoid", lambda x: special.log_expit(x + 1))
    assert r2d2_misfit(R2D2(0.2, 10, 3)) > 4
