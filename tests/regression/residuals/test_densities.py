"""Correlated residuals against dense multivariate normal and t distributions."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import foliax
from foliax.regression.analysis._draws import Draws
from foliax.regression.analysis._predictions import Predictions
from foliax.regression.blocks._windows import Occasions
from foliax.regression.design import build_design
from foliax.regression.terms import _field_prior, _latent_residuals
from tests.quick import quick_compilation  # noqa: F401
from tests.regression import textbook
from tests.regression.analysis.made_up import made_up
from tests.regression.posterior import test_density
from tests.regression.terms.twins import correlations
from tests.shared import SLOW

AR, AR2 = "ar(t, gr=id)", "ar(t, gr=id, p=2)"
CAR1, UNSTR = "car1(when, gr=id)", "unstr(t, gr=id)"
VALUES = {
    f"{AR}_rho": -0.7,
    f"{AR2}_rho": [0.6, 0.5],
    f"{AR2}_phi": [0.3, 0.5],
    f"{CAR1}_range": 2.0,
    f"{UNSTR}_cor": 0.7 ** np.subtract(*np.triu_indices(7, 1)[::-1]) ** 0.5,
    "nu": 7.0,
}


def table(*_):
    """Eight subjects at some of seven times, in no order."""
    random = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.arange(56) // 7, "t": np.arange(56) % 7})
    return data.assign(
        when=data.t + random.uniform(0, 0.9, 56),
        x=random.normal(size=56),
        rater=random.integers(3, size=56),
        w=(1 + data.id % 2) * (random.random(56) < 0.9),
        y=np.exp(random.normal(size=56)),
        count=random.poisson(3, 56),
    ).sample(40, random_state=0, ignore_index=True)


def joint(design, at, family, rows):
    """The distribution of those rows' responses, or of their logarithms."""
    etas = textbook.predictors(design, at)
    sigma = (
        np.exp(etas["sigma"])
        if "sigma" in etas
        else np.full(len(etas["mu"]), at["sigma"])
    )
    scale = (correlations(design.effects[-1], at) * np.outer(sigma, sigma))[
        np.ix_(rows, rows)
    ]
    if family == "t":
        return stats.multivariate_t(etas["mu"][rows], scale, at["nu"])
    return stats.multivariate_normal(etas["mu"][rows], scale)


def log_density(design, at, family, rows):
    if not len(rows):
        return 0.0
    y = design.response.values[rows]
    if family == "lognormal":
        return joint(design, at, family, rows).logpdf(np.log(y)) - np.log(y).sum()
    return joint(design, at, family, rows).logpdf(y)


def log_posterior(model, design, centred, at):
    total = textbook._terms(design, model.priors, centred, at)
    total += sum(
        textbook._prior(model.priors[k], at[k]) for k in {"sigma", "nu"} & {*at}
    )
    for subject in range(8):
        rows = np.flatnonzero((design.table.id == subject) & (design.weights > 0))
        total += design.weights[rows[0]] * log_density(design, at, model.family, rows)
    return total


@pytest.fixture
def gaps(monkeypatch, x64):
    monkeypatch.setattr(test_density, "table", table)
    monkeypatch.setattr(test_density, "log_posterior", log_posterior)
    return test_density.gaps


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        (f"y ~ x + (1 | id) + (x | rater) + {AR2}", "gaussian"),
        (f"y ~ s(x, k=4) + {CAR1}; sigma ~ x", "t"),
        (f"y ~ x + offset(x) + {UNSTR}; sigma ~ t", "lognormal"),
    ],
)
def test_the_density_and_its_gradient_are_the_dense_ones(gaps, formula, family):
    assert np.ptp(gaps(formula, family, None, family == "t", weights="w")) < 1e-5


def test_the_twin_exposes_windows_that_end_at_a_gap(gaps, monkeypatch):
    whole = Occasions.before
    monkeypatch.setattr(Occasions, "before", lambda *given: whole(*given)[:2])
    assert np.ptp(gaps(f"y ~ x + {AR2}", "gaussian")) > 1e-3


