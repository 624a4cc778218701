"""Pilot chains, which find the posterior from dispersed starts, with no mode.

Each takes BlackJAX's Hamiltonian steps, with a step size of its own that never stops
adapting. That is not exact, and need not be: what they find only shapes coordinates.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from foliax._compiled import jit
from foliax.errors import InputError
from foliax.inference._driver import Chains
from foliax.inference._placement import in_threads
from foliax.inference.density._affine import distance, fit_affine, standard
from foliax.inference.density._pose import MAX_DENSE
from foliax.samplers import Affine, Target
from foliax.samplers._blackjax import with_gradient

BATCHES, WIDTH = 2, 8  # fixed, so that the draws do not depend on the cores
ROUND_DRAWS = 10
"""Of each chain in a round: few, so that early coordinates are soon refitted."""
START_RADIUS = 2.0
"""Starts are uniform within this of the given one, as Stan's are about zero."""
CLIMB = 50  # a rise beyond this, and 5 a dimension, cannot happen near the posterior
MAX_ROUNDS, PATIENCE = 60, 5  # a backstop, and the calm rounds that a laggard is given
MIN_STEPS, MAX_STEPS = 4, 32  # of leapfrog, about the quarter turn that they aim at


class PilotDraws(NamedTuple):
    """What pilot chains saw, with axes (chain, step, ...)."""

    positions: np.ndarray
    gradients: np.ndarray
    log_densities: np.ndarray
    blocked: np.ndarray
    """The proposal was near by, and yet outside the support."""

    def of(self, chains: np.ndarray) -> "PilotDraws":
        return PilotDraws(*(each[chains] for each in self))

    @property
    def points(self) -> tuple[np.ndarray, np.ndarray]:
        """All positions and their gradients, one a row."""
        return np.vstack(list(self.positions)), np.vstack(list(self.gradients))


