"""Fields of areas and of times, and smooths."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from foliax.errors import InputError
from foliax.regression.design import build_design
from tests.regression.design.helpers import again, names

PATH = np.eye(4, k=1, dtype=int) + np.eye(4, k=-1, dtype=int)
LABELLED = pd.DataFrame(PATH, list("abcd"), list("abcd"))
PAIRS = [("b", "a"), ("b", "c"), ("c", "d")]


def design_of(term, values, **options):
    table = {"y": np.arange(len(values)), "v": values}
    return build_design(f"y ~ {term}(v)", table, **options)


@pytest.mark.parametrize(
    "adjacency",
    [
        PAIRS,
        {*PAIRS, *(pair[::-1] for pair in PAIRS), ("a", "a")},
        np.array(PAIRS),
        pd.DataFrame(PAIRS, columns=["from", "to"]),
        pl.DataFrame(PAIRS, orient="row"),
        {"from": ["b", "b ", "c"], "to": ["a", "c", "d"]},
        {"a": ["b"], "b": {"a", "c"}, "c": "d", "d": []},
        {"v": PAIRS},
        LABELLED,
        LABELLED.iloc[[2, 0, 3, 1], ::-1].astype(bool),
        LABELLED.reset_index(),
        LABELLED.reset_index(drop=True),
    ],
)
def test_every_form_of_a_map_gives_the_same_field(adjacency):
    design = design_of("bym2", ["d", "isle", "a", "b", "d"], adjacency=adjacency)
    (field,) = design.fields
    assert (field.name, field.kind) == ("bym2(v)", "bym2")
    assert field.levels == ("a", "b", "c", "d", "isle")
    assert field.index.tolist() == [3, 4, 0, 1, 3]
    assert field.edges.tolist() == [[0, 1], [1, 2], [2, 3]]
    assert any("islands" in note and "'isle'" in note for note in design.notes)
    assert again(design, {"v": ["c"]}).fields[0].index.tolist() == [2]
    with pytest.raises(InputError, match="area of v: 'e'"):
        again(design, {"v": ["e"]})


@pytest.mark.parametrize(
    "matrix", [PATH, PATH.tolist(), sparse.csr_array(PATH), pd.DataFrame(PATH)]
)
def test_a_matrix_without_labels_follows_numbers_or_a_declared_order(matrix):
    assert design_of("car", [2, 0], adjacency=matrix).fields[0].levels == tuple("0123")
    assert design_of("car", [4.0], adjacency=matrix).fields[0].levels == tuple("1234")
    ordered = pd.Categorical(["a", "b"], list("bdac"), ordered=True)
    (field,) = design_of("car", ordered, adjacency=matrix).fields
    assert {field.levels[i] + field.levels[j] for i, j in field.edges} == {
        *("bd", "ad", "ac")
    }


def test_an_island_numbered_zero_is_no_miscount():
    (field,) = design_of("icar", [0, 1, 2, 3], adjacency=[(1, 2), (2, 3)]).fields
    assert field.edges.tolist() == [[1, 2], [2, 3]]


@pytest.mark.parametrize(
    ("areas", "adjacency", "message"),
    [
        ([0, 1, 2], [(1, 2), (2, 3)], "counted from 0 and the map from 1"),
        ([1, 2, 3], [(0, 1), (1, 2)], "counted from 1 and the map from 0"),
        ([1, 2], PAIRS, "no label in common"),
        (["a", "B"], PAIRS, "'B' where the map has 'b'"),
        (["a", "x", "y"], PAIRS, "Most areas"),
        ([0, 1], np.triu(PATH), "not symmetric: it has 1 in row 0, column 1"),
        (["a"], LABELLED / 2, "0.5 in row 'a', column 'b'"),
        ([1, 2], PATH, "from 0 or from 1"),
        (list("abcd"), PATH, "ambiguous"),
        (["a"], LABELLED.rename(index={"a": "z"}), "'z' has no column"),
        (["a"], np.array(PAIRS).T, r"shape \(2, 3\)"),
        (["a"], {"w": PAIRS}, "columns as its keys"),
        (["a"], "edges.csv", "not str"),
        (["a"], None, "needs adjacency"),
        (["a"], {"a": []}, "no edges"),
        ([0], sparse.eye_array(10**6), "limit is 100,000"),
        ([0], np.arange(100_002).reshape(-1, 2), "limit is 100,000"),
    ],
)
def test_a_map_that_does_not_fit_is_refused(areas, adjacency, message):
    with pytest.raises(InputError, match=message):
        design_of("icar", areas, adjacency=adjacency)


GRIDS = [
    (np.arange(1990, 2050, 5), "2000"),
    (np.arange(12) * 0.1 - 0.2, "0"),
    (np.round(2020 + np.arange(12) / 12, 3), None),
    (1_700_000_000_000 + 60_000 * np.arange(12), "1700000120000"),
    *(
        (pd.date_range(start, periods=12, freq=step, tz=zone), third)
        for start, step, zone, third in [
            ("2024-02-27", "D", None, "2024-02-29"),
            ("2024-03-28", "D", "Europe/Berlin", "2024-03-30"),
            ("2024-10-27", "h", "Europe/Berlin", "2024-10-27 02:00:00 UTC+0200"),
            ("2024-01-01", "7D", None, "2024-01-15"),
            ("2024-01-01", "MS", "Europe/Berlin", "2024-03-01"),
            ("2023-12-31", "ME", None, "2024-02-29"),
            ("2024-01-01", "QE", None, "2024-09-30"),
            ("1965-01-01", "YS", None, "1967-01-01"),
        ]
    ),
    (pd.period_range("2024-01", periods=12, freq="M"), "2024-03-01"),
    (pd.Categorical(list("qwertyuiopas"), list("zqwertyuiopas"), ordered=True), "e"),
]


@pytest.mark.parametrize(("grid", "third"), GRIDS)
def test_times_find_their_grid_and_continue_it(grid, third):
    steps = [7, 0, 1, 4, 4, 5]
    design = design_of("rw2", grid[steps])
    (field,) = design.fields
    assert field.index.tolist() == design.matrix[:, 1].tolist() == steps
    assert names(design) == ["Intercept", "rw2(v)_slope"]
    assert len(set(field.levels)) == 8 and third in (None, field.levels[2])
    new = again(design, {"v": grid[[11, 2]]})
    assert new.fields[0].index.tolist() == new.matrix[:, 1].tolist() == [11, 2]
    assert new.fields[0].levels[:8] == field.levels
    assert len(new.fields[0].levels) == 12


def test_the_step_may_be_less_than_any_gap():
    assert design_of("ar1", [2000, 2004, 2010]).fields[0].index.tolist() == [0, 2, 5]


def test_a_straight_part_is_added_once(data):
    design = build_design("y ~ k + rw2(k) + s(x) + z + s(z)", data)
    assert names(design) == ["Intercept", "k", "z", "x"]


MONTHS = pd.date_range("2024-01-01", periods=3, freq="MS")


@pytest.mark.parametrize(
    ("times", "new", "message"),
    [
        ([0, 1.37, 2.9, 4.11], None, r"not on a regular grid.*s\(v\)"),
        (np.random.default_rng(0).random(500), None, r"s\(v\)"),
        ([0, 1, 10**12], None, "limit is 200,000"),
        ([3, 3], None, "same time in every row"),
        (["May", "June"], None, "no declared order"),
        ([2, 4, 6], [5], "5 in row 0 is off the grid .* 2, 4, 6"),
        ([2, 4, 6], [0], "0 in row 0 is before"),
        ([2, 4, 6], [10**12], "more than 10,000 steps after"),
        (MONTHS, pd.to_datetime(["2024-04-02"]), "'2024-04-02' in row 0 is off"),
        (GRIDS[-1][0], ["z"], "time of v: 'z'"),
    ],
)
def test_times_off_a_grid_are_refused(times, new, message):
    with pytest.raises(InputError, match=message):
        again(design_of("rw1", times), {"v": times if new is None else new})


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("a * s(x)", "smooth cannot be in an interaction"),
        ("x:rw1(k)", "field cannot be in an interaction"),
        ("(s(x) | a)", "smooth cannot be in a group term"),
        ("(1 | ar1(k))", "field cannot be in a group term"),
        ("log(s(x))", "term of its own"),
        ("s(x, k=z)", "cannot depend on a column"),
        ("s(a)", "must be numeric"),
        ("s(flag)", "3 knots need as many distinct values"),
        ("s(x, k=2)", "from 3 to"),
        ("rw2(flag)", "at least 3 times"),
    ],
)
def test_misplaced_terms(data, right, message):
    with pytest.raises(InputError, match=message):
        build_design(f"y ~ {right}", data)


@pytest.mark.parametrize("skew", [0.1, 1, 4])
def test_a_smooth_is_in_mixed_model_form(skew):
    x = np.random.default_rng(0).lognormal(0, skew, 400)
    design = design_of("s", x)
    matrix = design.smooths[0].matrix
    assert matrix.shape == (400, 8)
    assert np.mean(np.sum(matrix**2, axis=1)) == pytest.approx(1)
    assert_allclose(np.stack([x / x, x / x.std()]) @ matrix / 400, 0, atol=1e-9)
    assert_allclose(
        design_of("s", 1e8 * x + 1e9).smooths[0].matrix ** 2, matrix**2, atol=1e-6
    )


def test_a_smooths_penalty_is_its_curvature_and_its_ends_are_straight():
    x = np.random.default_rng(0).gamma(2, size=300)
    design = design_of("s", x)
    grid = np.linspace(x.min() - 1, x.max() + 1, 20_001)
    curvature = np.diff(again(design, {"v": grid}).smooths[0].matrix, 2, axis=0)
    penalty = curvature.T @ curvature
    assert_allclose(penalty / penalty[0, 0], np.eye(8), atol=1e-3)
    outside = (grid[2:] < x.min()) | (grid[:-2] > x.max())
    assert_allclose(curvature[outside], 0, atol=1e-11)
