"""Climb a density from many points at once, by L-BFGS (Nocedal and Wright 2006, §7.2).

SciPy's would evaluate one point a call.
"""

from collections import deque

import numpy as np

from foliax.inference.density._tall import ValueAndGradient

MEMORY = 8  # pairs of steps and changes of gradient: the usual number
STALLED, PATIENCE = 1e-3, 3
"""A climb ends once so many steps in a row promise less than this rise."""
LONGEST = 4.0
"""A step is cut to this plus its distance from the origin, lest it leap a valley."""


class Climbs:
    """Each evaluates one point a step, and backtracks by itself. Coordinates should be
    roughly whitened. The first step is the gradient, cut to `first_step`."""

    def __init__(
        self, evaluate: ValueAndGradient, starts: np.ndarray, first_step: float
    ) -> None:
        self._evaluate, self.points = evaluate, starts.copy()
        self.heights, self._gradients = map(np.array, evaluate(starts))
        self.active = np.isfinite(self.heights) & (
            np.abs(self._gradients).max(1) < 1e100
        )
        self._calm, self._lengths = np.zeros(len(starts)), np.ones(len(starts))
        self._scales = np.fmin(1, first_step / np.linalg.norm(self._gradients, axis=1))
        self._pairs = deque(maxlen=MEMORY)

    @property
    def ended(self) -> np.ndarray:
        return self._calm >= PATIENCE

    def run(self, steps: int) -> None:
        """Until all have ended, or for so many steps."""
        for _ in range(steps):
            if self.active.any():
                self.step()

    def step(self) -> None:
        own = np.flatnonzero(self.active)
        x, g = self.points[own], self._gradients[own]
        step = self._direction(own)
        room = LONGEST + np.linalg.norm(x, axis=1)
        cut = np.minimum(1, room / (np.linalg.norm(step, axis=1) + 1e-300))
        step *= (cut * self._lengths[own])[:, None]
        heights, slopes = self._evaluate(x + step)
        promise, rise = np.vecdot(step, g), heights - self.heights[own]
        taken = np.isfinite(heights) & (rise > 1e-4 * promise)
        change = g - slopes
        bend, squared = np.vecdot(step, change), np.vecdot(change, change)
        useful = taken & (bend > 0) & np.isfinite(squared) & (squared > 0)
        pair = np.zeros_like(self.points), np.zeros_like(self.points), 0 * self._scales
        for whole, part in zip(pair, (step, change, 1 / bend), strict=True):
            whole[own[useful]] = part[useful]
        self._pairs.append(pair)
        self._scales[own] = np.where(
            useful,
            bend / squared,
            self._scales[own] * (1 + (taken & (self._lengths[own] == 1))),
        )
        self._lengths[own] = np.fmin(self._lengths[own] * np.where(taken, 4, 0.2), 1)
        self._calm[own] = (self._calm[own] + 1) * (promise < STALLED)
        moved = own[taken]
        self.points[moved] += step[taken]
        self.heights[moved], self._gradients[moved] = heights[taken], slopes[taken]
        self.active &= ~self.ended

    def _direction(self, own: np.ndarray) -> np.ndarray:
        q, kept = self._gradients[own], []
        for pair in reversed(self._pairs):
            s, y, weight = (each[own] for each in pair)
            q = q - (alpha := weight * np.vecdot(s, q))[:, None] * y
            kept.append((s, y, weight, alpha))
        q = q * self._scales[own, None]
        for s, y, weight, alpha in reversed(kept):
            q = q + (alpha - weight * np.vecdot(y, q))[:, None] * s
        return q
