"""From a problem to draws: warm up, then sample until the criteria hold."""

import secrets
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from foliax._arrays import on_cpu
from foliax._compiled import holding_programs
from foliax._devices import Team, watching
from foliax._memory import check_memory
from foliax._process import one_blas_thread
from foliax.errors import InputError
from foliax.inference import _independence
from foliax.inference._checkpoint import Checkpoint
from foliax.inference._diagnostics import Diagnostics, diagnose, suspects
from foliax.inference._driver import Chains
from foliax.inference._moments import moment_ess
from foliax.inference._multimodal import warm_up
from foliax.inference._placement import Layout, cores
from foliax.inference._problem import Plan, Problem
from foliax.inference._progress import Progress
from foliax.inference._result import MIN_ESS, MIN_MOMENT_ESS, Result, need
from foliax.inference._settings import Settings
from foliax.inference._store import REPORTED, Store

BUDGET_SWEEPS = 1_000_000
"""By default a fit stops after so many sweeps over all chains, 1,000 for each effective
draw that it needs, ..."""
BUDGET_WORK = 3e11
"""... or this much work, five minutes of a core, but not before `MIN_BUDGET` sweeps a
chain."""
MIN_BUDGET = 2000  # ten times what R-hat needs of chains that mix
STORED_NUMBERS, MIN_STORED = 100_000_000, 480
"""By default draws are thinned to so many numbers, 800 MB, or to so many draws a
chain."""
FEWER_STORED = 400
"""Eight chains of so many independent draws meet R-hat in a million parameters."""
WATCHED = 40
"""Diagnostics are costly, so these few parameters, the first or worst, must pass
first."""
SCREENED = 500
"""Of more parameters, those that look worst at a glance must pass next."""
LATE_AGREEMENT = 0.8
"""Half of a stationary run falls twice as far short of the criteria as the whole. If
the later half falls only so many times as far, the earlier one was not stationary."""
MANY, PLACING, FEW_CHAINS = 10_000, 120, 8
"""With so many parameters, and under so much work for each, placing them outweighs the
rows. Wide batches then gain nothing, and R-hat needs fewer draws of fewer chains."""
DEAR = 2e10
"""Where the usual draws would be more work than this, a check costs nothing beside
them. The first then comes at 60% of those, which is enough if they are independent."""
HOPELESS = 30
"""Independence chains give way to compiled ones once they seem to need so many times
their budget. An early check can overstate the need tenfold."""
SLOW, EARLY = 1e9, 1000
"""If the first check is a second's work away, their largest weights get an early look.
So few points overstate the need by up to so much more."""
MAX_RESTARTS = 3  # chains that keep drifting must end in a verdict

type WarmUp = Callable[[Problem, Chains, np.random.Generator], Plan]


class _Sampled(NamedTuple):
    store: Store
    plan: Plan
    diagnostics: Diagnostics
    moments: np.ndarray


@holding_programs()
def run(
    prepare: Callable[[], Problem],
    settings: Settings,
    warm: WarmUp = warm_up,
    kind: type[Chains] = Chains,
) -> Result:
    """Sample the problem that `prepare` makes, whose time counts as warm-up, with
    chains of some `kind`.

    BLAS runs on one thread throughout: its sums would otherwise depend on the number of
    cores, and its idle threads would spin beside the chains.
    """
    team, file = Team(settings.split), None
    with ExitStack() as stack:
        stack.enter_context(watching(team))
        asked = (settings.chains, settings.draws, settings.seed, settings.split)
        shared = settings.subject.text if settings.split == "chains" else ""
        team.agree(repr(asked), shared, settings.checkpoint is None)
        if settings.checkpoint is not None:
            file = Checkpoint(settings.checkpoint, settings.subject, team)
            settings = _resumed(settings, stack.enter_context(closing(file)))
        progress = Progress(settings.progress and team.index == 0)
        stack.enter_context(closing(progress))
        stack.enter_context(one_blas_thread())
        stack.enter_context(jax.enable_x64())

        with progress.phase("warmup"):
            problem = prepare()
            if file is not None:
                file.check(problem.target, problem.dimension)
            seed = _seed(settings, team)
        save = file and partial(file.write, target=problem.target)
        found = _by_independence(problem, settings, seed, progress)
        if found is None:
            with progress.phase("warmup"):
                problem = problem.on_device()
                chains = make_chains(problem, settings, seed, progress, kind)
                plan = warm(problem, chains, _warm_up_stream(seed))
            found = _sample(plan, chains, settings, _budget(plan, chains), save)
        store, plan, diagnostics, moments = found
        ending = store.ending()
    attributes: dict[str, Any] = {
        "seed": seed,
        "sampler": plan.description,
        "thin": store.thin,
    }
    if settings.split:
        attributes |= {"split": settings.split, "processes": team.size}
    attributes |= progress.times | ({"interrupted": 1} if store.interrupted else {})
    result = Result(
        store.record, diagnostics, attributes, ending=ending, moments=moments
    )
    return replace(result, work=plan.work * ending.chains * ending.sweeps)


