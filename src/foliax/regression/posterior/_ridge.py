"""Coordinates for a nonlinear formula that is linear in some of its parameters.

In a·xᵇ the data fix a closely for each b, while b is vague. So the posterior is a thin,
curved ridge, which no normal covers. Let f = f₀(γ) + G(γ)α, with α the coefficients
that are linear given the others, γ. Least squares then gives α's conditional at any γ:

    RᵀR = GᵀWG + P,    m = α̂ + (RᵀR)⁻¹ GᵀW (f̂ − f(α̂, γ)),

for the rows' curvatures W, the prior's precision P, and the fitted values f̂ (Golub and
Pereyra 1973). The usual map leaves α at some distance d from a straight ridge. It is
moved to m + R⁻¹R̂d. That is affine in α for each γ, so the density stays exact.
"""

from collections.abc import Sequence

import numpy as np

from foliax._arrays import Array, cholesky, log_determinant, solve_lower, xp
from foliax.regression.blocks import pytree, static
from foliax.regression.families._composition import Composition
from foliax.regression.posterior._approximation import Approximation
from foliax.regression.posterior._assembly import Mapped
from foliax.regression.posterior._coordinates import Placed
from foliax.regression.posterior._linearised import Linearised
from foliax.regression.posterior._make_map import make_map
from foliax.regression.posterior._reparameterisation import Extension

NODES = 16
"""So many rows for each coefficient stand for all. They place the ridge to a quarter of
its width."""
MAX_LINEAR = 24
"""The work grows as the cube of their number, and soon exceeds a leapfrog path's."""
MIN_BEND, DRAWS = 0.1, 64
"""The mean square by which α moves, in its conditional sds. With less, the usual map
loses too few proposals to pay for this one."""
FAR = 8
"""In conditional sds. A bound so far from α̂ is left as a wall, since the rounded corner
of a `Squeeze` is wider than the ridge."""


@pytree
class Nodes:
    """The formula in a few rows. Lists have an entry for each linear predictor."""

    composition: Composition = static()
    place: int = static()
    """Of the family's predictor."""
    bases: list[np.ndarray]
    """At the reference, (nodes, 1)."""
    matrices: list[np.ndarray]
    """(nodes, all coefficients)"""
    columns: list[np.ndarray]
    roots: np.ndarray
    """√W, with each node standing for many rows."""

    def fitted(self, change: Array) -> Array:
        """√W f, when the coefficients are so far from the reference."""
        pairs = zip(self.bases, self.matrices, strict=True)
        etas = [base + xp.matmul(matrix, change) for base, matrix in pairs]
        return self.roots * self.composition.apply(etas, self.columns)[self.place]

    def slopes(self, change: Array, steps: Array) -> tuple[Array, Array]:
        """That, and its change along each column of `steps`: (chain, node, step)."""
        moves = xp.hstack([0 * steps[:, :1], steps])
        points = change[:, :, None] + moves[:, None]
        found = self.fitted(points.reshape(len(steps), -1))
        found = xp.swapaxes(found.reshape(-1, *points.shape[1:]), 0, 1)
        return found[..., :1], found[..., 1:] - found[..., :1]


@pytree
class Ridge(Extension):
    """α is in units of its sds, and counted from α̂."""

    nodes: Nodes
    steps: np.ndarray
    """(coefficients, α): what a unit of each does to the coefficients, ..."""
    shifts: np.ndarray
    """... to their shift, ..."""
    values: np.ndarray
    """... and to their values, as their priors see them."""
    linear: np.ndarray
    """The matrices that take a shift to α, ..."""
    others: np.ndarray
    """... to the change in γ, ..."""
    distance: np.ndarray
    """... and to R̂d."""
    fitted: np.ndarray
    precision: np.ndarray
    log_root: np.ndarray
    """log det R̂"""
    walls: np.ndarray
    """(2, coefficients, 1): the bounds that the usual map does not keep."""

    def move(self, shift: Array) -> tuple[Array, Array]:
        """The change in α, and the log-determinant. Where the formula gives no number,
        which depends on γ alone, α stays."""
        fitted, slopes = self.nodes.slopes(xp.matmul(self.others, shift), self.steps)
        root = cholesky(slopes.mT @ slopes + self.precision)
        noise = solve_lower(root, slopes.mT @ (self.fitted - fitted))
        noise = noise + xp.matmul(self.distance, shift).T[..., None]
        change = solve_lower(root, noise, transposed=True)[..., 0].T
        change = change - xp.matmul(self.linear, shift)
        usable = xp.isfinite(change).all(0)
        total = self.log_root - log_determinant(root)
        return xp.where(usable, change, 0), xp.where(usable, total, 0)

    def place(self, position: Array) -> Placed:
        placed = self.rest.place(position)
        change, total = self.move(placed.shift)
        values = placed.coefficients + xp.matmul(self.values, change)
        inside = ((self.walls[0] < values) & (values < self.walls[1])).all(0)
        return placed._replace(
            shift=placed.shift + xp.matmul(self.shifts, change),
            coefficients=xp.where(inside, values, self.rest.coefficients.reference),
            log_density=xp.where(inside, placed.log_density + total, -np.inf),
        )


