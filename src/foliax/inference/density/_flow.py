"""Choose coordinates for the chains: a flow if it pays, and then a preconditioner."""

import math
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from foliax.inference import Problem
from foliax.inference._driver import Chains
from foliax.inference._preconditioner import fit_preconditioner
from foliax.inference._warmup import Choice, burn_in
from foliax.inference.density._affine import settle
from foliax.inference.density._oblique import find_reflection, scale_direction
from foliax.inference.density._tails import extend_to_tails
from foliax.inference.density._tall import (
    ENOUGH,
    GAIN,
    Points,
    ValueAndGradient,
    choose_flow,
    conditioning_axes,
    encode,
    fisher_divergence,
    retrain,
)
from foliax.samplers import Affine, Frame, Mapped, TallFlow

POINTS_A_DIMENSION, FEWEST, MOST = 80, 960, 3200
"""So many points train a flow: 20 to 60 for each feature of its largest layer, and more
where more parameters slow the conditioning variables down, ..."""
PILOT_WORK, MIN_POINTS = 3e9, 320
"""... if they cost under three seconds' work, but never fewer than two rounds give."""
MAX_FLOW_NUMBERS = 4_000_000  # points × dimension, which bounds the cost of training
WORTH_A_FLOW, FLOW_GAIN = 0.5, 0.6
"""The least divergence that calls for a flow, and the most of it that one may leave."""
FLOW_ROUNDS = 4  # a backstop: retraining ends once a round gains under 30%


class Reflected(NamedTuple):
    """A flow's view of a density, which is reflected if a funnel is oblique."""

    density: ValueAndGradient
    reflection: Affine | None = None

    def __call__(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.reflection is None:
            return self.density(coordinates)
        log_p, gradients = self.density(self.reflection.position(coordinates)[0])
        return log_p, self.reflection.pull_back(gradients)

    def of(self, positions: np.ndarray) -> np.ndarray:
        return self.points((positions, positions))[0]

    def points(self, points: Points) -> Points:
        return points if self.reflection is None else self.reflection.whiten(*points)


def affordable_points(problem: Problem) -> int:
    affordable = PILOT_WORK / (10 * problem.gradient_work)
    wanted = np.clip(POINTS_A_DIMENSION * problem.dimension, FEWEST, MOST)
    most = min(wanted, MAX_FLOW_NUMBERS / problem.dimension)
    return int(max(MIN_POINTS, min(affordable, most)))


def flow_that_pays(
    problem: Problem, points: Points
) -> tuple[TallFlow | None, Affine | None]:
    """A flow, if it cuts the divergence: it costs less than one more leapfrog step. And
    the reflection that comes after it, if any."""
    if problem.dimension == 1 or (plain := divergence(points)) < WORTH_A_FLOW:
        return None, None
    found, reflection = choose_flow(*points), None
    # Several axes together can pass for an oblique direction, but only in the bulk.
    plain_funnel = len(found.conditioning) == 1 and found.misfit < ENOUGH
    doubtful = not plain_funnel and problem.dense == problem.dimension
    if doubtful and (direction := scale_direction(*points)) is not None:
        turn, layer = find_reflection(points, direction)
        other = choose_flow(*turn.whiten(*points), first=conditioning_axes(layer))
        if other.divergence < GAIN**2 * found.divergence:
            found, reflection, points = other, turn, turn.whiten(*points)
    if found.flow and divergence(encode(found.flow, *points)) < FLOW_GAIN * plain:
        return found.flow, reflection
    return None, None


def with_flow(
    problem: Problem,
    flow: TallFlow,
    seen: Reflected,
    points: Points,
    starts: np.ndarray,
    chains: Chains,
    random: np.random.Generator,
) -> tuple[Choice, TallFlow]:
    """Retrain the flow by rounds, as each takes the chains further into the tails.
    `points` and `starts` are as it sees them."""
    if seen.reflection is not None:
        problem = _mapped(problem, seen.reflection, 2 * problem.dimension)
    choice = begin(problem, flow, points, starts, chains)
    for _ in range(FLOW_ROUNDS):
        sweeps = math.ceil(affordable_points(problem) / chains.count)
        draws = seen.of(chains.run(choice.sweep(), sweeps, choice.work).values)
        positions, starts = draws.reshape(-1, problem.dimension), draws[:, -1]
        points = positions, seen(positions)[1]
        before, better = divergence(encode(flow, *points)), retrain(flow, *points)
        if not divergence(encode(better, *points)) < 0.7 * before - 1e-4:
            break
        choice = begin(problem, flow := better, points, starts, chains)
    wider = extend_to_tails(flow, points, seen, random)
    if wider is not flow:
        choice = begin(problem, wider, points, starts, chains)
    return choice, wider


def divergence(points: Points, affine: Affine | None = None) -> float:
    """The Fisher divergence that the engine's preconditioner would leave."""
    z, gradients = (affine or settle(*points)).whiten(*points)
    if (size := z.shape[1]) > 100:
        return fisher_divergence(z, gradients)
    return fit_preconditioner(z, gradients, Frame.standard(size, size))[1].sum()


def begin(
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
    chains.place(choice.sweep().foliation, starts)
    return burn_in(choice, chains)


def _mapped(problem: Problem, through: Affine | TallFlow, work: float) -> Problem:
    return replace(
        problem,
        target=Mapped(problem.target, through),
        density_work=problem.density_work + work,
        gradient_work=problem.gradient_work + 2 * work,
    )
