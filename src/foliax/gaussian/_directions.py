"""The thesis's samplers, which draw afresh along each of p conjugate directions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from foliax.errors import InputError
from foliax.gaussian import _inputs
from foliax.gaussian._factors import positive_diagonal, rounding
from foliax.gaussian._inputs import not_definite, times

type Rule = Callable[[int, ndarray, ndarray], ndarray]  # (step, points, gradients)


class Elimination(NamedTuple):
    """`cholesky` is the lower factor L of the precision. The rows of `directions`, L⁻¹,
    are conjugate, so that `mean + z @ directions` is a draw for a standard normal z.
    """

    mean: ndarray
    cholesky: ndarray
    directions: ndarray


class Sweep(NamedTuple):
    """`path` is the start and each of the p points after it; the last is the draw.

    The rows of `directions` are conjugate, and have unit length under the precision.
    `fresh` marks the steps whose direction was drawn at random, because the proposed
    one lay in the span of those before.
    """

    path: ndarray
    directions: ndarray
    fresh: ndarray


class Conjugate:
    """Conjugate unit directions V, in rows, for which VᵀV is the covariance."""

    def __init__(self, name: str, directions: ndarray) -> None:
        self.name, self.directions = name, directions

    def solve(self, batch: ndarray) -> ndarray:
        return batch @ self.directions.T @ self.directions

    def draw(self, rng: np.random.Generator, count: int) -> ndarray:
        return rng.standard_normal((count, len(self.directions))) @ self.directions


def eliminate(precision: Any, shift: Any = None) -> Elimination:
    """Gaussian elimination of N(precision⁻¹ shift, precision⁻¹): Algorithm 6.

    The row operations that make the precision triangular turn the coordinate axes into
    conjugate directions, and give the mean and the Cholesky factor on the way.
    """
    matrix = _inputs.as_dense(_inputs.read_precision(precision, length(shift)))
    size = len(matrix)
    shift = _inputs.vector(shift, "shift", size)
    table = np.column_stack([matrix, shift, np.eye(size)])
    for j in range(size):
        live = slice(j, size + j + 2)  # the rest of the row is zero
        row = table[j, live] - table[:j, j] @ table[:j, live]
        if not row[0] > 0:
            raise not_definite()
        table[j, :j], table[j, live] = 0, row / np.sqrt(row[0])
    directions = table[:, size + 1 :]
    _check_regular(matrix, directions)
    return Elimination(table[:, size] @ directions, table[:, :size].T, directions)


def sweep(
    precision: Any,
    shift: Any = None,
    start: Any = None,
    *,
    directions: Any = None,
    preconditioner: Any = None,
    seed: int | np.random.Generator = 0,
) -> Sweep:
    """One sweep of conjugate directions, which ends at a draw independent of `start`.

    By default each direction comes from the gradient at the current point: Algorithm 8.
    It is made conjugate to all of those before, twice over, since the algorithm's short
    recurrence gives wrong variances in floating point.

    Args:
        precision: A matrix or a function, as for `sample`.
        shift: The precision times the mean.
        start: A point, by default zero, or a row for each of several chains. The
            result then has a first axis for the chains.
        directions: For Algorithm 11, a square matrix with a direction in each row, or a
            function of (step, point, gradient) that returns one.
        preconditioner: A square matrix U. The sweep is that of UᵀQU, mapped back by U.
        seed: A whole number or a NumPy generator.
    """
    axes = () if start is None else np.shape(start)
    size = length(shift) or (axes[-1] if axes else None)
    matrix = _inputs.as_dense(_inputs.read_precision(precision, size))
    size = len(matrix)
    points = _inputs.rows(np.zeros(size) if start is None else start, "start", size)
    rule = _rule(directions, preconditioner, size)
    shift = _inputs.vector(shift, "shift", size)
    result = _sweep(matrix, shift, points, rule, _inputs.generator(seed))
    return result if len(axes) == 2 else Sweep(*(a[0] for a in result))


def length(shift: Any) -> int | None:
    """The dimension, if `shift` shows it."""
    shape = _inputs.numbers(0 if shift is None else shift, "shift").shape
    return max(shape, default=None)


def _rule(directions: Any, preconditioner: Any, size: int) -> Rule:
    if preconditioner is not None:
        root = _inputs.square(preconditioner, "preconditioner", size)
        if directions is not None:
            raise InputError("Give `directions` or `preconditioner`, not both.")
        return lambda _, __, gradients: times(root, times(root.T, gradients))
    if directions is None:
        return lambda _, __, gradients: gradients
    if not callable(directions):
        fixed = _inputs.as_dense(_inputs.square(directions, "directions", size))
        return lambda step, points, _: np.broadcast_to(fixed[step], points.shape)

    def each(step: int, points: ndarray, gradients: ndarray) -> ndarray:
        pairs = zip(points.copy(), gradients, strict=True)
        proposed = [directions(step, point, gradient) for point, gradient in pairs]
        return np.array([_inputs.vector(a, "directions", size) for a in proposed])

    return each


def _sweep(
    matrix: ndarray, shift: ndarray, points: ndarray, rule: Rule, rng: Any
) -> Sweep:
    (chains, size), diagonal = points.shape, positive_diagonal(matrix)
    basis, path = np.empty((chains, size, size)), [points]
    fresh = np.zeros((chains, size), bool)
    for j in range(size):
        gradients = points @ matrix - shift
        proposed = rule(j, points, gradients.copy())
        direction, kept = _conjugate(matrix, basis[:, :j], proposed)
        fresh[:, j] = ~kept
        for _ in range(3):  # a random direction fails only if no direction can succeed
            if not len(spent := np.flatnonzero(~kept)):
                break
            random = rng.standard_normal((len(spent), size)) / np.sqrt(diagonal)
            direction[spent], kept[spent] = _conjugate(matrix, basis[spent, :j], random)
        if not kept.all():
            raise not_definite()
        basis[:, j] = direction
        move = rng.standard_normal(chains) - np.vecdot(direction, gradients)
        points = points + move[:, None] * direction
        path.append(points)
    _check_regular(matrix, basis)
    return Sweep(np.stack(path, 1), basis, fresh)


def _conjugate(matrix: ndarray, basis: ndarray, vectors: ndarray) -> tuple:
    """Unit vectors conjugate to each chain's basis, and whether each is sound.

    If the second pass of Gram-Schmidt takes much away, or the two leave next to
    nothing, what is left is rounding error.
    """
    image = vectors @ matrix
    squares = [np.vecdot(vectors, image)]
    for _ in range(2):
        overlaps = basis @ image[:, :, None]
        vectors = vectors - (overlaps.mT @ basis)[:, 0]
        image = vectors @ matrix
        squares.append(np.vecdot(vectors, image))
    before, between, after = squares
    sound = (after > abs(between) / 4) & (after > 1e-22 * before)
    return vectors / np.sqrt(np.where(sound, after, 1))[:, None], sound


def _check_regular(matrix: ndarray, directions: ndarray) -> None:
    """Scaled to a unit diagonal, the trace of the inverse shows a zero eigenvalue."""
    trace = (directions**2 @ matrix.diagonal()).sum(-1).max()
    if not trace * rounding(matrix) < 1:
        raise not_definite()
