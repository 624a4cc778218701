"""Saved fits: the same results, nothing else of the table, and clear refusals."""

import hashlib
import subprocess
import sys
from pathlib import Path

import arviz_base
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import foliax
from foliax.priors import HalfNormal, Normal
from tests.regression.analysis.made_up import counts, made_up, table

VERSION_1 = Path(__file__).with_name("version_1.nc")
DATA = table()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    counts().save(path := tmp_path_factory.mktemp("saved") / "fit.nc")
    return path


def again(fit, folder, family=None, **options):
    fit.save(folder / "fit.nc", **options)
    return foliax.load(folder / "fit.nc", family)


@pytest.mark.filterwarnings("ignore:Pareto")
def test_a_loaded_fit_is_the_original(saved):
    fit, loaded = counts(), foliax.load(saved)
    xr.testing.assert_identical(loaded.trace, fit.trace)
    assert loaded.describe(levels=True) == fit.describe(levels=True)
    assert (loaded.priors, loaded.verdict) == (fit.priors, fit.verdict)
    pd.testing.assert_frame_equal(loaded.data, fit.data, check_exact=True)
    assert_array_equal(loaded.summary(True), fit.summary(True))
    assert_array_equal(loaded.slopes(), fit.slopes())
    xr.testing.assert_identical(loaded.loo().elpd_i, fit.loo().elpd_i)


PREDICT = """
import hashlib, sys, foliax
fit = foliax.load(sys.argv[1])
assert not {"arviz_stats", "matplotlib"} & set(sys.modules)
new = {"x": [1], "z": [2], "kind": ["b"], "exposure": [3], "g": ["new"], "h": [4]}
found = [fit.predict(new, kind, seed=7).values for kind in ("mean", "response")]
print(hashlib.md5(b"".join(each.tobytes() for each in found)).hexdigest())
"""


def test_a_new_process_predicts_to_the_bit_without_the_rows(tmp_path):
    counts().save(path := tmp_path / "fit.nc", rows=False)
    printed = subprocess.check_output([sys.executable, "-c", PREDICT, path], text=True)
    new = {"x": [1], "z": [2], "kind": ["b"], "exposure": [3], "g": ["new"], "h": [4]}
    found = [
        counts().predict(new, kind, seed=7).values for kind in ("mean", "response")
    ]
    digest = hashlib.md5(b"".join(each.tobytes() for each in found)).hexdigest()
    assert printed.strip() == digest


def test_a_version_1_file_gives_the_values_that_it_gave_then():
    fit = foliax.load(VERSION_1)
    new = {"x": [0.5, -1], "z": [1, 4], "u": [0.3, 0.8], "kind": ["a", "b/é"]}
    new |= {"g": ["q", "p"], "area": [3, 0]}
    new["month"] = pd.to_datetime(["2024-02-01", "2024-06-01"])
    found = (fit.predict_summary(new, parameter=p)["mean"] for p in ("mu", "sigma"))
    assert_allclose(
        list(found), [[1.4021228921, -0.0448029031], [0.8076698937, 0.2422402636]]
    )
    assert_allclose(fit.log_likelihood().sum("row").mean(), -27.0666982611)
    assert_allclose(fit.summary().loc["scale(x)", "mean"], 0.9957239144)
    assert fit.priors["x|g_sigma"] == HalfNormal(1) and not fit.converged


def test_arviz_opens_the_file(saved):
    with xr.open_datatree(saved) as tree:
        posterior = arviz_base.convert_to_datatree(tree)["posterior"]
        assert_array_equal(posterior["1|g"], counts().trace["posterior"]["1|g"])


def test_the_file_holds_only_the_formulas_columns_and_those_on_request(tmp_path):
    data = DATA.assign(secret="confidential").set_axis(
        [f"person{i}" for i in range(60)]
    )
    fit = made_up("z ~ x", data)
    assert list(again(fit, tmp_path).data.columns) == ["z", "x"]
    content = (tmp_path / "fit.nc").read_bytes()
    assert data.x.values.tobytes() in content
    for absent in (b"secret", b"confidential", b"person", data.w.values.tobytes()):
        assert absent not in content
    bare = again(fit, tmp_path, rows=False)
    content = (tmp_path / "fit.nc").read_bytes()
    assert not any(data[name].values[:1].tobytes() in content for name in "zx")
    assert_array_equal(bare.contrasts("x", data=data), fit.contrasts("x"))
    with pytest.raises(foliax.InputError, match="without its rows"):
        bare.loo()
    assert again(bare, tmp_path).data is None


