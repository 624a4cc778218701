"""Log-likelihoods, LOO, K-fold, R² and prior draws."""

import functools
import tracemalloc

import arviz_stats
import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import foliax
from foliax.priors import Normal
from foliax.regression.analysis import _draws, _psis
from tests.regression.analysis.made_up import counts, made_up, table, twin
from tests.shared import SLOW

DATA = table()
ANY_K = pytest.mark.filterwarnings("ignore:.*Pareto")


@functools.cache
def conjugate():
    """A model whose held-out densities have a closed form."""
    priors = {"Intercept": Normal(0, 5), "x": Normal(0, 5)}
    data = DATA.assign(error=1.5)
    return foliax.Model(
        "se(y, error) ~ x", data, priors=priors, center_predictors=False
    )


@functools.cache
def sampled():
    return conjugate().fit(draws=1000, seed=0, progress=False)


def held_out(folds, covariance=None):
    """Each row's exact log density, given the rows of the other folds."""
    if covariance is None:
        covariance = 25 * (1 + np.outer(DATA.x, DATA.x))
    covariance, found = covariance + 1.5**2 * np.eye(len(DATA)), []
    for row, fold in enumerate(folds):
        seen = np.asarray(folds) != fold
        gain = np.linalg.solve(covariance[seen][:, seen], covariance[seen, row])
        sd = np.sqrt(covariance[row, row] - gain @ covariance[seen, row])
        found.append(stats.norm.logpdf(DATA.y[row], gain @ DATA.y[seen], sd))
    return np.array(found)


def test_the_log_likelihood_is_weighted_for_the_rows_fitted():
    fit, new = counts(), table(60, seed=3)
    expected = stats.poisson.logpmf(DATA.y, np.exp(twin(fit, DATA))) * DATA.w.values
    assert_allclose(fit.log_likelihood(), expected)
    expected = stats.poisson.logpmf(new.y, np.exp(twin(fit, new)))
    assert_allclose(fit.log_likelihood(new), expected)
    with pytest.raises(foliax.InputError, match="-1 in row 0"):
        fit.log_likelihood(new.assign(y=-1))


def test_labels_have_their_probabilities_as_likelihood():
    fit = made_up("kind ~ x", family="categorical")
    chances = fit.predict().values[:, :, np.arange(60), np.arange(60) % 3]
    assert_allclose(fit.log_likelihood(), np.log(chances))


