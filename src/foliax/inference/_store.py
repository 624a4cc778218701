"""Room for the kept draws, which is filled without ever being copied."""

import math

import jax
import numpy as np

from foliax.inference._driver import Chains, Record
from foliax.inference._problem import Plan

PIECE = 4_000_000
"""So many numbers are drawn at a time."""


class Store:
    """At most `room` draws a chain. When more are asked for, every other is dropped.

    The draw is the first axis, so that room not yet used takes no memory.
    """

    def __init__(self, plan: Plan, chains: Chains, room: int) -> None:
        self._plan, self._chains, self._room = plan, chains, room
        self._piece = math.ceil(PIECE / (chains.count * chains.recorded))
        self._arrays = jax.tree.map(
            lambda a: np.empty((room, chains.count, *a.shape[2:])),
            chains.run(plan.sweep, 0, plan.work),
        )
        self._count, self.thin = 0, 1

    @property
    def record(self) -> Record:
        return jax.tree.map(lambda a: a[: self._count].swapaxes(0, 1), self._arrays)

    def extend_to(self, sweeps: int) -> None:
        """Run on until the draws span `sweeps` sweeps."""
        chains, arrays = self._chains, jax.tree.leaves(self._arrays)
        while sweeps > self._room * self.thin:
            self.thin, self._count = 2 * self.thin, (self._count + 1) // 2
            for whole in arrays:
                for i in range(self._count):
                    whole[i] = whole[2 * i]
        goal = math.ceil(sweeps / self.thin)
        running = chains.layout.batches * chains.layout.width
        chains.progress.expect((goal - self._count) * self.thin * running)
        with chains.progress.phase("sampling"):
            for first in range(self._count, goal, self._piece):
                self._count = min(first + self._piece, goal)
                new = chains.run(
                    self._plan.sweep,
                    self._count - first,
                    self._plan.work,
                    thin=self.thin,
                )
                for whole, part in zip(arrays, jax.tree.leaves(new), strict=True):
                    whole[first : self._count] = part.swapaxes(0, 1)
