"""The command, with several responses and with fits of imputed tables."""

import io
import json

import numpy as np
import pandas as pd

import foliax
from tests.regression.analysis.made_up import made_up
from tests.regression.responses.tables import TAGGED, table

QUIET = "--seed", "0", "--no-progress", "--no-cache", "--json"


def test_families_and_links_go_to_their_responses(run, tmp_path):
    table().to_csv(path := tmp_path / "data.csv", index=False)
    formula = "a ~ x; sigma ~ x; log(w) ~ x; sigma ~ x; n ~ x"
    families = (f"--family={name}" for name in ("t", "gaussian", "poisson"))
    status, out, _ = run("fit", formula, path, *families, "--show-priors", "--json")
    assert status == 0
    assert json.loads(out)["family"] == {"a": "t", "log(w)": "gaussian", "n": "poisson"}


def test_a_joint_fit_is_saved_and_predicts_each_response(run, tmp_path):
    table().to_csv(path := tmp_path / "data.csv", index=False)
    saved = tmp_path / "fit.nc"
    status, out, _ = run("fit", "a ~ x; b ~ z", path, "--rescor", "-o", saved, *QUIET)
    assert (status, json.loads(out)["parameters"][-1]["name"]) == (0, "rescor[a, b]")
    (new := pd.DataFrame({"x": [0.5, 1], "z": [2, 3]})).to_csv(path, index=False)
    found = pd.read_csv(io.StringIO(run("predict", saved, path)[1]))
    assert found[["x", "response"]].values.tolist()[1:3] == [[0.5, "b"], [1, "a"]]
    new[["z"]].to_csv(path, index=False)
    own = pd.read_csv(io.StringIO(run("predict", saved, path, "--response", "b")[1]))
    np.testing.assert_allclose(own["mean"], found["mean"][1::2])
    np.testing.assert_allclose(
        own["mean"], foliax.load(saved)["b"].predict(new).mean(axis=(0, 1))
    )


def test_fits_are_pooled_and_the_pool_predicts(run, tmp_path):
    paths = [tmp_path / name for name in ("1.nc", "2.nc", "pool.nc", "new.csv")]
    for i in range(2):
        made_up(TAGGED, table(seed=i), fixed={"a_x": i}).save(paths[i])
    status, out, _ = run("pool", *paths[:2], "-o", paths[2], "--json")
    assert (status, json.loads(out)["parameters"][1]["mean"]) == (3, 0.5)
    paths[3].write_text("x,z,g\n1,2,g9\n")
    _, out, err = run("predict", *paths[2:])
    assert len(out.splitlines()) == 3
    assert "'g9'" in err
