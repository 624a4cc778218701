"""Fits of several responses that are sampled."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import foliax
from foliax.priors import LKJ, HalfNormal
from tests.quick import quick_compilation  # noqa: F401
from tests.regression.responses.tables import TAGGED, table
from tests.regression.test_calibration import PRIORS, least_p_value
from tests.shared import SLOW

QUIET = {"seed": 0, "progress": False}
FEW_DRAWS = pytest.mark.filterwarnings("ignore::foliax.ConvergenceWarning")


def covariance(random):
    sds, r = abs(random.normal(size=2)), 2 * random.beta(2, 2) - 1
    return sds, r, np.outer(sds, sds) * np.array([[1, r], [r, 1]])


def bivariate(random):
    z, group = random.normal(size=40), np.arange(40) % 5
    (intercepts, slopes), truth = random.normal(size=(2, 2)), {}
    (sds, r, between), (sigmas, rho, within) = covariance(random), covariance(random)
    effects = random.multivariate_normal([0, 0], between, 5)
    y = intercepts + slopes * z[:, None] + effects[group]
    y += random.multivariate_normal([0, 0], within, 40)
    y[group == 1, 0] = y[np.flatnonzero(group != 1)[:6], 1] = np.nan
    for i, name in enumerate("ab"):
        own = {"Intercept": intercepts, "z": slopes, "sigma": sigmas, "1|g_sigma": sds}
        own |= {"1|g[1]": effects[1]}
        truth |= {f"{name}_{key}": values[i] for key, values in own.items()}
    truth |= {"g_cor[a_1, b_1]": r, "rescor[a, b]": rho}
    data = {"a": y[:, 0], "b": y[:, 1], "z": z, "g": group}
    return [f"{k} ~ z + (1 | p | g)" for k in "ab"], "gaussian", data, truth, None


@SLOW
@FEW_DRAWS
def test_ranks_are_uniform():
    priors = PRIORS | {"sigma": HalfNormal(1), "rescor": LKJ(2)}
    assert least_p_value(bivariate, 50, "auto", priors=priors, rescor=True) > 1e-3


def test_a_response_that_is_missing_at_random_is_recovered_from_the_other():
    random = np.random.default_rng(0)
    a, b = random.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 400).T
    seen = a < 0.3
    data = {"a": a, "b": np.where(seen, b, np.nan)}
    fit = foliax.fit(["a ~ 1", "b ~ 1"], data, rescor=True, **QUIET)
    line = stats.linregress(a[seen], b[seen])  # Anderson's (1957) maximum likelihood.
    mean, sd = fit.summary().loc["b_Intercept", ["mean", "sd"]]
    assert abs(mean - (line.intercept + line.slope * a.mean())) < 0.2 * sd
    assert fit.converged
    assert b[seen].mean() < mean - 5 * sd


@FEW_DRAWS
def test_the_prior_is_sampled_as_stated():
    priors = {"sigma": HalfNormal(1), "rescor": LKJ(2)}
    model = foliax.Model(["a ~ 1", "b ~ 1"], table(), priors=priors, rescor=True)
    prior = model.sample_prior(**QUIET)
    found = prior.summary()
    assert found["sd"]["rescor[a, b]"] == pytest.approx(5**-0.5, rel=0.06)
    assert found["mean"]["b_sigma"] == pytest.approx((2 / np.pi) ** 0.5, rel=0.06)
    assert set(prior.to_arviz(draws=40)["prior_predictive"]) == {"a", "b"}


@FEW_DRAWS
def test_extending_and_folding(tmp_path):
    model = foliax.Model(["a ~ x", "b ~ z"], table(), rescor=True)
    whole, part = (model.fit(chains=4, draws=n, **QUIET) for n in (300, 200))
    part.save(tmp_path / "part.nc")
    longer = foliax.load(tmp_path / "part.nc").extend(100, progress=False)
    pd.testing.assert_frame_equal(longer["b"].summary(), whole["b"].summary())
    folds, loo = whole.kfold(4, progress=False), whole.loo(progress=False)
    assert np.corrcoef(folds.elpd_i, loo.elpd_i)[0, 1] > 0.97
    assert abs(folds.elpd - loo.elpd) < 5


@SLOW
@FEW_DRAWS
def test_a_checkpoint_goes_on_only_with_its_own_model(tmp_path):
    given = {"chains": 4, "checkpoint": tmp_path / "run", **QUIET}
    model = foliax.Model(TAGGED, table(), rescor=True)
    first, second = (model.fit(draws=n, **given).trace["posterior"] for n in (20, 40))
    np.testing.assert_array_equal(first["rescor"], second["rescor"][:, :20])
    with pytest.raises(foliax.InputError, match="another model"):
        foliax.fit(TAGGED, table(), draws=60, **given)


def share_beyond_four(a, b, rescor):
    """Of b's intercept, by quadrature, for ν = 0.4 and the priors of the next test."""
    means = np.arange(-6.95, 7, 0.1)
    axes = [np.linspace(-4, 3, 18), *[np.zeros(1)] * 3]
    if rescor:
        axes[1:] = np.linspace([-1.5, -2.5, -1.6], [1.5, 1.5, 1.6], 11).T
    log_b, mean_a, log_a, angle = (each[..., None] for each in np.ix_(*axes))
    r, u, logs = np.tanh(angle), (a - mean_a) / np.exp(log_a) * rescor, []
    prior = log_a + log_b - np.exp(log_a) - np.exp(log_b) + np.log1p(-(r**2))
    for mean in means:
        v = (b - mean) / np.exp(log_b)
        q = (u**2 - 2 * r * u * v + v**2) / (1 - r**2)
        rows = -(1.4 + rescor) / 2 * np.log1p(q / 0.4) - np.log1p(-(r**2)) / 2
        total = (rows - log_a - log_b).sum(-1, keepdims=True) + prior
        logs.append(special.logsumexp(total - (mean**2 + mean_a**2) / 200))
    return special.softmax(logs)[means > 4].sum()


@SLOW
@pytest.mark.parametrize("rescor", [False, True])
def test_both_modes_of_a_later_t_response_are_found(rescor):
    random = np.random.default_rng(0)
    half = np.c_[random.standard_t(2, 20), 5 + 0.3 * random.normal(size=20)]
    a, b = np.vstack([half, half * [1, -1]]).T  # So the two modes weigh the same.
    priors = {"nu": "Constant(0.4)", "sigma": "Exponential(1)"}
    priors |= {"Intercept": "Normal(0, 10)"}
    options = {"family": "t", "priors": priors, "rescor": rescor}
    fit = foliax.fit(["a ~ 1", "b ~ 1"], {"a": a, "b": b}, **options, **QUIET)
    draws, share = (
        fit.trace["posterior"]["b_Intercept"],
        share_beyond_four(a, b, rescor),
    )
    for side in (1, -1):
        assert (side * draws > 4).mean() == pytest.approx(share, abs=0.04)


def test_clustered_levels_are_refused_where_they_would_get_no_switch():
    random, g = np.random.default_rng(0), np.arange(200) // 20
    a, b = random.normal(size=(2, 200))
    data = {"a": a, "b": b + 30 * (g == 3) * (-1) ** np.arange(200), "g": g}
    formulas = ["a ~ 1", "b ~ factor(g)"]
    with pytest.raises(foliax.InputError, match="List 'b' first"):
        foliax.fit(formulas, data, family="t", **QUIET)
    with pytest.raises(foliax.InputError, match="without rescor"):
        foliax.fit(formulas[::-1], data, family="t", rescor=True, **QUIET)
