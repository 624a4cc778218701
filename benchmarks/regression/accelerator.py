"""Time to answer on JAX's default device, such as a GPU, beside NumPyro on the same.

    python -m benchmarks.regression.accelerator                   # all three
    python -m benchmarks.regression.accelerator million --chains 4
    python -m benchmarks.regression.accelerator --share 0.002     # a toy size

Each sampler has a process and the device to itself, and runs in float64 until every
parameter has ESS ≥ 1,000. Compiling and warm-up are on the clock. NumPyro runs all its
chains as one vector, for `each` those of all genes, and the quickest of its forms is
reported. Its design matrix and diagnostics are off the clock, and foliax's are on it.
`fit_each` keeps to the CPU's cores, whatever the device. The last column is the largest
gap between posterior means, in Monte Carlo standard errors.
"""

import argparse
import copy
import json
import subprocess
import sys
import time

import jax
import numpy as np
import pandas as pd
from numpyro.infer import NUTS

import foliax
from benchmarks.regression import large
from benchmarks.regression.each import counts
from benchmarks.regression.problems import core
from benchmarks.regression.rate import clean_environment, disagreement
from benchmarks.regression.samplers import measure
from foliax.priors import Gamma, Normal
from tests.regression.twin import Twin

ESS, WARMUP, ROUND = 1000, 500, 50
ARRAYS = "matrix", "y", "trials", "offset", "weights", "scales"
"""Of a `Twin`. As constants, XLA would spend minutes on a million rows of them."""


def million(share):
    formula, data = large.simulate(round(10**6 * share))
    return {"formula": formula, "data": data, "family": "bernoulli"}


def insteval(share):
    problem = core.insteval()
    return problem | {"data": problem["data"].sample(frac=share, random_state=0)}


def each(share):
    """With one set of priors, so that NumPyro has one model for all genes."""
    random, genes = np.random.default_rng(0), range(max(round(2000 * share), 2))
    parts = (pd.DataFrame(counts(random)).assign(gene=i) for i in genes)
    priors = {"Intercept": Normal(3, 3), "coefficients": Normal(0, 2.5)}
    return {
        "formula": "y ~ arm + x",
        "data": pd.concat(parts, ignore_index=True),
        "family": "negativebinomial",
        "priors": priors | {"alpha": Gamma(2, 0.2)},
    }


CASES = {
    "million": (million, ["dense"]),
    "insteval": (insteval, ["diagonal", "centred"]),
    "each": (each, ["dense"]),
}


def run_foliax(problem):
    options, start = {"seed": 0, "progress": False}, time.perf_counter()
    if "gene" in problem["data"]:
        table = foliax.fit_each(**problem, by="gene", **options).table
    else:
        table = pd.concat({0: foliax.fit(**problem, **options).summary()})
    seconds = time.perf_counter() - start
    rows = zip(table.index, table[["mean", "sd", "ess_bulk"]].to_numpy(), strict=True)
    moments = {f"{gene} {name}": row.tolist() for (gene, name), row in rows}
    least = table[["ess_bulk", "ess_tail"]].min(axis=None)
    return {"seconds": seconds, "reached": bool(least >= ESS), "moments": moments}


