"""Linear constraints Cx = e, under which a singular precision Q may be proper.

Q is first made definite in a way that changes nothing where the constraints hold. Its
draws are then moved along Q's null vectors to meet as many constraints as there are of
those, and conditioned on the rest by kriging.
"""

from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, splu, spsolve

from foliax.errors import InputError
from foliax.gaussian import _rows
from foliax.gaussian._factors import Solver
from foliax.gaussian._inputs import (
    Matrix,
    narrow,
    not_definite,
    operator,
    probes,
    read_precision,
    times,
)


def sum_to_zero(precision: Any) -> Any:
    """Constraints by which each connected component of the graph sums to zero.

    It is a sparse matrix with a row for each component. An island is held at zero.
    """
    if callable(precision):
        raise InputError("`sum_to_zero` needs a matrix, since a function has no graph.")
    return _rows.components(sparse.csr_array(read_precision(precision, None)))


class Constraints:
    """`precision` is the definite matrix to sample, and `impose` corrects its draws."""

    def __init__(
        self, precision: Matrix, rows: Any, values: ndarray, null: Any
    ) -> None:
        rows, values = _reduce(sparse.csr_array(rows), values)
        self.null = None
        if sparse.issparse(precision):
            precision, rows, values = self._pin(precision, rows, values, null)
        self.rows = _rows.dense_rows(rows)
        scale = _scale(precision)
        basis, triangle = np.linalg.qr((self.rows / scale).T)
        self.rows, self.values = basis.T * scale, np.linalg.solve(triangle.T, values)
        is_sparse = sparse.issparse(precision)
        self.precision = precision if is_sparse else self._add(precision)

    def _add(self, precision: Matrix) -> Matrix:
        """Q + CᵀC."""
        rows = self.rows
        if isinstance(precision, ndarray):
            return precision + rows.T @ rows
        return operator(precision.shape, lambda x: precision @ x + (rows @ x) @ rows)

    def _pin(self, precision: Any, rows: Any, values: ndarray, given: Any) -> tuple:
        """Raise one diagonal entry for each null vector. Returns what is left to do."""
        null, pins = _rows.null_vectors(precision, rows, given)
        if not len(pins):
            return precision, rows, values
        overlap = null @ rows.T
        kept, first = _rows.independent(overlap)
        if len(kept) < len(pins):
            raise InputError(
                f"The precision has {len(pins)} null vectors, and `constraints` hold "
                f"only {len(kept)} of them, so the distribution is improper. For "
                "a graph of several components, use `sum_to_zero(precision)`."
            )
        self.null, self.overlap = null, splu(overlap[:, first].T.tocsc())
        self.first_rows, self.first_values = rows[first], values[first]
        diagonal = _scale(precision)[pins] ** 2
        raised = sparse.csr_array((diagonal, (pins, pins)), shape=precision.shape)
        precision = narrow(precision + raised)
        rest = np.setdiff1d(np.arange(len(values)), first)
        if not len(rest):
            return precision, np.zeros((0, rows.shape[1])), np.zeros(0)
        share = self.overlap.solve(_rows.dense_rows(overlap[:, rest]), "T").T
        rows = _rows.dense_rows(rows[rest]) - share @ self.first_rows
        return precision, rows, values[rest] - share @ self.first_values

    def shift(self, shift: ndarray) -> ndarray:
        """An equivalent shift, with no part along the null vectors."""
        shift = shift + self.values @ self.rows
        if self.null is None or not shift.any():
            return shift
        return shift - self.overlap.solve(self.null @ shift, "T") @ self.first_rows

    def prepare(self, solver: Solver) -> None:
        """Kriging's gain, (CQ⁻¹Cᵀ)⁻¹CQ⁻¹."""
        if len(self.rows):
            solved = solver.solve(self.rows)
            self.gain = np.linalg.solve(solved @ self.rows.T, solved)

    def impose(self, batch: ndarray, *, centred: bool) -> ndarray:
        """Move each row on to Cx = e, or on to Cx = 0 if the rows are `centred`."""
        if len(self.rows):
            for _ in range(2):  # the second removes what rounding left of a long move
                gaps = batch @ self.rows.T - (0 if centred else self.values)
                batch -= gaps @ self.gain
        if self.null is not None:
            gaps = self.first_rows @ batch.T
            gaps -= 0 if centred else self.first_values[:, None]
            batch -= (self.null.T @ self.overlap.solve(gaps)).T
        return batch


def _scale(precision: Matrix) -> ndarray:
    """The root of the diagonal, or a typical value where that is zero or unknown."""
    if isinstance(precision, LinearOperator):
        x = probes(1, precision.shape[0])
        diagonal = np.full(x.size, np.vdot(x, times(precision, x)) / np.vdot(x, x))
    else:
        diagonal = precision.diagonal()
    if diagonal.min() < 0:
        raise not_definite()
    return np.sqrt(np.where(diagonal > 0, diagonal, diagonal.mean() or 1))


def _reduce(rows: Any, values: ndarray) -> tuple[Any, ndarray]:
    """Independent unit rows that say the same."""
    rows, factors = _rows.unit_rows(rows)
    values, kept = values * factors, _rows.independent(rows)[0]
    chosen = rows[kept]
    if len(kept) < len(values) and values.any():
        gram, size = (chosen @ chosen.T).tocsc(), rows.shape[1]
        x = spsolve(gram, values[kept]) @ chosen if len(kept) else np.zeros(size)
        if abs(rows @ x - values).max() > 1e-8 * abs(values).max():
            raise InputError("`constraints` and `values` contradict each other.")
    return chosen, values[kept]
