"""The one loop: batches of chains, each vectorised and run on a thread of its own."""

import math
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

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
            chains = 32 if work < 3e5 else 16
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
        self._compiled: set[Any] = set()
        self._advance = _program(_cores() >= 4 * layout.batches)

    @property
    def positions(self) -> np.ndarray:
        return self._gather("position")

    @property
    def log_densities(self) -> np.ndarray:
        return self._gather("log_density")

    @property
    def recorded(self) -> int:
        """How many numbers a draw holds."""
        return self._states[0].draw.shape[1]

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
        structure = jax.tree.structure(sweep)
        if structure in self._compiled:
            return
        self._compiled.add(structure)
        sweep = _to_device(sweep)
        batch = np.zeros((self.layout.width, dimension))
        with self.progress.phase("compile"), jax.enable_x64():
            state = _init.eval_shape(sweep.foliation, batch)
            arguments = (sweep, state, np.zeros(2, np.uint32), 0, True)
            tasks = [
                lambda: self._advance.lower(
                    *arguments, self._capacity(dimension)
                ).compile(),
                *(
                    partial(f, batch)
                    for f in (partial(_init, sweep.foliation), *others)
                ),
            ]
            in_threads(lambda task: task(), tasks)

    def run(
        self,
        sweep: Sweep,
        sweeps: int,
        work: float,
        positions: bool = False,
        thin: int = 1,
    ) -> Record:
        """Advance every chain and keep `sweeps` states, one in every `thin`.

        `work` is that of one sweep of one chain. The record holds draws, or else
        `positions`.
        """
        width, dimension = self._states[0].position.shape
        self.compile(sweep, dimension)
        sweep = _to_device(sweep)
        capacity = self._capacity(dimension)
        stride = int(np.clip(CALL_WORK / (work * width), 1, capacity))
        blocks = sum(stage.blocks for stage in sweep.stages)
        shape = (sweeps, self.layout.batches * width)
        values = np.empty((*shape, dimension if positions else self.recorded))
        reports = np.empty((*shape, 1 + len(Info._fields) * blocks))
        stop = threading.Event()

        def run_batch(index: int) -> None:
            mine = slice(index * width, (index + 1) * width)
            for done in range(0, sweeps * thin, stride):
                if stop.is_set():
                    return
                count = min(stride, sweeps * thin - done)
                key = self._streams[index].integers(2**32, size=2, dtype=np.uint32)
                self._states[index], parts = self._advance(
                    sweep, self._states[index], key, count, positions, capacity
                )
                taken = slice(-done % thin, count, thin)
                slots = slice(-(-done // thin), -(-(done + count) // thin))
                for whole, part in zip((values, reports), parts, strict=True):
                    whole[slots, mine] = np.asarray(part)[taken, :, : whole.shape[2]]
                self.progress.advance(count * width)

        in_threads(run_batch, range(self.layout.batches), stop)
        values, reports = (a.swapaxes(0, 1)[: self.count] for a in (values, reports))
        info: list[Any] = np.split(reports[..., 1:], len(Info._fields), axis=2)
        return Record(values, reports[..., 0], Info(*info))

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


@cache
def _program(split_rows: bool) -> Any:
    """`_advance`, compiled.

    XLA can split each operation's rows over spare cores, which changes no result. The
    split loops are nearly twice as slow, so that pays only with cores to spare.
    """
    options = {
        "xla_disable_hlo_passes": "" if split_rows else "cpu-parallel-task-assigner"
    }
    return jax.jit(_advance, static_argnames="capacity", compiler_options=options)


def _advance(
    sweep: Sweep, state: Any, key: Array, count: int, positions: bool, capacity: int
) -> Any:
    """Take `count` sweeps of a batch. Rows of the record from `count` on are zero."""
    width, length = len(state.draw), max(state.position.shape[1], state.draw.shape[1])
    key = jax.random.wrap_key_data(key, impl="philox4x32")
    noise = sweep.noise(key, (capacity, width))

    def body(index: Array, carry: Any) -> Any:
        state, record = carry
        place = {"index": index, "axis": 0, "allow_negative_indices": False}
        take = partial(jax.lax.dynamic_index_in_dim, **place, keepdims=False)
        state, info = jax.vmap(sweep.advance)(jax.tree.map(take, noise), state)
        either = (
            jnp.pad(a, ((0, 0), (0, length - a.shape[1])))
            for a in (state.position, state.draw)
        )
        row = (
            jnp.where(positions, *either),
            jnp.column_stack([state.log_density, *info]),
        )
        put = partial(jax.lax.dynamic_update_index_in_dim, **place)
        return state, jax.tree.map(put, record, row)

    report = 1 + len(Info._fields) * sum(stage.blocks for stage in sweep.stages)
    record = tuple(jnp.zeros((capacity, width, size)) for size in (length, report))
    return jax.lax.fori_loop(0, count, body, (state, record))
