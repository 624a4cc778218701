"""Where chains run: in which batch, and on which thread, device and process."""

import math
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax import Array

from foliax._arrays import on_cpu
from foliax._devices import Split, Team, spread
from foliax.errors import InputError

WIDEST, WIDEST_ON_GPU = 16, 64  # chains in a batch: enough to fill the vector units
HEAVY = 3e5
"""With a density of so much work, the rows fill a device. More chains than `WIDEST`
would then only add to the wait, since each must be as long."""


@dataclass(frozen=True)
class Layout:
    """How chains are batched. It never depends on the number of cores."""

    chains: int
    batches: int

    @classmethod
    def choose(cls, work: float, chains: int | None, split: Split = None) -> "Layout":
        """Wide batches vectorise best, but R-hat needs every chain to run for long."""
        devices = jax.device_count() if split == "chains" else 1
        if not on_cpu():
            width = WIDEST_ON_GPU if work < HEAVY else WIDEST
            return cls(chains or width * devices, devices)
        chains = chains or max(32 if work < HEAVY else 16, 4 * devices)
        threads = 1 if split == "rows" else min(chains, 2)
        batches = max(threads, math.ceil(chains / WIDEST))
        return cls(chains, devices * math.ceil(batches / devices))

    @property
    def width(self) -> int:
        return math.ceil(self.chains / self.batches)


class Placement:
    """The batches that this process runs, and the device or devices of each.

    With chains split, processes take turns at the batches, and so do their devices.
    With rows split, every device runs every batch, and meets the others in each sum
    over rows. All must then make their calls in one order, so from one thread.
    """

    def __init__(self, split: Split, batches: int) -> None:
        self.team, self._split = Team(split), split
        self._sharers = Team(split if split == "chains" else None)
        if batches < self._sharers.size:
            raise InputError(
                f"These chains were begun in {batches} batches, so at most {batches} "
                "processes can go on with them."
            )

    @property
    def networked(self) -> bool:
        """Whether processes meet in every density."""
        return self._split == "rows" and self.team.size > 1

    def mine(self, count: int) -> range:
        return range(self._sharers.index, count, self._sharers.size)

    def put[T](self, tree: T, batch: int) -> T:
        """Strongly typed device arrays, so that equal shapes share compiled code."""

        def copied(a: Any) -> Array:  # But the rows stay where they are.
            return a if isinstance(a, Array) and a.committed else spread(a)

        tree = jax.tree.map(
            lambda a: a if isinstance(a, Array) else np.asarray(a), tree
        )
        with jax.enable_x64():
            if self._split == "rows":
                return jax.tree.map(copied, tree)
            return jax.device_put(tree, self._device(batch))

    def put_each[T](self, tree: T, batches: Iterable[int]) -> dict[int, T]:
        """By batch, with one copy a device."""
        homes = {batch: self._device(batch) for batch in batches}
        some = {home: batch for batch, home in homes.items()}
        copies = {home: self.put(tree, batch) for home, batch in some.items()}
        return {batch: copies[home] for batch, home in homes.items()}

    def each[T, R](
        self,
        function: Callable[[T], R],
        items: Iterable[T],
        stop: threading.Event | None = None,
    ) -> list[R]:
        """As `in_threads`, where calls may overlap."""
        if self._split != "rows":
            return in_threads(function, items, stop, least=jax.local_device_count())
        with jax.enable_x64():
            return [jax.block_until_ready(function(item)) for item in items]

    def complete(self, whole: np.ndarray) -> None:
        """Fill in the other processes' batches, which lie along the first axis."""
        team = self._sharers
        if team.size > 1:
            messages = team.exchange(whole[team.index :: team.size].tobytes())
            for member, message in enumerate(messages):
                part = whole[member :: team.size]
                part[...] = np.frombuffer(message, whole.dtype).reshape(part.shape)

    def collect(self, parts: Iterable[Any], count: int) -> np.ndarray:
        """One array from each of `count` batches, given those of `mine`."""
        arrays = np.stack([np.asarray(part) for part in parts])
        if len(arrays) == count:
            return arrays
        whole = np.empty((count, *arrays.shape[1:]), arrays.dtype)
        whole[self.mine(count)] = arrays
        self.complete(whole)
        return whole

    def _device(self, batch: int) -> Any:
        devices, turn = jax.local_devices(), batch // self._sharers.size
        return devices[turn % len(devices)] if self._split == "chains" else None


def in_threads[T, R](
    function: Callable[[T], R],
    items: Iterable[T],
    stop: threading.Event | None = None,
    least: int = 2,
) -> list[R]:
    """Map on all cores, in float64. `stop` is set when the caller is interrupted."""

    if len(items := list(items)) == 1 and stop is None:
        with jax.enable_x64():
            return [function(items[0])]
    context = copy_context()  # Which fit the programs belong to.

    def task(item: T) -> R:
        with jax.enable_x64():  # Thread-local.
            return context.copy().run(function, item)

    with ThreadPoolExecutor(max(2, least, cores())) as pool:
        try:
            return list(pool.map(task, items))
        finally:
            if stop is not None:
                stop.set()


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
