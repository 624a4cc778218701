"""Warm up on any density: pilot chains, a flow if it pays, then the engine's plan."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import jax
import numpy as np

from foliax.errors import InputError
from foliax.inference import Plan, Problem, Result, Settings, run
from foliax.inference._driver import Chains, Record
from foliax.inference._preconditioner import fit_preconditioner
from foliax.inference._warmup import Choice, burn_in, enter, improve
from foliax.inference.density import _checks
from foliax.inference.density._affine import settle
from foliax.inference.density._fallback import robust_plan
from foliax.inference.density._pilots import PilotChains, PilotDraws
from foliax.inference.density._tails import extend_to_tails
from foliax.inference.density._tall import (
    ENOUGH,
    Points,
    choose_flow,
    conditioning_axes,
    encode,
    fisher_divergence,
    retrain,
)
from foliax.inference.thesis import Start, warm_up_method
from foliax.samplers import Affine, Approximation, Frame, Mapped, Method, TallFlow

POINTS = 3200
"""So many points train a flow, some 60 for each feature of its largest layer, ..."""
PILOT_WORK, MIN_POINTS = 3e9, 320
"""... if they cost under three seconds' work, but never fewer than two rounds give."""
MAX_FLOW_NUMBERS = 4_000_000  # points × dimension, which bounds the cost of training
WORTH_A_FLOW, FLOW_GAIN = 0.5, 0.6
"""The least divergence that calls for a flow, and the most of it that one may leave."""
FLOW_ROUNDS = 4  # a backstop: retraining ends once a round gains under 30%
MIN_JUDGED = 50  # draws a chain. Fewer say nothing of tails or modes
MAX_BLOCKED, MAX_SLICED = 0.08, 100
"""A density whose walls block so many proposals gets slices, which take about six
densities an axis, and so only up to this dimension."""


def run_density(
    prepare: Callable[[], tuple[Problem, np.ndarray]],
    settings: Settings,
    names: Sequence[str],
) -> Result:
    """Sample the problem that `prepare` makes, from the start that it gives."""
    posed = cache(prepare)
    warm_up = _WarmUp(lambda: posed()[1], names)
    result = run(lambda: posed()[0], settings, warm_up)
    return replace(result, failed_check=warm_up.failed_check(result.record))


@dataclass
class _WarmUp:
    """The warm-up, which remembers what the draws are checked against afterwards."""

    _start: Callable[[], np.ndarray]
    _names: Sequence[str]
    _by_slices: bool = False

    def failed_check(self, record: Record) -> str | None:
        draws, acceptance = record.values, record.info.acceptance[..., -1]
        if draws.shape[1] < MIN_JUDGED:
            return None
        missing = _checks.missing_mode(self._pilot_ends, draws, self._names)
        if missing or self._by_slices:
            return missing
        diverged = acceptance < _checks.DIVERGENT
        held = diverged if self._by_nuts else _checks.stuck(acceptance)
        return _checks.missing_tail(
            diverged,
            held,
            draws,
            self._pilots.evaluate,
            self._names,
            self._conditioning,
        )

    def __call__(
        self, problem: Problem, chains: Chains, random: np.random.Generator
    ) -> Plan:
        pilots = PilotChains(problem.target, self._start(), self._names, chains, random)
        sliceable = problem.dimension <= MAX_SLICED
        if pilots.nan_gradient.any() and not sliceable:
            name = self._names[int(pilots.nan_gradient.argmax())]
            raise InputError(
                f"The gradient for {name} is NaN. Look for NaN in the data, or in the "
                "branch that a jnp.where leaves out."
            )
        arrival = pilots.approach()
        weighty = pilots.deficits(arrival) < 6 + math.sqrt(problem.dimension)
        self._pilots, self._pilot_ends = pilots, arrival.positions[weighty, -1]

        pilot = pilots.run(MIN_POINTS)
        walled = pilot.blocked.mean() > MAX_BLOCKED
        if sliceable and (walled or pilots.nan_gradient.any()):
            self._by_slices = True
            return _slices(problem, pilots.run(2 * MIN_POINTS), chains, random)
        pilots.refit(pilot)
        flow = None
        if not walled and _divergence(pilot.points, pilots.affine) > WORTH_A_FLOW / 2:
            pilot = pilots.run(_points(problem))
            flow = _flow_that_pays(problem, pilot.points)
            pilots.refit(pilot)

        points, starts = pilot.points, _apart(pilot, pilots.affine, chains.count)
        if flow is None:
            choice = _begin(problem, None, points, starts, chains, pilots.affine)
        else:
            choice, flow = _with_flow(
                problem, flow, points, starts, chains, pilots, random
            )
        choice, self._conditioning = improve(choice, chains), conditioning_axes(flow)
        if flow is not None and _divergence(encode(flow, *points)) > ENOUGH:
            # One block would seldom enter the tails of the conditioning variables.
            singles = max(choice.singles, min(flow.latent_dim, problem.dense))
            choice = replace(choice, singles=singles)
        plan, self._by_nuts = robust_plan(choice, chains)
        if flow is None:
            return plan
        size = flow.latent_dim
        count = f"{size} directions" if size > 1 else "one direction"
        return replace(plan, description=f"a tall flow on {count}, {plan.description}")


