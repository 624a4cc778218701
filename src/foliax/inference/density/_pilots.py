"""Pilot chains, which find the posterior from dispersed starts, with no mode.

Each takes Hamiltonian steps, with a step size of its own that never stops adapting.
That is not exact, and need not be: what they find only shapes coordinates.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from foliax.errors import InputError
from foliax.inference.density._affine import distance, fit_affine, standard
from foliax.inference.density._density import WIDTH, Density
from foliax.inference.density._pose import MAX_DENSE
from foliax.samplers import Affine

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
        density: Density,
        start: np.ndarray,
        names: Sequence[str],
        random: np.random.Generator,
    ) -> None:
        self.affine, self._names = standard(start), names
        self.evaluate, self._random, self._steps = density, random, 8
        offsets = random.uniform(-START_RADIUS, START_RADIUS, (WIDTH, len(start)))
        offsets[:2] *= [[0], [0.01]]
        log_p, gradients = self.evaluate(start + offsets)
        for _ in range(100):
            lost = ~np.isfinite(log_p) | (np.abs(gradients).max(1) > 1e100)
            if not lost.any():
                break
            offsets[lost] *= random.uniform(-1, 1, offsets[lost].shape)
            log_p, gradients = self.evaluate(start + offsets)
        self._at = start + offsets, log_p, gradients
        self.nan_gradient = np.isnan(density.raw(start + offsets)[1]).all(0)
        """The axes along which the gradient is NaN at every start."""
        self._step_sizes = (1 + np.linalg.norm(gradients, axis=1)) ** -0.5

    @property
    def positions(self) -> np.ndarray:
        return self._at[0]

    def move_to(self, affine: Affine) -> None:
        """Start again, from the normal that these coordinates whiten."""
        noise = self._random.standard_normal((WIDTH, self._size))
        positions = affine.position(noise)[0]
        positions[~np.isfinite(self.evaluate(positions)[0])] = affine.centre
        self.affine, self._at = affine, (positions, *self.evaluate(positions))
        self._step_sizes, self._steps = np.full(WIDTH, 0.5), MIN_STEPS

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
        """How much less log mass lies about each chain than about the best, roughly."""
        masses = self.log_masses(pilot)
        return masses.max() - masses

    def log_masses(self, pilot: PilotDraws) -> np.ndarray:
        """In the whitened coordinates, by Laplace's method: E log π + d / 2 − ½ Σᵢ
        log E gᵢ², for the gradient g."""
        g = self.affine.pull_back(pilot.gradients)
        volumes = -0.5 * np.log(np.mean(g**2, axis=1) + 1e-2).sum(1)
        return pilot.log_densities.mean(1) + self._size / 2 + volumes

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
        rounds = math.ceil(points / (WIDTH * ROUND_DRAWS))
        seen = [self._step() for _ in range(rounds * ROUND_DRAWS)]
        return PilotDraws(*(np.stack(each, 1) for each in zip(*seen, strict=True)))

    def _step(self) -> tuple[np.ndarray, ...]:
        """One proposal of each chain, by leapfrog steps in the whitened coordinates."""
        affine, random, (start, before, gradients) = self.affine, self._random, self._at
        size = (self._step_sizes * random.uniform(0.6, 1.2, WIDTH))[:, None]
        first = random.standard_normal(start.shape)
        z = origin = affine.whiten(start, gradients)[0]
        velocity = first + size / 2 * affine.pull_back(gradients)
        x, log_p, g, kick = start, before, gradients, 0
        for _ in range(self._steps):
            z = z + size * velocity
            log_p, g = self.evaluate(x := affine.position(z)[0])
            velocity += (kick := size * affine.pull_back(g))
        velocity -= kick / 2
        climb = log_p - before
        kinetic = (np.vecdot(velocity, velocity) - np.vecdot(first, first)) / 2
        acceptance = np.exp(np.minimum(climb - kinetic, 0))
        # Far from the posterior energy is too large to conserve, and any climb will do.
        acceptance[climb > CLIMB + 5 * self._size] = 1
        acceptance[~np.isfinite(log_p + acceptance)] = 0
        accept = random.random(WIDTH) < acceptance
        positions, log_densities, gradients = self._at = (
            np.where(accept[:, None], x, start),
            np.where(accept, log_p, before),
            np.where(accept[:, None], g, gradients),
        )
        grown = self._step_sizes * np.exp(1.2 * (acceptance - 0.8))
        self._step_sizes = grown.clip(1e-100, 1e3)
        near = np.mean((z - origin) ** 2, axis=1) < 25
        return positions, gradients, log_densities, near & ~np.isfinite(log_p)

    @property
    def _size(self) -> int:
        return len(self.affine.centre)
