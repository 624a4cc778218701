"""Warm-up for a mixture: each sweep redraws the selector, and then moves the rest.

Separate modes are first warmed up one by one, and weighed. The weights only set how
often each mode is proposed. The Metropolis test decides how long chains stay in it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from foliax.inference._bridge import drawn_ratios, fresh_ratios
from foliax.inference._driver import Chains
from foliax.inference._problem import Plan, Problem
from foliax.inference._warmup import (
    Choice,
    burn_in,
    disperse,
    one_mode,
    settle,
    try_out,
    tune_steps,
)
from foliax.samplers import ConjugateLeaves, Frame, Switching

MIN_SHARE = 0.01
"""Each mode is proposed at least so often, in case its weight is underestimated."""
NOTABLE_MASS = 1e-3
"""A mode of more mass starts with a chain in it. Should jumps be too rare to carry that
chain out again, R-hat then says so."""
BRIDGE_DRAWS = 512  # the masses only set how often a mode is proposed, so few do
MIXTURE_ACCEPTANCE = 0.6
"""A fitted mixture's tails are wide on purpose, which costs acceptance and holds no
chain. Above this rate, gradients do not repay their compiling."""


def warm_up(problem: Problem, chains: Chains, random: np.random.Generator) -> Plan:
    """Bring the chains to the posterior from dispersed starts, and freeze a plan."""
    if problem.modes:
        choice = weigh(problem, chains, random)
    elif problem.selector is not None:
        choice = _selector_first(problem)
        disperse(problem, choice.sweep(), chains, random)
        choice = burn_in(choice, chains)
        if choice.steps or try_out(choice, chains).acceptance < MIXTURE_ACCEPTANCE:
            choice = tune_steps(choice, chains)[0]
    else:
        choice = one_mode(problem, chains, random)
    settle(choice, chains, random)
    return choice.plan()


def join(
    modes: Sequence[Problem], masses: np.ndarray, preconditioners: Sequence[Frame] = ()
) -> Problem:
    """One problem, from those of modes whose densities add up to the whole."""
    first, count = modes[0], len(modes)
    identities = [Frame.standard(first.dimension, first.dense)] * count
    targets = [mode.target for mode in modes]
    leaves = list(map(ConjugateLeaves, targets, preconditioners or identities))
    target = Switching.of(leaves, np.maximum(masses / masses.sum(), MIN_SHARE))
    return Problem(
        target,
        dimension=first.dimension + 1,
        dense=1,
        density_work=count * first.density_work,
        gradient_work=count * first.gradient_work,
        selector=target.selector,
        modes=tuple(modes),
        switches=first.switches,
        needs_gradients=first.needs_gradients,
        batched=first.batched,
    )


def _selector_first(problem: Problem) -> Choice:
    return Choice(problem, Frame.standard(problem.dimension, 1), singles=1)


def weigh(problem: Problem, chains: Chains, random: np.random.Generator) -> Choice:
    """Warm up and weigh each mode, and share the chains among them by their masses."""
    choices, log_masses, ends = [], [], []
    for mode in problem.modes:
        choices.append(choice := one_mode(mode, chains, random))
        settle(choice, chains, random)
        ends.append(choice.preconditioner.coordinates(chains.positions))
        log_masses.append(_log_mass(choice, chains, random))
    masses = softmax(log_masses)
    joined = join(problem.modes, masses, [choice.preconditioner for choice in choices])
    assert joined.selector is not None

    quantiles = (np.arange(chains.count) + 0.5) / chains.count
    homes = np.cumsum(masses).searchsorted(quantiles)
    notable = np.flatnonzero(masses > NOTABLE_MASS)
    lacking = np.setdiff1d(notable, homes)
    spare = np.flatnonzero(homes == masses.argmax())[1:][: len(lacking)]
    homes[spare] = lacking[: len(spare)]
    starts = np.array(ends)[homes, np.arange(chains.count)]
    hardest = max((choices[i] for i in notable), key=lambda choice: choice.steps)
    choice = replace(_selector_first(joined), rung=hardest.rung, turns=hardest.turns)
    chains.place(
        choice.sweep().foliation,
        np.column_stack([joined.selector.middles()[homes], starts]),
    )
    return choice


def _log_mass(choice: Choice, chains: Chains, random: np.random.Generator) -> float:
    """A mode's log mass, by the geometric bridge (Meng and Wong 1996) from the standard
    normal q to the mode π: with w = π / q, the mass is E_q[√w] / E_π[1 / √w]."""
    sweep, sweeps = choice.sweep(), -(-BRIDGE_DRAWS // chains.count)
    own = drawn_ratios(sweep, chains, sweeps, choice.work)
    fresh = fresh_ratios(sweep, chains, sweeps, random)
    above, below = (np.logaddexp.reduce(a / 2, None) for a in (fresh, -own))
    return float(above - below) + choice.preconditioner.log_volume
