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

from foliax import geometry

FALSE_ALARM = 1e-5
"""For each kernel. A hundred right kernels fail once in a thousand choices of seed."""
BROKEN = 1e-12
"""A broken kernel must fail by this much."""


class Density:
    """The samplers' `Target`, from `log_density`."""

    def evaluate(self, position):
        return self.log_density(position), position

    def gradient(self, position):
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


class Bounded(Density):
    """The normal family's conjugate prior, on θ₁ > 0: a gamma times a normal."""

    count, mean = 6.0, np.array([-1.5, 0.7])
    shape, rate = (count + 3) / 2, -count * (mean[0] + mean[1] ** 2)
    mode = count / (2 * rate) * np.array([1, 2 * mean[1]])

    @property
    def prior(self):
        return geometry.ConjugatePrior(geometry.Normal(), self.count, self.mean)

    def log_density(self, position):
        return self.prior.log_density(position)

    def exact(self, random, count):
        first = random.gamma(self.shape, 1 / self.rate, count)
        second = random.normal(
            2 * first * self.mean[1], np.sqrt(2 * first / self.count)
        )
        return np.column_stack([first, second])

    def uniforms(self, positions):
        first, second = positions.T
        standard = (second - 2 * first * self.mean[1]) / np.sqrt(2 * first / self.count)
        gamma = special.gammainc(self.shape, self.rate * first)
        return np.column_stack([gamma, special.ndtr(standard)])


class TwoModes(Density):
    """Two unequal normals on a line, with a deep valley between them."""

    weights, means, sds = np.array([[0.3, 0.7], [-2.0, 1.5], [0.3, 0.8]])

    def log_density(self, position):
        logs = jax.scipy.stats.norm.logpdf(position, self.means, self.sds)
        return jax.nn.logsumexp(logs + np.log(self.weights))

    def exact(self, random, count):
        which = random.choice(2, (count, 1), p=self.weights)
        return random.normal(self.means[which], self.sds[which])

    def uniforms(self, positions):
        return special.ndtr((positions - self.means) / self.sds) @ self.weights[:, None]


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


def judge(kernel, target, chains=6400, steps=3):
    """Run a kernel with `init` and `step` from exact draws."""
    before = target.exact(np.random.default_rng(0), chains)

    def chain(start):
        key, position = start
        state, info = jax.lax.scan(
            lambda state, key: kernel.step(key, state),
            kernel.init(position),
            jax.random.split(key, steps),
        )
        return state.position, info

    @jax.jit
    def run(positions):
        keys = jax.random.split(jax.random.key(1, impl="philox4x32"), chains)
        # Small batches, because each waits for its slowest chain's searches.
        return jax.lax.map(chain, (keys, positions), batch_size=32)

    with jax.enable_x64():
        after, info = jax.device_get(run(before))
    first, last = scores(target, before), scores(target, after)
    return Verdict(p_value(last), np.mean((last - first) ** 2, 0).min(), after, info)


def assert_invariant(kernel, target, travel=0.5, **sizes):
    verdict = judge(kernel, target, **sizes)
    assert verdict.p_value > FALSE_ALARM
    assert travel < verdict.travel < math.inf
    return verdict


def assert_biased(kernel, target, **sizes):
    assert judge(kernel, target, **sizes).p_value < BROKEN