def test_odd_names_levels_and_types_survive(tmp_path):
    data = pd.DataFrame(
        {
            "été y/n": DATA.y > 2,
            "km/h": DATA.x.astype(np.float32),
            "<script>": np.resize(["</script>", "a/b c", "=1+1", "né 日本"], 60),
            "day": pd.date_range("2024-03-01", periods=60, tz="Europe/Paris"),
            "wait": pd.to_timedelta(DATA.z, "h"),
            "band": pd.cut(DATA.z, 3),
            "g/h": pd.Categorical(DATA.h + 2**60),
        }
    )
    formula = "`été y/n` ~ `km/h` + `<script>` + wait + band + rw1(day) + (1 | `g/h`)"
    priors = {"km/h": Normal(0.1, 1 / 3), "group_sd": "halfnormal(2)"}
    fit = made_up(formula, data, family="bernoulli", priors=priors)
    loaded = again(fit, tmp_path)
    assert loaded.describe(levels=True) == fit.describe(levels=True)
    assert "<script>[né 日本]" in loaded.summary().index
    assert loaded.priors == fit.priors
    for rows in (None, data[::7]):
        xr.testing.assert_identical(loaded.predict(rows), fit.predict(rows))


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("grade ~ x", "cumulative"),
        ("kind ~ (x | g)", "categorical"),
        ("censored(z, h > 4) ~ x; alpha ~ s(x)", "weibull"),
    ],
)
def test_other_families_survive(tmp_path, formula, family):
    fit = made_up(formula, family=family)
    found = (f.predict(kind="response", seed=0) for f in (fit, again(fit, tmp_path)))
    xr.testing.assert_identical(*found)


def test_an_own_family_is_given_again(tmp_path):
    family = foliax.Family(
        "laplace", lambda y, mu, b: -abs(y - mu) / b, parameters={"b": HalfNormal(1)}
    )
    fit = made_up("y ~ x", family=family, fixed={"b": 2})
    expected = -abs(fit.predict() - DATA.y.values) / 2
    assert_allclose(again(fit, tmp_path, family).log_likelihood(), expected)
    with pytest.raises(foliax.InputError, match="family="):
        foliax.load(tmp_path / "fit.nc")


def test_damage_anywhere_is_found(saved, tmp_path):
    content, path = saved.read_bytes(), tmp_path / "damaged.nc"
    draws = content.index(counts().trace["posterior"]["Intercept"].values.tobytes())
    places = [0, 9, 60, draws + 3, len(content) - 70, len(content) - 1]
    for at in (*places, *np.random.default_rng(0).integers(len(content), size=60)):
        flipped = content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
        for broken in (flipped, content[: max(at, 8)]):
            path.write_bytes(broken)
            with pytest.raises(foliax.InputError, match=r"damaged\.nc is damaged"):
                foliax.load(path)


def test_foreign_newer_and_absent_files_are_named(saved, tmp_path):
    path = tmp_path / "other.nc"
    with pytest.raises(foliax.InputError, match="No such file"):
        foliax.load(path)
    for write in (Path.touch, DATA.to_csv, DATA.to_pickle, counts().trace.to_netcdf):
        write(path)
        with pytest.raises(foliax.InputError, match="not a fit that foliax saved"):
            foliax.load(path)
    path.write_bytes(saved.read_bytes())
    with h5py.File(path, "r+") as file:
        file.attrs["foliax_format_version"] = 4
    with pytest.raises(foliax.InputError, match="version 4, which is newer"):
        foliax.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(*_):
        raise KeyboardInterrupt

    (path := tmp_path / "fit.nc").write_text("old")
    monkeypatch.setattr("foliax.regression.analysis._file._seal", fail)
    with pytest.raises(KeyboardInterrupt):
        counts().save(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
