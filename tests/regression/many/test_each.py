"""One model over the levels of a table."""

import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import foliax
from foliax import ConvergenceWarning, InputError
from foliax.regression.many import _jobs
from tests.shared import SLOW

QUIET = {"by": "gene", "seed": 1, "progress": False, "cores": 1}


def genes(count=3, rows=24):
    """In no order, so that a level's rows are not together."""
    random, size = np.random.default_rng(0), count * rows
    data = {
        "gene": np.repeat([f"g{i}" for i in range(count)], rows),
        "t": np.resize(["a", "b", "c"], size),
        "x": random.normal(size=size),
        "y": random.poisson(5, size).astype(float),
    }
    return pd.DataFrame(data).sample(frac=1, random_state=0)


def same(first, second):
    pd.testing.assert_frame_equal(first, second, check_exact=True, check_names=False)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ t + x", {"family": "negativebinomial"}),
        ("y ~ x + (1 | t)", {"center_predictors": False}),
        ("y ~ s(x, k=4)", {}),
        ("y ~ x", {"priors": {"x": "Normal(0, 1)"}, "weights": np.arange(72) % 3}),
        (["y ~ t", "x ~ t"], {"weights": {"survey": 1.5 + np.arange(72)}}),
    ],
)
def test_a_level_is_the_fit_of_its_rows(formula, options):
    data = genes()
    fits = foliax.fit_each(formula, data, **options, **QUIET)
    own, weights = (data.gene == "g1").to_numpy(), options.get("weights")
    if isinstance(weights, dict):
        options = options | {"weights": {"survey": weights["survey"][own]}}
    elif weights is not None:
        options = options | {"weights": weights[own]}
    seed = fits.status.seed["g1"]
    alone = foliax.fit(formula, data[own], seed=seed, progress=False, **options)
    data["y"] = 0.0
    same(fits.table.loc["g1"].drop(columns="status"), alone.summary())
    same(fits["g1"].summary(levels=True), alone.summary(levels=True))
    assert list(fits) == ["g0", "g1", "g2"] and (fits.status.rows == 24).all()


def test_draws_depend_on_the_seed_and_the_level_alone():
    data = genes()
    whole = foliax.fit_each("y ~ x", data, **QUIET).table
    fewer = foliax.fit_each("y ~ x", data[data.gene != "g0"], **QUIET).table
    same(fewer, whole.drop("g0"))
    twins = pd.concat([data.assign(gene="u"), data.assign(gene="v")])
    means = foliax.fit_each("y ~ x", twins, **QUIET).table["mean"]
    assert (means["u"] != means["v"]).all()


@pytest.mark.parametrize("kind", [pl.from_pandas, pa.table, lambda d: dict(d.items())])
def test_any_table_serves_and_a_dot_leaves_out_by(kind):
    data = genes(2).reset_index(drop=True)
    expected = foliax.fit_each("y ~ t + x", data, **QUIET).table
    same(foliax.fit_each("y ~ .", kind(data), **QUIET).table, expected)


def test_levels_that_fail_say_why_and_lose_no_other():
    data = genes(4)
    data.loc[data.gene == "g0", "y"] = 1.0
    data.loc[data.gene == "g1", "y"] = np.nan

    def summarise(fit):
        return {"ratio": 1 / int(fit.data.index.min() < 72)}

    with pytest.warns(UserWarning, match="3 of 4 levels is 'failed'.*'g0'"):
        fits = foliax.fit_each(
            "y ~ x", data, missing="drop", summarise=summarise, **QUIET
        )
    assert fits.table.to_dict("index") == {"g2": {"ratio": 1, "status": "converged"}}
    causes = "response is constant", "Every row has a missing", "", "ZeroDivisionError"
    assert all(c in m for c, m in zip(causes, fits.status.message, strict=True))
    with pytest.raises(InputError, match="response is constant"):
        fits["g0"]


def test_another_baseline_is_not_passed_off_as_the_same_parameter():
    data = genes().query("not (gene == 'g1' and t == 'a')")
    with pytest.warns(UserWarning, match="baseline of 't' is 'b' here, but 'a'"):
        fits = foliax.fit_each("y ~ t", data, **QUIET)
    assert fits.table.status["g1", "t[c]"] == "recoded"
    for formula in ("y ~ 0 + t", "y ~ C(t, Treatment('b'))"):
        assert set(foliax.fit_each(formula, data, **QUIET).status.status) == {
            "converged"
        }


def test_unconverged_levels_and_conflicts_with_priors_are_reported():
    with pytest.warns(ConvergenceWarning, match="2 of 2 levels"):
        fits = foliax.fit_each("y ~ x", genes(2), draws=5, **QUIET)
    assert "WARNING" in repr(fits) and set(fits.table.status) == {"unconverged"}
    priors = {"Intercept": "Normal(0, 0.5)", "sigma": "Constant(2)"}
    fits = foliax.fit_each("y ~ x", genes(2), priors=priors, **QUIET)
    assert fits.status.message.str.contains("conflict with these priors").all()


