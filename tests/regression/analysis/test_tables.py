"""Ratios, groups' coefficients and shares of variance, against their formulas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import foliax
from tests.regression.analysis.made_up import counts, made_up, table
from tests.regression.analysis.test_effects import summary

DATA = table().assign(seen=np.arange(60) % 4 > 0, ill=np.arange(60) % 5 < 2)


def draws(fit):
    return {k: v.values for k, v in fit.trace["posterior"].variables.items()}


def test_ratios_are_exponentials_of_coefficients_alone():
    found = counts().ratios(prob=0.9)
    assert found.index.tolist() == ["scale(x)", "kind[b]", "kind[c]"]
    expected = np.quantile(np.exp(draws(counts())["scale(x)"]), [0.5, 0.05, 0.95])
    assert_allclose(found.loc["scale(x)", ["median", "5%", "95%"]].tolist(), expected)
    assert found.attrs["label"] == "Rate ratio"


@pytest.mark.parametrize(
    ("formula", "family", "link", "expected"),
    [
        ("ill ~ x", "bernoulli", None, {"x": "Odds ratio"}),
        ("ill ~ 0 + kind + x", "bernoulli", "log", {"x": "Risk ratio"}),
        ("ill ~ x", "bernoulli", "cloglog", {"x": "Hazard ratio"}),
        ("Surv(w, seen) ~ x", "cox", None, {"x": "Hazard ratio"}),
        ("Surv(w, seen) ~ x", "weibull", None, {"x": "Time ratio"}),
        ("w ~ x + s(z)", "gamma", None, {"x": "Ratio of means"}),
        ("log(w) ~ x", "gaussian", None, {"x": "Ratio of geometric means"}),
        ("se(log(w), z) ~ x", "gaussian", None, {"x": "Ratio of geometric means"}),
        ("log(w) ~ x", "asymmetriclaplace", None, {"x": "Ratio of quantiles"}),
        ("y ~ x; sigma ~ z", "gaussian", None, {"sigma_z": "Ratio of sigma"}),
        (["y ~ x", "ill ~ x"], ["t", "bernoulli"], None, {"ill_x": "Odds ratio"}),
        ("grade ~ x", "cumulative", None, {"x": "Odds ratio"}),
        ("grade ~ x", "cumulative", "cloglog", None),
        ("ill ~ x", "bernoulli", "probit", None),
        ("y ~ x", "gaussian", None, None),
    ],
)
def test_only_some_links_make_ratios(formula, family, link, expected):
    fit = made_up(formula, DATA, (2, 4), family=family, link=link)
    if expected:
        assert fit.ratios()["ratio"].to_dict() == expected
    else:
        with pytest.raises(foliax.InputError, match="not logarithms of ratios"):
            fit.ratios()


def test_a_ratio_on_the_links_scale_is_the_coefficients():
    found = counts().contrasts("kind", kind="link", ratio=True, summary=False)
    assert_allclose(found, np.exp(draws(counts())["kind"]))


def test_a_groups_coefficients_add_the_populations_in_any_coding():
    found, own = counts().group_coefficients("g"), draws(counts())
    slope = own["scale(x)"] / DATA.x.std(ddof=0)
    assert_allclose(found.loc["x", "q"], summary(slope + own["x|g"][..., 1]))
    level = own["Intercept"] - slope * DATA.x.mean() + own["1|g"][..., 1]
    assert_allclose(found.loc["Intercept", "q"], summary(level))
    fit = made_up("y ~ kind + (0 + kind | g); sigma ~ (1 | g)")
    found, own = fit.group_coefficients(), draws(fit)
    expected = fit.predict({"kind": "c", "g": "t"})
    assert_allclose(found.loc["kind[c]", "t"], summary(expected))
    expected = own["sigma_Intercept"] + own["sigma_1|g"][..., 0]
    assert_allclose(found.loc["sigma_Intercept", "p"], summary(expected))
    with pytest.raises(foliax.InputError, match="g, h"):
        counts().group_coefficients()


def test_a_slope_that_varies_without_the_intercept_has_the_populations_too():
    fit = made_up("y ~ scale(x) + (0 + x | g)")
    low, high = np.moveaxis(fit.predict({"x": [0, 1], "g": "q"}).values, 2, 0)
    assert_allclose(fit.group_coefficients().loc["x", "q"], summary(high - low))


def test_no_source_of_variance_replaces_another_of_its_name():
    fixed = {"1|g_sigma": 1, "g_nu": 4, "x|g_sigma": 3, "sigma": 2}
    fixed |= {"1|population_sigma": 5, "1|residual_sigma": 7}
    data = DATA.assign(x=np.sign(DATA.x), population=DATA.h, residual=DATA.time)
    formula = "y ~ (1 | gr(g, dist='t')) + (0 + x | g) + (1|population) + (1|residual)"
    found = made_up(formula, data, (2, 4), fixed).variance_shares(population=True)
    expected = {"population": 0, "g": 2 + 9, "residual": 4}
    expected |= {"population (groups)": 25, "residual (groups)": 49}
    assert (89 * found["mean"]).to_dict() == pytest.approx(expected)


def test_labels_several_responses_and_pools():
    fit = made_up("grade ~ x + (1 | g)", family="categorical")
    expected = fit.predict({"x": 0, "g": "r"}, kind="link").sel({"class": "high"})
    found = fit.group_coefficients().loc["Intercept", "r", "high"]
    assert_allclose(found, summary(expected))
    joint = made_up(["y ~ x + (1 | p | g)", "z ~ (1 | p | g)", "w ~ x"])
    assert joint.group_coefficients().index.unique(0).tolist() == ["y", "z"]
    sd, sigma = (draws(joint)[name] for name in ("z_1|g_sigma", "z_sigma"))
    found = joint.variance_shares().loc["z", "g"]
    assert_allclose(found, summary(sd**2 / (sd**2 + sigma**2)))
    tables = [DATA.assign(x=DATA.x * k) for k in (1, 3)]
    pool = foliax.pool(made_up("y ~ scale(x) + (x | g)", each) for each in tables)
    found = pool.group_coefficients().loc["Intercept", "p"]
    assert_allclose(found, summary(pool.predict({"x": 0, "g": "p"})))
    assert_allclose(pool.variance_shares()["mean"].sum(), 1)


def test_a_term_with_slopes_has_its_average_variance():
    fit = counts()
    own, x, mean = draws(fit), DATA.x.values[:, None, None], DATA.w @ DATA.y
    a, b, r = own["1|g_sigma"], own["x|g_sigma"], own["g_cor"][..., 0]
    parts = [np.average(a**2 + 2 * r * a * b * x + (b * x) ** 2, 0, DATA.w)]
    parts += [own["1|h_sigma"] ** 2, np.log1p(DATA.w.sum() / mean) + 0 * a]
    found = fit.variance_shares()
    assert found.index.tolist() == ["g", "h", "residual"]
    assert_allclose(found, [summary(each / sum(parts)) for each in parts])
    link = fit.predict(DATA.assign(exposure=1), "link", include_group_specific=False)
    fixed = np.cov(link.values.reshape(-1, 60), aweights=DATA.w, ddof=0).diagonal()
    found = fit.variance_shares(population=True).loc["population"]
    assert_allclose(found, summary(fixed / (fixed + sum(parts).ravel())))


@pytest.mark.parametrize(
    ("formula", "family", "load", "residual"),
    [
        ("ill ~ (1 | g)", "bernoulli", 1, np.pi**2 / 3),
        ("grade ~ (1 | g)", "cumulative", 1, np.pi**2 / 3),
        ("y ~ (1 | g); sigma ~ 1", "gaussian", 1, np.exp(2 * 0.3)),
        ("y ~ (1 | gr(g, cov=A))", "gaussian", 3, 0.25),
        ("y ~ (1 | gr(g, dist='t'))", "t", 2, 0.25 * 3),
        ("y ~ (1 | mm(g, kind))", "gaussian", 0.5, 0.25),
        ("y ~ (1 | gr(g, by=first))", "gaussian", 1, 0.25),
        # metafor: rma(y, sei = w, data = d, tau2 = 0.04)$vt
        ("se(y, w) ~ (1 | g)", "gaussian", 1, 0.5978658),
    ],
)
def test_shares_of_other_terms_and_families(formula, family, load, residual):
    fixed = {"sigma": 0.5, "sigma_Intercept": 0.3, "nu": 3, "g_nu": 4}
    fixed |= {"1|g_sigma": 0.2, "1|mm(g, kind)_sigma": 0.2}
    related = pd.DataFrame(2 * np.eye(5) + 1, [*"pqrst"], [*"pqrst"])
    matrices = {"A": related} if "cov" in formula else None
    data = DATA.assign(first=DATA.g < "r")
    fit = made_up(formula, data, (2, 4), fixed, family=family, matrices=matrices)
    expected = 0.04 * load / (0.04 * load + residual)
    assert fit.variance_shares()["mean"].iloc[0] == pytest.approx(expected)


def test_a_field_has_the_variance_of_its_values():
    fit = made_up("y ~ x + rw1(time)", fixed={"sigma": 0.5, "x": 0})
    field = fit.predict().var("row").values
    found = fit.variance_shares().loc["rw1(time)"]
    assert_allclose(found, summary(field / (field + 0.25)))
    with pytest.raises(foliax.InputError, match="no residual variance"):
        made_up("y ~ (1 | g)", family="zero_inflated_poisson").variance_shares()
    with pytest.raises(foliax.InputError, match="no group term"):
        made_up("y ~ x").variance_shares()
