"""Default priors neither overrule plentiful data nor invent effects.

Nothing is sampled: each posterior comes from the model's priors and a likelihood that
is written out here.
"""

from collections import defaultdict
from string import ascii_lowercase
from unittest import mock

import numpy as np
import pytest
from scipy import special

import foliax
from foliax.priors import LKJ, Constant, Normal, StudentT
from foliax.regression.analysis._stored_fit import restore_fit, store_fit
from foliax.regression.design import build_design
from foliax.regression.model import _specify
from foliax.regression.terms import _column_scales
from tests.regression.analysis.made_up import made_up
from tests.regression.simulate import table
from tests.regression.textbook import PRIORS

ROWS = 3000


def log_prior(prior, values):
    return PRIORS[type(prior).__name__](*prior.arguments.values()).logpdf(values)


def pull(formula, data, family):
    """How many standard errors the default priors move each coefficient, at most."""
    priors = foliax.Model(formula, data, family=family).priors.values()
    design = build_design(formula, data)
    y, x = design.response.values, design.matrix.copy()
    x[:, 1:] -= (means := x[:, 1:].mean(0))
    trials = 1 if design.response.trials is None else design.response.trials
    estimate = np.zeros(x.shape[1])
    for _ in range(100):  # Newton's method, for the maximum likelihood estimate.
        eta = x @ estimate
        mean = np.exp(eta) if family == "poisson" else trials * special.expit(eta)
        variance = mean if family == "poisson" else mean * special.expit(-eta)
        covariance = np.linalg.inv(x.T * variance @ x)
        estimate += covariance @ x.T @ (y - mean)
    errors = np.sqrt(np.diag(covariance))
    slopes = [
        (log_prior(prior, at + error / 2) - log_prior(prior, at - error / 2)) / error
        for prior, at, error in zip(priors, estimate, errors, strict=True)
    ]
    uncentre = np.eye(len(estimate))
    uncentre[0, 1:] = -means
    errors = np.sqrt(np.diag(uncentre @ covariance @ uncentre.T))
    return np.abs(uncentre @ covariance @ slopes / errors).max()


def predictor(kind, random):
    """A column, and the linear predictor that it gives."""
    normal, tail = random.normal(size=ROWS), random.lognormal(0, 3, ROWS)
    some = tail * (random.random(ROWS) < 0.2)
    level = np.arange(ROWS) % 25
    return {
        "long tail": (tail, 1 - 2 * tail),
        "mostly zero": (some, 1 - 2 * some),
        "outlier": (np.append(1e6, normal[1:]), np.append(-1e6, -normal[1:])),
        "steep": (normal, -15 * (normal + 1.5).clip(-0.3)),
        "odd reference": (
            np.array(list(ascii_lowercase))[level],
            np.where(level, 1.0, -2.0),
        ),
    }[kind]


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
@pytest.mark.parametrize(
    "kind", ["long tail", "mostly zero", "outlier", "steep", "odd reference"]
)
def test_plentiful_data_are_not_overruled(kind, family):
    random = np.random.default_rng(0)
    x, eta = predictor(kind, random)
    y = random.poisson(np.exp(eta))
    if family == "bernoulli":
        y = random.logistic(size=ROWS) < eta
    assert pull("y ~ x", {"x": x, "y": y}, family) < 1


def test_a_rare_event_does_not_fight_the_intercept():
    data = {"y": [4, 7, 9], "n": [1e9] * 3, "x": [0, 1, 2]}
    assert pull("p(y, n) ~ x", data, "binomial") < 0.1


def test_an_outlier_in_x_leaves_the_t_familys_slope_free():
    data = table("t")
    plain = foliax.Model("y ~ x", data, family="t").priors["x"]
    data.loc[0, "x"] = 1e7
    found = foliax.Model("y ~ x", data, family="t").priors["x"]
    assert found.sigma == pytest.approx(plain.sigma, rel=0.2)


def test_further_formulas_and_group_sds_ignore_an_outlier():
    data, formula = table("gaussian"), "y ~ (0 + x | few); sigma ~ x"
    plain = foliax.Model(formula, data).priors
    data.loc[0, "x"] = 1e7
    found = foliax.Model(formula, data).priors
    for name in ("x|few_sigma", "sigma_x"):
        assert found[name].arguments == pytest.approx(plain[name].arguments, rel=0.2)


