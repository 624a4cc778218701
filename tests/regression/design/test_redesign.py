"""New rows get the columns that they would have had among the training rows."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from foliax.errors import InputError
from foliax.regression.data._table import read_column
from foliax.regression.design import build_design, column_roles
from tests.regression.design.helpers import again

FORMULAS = [
    "y ~ a * b + size + flag + offset(log(x))",
    "y ~ scale(x) * C(k) + center(z) + poly(z, 3) + bs(x, df=5) + ns(z, df=3)",
    "y ~ 0 + S(a) + T(k, 10) + C(b, levels=['v', 'u']) + S(size, 'M'):x",
    "y ~ binary(a) + B(k) + k[10] + I(b == 'v') + I(b == c) + C(z > 0) + lower(size)",
    "y ~ a:b + (scale(x) + b | a) + (1 | k:c) + (1 | flag)",
    "y ~ . - z; sigma ~ scale(z) + (1 | a/b)",
    "y ~ s(x) + s(z, k=5) + rw2(k) + ar1(size)",
    "b ~ 1",
    "flag ~ x",
    "a['q'] ~ x",
    "scale(y) ~ x",
]


def assert_same_rows(new, trained, rows):
    assert new.terms == trained.terms
    assert_allclose(new.matrix, trained.matrix[rows], atol=1e-12)
    assert_allclose(new.offset, trained.offset[rows])
    for part in ("groups", "fields", "smooths"):
        for ours, theirs in zip(
            getattr(new, part), getattr(trained, part), strict=True
        ):
            if part != "smooths":
                assert ours.levels == theirs.levels
                assert_array_equal(ours.index, theirs.index[rows])
            if part != "fields":
                assert_allclose(ours.matrix, theirs.matrix[rows], atol=1e-12)


@pytest.mark.parametrize("formula", FORMULAS)
def test_any_rows_get_their_training_values(data, formula):
    trained = build_design(formula, data)
    shuffled = data[data.columns[::-1]].astype({"k": float, "size": str})
    shuffled["a"] = pd.Categorical(data.a, ["r", "unused", "q", "p"], ordered=True)
    for rows in ([0], [7], [199, 3, 3, 50], np.flatnonzero(data.a == "r")):
        new = again(trained, shuffled.iloc[rows], response=True)
        assert_same_rows(new, trained, rows)
        for name, other in trained.others.items():
            assert_same_rows(new.others[name], other, rows)
        assert_allclose(new.response.values, trained.response.values[rows])
        assert new.response.labels == trained.response.labels
        assert list(new.rows) == list(rows)


def test_the_table_of_a_design_gives_it_again(data):
    data["day"] = pd.date_range("2020-01-01", periods=200, freq="MS", tz="Asia/Tokyo")
    data.loc[5, "x"] = np.nan
    formula = "b ~ s(x) + size + C(k) + rw1(day) + offset(z) + (x | a)"
    trained = build_design(formula, data, weights="flag", missing="drop")
    assert_same_rows(again(trained, trained.table, response=True), trained, slice(None))
    assert trained.table.index.equals(trained.rows)
    roles = column_roles(formula, trained.learned)
    assert set(trained.table) == set(roles)
    assert [roles[name] for name in ("b", "x", "k", "day", "z", "a")] == [
        {role} for role in ("response", "number", "label", "label", "offset", "group")
    ]
    assert read_column({"g ": [" u", "v"]}, "g").tolist() == ["u", "v"]


def test_a_groups_slopes_come_before_fields_and_its_factor_after(data):
    formula = "y ~ rw1(k) + (x | a) + z"
    roles = column_roles(formula, build_design(formula, data).learned)
    assert list(roles) == ["y", "z", "x", "k", "a"]


def test_new_rows_teach_nothing(data):
    trained = build_design(
        "y ~ scale(x) + (1 | a:k) + rw1(k)", data, weights="frequency(x)"
    )
    before = json.dumps(trained.learned, sort_keys=True)
    new = again(trained, {"x": [100.0], "a": ["new"], "k": [12]})
    assert new.matrix[0, 1] == pytest.approx((100 - data.x.mean()) / data.x.std(ddof=0))
    assert json.dumps(new.learned, sort_keys=True) == before
    assert np.isnan(new.response.values).all()
    assert_array_equal(new.weights, [1])
    assert_allclose(again(trained, data, response=True).weights, data.x)


def test_new_groups_follow_the_training_groups(data):
    trained = build_design("y ~ x + (1 | a) + (1 | k:b)", data)
    rows = {"x": [0] * 3, "a": ["A1", "q", "A1"], "k": [2, "new", 2], "b": list("uuw")}
    for ours, theirs, labels in zip(
        again(trained, rows).groups,
        trained.groups,
        (["A1", "q", "A1"], ["2:u", "new:u", "2:w"]),
        strict=True,
    ):
        assert ours.levels[: len(theirs.levels)] == theirs.levels
        assert [ours.levels[i] for i in ours.index] == labels
        assert len(ours.levels) == len({*theirs.levels, *labels})
    assert again(trained, {"x": [1]}, groups=False).groups == ()


def test_labels_keep_their_meaning_across_types():
    texts = build_design("y ~ (1 | g)", {"y": [1, 2], "g": ["007", "12"]})
    assert again(texts, {"g": [12.0, 7.0]}).groups[0].index.tolist() == [1, 0]
    assert again(texts, {"g": ["7"]}).groups[0].levels == ("007", "12", "7")
    numbers = build_design("y ~ (1 | g)", {"y": [1, 2], "g": [7, 12]})
    assert again(numbers, {"g": ["012", "7"]}).groups[0].index.tolist() == [1, 0]
    both = build_design("y ~ (1 | g)", {"y": [1, 2], "g": ["007", "07"]})
    with pytest.raises(InputError, match="'007' or '07'"):
        again(both, {"g": [7]})
    days = pd.to_datetime(["2024-01-01 00:00", "2024-01-01 12:00"])
    dated = build_design("y ~ (1 | g)", {"y": [1, 2], "g": days})
    assert again(dated, {"g": days[:1]}).groups[0].index.tolist() == [0]


@pytest.mark.parametrize(
    ("right", "rows", "message"),
    [
        ("a", {"a": ["p", "west"]}, "Row 1 .* level of a: 'west'"),
        ("a", {"a": ["Q"]}, "Did you mean 'q'"),
        ("C(k)", {"k": [3]}, r"level of C\(k\): '3'"),
        ("(a | b)", {"a": ["s"], "b": ["u"]}, "level of a: 's'"),
        ("(1 | a)", {"a": ["Q"]}, "'q' in training and 'Q' in row 0"),
        ("x", {"x": ["high"]}, "'x' must be numeric"),
        ("x", {"x": pd.to_datetime(["2024-01-01"])}, "held numbers"),
        ("x", {"x": [1, np.nan]}, "Missing values in 1 of 2"),
        ("x + z", {"x": [1]}, "Unknown column 'z'"),
        ("log(x)", {"x": [0]}, "infinite in row 0"),
    ],
)
def test_bad_new_rows_are_named(data, right, rows, message):
    with pytest.raises(InputError, match=message):
        again(build_design(f"y ~ {right}", data), rows)


def test_what_is_known_before_the_response_is_read_if_there(data):
    trained = build_design("p(flag, k) ~ 1", data)
    assert again(trained, {"k": [4, 5]}).response.trials.tolist() == [4, 5]
    assert again(trained, {"k": [None, None]}).response.trials is None
    assert again(trained, {"other": [4, 5]}).matrix.shape == (2, 1)
    trained = build_design("truncated(x, lb=0, ub=k + 3) ~ 1", data)
    assert again(trained, {"k": [4]}).response.bounds.tolist() == [[0, 7]]
    assert again(trained, {"z": [4]}).response.bounds is None
    trained = build_design("se(y, x) ~ 1", data)
    assert again(trained, {"x": [4]}).response.standard_errors.tolist() == [4]