def run_numpyro(problem, form, chains, limit):
    data, centred = problem["data"], form == "centred"
    tables = [rows for _, rows in data.groupby("gene")] if "gene" in data else [data]
    twins = [Twin(**problem | {"data": rows}, centred=centred) for rows in tables]
    arrays = [{name: getattr(twin, name) for name in ARRAYS} for twin in twins]
    arrays = jax.tree.map(lambda *each: np.stack(each), *arrays)

    def model(own):
        vars(twin := copy.copy(twins[0])).update(own)
        twin()

    def kernel_at(key, own):
        """A kernel can step only after its `init`."""
        kernel = NUTS(model, dense_mass=form == "dense")
        return kernel, kernel.init(key, WARMUP, None, (own,), {})

    def advance(state, own):
        kernel = kernel_at(state.rng_key, own)[0]

        def step(state, _):
            return (state := kernel.sample(state, (own,), {})), state.z

        state, draws = jax.lax.scan(step, state, length=ROUND)
        return state, jax.vmap(kernel.postprocess_fn((own,), {}))(draws)

    def for_all(function):
        return jax.jit(jax.vmap(jax.vmap(function, (0, None))))

    start, advance, parts = time.perf_counter(), for_all(advance), []
    keys = jax.random.split(jax.random.PRNGKey(0), (len(twins), chains))
    arrays = jax.device_put(arrays)
    state = for_all(lambda *given: kernel_at(*given)[1])(keys, arrays)
    state = jax.device_get(state)  # Its weak types would have `advance` compiled twice.
    seconds, rounds, check = time.perf_counter() - start, 0, ESS / chains / ROUND
    while seconds < limit:
        start = time.perf_counter()
        state, part = jax.block_until_ready(advance(state, arrays))
        seconds, rounds = seconds + time.perf_counter() - start, rounds + 1
        parts += [jax.device_get(part)] * (rounds > WARMUP // ROUND)
        if len(parts) >= check:
            found, check = measure(named(twins, parts), 1, 0), 1.1 * len(parts)
            if found["rate"] >= ESS:
                return found | {"seconds": seconds, "reached": True}
    return {"seconds": seconds, "reached": False}


def named(twins, parts):
    draws = jax.tree.map(lambda *each: np.concatenate(each, 2), *parts)
    return {
        f"{gene} {name}": values
        for gene, twin in enumerate(twins)
        for name, values in twin.named({k: a[gene] for k, a in draws.items()}).items()
    }


def run_alone(case, sampler, options):
    problem = CASES[case][0](options.share)
    if sampler == "foliax":
        found = run_foliax(problem)
    else:
        jax.config.update("jax_enable_x64", True)
        found = run_numpyro(problem, sampler, options.chains, options.limit)
    return found | {
        "device": jax.devices()[0].device_kind,
        "rows": len(problem["data"]),
    }


def compare(case, options):
    def run(sampler):
        given = (f"--{k}={getattr(options, k)}" for k in ("share", "chains", "limit"))
        command = sys.executable, "-W", "ignore", "-m", __spec__.name, case, *given
        environment = clean_environment()
        environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        output = subprocess.check_output([*command, "--only", sampler], env=environment)
        return json.loads(output.splitlines()[-1]) | {"form": sampler}

    def timed(found):
        return "over " * (not found["reached"]) + f"{found['seconds']:.1f} s"

    ours = run("foliax")
    theirs = min(map(run, CASES[case][1]), key=lambda each: each["seconds"])
    both = ours["reached"] and theirs["reached"]
    cells = [
        f"{case}, {ours['rows']:,} rows",
        ours["device"],
        timed(ours),
        f"{timed(theirs)}, {theirs['form']}",
        f"{theirs['seconds'] / ours['seconds']:.2f}×" if both else "",
        f"{disagreement(ours, theirs):.1f}" if both else "",
    ]
    print("| " + " | ".join(cells) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", choices=CASES)
    parser.add_argument("--share", type=float, default=1, help="of the rows or genes")
    parser.add_argument("--chains", type=int, default=8, help="NumPyro's")
    parser.add_argument("--limit", type=float, default=600, help="NumPyro's, in s")
    parser.add_argument("--only", help="run foliax or one form here, and print JSON")
    options = parser.parse_args()
    if not options.only:
        print(
            "| Problem | Device | foliax | NumPyro | Ratio | Gap |",
            "---|" * 6,
            sep="\n|",
        )
    for case in options.cases or CASES:
        if options.only:
            print(json.dumps(run_alone(case, options.only, options)))
        else:
            compare(case, options)


if __name__ == "__main__":
    main()