@pytest.mark.parametrize("shape", [0.15, 0.5])
def test_the_intercept_reaches_the_mean_of_heavily_censored_times(shape):
    times = np.random.default_rng(0).weibull(shape, ROWS)
    end = np.quantile(times, 0.01)
    data = {"t": times.clip(max=end), "lost": times > end}
    model = foliax.Model("censored(t, lost) ~ 1", data, family="weibull")
    prior = model.priors["Intercept"]
    assert abs(special.gammaln(1 + 1 / shape) - prior.mu) < prior.sigma


@pytest.mark.parametrize("rare", ["a", "c"])
@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_a_small_level_with_no_events_has_no_credible_effect(family, rare):
    """One event was to be expected in it. As level "a", it is the reference."""
    common = "c" if rare == "a" else "a"
    level = np.repeat([rare, common, "b"], [10, 2000, 1000])
    data = {"y": 1 * (np.arange(3010) % 10 == 0) * (level != rare), "level": level}
    priors = foliax.Model("y ~ level", data, family=family).priors
    effect = np.linspace(-300, 8, 30801)
    log_density = -np.exp(effect) + log_prior(priors["level[c]"], effect)
    if rare == "a":
        log_density += log_prior(priors["level[b]"], effect)
    assert special.softmax(log_density)[effect > 0].sum() > 0.05


@pytest.mark.parametrize(
    ("formula", "family", "name"),
    [
        ("y ~ flag", "negativebinomial", "flag"),
        ("y ~ flag", "hurdle_poisson", "flag"),
        ("y ~ flag", "cumulative", "flag"),
        ("y ~ flag", "categorical", "flag"),
        ("y ~ 1; psi ~ flag", "zero_inflated_poisson", "psi_flag"),
        ("y ~ 1; sigma ~ flag", "gaussian", "sigma_flag"),
        ("censored(y + 1, flag) ~ flag", "weibull", "flag"),
        ("censored(y + 1, flag) ~ flag", "lognormal", "flag"),
        ("y ~ half * flag", "poisson", "half:flag"),
        ("y ~ half * I(1 - flag)", "poisson", "half"),
    ],
)
def test_an_indicator_of_rows_with_no_events_has_a_fixed_scale(formula, family, name):
    row = np.arange(ROWS)
    data = {"y": row % 3 * (row > 1), "flag": row < 2, "half": row % 2}
    assert foliax.Model(formula, data, family=family).priors[name].sigma < 3


@pytest.mark.parametrize("size", [1, 2, 5])
def test_censoring_elsewhere_does_not_shrink_a_small_level_that_is_seen(size):
    flag = np.arange(ROWS) < size
    y = np.random.default_rng(0).normal(size=ROWS) + 15 * flag
    data = {"y": y.clip(-1), "side": -1 * (y < -1), "flag": flag}
    prior = foliax.Model("censored(y, side) ~ flag", data).priors["flag"]
    error = size**-0.5
    assert 15 * error / (error**2 + prior.sigma**2) < 0.25  # Shrinkage, in errors.


def test_under_the_log_link_predictions_have_a_mean():
    """Where every time is censored, only the prior bounds the mean from above."""
    data = table("weibull").assign(lost=lambda d: d.kind == "c")
    priors = foliax.Model("censored(y, lost) ~ kind", data, family="weibull").priors
    assert {type(priors[name]) for name in ("Intercept", "kind[c]")} == {Normal}


def test_only_columns_that_the_data_tell_apart_have_heavy_tails():
    data = table("bernoulli").assign(twin=lambda d: d.x)
    priors = foliax.Model("y ~ x + twin + z", data, family="bernoulli").priors
    assert list(map(type, priors.values())) == [StudentT, Normal, Normal, StudentT]


def awkward(family):
    return table(family).assign(x=lambda d: d.x**6, z=lambda d: d.z * (d.row < 4))


def arguments(priors):
    return np.hstack([list(prior.arguments.values()) for prior in priors.values()])


@pytest.mark.parametrize("family", ["bernoulli", "poisson", "gamma", "t"])
def test_weights_count_as_rows_and_units_do_not_count(family):
    data, formula = awkward(family), "y ~ x + z + kind + (0 + x | few)"
    weighted = foliax.Model(formula, data, family=family, weights="trials").priors
    data = data.loc[data.index.repeat(data.trials)]
    repeated = foliax.Model(formula, data, family=family).priors
    np.testing.assert_allclose(arguments(weighted), arguments(repeated), 1e-9)

    data = data.assign(x=data.x * 1e8, z=data.z + 1e6)
    moved = foliax.Model(formula, data, family=family).priors
    assert moved["x"].sigma * 1e8 == pytest.approx(repeated["x"].sigma)
    assert moved["x|few_sigma"].lam / 1e8 == pytest.approx(repeated["x|few_sigma"].lam)
    for name in ("Intercept", "z"):
        assert moved[name].arguments == pytest.approx(repeated[name].arguments)


