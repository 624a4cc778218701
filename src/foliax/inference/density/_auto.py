"""Warm up on any density: scouts, a flow if it pays, then the engine's own plan."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from foliax.errors import InputError
from foliax.inference import Plan, Problem, Result, Settings, run
from foliax.inference._driver import Chains, Record
from foliax.inference._frames import fit_frame
from foliax.inference._warmup import Choice, burn_in, enter, improve
from foliax.inference.density import _doubts
from foliax.inference.density._affine import settle
from foliax.inference.density._reach import reach
from foliax.inference.density._rescue import secure
from foliax.inference.density._scouts import Scouts, Survey
from foliax.inference.density._tall import (
    ENOUGH,
    Points,
    choose_flow,
    driving,
    encode,
    fisher_divergence,
    retrain,
)
from foliax.inference.thesis import Start, warm_up_method
from foliax.samplers import Affine, Approximation, Frame, Mapped, Method, TallFlow

POINTS = 3200
"""So many train a flow, if they cost no more than `SURVEY_WORK`."""
SURVEY_WORK, LEAST_POINTS = 3e9, 320
MOST_FLOW_NUMBERS = 4_000_000
WORTH_A_FLOW, FLOW_GAIN = 0.5, 0.6
"""The least divergence that calls for a flow, and the most of it that one may leave."""
FLOW_ROUNDS = 4
FEWEST_JUDGED = 50
MOST_BLOCKED, MOST_SLICED = 0.08, 100
"""Up to this dimension, a density whose walls block so many proposals gets slices."""


def run_density(
    prepare: Callable[[], tuple[Problem, np.ndarray]],
    settings: Settings,
    names: Sequence[str],
) -> Result:
    """Sample the problem that `prepare` makes, from the start that it gives."""
    warm_up = _WarmUp(prepare, names)
    result = run(warm_up.prepare, settings, warm_up)
    return replace(result, doubt=result.doubt or warm_up.doubt(result.record))


class _WarmUp:
    """It remembers what the draws are checked against afterwards."""

    def __init__(
        self, prepare: Callable[[], tuple[Problem, np.ndarray]], names: Sequence[str]
    ) -> None:
        self._prepare, self._names = prepare, names
        self._drivers: list[int] = []
        self._by_slices = self._by_nuts = False

    def doubt(self, record: Record) -> str | None:
        draws, acceptance = record.values, record.info.acceptance[..., -1]
        if draws.shape[1] < FEWEST_JUDGED:
            return None
        missing = _doubts.missing_mode(self._witnesses, draws, self._names)
        if missing or self._by_slices:
            return missing
        diverged = acceptance < _doubts.HOPELESS
        held = diverged if self._by_nuts else _doubts.stuck(acceptance)
        probe = self._scouts.probe
        return _doubts.neck(diverged, held, draws, probe, self._names, self._drivers)

    def prepare(self) -> Problem:
        problem, self._start = self._prepare()
        return problem

    def __call__(
        self, problem: Problem, chains: Chains, random: np.random.Generator
    ) -> Plan:
        scouts = Scouts(problem.target, self._start, self._names, chains, random)
        sliceable = problem.dimension <= MOST_SLICED
        if scouts.blind.any() and not sliceable:
            name = self._names[int(scouts.blind.argmax())]
            raise InputError(
                f"The gradient for {name} is NaN. Look for NaN in the data, or in the "
                "branch that a jnp.where leaves out."
            )
        arrival = scouts.approach()
        weighty = scouts.deficits(arrival) < 6 + math.sqrt(problem.dimension)
        self._scouts, self._witnesses = scouts, arrival.positions[weighty, -1]

        survey = scouts.survey(LEAST_POINTS)
        walled = survey.blocked.mean() > MOST_BLOCKED
        if sliceable and (walled or scouts.blind.any()):
            self._by_slices = True
            return _slices(problem, scouts.survey(2 * LEAST_POINTS), chains, random)
        scouts.refit(survey)
        flow = None
        if not walled and _left(survey.points, scouts.affine) > WORTH_A_FLOW / 2:
            survey = scouts.survey(_points(problem))
            flow = _flow_that_pays(problem, survey.points)
            scouts.refit(survey)

        points, starts = survey.points, _apart(survey, scouts.affine, chains.count)
        if flow is None:
            choice = _begin(problem, None, points, starts, chains, scouts.affine)
        else:
            choice, flow = _with_flow(
                problem, flow, points, starts, chains, scouts, random
            )
        choice, self._drivers = improve(choice, chains), driving(flow)
        if flow is not None and _left(encode(flow, *points)) > ENOUGH:
            # The drivers keep their own tails, which one block would seldom enter.
            singles = max(choice.singles, min(flow.drivers, problem.dense))
            choice = replace(choice, singles=singles)
        plan, self._by_nuts = secure(choice, chains)
        if flow is None:
            return plan
        count = f"{flow.drivers} directions" if flow.drivers > 1 else "one direction"
        return replace(plan, description=f"a tall flow on {count}, {plan.description}")


def _with_flow(
    problem: Problem,
    flow: TallFlow,
    points: Points,
    starts: np.ndarray,
    chains: Chains,
    scouts: Scouts,
    random: np.random.Generator,
) -> tuple[Choice, TallFlow]:
    """Each flow takes the chains further into the tails, which trains the next."""
    choice = _begin(problem, flow, points, starts, chains)
    for _ in range(FLOW_ROUNDS):
        sweeps = math.ceil(_points(problem) / chains.count)
        draws = chains.run(choice.sweep(), sweeps, choice.work).values
        positions, starts = draws.reshape(-1, problem.dimension), draws[:, -1]
        points = positions, scouts.probe(positions)[1]
        before, better = _left(encode(flow, *points)), retrain(flow, *points)
        if not _left(encode(better, *points)) < 0.7 * before - 1e-4:
            break
        choice = _begin(problem, flow := better, points, starts, chains)
    wider = reach(flow, points, scouts.probe, random)
    if wider is not flow:
        choice = _begin(problem, wider, points, starts, chains)
    return choice, wider


def _points(problem: Problem) -> int:
    affordable = min(
        SURVEY_WORK / (10 * problem.gradient_work),
        MOST_FLOW_NUMBERS / problem.dimension,
    )
    return int(np.clip(affordable, LEAST_POINTS, POINTS))


def _flow_that_pays(problem: Problem, points: Points) -> TallFlow | None:
    """Kicks grow with the divergence, and a flow costs less than one more of them."""
    if problem.dimension == 1 or (plain := _left(points)) < WORTH_A_FLOW:
        return None
    flow = choose_flow(*points).flow
    pays = flow is not None and _left(encode(flow, *points)) < FLOW_GAIN * plain
    return flow if pays else None


def _left(points: Points, affine: Affine | None = None) -> float:
    """The Fisher divergence that the engine's frame would leave."""
    z, forces = (affine or settle(*points)).whiten(*points)
    if z.shape[1] > 100:
        return fisher_divergence(z, forces)
    return fit_frame(z, forces, Frame.standard(z.shape[1], z.shape[1]))[1].sum()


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
        size = sum(
            each.size
            for each in (flow.mean, flow.log_sd, flow.mixing)
            if each is not None
        )
        problem = _through(problem, flow, 100 * flow.drivers + 0.3 * size)
    affine, dimension = affine or settle(*points), problem.dimension
    frame = Frame.standard(dimension, problem.dense)
    if problem.dense == dimension:
        guess = replace(frame, directions=affine.root)
        frame = fit_frame(*points, guess)[0]
    else:
        problem = _through(problem, affine, 0.5 * affine.axes.size)
        starts = affine.whiten(starts, starts)[0]
    choice = Choice(problem, frame)
    enter(choice, chains)
    chains.place(choice.sweep().foliation, starts)
    return burn_in(choice, chains)


