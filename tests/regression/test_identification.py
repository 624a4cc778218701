"""An unconverged fit names the variances that the data cannot tell apart."""

import numpy as np
import pandas as pd
import pytest

import foliax
from foliax.errors import ConvergenceWarning
from foliax.regression.model._identification import unidentified
from tests.quick import quick_compilation  # noqa: F401


def visits(each=1):
    """Forty people, who miss a tenth of their three visits."""
    random = np.random.default_rng(0)
    person, visit = np.divmod(np.arange(120).repeat(each), 3)
    data = pd.DataFrame({"id": person, "time": visit, "row": np.arange(len(visit))})
    return data.assign(
        visit=np.array(list("abc"))[visit],
        name=[f"p{39 - i}" for i in person],
        arm=np.where(person % 2, "a", "b"),
        age=random.normal(size=len(data)),
        y=random.normal(size=len(data)),
        count=random.poisson(3, len(data)),
    ).sample(frac=0.9, random_state=0)


def cause(formula, data, **options):
    return unidentified(foliax.Model(formula, data, **options)._stated.regression)


@pytest.mark.parametrize(
    ("formula", "family", "names"),
    [
        ("y ~ visit + (0 + visit | id)", "gaussian", ["sigma", "visit|id_sigma"]),
        ("y ~ (0 + visit || id)", "t", ["sigma", "visit|id_sigma"]),
        ("y ~ (time + I(time**2) | id)", "gaussian", ["sigma", "time|id_sigma"]),
        ("y ~ (1 | id) + (1 | row)", "gaussian", ["sigma", "1|row_sigma"]),
        ("count ~ (1 | row)", "negativebinomial", ["alpha", "1|row_sigma"]),
        ("count ~ (1 | id) + (age | name)", "poisson", ["1|id_sigma", "1|name_sigma"]),
    ],
)
def test_variances_that_only_count_in_sum_are_named(formula, family, names):
    found = cause(formula, visits(), family=family)
    assert all(f"{name}" in found.split(" are not")[0] for name in names)
    assert "age" not in found


@pytest.mark.parametrize(
    ("formula", "family", "each"),
    [
        ("y ~ visit + (0 + visit | id)", "gaussian", 2),
        ("y ~ (time | id) + (1 | visit)", "gaussian", 1),
        ("y ~ (time + age | id)", "gaussian", 1),
        ("y ~ (0 + arm | id)", "gaussian", 1),
        ("y ~ (1 | id) + (0 + time | name)", "gaussian", 1),
        ("count ~ (0 + visit | id) + (1 | arm)", "poisson", 1),
    ],
)
def test_an_identified_model_is_not_blamed(formula, family, each):
    assert cause(formula, visits(each), family=family) is None


def test_the_verdict_gives_that_cause_in_place_of_more_draws():
    with pytest.warns(ConvergenceWarning, match="not identified.*Remove a term by row"):
        fit = foliax.fit("y ~ (1 | row)", visits(), draws=8, seed=0, progress=False)
    assert "not identified" in fit.verdict
    assert "more draws" not in fit.verdict
