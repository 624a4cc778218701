"""Slopes, contrasts, conditional effects and hypotheses, against their formulas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import foliax
from tests.regression.analysis.made_up import counts, made_up, table, twin

DATA = table()


def summary(draws):
    draws = np.ravel(draws)
    return [draws.mean(), draws.std(ddof=1), *np.quantile(draws, [0.025, 0.975])]


def test_a_slope_is_the_weighted_mean_of_the_derivative():
    fit = counts()
    draws = fit.trace["posterior"]
    own = draws["x|g"].sel(g__factor_dim=list(DATA.g)).values
    each = own + draws["scale(x)"].values[..., None] / DATA.x.std(ddof=0)
    each = each * np.exp(twin(fit, DATA))
    found = fit.slopes()
    assert list(found.index) == ["x", "z"]
    assert_allclose(found.loc["x"], summary(np.average(each, 2, DATA.w)), atol=1e-4)
    some = (DATA.kind == "b").values
    expected = summary(np.average(each[..., some], 2, DATA.w[some]))
    for by in ("kind", ["kind"], DATA.kind[::-1], list(DATA.kind)):
        assert_allclose(fit.slopes("x", by).loc["x", "b"], expected, atol=1e-4)
    found = fit.slopes("x", ["kind", "grade"], data=DATA).loc["x", "b", "low"]
    some = some & (DATA.grade == "low").values
    assert_allclose(found, summary(each[..., some].mean(2)), atol=1e-4)


@pytest.mark.parametrize(
    ("term", "x", "derivative"),
    [
        ("log(x)", np.geomspace(0.01, 1000, 60), np.reciprocal),
        ("I(x ** 2)", np.linspace(-1e8, 2e8, 60), lambda x: 2 * x),
        ("x", 1e9 + np.linspace(0, 1, 60), np.ones_like),
        ("x", pd.date_range("2024-03-01", periods=60, tz="Europe/Paris"), lambda x: 1),
    ],
)
def test_slopes_hold_at_any_scale(term, x, derivative):
    fit = made_up(f"y ~ {term}", DATA.assign(x=x))
    expected = fit.trace["posterior"][term].values * np.mean(derivative(x))
    assert_allclose(fit.slopes().loc["x"], summary(expected), rtol=1e-3)


@pytest.mark.parametrize(
    "formula", ["y ~ C(h)", "y ~ h + (1 | h)", "y ~ I(h > 2)", "y ~ ar1(h)"]
)
def test_labels_and_jumps_have_no_slope(formula):
    with pytest.raises(foliax.InputError, match="contrasts"):
        made_up(formula).slopes("h")


@pytest.mark.parametrize(
    "series",
    ["ar1(time)", "rw1(time, by=g)", "rw2(time)", "ar1(time); sigma ~ rw1(time)"],
)
def test_a_trend_beside_a_series_has_a_slope(series):
    """With the log link it is the derivative of η, times each row's whole mean."""
    data, poisson = DATA.assign(time=DATA.time - 1999), "sigma" not in series
    family = "poisson" if poisson else "lognormal"
    fit = made_up(f"y ~ log(time) + {series}", data.assign(y=data.y + 1), family=family)
    each = fit.trace["posterior"]["log(time)"].values[..., None] / data.time.values
    expected = summary((each * fit.predict().values).mean(2))
    assert_allclose(fit.slopes().loc["time"], expected, rtol=1e-3)


def test_a_monthly_trend_has_a_slope_in_a_pool_and_beside_another_response():
    months = pd.date_range("2020-01-01", periods=12, freq="MS")
    data = DATA.assign(time=np.resize(months, 60))
    fit = made_up("y ~ time + ar1(time)", data)
    joint = made_up(["y ~ time + ar1(time)", "z ~ kind"], data)
    for whole, name in ((foliax.pool([fit, fit]), "time"), (joint, "y_time")):
        expected = whole.trace["posterior"][name].values.mean()
        assert whole.slopes()["mean"].item() == pytest.approx(expected, 1e-4)


