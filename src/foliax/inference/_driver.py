"""The one loop: batches of chains, each vectorised and run on a thread of its own."""

import math
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from foliax._devices import Split
from foliax.inference import _programs
from foliax.inference._placement import Layout, Placement, cores
from foliax.inference._progress import Progress
from foliax.samplers import Foliation, Info, Sweep, Target

CALL_WORK = 1e8
"""About how much work one compiled call does, so that Ctrl-C and progress are prompt.

Work is counted, never timed, so that a seed fixes the draws. Its unit is about a
nanosecond of one core.
"""
CALL_NUMBERS = 2**16
"""About how many numbers one call records, so that they stay in the cache."""

type Keep = Callable[[int, slice, np.ndarray, np.ndarray], None]
"""Takes a batch, some draws' places, and their values and reports: (draw, chain, ·)."""


class Record(NamedTuple):
    """What a run leaves behind, with axes (chain, sweep, ...)."""

    values: np.ndarray
    log_density: np.ndarray
    info: Any
    """An `Info` of NumPy arrays, whose last axis is the block."""

    @classmethod
    def of(cls, values: np.ndarray, reports: np.ndarray) -> "Record":
        info: list[Any] = np.split(reports[..., 1:], len(Info._fields), axis=2)
        return cls(values, reports[..., 0], Info(*info))


