"""What can be asked of a fit of several responses."""

import functools

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import foliax
from tests.quick import quick_compilation  # noqa: F401
from tests.regression.analysis.made_up import made_up
from tests.regression.responses.tables import TAGGED, table

DATA = table()
NEW = pd.DataFrame({"x": [0.0, 1.0], "z": [0.0, 2.0], "g": ["new", "g0"]})


@functools.cache
def mixed():
    formula = [*TAGGED, "grade ~ x + (1 | g)", "kind ~ x"]
    return made_up(formula, DATA, family=["gaussian", "t", "cumulative", "categorical"])


@functools.cache
def correlated(family="gaussian"):
    fixed = {"g_cor": [0, 0.8, 0], "rescor": -0.6, "nu": 30, "a_sigma": 2}
    return made_up(TAGGED, DATA, (4, 2000), fixed, family=family, rescor=True)


def correlation(found, row):
    return np.corrcoef([found[k][..., row].values.ravel() for k in "ab"])[0, 1]


def test_a_view_has_the_names_and_the_numbers_of_its_response():
    fit = mixed()
    whole = fit.summary(levels=True).rename({"g_cor[a_1, a_x]": "a_g_cor[a_1, a_x]"})
    for name in fit.responses:
        own = fit[name].summary(levels=True).add_prefix(f"{name}_", axis=0)
        pd.testing.assert_frame_equal(own, whole.loc[own.index])
    assert fit["kind"].predict(NEW).dims == ("chain", "draw", "row", "class")


def test_a_level_that_only_another_response_has_keeps_its_own_effects():
    fit = mixed()
    draws = fit.trace["posterior"].to_dataset().sel(a_g__factor_dim="g0")
    expected = draws["a_Intercept"] + draws["a_x"] + draws["a_1|g"] + draws["a_x|g"]
    np.testing.assert_allclose(fit.predict(NEW)["a"][..., 1], expected)


def test_new_groups_are_correlated_only_by_a_tag():
    found = correlated().predict(NEW, seed=1)
    assert correlation(found, 0) == pytest.approx(0.79, abs=0.03)
    np.testing.assert_array_equal(found["b"], correlated()["b"].predict(NEW, seed=1))
    apart = made_up(["a ~ (1 | g)", "b ~ (1 | g)"], DATA, (4, 2000))
    assert abs(correlation(apart.predict(NEW, seed=1), 0)) < 0.04
    assert abs(correlation(apart.predict(NEW, "response", seed=1), 1)) < 0.04


@pytest.mark.parametrize(("family", "sd"), [("gaussian", 2), ("t", 2 * 1.035)])
def test_new_residuals_are_correlated(family, sd):
    means, new = (
        correlated(family).predict(None, k, seed=1) for k in ("mean", "response")
    )
    residuals = {k: (new[k] - means[k]).sel(row=["row 5"]) for k in "ab"}
    assert correlation(residuals, 0) == pytest.approx(-0.6, abs=0.03)
    assert (new["a"] - means["a"]).std() == pytest.approx(sd, rel=0.01)


def test_tables_have_a_part_for_each_response_to_which_they_apply():
    fit = mixed()
    summary = fit.predict_summary(NEW, seed=0)
    assert summary.index.names == ["response", None, "class"]
    own = fit.predict_summary(NEW, seed=0, response="b")
    np.testing.assert_array_equal(summary.loc["b"], own)
    slopes = fit.slopes(include_group_specific=False)["mean"]
    assert slopes["b", "z", ""] == pytest.approx(fit.summary()["mean"]["b_z"])
    assert list(fit.contrasts("z").index.unique("response")) == ["b"]
    grid = fit.conditional_effects("x", at={"z": 1}, points=3)
    assert list(grid.index.unique("response")) == ["a", "grade", "kind"]
    by = [fit.slopes("z", by=each) for each in ("kind", DATA.kind.to_numpy())]
    np.testing.assert_array_equal(*by)
    assert list(correlated().r2().index) == ["a", "b"]
    with pytest.raises(foliax.InputError, match="No response's formulas have 'x' and"):
        fit.conditional_effects(["x", "z"])


def test_a_rows_log_likelihood_is_the_sum_over_its_responses():
    fit = mixed()
    each = [fit[k].log_likelihood().reindex(row=DATA.index) for k in fit.responses]
    total = xr.concat(each, "response").sum("response")
    np.testing.assert_allclose(fit.log_likelihood(), total)
    tree = fit.to_arviz(seed=0)
    assert tree["posterior_predictive"]["a"].shape[2] == len(tree["observed_data"]["a"])
    np.testing.assert_allclose(tree["log_likelihood"]["a, b, grade, kind"], total)


@pytest.mark.filterwarnings("ignore:Pareto k")
def test_only_models_of_the_same_responses_are_compared():
    reordered = made_up(TAGGED[::-1], DATA)
    assert len(foliax.compare(correlated().loo(400), reordered)) == 2
    with pytest.raises(foliax.InputError, match="responses or weights differ"):
        foliax.compare(reordered, made_up(["a ~ 1", "c ~ 1"], DATA))


def test_what_needs_the_whole_fit_or_one_response_says_so(tmp_path):
    for call in (
        lambda: mixed()["a"].save(tmp_path / "a.nc"),
        mixed()["a"].kfold,
        correlated()["a"].loo,
    ):
        with pytest.raises(foliax.InputError, match="on the whole fit"):
            call()
    with pytest.raises(foliax.InputError, match=r"Choose one, as in fit\['a'\]"):
        mixed().survival()
    data = DATA.assign(seen=DATA.n > 0)
    timed = made_up(["n ~ x", "Surv(w, seen) ~ x"], data, family=["poisson", "weibull"])
    assert list(timed.survival([1.0], NEW)) == ["w"]


@pytest.mark.parametrize("fit", [mixed, correlated])
def test_a_saved_fit_is_the_same(fit, tmp_path):
    fit().save(tmp_path / "fit.nc")
    loaded = foliax.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(fit())
    for ask in (
        lambda each: each.predict(NEW, "response", seed=2, draws=40)["b"],
        lambda each: each.log_likelihood(draws=40),
    ):
        np.testing.assert_array_equal(ask(loaded), ask(fit()))
    loaded.save(tmp_path / "bare.nc", rows=False)
    assert foliax.load(tmp_path / "bare.nc").data is None


def test_a_nonlinear_parameter_is_predicted_for_the_responses_that_have_it():
    fit = made_up(["a ~ e + d * x", "e ~ 1", "d ~ 1", "b ~ x"], DATA)
    (name, found), *others = fit.predict(NEW, parameter="d").items()
    assert name == "a" and not others
    np.testing.assert_allclose(found[..., 0], fit.trace["posterior"]["a_d_Intercept"])


def test_rescor_refuses_a_total_beside_its_parts():
    formula, total = ["a ~ x", "b ~ x", "total ~ x"], DATA.a + DATA.b + 5
    with pytest.raises(foliax.InputError, match="a, b, total follows exactly"):
        foliax.Model(formula, DATA.assign(total=total), rescor=True)
    foliax.Model(formula, DATA.assign(total=total + DATA.z / 1000), rescor=True)
