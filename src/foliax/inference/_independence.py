"""Chains of independent proposals, for a target that is close to one.

Each sweep is one step of multiple-try Metropolis with independent proposals (Liu, Liang
and Wong 2000). Of M fresh points, with weights w = π / q that add up to W, one is
picked in proportion to its weight, and accepted with probability

    min(1, W / (W − w_picked + w_current)).

No proposal depends on a chain, so hundreds are evaluated at once, and no sampler is
compiled.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from foliax._arrays import log_sum_exp
from foliax._memory import reuse_freed_memory
from foliax.inference._driver import Chains, Keep
from foliax.inference._placement import Layout, cores
from foliax.inference._problem import Plan, Problem
from foliax.inference._progress import Progress
from foliax.inference._proposal import Proposal, Proposed, clipped

START = 16
"""A chain starts at the pick of so many steps' points."""
CHAINS = 4
"""R-hat needs every chain to be long, and more would not be quicker here."""
BUDGET = 5e9
"""Of counted work: about what the compiled moves take to compile and to converge."""
FACTORINGS = 4e4
"""A factorisation is no quicker compiled, and its gradient is dear. Those moves take at
least so many."""
MAX_SWEEPS = 8000
"""Chains that have not converged by then are held by a tail that needs local moves."""
TRIALS = 512, 1024, 2048, 3072, 4096, 4096
"""The points of each round of fitting a proposal."""
MORE_TRIALS, PATCHINGS = 12, 10
"""Each round reaches about one sd further into a tail. Together they cost about as many
points as chains that fall short."""
CHEAP = 3e4
"""Of one point's work. Those rounds then take less time than compiling would."""
FEW_TRIES = 10
"""A proposal that needs more is poor in the effects too, which no mixture mends."""
FEW_DENSE = 10
"""A thorough mixture takes in the coefficients too if it then has so few dimensions,
and so follows their bends."""
GOOD, FAIR = 0.65, 0.5
"""Rounds end at this share of effective points, or at the lower one if they are dear.
The wider parts of a proposal hold it under about 0.8."""
MAX_SPENT = 30
"""With more points to an effective one, their weights tell too little of the tails."""
MIN_SHARE = 0.02
"""Each mode is proposed at least so often, in case its mass is underestimated."""
TAIL, UNSEEN = 100, 0.003
"""So many of the largest weights show how much mass lies beyond them all. It may be so
much, which is under the error of a 2.5% quantile's probability at an ESS of 1,000."""


class _Step(NamedTuple):
    """The proposal of each mode, and how often each is used."""

    proposals: Sequence[Proposal]
    shares: np.ndarray
    tries: int

    @property
    def foliation(self) -> "_Step":
        """What `Chains.place` takes."""
        return self


def budget(problem: Problem) -> float:
    return BUDGET + FACTORINGS * (problem.modes or [problem])[0].factor_work


def worth_a_second_try(problem: Problem, plan: Plan | None) -> bool:
    """Whether a thorough proposal can be afforded, and has anything more to learn.

    It may cost a whole budget if there are thin arms, or if it takes in every
    coordinate. So small a posterior defeats the first proposal only by walls or arms,
    which are harder still for local moves.
    """
    mode = (problem.modes or [problem])[0]
    if mode.thin_arms or mode.dimension == mode.dense <= FEW_DENSE:
        points = TRIALS[0] * (MORE_TRIALS + PATCHINGS)
        return points * mode.density_work < budget(problem)
    step: Any = plan and plan.sweep
    learns = mode.hyperparameters or 0 < mode.dense <= FEW_DENSE
    cheap = step and step.proposals[0].work < CHEAP and step.tries <= FEW_TRIES
    return bool(learns and cheap)


def misses_arms(plan: Plan) -> bool:
    """Whether its chains might well converge without the posterior's thin arms."""
    step: Any = plan.sweep
    return step.proposals[0].problem.thin_arms and step.tries > round(2 / GOOD)


