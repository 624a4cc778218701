"""More leapfrog steps, and then NUTS, where the cheapest plan sticks."""

import math
from dataclasses import replace
from typing import NamedTuple

from foliax.inference import Plan, diagnose
from foliax.inference._driver import Chains
from foliax.inference._warmup import LEAPFROG_STEPS, Choice
from foliax.inference.density._checks import DIVERGENT
from foliax.samplers import BlackJax, Stage, Sweep

GOOD_SHARE, POOR_SHARE = 0.3, 0.05
"""Of effective draws among all. With the first, 8,000 draws surely converge."""
FEW_DIVERGENCES, MANY_REPEATS = 0.003, 0.02
"""Proposals that diverge point to places where a longer run would stick."""
RAISES = (0, 1, 3, 4, 5)
"""The rungs above the cheapest plan's that are tried: up to about 6 times its steps."""
NUTS_GRADIENTS = 64
"""About what one step of NUTS takes on such a posterior."""
TRIAL_WORK, MIN_SWEEPS, MAX_DRAWS = 5e8, 60, 4000  # about half a second a trial
ADAPTATIONS = 10  # rounds of 100 draws, for NUTS's step size
WATCHED = 200  # parameters diagnosed in a trial, which bounds its cost


class Trial(NamedTuple):
    plan: Plan
    share: float
    """The least ESS a draw."""
    divergences: float
    repeats: float
    """The share of sweeps that diverge after two that did, beyond chance."""

    @property
    def merit(self) -> float:
        """Work counts for less than usual, since a right answer is at stake."""
        risk = FEW_DIVERGENCES + self.divergences
        return self.share / risk / math.sqrt(self.plan.work)


def robust_plan(choice: Choice, chains: Chains) -> tuple[Plan, bool]:
    """A plan that does not stick, if there is one, and whether its move is NUTS."""
    rungs = [r for more in RAISES if (r := choice.rung + more) < len(LEAPFROG_STEPS)]
    trials: list[Trial] = []
    for rung in rungs:
        trials.append(last := _try(replace(choice, rung=rung).plan(), chains))
        if last.share > GOOD_SHARE and last.divergences < FEW_DIVERGENCES:
            return last.plan, False
    best = max(trials, key=lambda trial: trial.merit)
    if best.share > POOR_SHARE and best.repeats < MANY_REPEATS:
        return best.plan, False
    nuts = _try(_nuts(choice, chains), chains)
    return (nuts.plan, True) if nuts.share > 2 * best.share else (best.plan, False)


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
    draws = min(MAX_DRAWS, TRIAL_WORK / plan.work)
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