@pytest.mark.parametrize("dense", [40, pytest.param(10, marks=SLOW)])
def test_so_is_that_of_long_latent_series(dense, monkeypatch, x64):
    """In a dense basis, and by a sparse factor."""
    monkeypatch.setattr(test_density, "table", table)
    monkeypatch.setattr(_latent_residuals, "MAX_SHORT", 2)
    monkeypatch.setattr(_field_prior, "MAX_DENSE", dense)
    assert np.ptp(test_density.gaps(f"count ~ x + {AR2}", "poisson")) < 1e-5


def fit_of(formula, family="gaussian", data=None, shape=(1, 4)):
    """Also its first draw."""
    data = table() if data is None else data
    fit = made_up(formula, data, shape, VALUES, family=family)
    posterior = fit.trace["posterior"]
    if shape[1] > 4:
        for each in posterior.values():
            each.values[:] = each.values[0, 0]
    return fit, {k: v.values[0, 0] for k, v in posterior.items()}


EVERY = [(AR, "gaussian"), (AR2, "t"), (CAR1, "lognormal"), (UNSTR, "t")]


@pytest.mark.parametrize(("term", "family"), EVERY)
def test_a_row_is_scored_given_its_subjects_other_rows(term, family, tmp_path):
    """For LOO those are all the others, and for K-fold those outside the fold."""
    fit, at = fit_of(f"y ~ x + (1 | rater) + {term}; sigma ~ x", family)
    fit.save(tmp_path / "fit.nc", rows=False)
    design, subject, rows = fit._training, table().id.to_numpy(), np.arange(40)
    kept = (rows % 3 > 0) & (subject > 0)
    past = type(design)(**vars(design) | {"weights": 1.0 * kept})
    folded = Predictions(fit._recipe, design, Draws(fit.trace, None), past=past)
    for known, found in [
        (True, fit.log_likelihood()[0, 0]),
        (True, foliax.load(tmp_path / "fit.nc").log_likelihood(table())[0, 0]),
        (kept, folded.log_likelihood(rows)[:, 0]),
    ]:
        for row in rows[::3] + 1 * (rows[::3] % 2 == 0):
            others = rows[known & (subject == subject[row]) & (rows != row)]
            right = log_density(design, at, family, np.append(others, row))
            right -= log_density(design, at, family, others)
            assert float(found[row]) == pytest.approx(right, abs=1e-8)


def conditional(mean, covariance, known, values):
    gain = np.linalg.solve(covariance[known][:, known], covariance[known]).T
    return mean + gain @ (values - mean[known]), covariance - gain @ covariance[known]


def assert_moments(draws, mean, covariance):
    sds = np.sqrt(np.diag(covariance).clip(1e-12))
    np.testing.assert_array_less(abs(draws.mean(0) - mean), 0.04 * sds)
    errors = (np.cov(draws.T) - covariance) / np.outer(sds, sds)
    np.testing.assert_array_less(abs(errors), 0.06)


@pytest.mark.parametrize(("term", "family"), EVERY)
def test_predictions_follow_from_a_subjects_past(term, family):
    """The subject is new, and the past has times before, among and after the wanted."""
    fit, at = fit_of(f"y ~ x + {term}", family, shape=(1, 20_000))
    new = pd.DataFrame(
        {"id": 99, "t": [5, 0, 2, 6, 1, 4], "x": 0.5, "y": [1, 2, 0.5] * 2}
    )
    new, known = new.assign(when=1.1 * new.t), np.array([1, 0, 0, 0, 1, 1], bool)
    design = fit._design(new, response=True)
    both = joint(design, at, "gaussian", np.arange(6))
    origin = np.log if family == "lognormal" else np.asarray
    y = origin(new.y[known].to_numpy())
    mean, covariance = conditional(both.mean, both.cov, known, y)
    means = fit.predict(new, past=new[known])[0, 0]
    expected = np.exp(mean + np.diag(covariance) / 2) if family == "lognormal" else mean
    np.testing.assert_allclose(means, expected, atol=1e-8)

    before = 1.0
    if family == "t":
        gap = y - both.mean[known]
        squares = gap @ np.linalg.solve(both.cov[known][:, known], gap)
        covariance, before = covariance * (7 + squares) / (7 + 3 - 2), 7 / (7 - 2)
    draws = fit.predict(new, "response", seed=0, past=new[known])[0].values
    assert_moments(origin(draws), mean, covariance)
    draws = fit.predict(new, "response", seed=0)[0].values
    assert_moments(origin(draws), both.mean, before * both.cov)
    summary = fit.predict_summary(new, "response", seed=0, past=new[known])
    np.testing.assert_allclose(summary["mean"], expected, atol=0.05)


