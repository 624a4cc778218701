"""Poststratified averages, against the plain average of every row's prediction."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import foliax
from foliax.regression.analysis import _average
from tests.regression.analysis.made_up import counts, made_up, table
from tests.regression.analysis.test_effects import summary

DATA = table()
CENSUS = DATA.sample(300, replace=True, random_state=0).assign(
    g=np.resize(["p", "q", "new", "newer"], 300),
    region=np.resize(["north", "south", "south"], 300),
    n=np.arange(300) % 9,
)


def plainly(fit, data, weights, **options):
    return np.average(fit.predict(data, seed=1, **options), 2, weights)


@pytest.mark.parametrize("block", [64, _average.BLOCK])
def test_an_average_is_that_of_the_predictions(block, monkeypatch):
    monkeypatch.setattr(_average, "BLOCK", block)
    fit, south = counts(), CENSUS[CENSUS.region == "south"]
    expected = plainly(fit, south, south.n)
    found = fit.average(CENSUS, "region", "n", seed=1, summary=False)
    assert found.dims == ("chain", "draw", "region")
    assert_allclose(found.sel(region="south"), expected)
    found = fit.average(CENSUS, "region", CENSUS.n.to_numpy(), seed=1)
    assert_allclose(found.loc["south"], summary(expected))


@pytest.mark.parametrize("term", ["rw1(t)", "ar1(t, by=g)", "ar(t, gr=g)"])
def test_times_that_are_drawn_together_stay_together(term, monkeypatch):
    monkeypatch.setattr(_average, "BLOCK", 16)
    data = DATA.assign(t=np.arange(60) // 5)
    fit, later = made_up(f"y ~ {term}", data, family="poisson"), data.eval("t = t + 9")
    assert_allclose(
        fit.average(later, seed=1, summary=False), plainly(fit, later, None)
    )


def test_groups_are_compared_within_others():
    census = CENSUS[(CENSUS.region != "north") | (CENSUS.kind != "c")]
    given = {"data": census, "by": ["region", "kind"], "weights": "n", "seed": 1}
    each = counts().average(**given, summary=False).sel(kind="b")
    found = counts().average(**given, control="south")
    gap = each.sel(region="north") - each.sel(region="south")
    assert_allclose(found.loc["north - south", "b"], [*summary(gap), (gap > 0).mean()])
    assert found.loc["north - south", "c"].isna().all()
    with pytest.raises(foliax.InputError, match="groups of by"):
        counts().average(contrasts="pairwise")


def test_equal_rows_are_predicted_once():
    distinct, which = _average.merged(CENSUS[["kind", "g"]])
    assert len(distinct) == 12
    assert (distinct.iloc[which, :2].values == CENSUS[["kind", "g"]].values).all()


def test_the_rows_fitted_count_by_their_weights_unless_others_are_given():
    fit = counts()
    assert_allclose(fit.average().loc["all"], summary(plainly(fit, None, DATA.w)))
    found = fit.average(weights=DATA.z, kind="link", summary=False)
    assert_allclose(found, plainly(fit, None, DATA.z, kind="link"))


def test_labels_several_groups_and_names_that_axes_have():
    fit = made_up("grade ~ x + (1 | g)", family="categorical")
    census = CENSUS.rename(columns={"region": "chain"})
    found = fit.average(census, ["chain", "kind"], seed=1, summary=False)
    assert found.dims == ("chain", "draw", "chain__kind", "class")
    some = census[(census.chain == "north") & (census.kind == "b")]
    assert_allclose(found.sel(chain_="north", kind="b"), plainly(fit, some, None))
    assert_allclose(fit.average(census, "kind")["mean"].groupby("kind").sum(), 1)


def test_dropped_rows_empty_groups_and_a_formula_without_columns():
    fit, census = counts(), CENSUS.reset_index(drop=True)
    census = census.assign(x=census.x.where(census.index > 9))
    census.loc[census.region == "north", "n"] = 0
    found = fit.average(census, "region", "n", missing="drop", seed=1)
    assert found.loc["north"].isna().all()
    assert_allclose(
        found.loc["south"], summary(plainly(fit, census[10:], census.n[10:]))
    )
    twice = census.set_axis(np.arange(300) // 2)
    again = fit.average(twice, "region", twice.n.to_numpy(), missing="drop", seed=1)
    assert_allclose(again, found)
    with pytest.raises(foliax.InputError, match="10 of 300 rows"):
        fit.average(census)
    fit = made_up("y ~ 1 + (1 | g)")
    found = fit.average({"n": [1, 2]}, weights="n", include_group_specific=False)
    assert_allclose(found.iloc[0], summary(fit.trace["posterior"]["Intercept"]))


def test_several_responses_and_pools():
    joint = made_up(["y ~ x", "z ~ kind"])
    found = joint.average(by="kind", weights=DATA.w.to_numpy())
    some = DATA[DATA.kind == "a"]
    assert_allclose(found.loc["y", "a"], summary(plainly(joint["y"], some, some.w)))
    assert set(joint.average(CENSUS, summary=False)) == {"y", "z"}
    tables = [DATA.assign(x=DATA.x.where(DATA.index > 9, k)) for k in (0, 5)]
    pool, both = foliax.pool(made_up("y ~ x", e) for e in tables), pd.concat(tables)
    found = pool.average(weights=DATA.w, summary=False)
    assert_allclose(found, plainly(pool, both, both.w))
    assert_allclose(pool.average(summary=False), plainly(pool, both, None))


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + me(z, w)"])
def test_values_for_every_row_serve_after_some_are_dropped(formula):
    fit, census = made_up(formula), CENSUS.assign(x=CENSUS.x.where(CENSUS.n != 4))
    expected = fit.average(census.dropna(), "region", "n", seed=1)
    region, n, columns = census.region, census.n, census.to_dict("list")
    for given in [
        (census, region, n),
        (census, census[["region"]], n.tolist()),
        (census, [region], n.to_numpy()),
        (columns, region.tolist(), "n"),
        (columns, "region", n.to_numpy()),
    ]:
        assert_allclose(fit.average(*given, missing="drop", seed=1), expected)
    census = census.set_axis(np.arange(300) + 1000)
    with pytest.raises(foliax.InputError, match="'n' is missing in row 1005"):
        fit.average(census, weights=census.n.mask(census.n == 5), missing="drop")


def test_names_are_not_taken_for_labels_nor_gaps_for_a_group():
    found = counts().average(CENSUS[:2], ["region", "n"])
    assert found.index.tolist() == [("north", 0), ("south", 1)]
    data = DATA.assign(x=DATA.x.round().mask(DATA.index == 7))
    with pytest.raises(foliax.InputError, match="'x' is missing in row 7"):
        made_up(["y ~ mi(x)", "mi(x) ~ 1"], data)["y"].average(by="x")


def test_a_pools_rows_keep_their_labels_and_weights():
    data = DATA.assign(y=DATA.y.where(DATA.index > 19))
    tables = [data.assign(x=data.x.where(data.index < 55, k)) for k in (1, 5)]
    pool = foliax.pool(made_up("y ~ x", e, missing="drop") for e in tables)
    both = pd.concat(tables).dropna()
    some = both[both.kind == "b"]
    found = pool.average(by=DATA.kind, summary=False).sel(kind="b")
    assert_allclose(found, plainly(pool, some, None))
    found = pool.average(missing="drop", summary=False)
    assert_allclose(found, plainly(pool, both, None))
    tables = [DATA.assign(z=DATA.z.where(DATA.index < 55, k)) for k in (1, 50)]
    pool, both = foliax.pool(made_up("y ~ z", e) for e in tables), pd.concat(tables)
    found = pool.average(weights="z", summary=False)
    assert_allclose(found, plainly(pool, both, both.z))


def test_a_response_is_averaged_by_anothers_columns_in_its_own_rows():
    data = DATA.assign(y=DATA.y.where(DATA.index > 9)).set_axis(np.arange(60) // 2)
    joint = made_up(["y ~ x + g", "z ~ g + kind"], data)
    some = data.dropna().query("kind == 'b' and g == 'q'")
    for by in (["g", "kind"], data[["g", "kind"]]):
        found = joint.average(by=by, weights=data.w).loc["y", "q", "b"]
        assert_allclose(found, summary(plainly(joint["y"], some, some.w)))


@pytest.mark.parametrize(
    ("formula", "family", "expected"),
    [
        ("p(y, trials) ~ x", "binomial", "Probability of y"),
        ("cbind(y, trials) ~ x", "binomial", "Probability of y"),
        ("answer ~ x", "bernoulli", "Probability of answer = yes"),
        ("grade ~ x", "cumulative", "Probability of grade"),
        ("y ~ x", "asymmetriclaplace", "Quantile of y"),
    ],
)
def test_a_table_says_what_it_holds(formula, family, expected):
    data = DATA.assign(answer=np.resize(["no", "yes"], 60))
    assert made_up(formula, data, family=family).average().attrs["label"] == expected


def test_a_restricted_mean_says_its_horizon():
    data, formulas = DATA.assign(seen=DATA.h > 0), ["Surv(w, seen) ~ kind", "z ~ kind"]
    heading = f"Time up to {data.w.max():g}"
    joint = made_up(formulas, data, family=["weibull", "gaussian"])
    assert joint.average().columns.name == f"w: {heading}"
    assert made_up(formulas[0], data, family="cox").means().columns.name == heading


def test_contrasts_take_weights_and_give_draws():
    fit = counts()
    found = fit.contrasts("kind", data=CENSUS, weights="n", seed=1, summary=False)
    a, c = (plainly(fit, CENSUS.assign(kind=k), CENSUS.n) for k in "ac")
    assert_allclose(found.sel(kind="c - a"), c - a)


@pytest.mark.parametrize(
    ("weights", "said"),
    [
        ("nn", "Did you mean 'n'"),
        ("region", "not all numbers"),
        ([1, 2], "weights has 2 values"),
        (-CENSUS.n, "is -1 in row"),
        (0 * CENSUS.n, "Every weight"),
        (CENSUS.n.where(CENSUS.n > 0), "'n' is missing in row"),
    ],
)
def test_bad_weights(weights, said):
    with pytest.raises(foliax.InputError, match=said):
        counts().average(CENSUS, weights=weights)
