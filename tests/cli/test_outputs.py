"""`fit`'s files and JSON, its maps, and `predict`."""

import csv
import io
import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import foliax
from foliax import plots
from foliax.cli._maps import map_paths, read_maps
from foliax.regression.design import build_design
from tests.regression.analysis.made_up import made_up, table

FORMULA = "z ~ x + kind + (1 | g)"
DATA = table()[["z", "x"]].assign(
    kind=np.resize(["=1+1", "NA", "true"], 60),
    g=np.resize(["007", "7", "1.10", "A"], 60),
)


@pytest.fixture(scope="module")
def fit():
    fit = made_up(FORMULA, DATA)
    fit.verdict = None
    return fit


@pytest.fixture(scope="module")
def saved(fit, tmp_path_factory):
    fit.save(path := tmp_path_factory.mktemp("saved") / "fit.nc")
    return path


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    DATA.to_csv("data.csv", index=False)


@pytest.fixture
def fitting(run, monkeypatch):
    """`foliax fit`, with a given fit in the place of sampling."""

    def fitting(result, *options):
        monkeypatch.setattr(foliax.Model, "fit", lambda *_, **__: result)
        return run("fit", FORMULA, "data.csv", "--na", "", "--no-cache", *options)

    return fitting


def strictly(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_an_unconverged_fit_is_saved_and_its_json_has_no_nan(fitting, run):
    fit = made_up(FORMULA, DATA, fixed={"x": 2})
    status, out, _ = fitting(fit, "--json", "--output", "fit.nc")
    found = strictly(out)
    assert (status, found["converged"], found["formula"]) == (3, False, FORMULA)
    x = found["parameters"][1]
    assert (x["name"], x["mean"], x["r_hat"]) == ("x", 2, None)
    assert (
        strictly(fitting(None, "--json", "--show-priors")[1]).items() <= found.items()
    )
    status, out, err = run("predict", "fit.nc", "data.csv")
    assert (status, out.count("\n")) == (3, 61)
    assert "not converged" in err


def test_a_report_that_fails_loses_nothing(fitting, fit, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr("foliax.plots._report._figure", full)
    Path("r.html").write_text("old")
    status, out, err = fitting(fit, "--report", "r.html", "-o", "fit.nc")
    assert (status, err) == (2, "Error: No space left on device\n")
    assert "Intercept" in out
    assert sorted(os.listdir()) == ["data.csv", "fit.nc", "r.html"]
    assert Path("r.html").read_text() == "old"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o data.csv", "replace the input"),
        ("-o folder/../data.csv", "replace the input"),
        ("--report soft", "replace the input"),
        ("-o hard", "replace the input"),
        ("-o map.csv --adjacency g=map.csv", "replace the input"),
        ("-o a --report ./a", "replace the file of --output"),
        ("-o absent/fit.nc", "folder does not exist"),
        ("--report folder", "is a folder"),
        ("-o a --show-priors", "nothing to write"),
    ],
)
def test_outputs_are_checked_before_sampling(fitting, options, message):
    os.mkdir("folder")
    os.symlink("data.csv", "soft")
    os.link("data.csv", "hard")
    before = sorted(os.listdir()), Path("data.csv").read_bytes()
    status, out, err = fitting(None, *options.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert (sorted(os.listdir()), Path("data.csv").read_bytes()) == before


def test_a_missing_extra_is_found_before_sampling(fitting, monkeypatch):
    for name in ("foliax.plots._libraries", "foliax.plots._report"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.delitem(vars(plots), "write_report", raising=False)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    status, _, err = fitting(None, "--report", "r.html")
    assert status == 2
    assert "pip install 'foliax[plots]'" in err


NEW = {"x": [1.5, -2], "kind": ["NA", "true"], "g": ["007", "1.10"]}


@pytest.mark.parametrize(
    "text",
    [
        "x,kind,g\n1.5,NA,007\n-2,true,1.10\n",
        "\ufeffNew rows\n\ng;z;kind;x\n 007 ;?;NA;1,5\n;;;\n1.10;;true;-2\n",
    ],
)
def test_new_rows_mean_what_they_meant_in_the_fit(run, fit, saved, text):
    Path("new.csv").write_text(text, encoding="utf-8")
    status, out, err = run("predict", saved, "new.csv", "--json")
    assert (status, err) == (0, "")
    found, expected = pd.DataFrame(strictly(out)), fit.predict_summary(NEW)
    assert found[list(NEW)].to_dict("list") == NEW
    assert_allclose(found[expected.columns], expected, rtol=1e-12)


def test_csv_keeps_the_input_and_runs_no_formula(run, fit, saved):
    Path("new.csv").write_text(
        "@id,x,kind,g,mean\n001,-1,=1+1,-new,-5\n002,,NA,7,\n003,1,NA,A,<script>\n"
    )
    options = ["new.csv", "--missing=drop", "--kind=response", "--seed=1", "--prob=0.5"]
    status, out, err = run("predict", saved, *options)
    head, *rows = csv.reader(io.StringIO(out))
    assert status == 0
    assert head == ["'@id", "x", "kind", "g", "mean_input", "mean", "sd", "25%", "75%"]
    assert [row[:5] for row in rows] == [
        ["001", "-1", "'=1+1", "'-new", "-5"],
        ["003", "1", "NA", "A", "<script>"],
    ]
    assert "Dropped 1 of 3" in err and "'-new' (1 in all)" in err
    assert run("predict", saved, *options, "-o", "out.csv")[:2] == (0, "")
    assert Path("out.csv").read_text() == out


def test_input_columns_of_one_name_keep_their_own_cells(run, saved):
    Path("new.csv").write_text("id,x,kind,g,id\n01,1,NA,A,02\n")
    (row,) = strictly(run("predict", saved, "new.csv", "--json")[1])
    assert (row["id"], row["id_input"]) == ("01", "02")


def test_classes_take_a_line_each(run):
    made_up("kind ~ x + (1 | g)", DATA, family="categorical").save("fit.nc")
    Path("new.csv").write_text("x\n1\n2\n")
    out = run("predict", "fit.nc", "new.csv", "--no-group-effects")[1]
    found = pd.read_csv(io.StringIO(out), keep_default_na=False)
    assert found["class"].tolist() == ["'=1+1", "NA", "true"] * 2
    assert_allclose(found.groupby("x")["mean"].sum(), [1, 1])


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("x,kind,g\n1,west,A\n", "FIT new.csv -o out.csv", "Row 2 .* 'west'"),
        ("x,kind,g\nhigh,NA,A\n", "FIT new.csv", "'high' in row 2"),
        ("x,g\n1,A\n", "FIT new.csv", "Unknown column 'kind'"),
        ("x,kind,g,x\n1,NA,A,2\n", "FIT new.csv", "2 columns named 'x'"),
        ("x,kind,g\n", "FIT new.csv", "no rows"),
        ("", "FIT data.csv -o data.csv", "replace the input"),
        ("", "data.csv FIT", "not a fit"),
        ("", "FIT data.csv -o out.xlsx", r"\.csv or \.json"),
    ],
)
def test_bad_predictions_are_one_message(run, saved, text, arguments, message):
    Path("new.csv").write_text(text)
    arguments = [saved if each == "FIT" else each for each in arguments.split()]
    status, out, err = run("predict", *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert re.search(message, err)
    assert sorted(os.listdir()) == ["data.csv", "new.csv"]


@pytest.mark.parametrize(
    ("areas", "text"),
    [
        ("abcd", "from,to\na,b\nc,d\n"),
        ("abcd", "a,b\nc,d\n"),
        ("abcd", "Neighbours\n\nfrom;to\na; b\n\nd;c\nd;NA\n"),
        ("abcd", '"","from","to"\n"1","a","b"\n"2","c","d"\n'),
        ("abcd", ",a,b,c,d\na,0,1,0,0\nb,1,0,0,0\nc,0,0,0,1\nd,0,0,1,0\n"),
        ("abcd", '"from" "to"\n"1" "a" "b"\n"2" "c" "d"\n'),
        ("abcd", "a b c d\na 0 1 0 0\nb 1 0 0 0\nc 0 0 0 1\nd 0 0 1 0\n"),
        ([1, 2, 3, 4], "1 2\n3 4\n"),
        ([7, 8, 9, 10], "i,j\n007,008\n009,010\n"),
        ([0, 1, 2, 3], "0,1,0,0\n1,0,0,0\n0,0,0,1\n0,0,1,0\n"),
    ],
)
def test_maps_as_people_save_them(areas, text):
    Path("map.csv").write_text(text)
    data = pd.DataFrame({"y": range(4), "v": list(areas)})
    adjacency = read_maps(map_paths(["v=map.csv"]), data, "utf-8")
    (field,) = build_design("y ~ icar(v)", data, adjacency=adjacency).fields
    assert field.levels == tuple(map(str, areas))
    assert field.edges.tolist() == [[0, 1], [2, 3]]


def test_a_map_reaches_the_model(run):
    Path("map.csv").write_text("from,to\n007,7\n7,1.10\n")
    arguments = "fit", "z ~ bym2(g)", "data.csv", "--show-priors"
    status, out, _ = run(*arguments, "--adjacency", "map.csv")
    assert status == 0
    assert "islands, with no neighbour on the map: 'A'." in out
    assert "needs --adjacency" in run(*arguments)[2]
