"""Where a sweep's time goes, beside what this machine could do at best.

    python -m benchmarks.regression.passes             # or problems by name
    python -m benchmarks.regression.passes --limits    # only the machine's

Times are those of one core, for one chain of a batch. A pass's limit is its
multiply-adds at the speed of a large matrix product, plus an exponential a row (a
hyperbolic tangent for a force) and a load for each group effect, each timed alone.
"""

import argparse
import os
import re
import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import foliax
from benchmarks.regression.problems import PROBLEMS, SUITES, problems_named
from foliax._elementary import exp
from tests.regression.simulate import problem_of

ONE_THREAD = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}


def nanoseconds(function, start, *given):
    """Of one call in a compiled loop, as the sampler would make it."""

    @partial(jax.jit, compiler_options=ONE_THREAD)
    def loop(count, start, *given):
        return jax.lax.fori_loop(0, count, lambda _, x: function(x, *given), start)

    def seconds(count):
        began = time.process_time()
        jax.block_until_ready(loop(count, start, *given))
        return time.process_time() - began

    seconds(1)
    count = int(np.clip(0.3 / seconds(10), 1, 1e4))
    return 1e9 * min(seconds(count) for _ in range(5)) / count


def limits(dtype, curve):
    """The nanoseconds of a multiply-add, of `curve`, and of a gathered number."""
    random, size = np.random.default_rng(0), 256
    turn = jnp.asarray(np.linalg.qr(random.normal(size=(size, size))).Q, dtype)
    numbers, index = turn.reshape(-1, 16)[:512], random.permutation(512)
    return np.array(
        [
            nanoseconds(jnp.matmul, turn, turn) / size**3,
            nanoseconds(lambda x: curve(-x), numbers) / numbers.size,
            nanoseconds(lambda x, index: x[index], numbers, index) / numbers.size,
        ]
    )


def density(position, target):
    return position + 1e-12 * target.evaluate_batch(position)[0]


def force(position, target):
    return position + 1e-12 * target.force_batch(position)


def passes(plan):
    """Densities and forces in a sweep, from the description of its plan."""
    blocks, steps = (
        re.search(rf"(\d+) {word}", plan) for word in ("blocks", "leapfrog")
    )
    return f"{blocks[1] if blocks else 1} + {steps[1] if steps else 0}"


def profile(name, double, single):
    model = foliax.Model(**PROBLEMS[name]())
    fit = model.fit(seed=0, method="conjugate_directions", progress=False)
    posterior = fit.trace["posterior"]
    if (seconds := posterior.attrs["sampling_time"]) < 1:
        draws = int(posterior.sizes["draw"] / seconds)
        fit = model.fit(
            seed=0, draws=draws, method="conjugate_directions", progress=False
        )
    posterior, summary = fit.trace["posterior"], fit.summary(levels=True)
    chains, attributes = posterior.sizes["chain"], posterior.attrs
    sweeps = chains * posterior.sizes["draw"] * attributes["thin"]
    ess = summary[["ess_bulk", "ess_tail"]].min(axis=None)

    problem = problem_of(model)
    tiles = problem.target.likelihoods[0].tiles
    rows, (part,) = np.count_nonzero(tiles.weight), tiles.parts
    counts = np.array([part.directions.shape[-1], 1, len(part.indices)])
    start = np.random.default_rng(0).normal(size=(problem.dimension, chains // 2))
    each = [
        nanoseconds(one, start, problem.target) / (rows * start.shape[1])
        for one in (density, force)
    ]
    cells = [
        name,
        f"{rows:,} × {problem.dimension:,}",
        f"{each[0]:.1f} ({counts @ double:.1f})",
        f"{each[1]:.1f} ({counts * [2, 1, 2] @ single:.1f})",
        passes(attributes["sampler"]),
        f"{1e9 * attributes['sampling_time'] / (sweeps * rows):.1f}",
        f"{ess / sweeps:.2f}",
    ]
    print("| " + " | ".join(cells) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=[*SUITES, *PROBLEMS])
    parser.add_argument("--limits", action="store_true")
    options = parser.parse_args()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    jax.config.update("jax_enable_x64", True)
    double, single = limits(float, exp), limits(np.float32, jnp.tanh)
    if options.limits:
        for name, found in (("float64", double), ("float32", single)):
            print(f"| {name} | " + " | ".join(f"{each:.2g}" for each in found) + " |")
        return
    for name in problems_named(options.names or ["glm", "multilevel"]):
        profile(name, double, single)


if __name__ == "__main__":
    main()
