"""How a sweep of Orthogonal Gibbs grows with the number of parameters p.

    python -m benchmarks.thesis.growth 5 20 100

The target is a logistic regression on 500 simulated rows, in its posterior geometry,
with the Hamiltonian subsampler. Prints the processor time of one chain's sweep, in a
batch of four, and the mean acceptance.
"""

import sys
import time

import jax
import numpy as np

from foliax import geometry, samplers

ROWS, CHAINS, SECONDS = 500, 4, 0.7


def regression(dimension):
    random = np.random.default_rng(dimension)
    design = random.normal(size=(ROWS, dimension)) + 0.5 * random.normal(size=(ROWS, 1))
    odds = design @ random.normal(0, dimension**-0.5, dimension)
    family = geometry.GeneralizedLinear(geometry.Bernoulli(), design)
    successes = design.T @ (random.logistic(size=ROWS) < odds)
    return samplers.LogDensity(family + geometry.Quadratic(1.0, successes))


@jax.jit
def sweeps(kernel, positions, seed, count):
    def body(index, carry):
        state, total = carry
        keys = jax.random.split(jax.random.fold_in(jax.random.key(seed), index), CHAINS)
        state, info = jax.vmap(kernel.step)(keys, state)
        return state, total + info.acceptance.mean() / count

    start = jax.vmap(kernel.init)(positions), 0.0
    return jax.lax.fori_loop(0, count, body, start)[1]


def measure(target, approximation, block_size):
    method = samplers.Method("orthogonal_gibbs", None, None, "hamiltonian", block_size)
    kernel = jax.device_put(method.kernel(target, approximation))
    noise = np.random.default_rng(0).normal(size=(CHAINS, len(approximation.centre)))
    positions = approximation.centre + noise @ approximation.root.T
    sweeps(kernel, positions, 0, 0).block_until_ready()
    count = 1
    while True:
        start = time.process_time()
        acceptance = float(sweeps(kernel, positions, 0, count))
        if (seconds := time.process_time() - start) > SECONDS:
            return f"{1e3 * seconds / count / CHAINS:.3g} ms, {acceptance:.2f}"
        count = int(count * min(1.5 * SECONDS / seconds, 100)) + 1


def main(dimensions):
    jax.config.update("jax_enable_x64", True)
    for dimension in map(int, dimensions):
        target = regression(dimension)
        approximation = samplers.laplace(target, np.zeros(dimension))
        sizes = 1, dimension // 5, (dimension + 1) // 2
        cells = [measure(target, approximation, size) for size in sizes]
        print(f"| {dimension} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
