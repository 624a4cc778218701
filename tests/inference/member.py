"""One process of a split job. It leaves what it finds in FOLDER.

python -m tests.inference.member FOLDER [flow | PORT PROCESS]
"""

import json
import os
import signal
import sys
import warnings
from pathlib import Path

import jax
import numpy as np
import psutil

import foliax
from foliax.inference import _store
from tests.inference.stopped import DATA, PIECE, draws_of, fit

TIMEOUT = 20


def train(**options):
    """A small flow's log densities, after a few steps."""
    x = np.random.default_rng(0).gamma(3, size=(600, 2))
    design = {"blocks": 1, "components": 1, "width": 8, "latent_dim": 2}
    flow = foliax.flows.fit(x, max_steps=30, batch_size=60, **design, **options)
    return np.asarray(flow.log_prob(x))


def after_pieces(count, action):
    take = _store.Store._take

    def counting(store, end):
        nonlocal count
        take(store, end)
        if not (count := count - 1):
            action(store)

    _store.Store._take = counting


def on_devices(folder):
    homes = set()
    after_pieces(
        1,
        lambda store: homes.update(
            s.draw.device for s in store._chains._states.values()
        ),
    )
    np.save(folder / "chains", draws_of(fit(split="chains")))
    assert homes == set(jax.devices())
    resumed = fit(draws=300, split="chains", checkpoint=folder / "run")
    np.save(folder / "resumed", draws_of(resumed))


def in_cluster(folder, port, process):
    foliax.join_cluster(f"127.0.0.1:{port}", 2, process, TIMEOUT)
    _store.PIECE_NUMBERS = PIECE
    found = {"refusals": []}
    options = {"split": "chains", "checkpoint": folder / "run"}
    for wrong in ({"data": DATA[process:]}, {"checkpoint": __file__}):
        try:
            fit(**options | wrong)
        except foliax.InputError as error:
            found["refusals"].append(str(error))

    if process:
        after_pieces(2, lambda _: signal.raise_signal(signal.SIGINT))
    found["interrupted"] = draws_of(fit(seed=None, **options)).shape[1]
    result = fit(seed=None, **options)
    found["seed"] = result.trace["posterior"].attrs["seed"]
    np.save(folder / f"draws-{process}", draws_of(result))
    if os.environ.get("FOLIAX_SLOW"):
        flow = train(split="rows", checkpoint=folder / "flow.npz")
        np.save(folder / f"flow-{process}", flow)
    sockets = psutil.Process().net_connections()
    found["addresses"] = [each.laddr.ip for each in sockets]
    (folder / f"found-{process}").write_text(json.dumps(found))

    if process:
        after_pieces(3, lambda _: os.kill(os.getpid(), signal.SIGKILL))
    fit(seed=None, draws=10**4, **options)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder, *others = sys.argv[1:]
    if others == ["flow"]:
        np.save(Path(folder) / "flow", train(split="rows"))
    elif others:
        in_cluster(Path(folder), *map(int, others))
    else:
        on_devices(Path(folder))
