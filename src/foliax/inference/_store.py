"""Room for the kept draws, which is filled without ever being copied."""

import math
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from foliax._devices import digest
from foliax.errors import InputError
from foliax.inference._driver import Chains, Record
from foliax.inference._ending import Ending, Past
from foliax.inference._problem import Plan
from foliax.samplers import Info

PIECE_WORK, PIECE_NUMBERS = 1e10, 16_000_000
"""A process does at most so much between two checkpoints: a few seconds' worth."""
PIECE_SWEEPS = 250
"""With rows split over processes, each density also waits on the network."""
STREAMS = 2**20
"""Of random numbers, between those of two restarts. Warm-up takes the first few."""
REPORTED = 1 + len(Info._fields)


class Store:
    """At most `room` draws a chain. When more are asked for, every other is dropped.

    The draw is the first axis, so that room not yet used takes no memory.
    """

    def __init__(
        self,
        plan: Plan,
        chains: Chains,
        room: int,
        past: Past | None,
        save: Callable[[Ending, np.ndarray], None] | None,
    ) -> None:
        self._plan, self._chains, self._save = plan, chains, save
        # Files hold this digest, and so fix the words that go into it.
        described = plan.description.replace("leapfrog steps", "kicks")
        self._origin = digest(described, chains.snapshot()).hex()
        self._room = max(room, past.ending.draws if past else 0)
        layout, self._size = chains.layout, chains.recorded
        shape = (layout.batches, layout.width, self._size + REPORTED)
        self._rows = np.empty((self._room, *shape))
        self._asked = threading.Event()
        self.sweeps, self.thin, self.interrupted = 0, 1, False
        self.goal, self.watched, self.restarts = 0, [], 0
        if past is not None:
            self._load(past)

    @property
    def record(self) -> Record:
        """Its `info` has one block, with the mean acceptance and the summed counts."""
        rows = self._chains.by_chain(self._rows[: self._count])
        return Record.of(*np.split(rows, [self._size], axis=2))

    def ending(self) -> Ending:
        chains = self._chains
        return Ending(
            seed=chains.seed,
            chains=chains.count,
            sweeps=self.sweeps,
            thin=self.thin,
            batches=chains.layout.batches,
            goal=self.goal,
            watched=self.watched,
            origin=self._origin,
            arrays=[chains.positions, chains.draws, *chains.snapshot()],
            restarts=self.restarts,
            independent=chains.independent,
        )

    def restart(self) -> None:
        """Drop all draws. The chains go on from where they are."""
        self.sweeps, self.thin, self.restarts = 0, 1, self.restarts + 1

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Let a first Ctrl-C end `extend_to` in good order, and a second at once."""
        previous: Any = signal.getsignal(signal.SIGINT)
        main = threading.current_thread() is threading.main_thread()
        if not (main and callable(previous)):
            yield
            return

        def handle(*arguments: Any) -> None:
            try:
                previous(*arguments)
            except KeyboardInterrupt:
                if self._asked.is_set():
                    raise
                self._asked.set()

        signal.signal(signal.SIGINT, handle)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous)
        self.interrupted = self._chains.placement.team.any(self._asked.is_set())

    def extend_to(self, sweeps: int) -> None:
        """Run on until the draws span `sweeps` sweeps, or until Ctrl-C."""
        chains, team = self._chains, self._chains.placement.team
        while sweeps > self._room * self.thin:
            self.thin *= 2
            for i in range(self._count):
                self._rows[i] = self._rows[2 * i]
        goal = math.ceil(sweeps / self.thin) * self.thin
        batches = chains.layout.batches
        share = len(chains.placement.mine(batches)) / batches
        piece = min(
            PIECE_WORK / (share * self._plan.work),
            PIECE_NUMBERS * self.thin / (self._size + REPORTED),
        )
        if chains.placement.networked:
            piece = min(piece, PIECE_SWEEPS * chains.count / batches)
        chains.progress.expect(max(goal - self.sweeps, 0) * chains.count)
        with chains.progress.phase("sampling"):
            while self.sweeps < goal and not self.interrupted:
                self._take(min(goal, self.sweeps + math.ceil(piece / chains.count)))
                self.interrupted = team.any(self._asked.is_set())
        if not self.sweeps:
            raise KeyboardInterrupt

    @property
    def _count(self) -> int:
        return math.ceil(self.sweeps / self.thin)

    def _take(self, end: int) -> None:
        chains, plan, first = self._chains, self._plan, self._count
        span = range(self.sweeps, end, self.thin)
        # Several processes can agree to stop only between pieces.
        enough = self._asked.is_set if chains.placement.team.size == 1 else bool
        self.sweeps = chains.advance(
            plan.sweep,
            plan.work,
            span,
            self._keep,
            enough,
            stream=STREAMS * self.restarts,
        )
        chains.placement.complete(self._rows[first : self._count].swapaxes(0, 1))
        if self._save is not None and self.sweeps:
            rows = chains.by_chain(self._rows[: self._count]).swapaxes(0, 1)
            self._save(self.ending(), rows)

    def _keep(
        self, batch: int, places: slice, values: np.ndarray, reports: np.ndarray
    ) -> None:
        rows, size = self._rows[places, batch], self._size
        rows[..., :size] = values
        if (blocks := (reports.shape[2] - 1) // len(Info._fields)) > 1:
            starts = [0, *range(1, reports.shape[2], blocks)]
            reports = np.add.reduceat(reports, starts, axis=2)
            reports[..., 1 + Info._fields.index("acceptance")] /= blocks
        rows[..., size:] = reports

    def _load(self, past: Past) -> None:
        ending, first = past.ending, 0
        whole = self._chains.by_chain(self._rows).swapaxes(0, 1)
        for rows in past.rows:
            if rows.shape[1:] != whole.shape[1:]:
                raise InputError("The draws to go on from are of another model.")
            whole[first : first + len(rows)] = rows
            first += len(rows)
        self.sweeps, self.thin = ending.sweeps, ending.thin
        self.goal, self.watched = ending.goal, ending.watched
        self.restarts = ending.restarts
        ending.resume(self._chains, self._plan.sweep.foliation, self._origin)