def check_size(settings: Settings, size: int, chains: int = 16) -> None:
    """Refuse, before any work, draws of `size` numbers that memory cannot hold."""
    held = settings.past.ending.draws if settings.past else 0
    draws = settings.draws or max(MIN_STORED, held)
    chains = settings.chains or chains
    diagnostics = 40 * size + 12 * min(size, max(2, cores())) * draws
    check_memory(
        8 * chains * (draws * (size + REPORTED) + diagnostics),
        f"{chains:,} chains of {draws:,} draws of {size:,} parameters",
        "Ask for fewer draws or chains.",
    )


def _resumed(settings: Settings, file: Checkpoint) -> Settings:
    if (past := file.open()) is None:
        return settings
    ending = past.ending
    file.require(settings.seed in (None, ending.seed), f"seed={ending.seed}")
    file.require(settings.chains in (None, ending.chains), f"chains={ending.chains}")
    if settings.draws is not None and settings.draws < ending.draws:
        raise InputError(
            f"The checkpoint {file.name} already holds {ending.draws:,} draws a chain. "
            "Ask for at least as many, or name another file."
        )
    return replace(settings, past=past)


def _seed(settings: Settings, team: Team) -> int:
    seed = settings.seed if settings.past is None else settings.past.ending.seed
    if seed is None:
        return int.from_bytes(team.from_first(lambda: secrets.token_bytes(4)))
    return seed


def _warm_up_stream(seed: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed).spawn(1)[0])


def _by_independence(
    problem: Problem,
    settings: Settings,
    seed: int,
    progress: Progress,
    restarts: int = 0,
) -> _Sampled | None:
    """None if that would take longer, or has not converged in as long.

    Cheap chains that fall short get a second try, with a thorough proposal. What holds
    them may be a thin arm of the posterior, which local moves would miss unnoticed.

    A run goes on as it began. One with a checkpoint, or split, is meant to be long.
    """
    ending = settings.past and settings.past.ending
    long = settings.checkpoint is not None or settings.split
    suited = problem.batched and not problem.needs_gradients
    if long or not suited or (ending and not ending.independent):
        return None
    count = ending.chains if ending else settings.chains
    count = count or _default_chains(problem, settings, independent=True)
    check_size(settings, problem.dimension, count)
    draws = count * (settings.draws or _first_goal(count, problem.dimension))
    with progress.phase("warmup"):
        random = _warm_up_stream(seed)
        thorough = bool(ending.restarts if ending else restarts)
        wanted = None if ending else draws + _independence.START * count
        plan = _independence.plan_independence(problem, random, wanted, thorough)
    again = not thorough and _independence.worth_a_second_try(problem, plan)
    if plan is not None and (ending or not (again and _independence.misses_arms(plan))):
        with progress.phase("warmup"):
            chains = _independence.IndependenceChains(count, seed, progress, plan.sweep)
        if ending:
            return _sample(plan, chains, settings, _budget(plan, chains), None)
        sweeps = int(2 * _independence.budget(problem) / plan.work / count)
        budget = min(sweeps, _independence.MAX_SWEEPS, _budget(plan, chains))
        hopeless = budget * (1 if again else HOPELESS)
        found = _sample(plan, chains, settings, budget, None, hopeless)
        found.store.restarts = restarts
        enough = settings.draws is None or draws >= 4 * MIN_ESS
        if not enough or found.store.interrupted or need(*found[2:]).max() <= 1:
            return found
    return _by_independence(problem, settings, seed, progress, 1) if again else None


