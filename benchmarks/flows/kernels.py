"""Time the Gaussian integral and the mixture inverse against the obvious methods.

python -m benchmarks.flows.kernels integral
python -m benchmarks.flows.kernels inverse
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.flows.timing import seconds
from foliax.flows._mixture import Mixture, bracket, invert, transform
from foliax.subspace import log_gaussian_integral

# Rows, columns and points.
SIZES = {
    "integral": [
        (2, 1, 4096),
        (4, 2, 4096),
        (8, 4, 4096),
        (16, 4, 4096),
        (64, 4, 1024),
    ],
    "integral-large": [
        (16, 8, 1024),
        (32, 16, 256),
        (50, 25, 256),
        (64, 32, 256),
        (128, 64, 64),
        (512, 256, 32),
    ],
}


def by_inverse(x, matrix, variance):
    def one(x, variance):
        j, h = matrix.T @ (matrix / variance[:, None]), matrix.T @ (x / variance)
        quadratic = x @ (x / variance) - h @ jnp.linalg.inv(j) @ h
        log_dets = jnp.log(variance).sum() + jnp.linalg.slogdet(j)[1]
        return -(quadratic + log_dets + (len(x) - len(h)) * np.log(2 * np.pi)) / 2

    return jax.vmap(one)(x, variance).sum()


def by_foliax(x, matrix, variance):
    return log_gaussian_integral(x, matrix, variance=variance).sum()


def time_integral(sizes):
    rng = np.random.default_rng(0)
    for n, m, count in sizes:
        args = rng.normal(size=(count, n)), rng.normal(size=(n, m))
        args = jax.device_put((*args, rng.uniform(0.5, 2, (count, n))))
        pair = [
            jax.jit(jax.value_and_grad(f, (0, 1, 2))) for f in (by_inverse, by_foliax)
        ]
        np.testing.assert_allclose(*(f(*args)[0] for f in pair), rtol=1e-3)
        rounds = [[seconds(f, *args, repeat=2) for f in pair] for _ in range(5)]
        slow, fast = 1e3 * np.min(rounds, 0)
        print(f"| {n} | {m} | {count} | {slow:.2f} | {fast:.2f} | {slow / fast:.1f} |")


@jax.jit
def bisect(mixture, y, steps):
    def halve(_, ends):
        middle = (ends[0] + ends[1]) / 2
        up = transform(mixture, middle)[0] < y
        return jnp.where(up, middle, ends[0]), jnp.where(up, ends[1], middle)

    return sum(jax.lax.fori_loop(0, steps, halve, bracket(mixture, y))) / 2


@jax.jit
def worst_error(mixture, y, x):
    return abs(transform(mixture, x)[0] - y).max()


def time_inverse(count=16384):
    """Bisection stops as soon as its worst error is within twice foliax's."""
    rng, solve = np.random.default_rng(0), jax.jit(invert)
    for components in (8, 32):
        for spread in (0.5, 1):
            a, b, c = rng.normal(size=(3, components, count))
            mixture = Mixture(np.exp(a), 2 * spread * b, np.exp(spread * c))
            args = jax.device_put((mixture, rng.logistic(size=count)))
            error = worst_error(*args, solve(*args))
            steps = 16
            while steps < 60 and worst_error(*args, bisect(*args, steps)) > 2 * error:
                steps += 1
            slow, fast = (
                1e3 * seconds(bisect, *args, steps),
                1e3 * seconds(solve, *args),
            )
            print(
                f"| {components} | {spread} | {error:.0e} | {steps} "
                f"| {slow:.1f} | {fast:.1f} | {slow / fast:.1f} |"
            )


if __name__ == "__main__":
    if sys.argv[1] == "inverse":
        time_inverse()
    else:
        time_integral(SIZES[sys.argv[1]])