@np.errstate(all="ignore")
def along_ridges(modes: Sequence[Approximation]) -> Sequence[Mapped | None]:
    """For one submodel in each mode. None if the formula has no such ridge, or a nearly
    straight one. Modes are stacked, so the first, the highest peak, decides for all."""
    first, none = modes[0], [None] * len(modes)
    if (
        not isinstance(first, Linearised)
        or first.structure.size
        or len(first.slots) > 1
        or first.across.shared
    ):
        return none
    root, prior = first.covariance_root, first.prior
    sds = np.linalg.norm(root, axis=1)
    linear = _linear(_nodes(first), first.submodel.columns, sds)
    gaps = np.abs(prior.values(first.coefficients)[:, None] - prior.bounds).min(1)
    reach = FAR / np.linalg.norm(np.linalg.inv(prior.values(root)), axis=0)
    if not 0 < linear.sum() <= MAX_LINEAR or np.any(linear & (gaps < reach)):
        return none
    found, bends = zip(*(_along(each, linear) for each in modes), strict=True)
    return found if bends[0] > MIN_BEND else none


def _along(fitted: Approximation, linear: np.ndarray) -> tuple[Mapped, float]:
    """Also the mean square by which α moves."""
    prior, nodes = fitted.prior, _nodes(fitted)
    sds = np.linalg.norm(fitted.covariance_root, axis=1)
    rest, turn = make_map(fitted, unbounded=linear)
    steps = np.diag(sds)[:, linear]
    (at,), (slopes,) = nodes.slopes(0 * steps[:, :1], steps)
    (_,), (tangent,) = nodes.slopes(0 * steps[:, :1], 1e-4 * turn)
    # A lognormal's precision at α̂ says nothing of that at a thousand times α̂.
    unbounded = np.isinf(prior.bounds[linear]).all(1)
    in_basis = np.linalg.solve(fitted.basis, steps) * unbounded
    precision = in_basis.T @ fitted.prior_precision @ in_basis
    lower, own = cholesky(slopes.T @ slopes + precision), (turn / sds[:, None])[linear]
    shifts = np.linalg.solve(turn, steps)
    distance = solve_lower(lower, slopes.T @ tangent / 1e-4 + precision @ own)
    found = Ridge(
        rest=rest,
        nodes=nodes,
        steps=steps,
        shifts=shifts,
        values=prior.values(steps),
        linear=own,
        others=turn * ~linear[:, None],
        distance=distance,
        fitted=at,
        precision=precision,
        log_root=np.linalg.slogdet(distance @ shifts)[1],
        walls=np.where(linear, prior.bounds.T, [[-np.inf], [np.inf]])[..., None],
    )
    moved = found.move(np.random.default_rng(0).standard_normal((len(sds), DRAWS)))[0]
    bend = float(np.mean(np.sum((lower.T @ moved) ** 2, 0)))
    count = steps.shape[1]
    work = len(at) * (count + 1) * (nodes.composition.work + count)
    return Mapped(found, turn, fitted.base, work), bend


def _nodes(fitted: Approximation) -> Nodes:
    """A systematic sample by leverage, so that the rows of a rare level are in it. It
    is filled up with nodes of no weight, to have one size in all modes."""
    ((number, place),), submodel = fitted.slots, fitted.submodel
    data, curvature = fitted.expander.likelihoods[number], fitted.system.curvature
    leverage = curvature * fitted.spread**2
    chances = leverage + leverage.mean() + 1e-300
    count = NODES * (2 + len(fitted.coefficients))
    expected = count * chances / chances.sum()
    taken = np.flatnonzero(np.diff(np.floor(np.cumsum(expected) + 0.5), prepend=0))
    rows = np.resize(taken, min(count, len(expected)))
    weights = curvature[rows] / np.minimum(expected[rows], 1)
    weights[len(taken) :] = 0
    width = len(fitted.coefficients)
    bases = [np.zeros((len(rows), 1))] * len(data.predictors)
    matrices = [np.zeros((len(rows), width))] * len(data.predictors)
    every = zip(submodel.slots, submodel.parts, submodel.columns, strict=True)
    for (_, i), part, columns in every:
        matrices[i] = part.matrix[rows] @ np.eye(width)[columns]
        bases[i] = (part.offset[rows] + matrices[i] @ fitted.coefficients)[:, None]
    composition: Composition = data.observation.composition  # pyright: ignore
    own = {i for _, i in submodel.slots}
    return Nodes(
        composition=composition._replace(
            steps=tuple(step for step in composition.steps if step[0] in own)
        ),
        place=place,
        bases=bases,
        matrices=matrices,
        columns=[np.asarray(each)[rows, None] for each in data.statistic[1]],
        roots=np.sqrt(weights)[:, None],
    )


def _linear(nodes: Nodes, columns: Sequence[slice], sds: np.ndarray) -> np.ndarray:
    """Which coefficients are α: those of each predictor in turn, as long as the formula
    stays straight along a random step in all of them."""
    step = sds * np.random.default_rng(0).standard_normal(len(sds))
    found = np.zeros(len(sds), bool)
    for own in columns:
        trial = found.copy()
        trial[own] = True
        down, middle, up = nodes.fitted(np.outer(trial * step, [-1, 0, 1])).T
        if np.abs(up - 2 * middle + down).max() < 1e-8 * np.abs(up - down).max():
            found = trial
    return found
