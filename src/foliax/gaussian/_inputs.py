"""Users' matrices, functions and vectors, checked and in float64.

Throughout this package a batch of vectors is an array with one vector in each row.
"""

import contextlib
import itertools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from foliax._process import private_arrays
from foliax.errors import InputError, whole_number

type Matrix = Any  # an array, a CSR array or a LinearOperator

EPS = float(np.finfo(float).eps)
MAX_DENSE = 10_000  # the most rows that are expanded to a dense matrix: 800 MB
_TILE = 128  # a tile and its mirror image stay in the cache


def not_definite() -> InputError:
    return InputError(
        "The precision is not positive definite: it has an eigenvalue that is "
        "negative, or zero to within rounding. If it is intrinsic, give `constraints` "
        "that hold its null vectors, such as `sum_to_zero(precision)`."
    )


def generator(seed: Any) -> np.random.Generator:
    if isinstance(seed, np.random.Generator):
        return seed
    return np.random.default_rng(whole_number("`seed`", seed, least=0))


def probes(count: int, size: int) -> ndarray:
    """Normal vectors for checks: the same each time, and apart from users' streams."""
    return np.random.default_rng([size, 0xF011A]).standard_normal((count, size))


def _real(value: Any, name: str) -> Any:
    """An array or a CSR array, in its own precision."""
    try:
        array = sparse.csr_array(value) if sparse.issparse(value) else np.asarray(value)
        if array.dtype.kind == "c":
            raise TypeError("it is complex")
        return array if array.dtype.kind == "f" else array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"`{name}` is not an array of real numbers: {error}."
        ) from None


def numbers(value: Any, name: str) -> Any:
    """A finite array or CSR array."""
    array = _real(value, name).astype(float, copy=False)
    if not np.isfinite(array.data if sparse.issparse(array) else array).all():
        raise InputError(f"`{name}` has missing or infinite values.")
    return array


def vector(value: Any, name: str, size: int) -> ndarray:
    """A vector of `size`, from one, a single column or a number. None is zero."""
    if value is None:
        return np.zeros(size)
    array = numbers(value, name)
    array = array.toarray() if sparse.issparse(array) else array
    if array.shape not in ((), (size,), (size, 1), (1, size)):
        raise InputError(f"`{name}` must have {size} entries, not shape {array.shape}.")
    return np.broadcast_to(array.ravel(), size)


def rows(value: Any, name: str, size: int) -> Any:
    """A matrix with `size` columns. A vector is one row."""
    array = numbers(value, name)
    if array.ndim not in (1, 2) or array.shape[-1] != size:
        raise InputError(
            f"`{name}` must have a row of {size} entries for each vector, not shape "
            f"{array.shape}."
        )
    return array.reshape(-1, size)


def operator(shape: tuple[int, int], product: Callable) -> LinearOperator:
    """A symmetric operator, from a function that takes vectors of one axis."""

    def flat(x: ndarray) -> ndarray:
        return product(x.ravel())

    make: Any = LinearOperator
    return make(shape, matvec=flat, rmatvec=flat, dtype=float)


def times(matrix: Matrix, batch: ndarray) -> ndarray:
    """The matrix times each vector of a batch."""
    if not isinstance(matrix, LinearOperator):
        return np.ascontiguousarray((matrix @ batch.T).T)
    jax = sys.modules.get("jax")  # a function written in JAX needs it for float64
    with contextlib.ExitStack() as stack:
        if jax:
            stack.enter_context(jax.enable_x64())
            stack.enter_context(private_arrays())
        return np.array([np.array(matrix.matvec(x.copy()), float) for x in batch])


def as_dense(matrix: Matrix) -> ndarray:
    if isinstance(matrix, ndarray):
        return matrix
    size = matrix.shape[0]
    if size > MAX_DENSE:
        raise InputError(
            f"This method forms the dense matrix, and does so for {MAX_DENSE:,} rows "
            f'at most, not {size:,}. Use method="auto".'
        )
    if sparse.issparse(matrix):
        return matrix.toarray()
    return _symmetric_dense(times(matrix, np.eye(size)), "precision", EPS**0.5)


def square(value: Any, name: str, size: int) -> Matrix:
    """A matrix or operator of `size`, which need not be symmetric."""
    matrix = value if isinstance(value, LinearOperator) else numbers(value, name)
    if matrix.shape != (size, size):
        raise InputError(f"`{name}` must be {size} × {size}, not {matrix.shape}.")
    return matrix


