"""The progress bar, and the time that each phase of a fit takes."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

LABELS = {
    "compile": "Compiling",
    "warmup": "Warming up",
    "sampling": "Sampling",
    "diagnostics": "Checking convergence",
}
OPEN_ENDED = "{desc} [{elapsed}]"
TICK = 1.0  # seconds, the unit that the bar shows


class Progress:
    """A bar that counts sweeps, and a stopwatch. Nothing that is drawn reads either."""

    def __init__(self, shown: bool) -> None:
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._phases: list[str] = []
        self._since = time.perf_counter()
        self._lock = threading.Lock()
        self._bar = tqdm(
            disable=not shown,
            leave=False,
            unit=" draws",
            unit_scale=True,
            bar_format=OPEN_ENDED,
        )
        self._closed = threading.Event()
        self._clock = threading.Thread(target=self._tick, daemon=True)
        if shown:
            self._clock.start()

    @property
    def times(self) -> dict[str, float]:
        return {f"{name}_time": self._seconds[name] for name in LABELS}

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Count time towards `name`, and not towards the phase around it."""
        self._switch([*self._phases, name])
        try:
            yield
        finally:
            self._switch(self._phases[:-1])

    def expect(self, draws: int) -> None:
        """Restart the bar with a known total."""
        with self._lock:
            self._bar.bar_format = None
            self._bar.reset(total=draws)

    def advance(self, draws: float) -> None:
        with self._lock:
            self._bar.update(draws)

    def close(self) -> None:
        self._closed.set()
        if self._clock.is_alive():
            self._clock.join()
        self._bar.close()

    def _tick(self) -> None:
        """Keep the time running through steps that count nothing, such as compiling."""
        while not self._closed.wait(TICK):
            with self._lock:
                self._bar.refresh()

    def _switch(self, phases: list[str]) -> None:
        now = time.perf_counter()
        if self._phases:
            self._seconds[self._phases[-1]] += now - self._since
        self._phases, self._since = phases, now
        if phases:
            self._bar.set_description_str(LABELS[phases[-1]])