def test_several_columns_and_a_table_of_ones_own():
    options = QUIET | {"by": ["gene", "t"]}
    fits = foliax.fit_each(
        "y ~ x", genes(2), summarise=lambda fit: fit.hypothesis("x > 0"), **options
    )
    assert fits.table.index.names == ["gene", "t", "hypothesis"] and len(fits) == 6
    expected = fits["g1", "c"].hypothesis("x > 0").probability.item()
    assert fits.table.probability["g1", "c", "x > 0"] == expected


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ xx", {}, "Unknown column 'xx'"),
        ("y ~ x", {"by": "gen"}, "Did you mean 'gene'"),
        ("y ~ x", {"by": []}, "by must name"),
        ("y ~ x", {"by": "gaps"}, "'gaps' is missing in 1 rows"),
        ("y ~ x", {"famly": "t"}, "Did you mean 'family'"),
        ("y ~ x", {"priors": {"z": "Normal(0, 1)"}}, "Unknown name in priors"),
        ("y ~ x", {"checkpoint": "a.h5"}, "one long fit"),
        ("y ~ x", {"weights": [1, 2]}, "2 weights for 72 rows"),
        ("y ~ x", {"cores": 0}, "cores must be"),
        ("y ~ x", {"method": "nuts"}, "Unknown method"),
        ("y ~ x", {"summarise": lambda fit: 1}, "must return a DataFrame"),
    ],
)
def test_a_slip_that_concerns_all_levels_is_raised(formula, options, message):
    data = genes().assign(gaps=[np.nan, *range(71)])
    with pytest.raises(InputError, match=message):
        foliax.fit_each(formula, data, **QUIET | options)


def test_a_slip_in_the_model_is_raised_before_the_levels_are_tried(monkeypatch):
    monkeypatch.setattr("foliax.regression.many._each.run_jobs", None)
    with pytest.raises(InputError, match="Unknown family"):
        foliax.fit_each("y ~ x", genes(), family="poison", **QUIET)


def test_ctrl_c_keeps_what_is_done():
    calls = iter([None, signal.SIGINT])

    def summarise(fit):
        if number := next(calls):
            signal.raise_signal(number)
        return fit.summary()

    with pytest.warns(UserWarning, match="Ctrl-C stopped the run after 1 of 3"):
        fits = foliax.fit_each("y ~ x", genes(), summarise=summarise, **QUIET)
    assert list(fits.status.status) == ["converged", "not run", "not run"]
    assert len(fits.table) == 3 and fits["g2"].converged


def test_workers_give_the_same_draws():
    data = genes(6)
    found = foliax.fit_each("y ~ x + (1 | t)", data, **QUIET | {"cores": 2})
    same(found.table, foliax.fit_each("y ~ x + (1 | t)", data, **QUIET).table)
    with pytest.raises(InputError, match="Pass cores=1"):
        lock, options = threading.Lock(), QUIET | {"cores": 2}
        foliax.fit_each("y ~ x", data, summarise=lambda fit: lock, **options)


@SLOW
def test_a_worker_that_dies_loses_only_its_own_job():
    def square(i):
        return os._exit(1) if i == 3 else i * i

    found = _jobs.run_jobs(square, int, 30, cores=2, progress=False)
    assert [each.value for each in found] == [
        None if i == 3 else i * i for i in range(30)
    ]
    assert "worker failed" in str(found[3].error)


SCRIPT = """
import os, signal, sys, time, numpy as np, foliax
print("once", flush=True)
def summarise(fit):
    if fit.data.index[0] == 100:
        time.sleep(0.5)
        os.killpg(0, signal.SIGINT)
    time.sleep(0.2)
    return {"process": os.getpid()}
data = {"g": np.arange(2000) // 20, "y": np.random.default_rng(0).normal(size=2000)}
fits = foliax.fit_each("y ~ 1", data, by="g", summarise=summarise, progress=False)
print(len(fits.table), (fits.table.process != os.getpid()).sum())
"""


@SLOW
@pytest.mark.skipif(os.name != "posix" or os.cpu_count() < 2, reason="needs workers")
def test_a_script_needs_no_guard_and_outlives_a_terminals_ctrl_c(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run(
        [sys.executable, script], capture_output=True, text=True, start_new_session=True
    )
    word, kept, in_workers = done.stdout.split()
    assert word == "once" and 0 < int(in_workers) < int(kept) < 100
    assert "Ctrl-C" in done.stderr and "Traceback" not in done.stderr
