"""The integral of a problem's density, with its Monte Carlo error.

Positions are nearly standard normal. So importance sampling serves wherever independent
proposals do, and otherwise bridge sampling. Separate modes are integrated one by one
and added up, so it does not matter how seldom a chain would pass between them.
"""

import math
from collections.abc import Sequence
from contextlib import closing
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import softmax

from foliax.inference._bridge import Bridge
from foliax.inference._independence import TAIL, plan_independence, unseen
from foliax.inference._multimodal import warm_up
from foliax.inference._problem import Problem
from foliax.inference._progress import Progress
from foliax.inference._proposal import Proposal
from foliax.inference._run import BUDGET_WORK, make_chains
from foliax.inference._settings import Settings

USUAL_ERROR = 0.01
"""Of the logarithm: 1% of a Bayes factor, far less than any prior's say in it."""
TOLERATED = 0.04
"""If importance sampling ends with a larger error, its weights are too uneven."""
FIRST_POINTS = 20 * TAIL
"""Of importance sampling, so that the largest weights are a tail."""
PLANNED = 2500
"""About the draws for which a fit tries independent proposals."""
VALLEY = 1.0
"""With several modes, the weights count as having so much more variance than they show.
A narrow mode's shoulders are in a wide one's charge, whose draws seldom land on them.
Without this, errors were 2.7 times too small beside the spike of a Cauchy prior."""
MAX_DRAWS = 4_000_000  # whatever error is asked for


class Integral(NamedTuple):
    log: float
    """Of ∫ density / (2π)^(dimension / 2), which is 1 for exp(−|z|² / 2)."""
    error: float
    method: str


class _Estimator(Protocol):
    @property
    def draws(self) -> int: ...

    def extend(self, draws: float) -> None: ...

    def estimate(self) -> tuple[float, float]: ...


def integrate(
    problem: Problem,
    settings: Settings,
    effort: int,
    error: float | None = None,
    thorough: bool = False,
) -> Integral:
    """Needs float64. Of the `settings` it reads the chains, the seed and the progress.

    Args:
        effort: The sweeps, over all chains, that a fit of this problem took. By default
            it takes no longer, and less if that gives the `USUAL_ERROR`.
        error: To go on until, within a fit's whole budget.
        thorough: Whether proposals are to look for thin arms of the posterior, as they
            do for an error under the usual one. An arm that they miss is in neither the
            estimate nor its error, and may hold 1% of the mass.
    """
    random, goal = np.random.default_rng(settings.seed), error or USUAL_ERROR

    def affordable(usual: float, work: float) -> float:
        return usual if error is None else min(BUDGET_WORK / work, MAX_DRAWS)

    with closing(Progress(settings.progress)) as progress:
        with progress.phase("warmup"):
            suited = problem.batched and not problem.needs_gradients
            hyperparameters = (problem.modes or [problem])[0].hyperparameters
            thorough = bool(hyperparameters) and (thorough or goal < USUAL_ERROR)
            plan = None
            if suited:
                plan = plan_independence(problem, random, PLANNED, thorough)
        if plan is not None:
            step: Any = plan.sweep
            proposals, _, tries = step
            with progress.phase("sampling"):
                parts = [_Importance(each, random) for each in proposals]
                most = affordable(effort * tries, plan.work / tries)
                found = Integral(*_add_up(parts, goal, most), "importance sampling")
            if found.error <= max(TOLERATED, goal):
                return found

        problem, bridges, work = problem.on_device(), [], 0.0
        chains = make_chains(problem, settings, int(random.integers(2**32)), progress)
        for mode in problem.modes or [problem]:
            with progress.phase("warmup"):
                plan = warm_up(mode, chains, random)
            with progress.phase("sampling"):
                bridges.append(Bridge(plan, chains, random))
            work = max(work, plan.work)
        with progress.phase("sampling"):
            most = affordable(effort / 2, work)  # Each has a draw from the normal too.
            return Integral(*_add_up(bridges, goal, most), "bridge sampling")


def _add_up(
    parts: Sequence[_Estimator], goal: float, most: float
) -> tuple[float, float]:
    """Extend the part where a draw does most good, until the sum has that error or all
    have made so many draws."""
    while True:
        logs, errors = np.transpose([each.estimate() for each in parts])
        shares, draws = softmax(logs), np.array([each.draws for each in parts])
        variances = (shares * errors) ** 2 + (len(parts) > 1) * VALLEY * shares / draws
        excess = variances.sum() / goal**2
        if not excess > 1 or draws.sum() >= most:
            return float(np.logaddexp.reduce(logs)), math.sqrt(variances.sum())
        worst = int(np.argmax(variances / draws))
        more = draws[worst] * np.clip(1.1 * excess - 1, 0.25, 3)
        parts[worst].extend(min(more, most - draws.sum()))


class _Importance:
    """The mean of the weights w = π / q, for a proposal q that is no longer fitted."""

    def __init__(self, proposal: Proposal, random: np.random.Generator) -> None:
        self._proposal, self._random, self._logs = proposal, random, np.empty(0)
        self.extend(FIRST_POINTS)

    @property
    def draws(self) -> int:
        return len(self._logs)

    def extend(self, draws: float) -> None:
        own = self._proposal
        streams = self._random.spawn(math.ceil(draws / own.width))
        with np.errstate(all="ignore"):
            found = own.each(
                lambda each: own.draw(each, own.width).log_weights, streams
            )
        self._logs = np.concatenate([self._logs, *found])

    def estimate(self) -> tuple[float, float]:
        """The error includes the mass that may lie beyond the largest weight."""
        total = np.logaddexp.reduce(self._logs)
        spread = np.exp(self._logs - total).std() * math.sqrt(self.draws)
        beyond, _ = unseen(np.sort(self._logs)[-TAIL:], total)
        return total - math.log(self.draws), math.hypot(spread, beyond)
