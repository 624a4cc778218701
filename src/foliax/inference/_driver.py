"""The one loop: batches of chains, each vectorised and run on a thread of its own."""

import math
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from foliax.inference._progress import Progress
from foliax.samplers import Foliation, Info, Sweep

CALL_WORK = 1e8
"""About how much work one compiled call does, so that Ctrl-C and progress are prompt.

Work is counted, never timed, so that a seed fixes the draws. Its unit is about a
nanosecond of one core.
"""
CALL_NUMBERS = 2**16
"""About how many numbers one call records, so that they stay in the cache."""


@dataclass(frozen=True)
class Layout:
    """How chains are batched. It never depends on the machine."""

    chains: int
    batches: int

    @classmethod
    def choose(cls, work: float, chains: int | None) -> "Layout":
        """Wide batches vectorise best, but R-hat needs every chain to run for long."""
        if chains is None:
            chains = 32 if work < 3e5 else 16 if work < 3e6 else 8
        return cls(chains, max(min(chains, 2), math.ceil(chains / 16)))

    @property
    def width(self) -> int:
        return math.ceil(self.chains / self.batches)


class Record(NamedTuple):
    """What a run leaves behind, with axes (chain, sweep, ...)."""

    values: np.ndarray
    log_density: np.ndarray
    info: Any
    """An `Info` of NumPy arrays, whose last axis is the block."""


class Chains:
    """The chains' states and random streams, and the means to advance them."""

    def __init__(
        self, layout: Layout, seed: np.random.SeedSequence, progress: Progress
    ) -> None:
        self.layout = layout
        self.count = layout.chains
        self.progress = progress
        self._streams = [np.random.default_rng(s) for s in seed.spawn(layout.batches)]
        self._states: list[Any] = []

    @property
    def positions(self) -> np.ndarray:
        return self._gather("position")

    @property
    def log_densities(self) -> np.ndarray:
        return self._gather("log_density")

    def place(self, foliation: Foliation, positions: np.ndarray) -> None:
        """Put the chains at `positions`, (chains, dimension)."""
        self._states = self._each_batch(
            partial(_init, _to_device(foliation)), positions
        )

    def map(self, function: Callable[[Any], Array], rows: np.ndarray) -> np.ndarray:
        """Apply a compiled function of one batch of positions to many of them."""
        return np.concatenate(self._each_batch(function, rows))[: len(rows)]

    def compile(self, sweep: Sweep, dimension: int, *others: Callable) -> None:
        """Compile the sweep, and `others` that `map` will take, side by side."""
        sweep = _to_device(sweep)
        batch = np.zeros((self.layout.width, dimension))

        def compile_sweep() -> None:
            state = _init.eval_shape(sweep.foliation, batch)
            key = np.zeros(2, np.uint32)
            _advance.lower(sweep, state, key, 0, self._capacity(dimension)).compile()

        tasks = [compile_sweep, partial(_init, sweep.foliation, batch)]
        tasks += [partial(other, batch) for other in others]
        with self.progress.phase("compile"):
            in_threads(lambda task: task(), tasks)

    def run(
        self,
        sweep: Sweep,
        sweeps: int,
        work: float,
        keep: Literal["draw", "position"] = "draw",
        thin: int = 1,
    ) -> Record:
        """Advance every chain and keep `sweeps` states, one in every `thin`.

        `work` is that of one sweep of one chain.
        """
        sweep = _to_device(sweep)
        width, (batch, *_) = self.layout.width, self._states
        capacity = self._capacity(batch.position.shape[1])
        stride = int(np.clip(CALL_WORK / (work * width), 1, capacity))
        blocks = sum(stage.blocks for stage in sweep.stages)
        shape = (self.layout.batches * width, sweeps)
        record = Record(
            np.empty((*shape, getattr(batch, keep).shape[1])),
            np.empty(shape),
            Info(*(np.empty((*shape, blocks), kind) for kind in ("f4", "i4", "i4"))),  # pyright: ignore[reportArgumentType]
        )
        stop = threading.Event()

        def run_batch(index: int) -> None:
            mine = slice(index * width, (index + 1) * width)
            for done in range(0, sweeps * thin, stride):
                if stop.is_set():
                    return
                count = min(stride, sweeps * thin - done)
                key = self._streams[index].integers(2**32, size=2, dtype=np.uint32)
                self._states[index], (kept, *rest) = _advance(
                    sweep, self._states[index], key, count, capacity
                )
                taken = slice(-done % thin, count, thin)
                slots = slice(-(-done // thin), -(-(done + count) // thin))
                parts = jax.tree.leaves((kept[keep], *rest))
                for whole, part in zip(jax.tree.leaves(record), parts, strict=True):
                    whole[mine, slots] = np.asarray(part)[taken].swapaxes(0, 1)
                self.progress.advance(count * width)

        in_threads(run_batch, range(self.layout.batches), stop)
        return jax.tree.map(lambda whole: whole[: self.count], record)

    def _capacity(self, dimension: int) -> int:
        return int(np.clip(CALL_NUMBERS // (dimension * self.layout.width), 1, 256))

    def _each_batch(self, function: Callable, rows: np.ndarray) -> list[Any]:
        width = self.layout.width
        batches = max(math.ceil(len(rows) / width), self.layout.batches)
        filled = np.resize(rows, (batches, width, rows.shape[1]))
        return in_threads(lambda batch: jax.block_until_ready(function(batch)), filled)

    def _gather(self, name: str) -> np.ndarray:
        parts = [np.asarray(getattr(state, name)) for state in self._states]
        return np.concatenate(parts)[: self.count]


def in_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], stop: threading.Event | None = None
) -> list[R]:
    """Map on all cores, in float64. `stop` is set when the caller is interrupted."""

    def task(item: T) -> R:
        with jax.enable_x64():  # Thread-local.
            return function(item)

    with ThreadPoolExecutor(max(2, _cores())) as pool:
        try:
            return list(pool.map(task, items))
        finally:
            if stop is not None:
                stop.set()


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _to_device[T](tree: T) -> T:
    """Strongly typed device arrays, so that equal shapes share compiled code."""
    with jax.enable_x64():
        return jax.device_put(
            jax.tree.map(lambda a: a if isinstance(a, Array) else np.asarray(a), tree)
        )


@jax.jit
def _init(foliation: Foliation, positions: Array) -> Any:
    return jax.vmap(foliation.init)(positions)


@partial(jax.jit, static_argnames="capacity")
def _advance(sweep: Sweep, state: Any, key: Array, count: int, capacity: int) -> Any:
    """Take `count` sweeps of a batch. Rows of the record from `count` on are zero."""
    key = jax.random.wrap_key_data(key, impl="philox4x32")
    noise = sweep.noise(key, (capacity, len(state.position)))

    def row(state: Any, info: Info) -> Any:
        return {"draw": state.draw, "position": state.position}, state.log_density, info

    def body(index: Array, carry: Any) -> Any:
        state, record = carry
        mine = jax.tree.map(lambda a: a[index], noise)
        state, info = jax.vmap(sweep.advance)(mine, state)
        return state, jax.tree.map(
            lambda whole, part: whole.at[index].set(part), record, row(state, info)
        )

    report = jnp.zeros((len(state.position), sum(s.blocks for s in sweep.stages)))
    counts = report.astype(jnp.int32)
    record = jax.tree.map(
        lambda a: jnp.zeros((capacity, *a.shape), a.dtype),
        row(state, Info(report, counts, counts)),
    )
    return jax.lax.fori_loop(0, count, body, (state, record))
