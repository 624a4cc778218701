"""What a fit promises: stopping, seeds, its trace and its summary."""

import os
import subprocess
import sys
import threading

import arviz_stats
import jax
import numpy as np
import pytest

import foliax
from foliax.inference import _progress, _run
from tests.regression.simulate import table

DATA = table("gaussian")


def fit(**options):
    return foliax.fit("y ~ kind", DATA, **{"seed": 0, "progress": False, **options})


def test_arviz_takes_the_trace_and_confirms_convergence():
    result = fit()
    theirs = arviz_stats.summary(result.trace, round_to="none")
    ours = result.summary()
    assert list(ours.index) == ["Intercept", "kind[b]", "kind[c]", "sigma"]
    assert list(theirs.index) == list(ours.index)
    for column in ("mean", "sd", "ess_bulk", "r_hat"):
        np.testing.assert_allclose(ours[column], theirs[column], rtol=1e-4)
    assert result.converged
    assert theirs.ess_tail.min() >= 1000 and theirs.r_hat.max() <= 1.01
    posterior = result.trace["posterior"]
    assert posterior["kind"].dims == ("chain", "draw", "kind_dim")
    assert {"compile_time", "warmup_time", "sampling_time"} <= posterior.attrs.keys()


def test_samples_in_float64_without_changing_the_callers_setting():
    draws = fit().trace["posterior"]["sigma"].values
    assert np.mean(draws == draws.astype(np.float32)) < 0.01
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize(("chains", "draws"), [(3, 7), (3, 1)])
def test_explicit_chains_and_draws_are_obeyed_and_judged(chains, draws):
    with pytest.warns(foliax.ConvergenceWarning, match="not converged") as caught:
        result = fit(chains=chains, draws=draws)
    assert caught[0].filename == __file__
    assert result.trace["posterior"]["sigma"].shape == (chains, draws)
    assert not result.converged
    assert result.describe().startswith("WARNING")
    assert repr(result.summary()).startswith("WARNING")


def test_a_spent_budget_keeps_its_draws_and_says_so(monkeypatch):
    monkeypatch.setattr(_run, "BUDGET_SWEEPS", 1)
    monkeypatch.setattr(_run, "MIN_BUDGET", 20)
    with pytest.warns(foliax.ConvergenceWarning):
        result = fit()
    assert not result.converged
    assert result.trace["posterior"].sizes["draw"] == 20


def test_sampling_goes_on_until_the_criteria_hold_and_thins_to_fit(monkeypatch):
    monkeypatch.setattr("foliax.inference._result.MIN_ESS", 60_000)
    monkeypatch.setattr(_run, "STORED_NUMBERS", 32 * 4 * 2500)
    monkeypatch.setattr(_run, "WATCHED", 1)
    result = fit()
    posterior = result.trace["posterior"]
    assert result.summary()[["ess_bulk", "ess_tail"]].min(axis=None) >= 60_000
    assert posterior.sizes["draw"] <= 2500 and posterior.attrs["thin"] > 1


def test_a_seed_fixes_the_draws_and_an_unseeded_fit_records_its_own():
    def sigma(result):
        return result.trace["posterior"]["sigma"].values

    unseeded = fit(seed=None)
    again = fit(seed=unseeded.trace["posterior"].attrs["seed"])
    np.testing.assert_array_equal(sigma(unseeded), sigma(again))
    assert not np.array_equal(sigma(fit(seed=1)), sigma(fit(seed=2)))
    assert len(np.unique(sigma(again)[:, -1])) == len(sigma(again))


CORES_SCRIPT = """
import hashlib, os, sys, warnings
del os.environ["XLA_FLAGS"]  # Compile as users do.
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:int(sys.argv[1])])
import numpy as np, foliax
from foliax.inference import _driver
if sys.argv[1] != "1":
    _driver.cores = lambda: 64
warnings.simplefilter("ignore")
random = np.random.default_rng(0)
data = {f"x{i}": random.normal(size=3000) for i in range(20)}
g = np.arange(3000) // 6
data |= {"y": random.logistic(size=3000) < random.normal(0, 1.5, 500)[g], "g": g}
for terms, method in ("1", "auto"), ("1 + x0", "conjugate_directions"):
    model = foliax.Model(f"y ~ . + ({terms} | g)", data, family="bernoulli")
    draws = model.fit(draws=5, method=method, seed=0, progress=False).trace["posterior"]
    print(draws.sampler, hashlib.md5(draws["1|g"].values.tobytes()).hexdigest())
"""


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_draws_do_not_depend_on_the_number_of_cores():
    one, many = (
        subprocess.check_output([sys.executable, "-c", CORES_SCRIPT, cores], text=True)
        for cores in ("1", "64")
    )
    assert "Hamiltonian" in one and "the pick of" in one
    assert one == many


def test_a_second_fit_of_the_same_shape_compiles_nothing():
    fit()
    events = []

    def listen(event, seconds, **details):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    foliax.fit("y ~ kind", table("gaussian", seed=1), seed=1, progress=False)
    seen = list(events)
    jax.jit(lambda x: x + 1)(1)
    jax.monitoring.unregister_event_duration_listener(listen)
    assert [any("backend_compile" in e for e in each) for each in (seen, events)] == [
        False,
        True,
    ]


def test_progress_goes_to_standard_error(capsys):
    fit(progress=True)
    printed = capsys.readouterr()
    assert "Sampling" in printed.err and not printed.out


def test_the_bar_is_redrawn_during_a_step_that_counts_nothing(monkeypatch):
    monkeypatch.setattr(_progress, "TICK", 0.001)
    progress, redrawn = _progress.Progress(True), threading.Event()
    progress._bar.refresh = redrawn.set
    assert redrawn.wait(60)
    progress.close()
    assert not progress._clock.is_alive()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"draws": 0}, "draws must"),
        ({"chains": 2.5}, "chains must"),
        ({"seed": -1}, "seed must"),
        ({"draws": 10**9}, r"about [\d,.]+ GB of memory.*fewer draws"),
        ({"method": "gibs"}, "Did you mean 'gibbs'"),
    ],
)
def test_bad_settings(options, said):
    with pytest.raises(foliax.InputError, match=said):
        fit(**options)
