"""foliax's own elementary and special functions beside JAX's, compiled, in float64.

    taskset -c 0 python -m benchmarks.special

Each runs over a tile of rows that stays in the cache, as in a likelihood. A time is the
least of 30, in nanoseconds of the processor for one number.
"""

import time

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import special

from foliax import _elementary as elementary
from foliax.regression import _special as own

ROWS, REPEATS = 16_000, 20
PAIRS = {
    "exp": (elementary.exp, jnp.exp, -5, 5),
    "log1p": (elementary.log1p, jnp.log1p, -0.5, 1),
    "softplus": (own.softplus, jax.nn.softplus, -8, 8),
    "log Φ": (lambda x: own.normal_tails(x)[0], special.log_ndtr, -8, 8),
    "log Γ": (own.log_gamma, special.gammaln, 0.1, 50),
}


def nanoseconds(function, x):
    def step(total, shift):
        return total + function(x + shift), None

    run = jax.jit(lambda shifts: jax.lax.scan(step, 0 * x, shifts)[0])
    shifts, times = jnp.linspace(0, 1e-6, REPEATS), []
    for _ in range(30):
        start = time.process_time()
        run(shifts).block_until_ready()
        times.append(time.process_time() - start)
    return 1e9 * min(times) / (ROWS * REPEATS)


def main():
    jax.config.update("jax_enable_x64", True)
    for name, (*pair, low, high) in PAIRS.items():
        x = jnp.asarray(np.random.default_rng(0).uniform(low, high, ROWS))
        ours, theirs = (nanoseconds(function, x) for function in pair)
        print(f"| {name} | {ours:.2g} | {theirs:.2g} | {theirs / ours:.1f}× |")


if __name__ == "__main__":
    main()
