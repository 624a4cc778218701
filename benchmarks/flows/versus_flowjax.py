"""Compare foliax's default flow with FlowJAX's four, on one table.

    python -m benchmarks.flows.versus_flowjax cancer
    python -m benchmarks.flows.versus_flowjax cancer coupling-spline --rate 5e-4

Each flow prints its fit and its times as a line of JSON. It has a fresh process, so its
training time includes building and compiling. Unless one flow is named, a last line
compares foliax with the FlowJAX flow that fits best.
"""

import argparse
import json
import subprocess
import sys
import time

import equinox as eqx
import jax
import numpy as np
from flowjax.bijections import RationalQuadraticSpline
from flowjax.distributions import Normal
from flowjax.flows import coupling_flow, masked_autoregressive_flow
from flowjax.train import fit_to_data

from benchmarks.flows.tables import TABLES, load
from benchmarks.flows.timing import seconds

PEERS = ["coupling", "coupling-spline", "autoregressive", "autoregressive-spline"]


def fit_peer(name, train, rate, seed):
    """FlowJAX's defaults, except that only early stopping ends the training."""
    build = coupling_flow if "coupling" in name else masked_autoregressive_flow
    spline = RationalQuadraticSpline(knots=8, interval=4) if "spline" in name else None
    build_key, fit_key = jax.random.split(jax.random.key(seed))
    base = Normal(jax.numpy.zeros(train.shape[1]))
    flow = build(build_key, base_dist=base, transformer=spline)
    return fit_to_data(
        fit_key, flow, train, learning_rate=rate, max_epochs=2000, show_progress=False
    )[0]


def compare(args):
    results = []
    for flow in ["foliax", *PEERS]:
        command = [sys.executable, "-m", __spec__.name, args.table, flow]
        command += [f"--{k}={getattr(args, k)}" for k in ("rate", "seed", "draws")]
        line = subprocess.check_output(command, text=True)
        print(line, end="", flush=True)
        results.append(json.loads(line))
    ours, *peers = results
    best = max(peers, key=lambda peer: np.nan_to_num(peer["held_out"], nan=-np.inf))
    print(
        f"Against {best['flow']}: {ours['held_out'] - best['held_out']:+.2f} nats, "
        f"{best['training_s'] / ours['training_s']:.1f} times as fast to train, and "
        f"{best['sampling_ms'] / ours['sampling_ms']:.1f} times as fast to sample."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("flow", nargs="?", choices=["foliax", *PEERS])
    parser.add_argument("--rate", type=float, default=2e-3, help="FlowJAX's only")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--draws", type=int, default=1000)
    args = parser.parse_args()
    if args.flow is None:
        compare(args)
    else:
        measure(args)


def measure(args):
    train, test = load(args.table)
    if args.flow == "foliax":
        from foliax import flows

    jax.block_until_ready(jax.numpy.zeros(()))  # start the backend
    start = time.perf_counter()
    if args.flow == "foliax":
        flow = flows.fit(train, seed=args.seed, progress=False)
    else:
        flow = fit_peer(args.flow, train, args.rate, args.seed)
    jax.block_until_ready(flow)
    result = vars(args) | {"training_s": round(time.perf_counter() - start, 2)}

    held_out = eqx.filter_jit(lambda flow, x: flow.log_prob(x).mean())(flow, test)
    result["held_out"] = round(float(held_out), 2)
    sample = eqx.filter_jit(lambda flow, key: flow.sample(key, (args.draws,)))
    sampling = seconds(sample, flow, jax.random.key(0), repeat=3)
    result["sampling_ms"] = round(1e3 * sampling, 2)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
