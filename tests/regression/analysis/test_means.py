"""Marginal means against emmeans 2.0.4.

Each fit's draws are R's estimates, so that the two must agree to rounding. R read
`DATA` from a CSV file as `d`, with `stringsAsFactors=TRUE`.
"""

import functools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import foliax
from tests.regression.analysis.made_up import counts, made_up, table

ROW = np.arange(90)
ARM, NORTH = ROW % 7 % 3, (ROW % 5 < 2) | (ROW % 11 < 2)
DATA = pd.DataFrame(
    {
        "arm": np.array(["a", "b", "c"])[ARM],
        "visit": np.array(["v1", "v2", "v3"])[ROW % 3],
        "site": np.where(NORTH, "north", "south"),
        "male": (ROW % 11 < 4).astype(int),
        "x": 1 + ROW * 37 % 23 / 4,
        "id": ROW // 3,
        "years": 1 + ROW * 5 % 13 / 2,
        "n": 8 + ROW % 4 * 5,
        "k": ROW * 13 % 3 + 2 * (ARM == 1) + 4 * NORTH,
        "y": ROW * 29 % 17 + ROW // 3 * 7 % 20 + 2 * ARM,
    }
)


def at_estimates(formula, coefficients, **options):
    """R puts interactions last, and runs over their first factor first."""
    fit, rest = made_up(formula, DATA, shape=(2, 2), **options), coefficients.split()
    for name in fit._recipe.parameters:
        values = fit.trace["posterior"][name].values
        if own := [float(rest.pop(0)) for _ in range(values[0, 0].size if rest else 0)]:
            values[:] = np.array(own)[[0, 2, 1, 3]] if name == "arm:visit" else own
    return fit


@functools.cache
def linear():
    """m <- lm(y ~ arm * site + visit + male + x, d)"""
    found = """14.03063 -1.530368 5.942517 2.205997 1.463734 0.6013268 0.03912408
    0.5627855 2.394847 -7.744734"""
    return at_estimates("y ~ arm + site + visit + male + x + arm:site", found)


def agree(table, expected):
    """emmeans runs over the levels first, and foliax over `by` first."""
    levels = len(table.index.unique(0))
    found = table.iloc[:, 0].to_numpy().reshape(levels, -1).T.ravel()
    assert_allclose(found, expected, atol=2e-5)


def test_an_unbalanced_linear_model():
    """emmeans(m, ~ arm | site), and so on."""
    fit = linear()
    found = fit.means("arm", by="site")
    agree(found, [16.84117, 15.3108, 22.78369, 19.04717, 19.91165, 17.24495])
    assert found.attrs["averaged"] == ["visit", "male"]
    assert found.attrs["typical"] == {"x": pytest.approx(DATA.x.mean())}
    for weights, expected in {
        "equal": [17.94417, 17.61122, 20.01432],
        "proportional": [17.89037, 17.5042, 20.13262],
        "outer": [17.89037, 17.5042, 20.13262],
        "cells": [18.0189, 17.31244, 20.42917],
        "flat": [17.94417, 17.07839, 20.31985],
    }.items():
        agree(fit.means("arm", weights=weights), expected)
    agree(fit.means(), [18.52324])
    at = {"x": [2, 5], "visit": ["v1", "v3"]}
    agree(
        fit.means("arm", at=at, weights="proportional"), [17.38227, 17.00941, 19.5815]
    )
    agree(fit.means("x", at={"x": [2, 5]}), [17.54618, 19.23454])


def test_contrasts():
    """contrast(emmeans(m, ~ arm | site), k), for revpairwise, trt.vs.ctrl, consec and
    eff."""
    for kind, expected in {
        "pairwise": [-1.530368, 5.942517, 7.472886, 0.8644788, -1.802217, -2.666696],
        "control": [-1.530368, 5.942517, 0.8644788, -1.802217],
        "consecutive": [-1.530368, 7.472886, 0.8644788, -2.666696],
        "average": [-1.470716, -3.001085, 4.471801, 0.3125793, 1.177058, -1.489637],
    }.items():
        agree(linear().means("arm", "site", contrasts=kind), expected)
    for own in ([-1, 0.5, 0.5], {"c": 0.5, "a": -1, "b": 0.5}):
        agree(linear().means("arm", contrasts={"own": own}), [0.8686029])
    assert linear().means("arm", control="b").index.tolist() == ["a - b", "c - b"]


