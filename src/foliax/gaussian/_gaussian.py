"""From a precision, a shift and constraints to draws."""

from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse

from foliax.errors import InputError, unknown, whole_number
from foliax.gaussian import _inputs
from foliax.gaussian._choose import choose
from foliax.gaussian._constraints import Constraints
from foliax.gaussian._directions import Conjugate, eliminate, length, sweep
from foliax.gaussian._factors import factorise, positive_diagonal

_THESIS = ("elimination", "conjugate_gradient", "conjugate_directions")
METHODS = ("auto", "cholesky", "krylov", *_THESIS)
_CHUNK_VALUES = 2**24  # draws are made 128 MB at a time, to bound temporaries


class Gaussian:
    """N(precision⁻¹ shift, precision⁻¹), set up once for many calls of `sample`.

    `mean` is its mean, and `method` says in words what was chosen.

    Args:
        precision: A symmetric array or SciPy sparse matrix, a `LinearOperator`, or a
            function that multiplies a vector by the matrix.
        shift: The precision times the mean. By default it is zero.
        draws: How many draws "auto" should plan for.
        method: "auto", "cholesky" or "krylov"; or one of the thesis's, "elimination",
            "conjugate_gradient" and "conjugate_directions".
        constraints: A matrix C, dense or sparse, or one row. Draws satisfy Cx = values.
            The precision may then be singular, if C leaves no null vector free.
        values: By default zero.
        null_space: Null vectors of a sparse precision, in rows. Needed only for those
            that are neither a constraint nor constant on a connected component.
        preconditioner: A square matrix or `LinearOperator` U that brings UᵀQU near the
            identity, for a Krylov method or "conjugate_gradient".
        directions: For "conjugate_directions", as in `sweep`.
        tolerance: A Krylov draw is this near an exact one: any linear function of the
            two differs by at most this many of its standard deviations.
        max_iterations: Past these, a Krylov method raises an error.
        size: The dimension, for a function that comes with no `shift`.
    """

    def __init__(
        self,
        precision: Any,
        shift: Any = None,
        *,
        draws: int = 100,
        method: str = "auto",
        constraints: Any = None,
        values: Any = None,
        null_space: Any = None,
        preconditioner: Any = None,
        directions: Any = None,
        tolerance: float = 1e-4,
        max_iterations: int = 10_000,
        size: int | None = None,
    ) -> None:
        _check_options(method, preconditioner, directions, tolerance)
        draws = whole_number("`draws`", draws, least=0)
        limit = whole_number("`max_iterations`", max_iterations)
        stated = None if size is None else whole_number("`size`", size)
        matrix = _inputs.read_precision(precision, stated or length(shift))
        size = int(matrix.shape[0])
        if stated not in (None, size):
            raise InputError(f"`size` is {stated}, but the precision has {size} rows.")
        shift = _inputs.vector(shift, "shift", size)
        if method in _THESIS:
            matrix = _inputs.as_dense(matrix)
        if preconditioner is not None:
            preconditioner = _inputs.square(preconditioner, "preconditioner", size)

        self._constraints = _constrain(matrix, constraints, values, null_space)
        if self._constraints:
            matrix, shift = self._constraints.precision, self._constraints.shift(shift)
        if sparse.issparse(matrix):
            positive_diagonal(matrix)

        if method == "cholesky":
            self._solver = factorise(matrix)
        elif method == "elimination":
            self._solver = Conjugate(method, eliminate(matrix).directions)
        elif method in _THESIS:
            rule = {"directions": directions, "preconditioner": preconditioner}
            start = _inputs.probes(1, size)[0]
            found = sweep(matrix, shift, start, **rule)
            self._solver = Conjugate(method, found.directions)
        else:
            self._solver = choose(
                matrix,
                preconditioner,
                draws=draws,
                may_factor=method == "auto",
                tolerance=tolerance,
                limit=limit,
            )
        self.method: str = self._solver.name

        mean = shift[None].copy()
        mean = self._solver.solve(mean) if shift.any() else np.zeros((1, size))
        if self._constraints:
            self._constraints.prepare(self._solver)
            mean = self._constraints.impose(mean, centred=False)
        self.mean: ndarray = mean[0]

    def sample(self, draws: int = 100, seed: int | np.random.Generator = 0) -> ndarray:
        """Independent draws, as a (draws, p) array of float64."""
        draws, rng = whole_number("`draws`", draws, least=0), _inputs.generator(seed)
        chunk = max(4, _CHUNK_VALUES // len(self.mean))
        if 0 < draws <= chunk:
            return self._chunk(rng, draws)
        result = np.empty((draws, len(self.mean)))
        for start in range(0, draws, chunk):
            result[start : start + chunk] = self._chunk(rng, min(chunk, draws - start))
        return result

    def _chunk(self, rng: np.random.Generator, count: int) -> ndarray:
        x = self._solver.draw(rng, count)
        if self._constraints:
            x = self._constraints.impose(x, centred=True)
        if self.mean.any():
            x += self.mean
        return x


def sample(
    precision: Any,
    shift: Any = None,
    draws: int = 100,
    method: str = "auto",
    seed: int | np.random.Generator = 0,
    **options: Any,
) -> ndarray:
    """Independent draws from N(precision⁻¹ shift, precision⁻¹), as a (draws, p) array.

    `Gaussian` describes the arguments and the further options.

    >>> sample([[2, -1], [-1, 2]], [1, 0], draws=5).shape
    (5, 2)
    """
    rng = _inputs.generator(seed)
    gaussian = Gaussian(precision, shift, draws=draws, method=method, **options)
    return gaussian.sample(draws, rng)


def _check_options(method: str, root: Any, directions: Any, tolerance: Any) -> None:
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if (directions is None) == (method == "conjugate_directions"):
        raise InputError('`directions` and method="conjugate_directions" go together.')
    if root is not None and method not in ("auto", "krylov", "conjugate_gradient"):
        raise InputError(f"The method {method!r} takes no `preconditioner`.")
    if not isinstance(tolerance, float | np.floating) or not 1e-12 <= tolerance <= 0.1:
        raise InputError(f"`tolerance` must be from 1e-12 to 0.1, not {tolerance!r}.")


def _constrain(matrix: Any, rows: Any, values: Any, null: Any) -> Constraints | None:
    if rows is None:
        if values is not None or null is not None:
            raise InputError("`values` and `null_space` need `constraints`.")
        return None
    size = matrix.shape[0]
    rows = _inputs.rows(rows, "constraints", size)
    values = _inputs.vector(values, "values", rows.shape[0])
    null = None if null is None else _inputs.rows(null, "null_space", size)
    return Constraints(matrix, rows, values, null) if len(values) else None