class Chains:
    """The chains' states, and the means to advance them.

    Random numbers are a function of the seed, the stream, the batch and the sweep's
    number, so it makes no difference where a run pauses, or where a batch runs.
    """

    independent = False
    spare_work = 2e8
    """Draws of so much work cost little beside compiling, needed or not."""

    @property
    def shortfall(self) -> float:
        """How many times longer they must run, for a reason that no draw shows."""
        return 0.0

    def __init__(
        self, layout: Layout, seed: int, progress: Progress, split: Split = None
    ) -> None:
        self.layout, self.count, self.progress = layout, layout.chains, progress
        self.placement = Placement(split, layout.batches)
        self._mine = self.placement.mine(layout.batches)
        self.seed, self._runs = seed, 0
        self._states: dict[int, Any] = {}
        self._compiled: set[Any] = set()
        self._still: dict[Any, Callable[..., Any]] = {}
        busy = jax.local_device_count() if split == "rows" else len(self._mine)
        self._advance = _programs.compiled_advance(cores() < 4 * busy)

    @property
    def positions(self) -> np.ndarray:
        return self._gather("position")

    @property
    def log_densities(self) -> np.ndarray:
        return self._gather("log_density")

    @property
    def draws(self) -> np.ndarray:
        return self._gather("draw")

    @property
    def recorded(self) -> int:
        """How many numbers a draw holds."""
        return self._states[self._mine[0]].draw.shape[1]

    def trial_draws(self, sweep: Sweep, work: float) -> float:
        """What one of warm-up's trials can afford: a tenth of a second's work."""
        return 1e8 / work

    def snapshot(self) -> list[np.ndarray]:
        """The leaves of the states, with axes (batch, chain, ...)."""
        leaves = zip(*map(jax.tree.leaves, self._states.values()), strict=True)
        return [self.placement.collect(each, self.layout.batches) for each in leaves]

    def restore(self, snapshot: Sequence[np.ndarray]) -> None:
        for batch, state in self._states.items():
            saved = jax.tree.structure(state).unflatten(a[batch] for a in snapshot)
            self._states[batch] = self.placement.put(saved, batch)

    def place(self, foliation: Foliation, positions: np.ndarray) -> None:
        """Put the chains at `positions`, (chains, dimension)."""
        placed = self.placement.put_each(foliation, self._mine)
        still = self._still.get(jax.tree.structure(foliation))

        def start(batch: int, rows: np.ndarray) -> Any:
            if still is None:
                return _programs.start(placed[batch], rows)
            given = self.placement.put(still(placed[batch], rows), batch)
            capacity = self._capacity(rows.shape[1])
            key, options = np.zeros(2, np.uint32), {"span": (0, 1), "positions": True}
            return self._advance(*given, key, **options, capacity=capacity)[0]

        states = self._each_batch(start, positions)
        self._states = dict(zip(self._mine, states, strict=True))

    def gradients(self, target: Target, rows: np.ndarray) -> np.ndarray:
        """The target's gradient at many positions."""
        parts = self._each_batch(lambda _, x: _programs.gradients(target, x), rows)
        whole = self.placement.collect(parts, self._batches_of(rows))
        return np.concatenate(list(whole))[: len(rows)]

    def compile(
        self, sweep: Sweep, dimension: int, *others: Callable, still: bool = False
    ) -> None:
        """Compile the sweep, and `others` of a batch of positions, side by side.

        If it can stand `still`, it also places the chains, which spares a program.
        """
        self._compile(sweep, dimension, *others, still=still)

    def _compile(
        self, sweep: Sweep, dimension: int, *others: Callable, still: bool = False
    ) -> None:
        structure = jax.tree.structure(sweep)
        if structure in self._compiled:
            return
        self._compiled.add(structure)
        sweep = self.placement.put(sweep, self._mine[0])
        here: Any = self.placement.put(0, self._mine[0])
        home = here.sharding if here.committed else None
        batch = np.zeros((self.layout.width, dimension))
        with self.progress.phase("compile"), jax.enable_x64():
            state = _programs.start.eval_shape(sweep.foliation, batch)
            state = jax.tree.map(lambda a: a.update(sharding=home), state)
            lower = partial(self._advance.lower, sweep, state, np.zeros(2, np.uint32))
            capacity = self._capacity(dimension)
            tasks = [
                lambda: lower(span=(0, 0), positions=True, capacity=capacity).compile(),
                *(partial(other, batch) for other in others),
            ]
            if (kind := jax.tree.structure(sweep.foliation)) not in self._still:
                if still:
                    self._still[kind] = partial(_programs.still, sweep.stages, state)
                else:
                    tasks.insert(1, partial(_programs.start, sweep.foliation, batch))
            self.placement.each(lambda task: task(), tasks)

    def run(
        self, sweep: Sweep, sweeps: int, work: float, positions: bool = False
    ) -> Record:
        """Advance every chain, and record its draws or else its `positions`.

        `work` is that of one sweep of one chain.
        """
        width, dimension = self._states[self._mine[0]].position.shape
        size = dimension if positions else self.recorded
        shape = (sweeps, self.layout.batches, width)
        arrays = [np.empty((*shape, n)) for n in (size, _programs.reported(sweep))]

        def keep(batch: int, places: slice, *parts: np.ndarray) -> None:
            for whole, part in zip(arrays, parts, strict=True):
                whole[places, batch] = part

        self._runs += 1
        span = range(sweeps)
        self.advance(sweep, work, span, keep, positions=positions, stream=self._runs)
        for whole in arrays:
            self.placement.complete(whole.swapaxes(0, 1))
        return Record.of(*map(self.by_chain, arrays))

    def advance(
        self,
        sweep: Sweep,
        work: float,
        span: range,
        keep: Keep,
        enough: Callable[[], bool] = bool,
        positions: bool = False,
        stream: int = 0,
    ) -> int:
        """Take this process's batches through a stream's sweeps from `span`'s start to
        its stop, and `keep` those whose number its step divides.

        Once there is `enough`, they only catch up with the foremost. Returns the number
        of the sweep that comes next.
        """
        width, dimension = self._states[self._mine[0]].position.shape
        size, thin = dimension if positions else self.recorded, span.step
        self._compile(sweep, dimension)
        hosted = [a for a in jax.tree.leaves(sweep) if not isinstance(a, Array)]
        self.placement.team.agree(stream, span.start, span.stop, work, hosted)
        placed = self.placement.put_each(sweep, self._mine)
        capacity = self._capacity(dimension)
        stride = int(np.clip(CALL_WORK / (work * width), 1, capacity))
        stop, lock, foremost = threading.Event(), threading.Lock(), span.start

        def run_batch(batch: int) -> None:
            nonlocal foremost
            for origin in range(span.start // stride * stride, span.stop, stride):
                first, end = max(origin, span.start), min(origin + stride, span.stop)
                with lock:
                    if stop.is_set() or (enough() and end > foremost):
                        return
                    foremost = max(foremost, end)
                key = np.random.SeedSequence(
                    self.seed, spawn_key=(stream, batch, origin)
                ).generate_state(2)
                self._states[batch], parts = self._advance(
                    placed[batch],
                    self._states[batch],
                    key,
                    span=(first - origin, end - origin),
                    positions=positions,
                    capacity=capacity,
                )
                taken = slice(first - origin + -first % thin, end - origin, thin)
                values, reports = (np.asarray(part)[taken] for part in parts)
                places = slice(-(-first // thin), -(-end // thin))
                keep(batch, places, values[..., :size], reports)
                self.progress.advance((end - first) * self.count / len(self._mine))

        self.placement.each(run_batch, self._mine, stop)
        return foremost

    def by_chain(self, rows: np.ndarray) -> np.ndarray:
        """View (draw, batch, chain, ·) as (chain, draw, ·), without spare chains."""
        draws, batches, width, size = rows.shape
        return rows.reshape(draws, batches * width, size).swapaxes(0, 1)[: self.count]

    def _capacity(self, dimension: int) -> int:
        return int(np.clip(CALL_NUMBERS // (dimension * self.layout.width), 1, 256))

    def _batches_of(self, rows: np.ndarray) -> int:
        return max(math.ceil(len(rows) / self.layout.width), self.layout.batches)

    def _each_batch(self, function: Callable, rows: np.ndarray) -> list[Any]:
        shape = (self._batches_of(rows), self.layout.width, rows.shape[1])
        filled = np.resize(rows, shape)
        return self.placement.each(
            lambda batch: jax.block_until_ready(function(batch, filled[batch])),
            self.placement.mine(len(filled)),
        )

    def _gather(self, name: str) -> np.ndarray:
        parts = (getattr(state, name) for state in self._states.values())
        whole = self.placement.collect(parts, self.layout.batches)
        return np.concatenate(list(whole))[: self.count]
