"""Bridge sampling (Meng and Wong 1996), from the standard normal φ to a density π.

Both are of a preconditioner's coordinates, and u = log π − log φ. Where they hardly
overlap, the bridge goes by way of the densities φ · exp(βu), for β between 0 and 1.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import jax
import numpy as np
from jax import Array
from scipy import special

from foliax.inference._diagnostics import ess
from foliax.inference._driver import Chains
from foliax.inference._problem import Plan
from foliax.samplers import ConjugateLeaves, Frame, Sweep

FIRST_DRAWS, MIN_SWEEPS = 1000, 16
"""A bridge starts with so many draws, and no fewer sweeps at each β than tell their
autocorrelation."""
FAR = 10.0
"""Of the gap in u between draws from π and from φ, which is about the variance of u.
Here a sixth of the draws count. With more, further densities repay their compiling."""
SPAN, MAX_SPANS = 1.5, 100
"""Each then spans so many sds of u, at which 65% of the draws count."""
BURN_IN = 10  # sweeps, from the draws of the next β
HELD = 10_000_000  # numbers of positions, 80 MB


def drawn_ratios(sweep: Sweep, chains: Chains, sweeps: int, work: float) -> np.ndarray:
    """u at each chain's next so many draws, as (chain, sweep)."""
    frame, found = _frame(sweep), []
    step = max(1, HELD // (chains.count * len(frame.centre)))
    for first in range(0, sweeps, step):
        record = chains.run(sweep, min(step, sweeps - first), work, positions=True)
        squares = (frame.coordinates(record.values) ** 2).sum(-1)
        found.append(record.log_density + 0.5 * squares)
    return np.hstack(found)


def fresh_ratios(
    sweep: Sweep, chains: Chains, sweeps: int, random: np.random.Generator
) -> np.ndarray:
    """The same at draws from φ, where it leaves the chains."""
    frame, found = _frame(sweep), []
    for _ in range(sweeps):
        z = random.standard_normal((chains.count, len(frame.centre)))
        chains.place(sweep.foliation, frame.positions(z))
        found.append(chains.log_densities + 0.5 * (z**2).sum(-1))
    return np.nan_to_num(found, nan=-np.inf).T


def _frame(sweep: Any) -> Frame:
    return jax.device_get(sweep.foliation.preconditioner)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Tempered:
    """φ · exp(βu), as a target."""

    leaves: ConjugateLeaves
    beta: Any

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        own = self.beta * self.leaves.state_at(position).log_density
        return own - (1 - self.beta) / 2 * position @ position, position[:1]

    def gradient(self, position: Array) -> Array:
        own = self.beta * self.leaves.gradient_at(position)
        return own - (1 - self.beta) * position


class Bridge:
    """∫ π / (2π)^(dimension / 2), from chains that have been warmed up in π."""

    def __init__(self, plan: Plan, chains: Chains, random: np.random.Generator) -> None:
        self._plan, self._chains, self._random = plan, chains, random
        self._sweeps: dict[float, Sweep] = {1.0: plan.sweep}
        self._positions = {1.0: chains.positions}
        self._ratios = {beta: np.empty((chains.count, 0)) for beta in (0.0, 1.0)}
        self.extend(max(FIRST_DRAWS, MIN_SWEEPS * chains.count))
        fresh, own = self._ratios.values()
        gap = np.median(own) - np.median(fresh)
        if gap > FAR:
            self._temper(math.ceil(min(math.sqrt(gap) / SPAN, MAX_SPANS)))

    @property
    def draws(self) -> int:
        """That the chains have made."""
        return sum(self._ratios[beta].size for beta in self._sweeps)

    def extend(self, draws: float) -> None:
        """By about so many in all."""
        sweeps = math.ceil(draws / self._chains.count / len(self._sweeps))
        for beta in self._sweeps:
            self._run(beta, sweeps)
        fresh = fresh_ratios(self._plan.sweep, self._chains, sweeps, self._random)
        self._ratios[0.0] = np.hstack([self._ratios[0.0], fresh])

    def estimate(self) -> tuple[float, float]:
        """Its logarithm, and the error of that.

        Between neighbours δ apart, the log ratio r makes the mean of f = expit(δu − r)
        under the lower equal to that of expit(r − δu) under the higher. The error is
        that of the means of each f over its own mean (Frühwirth-Schnatter 2004).
        """
        total = _frame(self._plan.sweep).log_volume
        influences: dict[float, Any] = dict.fromkeys(self._ratios, 0.0)
        for low, high in pairwise(sorted(self._ratios)):
            below, above = ((high - low) * self._ratios[beta] for beta in (low, high))
            ratio, up, down = _span(below.clip(-1e300), above)
            total += ratio
            influences[low] = influences[low] + up
            influences[high] = influences[high] - down
        variance = sum(each.var() / _effective(each) for each in influences.values())
        return total, math.sqrt(variance)

    def _run(self, beta: float, sweeps: int) -> None:
        sweep, chains = self._sweeps[beta], self._chains
        chains.place(sweep.foliation, self._positions[beta])
        found = drawn_ratios(sweep, chains, sweeps, self._plan.work)
        if beta < 1:  # Even the identity leaves a constant out of its log-determinant.
            found = (found + _frame(sweep).log_volume) / beta
        self._ratios[beta] = np.hstack([self._ratios[beta], found])
        self._positions[beta] = chains.positions

    def _temper(self, spans: int) -> None:
        sweep: Any = self._plan.sweep
        frame, chains = _frame(sweep), self._chains
        positions = frame.coordinates(self._positions[1.0])
        standard = Frame.standard(len(frame.centre), 1)
        for beta in (np.arange(spans - 1, 0, -1) / spans).tolist():
            leaves = ConjugateLeaves(Tempered(sweep.foliation, beta), standard)
            self._sweeps[beta] = own = replace(sweep, foliation=leaves)
            chains.compile(own, len(frame.centre), still=True)
            self._positions[beta], self._ratios[beta] = positions, positions[:, :0]
            self._run(beta, BURN_IN + MIN_SWEEPS)
            self._ratios[beta] = self._ratios[beta][:, BURN_IN:]
            positions = self._positions[beta]


def _span(below: np.ndarray, above: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """r from the δu under two neighbours, and each draw's f over its mean."""

    def logs(ratio: float) -> list[np.ndarray]:
        return [special.log_expit(below - ratio), special.log_expit(ratio - above)]

    def log_mean(values: np.ndarray) -> float:
        return np.logaddexp.reduce(values, None) - math.log(values.size)

    def imbalance(ratio: float) -> float:
        up, down = map(log_mean, logs(ratio))
        return up - down

    from scipy.optimize import brentq  # Slow to import.

    ends = min(below.max(), above.min()) - 50, max(below.max(), above.max()) + 50
    ratio: Any = brentq(imbalance, *ends, maxiter=2000)
    up, down = (np.exp(each - log_mean(each)) for each in logs(ratio))
    return ratio, up, down


def _effective(values: np.ndarray) -> float:
    """Of (chain, sweep). Noise may not make them more than they are."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return min(float(ess(values[None])[0]), values.size)
