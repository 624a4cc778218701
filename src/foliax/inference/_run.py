"""From a problem to draws: warm up, then sample until the criteria hold."""

import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from threadpoolctl import threadpool_limits

from foliax._devices import Split
from foliax.errors import InputError
from foliax.inference._diagnostics import Diagnostics, diagnose
from foliax.inference._driver import Chains, Layout
from foliax.inference._problem import Plan, Problem
from foliax.inference._progress import Progress
from foliax.inference._result import LEAST_ESS, Result, need
from foliax.inference._store import Store
from foliax.inference._warmup import warm_up

BUDGET_SWEEPS = 1_000_000
"""By default a fit stops after this many sweeps over all chains, ..."""
BUDGET_WORK = 3e11
"""... or this much work, but not before `LEAST_BUDGET` sweeps a chain."""
LEAST_BUDGET = 2000
STORED_NUMBERS, LEAST_STORED = 100_000_000, 480
"""By default draws are thinned so as to hold so many numbers, or draws a chain."""
WATCHED = 40
"""So many parameters, the first or the worst yet, must pass before all are tried."""
MOST_NUMBERS = 2_000_000_000
MOST_CHAINS = 4096

type WarmUp = Callable[[Problem, Chains, np.random.Generator], Plan]


@dataclass(frozen=True)
class Settings:
    """What a user may ask of a run."""

    chains: int | None = None
    draws: int | None = None
    seed: int | None = None
    progress: bool = True
    checkpoint: str | os.PathLike[str] | None = None
    split: Split = None

    def __post_init__(self) -> None:
        for name, least in (("chains", 1), ("draws", 1), ("seed", 0)):
            value = getattr(self, name)
            whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
            if value is not None and not (whole and value >= least):
                raise InputError(
                    f"{name} must be a whole number of at least {least}, not {value!r}."
                )
        if (self.chains or 0) > MOST_CHAINS:
            raise InputError(f"chains is limited to {MOST_CHAINS:,}.")


def run(
    prepare: Callable[[], Problem], settings: Settings, warm: WarmUp = warm_up
) -> Result:
    """Sample the problem that `prepare` makes, whose time counts as warm-up.

    BLAS runs on one thread throughout: its sums would otherwise depend on the number of
    cores, and its idle threads would spin beside the chains.
    """
    seed = np.random.SeedSequence(settings.seed)
    if settings.seed is None:
        seed = np.random.SeedSequence(int(seed.generate_state(1)[0]))
    with (
        closing(Progress(settings.progress)) as progress,
        threadpool_limits(1, "blas"),
        jax.enable_x64(),
    ):
        with progress.phase("warmup"):
            problem = prepare()
            layout = Layout.choose(problem.density_work, settings.chains)
            _check_size(layout.chains, settings.draws or 1, problem.dimension)
            chains = Chains(layout, seed, progress)
            plan = warm(problem, chains, np.random.default_rng(seed.spawn(1)[0]))
        if settings.draws is None:
            store, diagnostics = _until_converged(plan, chains)
        else:
            store = Store(plan, chains, settings.draws)
            store.extend_to(settings.draws)
            diagnostics = _check(store.record.values, chains)
    attributes: dict[str, Any] = {
        "seed": seed.entropy,
        "sampler": plan.description,
        "thin": store.thin,
    }
    return Result(store.record, diagnostics, attributes | progress.times)


def _until_converged(plan: Plan, chains: Chains) -> tuple[Store, Diagnostics]:
    """Extend the run, each time to what the last check predicts will be enough."""
    dimension, sweeps = chains.recorded, min(BUDGET_SWEEPS, BUDGET_WORK / plan.work)
    budget = max(LEAST_BUDGET, int(sweeps / chains.count))
    room = max(LEAST_STORED, STORED_NUMBERS // (chains.count * dimension))
    # R-hat needs about 200 draws a chain, and more than that costs little if cheap.
    cheap = min(1000, 2e8 / (plan.work * chains.count))
    wanted = int(max(200, 2 * LEAST_ESS / chains.count, cheap))
    store = Store(plan, chains, min(room, budget))
    watched = np.arange(min(dimension, WATCHED))
    while True:
        wanted = min(wanted, budget)
        store.extend_to(wanted)
        found = _check(store.record.values[..., watched], chains)
        if need(found).max() <= 1 or wanted == budget:
            if len(watched) < dimension:
                found = _check(store.record.values, chains)
                watched = np.argsort(need(found))[-WATCHED:]
            if need(found).max() <= 1 or wanted == budget:
                return store, found
        wanted = int(wanted * np.clip(1.2 * need(found).max(), 1.3, 4))


def _check(values: np.ndarray, chains: Chains) -> Diagnostics:
    with chains.progress.phase("diagnostics"):
        return diagnose(values)


def _check_size(chains: int, draws: int, dimension: int) -> None:
    if chains * draws * (dimension + 3) > MOST_NUMBERS:
        raise InputError(
            f"{chains:,} chains of {draws:,} draws of {dimension:,} parameters would "
            f"take more than the limit of {8 * MOST_NUMBERS / 1e9:.0f} GB. "
            "Ask for fewer draws."
        )
