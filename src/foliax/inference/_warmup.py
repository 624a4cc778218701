"""Warm-up: learn a preconditioner, then pick blocks and leapfrog steps by counted
work."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from foliax.errors import InputError
from foliax.inference import _programs
from foliax.inference._diagnostics import diagnose
from foliax.inference._driver import Chains, Record
from foliax.inference._preconditioner import fit_preconditioner
from foliax.inference._problem import Plan, Problem
from foliax.samplers import (
    ConjugateLeaves,
    Frame,
    Hamiltonian,
    Independence,
    Stage,
    Sweep,
)

LEAPFROG_STEPS = (0, 2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64, 90, 128)
"""Each about √2 times the last."""
ORDERS = {3: 3, 4: 2}
"""Of the quadrature, where that measures better than even spacing."""
MAX_STEPS, MAX_TURNS = 512, 32  # bound a path as the depth of its tree does for NUTS
ROUNDS = 6  # a backstop: refitting ends once a round gains under 15%
ACCEPTANCE = 0.8
"""A lower rate can look cheaper in a short trial, but hides tails that hold chains."""
GOOD_ENOUGH = 1.6
"""Sweeps to a fresh draw, which is about what that acceptance leaves."""
MAX_SINGLES = 8
"""At most so many directions get a block of their own, as each costs a density."""
SETTLING_ROUNDS, SETTLING_SWEEPS = 10, 8  # a healthy chain is seldom low for 8 sweeps
FAR_OUT = 4
"""In steps from the median log density to its lower quartile: 2.7 sds of a normal."""
IDLE, PATIENCE = 0.02, 4
"""A chain with under this share of the usual acceptance gets so many more rounds."""


@dataclass(frozen=True)
class Choice:
    """A candidate sweep: `singles` blocks of one direction, then one of the rest."""

    problem: Problem
    preconditioner: Frame
    rung: int = 0
    """The main block's steps in a quarter turn, as an index to `LEAPFROG_STEPS`."""
    turns: int = 1
    """How many quarter turns its path lasts."""
    singles: int = 0

    @property
    def steps(self) -> int:
        return LEAPFROG_STEPS[self.rung] * self.turns

    @property
    def switching(self) -> int:
        """How many blocks come last, for switches. No gradient sees their jumps."""
        return self.problem.switches[0]

    @property
    def work(self) -> float:
        return (
            self.problem.density_work * (1 + self.singles + self.switching)
            + self.problem.gradient_work * self.steps
        )

    def sweep(self, **options: float) -> Sweep:
        move = Independence(**options)
        if self.steps:
            order = ORDERS.get(LEAPFROG_STEPS[self.rung], 1)
            angle = self.turns * math.pi / 2
            move = Hamiltonian(self.steps, order, angle=angle, **options)
        each = self.problem.switches[1]
        rest = self.problem.dimension - self.singles - each * self.switching
        stages = [Stage(move, rest)]
        if self.switching:
            stages.append(Stage(Independence(), each, self.switching))
        if self.singles:
            stages.insert(0, Stage(Independence(heaviness=0.3), 1, self.singles))
        leaves = ConjugateLeaves(self.problem.target, self.preconditioner)
        return Sweep(leaves, tuple(stages))

    def plan(self) -> Plan:
        move = f"Hamiltonian moves of {self.steps} leapfrog steps"
        move = move if self.steps else "independence moves"
        others = self.singles + self.switching
        blocks = f"{others + 1} blocks" if others else "one block"
        return Plan(self.sweep(), self.work, f"conjugate directions, {blocks}, {move}")


def one_mode(problem: Problem, chains: Chains, random: np.random.Generator) -> Choice:
    """Bring the chains to the mode from dispersed starts, and choose their moves."""
    standard = Frame.standard(problem.dimension, problem.dense)
    choice = Choice(
        problem, standard, rung=2 * problem.needs_gradients + problem.whitened
    )
    enter(choice, chains, still=True)
    disperse(problem, choice.sweep(), chains, random)
    return improve(burn_in(choice, chains), chains)


