"""More leapfrog steps, and then NUTS, where the cheapest plan sticks."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from foliax.inference import Plan, diagnose
from foliax.inference._driver import Chains
from foliax.inference._warmup import LEAPFROG_STEPS, Choice
from foliax.inference.density._checks import DIVERGENT
from foliax.samplers import BlackJax, Stage, Sweep

GOOD_SHARE, POOR_SHARE = 0.3, 0.05
"""Of effective draws among all. With the first, more steps cannot gain much."""
GAIN = 1.2  # in that share. With less, it is not the steps' length that holds chains
FEW_DIVERGENCES, MANY_REPEATS = 0.003, 0.02
"""Proposals that diverge point to places where a longer run would stick."""
RAISES = (0, 1, 3, 4, 5)
"""The rungs above the cheapest plan's that are tried: up to about 6 times its steps."""
NUTS_GRADIENTS = 64
"""About what one step of NUTS takes on such a posterior."""
LONGER, MIN_SWEEPS, MAX_DRAWS = 3, 60, 4000
"""A trial is so many times as long as the engine's, to meet rare divergences."""
ADAPTATIONS = 10  # rounds of 100 draws, for NUTS's step size
WATCHED = 200  # parameters diagnosed in a trial, which bounds its cost


class Trial(NamedTuple):
    plan: Plan
    share: float
    """The least ESS a draw."""
    divergences: float
    repeats: float
    """The share of sweeps that diverge after two that did, beyond chance."""
    by_nuts: bool = False

    @property
    def is_poor(self) -> bool:
        return not (self.share > POOR_SHARE and self.repeats < MANY_REPEATS)

    @property
    def merit(self) -> float:
        """Work counts for less than usual, since a right answer is at stake."""
        risk = FEW_DIVERGENCES + self.divergences
        return self.share / risk / math.sqrt(self.plan.work)


def robust_plan(
    choice: Choice, chains: Chains, simpler: Callable[[], Choice] | None = None
) -> Trial:
    """A plan that does not stick, if there is one.

    A flow that was fitted to one part of the posterior can hinder chains in the rest.
    So before NUTS comes a `simpler` choice, which puts the chains in its coordinates.
    """
    if not (best := _with_more_steps(choice, chains)).is_poor:
        return best
    if simpler is not None:
        positions, other = chains.positions, _with_more_steps(simpler(), chains)
        if not other.is_poor and other.share > 2 * best.share:
            return other
        chains.place(choice.sweep().foliation, positions)
    nuts = _try(_nuts(choice, chains), chains)._replace(by_nuts=True)
    return nuts if nuts.share > 2 * best.share else best


def _with_more_steps(choice: Choice, chains: Chains) -> Trial:
    rungs = [r for more in RAISES if (r := choice.rung + more) < len(LEAPFROG_STEPS)]
    trials: list[Trial] = []
    for rung in rungs:
        trials.append(last := _try(replace(choice, rung=rung).plan(), chains))
        level = any(POOR_SHARE < last.share < GAIN * t.share for t in trials[-2:-1])
        if (level or last.share > GOOD_SHARE) and last.divergences < FEW_DIVERGENCES:
            return last
    return max(trials, key=lambda trial: trial.merit)


def _nuts(choice: Choice, chains: Chains) -> Plan:
    """BlackJAX's, on the same preconditioner."""
    move = BlackJax(acceptance=0.93)
    work = NUTS_GRADIENTS * choice.problem.gradient_work

    def sweep() -> Sweep:
        return replace(choice.sweep(), stages=(Stage(move, choice.problem.dimension),))

    for _ in range(ADAPTATIONS):
        record = chains.run(sweep(), math.ceil(100 / chains.count), work)
        move = move.adapt(record.info.acceptance.mean())
    return Plan(sweep(), work, "conjugate directions, one block, NUTS")


def _try(plan: Plan, chains: Chains) -> Trial:
    draws = min(MAX_DRAWS, LONGER * chains.trial_draws(plan.sweep, plan.work))
    record = chains.run(
        plan.sweep, max(MIN_SWEEPS, int(draws / chains.count)), plan.work
    )
    found = diagnose(record.values[..., :: math.ceil(chains.recorded / WATCHED)])
    diverged = record.info.acceptance[..., -1] < DIVERGENT
    thrice = diverged[:, 2:] & diverged[:, 1:-1] & diverged[:, :-2]
    return Trial(
        plan,
        found.ess.min() / diverged.size,
        diverged.mean(),
        max(thrice.mean() - diverged.mean() ** 3, 0),
    )
