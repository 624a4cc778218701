"""Train one flow on one table, and print its fit and its times as a line of JSON.

    python -m benchmarks.flows.versus_flowjax cancer foliax
    python -m benchmarks.flows.versus_flowjax cancer coupling-spline --rate 2e-3

Each run is a fresh process, so training time includes building and compiling.
"""

import argparse
import json
import time

import equinox as eqx
import jax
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("flow", choices=["foliax", *PEERS])
    parser.add_argument("--rate", type=float, default=5e-4, help="FlowJAX's only")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--draws", type=int, default=1000, help="0 skips sampling")
    args = parser.parse_args()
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
    if args.draws:
        sample = eqx.filter_jit(lambda flow, key: flow.sample(key, (args.draws,)))
        sampling = seconds(sample, flow, jax.random.key(0), repeat=3)
        result["sampling_ms"] = round(1e3 * sampling, 2)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
