"""The chance that a planned study settles a hypothesis."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import foliax
from foliax import InputError
from foliax.regression.analysis._linear import LinearPredictors
from foliax.regression.many._simulation import simulated_design
from foliax.regression.many._study import Study
from foliax.regression.many._truths import true_values
from tests.regression.analysis.made_up import made_up

QUIET = {"seed": 0, "progress": False, "cores": 1}
TRUTH = {"Intercept": 0, "arm[b]": 1, "sigma": 1}
VAGUE = {"Intercept": "Flat()", "arm": "Flat()", "sigma": "LogNormal(0, 30)"}
"""Under these the posterior is the t test's confidence distribution."""


def pilot():
    """Eight subjects in two arms, with three visits each."""
    subject, y = np.repeat(range(8), 3), np.random.default_rng(0).normal(size=24)
    arm, visit = np.array(["a", "b"])[subject % 2], np.resize(range(3), 24)
    return pd.DataFrame({"subject": subject, "arm": arm, "visit": visit, "y": y})


def t_test_power(size, effect):
    freedom = size - 2
    return stats.nct.sf(stats.t.ppf(0.975, freedom), freedom, effect * size**0.5 / 2)


def test_power_is_that_of_the_t_test(repeats=80):
    model = foliax.Model("y ~ arm", pilot(), priors=VAGUE)
    found = model.power("arm[b] > 0", TRUTH, sizes=[8, 34], repeats=repeats, **QUIET)
    table = found.table.loc["arm[b] > 0"]
    exact = t_test_power(table.index.to_numpy(), 1)
    assert (abs(table.power - exact) < 3 * table.error).all()
    np.testing.assert_allclose(table.error**2, exact * (1 - exact) / repeats, rtol=0.5)


def test_groups_get_new_effects_in_each_study():
    """With no effects the difference is always found, and with the same ones, always
    or never. Sixteen subjects' means differ as in a t test."""
    truth = TRUTH | {"sigma": 0.1, "1|subject_sigma": 1}
    model = foliax.Model("y ~ arm + (1 | subject)", pilot())
    options = {"sizes": 16, "unit": "subject", "repeats": 25, **QUIET}
    (row,) = model.power("arm[b] > 0", truth, **options).table.itertuples()
    assert abs(row.power - t_test_power(16, 1)) < 3 * row.error


@pytest.mark.parametrize(
    ("right", "family"),
    [
        ("subject + (visit | subject)", "gaussian"),
        ("C(subject) + (1 | subject:visit)", "gaussian"),
        ("subject + ar1(visit, by=subject)", "gaussian"),
        ("subject + ar(visit, gr=subject)", "poisson"),
    ],
)
def test_a_predictor_that_also_groups_gets_new_effects(right, family):
    """The truth's effects are NaN, so that any use of them shows."""
    data = pilot().assign(y=lambda d: d.visit)
    stated = foliax.Model(f"y ~ {right}", data, family=family)._stated
    study = Study.of(stated, simulated_design(stated, ""), None)
    shown = (n for v in stated.regression.variables()[0] for n in v.element_names)
    process, values = true_values(stated, study, dict.fromkeys(shown, 0.5), {}, 1, 0)
    design, truth = study.unseen(study.table, stated.recipe), process.at(values)
    first, second = (
        LinearPredictors(design, truth, seed, None)(np.arange(24))["mu"]
        for seed in (0, 1)
    )
    assert np.isfinite(first).all() and (first != second).all()


def test_truths_come_from_a_fit_or_the_prior_and_can_be_changed():
    data = pilot().assign(y=lambda d: d.y + 5 * (d.arm == "b"))
    earlier = foliax.fit("y ~ arm + visit", data, seed=0, progress=False)
    model, options = foliax.Model("y ~ arm + visit", pilot()), {"repeats": 4, **QUIET}

    def outcome(*given, **more):
        table = model.power("arm[b] > 0", *given, **more, **options).table
        return table.power.item(), table.refuted.item()

    assert outcome(earlier) == (1, 0)
    assert outcome(earlier, changing={"arm[b]": -5}) == (0, 1)
    options["repeats"] = 16
    found, refuted = outcome("prior", changing={"sigma": 0.01})
    assert found + refuted == 1 and 0 < found < 1