class PilotChains:
    def __init__(
        self,
        target: Target,
        start: np.ndarray,
        names: Sequence[str],
        chains: Chains,
        random: np.random.Generator,
    ) -> None:
        self.affine, self._names = standard(start), names
        self._target, self._random, self._steps = target, random, 8
        self._compile(chains)
        shape = (BATCHES * WIDTH, len(start))
        offsets = random.uniform(-START_RADIUS, START_RADIUS, shape)
        offsets[:2] *= [[0], [0.01]]
        log_p, gradients = self.evaluate(start + offsets)
        for _ in range(100):
            lost = ~np.isfinite(log_p) | (np.abs(gradients).max(1) > 1e100)
            if not lost.any():
                break
            offsets[lost] *= random.uniform(-1, 1, offsets[lost].shape)
            log_p, gradients = self.evaluate(start + offsets)
        self._at = start + offsets, log_p, gradients
        self.nan_gradient = np.isnan(self._raw(start + offsets)[1]).all(0)
        """The axes along which the gradient is NaN at every start."""
        self._step_sizes = (1 + np.linalg.norm(gradients, axis=1)) ** -0.5

    def evaluate(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density and the gradient at each position."""
        log_p, gradients = self._raw(positions)
        return log_p, np.where(np.isfinite(gradients), gradients, 0)

    def _raw(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        filled = np.resize(positions, (-(-len(positions) // WIDTH), WIDTH, self._size))
        found = in_threads(lambda x: jax.device_get(_evaluate(self._target, x)), filled)
        log_p, gradients = (np.concatenate(a) for a in zip(*found, strict=True))
        return log_p[: len(positions)], gradients[: len(positions)]

    def approach(self) -> PilotDraws:
        """Run until the chains that matter have stopped climbing, and drop the rest.

        Returns the last round of those that are kept.
        """
        noise, log_p = 1 + 1.5 * math.sqrt(self._size), self._at[1]
        rounds = calm = 0
        while True:
            pilot = self.run(self._size if self._size <= MAX_DENSE else 320)
            log_p, rises = (now := pilot.log_densities.mean(1)), now - log_p
            deficits = self.deficits(pilot)
            kept = deficits < 10 + 2 * noise
            leaders = deficits <= max(np.quantile(deficits, 0.25), 10 + 2 * noise)
            change = self.refit(pilot.of(leaders))
            still = np.median(rises[leaders]) < noise and change < 2
            calm = calm + 1 if still else 0
            arrived = np.all(rises[~kept] < noise) and change < 0.7
            rounds += 1
            if calm >= (2 if arrived else PATIENCE) or rounds == MAX_ROUNDS:
                break
        copies = np.arange(len(kept))
        copies[~kept] = np.resize(copies[kept], np.sum(~kept))
        self._at = tuple(each[copies] for each in self._at)
        self._step_sizes = self._step_sizes[copies]
        return pilot.of(kept)

    def deficits(self, pilot: PilotDraws) -> np.ndarray:
        """How much less log mass lies about each chain than about the best, roughly.

        By Laplace's method that is E log π − ½ Σᵢ log E gᵢ², for the gradient g.
        """
        g = self.affine.whiten(pilot.positions, pilot.gradients)[1]
        volumes = -0.5 * np.log(np.mean(g**2, axis=1) + 1e-2).sum(1)
        masses = pilot.log_densities.mean(1) + volumes
        return masses.max() - masses

    def refit(self, pilot: PilotDraws) -> float:
        """Learn the coordinates again, and say how much they moved."""
        before, self.affine = self.affine, fit_affine(*pilot.points, self.affine)
        if not self.affine.scale.max() < 1e60:
            raise InputError(
                f"{self._names[int(self.affine.scale.argmax())]} ran off to infinity, "
                "so the posterior is not proper. Give it a proper prior."
            )
        turn = math.pi / 2 / np.median(self._step_sizes)
        self._steps = int(np.clip(turn + 1, MIN_STEPS, MAX_STEPS))
        return distance(before, self.affine)

    def run(self, points: int) -> PilotDraws:
        """Run on, for at least so many points in all."""
        rounds = math.ceil(points / (BATCHES * WIDTH * ROUND_DRAWS))
        positions, log_p, gradients = self._at
        z, g = self.affine.whiten(positions, gradients)
        keys = self._random.integers(2**32, size=(BATCHES, rounds, 2), dtype=np.uint32)
        advance = partial(_round, self._target, self.affine)

        def batch(index: int) -> Any:
            mine = slice(index * WIDTH, (index + 1) * WIDTH)
            state, seen = (z[mine], log_p[mine], g[mine], sizes[mine]), []
            for key in keys[index]:
                state, some = jax.device_get(advance(state, key, self._steps))
                seen.append(some)
            return state[3], *(np.hstack(a) for a in zip(*seen, strict=True))

        sizes = self._step_sizes
        found = zip(*in_threads(batch, range(BATCHES)), strict=True)
        self._step_sizes, z, log_p, g, blocked = map(np.concatenate, found)
        pilot = PilotDraws(*self.affine.restore(z, g), log_p, blocked)
        self._at = pilot.positions[:, -1], log_p[:, -1], pilot.gradients[:, -1]
        return pilot

    @property
    def _size(self) -> int:
        return len(self.affine.centre)

    def _compile(self, chains: Chains) -> None:
        x, each = np.zeros((WIDTH, self._size)), np.zeros(WIDTH)
        state, key = (x, each, x, each), np.zeros(2, np.uint32)
        programs = [
            partial(_round.lower, self._target, self.affine, state, key, self._steps),
            partial(_evaluate.lower, self._target, x),
        ]
        with chains.progress.phase("compile"):
            in_threads(lambda lower: lower().compile(), programs)


def _value_and_gradient(target: Target, position: Array) -> tuple[Array, Array]:
    return jax.value_and_grad(lambda x: target.evaluate(x)[0])(position)


_evaluate = jit(jax.vmap(_value_and_gradient, (None, 0)))


@jit
def _round(target: Target, affine: Affine, state: Any, key: Array, steps: int) -> Any:
    from blackjax.mcmc import hmc  # Slow to import.

    kernel: Any = hmc.build_kernel()

    @with_gradient
    def log_density(z: Array) -> tuple[Array, Array]:
        log_p, gradient = _value_and_gradient(target, affine.position(z)[0])
        gradient = jnp.where(jnp.isfinite(gradient), gradient, 0)
        return log_p, affine.whiten(affine.centre, gradient)[1]

    def step(state: Any, given: Any) -> Any:
        (*at, size), (key, jitter) = state, given
        new, info = kernel(
            key,
            state=hmc.HMCState(*at),
            logdensity_fn=log_density,
            step_size=size * jitter,
            inverse_mass_matrix=jnp.ones_like(at[0]),
            num_integration_steps=steps,
        )
        end = info.proposal
        near = jnp.mean((end.position - at[0]) ** 2) < 25
        # Far from the posterior energy is too large to conserve, and any climb will do.
        climb = end.logdensity - at[1]
        climbed = (climb > CLIMB + 5 * len(at[0])) & jnp.isfinite(climb)
        ends: Any = end.position, end.logdensity, end.logdensity_grad
        new = [jnp.where(climbed, a, b) for a, b in zip(ends, new, strict=True)]
        size *= jnp.exp(1.2 * (jnp.maximum(info.acceptance_rate, climbed) - 0.8))
        size = jnp.clip(size, 1e-100, 1e3)
        return (*new, size), (*new, near & ~jnp.isfinite(end.logdensity))

    first, second = jax.random.split(jax.random.wrap_key_data(key, impl="philox4x32"))
    given = (
        jax.random.split(first, (WIDTH, ROUND_DRAWS)),
        jax.random.uniform(second, (WIDTH, ROUND_DRAWS), minval=0.6, maxval=1.2),
    )
    return jax.vmap(partial(jax.lax.scan, step))(state, given)
