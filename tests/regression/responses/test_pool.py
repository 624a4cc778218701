"""Fits of imputed tables, pooled."""

import functools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import foliax
from foliax.regression.analysis._imputation_cost import imputation_cost
from tests.quick import quick_compilation  # noqa: F401
from tests.regression.analysis.made_up import made_up
from tests.regression.responses.tables import TAGGED, table

FORMULA = "c ~ scale(x) * kind + bs(w, df=4) + (1 | g)"
NEW = table(5, seed=9).assign(w=1.2)


def imputed(seed):
    """A third of x, w and c differ widely from table to table."""
    data, other = table(), table(seed=seed + 1)
    data.iloc[::3, [0, 4, 7]] = other.iloc[::3, [0, 4, 7]] * (1 + seed)
    return data


@functools.cache
def fits():
    return [made_up(FORMULA, imputed(i), fixed={"Intercept": i}) for i in range(3)]


def by_fit(array):
    return [array.isel(chain=slice(i, None, 3)) for i in range(3)]


@pytest.mark.parametrize("data", [NEW, None])
def test_each_draw_has_the_bases_and_the_rows_of_its_own_table(data):
    pooled = foliax.pool(fits())
    for name in ("predict", "log_likelihood"):
        for part, fit in zip(by_fit(getattr(pooled, name)(data)), fits(), strict=True):
            np.testing.assert_allclose(part, getattr(fit, name)(data))
    means = np.mean([fit.predict_summary(data)["mean"] for fit in fits()], 0)
    np.testing.assert_allclose(pooled.predict_summary(data)["mean"], means)
    few = pooled.predict(data, draws=2)
    np.testing.assert_allclose(few[1, 0], fits()[1].predict(data)[0, -1])


def test_fits_count_alike_however_many_draws_they_have():
    long = made_up(FORMULA, imputed(1), (32, 70), {"Intercept": 1})
    assert foliax.pool([fits()[0], long]).summary()["mean"]["Intercept"] == 0.5


def test_convergence_is_judged_within_each_fit():
    good = [replace(each, verdict=None) for each in fits()]
    pooled = foliax.pool(good)
    assert pooled.converged
    within = np.max([each.summary()["r_hat"] for each in good], 0)
    np.testing.assert_array_equal(pooled.summary()["r_hat"], within)
    assert (
        "In 1 of 3 fits, such as fit 3" in foliax.pool([*good[:2], fits()[2]]).verdict
    )


def test_effects_average_over_all_the_tables():
    pooled, stacked = foliax.pool(fits()), pd.concat(map(imputed, range(3)))
    for by in (None, "g"):
        own = pooled.contrasts("kind", by=by)
        pd.testing.assert_frame_equal(
            own, pooled.contrasts("kind", by=by, data=stacked)
        )
    np.testing.assert_allclose(pooled.contrasts("kind", by=table().g.to_numpy()), own)
    typical = pooled.conditional_effects("kind").attrs["typical"]
    assert typical["x"] == pytest.approx(stacked.x.mean())


@pytest.mark.filterwarnings("ignore:Pareto k")
def test_scores_are_averaged():
    pooled = foliax.pool(fits())
    assert foliax.pool([fits()[0]] * 2).loo().elpd == pytest.approx(
        fits()[0].loo().elpd
    )
    each = np.mean([fit.r2()["mean"] for fit in fits()])
    assert pooled.r2()["mean"] == pytest.approx(each)
    assert pooled.data.x.isna().sum() == 16
    with pytest.raises(foliax.InputError, match="responses or weights differ"):
        foliax.compare(pooled, fits()[0])


def exact_fit(data, random):
    """Its draws are those of the posterior, for errors of sd 1 and flat priors."""
    fit, matrix = made_up("se(y, 1) ~ x", data, (2, 500)), np.c_[data.x**0, data.x]
    within = np.linalg.inv(matrix.T @ matrix)
    mean = within @ matrix.T @ data.y
    draws = random.multivariate_normal(mean, within, (2, 500))
    for i, name in enumerate(("Intercept", "x")):
        fit.trace["posterior"][name].values[:] = draws[..., i]
    return fit, mean, within


def test_the_scores_pay_for_what_the_imputations_learned_from_every_row():
    """By (3 + 1 / M) / 2 · tr(W⁻¹B). Each table's slope is drawn, as in mice."""
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(400, 2)), columns=["x", "y"])
    gaps = data.index < 280
    tables = [
        data.assign(x=np.where(gaps, random.normal(slope * data.y), data.x))
        for slope in (-0.2, 0, 0.2)
    ]
    each, means, within = zip(*(exact_fit(t, random) for t in tables), strict=True)
    r = np.trace(np.linalg.solve(np.mean(within, 0), np.cov(np.transpose(means))))
    found = foliax.pool(each).loo()
    cost = np.mean([fit.loo().elpd for fit in each]) - found.elpd
    assert r > 3 and cost == pytest.approx((3 + 1 / 3) / 2 * r, rel=0.1)


