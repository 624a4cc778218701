"""Chains and flows over several devices and real processes, all on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest

import foliax
from foliax import _devices
from tests.inference import member
from tests.inference.stopped import DATA, draws_of, fit
from tests.regression.compare import assert_moments, moments
from tests.shared import SLOW

pytestmark = pytest.mark.filterwarnings("ignore:The draws have not converged")


def start(*arguments, devices=1):
    command = [sys.executable, "-m", member.__name__, *map(str, arguments)]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)}
    environment |= {"JAX_PLATFORMS": "cpu"}
    return subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)


def finish(process, timeout=600):
    with process:
        try:
            return process.communicate(timeout=timeout)[1]
        finally:
            process.kill()


def test_three_devices_give_the_posterior_of_one_and_resume_its_run(tmp_path):
    fit(draws=100, checkpoint=tmp_path / "run")
    said = finish(process := start(tmp_path, devices=3))
    assert process.returncode == 0, said
    alone, split = draws_of(fit()), np.load(tmp_path / "chains.npy")
    for parameter in range(alone.shape[2]):
        assert_moments(split[..., parameter], moments(alone[..., parameter]))
    assert len(np.unique(split[:, -1, 0])) == len(split)
    np.testing.assert_array_equal(np.load(tmp_path / "resumed.npy"), alone[:, :300])


@SLOW
def test_three_devices_train_the_flow_of_one(tmp_path):
    said = finish(process := start(tmp_path, "flow", devices=3))
    assert process.returncode == 0, said
    np.testing.assert_allclose(np.load(tmp_path / "flow.npy"), member.train(), 1e-3)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Gloo")
def test_two_processes_give_the_draws_of_one_and_fail_together(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    first, second = (start(tmp_path, port, process) for process in range(2))
    try:
        last_words = finish(second)
    finally:
        said = finish(first, timeout=3 * member.TIMEOUT)
    assert second.returncode == -signal.SIGKILL, last_words
    assert first.returncode != 0
    assert "ClusterError: Another process of this job has stopped" in said

    for process in range(2):
        found = json.loads((tmp_path / f"found-{process}").read_text())
        assert {ip.removeprefix("::ffff:") for ip in found["addresses"]} == {
            "127.0.0.1"
        }
        assert "not doing the same job" in found["refusals"][0]
        assert "not a checkpoint" in found["refusals"][1]
        assert found["interrupted"] == 100
        draws = np.load(tmp_path / f"draws-{process}.npy")
        np.testing.assert_array_equal(draws, draws_of(fit(seed=found["seed"])))
    resumed = fit(seed=None, draws=2000, checkpoint=tmp_path / "run")
    whole = fit(seed=found["seed"], draws=2000)
    np.testing.assert_array_equal(draws_of(resumed), draws_of(whole))
    if os.environ.get("FOLIAX_SLOW"):
        flows = [np.load(tmp_path / f"flow-{process}.npy") for process in range(2)]
        np.testing.assert_array_equal(*flows)
        np.testing.assert_allclose(flows[0], member.train(), 1e-3)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("127.0.0.1", 2, 0), "host:port"),
        (("127.0.0.1:7000", 2, 2), "from 0 to 1"),
        (("127.0.0.1:7000", 2, "1"), "process must be a whole number"),
        (("127.0.0.1:7000", 2, 0, 2.5), "timeout must be a whole number"),
    ],
)
def test_a_cluster_is_checked_before_it_is_joined(arguments, said):
    with pytest.raises(foliax.InputError, match=said):
        foliax.join_cluster(*arguments)


def test_a_port_in_use_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        coordinator = f"127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(foliax.InputError, match=f"cannot listen on {coordinator}"):
            foliax.join_cluster(coordinator, 2, 0)


def test_a_process_lost_while_rows_are_pooled_is_a_cluster_error(monkeypatch):
    def lost(message):
        raise ValueError("Gloo all-gather failed: Connection closed by peer")

    monkeypatch.setattr(_devices.jax, "process_count", lambda: 2)
    monkeypatch.setattr(_devices, "_gather", lost)
    with pytest.raises(foliax.ClusterError):
        foliax.Model("y ~ x", DATA, split="rows")