def _with_flow(
    problem: Problem,
    flow: TallFlow,
    points: Points,
    starts: np.ndarray,
    chains: Chains,
    pilots: PilotChains,
    random: np.random.Generator,
) -> tuple[Choice, TallFlow]:
    """Retrain the flow by rounds, as each takes the chains further into the tails."""
    choice = _begin(problem, flow, points, starts, chains)
    for _ in range(FLOW_ROUNDS):
        sweeps = math.ceil(_points(problem) / chains.count)
        draws = chains.run(choice.sweep(), sweeps, choice.work).values
        positions, starts = draws.reshape(-1, problem.dimension), draws[:, -1]
        points = positions, pilots.evaluate(positions)[1]
        before, better = _divergence(encode(flow, *points)), retrain(flow, *points)
        if not _divergence(encode(better, *points)) < 0.7 * before - 1e-4:
            break
        choice = _begin(problem, flow := better, points, starts, chains)
    wider = extend_to_tails(flow, points, pilots.evaluate, random)
    if wider is not flow:
        choice = _begin(problem, wider, points, starts, chains)
    return choice, wider


def _points(problem: Problem) -> int:
    affordable = PILOT_WORK / (10 * problem.gradient_work)
    most = min(POINTS, MAX_FLOW_NUMBERS / problem.dimension)
    return int(max(MIN_POINTS, min(affordable, most)))


def _flow_that_pays(problem: Problem, points: Points) -> TallFlow | None:
    """A flow, if it cuts the divergence: it costs less than one more leapfrog step."""
    if problem.dimension == 1 or (plain := _divergence(points)) < WORTH_A_FLOW:
        return None
    flow = choose_flow(*points).flow
    pays = flow is not None and _divergence(encode(flow, *points)) < FLOW_GAIN * plain
    return flow if pays else None


def _divergence(points: Points, affine: Affine | None = None) -> float:
    """The Fisher divergence that the engine's preconditioner would leave."""
    z, gradients = (affine or settle(*points)).whiten(*points)
    if (size := z.shape[1]) > 100:
        return fisher_divergence(z, gradients)
    return fit_preconditioner(z, gradients, Frame.standard(size, size))[1].sum()


def _begin(
    problem: Problem,
    flow: TallFlow | None,
    points: Points,
    starts: np.ndarray,
    chains: Chains,
    affine: Affine | None = None,
) -> Choice:
    """Put the chains at `starts`, in coordinates that suit the points, and burn in."""
    if flow is not None:
        points, starts = encode(flow, *points), encode(flow, starts, 0 * starts)[0]
        size = sum(map(np.size, jax.tree.leaves((flow.mean, flow.log_sd, flow.mixing))))
        problem = _mapped(problem, flow, 100 * flow.latent_dim + 0.3 * size)
    affine, dimension = affine or settle(*points), problem.dimension
    preconditioner = Frame.standard(dimension, problem.dense)
    if problem.dense == dimension:
        guess = replace(preconditioner, directions=affine.root)
        preconditioner = fit_preconditioner(*points, guess)[0]
    else:
        problem = _mapped(problem, affine, 0.5 * affine.axes.size)
        starts = affine.whiten(starts, starts)[0]
    choice = Choice(problem, preconditioner)
    enter(choice, chains)
    chains.place(choice.sweep().foliation, starts)
    return burn_in(choice, chains)


def _mapped(problem: Problem, through: Affine | TallFlow, work: float) -> Problem:
    return replace(
        problem,
        target=Mapped(problem.target, through),
        density_work=problem.density_work + work,
        gradient_work=problem.gradient_work + 2 * work,
    )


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