def test_a_level_that_one_table_lacks_is_left_to_each_fit():
    data = imputed(1).replace({"g": {"g5": "g4"}})
    pair = [fits()[0], made_up(FORMULA, data)]
    pooled = foliax.pool(pair)
    assert "1|g" not in pooled.trace["posterior"]
    assert len(pooled.summary(levels=True)) == len(pooled.summary())
    np.testing.assert_allclose(pooled.predict(NEW)[1::2], pair[1].predict(NEW))


def test_several_responses_are_pooled_and_saved(tmp_path):
    pair = [made_up(TAGGED, imputed(i), rescor=True) for i in range(2)]
    foliax.pool(pair).save(tmp_path / "pool.nc")
    pooled = foliax.load(tmp_path / "pool.nc")
    assert repr(pooled) == repr(foliax.pool(pair))
    np.testing.assert_allclose(pooled.predict()["a"][1::2], pair[1].predict()["a"])
    np.testing.assert_allclose(pooled.log_likelihood()[1::2], pair[1].log_likelihood())
    assert pooled.predict(kind="response")["b"].shape == (8, 50, 39)
    assert len(pooled.slopes()) == 2
    scores = np.zeros((2, 48))  # The fits have the same draws.
    np.testing.assert_allclose(imputation_cost(pair, scores), 0, atol=1e-9)


@pytest.mark.parametrize(
    ("formula", "data", "options", "message"),
    [
        ("c ~ x", imputed(1), {}, "formulas"),
        (FORMULA, imputed(1), {"family": "t"}, "families"),
        (FORMULA, imputed(1), {"priors": {"sigma": "HalfNormal(1)"}}, "priors"),
        (FORMULA, imputed(1), {"weights": "w"}, "weights"),
        (FORMULA, imputed(1), {"center_predictors": False}, "center_predictors"),
        (FORMULA, imputed(1).replace({"kind": {"w": "u"}}), {}, "parameters"),
        (FORMULA, imputed(1)[1:], {}, "rows"),
    ],
)
def test_fits_of_other_models_are_refused(formula, data, options, message):
    with pytest.raises(foliax.InputError, match=f"1 and 2 differ in their {message}"):
        foliax.pool([fits()[0], made_up(formula, data, **options)])


def test_each_draw_is_conditioned_on_the_past_of_its_own_table():
    tables = [imputed(i).assign(t=np.arange(48) // 6) for i in range(3)]
    each = [made_up("c ~ x + ar(t, gr=g)", data) for data in tables]
    new = NEW.assign(t=8)
    parts = by_fit(foliax.pool(each).predict(new, past=True))
    np.testing.assert_allclose(parts, [fit.predict(new, past=True) for fit in each])


def test_other_things_are_refused():
    with pytest.raises(foliax.InputError, match=r"mi\(\) or me"):
        foliax.pool([made_up("c ~ me(x, w)", table())] * 2)
    with pytest.raises(foliax.InputError, match="at least two fits, not 1"):
        foliax.pool(fits()[0])
    with pytest.raises(foliax.InputError, match="not a DataFrame"):
        foliax.pool([imputed(0), imputed(1)])


@functools.cache
def sampled():
    """Of tables in which x has opposite effects."""
    tables = [table().assign(c=lambda d, s=s: d.c + s * d.x) for s in (-3, 3)]
    options = {"chains": 4, "draws": 600, "progress": False}
    return [foliax.fit("c ~ x", t, seed=i, **options) for i, t in enumerate(tables)]


def test_kfold_averages_each_row_over_the_same_folds():
    found = foliax.pool(sampled()).kfold(3, seed=3, progress=False)
    each = [fit.kfold(3, seed=3, progress=False) for fit in sampled()]
    scores = np.array([e.elpd_i for e in each])
    cost = imputation_cost(sampled(), scores)
    np.testing.assert_allclose(found.elpd_i, scores.mean(0) - cost)
    assert cost.sum() > 0 and found.n_folds == 3
    for name, sign in (("elpd", -1), ("p", 1)):
        mean = np.mean([e[name] for e in each])
        assert found[name] == pytest.approx(mean + sign * cost.sum())
    for own in each:
        np.testing.assert_array_equal(found.elpd_i["fold"], own.elpd_i["fold"])


def test_extend_goes_on_with_each_fit(tmp_path):
    pooled = foliax.pool(sampled())
    pooled.save(tmp_path / "pool.nc")
    longer = foliax.load(tmp_path / "pool.nc").extend(100, progress=False)
    assert longer.converged and len(longer.fits) == 2
    draws = longer.trace["posterior"]["x"]
    np.testing.assert_array_equal(draws[:, :600], pooled.trace["posterior"]["x"])
    for i, fit in enumerate(sampled()):
        own = fit.extend(100, progress=False).trace["posterior"]["x"]
        np.testing.assert_array_equal(draws[i::2], own)
