"""The invariance test: a right kernel maps exact draws to exact draws, and moves them.

Chains are independent, so the thresholds are honest. Each target knows the map that
makes its exact draws independent standard normals, where moments are easy to judge.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special, stats

FALSE_ALARM = 1e-5
"""For each kernel. A hundred right kernels fail once in a thousand choices of seed."""
BROKEN = 1e-12
"""A broken kernel must fail by this much."""


class Density:
    """The samplers' `Target`, from `log_density`."""

    def evaluate(self, position):
        return self.log_density(position), position

    def force(self, position):
        return jax.grad(self.log_density)(position)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Skewed(Density):
    """Log-concave: `unmix @ x` has independent logarithms of gamma variables."""

    shapes: np.ndarray
    unmix: np.ndarray

    @classmethod
    def of(cls, dimension):
        random = np.random.default_rng(dimension)
        shapes = np.linspace(1.0, 3.0, dimension)
        rotation = np.linalg.qr(random.normal(size=(dimension, dimension)))[0]
        return cls(shapes, rotation @ (np.eye(dimension) + 0.5) / 1.5)

    @property
    def mode(self):
        return np.linalg.solve(self.unmix, np.log(self.shapes))

    @property
    def precision(self):
        return self.unmix.T * self.shapes @ self.unmix

    def log_density(self, position):
        logs = self.unmix @ position
        return jnp.sum(self.shapes * logs - jnp.exp(logs))

    def exact(self, random, count):
        logs = np.log(random.gamma(self.shapes, size=(count, len(self.shapes))))
        return np.linalg.solve(self.unmix, logs.T).T

    def uniforms(self, positions):
        return special.gammainc(self.shapes, np.exp(positions @ self.unmix.T))


class Verdict(NamedTuple):
    p_value: float
    travel: float
    """The least mean squared jump of a normal score: 0 if stuck, 2 if independent."""
    positions: np.ndarray
    info: object


def scores(target, positions):
    return special.ndtri(target.uniforms(positions).clip(1e-16, 1 - 1e-16))


def p_value(normal):
    """Of being independent standard normals: by moments to order 2, and by shape."""
    count, dimension = normal.shape
    rows, columns = np.triu_indices(dimension, 1)
    features = [normal, (normal**2 - 1) / 2**0.5, normal[:, rows] * normal[:, columns]]
    means = np.hstack(features).mean(0)
    tests = [stats.chi2.sf(count * means @ means, len(means))]
    tests += [stats.kstest(column, "norm").pvalue for column in normal.T]
    return min(1.0, len(tests) * min(tests)) if np.isfinite(normal).all() else 0.0


def judge(kernel, target, chains=8000, steps=4):
    """Run a kernel with `init` and `step` from exact draws."""
    before = target.exact(np.random.default_rng(0), chains)

    @jax.jit
    def run(kernel, key, positions):
        def step(state, key):
            return jax.vmap(kernel.step)(jax.random.split(key, chains), state)

        start = jax.vmap(kernel.init)(positions)
        state, info = jax.lax.scan(step, start, jax.random.split(key, steps))
        return state.position, info

    with jax.enable_x64():
        key = jax.random.key(1, impl="philox4x32")
        after, info = jax.device_get(run(kernel, key, before))
    first, last = scores(target, before), scores(target, after)
    return Verdict(p_value(last), np.mean((last - first) ** 2, 0).min(), after, info)


def assert_invariant(kernel, target, travel=0.5, **sizes):
    verdict = judge(kernel, target, **sizes)
    assert verdict.p_value > FALSE_ALARM
    assert travel < verdict.travel < math.inf
    return verdict


def assert_biased(kernel, target, **sizes):
    assert judge(kernel, target, **sizes).p_value < BROKEN