@np.errstate(all="ignore")
def plan_independence(
    problem: Problem,
    random: np.random.Generator,
    draws: float | None,
    thorough: bool = False,
) -> Plan | None:
    """None if so many `draws` in all would take longer than the budget. Without
    `draws` there is always a plan. A `thorough` one looks far longer for tails."""
    reuse_freed_memory()
    modes = problem.modes or [problem]
    if thorough and modes[0].dense <= FEW_DENSE:
        modes = [replace(each, hyperparameters=each.dense) for each in modes]
    proposals = list(map(Proposal.standard, modes))
    work = proposals[0].work
    if draws and draws * work > budget(problem):
        return None
    affordable = int(budget(problem) / 20 / work)
    proposals, variances = zip(
        *(e.skewed(random, 2 * affordable) for e in proposals), strict=True
    )
    if draws and not max(variances) < math.log(MAX_SPENT):
        return None
    fit = _fit_thoroughly if thorough else _fit
    fits = (fit(each, random, affordable) for each in proposals)
    proposals, log_weights = zip(*fits, strict=True)
    masses = softmax([log_sum_exp(each) - math.log(len(each)) for each in log_weights])
    shares = np.maximum(masses, MIN_SHARE) / np.maximum(masses, MIN_SHARE).sum()
    spent = masses**2 / shares @ list(map(_spent, log_weights))
    if draws and not (draws * spent * work < budget(problem) and spent < MAX_SPENT):
        return None
    # Fewer would leave more draws to store and to diagnose.
    tries = round(2 * np.fmin(spent, MAX_SPENT))
    description = f"independence moves, each the pick of {tries} proposals"
    return Plan(_Step(proposals, shares, tries), tries * work, description)  # pyright: ignore[reportArgumentType]


def _fit(
    proposal: Proposal, random: np.random.Generator, affordable: int
) -> tuple[Proposal, np.ndarray]:
    """The last proposal, and the log weights of the one before."""
    log_w = np.zeros(0)
    for i, wanted in enumerate(TRIALS):
        count = max(TRIALS[0], min(wanted, affordable))
        proposal, log_w = proposal.trial(random, count)
        good = GOOD if count == wanted else FAIR
        if _efficiency(softmax(log_w)) > good:
            break
        if i and not _efficiency(clipped(log_w)) > 2 / MAX_SPENT:
            break
    return proposal, log_w


def _fit_thoroughly(
    proposal: Proposal, random: np.random.Generator, affordable: int
) -> tuple[Proposal, np.ndarray]:
    """Likewise, with more rounds, and then with patches."""
    proposal, log_w = _fit(proposal, random, affordable)
    count = max(TRIALS[0], min(TRIALS[-1], affordable))
    for _ in range(MORE_TRIALS):
        proposal, log_w = proposal.trial(random, count)
    for _ in range(PATCHINGS):
        proposal = proposal.patched(random, count)
    return proposal, log_w


def _efficiency(weights: np.ndarray) -> float:
    """The share of effective points, 1 / (n Σw²), for weights that add up to 1."""
    return float(1 / (weights @ weights) / len(weights))


def _spent(log_w: np.ndarray) -> float:
    """The points that make an effective one. A few large weights count for less than in
    full, since the next proposal has been fitted to them."""
    return 1 / max(_efficiency(softmax(log_w)), _efficiency(clipped(log_w)) / 2)


def unseen(largest: np.ndarray, log_total: float) -> tuple[float, float]:
    """The share of the mass beyond the `TAIL` largest log weights, in order, and
    the shape k of their Pareto tail, by Hill's estimator. Such a tail holds k / (1 − k)
    times the largest weight beyond that."""
    k = min(np.mean(largest[1:] - largest[0]), 0.9)
    return np.exp(largest[0] - log_total) * TAIL**k * k / (1 - k), k


