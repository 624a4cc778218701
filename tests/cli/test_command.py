import os
import re
import signal
import subprocess
import sys
from importlib.metadata import version

import pytest

import foliax
from foliax.cli._app import split_priors
from foliax.cli._console import ADVICE
from foliax.cli._demo import FORMULA, TRUTH, simulate
from foliax.errors import Advice
from tests.regression.analysis.made_up import made_up

COMMAND = [sys.executable, "-m", "foliax"]


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "trial.csv"
    simulate(0).to_csv(path, index=False)
    return path


def test_the_demo_recovers_the_true_values(run):
    status, out, _ = run("demo", "--no-progress", "--no-cache")
    assert status == 0
    rows = [line.split() for line in out.splitlines()[-len(TRUTH) :]]
    assert {name: float(true) for name, true, _, _ in rows} == TRUTH
    for _, true, mean, sd in rows:
        assert abs(float(mean) - float(true)) < 3.5 * float(sd) < 1.5


def test_a_fit_that_does_not_converge_prints_its_summary_with_status_3(run, file):
    options = (
        "--family bernoulli --chains 2 --draws 10 --seed 5 --no-progress --no-cache"
    )
    status, out, err = run("fit", FORMULA, file, *options.split())
    assert status == 3
    assert out.startswith("WARNING")
    assert "2 chains of 10" in out
    assert re.search(r"^clinic\[south\] +-?\d", out, re.MULTILINE)
    assert "did not converge" in err


def test_every_option_reaches_the_model(run, file, monkeypatch):
    seen = {}

    class Recorder:
        converged, interrupted = True, False

        def __init__(self, formula, data, **options):
            assert options["split"] == "rows"  # It pools the processes' rows.
            seen.update(options)

        def fit(self, **options):
            seen.update(options)
            return self

        def describe(self, **options):
            seen.update(options)
            return "the summary"

    monkeypatch.setattr(foliax, "Model", Recorder)
    monkeypatch.setattr(foliax, "use_compile_cache", lambda: seen.update(cache=True))
    options = (
        "--family binomial --link probit --prior dose=Flat() --weights age --missing "
        "drop --no-center-predictors --chains 3 --draws 7 --method m --seed 9 --levels "
        f"--split rows --checkpoint {file}.run --prob 0.8"
    )
    assert run("fit", FORMULA, file, *options.split()) == (0, "the summary\n", "")
    assert seen == {
        "family": "binomial",
        "link": "probit",
        "rescor": False,
        "priors": {"dose": "Flat()"},
        "weights": "age",
        "missing": "drop",
        "center_predictors": False,
        "chains": 3,
        "draws": 7,
        "method": "m",
        "seed": 9,
        "progress": True,
        "checkpoint": file.with_name("trial.csv.run"),
        "split": "rows",
        "adjacency": None,
        "matrices": {},
        "levels": True,
        "prob": 0.8,
        "short": True,
        "cache": True,
    }


def test_the_options_for_files_reach_the_reader(run, tmp_path):
    (path := tmp_path / "a.txt").write_text("old#file\n1,5#2\n-9#3\n2,5#5\n4#x\n3#1\n")
    options = "--separator # --decimal , --skip-rows 1 --no-header --na -9 --na x"
    arguments = "fit", "V1 ~ V2", path, "--show-priors", "--missing=drop"
    status, out, _ = run(*arguments, *options.split())
    assert status == 0
    assert "Dropped 2 of 5 rows" in out


def test_a_cache_that_cannot_be_made_does_not_stop_the_fit(run, file, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: file / name)
    fit = made_up("y ~ x")
    monkeypatch.setattr(foliax.Model, "fit", lambda *_, **__: fit)
    _, out, err = run("fit", "dose ~ age", file)
    assert "Intercept" in out
    assert "Note: Compiled code is not kept" in err and "Error" not in err


def test_show_priors_stops_before_sampling(run, file, monkeypatch):
    monkeypatch.delattr(foliax.Model, "fit")
    prior = "dose = Normal(0, 0.125)"
    status, out, _ = run("fit", "age ~ dose", file, "--show-priors", "--prior", prior)
    assert status == 0
    assert re.search(r"dose +~ Normal\(.*0\.125\)", out)


def test_both_sides_of_a_prior_may_hold_an_equals_sign():
    settings = [
        "bs(x, df=4)=Normal(mu=0, sigma=1)",
        "I(a == 'b') = Flat",
        "`a b`=Flat()",
    ]
    assert split_priors(settings) == {
        "bs(x, df=4)": "Normal(mu=0, sigma=1)",
        "I(a == 'b')": "Flat",
        "a b": "Flat()",
    }


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("age ~ doze", [], "Did you mean 'dose'"),
        ("age ~", [], "Cannot read the formula"),
        ("age ~ dose", ["--family", "poison"], "Did you mean 'poisson'"),
        ("age ~ dose", ["--prior", "dose=Normall(0, 1)"], "Did you mean 'Normal'"),
        ("age ~ dose", ["--prior", "Normal(0, 1)"], "x=Normal(0, 1)"),
        ("age ~ dose", ["--prior", "dose=Flat"] * 2, "twice"),
        ("age ~ dose", ["--weights", "aeg"], "Did you mean 'age'"),
        ("dose ~ age", ["--family", "poisson"], "in row 2"),
        ("age ~ clinic", ["--na", "east"], "--missing drop"),
        ("age ~ 0 + Intercept", [], "give --no-center-predictors instead"),
    ],
)
def test_bad_input_is_one_message_with_status_2(formula, options, message, run, file):
    status, out, err = run("fit", formula, file, *options)
    assert (status, out) == (2, "")
    assert err.startswith("Error: ")
    assert err.count("\n") == 1
    assert message in err


def test_the_command_has_words_for_all_advice():
    assert set(ADVICE) == set(Advice)


def test_a_users_text_is_not_reworded(run, file):
    assert 'missing="drop"' in run("fit", 'age ~ `missing="drop"`', file)[2]


def test_a_path_that_is_no_file(run, tmp_path):
    for path in (tmp_path, tmp_path / "absent.csv"):
        status, _, err = run("fit", "y ~ x", path)
        assert status == 2
        assert f"Cannot read {path}" in err


def test_control_characters_from_a_file_are_spelt_out(run, tmp_path):
    (tmp_path / "a.csv").write_text("y,g\n1,a\n2,b\x1b[31m\n4,a\n")
    _, out, _ = run("fit", "y ~ g", tmp_path / "a.csv", "--show-priors")
    assert "\x1b" not in out
    assert r"g[b\x1b[31m]" in out


def test_version(run):
    assert run("--version") == (0, f"foliax {version('foliax')}\n", "")


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "foliax", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "--family" in done.stdout
    assert "typer" in imported
    assert not imported & {"jax", "pandas", "numpy", "pyarrow"}


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*COMMAND, "--version"], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert done.stderr == b""


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_ctrl_c_is_quiet(tmp_path):
    os.mkfifo(pipe := tmp_path / "slow.csv")
    code = "from foliax.cli import main; main()"
    process = subprocess.Popen(
        [sys.executable, "-c", code, "fit", "y ~ x", pipe],
        stderr=subprocess.PIPE,
    )
    with pipe.open("w"):  # returns once the command has started to read
        process.send_signal(signal.SIGINT)
    _, err = process.communicate(timeout=30)
    assert (process.returncode, err.strip()) == (130, b"")
