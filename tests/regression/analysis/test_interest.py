"""Which parameters are the terms of interest, and a long fit on one screen."""

import numpy as np
import pandas as pd
import pytest

import foliax
from foliax.regression.analysis import described, of_interest
from tests.regression.analysis.made_up import counts, made_up, table

FIRMS = table(1002).assign(firm=[f"f{i // 2}" for i in range(1002)])


@pytest.mark.parametrize(
    ("formula", "family", "expected"),
    [
        ("y ~ x * kind + s(z) + (x | g)", "gaussian", "x kind x:kind"),
        ("y ~ x + kind + s(z, by=kind) + poly(w, 2)", "gaussian", "x"),
        ("y ~ x + z + te(z, w) + rw2(time)", "poisson", "x"),
        ("y ~ `a:b`:x + mo(grade); sigma ~ z", "gaussian", "a:b:x mo(grade) sigma_z"),
        ("grade ~ x + cs(z)", "sratio", "x z cs(z)"),
        ("y ~ 0 + kind; sigma ~ 0 + kind", "gaussian", "kind"),
        ("grade ~ kind", "categorical", "kind"),
        ("y ~ 1 + (1 | g)", "gaussian", "Intercept"),
        ("y ~ a * exp(b * z); a ~ 1; b ~ 1", "gaussian", "a_Intercept b_Intercept"),
        (["y ~ x + s(z)", "w ~ kind"], "gaussian", "y_x w_kind"),
    ],
)
def test_the_terms_of_interest(formula, family, expected):
    data = table().assign(**{"a:b": np.arange(60.0)})
    priors = {name: "Normal(0, 1)" for name in expected.split() if "_Int" in name}
    fit = made_up(formula, data, family=family, priors=priors)
    assert of_interest(fit) == expected.split()
    assert sum(each.size for each in described(fit).values()) == len(fit.summary())


@pytest.mark.parametrize("by_hand", [False, True])
def test_500_dummies_print_on_one_screen(by_hand, tmp_path):
    formula, data = "y ~ firm + x + kind + (1 | g)", FIRMS
    if by_hand:
        formula, some = "y ~ . + (1 | g)", FIRMS[["firm", "y", "g", "x", "kind"]][:102]
        dummies = pd.get_dummies(some[["firm"]], drop_first=True, dtype=float)
        data = dummies.join(some.drop(columns="firm"))
    fit = made_up(formula, data, shape=(2, 10))
    lines = repr(fit).splitlines()
    assert len(lines) < 30
    rows = [line.split()[0] for line in lines[-7:-1]]
    assert rows == ["x", "kind[b]", "kind[c]", "Intercept", "sigma", "1|g_sigma"]
    assert lines[-1].startswith(f"Not shown: {50 if by_hand else 500} of firm")
    assert any(line.startswith("  sigma ") for line in lines)
    assert fit.describe().count("f37") == 2 * (1 if by_hand else 11)
    if not by_hand:
        fit.save(tmp_path / "fit.nc", rows=False)
        assert repr(foliax.load(tmp_path / "fit.nc")) == repr(fit)


def test_a_fit_of_dummies_alone_shows_the_first_and_a_short_fit_all():
    fit = made_up("y ~ firm", FIRMS[:200], shape=(2, 10))
    assert of_interest(fit) == ["firm"]
    assert len(repr(fit).splitlines()) < 50
    assert "Not shown: 77 of firm." in repr(fit)
    assert repr(counts()) == counts().describe()


def test_a_summary_takes_a_probability():
    found, draws = counts().summary(prob=0.8), counts().trace["posterior"]["Intercept"]
    ends = found.loc["Intercept", ["10%", "90%"]]
    np.testing.assert_allclose(ends, np.quantile(draws, [0.1, 0.9]))
    with pytest.raises(foliax.InputError, match="prob must lie"):
        counts().summary(prob=95)
    with pytest.raises(foliax.InputError, match=r"summary\(prob=0.9\)"):
        counts().summary(0.9)