class IndependenceChains(Chains):
    """Random numbers are a function of the seed, the stream and the sweep's number."""

    independent = True
    spare_work = 0.0

    def __init__(self, count: int, seed: int, progress: Progress, step: Any) -> None:
        super().__init__(Layout(count, 1), seed, progress)
        self._step: _Step = step
        random = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(1,)))
        # Picked from many, the chains start in the posterior, and in any of its modes.
        spare = step.proposals[0].width // count * (len(step.proposals) > 1)
        tries = max(START * step.tries, spare)
        self._state = self._propose(random, count, tries)[0]
        self._largest, self._seen = np.full(TAIL, -np.inf), np.array([0, -np.inf])

    @property
    def recorded(self) -> int:
        return self.draws.shape[1]

    @property
    def shortfall(self) -> float:
        """How many times more points would leave only `UNSEEN` of the mass unseen. That
        share falls as n^(k − 1)."""
        count, log_total = self._seen
        if count < 10 * TAIL:
            return 0.0
        share, k = unseen(self._largest, log_total)
        return float(share / UNSEEN) ** (1 / (1 - k))

    def snapshot(self) -> list[np.ndarray]:
        return [self._state, self._largest, self._seen]

    def restore(self, snapshot: Sequence[np.ndarray]) -> None:
        self._state, self._largest, self._seen = snapshot

    def place(self, foliation: Any, positions: np.ndarray) -> None:
        modes = positions[:, 0].astype(int).clip(0, len(self._step.shares) - 1)
        self._state = np.empty_like(self._state)
        for mode in np.unique(modes).tolist():
            found = self._step.proposals[mode].weigh(positions[modes == mode, 1:].T)
            self._state[modes == mode] = self._state_of(mode, found, slice(None))

    def advance(
        self,
        sweep: Any,
        work: float,
        span: range,
        keep: Keep,
        enough: Callable[[], bool] = bool,
        positions: bool = False,
        stream: int = 0,
    ) -> int:
        step, first, count = self._step, self._step.proposals[0], self.count
        stride = max(1, first.width // (count * step.tries))

        def propose(origin: int) -> Any:
            seeds = np.random.SeedSequence(self.seed, spawn_key=(stream, 0, origin))
            random = np.random.default_rng(seeds)
            return self._propose(random, stride * count, step.tries)

        done = span.start
        for some in batched(
            range(done - done % stride, span.stop, stride), 8 * cores()
        ):
            if enough():
                break
            for origin, found in zip(some, first.each(propose, some), strict=True):
                start, done = done, min(origin + stride, span.stop)
                part = slice((start - origin) * count, (done - origin) * count)
                states, reports = self._judge(*(each[part] for each in found))
                taken = slice(-start % span.step, None, span.step)
                places = slice(-(-start // span.step), -(-done // span.step))
                keep(0, places, states[taken, :, self._first_draw :], reports[taken])
                self.progress.advance((done - start) * count)
        return done

    @property
    def _first_draw(self) -> int:
        """A state holds the log weight, the log density, the mode, the position, and
        from here on the draw."""
        return 3 + self._step.proposals[0].problem.dimension

    def _gather(self, name: str) -> np.ndarray:
        parts = {"log_density": 1, "position": slice(2, self._first_draw)}
        return self._state[:, parts.get(name, slice(self._first_draw, None))]

    def _state_of(self, mode: int, found: Proposed, which: Any) -> np.ndarray:
        log_w = found.log_weights[which] - math.log(self._step.shares[mode])
        head = log_w, found.log_densities[which], np.full(len(log_w), mode)
        return np.vstack([*head, found.positions[:, which], found.draws[:, which]]).T

    def _propose(self, random: np.random.Generator, count: int, tries: int) -> Any:
        """For so many steps: the state picked, the log weights of all tries with the
        pick's first, a uniform number, and how many densities were NaN."""
        step, total = self._step, count * tries
        modes = np.searchsorted(np.cumsum(step.shares)[:-1], random.random(total))
        (log_w, log_p), places, found = np.empty((2, total)), np.empty(total, int), {}
        for mode in np.unique(modes).tolist():
            own = np.flatnonzero(modes == mode)
            found[mode] = each = step.proposals[mode].draw(random, len(own))
            log_w[own] = each.log_weights - math.log(step.shares[mode])
            log_p[own], places[own] = each.log_densities, np.arange(len(own))
        by_step, steps = log_w.reshape(count, tries).copy(), np.arange(count)
        pick = (by_step + random.gumbel(size=by_step.shape)).argmax(1)
        picked = steps * tries + pick
        by_step[steps, pick], by_step[:, 0] = by_step[:, 0].copy(), log_w[picked]
        states = np.empty((count, self._first_draw + len(found[modes[0]].draws)))
        for mode, each in found.items():
            own = modes[picked] == mode
            states[own] = self._state_of(mode, each, places[picked[own]])
        failed = np.isnan(log_p).reshape(count, tries).sum(1)
        return states, by_step, random.random(count), failed

    def _judge(
        self,
        picks: np.ndarray,
        log_w: np.ndarray,
        uniform: np.ndarray,
        failed: np.ndarray,
    ) -> list[np.ndarray]:
        """Take those steps, chain after chain in each sweep. Returns the states after
        them and their reports, as (sweep, chain, ·)."""
        count, states = self.count, np.vstack([self._state, picks])
        whole = log_sum_exp(log_w.T)
        others = np.logaddexp.reduce(log_w[:, 1:], 1)
        with np.errstate(all="ignore"):
            # A step is accepted if the current log weight is below this.
            limits = (whole + np.log(1 / uniform - np.exp(others - whole))).tolist()
            held, weights = list(range(count)), states[:, 0].tolist()
            for i, limit in enumerate(limits):
                held.append(count + i if weights[held[i]] < limit else held[i])
            current = states[held[:-count], 0]
            acceptance = np.exp(np.minimum(whole - np.logaddexp(others, current), 0))
        states = states[held[count:]]
        reports = states[:, 1], np.nan_to_num(acceptance), failed, 0 * failed
        self._state = states[-count:]
        self._largest = np.sort(np.append(self._largest, log_w))[-TAIL:]
        total = np.logaddexp.accumulate(np.append(self._seen[1], whole))[-1]
        self._seen = np.array([self._seen[0] + log_w.size, total])
        both = states, np.transpose(reports)
        return [each.reshape(-1, count, each.shape[1]) for each in both]