def test_a_logistic_model_on_both_scales():
    """m <- glm(cbind(k, n - k) ~ arm + site + x, binomial, d)"""
    found = """-0.9008562 0.730223 0.1121306 -1.696062 0.0268939"""
    fit = at_estimates("p(k, n) ~ arm + site + x", found, family="binomial")
    agree(fit.means("arm", kind="link"), [-1.648408, -0.9181855, -1.536278])
    agree(fit.means("arm"), [0.1613242, 0.2853278, 0.177077])  # type="response"
    agree(
        fit.means("arm", regrid=True), [0.1930265, 0.314241, 0.2094001]
    )  # regrid="response"
    found = fit.means("arm", kind="link", weights="proportional")
    agree(found, [-1.625754, -0.8955305, -1.513623])
    found = fit.means("arm", kind="link", ratio=True)  # contrast(e, "trt.vs.ctrl")
    agree(found, [2.075543, 1.118659])
    assert found.attrs["label"] == "Odds ratio"
    found = fit.means("arm", contrasts="control")  # The same of regrid(e), ...
    agree(found, [0.1240036, 0.01575284])
    agree(
        fit.means("arm", ratio=True), [1.768661, 1.097647]
    )  # ... and of regrid(e, "log")


def test_transformed_covariates_and_an_offset():
    """m <- glm(k ~ arm * log(x) + I(x^2) + factor(n) + offset(log(years)), poisson)"""
    found = """-0.7811631 0.9121166 0.574866 0.8976383 -0.03637468 0.001532316
    0.01432948 -0.1825239 -0.2186488 -0.3462508"""
    formula = "k ~ arm + log(x) + I(x**2) + C(n) + arm:log(x) + offset(log(years))"
    fit = at_estimates(formula, found, family="poisson")
    agree(fit.means("arm"), [3.442077, 6.423753, 3.875082])
    agree(fit.means("arm", at={"years": 1}), [0.8629161, 1.610412, 0.9714689])


def test_a_mixed_model_and_an_mmrm():
    """lmer(y ~ arm * visit + x + (1 | id), d), and gls(y ~ arm * visit + x, d,
    corSymm(form = ~ as.integer(visit) | id), varIdent(form = ~ 1 | visit))"""
    found = """16.77769 -1.118974 2.945213 0.957506 0.783919 0.1694172 0.9330981
    -1.509042 1.217936 -0.7685585"""
    fit = at_estimates("y ~ arm + visit + x + arm:visit + (1 | id)", found)
    agree(
        fit.means("visit", by="arm"),
        [
            17.41065,
            18.36816,
            18.19457,
            16.29168,
            18.18228,
            18.29353,
            20.35586,
            19.80433,
            20.37122,
        ],
    )
    found = """16.40528 -0.9802412 2.970719 0.9134273 0.8503149 0.2570479 0.8316581
    -1.268061 0.9240678 -0.7136545"""
    formula = "y ~ arm + visit + x + arm:visit + unstr(visit, gr=id); sigma ~ visit"
    found = at_estimates(formula, found).means("arm", by="visit", contrasts="control")
    agree(found, [-0.9802412, 2.970719, -0.1485831, 1.702658, -0.05617339, 2.257065])


def test_the_draws_are_those_of_predictions_on_the_grid():
    fit, rows = counts(), table()
    held = {k: np.average(rows[k], weights=rows.w) for k in ("x", "z", "exposure")}
    grid = pd.DataFrame({"kind": list("abc"), **held})
    expected = fit.predict(grid, include_group_specific=False).values
    assert_allclose(fit.means("kind", summary=False), expected)
    found = fit.means("kind", contrasts="control")
    assert_allclose(
        found["P(>0)"], (expected[..., 1:] > expected[..., :1]).mean((0, 1))
    )
    link = fit.means("g", kind="link", at={"x": 0}, summary=False)
    link = link - fit.means(kind="link", at={"x": 0}, summary=False)
    assert_allclose(link, fit.trace["posterior"]["1|g"], atol=1e-12)


def test_labels_other_parameters_several_responses_and_pools():
    found = made_up("grade ~ kind + cs(x)", family="sratio").means("kind")
    assert_allclose(found["mean"].groupby("kind").sum(), 1)
    fit = made_up("y ~ x; sigma ~ 0 + kind")
    found = fit.means(parameter="sigma", summary=False)
    assert_allclose(found, np.exp(fit.trace["posterior"]["sigma_kind"].values.mean(2)))
    joint = made_up(["y ~ kind + x", "z ~ kind + grade"])
    assert joint.means("kind").index.unique("response").tolist() == ["y", "z"]
    assert joint.means("kind", "grade").index.unique("response").tolist() == ["z"]
    tables = [table().assign(x=table().x + k) for k in (0, 4)]
    pool = foliax.pool(made_up("y ~ kind + scale(x)", each) for each in tables)
    grid = {"kind": list("abc"), "x": table().x.mean() + 2}
    assert_allclose(pool.means("kind", summary=False), pool.predict(grid))