def read_precision(value: Any, size: int | None, name: str = "precision") -> Matrix:
    """A symmetric matrix or operator. A function needs the `size`."""
    if callable(value) and not isinstance(value, LinearOperator):
        if size is None:
            raise InputError(f"When `{name}` is a function, give `shift` or `size`.")
        value = operator((size, size), _checked(value, name))
    matrix = value if isinstance(value, LinearOperator) else _real(value, name)
    shape = matrix.shape
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise InputError(f"`{name}` must be a square matrix, not of shape {shape}.")
    if isinstance(matrix, LinearOperator):
        return _symmetric_operator(matrix, name)
    slack = float(np.finfo(matrix.dtype).eps) ** 0.5
    check = _symmetric_sparse if sparse.issparse(matrix) else _symmetric_dense
    return check(matrix.astype(float, copy=False), name, slack)


def _checked(function: Callable, name: str) -> Callable:
    def product(x: ndarray) -> ndarray:
        result = np.asarray(function(x))
        if result.size != x.size:
            raise InputError(
                f"The function `{name}` gave the shape {result.shape} for a vector of "
                f"{x.size}. It must return the matrix times that vector."
            )
        return result.ravel()

    return product


def _symmetric_dense(matrix: ndarray, name: str, slack: float) -> ndarray:
    spans = [slice(i, i + _TILE) for i in range(0, len(matrix), _TILE)]
    result, scale = matrix, np.sqrt(abs(numbers(matrix.diagonal(), name)) * slack)
    for down, across in itertools.combinations_with_replacement(spans, 2):
        tile, mirror = matrix[down, across], matrix[across, down].T
        if (tile == mirror).all():  # a pair of infinities fails later, as not definite
            continue
        gaps = abs(numbers(tile, name) - numbers(mirror, name))
        i, j = np.nonzero(gaps > np.outer(scale[down], scale[across]))
        _refuse_asymmetry(matrix, name, i + down.start, j + across.start)
        result = matrix.copy() if result is matrix else result
        mean = (tile + mirror) / 2
        result[down, across], result[across, down] = mean, mean.T
    return result


def _symmetric_sparse(matrix: Any, name: str, slack: float) -> Any:
    mirror = numbers(matrix, name).T.tocsr()  # a copy, with sorted indices
    mirror.sum_duplicates()
    parts = ("indptr", "indices", "data")
    if not all(np.array_equal(getattr(matrix, a), getattr(mirror, a)) for a in parts):
        gaps = abs(matrix - mirror).tocoo()
        scale = np.sqrt(abs(mirror.diagonal()) * slack)
        bad = gaps.data > scale[gaps.row] * scale[gaps.col]
        _refuse_asymmetry(matrix, name, gaps.row[bad], gaps.col[bad])
        mirror = (matrix + mirror) / 2
        mirror.sum_duplicates()
    if not mirror.data.all():
        mirror.eliminate_zeros()
    return narrow(mirror)


def narrow(matrix: Any) -> Any:
    """A CSR array with the 32-bit indices that the sparse libraries take."""
    matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix, np.int32)
    return matrix


def _refuse_asymmetry(matrix: Matrix, name: str, row: ndarray, column: ndarray) -> None:
    if len(row):
        i, j = row[0], column[0]
        raise InputError(
            f"`{name}` is not symmetric: entry ({i}, {j}) is {matrix[i, j]:.10g}, but "
            f"entry ({j}, {i}) is {matrix[j, i]:.10g}."
        )


def _symmetric_operator(matrix: LinearOperator, name: str) -> LinearOperator:
    x = probes(2, matrix.shape[0])
    products = times(matrix, np.vstack([x, x[0] - 3 * x[1]]))
    a, b, both = numbers(products, name)
    slack = 1e-10 * (np.linalg.norm(a) + np.linalg.norm(b))
    if np.linalg.norm(a - 3 * b - both) > slack:
        raise InputError(f"`{name}` is not linear, or does not compute in float64.")
    if abs(x[1] @ a - x[0] @ b) > 100 * slack:
        raise InputError(f"`{name}` is not symmetric: u·Qv differs from v·Qu.")
    return matrix