def test_a_size_does_not_depend_on_the_others():
    model, options = foliax.Model("y ~ arm", pilot()), {"repeats": 8, **QUIET}
    hypotheses = [f"arm[b] > {each / 4}" for each in range(-4, 4)]
    alone = model.power(hypotheses, TRUTH, sizes=20, **options).table
    both = model.power(hypotheses, TRUTH, sizes=[10, 20], **options).table
    pd.testing.assert_frame_equal(both.loc[alone.index], alone)


@pytest.mark.parametrize("size", [2, 4, 8, 14, 24])
def test_a_study_of_any_size_is_balanced_and_has_whole_units(size):
    stated = foliax.Model("y ~ arm + visit + (1 | subject)", pilot())._stated
    design, random = simulated_design(stated, ""), np.random.default_rng(size)
    rows = Study.of(stated, design, "subject").rows(size, random)
    assert rows.groupby("subject").visit.agg(tuple).tolist() == [(0, 1, 2)] * size
    assert rows.groupby("arm").subject.nunique().tolist() == [size // 2] * 2
    rows = Study.of(stated, design, None).rows(3 * size, random)
    assert rows.value_counts(["arm", "visit"]).tolist() == [size // 2] * 6


def test_studies_that_cannot_be_fitted_count_as_unsettled():
    model = foliax.Model(
        "y ~ 1", {"y": [0, 1]}, family="bernoulli", priors={"Intercept": "Flat()"}
    )
    with pytest.warns(UserWarning, match="fits failed"):
        found = model.power("Intercept > -9", {"Intercept": 0}, repeats=10, **QUIET)
    (row,) = found.table.itertuples()
    assert row.failed and row.power == 1 - row.failed / 10


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"hypotheses": "arm[c] > 0"}, "Unknown parameter"),
        ({"hypotheses": "arm[b]"}, "needs a comparison"),
        ({"truth": {"arm[b]": 1}}, "lacks values for 'Intercept', 'sigma'"),
        ({"truth": TRUTH | {"sigma": -1}}, "'sigma' cannot be -1"),
        ({"truth": TRUTH | {"sigm": 1}}, "Did you mean 'sigma'"),
        ({"truth": "posterior"}, "truth must be"),
        ({"sizes": [10, 2.5]}, "sizes must be"),
        ({"sizes": 10**7}, "limited to"),
        ({"unit": "arm"}, "grouping column"),
        ({"certainty": 95}, "certainty must"),
    ],
)
def test_bad_arguments_are_named(change, message):
    arguments = {"hypotheses": "arm[b] > 0", "truth": TRUTH, **QUIET} | change
    with pytest.raises(InputError, match=message):
        foliax.Model("y ~ arm", pilot()).power(**arguments)


def test_effects_that_no_value_gives_are_not_taken_for_zero():
    model = foliax.Model("y ~ arm + rw1(visit)", pilot())
    truth = dict.fromkeys(model.priors, 1)
    with pytest.raises(InputError, match="Take a Fit or 'prior'"):
        model.power("arm[b] > 0", truth, **QUIET)


def test_a_fit_whose_draws_belong_to_other_rows_is_no_truth():
    model, moved = foliax.Model("y ~ visit", pilot()), pilot().eval("visit = visit + 1")
    pooled = foliax.pool([made_up("y ~ center(visit)", t) for t in (pilot(), moved)])
    with pytest.raises(InputError, match="differ in their centres"):
        model.power("visit > 0", pooled, repeats=2, **QUIET)
    with pytest.raises(InputError, match="cannot be the truth"):
        model.power("visit > 0", made_up("y ~ me(visit, 0.1)", pilot()), **QUIET)