def enter(choice: Choice, chains: Chains, still: bool = False) -> None:
    """Compile what `improve` will need first."""
    gradients = partial(_programs.gradients, choice.problem.target)
    others = [] if choice.problem.whitened else [gradients]
    chains.compile(choice.sweep(), choice.problem.dimension, *others, still=still)


def improve(choice: Choice, chains: Chains) -> Choice:
    """Learn the preconditioner, the steps and the blocks, from burnt-in chains."""
    problem = choice.problem
    first = try_out(choice, chains)
    best, left = choice, np.zeros(0)
    least = first.cost if first.acceptance >= ACCEPTANCE else math.inf
    if problem.whitened and least < GOOD_ENOUGH * choice.work:
        return choice
    for turn in range(ROUNDS):
        if least < (1.3 if turn else 1.15) * problem.density_work:
            break
        draws = max(_affordable(choice, chains), min(4 * problem.dense, 2000))
        record = _run(choice, chains, min(draws * (turn + 1), 4000))
        positions = record.values.reshape(-1, problem.dimension)
        preconditioner, divergences = fit_preconditioner(
            positions,
            chains.gradients(problem.target, positions),
            choice.preconditioner,
        )
        choice = replace(choice, preconditioner=preconditioner)
        chains.place(choice.sweep().foliation, chains.positions)
        choice, cost = tune_steps(choice, chains)
        gain = least / cost
        if gain > 1:
            best, least, left = choice, cost, divergences
        if gain < 1.15 and (turn > 0 or best.steps < 4):
            break
    chains.place(best.sweep().foliation, chains.positions)
    return _best_blocks(best, left, chains)


