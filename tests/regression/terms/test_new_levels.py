"""New levels come from the right distribution, given draws that are held fixed."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.regression.analysis.made_up import made_up
from tests.regression.simulate import relatedness, table

DATA, A = table("gaussian").assign(odd=lambda d: d.few % 2 == 1), relatedness()
SHAPE = 4, 5000


def predicted(fit, parameter="mu", **new):
    found = fit.predict(new, "link", parameter=parameter, seed=0)
    return found.values.reshape(np.prod(SHAPE), -1)


def assert_normal(draws, mean, covariance):
    white = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T)
    np.testing.assert_allclose(np.cov(white), np.eye(len(white)), atol=0.045)
    assert stats.kstest(white, "norm", axis=1).pvalue.min() > 1e-4


@pytest.mark.parametrize("option", ["cov", "prec"])
def test_related_levels_are_conditional_on_the_fitted(option):
    given = A if option == "cov" else (np.linalg.inv(A), A.index)
    effects, new = np.array([[1, -1, 2, 3, 4], [0, 2, 1, -2, -3]]), [5, 7, 6, 40]
    fixed = {"1|few_sigma": 2, "x|few_sigma": 0.5, "few_cor": 0.6}
    fixed |= {"1|few": effects[0], "x|few": effects[1]}
    formula = f"y ~ 0 + (x | gr(few, {option}=A))"
    fit = made_up(formula, DATA, SHAPE, fixed, matrices={"A": given})
    at_0, at_1 = np.split(predicted(fit, few=new * 2, x=[0] * 4 + [1] * 4), 2, axis=1)
    old = list(range(5))
    weights = np.linalg.solve(A.loc[old, old], A.loc[old, new])
    rest = A.loc[new, new].values - A.loc[new, old].values @ weights
    assert_normal(
        np.hstack([at_0, at_1 - at_0]),
        (effects @ weights).ravel(),
        np.kron([[4, 0.6], [0.6, 0.25]], rest),
    )


def test_tagged_effects_are_correlated_across_predictors():
    fixed = {"1|few_sigma": 2, "sigma_1|few_sigma": 0.5, "few_cor": -0.8}
    fit = made_up(
        "y ~ 0 + (1 | p | few); sigma ~ 0 + (1 | p | few)", DATA, SHAPE, fixed
    )
    draws = np.hstack([predicted(fit, name, few=[8, 9]) for name in ("mu", "sigma")])
    assert_normal(draws, 0, np.kron([[4, -0.8], [-0.8, 0.25]], np.eye(2)))


def test_a_new_level_has_its_classs_covariance():
    fixed = {"1|few_sigma": [1, 3], "x|few_sigma": [2, 0.5], "few_cor": [0.5, -0.4]}
    fit = made_up("y ~ 0 + (x | gr(few, by=odd))", DATA, SHAPE, fixed)
    for odd, covariance in (False, [[1, 1], [1, 4]]), (True, [[9, -0.6], [-0.6, 0.25]]):
        draws = predicted(fit, few=[9, 9], odd=[odd] * 2, x=[0, 1])
        assert_normal(np.diff(draws, prepend=0), 0, covariance)


def test_a_new_level_has_heavy_tails():
    """The squared length of a bivariate t, over 2, is an F."""
    fixed = {"1|few_sigma": 2, "x|few_sigma": 2, "few_cor": 0, "few_nu": 3}
    fit = made_up("y ~ 0 + (x | gr(few, dist='t'))", DATA, SHAPE, fixed)
    draws = np.diff(predicted(fit, few=[9, 9], x=[0, 1]), prepend=0) / 2
    assert stats.kstest(draws[:, 0], stats.t(3).cdf).pvalue > 1e-4
    assert stats.kstest((draws**2).mean(1), stats.f(2, 3).cdf).pvalue > 1e-4


def test_a_new_member_is_the_same_in_each_column():
    fixed = {"1|mm(few, parent)_sigma": 2}
    fit = made_up("y ~ 0 + (1 | mm(few, parent))", DATA, SHAPE, fixed)
    draws = predicted(fit, few=[90, 91], parent=[91, 91])
    assert_normal(draws, 0, [[2, 2], [2, 4]])


def test_two_terms_of_one_factor_are_independent():
    fixed, unrelated = {"1|few_sigma": 1, "x|few_sigma": 1}, (np.eye(9), range(9))
    formula = "y ~ 0 + (1 | gr(few, cov=A)) + (0 + x | few)"
    fit = made_up(formula, DATA, SHAPE, fixed, matrices={"A": unrelated})
    assert_normal(
        np.diff(predicted(fit, few=[8, 8], x=[0, 1]), prepend=0), 0, np.eye(2)
    )


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        *(
            (f"{left} ~ x + odd + (x | {factor})", family)
            for left, family in [("y", "gaussian"), ("kind", "categorical")]
            for factor in [
                "gr(few, cov=A)",
                "gr(few, by=odd)",
                "gr(few, dist='t')",
                "mm(few, parent, weights=[exposure, 1])",
            ]
        ),
        ("y ~ x + odd + (1 | p | few); sigma ~ (1 | p | few)", "gaussian"),
    ],
)
@pytest.mark.filterwarnings("ignore:Pareto k")
def test_what_follows_a_fit_works(formula, family, tmp_path):
    matrices = {"A": A} if "cov" in formula else None
    fit = made_up(formula, DATA, family=family, matrices=matrices)
    new = DATA[:3].assign(few=[0, 70, 71])
    tables = [
        fit.predict_summary(new),
        fit.predict_summary(new[["x", "odd"]], include_group_specific=False),
        fit.conditional_effects("x"),
        fit.conditional_effects("few"),
        fit.slopes(),
        fit.contrasts("odd"),
        fit.hypothesis(f"`{fit.summary().index[-1]}` > 0"),
        pd.DataFrame({"mean": [fit.loo(budget=0.01).elpd]}),
    ]
    assert all(len(each) and np.isfinite(each["mean"]).all() for each in tables)
    if family == "gaussian":
        fit.report(tmp_path / "fit.html")
        assert "few" in (tmp_path / "fit.html").read_text("utf-8")