def test_a_row_beside_a_jump_has_the_slope_of_its_side():
    data = DATA.assign(x=DATA.x.where(DATA.index > 0, 2e-5))
    fit = made_up("y ~ x + I(x > 0) + s(z)", data)
    assert_allclose(fit.slopes().loc["x"], summary(fit.trace["posterior"]["x"]), 1e-6)


def test_a_contrast_sets_every_row_to_each_value():
    fit = counts()

    def average(**setting):
        return np.average(np.exp(twin(fit, DATA.assign(**setting))), 2, DATA.w)

    a, b, c = (average(kind=level) for level in "abc")
    found = fit.contrasts("kind")
    assert list(found.index) == ["b - a", "c - a"]
    assert_allclose(found.loc["c - a"], summary(c - a))
    found = fit.contrasts("kind", pairwise=True, ratio=True)
    assert_allclose(found.loc["c / b"], summary(c / b))
    expected = summary(average(x=3) - average(x=1))
    assert_allclose(fit.contrasts("x", [1, 3]).loc["3 - 1"], expected)
    low, high = np.quantile(DATA.x, [0.25, 0.75], method="nearest")
    assert_allclose(fit.contrasts("x"), fit.contrasts("x", [low, high]))


def test_effects_on_labels_probabilities_sum_to_zero():
    fit = made_up("grade ~ x + kind", family="cumulative", fixed={"x": 1})
    found = fit.slopes("x", by="kind")["mean"]
    assert found.index.names == ["column", "kind", "class"]
    assert found["x", "a", "low"] < 0 < found["x", "a", "high"]
    assert_allclose(found.groupby("kind").sum(), 0, atol=1e-9)
    chances = fit.conditional_effects("kind")["mean"]
    assert_allclose(chances.groupby("kind").sum(), 1)


def test_conditional_effects_hold_the_rest_at_typical_values():
    fit = counts()
    found = fit.conditional_effects(["z", "kind"], points=5, at={"exposure": 1})
    assert found.index.names == ["z", "kind"] and len(found) == 15
    typical = {"x": np.average(DATA.x, weights=DATA.w), "exposure": 1}
    assert found.attrs["typical"] == pytest.approx(typical)
    row = pd.DataFrame([typical | {"z": DATA.z.max(), "kind": "b"}])
    expected = summary(np.exp(twin(fit, row, groups=False)))
    assert_allclose(found.loc[DATA.z.max(), "b"], expected)


def test_conditional_effects_count_only_the_groups_named():
    fit = made_up("y ~ C(time) + (1 | g) + (1 | h)")
    draws = fit.trace["posterior"]
    found = fit.conditional_effects("g", at={"time": 2000})
    expected = draws["Intercept"] + draws["1|g"].sel(g__factor_dim="q")
    assert_allclose(found.loc["q"], summary(expected))
    assert list(fit.conditional_effects("time").index) == list(range(2000, 2011))


def test_conditional_effects_take_dates_and_whole_trials():
    data = DATA.assign(day=pd.date_range("2024-01-01", periods=60))
    fit = made_up("p(y, trials) ~ day + grade", data, family="binomial")
    assert fit.conditional_effects("day").index[-1] == data.day.max()
    found = fit.conditional_effects("grade", at={"day": "2024-02-01"}, kind="response")
    assert list(found.index) == ["low", "mid", "high"]
    assert found.attrs["typical"] == {"day": pd.Timestamp("2024-02-01")}


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda fit: fit.slopes("zz"), "Did you mean 'z'"),
        (lambda fit: fit.slopes("x", by="grade"), r"by=data\['grade'\]"),
        (lambda fit: fit.slopes("x", by=[1, 2]), "2 values"),
        (lambda fit: fit.slopes("x", by=DATA.x.where(DATA.x > 0)), "missing in row"),
        (lambda fit: fit.slopes("x", kind="response"), "takes kind"),
        (lambda fit: fit.contrasts("kind", ["a", "zebra"]), "zebra"),
        (lambda fit: fit.contrasts("kind", ["a"]), "0 contrasts"),
        (lambda fit: fit.conditional_effects("y"), "Unknown predictor"),
        (lambda fit: fit.conditional_effects("x", at={"z": [1, 2]}), "To vary 'z'"),
        (lambda fit: fit.conditional_effects("x", at={"zz": 1}), "Did you mean 'z'"),
    ],
)
def test_bad_input(call, said):
    with pytest.raises(foliax.InputError, match=said):
        call(counts())