def test_a_cell_without_rows_is_not_passed_off_as_estimated():
    fit = made_up("y ~ arm * site", DATA[(DATA.arm != "c") | (DATA.site == "north")])
    with pytest.warns(UserWarning, match="do not determine 'c':"):
        fit.means("arm")
    with pytest.warns(UserWarning, match="do not determine 'c - a':"):
        fit.means("arm", contrasts="control")
    fit.means("arm", weights="flat")
    assert fit.means("arm", "site", weights="cells").loc["c", "south"].isna().all()


@pytest.mark.parametrize(
    ("terms", "inner"), [("arm + drug", "drug"), ("arm / dose", "dose")]
)
def test_nested_factors_are_averaged_within_their_own_levels(terms, inner):
    """The arms have one, two and three doses. m <- lm(y ~ arm / dose + site, d)"""
    data = DATA.assign(dose=[f"d{k}" for k in ROW % 4 % (ARM + 1)])
    data["drug"] = data.arm + data.dose
    fit = made_up(f"y ~ {terms} + site", data, shape=(2, 2))
    found = np.linalg.lstsq(fit._training.matrix, data.y)[0]
    for term in fit._training.terms:
        fit.trace["posterior"][term.name].values[:] = found[term.columns]
    assert fit.means().attrs["nested"] == {inner: ["arm"]}
    agree(fit.means("arm"), [18.0125, 17.48174, 20.21226])
    agree(fit.means("arm", contrasts="control"), [-0.53076, 2.19976])
    agree(fit.means("arm", weights="cells"), [18.05263, 17.42308, 20.26923])
    for weights in ("equal", "flat"):
        agree(fit.means("site", weights=weights), [18.18754, 18.95012])
    for weights in ("proportional", "outer"):
        agree(fit.means("site", weights=weights), [18.14677, 18.90935])
    cells = fit.means(inner, by="arm")["mean"].swaplevel().sort_index()
    expected = np.array([17.6312, 15.10958, 19.09131, 20.43226, 16.78212, 22.27852])
    assert_allclose(cells, expected + 0.76258 / 2, atol=2e-5)
    found = fit.means(inner, by="arm", contrasts="average")["mean"]
    assert_allclose(found, [-1.991, 1.991, 0.601, -3.049, 2.448], atol=1e-3)
    assert found.index.get_level_values("arm").tolist() == list("bbccc")
    found = fit.means(inner, by="arm", control=data[inner].max())["mean"]
    assert_allclose(found, expected[3:5] - expected[5], atol=2e-5)
    with pytest.raises(foliax.InputError, match="nested"):
        fit.means(at={"arm": "a", inner: data[inner].max()})


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"names": "arn"}, "Did you mean 'arm'"),
        ({"by": "arm"}, "both"),
        ({"weights": "equall"}, "Did you mean 'equal'"),
        ({"weights": DATA.n}, "use average"),
        ({"contrasts": "pairs"}, "pairwise"),
        ({"contrasts": {"own": [1, -1]}}, "each of the 3 levels"),
        ({"contrasts": {"own": {"d": 1}}}, "Unknown level 'd'"),
        ({"contrasts": "pairwise", "control": "a"}, "applies only"),
        ({"names": None, "contrasts": "control"}, "need the name"),
        ({"names": "x", "contrasts": "control"}, "make 0 contrasts"),
        ({"at": {"site": "east"}}, "east"),
        ({"kind": "response"}, "take kind"),
    ],
)
def test_refusals(options, said):
    with pytest.raises(foliax.InputError, match=said):
        linear().means(**{"names": "arm"} | options)


def test_a_group_that_is_named_stays_in_its_own_arm():
    random, site = np.random.default_rng(0), np.repeat(np.arange(8), 20)
    data = pd.DataFrame({"site": site, "arm": np.where(site < 3, "placebo", "drug")})
    data["y"] = random.normal(5 * (site >= 3) + random.normal(size=8)[site], 0.2)
    fit = foliax.fit("y ~ arm + (1 | site)", data, seed=0, progress=False)
    found = fit.means("site")["mean"]
    np.testing.assert_allclose(found, data.groupby("site").y.mean(), atol=0.05)
