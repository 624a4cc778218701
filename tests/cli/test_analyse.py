"""The commands that make tables from saved fits."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import foliax
from tests.regression.analysis.made_up import made_up, table

DATA = table().assign(g=np.resize(["007", "7", "A"], 60))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    fit = made_up("y ~ x + grade + (1 | g)", DATA, family="poisson")
    fit.verdict = None
    fit.save(path := tmp_path_factory.mktemp("saved") / "fit.nc")
    return fit, path


def test_a_census_is_averaged(run, saved, tmp_path):
    fit, path = saved
    census = DATA.assign(g=np.resize(["007", "new"], 60), part=["=a", "b"] * 30)
    census.to_csv(file := tmp_path / "census.csv", sep=";", decimal=",", index=False)
    options = "--by", "part", "--weights", "w", "--seed", 1, "--format", "csv"
    status, out, err = run("average", path, file, *options)
    found = pd.read_csv(io.StringIO(out), index_col="part")
    assert status == 0 and found.index.tolist() == ["'=a", "b"] and "'new'" in err
    assert_allclose(found, fit.average(census, "part", "w", seed=1))


def test_a_files_labels_have_the_order_that_they_were_fitted_in(run, saved, tmp_path):
    DATA.to_csv(file := tmp_path / "census.csv", index=False)
    out = run("average", saved[1], file, "--by", "grade", "--contrasts", "consecutive")
    assert "mid - low" in out[1] and "high - mid" in out[1]
    found = saved[0].means("grade", data=DATA.astype({"grade": str}))
    assert found.index.tolist() == ["low", "mid", "high"]


def test_a_column_named_class_beside_the_responses_classes(run, tmp_path):
    made_up("grade ~ x", family="cumulative").save(path := tmp_path / "fit.nc")
    DATA.rename(columns={"kind": "class"}).to_csv(file := tmp_path / "census.csv")
    out = run("average", path, file, "--by", "class", "--format", "csv")[1]
    assert out.startswith('"class_input","class","mean"')


def test_means_and_their_contrasts(run, saved):
    fit, path = saved
    options = "--control", "mid", "--ratio", "--at", "x=2", "--at", "g=007"
    status, out, err = run("means", path, "grade", *options, "--format", "json")
    expected = fit.means("grade", control="mid", ratio=True, at={"x": 2, "g": "007"})
    assert status == 0 and "Held at x = 2, g = 007." in err
    assert_allclose(pd.DataFrame(json.loads(out)).set_index("grade"), expected)
    assert run("means", path, "grade")[1] == f"{foliax.tabulate(fit.means('grade'))}\n"


def test_tables_and_summaries(run, saved, tmp_path):
    fit, path = saved
    output, headings = tmp_path / "t.tex", ["--heading", "A", "--heading", "B"]
    assert run("table", path, path, *headings, "--ratios", "-o", output)[0] == 0
    expected = foliax.tabulate({"A": fit, "B": fit}, ratios=True)
    assert output.read_text() == expected.to_latex()
    assert "residual" in run("table", path, "--variance-shares")[1]
    assert "007" in run("table", path, "--group", "g", "--format", "csv")[1]
    found = json.loads(run("summary", path, "--prob", 0.8, "--ratios", "--json")[1])
    assert found["ratios"][0]["10%"] == fit.ratios(0.8).loc["x", "10%"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["table", "--ratios", "--variance-shares"], "Give one of"),
        (["table", "-o", "t.xlsx"], "Give --format"),
        (["table", "--format", "csv", "-o", "other.nc"], "no name for a table"),
        (["means", "--at", "x"], "Cannot read --at"),
        (["means", "--at", "x=high"], "takes a number"),
        (["summary", "--prob", 95], "between 0 and 1"),
    ],
)
def test_bad_options(run, saved, arguments, said):
    status, _, err = run(arguments[0], saved[1], *arguments[1:])
    assert status == 2 and said in err