def test_a_sample_of_many_rows_gives_nearly_the_scales_of_all(monkeypatch):
    random, row = np.random.default_rng(0), np.arange(100_000)
    data = {"x": random.lognormal(0, 2, len(row)), "flag": row == 7, "y": row % 2}
    options = {"family": "poisson", "weights": 0.5 / (1 + data["x"])}
    sampled = foliax.Model("y ~ x + flag", data, **options).priors
    monkeypatch.setattr(_column_scales, "SAMPLE", len(row))
    whole = foliax.Model("y ~ x + flag", data, **options).priors
    np.testing.assert_allclose(arguments(sampled), arguments(whole), 0.05)


@pytest.mark.parametrize("given", [{"group_cor": LKJ(1)}, "all"])
def test_restating_a_default_leaves_a_far_slope_centred(given):
    data = table("gaussian").assign(year=lambda d: 2000 + d.x)
    plain = foliax.Model(formula := "y ~ year + (1 + year | few)", data)
    again = foliax.Model(
        formula, data, priors=plain.priors if given == "all" else given
    )
    assert str(again) == str(plain)
    assert "year|few centred" in again.notes[0]
    assert again._stated.regression.terms[2].prior.shift[0] == pytest.approx(
        [0, data.year.mean()]
    )


def assert_same_priors(first, second):
    for name, prior in second.priors.items():
        assert type(first.priors[name]) is type(prior)
        assert first.priors[name].arguments == pytest.approx(prior.arguments), name


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize(
    ("formula", "family", "name"),
    [
        ("y ~ z + {} + (1 | few)", "gaussian", "x"),
        ("y ~ z + {}", "poisson", "x"),
        ("y ~ z + {}", "cumulative", "x"),
        ("y ~ 0 + z + {}", "bernoulli", "x"),
        ("y ~ z; sigma ~ z + {}", "gaussian", "sigma_x"),
    ],
)
def test_a_constant_coefficient_counts_as_an_offset(formula, family, name, centred):
    data, options = table(family), {"family": family, "center_predictors": centred}
    data["added"] = 7 * (data.x - data.x.mean() * (centred and "0 +" not in formula))
    fixed = foliax.Model(
        formula.format("x"), data, priors={name: Constant(7)}, **options
    )
    assert_same_priors(
        fixed, foliax.Model(formula.format("offset(added)"), data, **options)
    )


def test_beside_a_constant_intercept_the_others_can_reach_the_response():
    data = table("gaussian").assign(y=lambda d: d.y + 1000, level=-50.0)
    fixed = foliax.Model("y ~ (1 | few)", data, priors={"Intercept": Constant(-50)})
    assert_same_priors(fixed, foliax.Model("y ~ 0 + offset(level) + (1 | few)", data))
    assert fixed.priors["1|few_sigma"].typical > 1000


@pytest.mark.parametrize("edition", [1, 2])
@pytest.mark.parametrize("formula", ["y ~ x + z", ["y ~ x + z", "w ~ x + z"]])
def test_a_fit_saved_before_constants_counted_keeps_its_model(formula, edition):
    """Also the unit of its horseshoe, and also once it has been saved again."""

    def model_of(fit):
        again = fit._recipe.specify(fit._training)
        units = [e.prior.unit for e in again.terms.values() if hasattr(e.prior, "unit")]
        return again.priors, np.ravel(units).tolist()

    given = {"x": Constant(7), "z": "Horseshoe()"}
    with mock.patch.object(_specify, "find_fixed", return_value=defaultdict(dict)):
        before = made_up(formula, priors=given)
        expected = model_of(before)
    model, groups = store_fit(before, True)
    del model["constants_as_offsets"]
    stored = model | {"defaults": edition}, groups
    for _ in range(2):
        loaded = type(before)(*restore_fit(stored, None, None))
        assert model_of(loaded) == expected
        stored = store_fit(loaded, True)
    assert model_of(made_up(formula, priors=given))[1] != expected[1]