def _sample(
    plan: Plan,
    chains: Chains,
    settings: Settings,
    budget: int,
    save: Any,
    hopeless: float = np.inf,
) -> _Sampled:
    least = MIN_STORED if chains.count < FEW_CHAINS else FEWER_STORED
    room = max(least, STORED_NUMBERS // (chains.count * chains.recorded))
    store = Store(
        plan, chains, settings.draws or min(room, budget), settings.past, save
    )
    check = partial(_check, store, chains, settings.fixed)
    with store.interruptible():
        if settings.draws is None:
            found = _until_converged(store, plan, chains, budget, check, hopeless)
        else:
            store.goal = 0
            store.extend_to(settings.draws * store.thin)
            found = check()
    # A run that gave up has checked few parameters, yet Ctrl-C makes it the result.
    if store.interrupted and len(found[1]) < chains.recorded:
        found = check()
    return _Sampled(store, plan, *found)


def make_chains(
    problem: Problem,
    settings: Settings,
    seed: int,
    progress: Progress,
    kind: type[Chains] = Chains,
) -> Chains:
    count, batches = settings.chains, 0
    if settings.past is not None:
        count, batches = settings.past.ending.chains, settings.past.ending.batches
    count = count or settings.usual_chains
    count = count or _default_chains(problem, settings, independent=False)
    layout = Layout.choose(problem.density_work, count, settings.split)
    layout = replace(layout, batches=batches or layout.batches)
    check_size(settings, problem.dimension, layout.chains)
    return kind(layout, seed, progress, settings.split)


def _default_chains(problem: Problem, settings: Settings, independent: bool) -> int:
    """With `draws` the count is the same for both samplers, and so is the total."""
    size, work = problem.dimension, problem.density_work
    if not (settings.draws or settings.split):
        if independent:
            return _independence.CHAINS
        if on_cpu() and (problem.whitened or (size > MANY and work < PLACING * size)):
            return FEW_CHAINS
    return Layout.choose(work, None, settings.split).chains


def _budget(plan: Plan, chains: Chains) -> int:
    """The most sweeps that a chain takes by default."""
    sweeps = min(BUDGET_SWEEPS, BUDGET_WORK / plan.work)
    return max(MIN_BUDGET, int(sweeps / chains.count))


def _first_goal(chains: int, parameters: int) -> int:
    """The sweeps that usually meet the criteria, if two make an effective draw.

    R-hat² − 1 is then about (2F − 1) / (half a chain's draws), where F is the largest
    of the parameters' χ² over its degrees of freedom, one fewer than the half chains.
    """
    tail = np.log(3 * parameters) / (2 * chains - 1)
    largest = 1 + 1.5 * np.sqrt(tail) + 1.5 * tail
    return int(max(200, 2 * MIN_ESS / chains, 100 * (2 * largest - 1)))


def _until_converged(
    store: Store,
    plan: Plan,
    chains: Chains,
    budget: int,
    check: Callable[..., Any],
    hopeless: float,
) -> tuple[Diagnostics, np.ndarray]:
    """Extend the run, each time to what the last check predicts will be enough. It ends
    early if that is a `hopeless` number of sweeps.

    If the chains came to agree only in its later half, all draws so far count as
    warm-up. The goal still grows, so a rare region that they did belong in is met
    again.
    """
    if not store.goal:
        cheap = min(1000, chains.spare_work / (plan.work * chains.count))
        wanted = int(max(_first_goal(chains.count, chains.recorded), cheap))
        if wanted * chains.count * plan.work > DEAR:
            wanted = int(0.6 * wanted)
        store.goal = max(min(wanted, budget), store.sweeps)
        store.watched = list(range(min(chains.recorded, WATCHED)))
        if hopeless < np.inf and store.goal * chains.count * plan.work > SLOW:
            store.extend_to(store.goal // 8)
            if chains.shortfall * store.sweeps > EARLY * hopeless:
                return check(store.watched)
    while True:
        store.extend_to(store.goal)
        last = store.interrupted or store.goal >= budget
        found = check(store.watched)
        if need(*found).max() <= 1 and chains.recorded > SCREENED and not last:
            with chains.progress.phase("diagnostics"):
                store.watched = suspects(store.record.values, WATCHED)
            found = check(store.watched)
        if need(*found).max() <= 1 or last:
            if len(store.watched) < chains.recorded:
                found = check()
            if need(*found).max() <= 1 or last:
                return found
            store.watched = np.argsort(need(*found))[-WATCHED:].tolist()
        lack = need(*found).max()
        if lack * store.sweeps > hopeless:
            return found
        # Where an independence chain sticks, it belongs.
        if store.restarts < MAX_RESTARTS and not chains.independent:
            later = need(*check(store.watched, later=True)).max()
            if later < LATE_AGREEMENT * lack:
                store.restart()
                lack = later
        store.goal = min(int(store.goal * np.clip(1.2 * lack, 1.3, 4)), budget)


def _check(
    store: Store,
    chains: Chains,
    fixed: tuple[int, ...],
    which: Any = slice(None),
    later: bool = False,
) -> tuple[Diagnostics, np.ndarray]:
    """Of some parameters, in all draws or their later half. Every draw of a `fixed` one
    is effective."""
    values = store.record.values
    values = values[:, later * values.shape[1] // 2 :, which]
    with chains.progress.phase("diagnostics"):
        found, moments = diagnose(values), moment_ess(values)
    constant = np.isin(np.arange(chains.recorded)[which], fixed)
    found.ess_bulk[constant] = found.ess_tail[constant] = values[..., 0].size
    found.r_hat[constant], moments[constant] = 1, np.inf
    return found, np.minimum(moments, MIN_MOMENT_ESS / (chains.shortfall + 1e-300))