@ANY_K
@pytest.mark.parametrize("case", ["sampled", "weighted", "equal rows", "thinned"])
def test_loo_agrees_with_arviz_on_the_full_array(monkeypatch, case):
    monkeypatch.setattr(_draws, "NUMBERS", 900)
    fit = counts() if case == "weighted" else None
    if case == "equal rows":
        fit = made_up("y ~ kind", family="poisson", weights=1 + DATA.h % 2)
    fit, draws = fit or sampled(), 1000 if case == "thinned" else None
    ours = fit.loo(draws, budget=0)
    theirs = arviz_stats.loo(fit.to_arviz(draws), pointwise=True)
    assert isinstance(ours, type(theirs)) and str(ours) == str(theirs)
    for name in ("elpd", "se", "p", "elpd_i", "pareto_k", "good_k", "n_samples"):
        assert_allclose(ours[name], theirs[name], rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("spread", [1e-6, 1, 30, 1000])
def test_smoothing_the_tail_alone_is_smoothing_the_whole(spread):
    values = -spread * np.random.default_rng(0).chisquare(1, (20, 900)) - 700
    with np.errstate(all="ignore"):
        elpd, shape, lost = array_stats.loo(values[:, None])
    shape[np.isnan(shape)] = np.inf  # The lesser ratios have underflowed.
    assert_allclose(_psis.leave_out(values, 90), [elpd, elpd + lost, shape], rtol=1e-6)


@pytest.mark.parametrize("draws", [100, 400, 4000])
def test_rows_smoothed_together_keep_their_own_tails(draws):
    """Light and heavy tails share a chunk, and repeated draws make ties."""
    random = np.random.default_rng(draws)
    values = -np.geomspace(1e-4, 100, 30)[:, None] * random.chisquare(2, (30, draws))
    values[::2, 1::2] = values[::2, ::2]
    with np.errstate(all="ignore"):
        elpd, shape, lost = array_stats.loo(values[:, None])
    shape[np.isnan(shape)] = np.inf  # The lesser ratios have underflowed.
    found = _psis.leave_out(values, int(min(draws / 5, 3 * draws**0.5)))
    expected, overflowed = np.array([elpd, elpd + lost, shape]), np.isnan(elpd)
    assert_allclose(found[:, ~overflowed], expected[:, ~overflowed], rtol=1e-6)
    assert overflowed.sum() <= 1  # There ArviZ has no estimate, and ours is flagged.
    assert (found[2, overflowed] == np.inf).all() and np.isfinite(found[:2]).all()


def test_constant_and_impossible_rows_have_an_answer():
    values = np.full((2, 200), -1.0)
    values[1, 0] = -np.inf
    elpd, _, shape = _psis.leave_out(values, 40)
    assert_allclose(elpd, [-1, -np.inf])
    assert_array_equal(shape, [-np.inf, np.inf])


def test_a_tail_that_cannot_be_fitted_is_flagged_if_a_few_draws_dominate():
    noise = np.random.default_rng(0).normal(size=400)
    underflowing, rounded = 1e5 * noise, -np.exp(30 * noise - 100)
    repeated = np.where(noise > 2, -10 * noise, 0)
    shape = _psis.leave_out(np.stack([underflowing, repeated, rounded]), 60)[2]
    assert_array_equal(shape, [np.inf, np.inf, -np.inf])


def test_loo_is_exact_leave_one_out():
    assert_allclose(sampled().loo().elpd_i, held_out(range(60)), atol=0.02)


@pytest.mark.parametrize("outlier", [900, 10**7])
def test_an_outlier_is_warned_of_and_rows_without_weight_do_not_count(outlier):
    data = DATA.assign(y=DATA.y.where(DATA.index != 9, outlier), w=DATA.index > 4)
    with pytest.warns(UserWarning, match="Pareto k is above") as caught:
        found = made_up("y ~ x", data, family="poisson", weights="w").loo()
    assert caught[0].filename == __file__
    assert found.warning and found.pareto_k.idxmax() == 9
    assert list(found.elpd_i["row"]) == list(range(5, 60))


@ANY_K
def test_no_array_of_draws_by_rows_is_held(monkeypatch):
    monkeypatch.setattr(_draws, "NUMBERS", 2**15)
    monkeypatch.setattr(_draws, "MAX_THREADS", 2)
    fit = made_up("y ~ x", table(4000), shape=(4, 500), family="poisson")
    fit.loo(budget=0), tracemalloc.start()
    fit.loo(budget=0), fit.predict_summary(), fit.r2(), fit.slopes()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 4000 * 2000 / 10


@pytest.mark.parametrize("by", [None, DATA.h])
def test_kfold_scores_each_row_by_the_other_folds(by):
    found = sampled().kfold(3, by, progress=False)
    folds = found.elpd_i["fold"].values
    assert_allclose(found.elpd_i, held_out(folds), atol=0.02)
    assert np.abs(held_out(folds) - held_out(range(60))).max() > 0.1
    assert found.p > 0 and "3-fold" in str(found)
    if by is None:
        assert list(np.bincount(folds)) == [20, 20, 20]
    else:
        assert (pd.Series(folds).groupby(by).nunique() == 1).all()


@SLOW
def test_kfold_by_group_predicts_new_groups():
    priors = {"Intercept": Normal(0, 5), "group_sd": "Gamma(1e4, 1e4)"}
    fit = foliax.fit("se(y, 1.5) ~ (1 | g)", DATA, priors=priors, seed=0)
    found = fit.kfold(5, by="g")
    covariance = 25 + np.equal.outer(DATA.g.to_numpy(), DATA.g.to_numpy())
    assert_allclose(found.elpd_i, held_out(DATA.g, covariance), atol=0.08)


@pytest.mark.parametrize(("k", "by"), [(1, None), (2.5, None), (8, DATA.h)])
def test_impossible_folds(k, by):
    with pytest.raises(foliax.InputError, match="k must"):
        sampled().kfold(k, by)


def test_r2_is_arvizs_and_weights_count_as_copies():
    fit = sampled()
    mean = fit.predict().values.reshape(-1, 60)
    expected = array_stats.residual_r2(DATA.y.values, mean)
    assert_allclose(fit.r2()[["mean", "sd"]], [expected.mean(), expected.std(ddof=1)])
    data, formula = DATA.assign(w=DATA.h % 3), "p(y, trials) ~ x"
    weighted = made_up(formula, data, family="binomial", weights="w")
    copies = data.loc[data.index.repeat(data.w)]
    mean = weighted.predict(copies).values.reshape(200, -1) * copies.trials.values
    expected = array_stats.residual_r2(copies.y.values, mean)
    assert_allclose(weighted.r2()["mean"], expected.mean())
    with pytest.raises(foliax.InputError, match="labels"):
        made_up("grade ~ x", family="cumulative").r2()


def test_prior_draws_predict_from_the_prior():
    prior = conjugate().sample_prior(seed=0, progress=False)
    found = prior.predict_summary({"x": [0, 2], "error": [1, 10]}, "response", seed=0)
    assert_allclose(found["sd"], np.sqrt([26, 225]), rtol=0.05)
    assert_allclose(found["mean"], 0, atol=0.8)
    assert {"prior", "prior_predictive"} < set(prior.to_arviz(100).children)
    assert "from the prior" in prior.describe()
    with pytest.raises(foliax.InputError, match="prior draws"):
        prior.loo()
