"""Predictions against a slow twin, and on the inputs that other tools get wrong."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import foliax
from foliax.regression.analysis import _draws, _linear
from tests.regression.analysis.made_up import FORMULA, counts, made_up, table, twin

MANY = (4, 5000)


@pytest.mark.parametrize("lean", [False, True])
def test_agrees_with_the_twin_on_fitted_and_new_rows(monkeypatch, lean):
    """New rows have their own offsets, and the training centre, scale and knots."""
    if lean:
        monkeypatch.setattr(_draws, "NUMBERS", 800)
        monkeypatch.setattr(_linear, "HELD", 0)
    fit, new = counts(), table(37, seed=5).drop(columns=["y", "w"]).eval("x = x + 9")
    found = fit.predict(kind="link")
    assert found.dims == ("chain", "draw", "row")
    assert_allclose(found, twin(fit, table()), atol=1e-12)
    assert_allclose(fit.predict(new), np.exp(twin(fit, new)))
    alone = fit.predict(new.drop(columns=["g", "h"]), "link", False)
    assert_allclose(alone, twin(fit, new, groups=False))
    assert_allclose(fit.predict(None, "link", False), twin(fit, table(), False))


def test_a_row_is_predicted_alike_whatever_comes_with_it():
    fit, data = counts(), table()
    whole = fit.predict()
    reordered = data.iloc[::-1, ::-1].astype(
        {"kind": pd.CategoricalDtype(["c", "unused", "b", "a"], ordered=True)}
    )
    for part in (data.iloc[[4]], data[data.kind == "c"], reordered):
        found = fit.predict(part)
        assert_array_equal(found["row"], part.index)
        assert_allclose(found, whole.sel(row=part.index), rtol=1e-12)
    assert_allclose(fit.predict(pl.from_pandas(data)), whole, rtol=1e-12)
    row = data.iloc[4]
    for single in (row, row.to_dict(), row.to_dict() | {"x": [row.x, 0]}):
        assert_allclose(fit.predict(single)[..., 0], whole[..., 4], rtol=1e-12)


def test_a_new_level_is_drawn_once_from_its_label_and_the_seed(monkeypatch):
    fit = counts()
    new = table().iloc[[0] * 4].assign(g=["new", "p", "other", "new"])
    found = fit.predict(new, seed=1).values
    assert_array_equal(found[..., 0], found[..., 3])
    assert (found[..., 0] != found[..., 2]).all()
    assert_allclose(found[..., 1], fit.predict()[..., 0])
    assert_allclose(fit.predict(new.iloc[[2]], seed=1)[..., 0], found[..., 2])
    assert (fit.predict(new, seed=2)[..., 0] != found[..., 0]).all()
    assert (fit.predict(new)[..., 0] != fit.predict(new)[..., 0]).all()
    whole, mixed = (fit.predict(new[:2].assign(h=h), seed=1) for h in (99, [99, 0.5]))
    assert_allclose(whole[..., 0], mixed[..., 0])
    monkeypatch.setattr(_linear, "HELD", 0)
    assert_allclose(fit.predict(new, seed=1), found)


def test_new_levels_have_the_groups_covariance():
    sds, correlations = np.array([0.5, 2, 1, 3]), [0.7, -0.4, 0.1]
    names = ["w|g_sigma", "1|g_sigma", "x|g_sigma", "z|g_sigma"]
    fixed = dict(zip(names, sds, strict=True)) | {"g_cor": correlations, "Intercept": 0}
    fit = made_up("y ~ (0 + w | g) + (1 + x + z | g)", shape=MANY, fixed=fixed)
    new = {"w": [1, 0, 0, 0], "x": [0, 0, 1, 0], "z": [0, 0, 0, 1], "g": ["new"] * 4}
    found = fit.predict(new, seed=0).values.reshape(-1, 4)
    found[:, [0, 2, 3]] -= found[:, [1]]
    expected = np.eye(4)
    expected[[1, 1, 2], [2, 3, 3]] = expected[[2, 3, 3], [1, 1, 2]] = correlations
    assert_allclose(found.std(0), sds, rtol=0.03)
    assert_allclose(np.corrcoef(found.T), expected, atol=0.03)


@pytest.mark.parametrize("kind", ["rw1", "rw2", "ar1"])
def test_a_field_of_times_runs_on(kind):
    name = f"{kind}(time)"
    fit = made_up(f"y ~ {name}", shape=MANY, fixed={"Intercept": 0, f"{name}_slope": 0})
    draws, times = fit.trace["posterior"], [2009, 2010, 2011, 2012, 2013]
    path = fit.predict({"time": times}, seed=0).values
    assert_allclose(path[..., :2], draws[name][..., -2:])
    sd = draws[f"{name}_sigma"].values[..., None]
    if kind == "ar1":
        rho = draws[f"{name}_rho"].values[..., None]
        shocks = (path[..., 1:] - rho * path[..., :-1]) / np.sqrt(1 - rho**2)
    else:
        shocks = np.diff(path, int(kind[-1]))
    shocks = (shocks[..., -3:] / sd).reshape(-1, 3)
    assert_allclose(shocks.mean(0), 0, atol=0.03)
    assert_allclose(np.cov(shocks.T), np.eye(3), atol=0.04)
    assert_array_equal(fit.predict({"time": [2012]}, seed=0)[..., 0], path[..., 3])


def test_a_smooth_and_a_map_add_their_effects():
    edges = [("p", "q"), ("q", "r"), ("r", "s"), ("s", "t")]
    fit, data = made_up("y ~ s(z) + bym2(g)", adjacency=edges), table()
    draws, design = fit.trace["posterior"], fit._training
    coefficients = np.stack([draws[term.name] for term in design.terms], -1)
    expected = (
        coefficients @ design.matrix.T
        + draws["s(z)"].values @ design.smooths[0].matrix.T
        + draws["bym2(g)"].sel({"bym2(g)_dim": list(data.g)}).values
    )
    assert_allclose(fit.predict(data[5:9]), expected[..., 5:9])


def test_a_further_parameter_has_its_own_predictor():
    fit, data = made_up(["y ~ x", "sigma ~ z + (1 | g)"], shape=(4, 500)), table()
    draws = fit.trace["posterior"]
    eta = draws["sigma_Intercept"].values[..., None]
    eta = eta + draws["sigma_z"].values[..., None] * data.z.values
    eta += draws["sigma_1|g"].values[..., np.arange(60) % 5]
    assert_allclose(fit.predict(kind="link", parameter="sigma"), eta)
    assert_allclose(fit.predict(parameter="sigma"), np.exp(eta))
    errors = (fit.predict(kind="response", seed=0) - fit.predict()) / np.exp(eta)
    assert stats.kstest(errors.values.ravel(), "norm").pvalue > 0.001


def test_ordered_labels_have_probabilities():
    fit, data = made_up("grade ~ x", family="cumulative"), table()
    draws = fit.trace["posterior"]
    eta = draws["x"].values[..., None] * data.x.values
    below = special.expit(draws["threshold"].values[:, :, None] - eta[..., None])
    found = fit.predict()
    assert list(found["class"].values) == ["low", "mid", "high"]
    assert_allclose(found, np.diff(below, prepend=0, append=1))
    assert_allclose(fit.predict(kind="link"), eta)
    summary = fit.predict_summary()
    assert_allclose(summary.loc[(7, "mid"), "mean"], found[:, :, 7, 1].mean())
    with pytest.raises(foliax.InputError, match="Labels have no mean"):
        fit.predict_summary(kind="response")


def test_unordered_labels_have_a_predictor_each():
    fit, data = made_up("kind ~ x + (1 + x | g)", family="categorical"), table()
    draws = fit.trace["posterior"].to_dataset()
    own = draws.sel(g__factor_dim="r", drop=True)
    eta = own["Intercept"] + own["1|g"] + (own["x"] + own["x|g"]) * data.x[2]
    assert_allclose(fit.predict(kind="link")[:, :, 2], eta)
    chances = special.softmax(np.pad(eta, [(0, 0), (0, 0), (1, 0)]), axis=2)
    assert_allclose(fit.predict()[:, :, 2], chances)
    new = fit.predict({"x": [0.0], "g": ["new"]}, "link", seed=0)[:, :, 0]
    noise = ((new - draws["Intercept"].values) / draws["1|g_sigma"].values).values
    assert_allclose(np.cov(noise.reshape(-1, 2).T), np.eye(2), atol=0.3)
    drawn = fit.predict(data.iloc[[2] * 50], "response", seed=0)
    assert drawn.attrs["labels"] == ["a", "b", "c"]
    shares = [(drawn == code).mean() for code in range(3)]
    assert_allclose(shares, chances.mean((0, 1)), atol=0.02)


def test_new_observations_use_the_new_rows_trials():
    fit = made_up("p(y, trials) ~ x", family="binomial")
    drawn = fit.predict({"x": [0, 0], "trials": [1, 10_000]}, "response", seed=0)
    assert drawn.dtype == np.int64 and set(np.unique(drawn[..., 0])) == {0, 1}
    assert_allclose(drawn[..., 1] / 1e4, fit.predict({"x": [0]})[..., 0], atol=0.025)
    with pytest.raises(foliax.InputError, match="trials"):
        fit.predict({"x": [0]}, "response")


def test_draws_do_not_depend_on_the_cores_and_rows_are_independent(monkeypatch):
    monkeypatch.setattr(_draws, "NUMBERS", 200)
    fit, same = made_up("y ~ 1"), {"other": np.zeros(40)}
    found = []
    for cores in (1, 8):
        monkeypatch.setattr(_draws, "cores", lambda cores=cores: cores)
        found.append(fit.predict(same, "response", seed=3).values)
    assert_array_equal(*found)
    assert len(np.unique(found[0])) == found[0].size


@pytest.mark.parametrize("kind", ["link", "mean", "response"])
def test_the_summary_is_that_of_the_draws(kind):
    fit, new = counts(), table(9).set_axis(list("abcdefghi")).assign(h=99)
    draws = fit.predict(new, kind, seed=4).values.reshape(-1, 9)
    found = fit.predict_summary(new, kind, seed=4, prob=0.8)
    assert list(found.columns) == ["mean", "sd", "10%", "90%"]
    assert found.index.equals(new.index)
    expected = [draws.mean(0), draws.std(0, ddof=1), *np.quantile(draws, [0.1, 0.9], 0)]
    assert_allclose(found.T, expected)


@pytest.mark.parametrize(
    ("most", "shape"), [(3, (3, 1)), (42, (4, 10)), (999, (4, 50))]
)
def test_fewer_draws_keep_their_labels(most, shape):
    some = counts().predict(draws=most)
    assert some.shape[:2] == shape
    assert_allclose(some, counts().predict().sel(chain=some.chain, draw=some.draw))


def test_editing_the_table_or_a_result_changes_no_fit():
    data = {name: column.to_numpy().copy() for name, column in table().items()}
    fit = made_up(FORMULA, data, family="poisson", weights=data["w"])
    for name in ("x", "y", "w", "exposure", "h"):
        data[name][:] = 1
    copy = fit.data
    copy.loc[:, "x"] = 0.0
    fit.to_arviz()["posterior"]["Intercept"].values[:] = 0
    assert_array_equal(fit.log_likelihood(), counts().log_likelihood())
    assert list(fit.data) == ["y", "x", "kind", "z", "exposure", "g", "h"]


def test_incomplete_new_rows_are_dropped_only_on_request():
    new = table(3).assign(x=[1, np.nan, 2])
    with pytest.raises(foliax.InputError, match="1 in 'x'"):
        counts().predict(new)
    assert list(counts().predict_summary(new, missing="drop").index) == [0, 2]


def test_too_large_an_array_is_refused():
    fit = made_up("y ~ x", shape=MANY)
    with pytest.raises(foliax.InputError, match=r"16\.0 GB.*draws=.*predict_summary"):
        fit.predict({"x": np.zeros(100_000)})


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"data": table(3).assign(kind="zebra")}, "zebra"),
        ({"data": table(3).drop(columns="exposure")}, "exposure"),
        ({"data": table(3).drop(columns="g")}, "'g'.*include_group_specific=False"),
        ({"kind": "response_params"}, 'kind="mean"'),
        ({"kind": "means"}, "Did you mean 'mean'"),
        ({"parameter": "sigma"}, "Unknown parameter"),
        ({"draws": 0}, "draws must"),
        ({"seed": -1}, "seed must"),
        ({"prob": 95}, "prob must"),
    ],
)
def test_bad_input(options, said):
    with pytest.raises(foliax.InputError, match=said):
        counts().predict_summary(**options)