def test_hypotheses_are_arithmetic_on_the_draws():
    fit = counts()
    draws = fit.trace["posterior"]
    b, c = draws["kind"].values.transpose(2, 0, 1)
    x, sd = draws["scale(x)"].values, draws["1|g_sigma"].values
    spline, own = draws["bs(z, df=4)"].values[..., 0], draws["x|g"].values[..., 1]
    cases = {
        "kind[b]-kind[c] > -0.2": b - c + 0.2,
        "exp(scale(x)) ^ 2 / 1|g_sigma >= 2.5e0": np.exp(x) ** 2 / sd - 2.5,
        "inv_logit(bs(z,df=4)[0]) > `x|g[q]` + .5": special.expit(spline) - own - 0.5,
    }
    found = fit.hypothesis(cases)
    for text, values in cases.items():
        assert_allclose(found.loc[text], [*summary(values), np.mean(values > 0)])
    middle = np.median(b), np.median(c)
    both = fit.hypothesis(f"-1 < kind[b] < {middle[0]} & kind[c] > {middle[1]}")
    assert both.probability.item() == np.mean((b < middle[0]) & (c > middle[1]))
    assert_allclose(fit.hypothesis("-kind[b]").iloc[0], [*summary(-b), np.nan])


def test_the_longest_name_wins():
    data = DATA.assign(**{"x z": DATA.w, "log": DATA.time, "a/b": DATA.trials})
    fit = made_up("y ~ x * z + `x z` + log + `a/b`", data)
    means = fit.summary()["mean"]
    for name in ("x", "x:z", "x z", "log", "a/b"):
        assert_allclose(fit.hypothesis(f"{name} > 0")["mean"], means[name])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("kind[d] > 0", r"Unknown parameter 'kind\[d\]'"),
        ("1|g_sigm > 0", r"Did you mean '1\|g_sigma'"),
        ("Intercept = 0", "range"),
        ("Intercept >", "not arithmetic"),
        ("1 > 0", "no parameter"),
        ("log(Intercept - 9) > 0", "not a number in 100%"),
        ("__import__('os') > Intercept", "Unknown function"),
        ("Intercept.real > 0", "Unknown parameter"),
        ("Intercept & Intercept", "must join comparisons"),
        ("-" * 9999 + "Intercept", "not arithmetic"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_hypotheses(text, said):
    with pytest.raises(foliax.InputError, match=said):
        counts().hypothesis(text)


def test_a_date_has_a_slope_in_any_unit_and_across_a_change_of_regime():
    data = DATA.assign(day=pd.date_range("2024-01-01", periods=60).date)
    for sign, later in ((">=", 40), (">", 39)):
        step = f"I(day {sign} '2024-01-21')"
        fit = made_up(f"y ~ day * {step}", data)
        own = fit.trace["posterior"]
        expected = 365.25 * (own["day"] + own[f"day:{step}"] * later / 60)
        assert_allclose(fit.slopes(per="year").loc["day"], summary(expected), 1e-4)
    with pytest.raises(foliax.InputError, match="jumps"):
        made_up("y ~ day + I(day > '2024-01-01')", data).slopes()
    with pytest.raises(foliax.InputError, match="Did you mean 'year'"):
        fit.slopes(per="years")
