"""Rows × draws: a choice of draws, work on them in chunks, and random numbers."""

import hashlib
import json
import secrets
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy

import numpy as np
import xarray as xr

from foliax._process import one_blas_thread
from foliax.inference import Settings, cores, trace_name

ENOUGH = 4000
"""So many draws serve a summary, ..."""
CHEAP = 20_000_000
"""... but more are used while rows × draws stays below this."""
NUMBERS = 2**18
"""About so many rows × draws make a chunk."""
MAX_THREADS = 16  # Each holds several chunks, and more would only wait for memory.


class Draws:
    """At most `most` draws, evenly spaced, and as many from each chain, or from
    each of the first so many `chains`."""

    def __init__(self, trace: xr.DataTree, most: int | None, chains: int = 0) -> None:
        Settings(draws=most)
        self.trace, posterior = trace, trace["posterior"]
        self._variables, response = posterior.variables, posterior.attrs.get("response")
        self.scope: tuple[str, ...] = () if response is None else (response,)
        """What keeps the random numbers of one of several responses apart."""
        chains, length = chains or posterior.sizes["chain"], posterior.sizes["draw"]
        if most is None or most > chains * length:
            most = chains * length
        chains = min(chains, int(most))
        each = int(most) // chains
        step = length // each
        self.selection = {
            "chain": slice(chains),
            "draw": slice(length - 1 - step * (each - 1), None, step),
        }
        self.shape, self.count = (chains, each), chains * each
        self.coordinates = {
            axis: self._variables[axis].values[part]
            for axis, part in self.selection.items()
        }

    @classmethod
    def enough(cls, trace: xr.DataTree, most: int | None, rows: int) -> "Draws":
        """By default, the draws for a summary of so many rows."""
        return cls(trace, max(ENOUGH, CHEAP // rows) if most is None else most)

    def within(self, name: str) -> "Draws":
        """With the variables that start with that name also under the rest of
        theirs."""
        other, prefix = copy(self), trace_name(f"{name}_")
        own = {
            str(k).removeprefix(prefix): v
            for k, v in self._variables.items()
            if str(k).startswith(prefix)
        }
        other._variables = {**self._variables, **own}
        return other

    def of_part(self, trace: xr.DataTree, first: int, count: int) -> "Draws":
        """Those from one of so many pooled traces, whose chains take turns."""
        chains = len(range(first, self.shape[0], count))
        return Draws(trace, chains * self.shape[1], chains)

    def pooled(self, parts: list[np.ndarray]) -> np.ndarray:
        """From arrays whose last axes are those of each `of_part` in turn."""
        found = np.empty((*parts[0].shape[:-1], *self.shape))
        for i, part in enumerate(parts):
            own = found[..., i :: len(parts), :]
            own[...] = part.reshape(own.shape)
        return found.reshape(*found.shape[:-2], self.count)

    def __contains__(self, name: str) -> bool:
        return trace_name(name) in self._variables

    def __getitem__(self, name: str) -> np.ndarray:
        """A view, with the axes of the trace."""
        values = self._variables[trace_name(name)].values
        return values[self.selection["chain"], self.selection["draw"]]

    def last(self, name: str) -> np.ndarray:
        """With the chains run together, on the last axis."""
        values = np.moveaxis(self[name], (0, 1), (-2, -1))
        return values.reshape(*values.shape[:-2], self.count)


def choose_seed(seed: int | None) -> int:
    Settings(seed=seed)
    return secrets.randbits(63) if seed is None else int(seed)


def stream(seed: int, *names: str | int) -> np.random.Generator:
    """Random numbers that depend on the seed and the names alone."""
    digest = hashlib.sha256(json.dumps([seed, *names]).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))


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
    with one_blas_thread(), ThreadPoolExecutor(threads) as executor:
        # `executor.map` would let results pile up ahead of a slow reader.
        pending: deque[Future[T]] = deque()
        for chunk in chunks:
            pending.append(executor.submit(function, chunk))
            if len(pending) > 4 * threads:
                yield pending.popleft().result()
        yield from (each.result() for each in pending)
