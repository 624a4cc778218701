"""Sparse sets of vectors, as CSR rows: their rank, and a precision's null vectors."""

from typing import Any

import numpy as np
from numpy import ndarray
from scipy import linalg, sparse
from scipy.sparse import csgraph

from foliax.errors import InputError
from foliax.gaussian._inputs import EPS

_DEPENDENT = 1e-10  # a unit row this near the span of others adds nothing
_MAX_VALUES = 10**8  # of rows that are held as a dense array: 800 MB


def _by_row(function: np.ufunc, rows: Any, entries: ndarray) -> ndarray:
    """Reduce one value for each entry, row by row. An empty row gives zero."""
    result, filled = np.zeros(rows.shape[0], entries.dtype), np.diff(rows.indptr) > 0
    result[filled] = function.reduceat(entries, rows.indptr[:-1][filled])
    return result


def _by_entry(rows: Any, values: ndarray) -> ndarray:
    return values.repeat(np.diff(rows.indptr))


def components(matrix: Any) -> Any:
    """The indicator of each connected component of a symmetric matrix's graph."""
    # Its strong components are the same, and need no transpose.
    labels = csgraph.connected_components(matrix, connection="strong")[1]
    parts = np.ones(len(labels)), labels, np.arange(len(labels) + 1, dtype=labels.dtype)
    return sparse.csc_array(parts).tocsr()


def dense_rows(rows: Any) -> ndarray:
    if rows.shape[0] * rows.shape[1] > _MAX_VALUES:
        raise InputError(
            f"{rows.shape[0]:,} constraints on {rows.shape[1]:,} variables are too "
            f"many. The product may reach {_MAX_VALUES:,}, not counting constraints "
            "that are null vectors of a sparse precision and share no variable."
        )
    return rows.toarray() if sparse.issparse(rows) else rows


def unit_rows(rows: Any) -> tuple[Any, ndarray]:
    """The rows at unit length, and what each was multiplied by."""
    rows = rows.copy()
    rows.sum_duplicates()
    lengths = np.sqrt(_by_row(np.add, rows, rows.data**2))
    factors = 1 / np.where(lengths > 0, lengths, 1)
    rows.data *= _by_entry(rows, factors)
    return rows, factors


def independent(rows: Any) -> tuple[ndarray, ndarray]:
    """A largest independent set of the rows, and columns in which it is invertible.

    Rows that share columns are a group, which takes a dense QR with pivoting.
    """
    sizes = abs(rows.data)
    tops = _by_row(np.maximum, rows, sizes)
    largest = _by_row(np.maximum, rows, rows.indices * (sizes == _by_entry(rows, tops)))
    live = np.flatnonzero(tops > _DEPENDENT)
    if np.bincount(rows.indices).max(initial=0) <= 1:
        return live, largest[live]
    pattern = abs(rows[live])
    labels = csgraph.connected_components(pattern @ pattern.T)[1]
    counts = np.bincount(labels)
    alone = counts[labels] == 1
    kept, pivots = [live[alone]], [largest[live[alone]]]
    together = live[~alone][np.argsort(labels[~alone], kind="stable")]
    qr: Any = linalg.qr
    for group in np.split(together, counts[counts > 1].cumsum())[:-1]:
        block = rows[group]
        support = np.flatnonzero(np.bincount(block.indices))
        block = dense_rows(block[:, support]).T
        basis, triangle, order = qr(block, mode="economic", pivoting=True)
        rank = np.count_nonzero(abs(triangle.diagonal()) > _DEPENDENT)
        kept.append(group[order[:rank]])
        pivots.append(support[qr(basis[:, :rank].T, mode="r", pivoting=True)[1][:rank]])
    return np.concatenate(kept), np.concatenate(pivots)


def null_vectors(precision: Any, rows: Any, given: Any) -> tuple[Any, ndarray]:
    """A basis of the null vectors that we can find, and the cells to pin for it.

    They are sought among the constraints' `rows`, in `given`, and among the indicators
    of the components.
    """
    rounding = 64 * EPS * _by_row(np.add, precision, abs(precision.data))

    def is_null(vectors: Any) -> ndarray:
        image = vectors @ precision
        excess = _by_row(np.maximum, image, abs(image.data) / rounding[image.indices])
        return excess <= _by_row(np.maximum, vectors, abs(vectors.data))

    null: Any = rows[is_null(rows)]
    flat = components(precision)
    loose = flat @ (abs(precision @ np.ones(len(rounding))) > rounding)
    flat = unit_rows(flat[loose == 0])[0]
    overlap = flat @ null.T
    new = _by_row(np.maximum, overlap, abs(overlap.data)) < 1 - 1e-9
    others = [flat[new]] if new.any() else []
    if given is not None:
        others.append(unit_rows(sparse.csr_array(given))[0])
        if not (good := is_null(others[-1])).all():
            raise InputError(
                f"The precision does not send row {good.argmin()} of `null_space` to 0."
            )
    if others:
        null = sparse.vstack([null, *others], format="csr")
    kept, pins = independent(null)
    return null[kept], pins
