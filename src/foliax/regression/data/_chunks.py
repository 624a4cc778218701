"""Working through many rows a chunk at a time, and in arrays that JAX can share."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike

from foliax.regression.data._all_reduce import ALONE, AllReduce

CHUNK = 8192
"""So many rows of a few columns stay in the cache."""
ALIGNMENT = 64
"""JAX computes in place on an array that starts at a multiple of so many bytes."""
MAX_ROUNDED = 100_000
"""With more rows, padding would cost more time than compiling."""


def chunks(count: int, length: int = 0) -> Iterator[slice]:
    """Runs of `CHUNK` rows, or of `length` if that is more."""
    length = max(length, CHUNK)
    return (slice(first, first + length) for first in range(0, count, length))


def triangle(
    matrix: np.ndarray,
    last: np.ndarray,
    weight: np.ndarray,
    *,
    means: np.ndarray | float = 0.0,
    across: AllReduce = ALONE,
) -> np.ndarray:
    """R of the QR factorisation of √weight · [matrix − means, last]."""
    factor = np.empty((0, matrix.shape[1] + 1))
    for part in chunks(len(matrix), 4 * matrix.shape[1]):
        rows = np.column_stack([matrix[part] - means, last[part]])
        rows = rows * weight[part, None] ** 0.5
        factor = np.linalg.qr(np.vstack([factor, rows]), "r")
    return np.linalg.qr(across.joined(factor), "r") if across.shared else factor


def aligned(shape: tuple[int, ...], dtype: DTypeLike = float) -> np.ndarray:
    """An empty array, stored row by row."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    space = np.empty(size + ALIGNMENT, np.uint8)
    return space[-space.ctypes.data % ALIGNMENT :][:size].view(dtype).reshape(shape)


def take(values: np.ndarray, which: np.ndarray) -> np.ndarray:
    """`values[which]` for whole numbers, aligned."""
    out = aligned((len(which), *values.shape[1:]), values.dtype)
    return np.take(values, which, 0, out, "clip")  # Other modes make a buffer.


def window(values: np.ndarray, first: int, length: int) -> np.ndarray:
    """An aligned copy of a run of rows. Those past the end repeat the last."""
    out = aligned((length, *values.shape[1:]), values.dtype)
    real = values[first : first + length]
    out[: len(real)], out[len(real) :] = real, values[-1]
    return out


def rounded(count: int) -> int:
    """The next of eight sizes an octave, so that similar tables share compiled code.

    They are odd multiples of a power of two, which keeps them away from round numbers.

    >>> [rounded(count) for count in (12, 1000, 1030, 1100)]
    [12, 1088, 1088, 1216]
    """
    if not 16 < count <= MAX_ROUNDED:
        return count
    unit = 2 ** (count.bit_length() - 5)
    odd = math.ceil(count / unit) | 1
    return unit * (odd if odd < 32 else 34)
