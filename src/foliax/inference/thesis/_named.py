"""Run a named sampler on the engine's driver: its warm-up, limits and reports."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from foliax import geometry
from foliax.errors import ConvergenceWarning, InputError, warn
from foliax.geometry import Generator, Status
from foliax.inference import Plan, Problem, Result, Settings, run
from foliax.inference._driver import Chains, Record
from foliax.inference._warmup import disperse
from foliax.inference.thesis._work import Start
from foliax.samplers import Approximation, Hamiltonian, Method, Sweep
from foliax.samplers._approximation import inspect, least_curvature

MIN_ROUNDS, MAX_ROUNDS = 3, 12  # each 1.3 times as long as the last
MAX_STEPS = 18  # of leapfrog. Gradients are approximate, so a shorter path does better
AVERAGED_POINTS = 200  # for the generator's mean metric. Each costs a Hessian
CHECKED_POINTS = 100  # for convexity. Each costs a Hessian


def run_method(prepare: Callable[[], Start], settings: Settings) -> Result:
    """Sample, and warn of NaN densities and failed solves."""
    start = cache(prepare)

    def pose() -> Problem:
        return replace(start().problem, density_work=start().work())

    result = run(pose, settings, lambda _, *rest: warm_up_method(start(), *rest))
    warn_of_failures(result)
    return result


def warn_of_failures(result: Result) -> None:
    """Warn, at the user's own call, of proposals rejected for numerical reasons."""
    info = result.record.info
    for counts, message in (
        (
            info.nan_densities,
            "The log density was NaN at {:,} proposals, which were rejected (see "
            "sample_stats.nan_densities). The draws are right only if the density is "
            "zero there. If it is, return -inf; if not, mend the overflow.",
        ),
        (
            info.failed_solves,
            "Newton's method failed at {:,} proposals, which were rejected (see "
            "sample_stats.failed_solves), so the draws may be biased. The generator "
            "may not be strictly convex everywhere: add a quadratic one to it, or use "
            "conjugate_directions.",
        ),
    ):
        if count := int(counts.sum()):
            warn(message.format(count), ConvergenceWarning)


def warm_up_method(start: Start, chains: Chains, random: np.random.Generator) -> Plan:
    """Refit the approximation and tune the subsamplers, until both have settled."""
    problem, method, approximation, _ = start
    sweep = method.kernel(problem.target, approximation)
    leaves: Any = sweep.foliation
    centre, root = approximation.centre, approximation.root
    wide = 2 * random.standard_normal((CHECKED_POINTS, problem.dimension))
    _check_convex(leaves.generator, centre + wide @ root.T)

    chains.compile(sweep, problem.dimension)
    disperse(problem, sweep, chains, random, lambda z: centre + z @ root.T)
    work = start.work()
    share = sum(s.size * s.blocks for s in sweep.stages) / problem.dimension
    length = max(10, max(400, 4 * problem.dimension) / chains.count) / share
    chains.run(sweep, math.ceil(10 / share), work)
    for turn in range(1, MAX_ROUNDS + 1):
        record = chains.run(sweep, math.ceil(length * 1.3**turn), work, positions=True)
        positions = record.values.reshape(-1, problem.dimension)
        if record.info.failed_solves.any():
            _check_convex(leaves.generator, random.choice(positions, CHECKED_POINTS))
        approximation, change = _refit(approximation, positions, share)
        some = positions[:: math.ceil(len(positions) / AVERAGED_POINTS)]
        refitted = method.kernel(problem.target, approximation, some).foliation
        # Steps tuned to units that have just changed much would be wrong again.
        sweep = replace(
            _tuned(sweep, record) if change < 1 else sweep, foliation=refitted
        )
        moving = record.info.acceptance.mean((0, 1)).min() > 0.2
        if turn >= MIN_ROUNDS and change < 0.3 and moving:
            break
    return Plan(sweep, work, _describe(method, sweep))


def _check_convex(generator: Generator, points: np.ndarray) -> None:
    for point in () if generator.is_quadratic else points:
        inside, _, metric = inspect(generator, point)
        if inside and least_curvature(metric) < -1e-6:
            shown = np.array2string(point, precision=3, threshold=8)
            raise InputError(f"At {shown}: {geometry.explain(Status.NOT_CONVEX)}")


def _refit(
    old: Approximation, positions: np.ndarray, share: float
) -> tuple[Approximation, float]:
    """The positions' moments, shrunk towards `old` by as much as they are noise.

    Also how far the fit moved, in sds and in their logarithms.
    """
    root = old.root
    z = np.linalg.solve(root, (positions - old.centre).T).T
    z = np.clip(z, *np.quantile(z, [0.002, 0.998], axis=0))
    mean, sd = z.mean(0), np.clip(z.std(0), 0.03, 30)
    unit, identity = (z - mean) / np.maximum(z.std(0), 0.03), np.eye(len(sd))
    correlation = unit.T @ unit / len(z) * (1 - identity)

    def signal(estimates: np.ndarray, count: int) -> float:
        noise = 2 * count / (share * len(z))
        return float(np.clip(1 - noise / (np.sum(estimates**2) + 1e-12), 0, 0.999))

    mean *= signal(mean / sd, len(sd))
    correlation *= signal(correlation, len(sd) * (len(sd) - 1))
    whiten = np.linalg.inv(root * sd @ np.linalg.cholesky(identity + correlation))
    change = max(
        np.abs(mean).max(), np.abs(np.log(sd)).max(), np.abs(correlation).max()
    )
    return Approximation(old.centre + root @ mean, whiten.T @ whiten), change


def _tuned(sweep: Sweep, record: Record) -> Sweep:
    """Adapt each stage's subsampler to its acceptance."""
    ends = np.cumsum([stage.blocks for stage in sweep.stages])
    parts = np.split(record.info.acceptance, ends[:-1], axis=2)
    stages = [
        replace(stage, subsampler=_adapt(stage.subsampler, float(part.mean())))
        for stage, part in zip(sweep.stages, parts, strict=True)
    ]
    return replace(sweep, stages=tuple(stages))


def _adapt(move: Any, acceptance: float) -> Any:
    if hasattr(move, "adapt"):
        return move.adapt(acceptance)
    if not isinstance(move, Hamiltonian) or acceptance > 0.75:
        return move
    if move.kicks < MAX_STEPS:
        return replace(move, kicks=min(2 * int(move.kicks), MAX_STEPS))
    return replace(move, angle=0.6 * move.angle) if acceptance < 0.5 else move


def _describe(method: Method, sweep: Sweep) -> str:
    first, blocks = sweep.stages[0], sum(stage.blocks for stage in sweep.stages)
    move = type(first.subsampler).__name__
    count = f"{blocks} blocks" if blocks > 1 else "one block"
    return f"{method.name.replace('_', ' ')}, {count} of {first.size}, {move} moves"