@pytest.mark.parametrize("term", [AR2, CAR1, UNSTR])
def test_new_latent_residuals_follow_from_the_fitted_ones(term):
    fit, at = fit_of(f"count ~ 1 + {term}", "poisson", shape=(1, 20_000))
    new = pd.DataFrame({"id": np.repeat([3, 99], 7), "t": np.tile(np.arange(7), 2)})
    every = pd.concat([table(), new.assign(when=new.t)]).drop_duplicates(["id", "t"])
    every = every.reset_index(drop=True)
    covariance = correlations(build_design(f"id ~ {term}", every).effects[0], at)
    covariance *= at[f"{term}_sigma"] ** 2
    right = conditional(np.zeros(len(every)), covariance, np.arange(40), at[term])
    draws = fit.predict(every, "link", seed=0)[0].values - at["Intercept"]
    assert_moments(draws, *right)


@pytest.mark.parametrize("term", [AR, UNSTR])
def test_the_time_has_a_slope_though_its_steps_are_whole(term):
    fit, _ = fit_of(f"y ~ t + {term}")
    right = float(fit.trace["posterior"]["t"].mean())
    assert fit.slopes("t")["mean"].item() == pytest.approx(right)


def test_without_groups_the_subject_and_the_time_are_not_needed():
    fit, at = fit_of(f"y ~ x + {AR}")
    found = fit.predict({"x": [2.0]}, include_group_specific=False)
    assert found[0, 0, 0] == pytest.approx(at["Intercept"] + 2 * at["x"])
    assert fit.group_columns == ["t", "id"]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ ar(t, gr=rater)", {}, "rows .* have the subject .* the same time"),
        ("y ~ ar(t)", {}, "the same time"),
        ("y ~ ar(when, gr=id)", {}, "regular grid"),
        ("y ~ ar(I(8 * t + id), gr=id)", {}, "multiple of 8 steps"),
        ("y ~ ar(t, gr=id, p=0)", {}, "whole number from 1 to 12"),
        (f"y ~ (1 | id) + {UNSTR}", {}, "already includes an intercept"),
        ("y ~ unstr(t)", {}, "gr"),
        ("y ~ unstr(when, gr=id)", {}, "limit is 16"),
        ("y ~ car1(when, gr=x)", {}, "no subject has more than one row"),
        (f"y ~ {AR} + {CAR1}", {}, "one such term"),
        (f"y ~ 1; sigma ~ {AR}", {}, "response's own formula"),
        (f"y ~ x:{AR}", {}, "interaction"),
        (f"y ~ {AR}", {"weights": "t"}, "the same one, or 0"),
        (f"w ~ {AR}", {"weights": "w"}, "constant within each subject"),
        ("y ~ car1(x)", {"family": "t"}, "several subjects"),
    ],
)
def test_bad_models_are_refused(formula, options, message):
    with pytest.raises(foliax.InputError, match=message):
        foliax.Model(formula, table(), **options)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"past": True}, "needs ar"),
        (f"y ~ {AR}", {"past": True, "kind": "link"}, "informs the residuals"),
        (f"y ~ {AR}", {"past": table().assign(t=1)}, "the same time"),
        (f"y ~ (1 | id) + {AR}", {"past": table().assign(id=9)}, "not fitted"),
        (
            f"y ~ {UNSTR}",
            {"data": table().assign(t=7), "kind": "response"},
            "not fitted with",
        ),
    ],
)
def test_bad_predictions_are_refused(formula, options, message):
    with pytest.raises(foliax.InputError, match=message):
        fit_of(formula)[0].predict(**options)