def _through(problem: Problem, map: Affine | TallFlow, work: float) -> Problem:
    return replace(
        problem,
        target=Mapped(problem.target, map),
        density_work=problem.density_work + work,
        gradient_work=problem.gradient_work + 2 * work,
    )


def _apart(survey: Survey, affine: Affine, count: int) -> np.ndarray:
    """Starts for `count` chains, from scouts that are as far apart as can be."""
    z = affine.whiten(survey.positions, survey.forces)[0].mean(1)
    gaps = np.linalg.norm(z[:, None] - z, axis=2)
    order = [int(gaps.sum(1).argmin())]
    while len(order) < len(z):
        order.append(int(gaps[order].min(0).argmax()))
    latest_first = survey.positions[order, ::-1].swapaxes(0, 1)
    return np.resize(latest_first, (count, z.shape[1]))


def _slices(
    problem: Problem, survey: Survey, chains: Chains, random: np.random.Generator
) -> Plan:
    """Forces say nothing of walls, so the draws' own moments are the only guide."""
    positions = survey.points[0]
    sds = positions.std(0) + 1e-300
    unit = (positions - positions.mean(0)) / sds
    correlation = 0.9 * unit.T @ unit / len(unit) + 0.1 * np.eye(len(sds))
    typical = positions[np.sum(unit**2, axis=1).argmin()]
    approximation = Approximation(
        typical, np.linalg.inv(correlation) / np.outer(sds, sds)
    )
    method = Method("conjugate_directions", subsampler="slice")
    return warm_up_method(Start(problem, method, approximation), chains, random)
