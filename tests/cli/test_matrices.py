"""`--matrix` reads what R, pandas and spreadsheets write."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import foliax
from foliax.cli._matrices import read_matrices
from foliax.regression.design import build_design
from tests.regression.analysis.made_up import made_up
from tests.shared import SLOW

FROM_R = sorted((Path(__file__).parent / "files" / "matrices").iterdir())
TIPS = ["Pan_paniscus", "Homo_sapiens", "Gorilla_gorilla", "Pongo_abelii"]
CELLS = [[1, 0.75, 0.5, 0], [0.75, 1.5, 0.5, 0], [0.5, 0.5, 2, 0], [0, 0, 0, 1]]
FORMULA = "y ~ (1 | gr(g, cov=A))"


def entries(A):
    return A.stack().reset_index().loc[lambda d: d.level_0 >= d.level_1]


WRITERS = {
    "square.csv": lambda A, path: A.to_csv(path),
    "named.csv": lambda A, path: A.to_csv(path, index_label="species"),
    "no_index.csv": lambda A, path: A.to_csv(path, index=False),
    "rows_reversed.csv.gz": lambda A, path: A[::-1].to_csv(path),
    "excel.csv": lambda A, path: A.to_csv(
        path, sep=";", decimal=",", encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "quoted_commas.csv": lambda A, path: A.to_csv(path, decimal=","),
    "square.parquet": lambda A, path: A.rename(columns=str).to_parquet(path),
    "square.xlsx": lambda A, path: A.to_excel(path),
    "inset.xlsx": lambda A, path: A.to_excel(path, startrow=2, startcol=1),
    "entries.csv": lambda A, path: entries(A).to_csv(path),
    "entries.txt": lambda A, path: entries(A).to_csv(
        path, sep=" ", header=False, index=False
    ),
    "entries_commas.csv": lambda A, path: entries(A)[::-1].to_csv(
        path, sep=";", decimal=",", header=False, index=False
    ),
    "entries.xlsx": lambda A, path: entries(A).to_excel(path, index=False),
}


def assert_reads(path, A):
    data = {"y": np.arange(len(A)), "g": list(A.index)}
    matrices = read_matrices({"A": path}, "utf-8")
    (term,) = build_design(FORMULA, data, matrices=matrices).effects
    np.testing.assert_allclose(term.covariance[term.index][:, term.index], A)


@pytest.mark.parametrize("path", FROM_R, ids=lambda path: path.name)
def test_files_from_r(path):
    assert_reads(path, pd.DataFrame(CELLS, TIPS, TIPS))


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    "labels", [TIPS, TIPS[:3], [12, 3, 7, 10], [1, 2, 3], ["007", "NA", "b", "a"]]
)
def test_files_from_pandas_and_spreadsheets(name, labels, tmp_path):
    A = pd.DataFrame(np.array(CELLS)[: len(labels), : len(labels)], labels, labels)
    WRITERS[name](A, tmp_path / name)
    assert_reads(tmp_path / name, A)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text("y,g\n1,a\n2.5,b\n4,a\n3,b\n")
    return tmp_path


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",a,c\na,1,0\nc,0,1", "1 of 2 levels are not in 'A': 'b'"),
        (",a,b\na,1,1\nb,1,1", "not positive definite"),
        (",a,b\na,0,3\nb,3,0", "Distances will not do"),
        (",a,b\na,1,0.5\nb,0.2,1", "not symmetric"),
        (",a,b\na,1,\nb,0.2,1", "lacks a number in row 'a', column 'b'"),
        (",a,b\na,1,NA\nb,NA,1", "lacks a number"),
        (",X1,X2\n1,1,0\n2,0,1", "The row '1' of 'A' is not among its columns, 'X1'"),
        (";a;b\na;1,200;0\nb;0;950", "lacks a number in row 'a', column 'a'"),
        ("1,0.5,0.2\n0.5,1,0.1\n0.2,0.1,1", "Its labels are '0.5', '0.2'"),
        ("1,0,0\n0,2,0\n0,0,3", "label '0' twice"),
        ("1,0.5\n0.4,2", "must be a table with the levels"),
        ("a,b", "must be a table with the levels"),
        ("a\nb", "must be a table with the levels"),
        ("", "In --matrix A.csv: The file is empty"),
    ],
)
def test_a_bad_matrix_is_refused(text, message, run, folder):
    Path("A.csv").write_text(text)
    status, _, err = run("fit", FORMULA, "data.csv", "--matrix", "A=A.csv")
    assert status == 2
    assert message in err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "needs the matrix 'A' in --matrix name=file"),
        ("--matrix A.csv", "as in --matrix A=file"),
        ("--matrix A=A.csv --matrix A=A.csv", "each matrix once"),
        ("--matrix A=absent.csv", "Cannot read absent.csv"),
        ("--matrix B=A.csv", "Unknown matrix 'A'"),
        ("--matrix A=A.csv --matrix B=A.csv", "uses the matrix 'B'"),
        ("--matrix A=A.csv --output A.csv", "A.csv"),
    ],
)
def test_a_bad_option_is_refused(options, message, run, folder):
    Path("A.csv").write_text(text := ",a,b\na,1,0\nb,0,1")
    status, _, err = run("fit", FORMULA, "data.csv", *options.split())
    assert status == 2
    assert message in err
    assert Path("A.csv").read_text() == text


def test_a_saved_fit_predicts_other_levels_of_its_matrix(run, folder):
    data, new = {"y": [1, 2, 4], "g": TIPS[1:]}, pd.DataFrame({"g": TIPS[:2]})
    fit = made_up(FORMULA, data, matrices={"A": pd.DataFrame(CELLS, TIPS, TIPS)})
    fit.save("fit.nc")
    new.to_csv("new.csv", index=False)
    _, out, _ = run("predict", "fit.nc", "new.csv", "--json", "--seed", 1)
    found = [row["mean"] for row in json.loads(out)]
    np.testing.assert_allclose(found, fit.predict_summary(new, seed=1)["mean"])


@SLOW
def test_the_command_fits_as_python_does(run, folder):
    A = pd.DataFrame(CELLS, TIPS, TIPS)
    data = pd.DataFrame({"y": np.arange(12) % 4 + np.arange(12) % 3, "g": TIPS * 3})
    data.to_csv("data.csv", index=False)
    options = "--seed 0 --no-progress --no-cache -o fit.nc --report fit.html --matrix"
    assert run("fit", FORMULA, "data.csv", *options.split(), f"A={FROM_R[0]}")[0] == 0
    fit = foliax.fit(FORMULA, data, matrices={"A": A}, seed=0, progress=False)
    pd.testing.assert_frame_equal(foliax.load("fit.nc").summary(), fit.summary())
