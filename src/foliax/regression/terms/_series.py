"""Processes on a grid of times: random walks of order 1 and 2, and an autoregression.

Their steps are bₜ = bₜ₋₁ + ε, bₜ = 2bₜ₋₁ − bₜ₋₂ + ε, and bₜ = ρbₜ₋₁ + √(1 − ρ²) ε, with
ε ~ N(0, sd²). The walks sum to zero, and rw2 has no linear trend either.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from foliax._arrays import Array, log_sigmoid, xp
from foliax.regression.blocks import Penalty, pytree, static
from foliax.regression.terms._field_prior import MAX_DENSE, InTime, Process
from foliax.regression.terms._graph import Graph, diagonal, differences


@dataclass(frozen=True)
class Series:
    kind: str
    size: int

    @property
    def path(self) -> Graph:
        return Graph(
            self.size, np.add.outer(range(self.size - 1), [0, 1], dtype=np.int32)
        )

    def process(self, dense: bool) -> Process:
        order, path, degree = None, self.path, 1 + (self.kind == "rw2")
        if not dense:
            from foliax.gaussian._triangular import cyclic_reduction

            order = cyclic_reduction(self.size, degree)
        if self.kind == "ar1":
            diagonals = np.vstack([np.ones(self.size), 2 - path.degrees])
            matrices = [*map(diagonal, diagonals), path.laplacian]
            constant = (1 - self.size) * np.log(2)
            penalty = Penalty(
                matrices,
                diagonal=diagonals[0],
                markov=1,
                order=order,
                log_constant=constant,
            )
            return Process((penalty,), Autoregression(self.size), link="stretched")

        # A walk's size grows as length^(degree − ½), to within 1 / length.
        shorter = Series(self.kind, self.size if dense else min(self.size, MAX_DENSE))
        root = shorter.root()
        typical = float(np.exp(np.log((root**2).sum(1)).mean() / 2))
        typical *= (self.size / shorter.size) ** (degree - 0.5)
        steps = differences(path.edges, self.size)
        if degree == 2:
            steps = differences(path.edges[:-1], self.size - 1) @ steps
        matrices = [sparse.csr_array(steps.T @ steps * typical**2)]
        # The differences' eigenvalues multiply to n, or to n² (n² − 1) / 12.
        product = self.size * (self.size * (self.size**2 - 1) / 12) ** (degree - 1)
        constant = np.log(product) / 2 + (self.size - degree) * np.log(typical)
        if dense:
            penalty = Penalty(matrices, root / typical, log_constant=constant)
        else:
            line = np.vander(np.linspace(-1, 1, self.size), degree, increasing=True)
            penalty = Penalty(
                matrices,
                order=order,
                constraints=line.T,
                walk=degree == 1,
                log_constant=constant,
            )
        return Process((penalty,), Walk(self.size, degree, np.array(typical)), typical)

    def root(self) -> np.ndarray:
        """Of a walk's covariance: its steps, summed once or twice."""
        if self.kind == "rw1":
            return self.path.root()
        times = np.arange(self.size, dtype=float)
        return self._constrained(np.maximum(times[:, None] - times[1:-1], 0))

    def _constrained(self, x: np.ndarray) -> np.ndarray:
        times = np.arange(self.size) - (self.size - 1) / 2
        line = np.linalg.qr(np.vander(times, 1 + (self.kind == "rw2")))[0]
        return x - np.tensordot(line, np.tensordot(line.T, x, 1), 1)

    def draw(
        self, random: np.random.Generator, count: int, *, sd: np.ndarray, rho: Any
    ) -> np.ndarray:
        """So many series from the prior of each draw: (times, count, draws)."""
        shock = partial(random.standard_normal, (count, len(sd)))
        steps, start = 1 + np.arange(self.size), np.array([sd * shock()] * 2)
        found = self.run_on(start, steps, sd=sd, rho=rho, shock=shock)
        return found if self.kind == "ar1" else self._constrained(found)

    def run_on(
        self,
        last: np.ndarray,
        horizons: np.ndarray,
        *,
        sd: np.ndarray,
        rho: Any,
        shock: Callable[[], np.ndarray],
    ) -> np.ndarray:
        """From the `last` two values, those so many steps ahead: (horizon, ·, draw)."""
        (before, now), push = last, float(self.kind == "rw2")
        keep, sd = (rho, sd * np.sqrt(1 - rho**2)) if self.kind == "ar1" else (1.0, sd)
        future = np.empty((len(horizons), *now.shape))
        for i, steps in enumerate(np.diff(horizons, prepend=0)):
            for _ in range(steps):
                before, now = now, keep * now + push * (now - before) + sd * shock()
            future[i] = now
        return future


@pytree
class Walk:
    size: int = static()
    degree: int = static()
    typical: np.ndarray

    def at(self, logit: Array) -> InTime:
        def steps(x: Array) -> list[Array]:
            return [self.typical.astype(x.dtype) * xp.diff(x, self.degree, 0)]

        return InTime(steps, self.size - self.degree)


@pytree
class Autoregression:
    """With u the logit of (1 + ρ) / 2, T is e⁻ᵘ I + ½(1 − e⁻ᵘ) at the two ends + ½ sinh
    u times the Laplacian, and |T| = (1 − ρ²)^(1 − times)."""

    size: int = static()

    def at(self, u: Array) -> InTime:
        return InTime(
            lambda x: [x, x[:: self.size - 1], x[1:] - x[:-1]],
            self.size,
            xp.stack([xp.exp(-u), -xp.expm1(-u) / 2, xp.sinh(u) / 2]),
            -0.5 * (self.size - 1) * (log_sigmoid(u) + log_sigmoid(-u)),
            (xp.tanh(u / 2), xp.cosh(u / 2) ** -2),
        )
