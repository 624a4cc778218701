"""How formulas, families, priors and rows are dealt out among responses."""

import numpy as np
import pandas as pd
import pytest

import foliax
from foliax.priors import LKJ, Normal
from tests.regression.analysis.made_up import made_up
from tests.regression.responses.tables import TAGGED, table

DATA = table()


def test_a_parameter_belongs_to_the_response_before_it_or_to_the_one_it_names():
    data = DATA.assign(sigma=DATA.x)  # A column does not make it a response.
    after = foliax.Model(["a ~ x", "sigma ~ x", "b ~ 1", "sigma ~ z"], data)
    named = foliax.Model("a ~ x; b ~ 1; b_sigma ~ z; a_sigma ~ x", data)
    assert after.priors == named.priors
    assert {"a_sigma_x", "b_sigma_z"} < after.priors.keys()


def test_default_priors_are_those_of_each_response_alone():
    families = {"a": "t", "n": "poisson"}
    joint = foliax.Model(["a ~ x + s(w)", "n ~ x"], DATA, family=["t", "poisson"])
    for formula, (name, family) in zip(
        ["x + s(w)", "x"], families.items(), strict=True
    ):
        alone = foliax.Model(f"{name} ~ {formula}", DATA, family=family, missing="drop")
        assert {f"{name}_{k}": v for k, v in alone.priors.items()}.items() <= (
            joint.priors.items()
        )
    assert (joint.family, joint.link) == (families, {"a": "identity", "n": "log"})


def test_a_prior_without_a_response_serves_all_and_the_priors_can_be_passed_back():
    given = {"x": Normal(0, 3), "c_x": Normal(1, 1), "g_cor": LKJ(4)}
    formula = ["a ~ x + (1 | p | g)", "b ~ x + (1 | p | g)", "c ~ x"]
    priors = foliax.Model(formula, DATA, priors=given, rescor=True).priors
    assert [priors[f"{k}_x"].mu for k in "abc"] == [0, 0, 1]
    assert priors["g_cor"] == LKJ(4)
    assert foliax.Model(formula, DATA, priors=priors, rescor=True).priors == priors


def test_a_row_counts_for_the_responses_that_it_has():
    fit = made_up(TAGGED, DATA)
    for name in "ab":
        assert fit[name].data.index.equals(DATA[name].dropna().index)
    expected = DATA[["a", "b", "z", "g"]]
    pd.testing.assert_frame_equal(fit.data[expected.columns], expected)
    assert fit.notes[0].startswith(
        "9 of 48 rows lack 'a', and count only for the other"
    )


def test_other_gaps_are_refused_or_dropped_for_the_response_that_needs_them():
    data = DATA.assign(z=DATA.z.mask(DATA.index == "row 2"))
    with pytest.raises(foliax.InputError, match=r"For b: Missing .* 1 in 'z'.*row 2"):
        foliax.Model(TAGGED, data)
    fit = made_up(TAGGED, data, missing="drop")
    assert ["row 2" in fit[name].data.index for name in "ab"] == [True, False]
    with pytest.raises(foliax.InputError, match="For a: Missing values in 1 of"):
        foliax.Model(TAGGED, DATA.assign(b=DATA.b.mask(DATA.index == "row 3")))


def test_a_dot_leaves_out_all_responses_and_one_matrix_serves_one_of_them():
    labels = sorted(set(DATA.g))
    model = foliax.Model(
        ["a ~ . - g", "c ~ x + (1 | gr(g, cov=A))"],
        DATA[["a", "c", "x", "g"]],
        matrices={"A": (np.eye(6), labels)},
    )
    assert [k for k in model.priors if k[0] == "a"] == ["a_Intercept", "a_x", "a_sigma"]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (["a ~ x", "a ~ z"], {}, "two formulas for 'a'"),
        (["a ~ x", "grad ~ x"], {}, "Did you mean 'grade'"),
        (["a ~ x", "b ~ x"], {"family": ["t"] * 3}, "has 3, .* responses 'a', 'b'"),
        (["a ~ x", "other ~ x"], {"family": ["t", "t"]}, "have one response"),
        (["a ~ x", "b ~ x"], {"family": ["t", "poisson"]}, "For b: The poisson"),
        (["a ~ x", "b ~ x"], {"priors": {"a_z": "Flat()"}}, "Unknown name in priors"),
        ("c ~ x", {"rescor": True}, "there is one"),
        (["a ~ (1|p|g)", "b ~ (1|p|kind)"], {}, "tag p is on both"),
        (
            ["a ~ (1|p|g)", "kind ~ (1|p|g)"],
            {"family": ["t", "categorical"]},
            "'kind' has effects for each of its labels",
        ),
        (TAGGED, {"priors": {"a_g_cor": "LKJ(2)"}}, "Responses share 'g_cor'"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(foliax.InputError, match=message):
        foliax.Model(formula, DATA, **options)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (["n ~ x", "a ~ x"], {"family": ["poisson", "t"]}, "'n' is not one"),
        (["a ~ x", "se(c, w) ~ x"], {}, "'c' is not one"),
        (["a ~ x", "truncated(c, lb=-99) ~ x"], {}, "'c' is not one"),
        (["a ~ x", "b ~ x"], {"family": ["gaussian", "t"]}, "or all are t"),
        (["a ~ x", "b ~ x", "nu ~ x"], {"family": "t"}, "share one nu"),
        (TAGGED, {"family": "t", "priors": {"b_nu": "Gamma(2, 1)"}}, "share 'nu'"),
        (["weighted(a, w) ~ x", "b ~ x"], {}, "one weight for all"),
    ],
)
def test_refusals_of_rescor(formula, options, message):
    with pytest.raises(foliax.InputError, match=message):
        foliax.Model(formula, DATA, rescor=True, **options)
