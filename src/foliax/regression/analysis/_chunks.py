"""Work on rows × draws, a few rows at a time, on all cores."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from foliax._process import one_blas_thread
from foliax.inference import cores

NUMBERS = 2**18
"""About so many rows × draws make a chunk."""
MAX_THREADS = 16


def chunk_length(width: int) -> int:
    """The rows in a chunk, if each takes `width` numbers. It is a power of two."""
    return 1 << (max(1, NUMBERS // width).bit_length() - 1)


def in_chunks[T](
    function: Callable[[np.ndarray], T], rows: np.ndarray, width: int
) -> Iterator[T]:
    """The function of each chunk of `rows`, in order.

    The chunks do not depend on the number of cores, so neither do the results.
    """
    step = chunk_length(width)
    chunks = [rows[first : first + step] for first in range(0, len(rows), step)]
    threads = min(cores(), len(chunks) // 4, MAX_THREADS)
    if threads < 2:
        yield from map(function, chunks)
        return
    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        # `pool.map` would let results pile up ahead of a slow reader.
        pending: deque[Future[T]] = deque()
        for chunk in chunks:
            pending.append(pool.submit(function, chunk))
            if len(pending) > 4 * threads:
                yield pending.popleft().result()
        yield from (each.result() for each in pending)
