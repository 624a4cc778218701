"""Rows across devices, processes and hosts. `shares.py` holds most of the checks."""

import secrets
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import foliax
from tests.regression.simulate import table
from tests.shared import SLOW

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Gloo")
ADDRESSES = "10.213.0.1", "10.213.0.2"


def run_together(commands):
    with ExitStack() as stack:
        workers = []
        for command in commands:
            own = subprocess.Popen(
                list(map(str, command)), cwd=Path(__file__).parents[2]
            )
            workers.append(stack.enter_context(own))
            stack.callback(own.kill)
        assert [worker.wait(900) for worker in workers] == [0] * len(workers)


def run_shares(job, folder, processes=2):
    """On this host. Each process has two devices."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        coordinator = f"127.0.0.1:{free.getsockname()[1]}"
    command = sys.executable, "-m", "tests.regression.shares", job, coordinator
    run_together(
        [*command, processes, i, folder / f"{i}.csv"] for i in range(processes)
    )


def assert_same_posterior(found, whole):
    right = whole.summary()
    assert list(found.index) == list(right.index)
    error = right.sd * np.sqrt(1 / found.ess_bulk + 1 / right.ess_bulk)
    assert (abs(found["mean"] - right["mean"]) < 4 * error).all()
    assert (abs(found.sd - right.sd) < 4 * error).all()


@pytest.fixture
def hosts():
    """What runs a command in each of two network namespaces. They reach each other and
    nothing else, and the host's name stands for no address of either."""

    def ip(*words):
        subprocess.run(["ip", *words], check=True, capture_output=True, text=True)

    if not shutil.which("ip"):
        pytest.skip("needs the ip command, from iproute2")
    names = [f"foliax-{secrets.token_hex(4)}" for _ in ADDRESSES]
    with ExitStack() as stack:
        try:
            for name in names:
                ip("netns", "add", name)
                stack.callback(ip, "netns", "delete", name)  # The wire goes with it.
            pair = "type", "veth", "peer", "name", "wire", "netns", names[1]
            ip("-n", names[0], "link", "add", "name", "wire", *pair)
        except subprocess.CalledProcessError as error:
            pytest.skip(f"needs root, to make network namespaces: {error.stderr}")
        for name, address in zip(names, ADDRESSES, strict=True):
            ip("-n", name, "address", "add", f"{address}/30", "dev", "wire")
            for link in ("wire", "lo"):
                ip("-n", name, "link", "set", link, "up")
        yield [["ip", "netns", "exec", name] for name in names]


@pytest.mark.parametrize(
    "job", ["quick", *(pytest.param(e, marks=SLOW) for e in ("kinds", "densities"))]
)
def test_two_processes_have_the_model_of_one(job, tmp_path):
    run_shares(job, tmp_path)


@SLOW
@pytest.mark.parametrize("processes", [1, 2])
def test_devices_and_processes_give_the_posterior_of_one(processes, tmp_path):
    run_shares("fit", tmp_path, processes)
    assert len({path.read_text() for path in tmp_path.glob("*.csv")}) == 1
    whole = foliax.fit("y ~ x + kind", table("bernoulli"), family="bernoulli", seed=0)
    assert_same_posterior(pd.read_csv(tmp_path / "0.csv", index_col=0), whole)


@SLOW
def test_so_does_the_command_on_two_hosts(hosts, tmp_path):
    data, formula = table("cox"), "Surv(y, trials > 2) ~ x + strata(kind) + (1 | few)"
    options = "--family cox --seed 1 --split rows --processes 2"
    options += f" --coordinator {ADDRESSES[0]}:7000"

    def command(i, rows):
        rows.to_csv(path := tmp_path / f"{i}.csv", index=False)
        own = "--process", i, "--output", path.with_suffix(".nc")
        fit = sys.executable, "-m", "foliax", "fit", formula, path
        return *hosts[i], *fit, *options.split(), *own

    run_together([command(0, data[:14]), command(1, data[14:])])
    assert not (tmp_path / "1.nc").exists()
    found = foliax.load(tmp_path / "0.nc")
    assert found.converged
    whole = foliax.fit(formula, data, family="cox", seed=0)
    assert_same_posterior(found.summary(), whole)
