"""Warm up on any density: pilot chains, a search for modes, then the engine's plan."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from foliax.errors import InputError
from foliax.inference import Plan, Problem, Result, Settings, Variable, run
from foliax.inference._driver import Chains, Record
from foliax.inference._multimodal import weigh
from foliax.inference._placement import Layout
from foliax.inference._warmup import Choice, improve
from foliax.inference.density import _checks, _flow
from foliax.inference.density._affine import with_root
from foliax.inference.density._components import Components
from foliax.inference.density._density import WIDTH
from foliax.inference.density._eager import EagerChains
from foliax.inference.density._fallback import Trial, robust_plan
from foliax.inference.density._flow import MIN_POINTS, WORTH_A_FLOW, Reflected
from foliax.inference.density._modes import MAX_MODES, among_modes
from foliax.inference.density._peak import Peak
from foliax.inference.density._pilots import PilotChains, PilotDraws
from foliax.inference.density._search import (
    NEGLIGIBLE,
    find_modes,
    is_parted,
    summit,
)
from foliax.inference.density._tall import ENOUGH, conditioning_axes, encode
from foliax.inference.thesis import Start, warm_up_method
from foliax.samplers import Affine, Approximation, Method

VISITED = 3  # a mode within so much of the largest log mass must show in the draws
APART = 4  # sweeps between the starts that one of warm-up's chains hands on
MIN_JUDGED = 50  # draws a chain. Fewer say nothing of tails or modes
MAX_BLOCKED, MAX_SLICED = 0.08, 100
"""A density whose walls block so many proposals gets slices, which take about six
densities an axis, and so only up to this dimension."""


def run_density(
    prepare: Callable[[], tuple[Problem, np.ndarray]],
    settings: Settings,
    variables: Sequence[Variable],
    components: Components | None = None,
) -> Result:
    """Sample the problem that `prepare` makes, from the start that it gives.

    A run with a checkpoint, or split, is meant to be long, so its sweep is compiled.
    """
    posed = cache(prepare)
    warm_up = _WarmUp(lambda: posed()[1], variables, components)
    long = settings.checkpoint is not None or settings.split
    result = run(lambda: posed()[0], settings, warm_up, Chains if long else EagerChains)
    return replace(result, failed_check=warm_up.failed_check(result.record))


@dataclass
class _WarmUp:
    """The warm-up, which remembers what the draws are checked against afterwards."""

    _start: Callable[[], np.ndarray]
    _variables: Sequence[Variable]
    _components: Components | None
    _by_slices: bool = False
    _conditioning: Sequence[int] = ()
    _modes: int = 1

    @property
    def _names(self) -> list[str]:
        return [name for each in self._variables for name in each.element_names]

    @np.errstate(all="ignore")
    def failed_check(self, record: Record) -> str | None:
        draws, acceptance = record.values, record.info.acceptance[..., -1]
        if self._modes > MAX_MODES:
            return _checks.too_many_modes(self._modes, MAX_MODES)
        if draws.shape[1] < MIN_JUDGED:
            return None
        names = self._names
        missing = _checks.missing_mode(self._pilot_ends, draws, names)
        if missing or self._by_slices:
            return missing
        diverged = acceptance < _checks.DIVERGENT
        held = diverged if self._by_nuts else _checks.stuck(acceptance)
        if self._seen.reflection is not None:
            names = [f"a combination of {name} and others" for name in names]
        return _checks.missing_tail(
            diverged, held, self._seen.of(draws), self._seen, names, self._conditioning
        )

    @np.errstate(all="ignore")  # Chains try points at which a density overflows.
    def __call__(
        self, problem: Problem, chains: Chains, random: np.random.Generator
    ) -> Plan:
        density: Any = problem.target
        pilots = PilotChains(density, self._start(), self._names, random)
        self._seen, sliceable = Reflected(density), problem.dimension <= MAX_SLICED
        if pilots.nan_gradient.any() and not sliceable:
            name = self._names[int(pilots.nan_gradient.argmax())]
            raise InputError(
                f"The gradient for {name} is NaN. Look for NaN in the data, or in the "
                "branch that a jnp.where leaves out."
            )
        own = chains
        if not isinstance(chains, EagerChains) or chains.count != WIDTH:
            own = EagerChains(Layout(WIDTH, 2), chains.seed, chains.progress)
        if len(peaks := self._explore(problem, pilots, random)) > 1:
            self._modes, least = len(peaks), peaks[0].log_mass - VISITED
            heavy = [each.centre for each in peaks if each.log_mass > least]
            self._pilot_ends = np.vstack([self._pilot_ends, *heavy])
            choice = weigh(among_modes(problem, peaks[:MAX_MODES]), own, random)
            trial = _described(
                robust_plan(choice, own), f"{len(peaks[:MAX_MODES])} modes"
            )
        else:
            pilot = pilots.run(MIN_POINTS)
            walled = bool(pilot.blocked.mean() > MAX_BLOCKED)
            if sliceable and (walled or pilots.nan_gradient.any()):
                self._by_slices, problem = True, replace(problem, target=density.plain)
                return _slices(problem, pilots.run(2 * MIN_POINTS), chains, random)
            trial = self._one_mode(problem, pilots, pilot, walled, own, random)
        plan, self._by_nuts = trial.plan, trial.by_nuts
        if own is not chains:
            sweeps = APART * math.ceil(chains.count / WIDTH)
            seen = own.run(plan.sweep, sweeps, plan.work, positions=True).values
            starts = seen[:, APART - 1 :: APART].reshape(-1, seen.shape[2])
            chosen = (np.arange(chains.count) + 0.5) * len(starts) / chains.count
            chains.place(plan.sweep.foliation, starts[chosen.astype(int)])
        return plan

    def _explore(
        self, problem: Problem, pilots: PilotChains, random: np.random.Generator
    ) -> list[Peak]:
        """Bring the pilot chains to the mass, and find the modes that have some."""
        if problem.dense < problem.dimension or pilots.nan_gradient.any():
            self._approach(pilots)
            return []
        if first := summit(pilots.evaluate, pilots.positions, random):
            pilots.move_to(with_root(first.centre, first.root))
        mass = self._approach(pilots)
        bounds = accumulate((each.size for each in self._variables), initial=0)
        arrays, ends = [slice(*each) for each in pairwise(bounds)], self._pilot_ends
        peaks = find_modes(
            pilots.evaluate, pilots.affine, ends, arrays, random, self._components
        )
        # A peak weighs its mode better than a pilot chain, which may have been stuck.
        if not any(each.reaches(ends[0]) for each in peaks):
            peaks = [each for each in peaks if each.log_mass > mass - NEGLIGIBLE]
        if len(peaks) == 1 and is_parted(pilots.evaluate, peaks[0].centre, ends[0]):
            if peaks[0].log_mass > mass + NEGLIGIBLE / 2:
                pilots.move_to(with_root(peaks[0].centre, peaks[0].root))
                self._approach(pilots)
            else:  # The pilot chains' own mode has no peak to weigh it by.
                self._pilot_ends = np.vstack([ends, peaks[0].centre])
        return peaks

    def _approach(self, pilots: PilotChains) -> float:
        """Note where chains end with much mass about them. Returns its logarithm."""
        arrival, affine = pilots.approach(), pilots.affine
        masses = pilots.log_masses(arrival)
        order = np.argsort(-masses)
        weighty = masses[order] > masses.max() - 6 - math.sqrt(len(affine.scale))
        self._pilot_ends = arrival.positions[order[weighty], -1]
        return masses.max() + np.log(affine.scale).sum() + np.log(affine.stretch).sum()

    def _one_mode(
        self,
        problem: Problem,
        pilots: PilotChains,
        pilot: PilotDraws,
        walled: bool,
        chains: Chains,
        random: np.random.Generator,
    ) -> Trial:
        pilots.refit(pilot)
        flow = reflection = None
        if (
            not walled
            and _flow.divergence(pilot.points, pilots.affine) > WORTH_A_FLOW / 2
        ):
            pilot = pilots.run(_flow.affordable_points(problem))
            flow, reflection = _flow.flow_that_pays(problem, pilot.points)
            pilots.refit(pilot)
        starts = _apart(pilot, pilots.affine, chains.count)

        def plain() -> Choice:
            first = _flow.begin(
                problem, None, pilot.points, starts, chains, pilots.affine
            )
            return improve(first, chains)

        if flow is None:
            return robust_plan(plain(), chains)
        seen = self._seen = Reflected(pilots.evaluate, reflection)
        points = seen.points(pilot.points)
        choice, flow = _flow.with_flow(
            problem, flow, seen, points, seen.of(starts), chains, random
        )
        choice, self._conditioning = improve(choice, chains), conditioning_axes(flow)
        if _flow.divergence(encode(flow, *points)) > ENOUGH:
            # One block would seldom enter the tails of the conditioning variables.
            singles = max(choice.singles, min(flow.latent_dim, problem.dense))
            choice = replace(choice, singles=singles)
        trial = robust_plan(choice, chains, plain)
        leaves: Any = trial.plan.sweep.foliation
        if leaves.target is not choice.problem.target:
            return trial
        size = flow.latent_dim
        count = f"{size} directions" if size > 1 else "one direction"
        return _described(
            trial, f"a tall flow on {count}{' (oblique)' * bool(reflection)}"
        )


def _described(trial: Trial, first: str) -> Trial:
    description = f"{first}, {trial.plan.description}"
    return trial._replace(plan=replace(trial.plan, description=description))


def _apart(pilot: PilotDraws, affine: Affine, count: int) -> np.ndarray:
    """Starts for `count` chains, from pilot chains that are as far apart as can be."""
    z = affine.whiten(pilot.positions, pilot.gradients)[0].mean(1)
    gaps = np.linalg.norm(z[:, None] - z, axis=2)
    order = [int(gaps.sum(1).argmin())]
    while len(order) < len(z):
        order.append(int(gaps[order].min(0).argmax()))
    latest_first = pilot.positions[order, ::-1].swapaxes(0, 1)
    return np.resize(latest_first, (count, z.shape[1]))


def _slices(
    problem: Problem, pilot: PilotDraws, chains: Chains, random: np.random.Generator
) -> Plan:
    """A plan of slices, scaled by the draws' moments, since gradients miss walls."""
    positions = pilot.points[0]
    sds = positions.std(0) + 1e-300
    unit = (positions - positions.mean(0)) / sds
    correlation = 0.9 * unit.T @ unit / len(unit) + 0.1 * np.eye(len(sds))
    typical = positions[np.sum(unit**2, axis=1).argmin()]
    precision = np.linalg.inv(correlation) / np.outer(sds, sds)
    method = Method("conjugate_directions", subsampler="slice")
    start = Start(problem, method, Approximation(typical, precision))
    return warm_up_method(start, chains, random)