def disperse(
    problem: Problem,
    sweep: Sweep,
    chains: Chains,
    random: np.random.Generator,
    to_positions: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> None:
    """Start twice as wide as the first approximation, short of where density ends."""
    starts = random.standard_normal((chains.count, problem.dimension))
    starts[:, : problem.dense] *= 2
    chains.place(sweep.foliation, to_positions(np.zeros_like(starts)))
    if not np.isfinite(chains.log_densities[0]):
        raise InputError(
            "The posterior's density is not finite where sampling would start. Look "
            "for extreme values in the data, or use priors that say more."
        )
    lowest = chains.log_densities[0] - 4 * problem.dimension - 20
    for _ in range(60):
        chains.place(sweep.foliation, to_positions(starts))
        too_far = ~(chains.log_densities > lowest)
        if not too_far.any():
            return
        starts[too_far] *= 0.6


def burn_in(choice: Choice, chains: Chains) -> Choice:
    """Run until the log density stops rising, with more steps while most are
    rejected."""
    level = chains.log_densities.mean()
    noise = math.sqrt(choice.problem.dimension / chains.count)
    for _ in range(100):
        record = chains.run(choice.sweep(), 6, choice.work)
        level, rise = (now := record.log_density.mean()), now - level
        acceptance = record.info.acceptance[..., choice.singles].mean()
        if acceptance < 0.5 and choice.rung + 1 < len(LEAPFROG_STEPS):
            choice = replace(choice, rung=choice.rung + 1)
        elif rise < noise:
            break
    return choice


def settle(choice: Choice, chains: Chains, random: np.random.Generator) -> None:
    """Restart any chain that is stuck, from where another one stands.

    It is stuck far out if its log density stays below all that the others commonly
    reach, which is so for about 1 chain in 100 at one sweep, but hardly for a whole
    short run. In many dimensions that can pass unseen, and then the chain is one that
    never moves.
    """
    sweep, idle = choice.sweep(), np.zeros(chains.count, int)
    for _ in range(SETTLING_ROUNDS):
        _, log_p, info = chains.run(sweep, SETTLING_SWEEPS, choice.work)
        rates = info.acceptance[..., choice.singles].mean(1)
        idle = (idle + 1) * (rates < IDLE * np.median(rates))
        low, middle = np.quantile(log_p, [0.25, 0.5])
        stuck = (log_p.max(1) < middle - FAR_OUT * (middle - low)) | (idle > PATIENCE)
        if stuck.all() or not (stuck.any() or idle.any()):
            return
        positions, idle[stuck] = chains.positions, 0
        positions[stuck] = positions[random.choice(np.flatnonzero(~stuck), stuck.sum())]
        chains.place(sweep.foliation, positions)


class Trial(NamedTuple):
    """What a short run shows of a choice. Durations are in sweeps per fresh draw."""

    choice: Choice
    acceptance: float
    holding: float
    """The duration if accepted draws were independent: 1 + 2 Σₖ P(k rejections)."""
    drifting: float
    """That of the slowest direction: (1 + ρ) / (1 − ρ), for its autocorrelation ρ."""

    @property
    def cost(self) -> float:
        return self.choice.work * max(self.holding, self.drifting)


def tune_steps(choice: Choice, chains: Chains) -> tuple[Choice, float]:
    """The fewest leapfrog steps accepted often enough, and their work per fresh draw.

    The path is then lengthened for as long as some direction only drifts along it.
    """
    best = try_out(replace(choice, turns=1), chains)
    climbing = best.acceptance < ACCEPTANCE
    most = LEAPFROG_STEPS[-1]
    while climbing and best.acceptance < ACCEPTANCE and best.choice.steps < most:
        other = try_out(replace(best.choice, rung=best.choice.rung + 1), chains)
        if best.acceptance > 0.6 and other.acceptance < best.acceptance + 0.04:
            break  # A wall: more steps buy little.
        best = other
    while not climbing and best.choice.rung and best.acceptance > ACCEPTANCE + 0.05:
        other = try_out(replace(best.choice, rung=best.choice.rung - 1), chains)
        if other.acceptance < ACCEPTANCE:
            break
        best = other
    while best.drifting > 3 * best.holding and 2 * best.choice.steps <= MAX_STEPS:
        rung, turns = max(best.choice.rung, 1), 2 * best.choice.turns
        other = try_out(replace(best.choice, rung=rung, turns=turns), chains)
        if other.cost > 1.2 * best.cost or turns > MAX_TURNS:
            break
        best = other
    return best.choice, best.cost


def try_out(choice: Choice, chains: Chains) -> Trial:
    """A short run. Unlike its acceptance, `holding` charges for where chains stick."""
    record = _run(choice, chains, _affordable(choice, chains), local=1e-9)
    rejection = 1 - record.info.acceptance[..., choice.singles]
    held, holding = rejection, 1.0
    for lag in range(1, rejection.shape[1]):
        holding += 2 * held.mean()
        held = held[:, :-1] * rejection[:, lag:]

    z = choice.preconditioner.coordinates(record.values)
    z = np.concatenate([z, record.values[..., : choice.problem.dense]], axis=2)
    jumps = np.mean(np.diff(z, axis=1) ** 2, axis=(0, 1)) / (z.var((0, 1)) + 1e-300)
    luck = math.sqrt(8 * math.log(len(jumps)) / rejection.size)
    least = jumps.min() * (1 + luck) + 1e-4  # The least of many estimates is too small.
    return Trial(choice, 1 - rejection.mean(), holding, 4 / least - 1)


def _best_blocks(choice: Choice, divergences: np.ndarray, chains: Chains) -> Choice:
    """Give the least normal directions blocks of their own, if that measures better."""
    singles = int(np.sum(divergences > 0.5))
    few = 0 < singles <= min(MAX_SINGLES, choice.problem.dimension - 1)
    to_blame = divergences[:singles].sum() > divergences.sum() / 2
    if not (few and to_blame) or choice.steps < max(4, 2 * singles):
        return choice
    split, _ = tune_steps(replace(choice, singles=singles), chains)

    def rate(choice: Choice) -> float:
        record = _run(choice, chains, 100 * chains.count)
        found = diagnose(record.values[..., : choice.problem.dense])
        return found.ess.min() / choice.work

    return max(choice, split, key=rate)


def _run(choice: Choice, chains: Chains, draws: int, **options: float) -> Record:
    sweeps = max(8, math.ceil(draws / chains.count))
    return chains.run(choice.sweep(**options), sweeps, choice.work, positions=True)


def _affordable(choice: Choice, chains: Chains) -> int:
    """How many draws one trial takes."""
    return int(np.clip(chains.trial_draws(choice.sweep(), choice.work), 128, 2000))
