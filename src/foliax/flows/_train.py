"""The training loop: validation, early stopping, progress and checkpoints."""

import itertools
import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from tqdm.auto import tqdm

from foliax._arrays import on_cpu
from foliax._devices import AXIS, Split, Team, spread
from foliax.errors import InputError, warn
from foliax.flows import _files, _optimise
from foliax.flows._data import Data, Rows, in_batches
from foliax.flows._flow import Flow
from foliax.flows._initialise import initialise
from foliax.flows._precompute import precompute

CHECK_STEPS = 25, 250  # the flow is validated once an epoch, within these limits
GAIN = 1e-3  # in nats a dimension: a smaller gain does not put off stopping
SAVE_SECONDS = 10  # a kill loses little, and writing takes a small share of the time
# To score up to this many values, wasting a gradient costs less than compiling again.
SMALL_VALIDATION = 50_000
LARGE_IMAGE = 256  # so many pixels fill a CPU's vectors with no batch beside them


class Progress(NamedTuple):
    """Mean log densities, or their bounds, as `fit` passes them to its callback."""

    step: int
    training: float
    validation: float  # NaN with no validation set


class Trainer:
    def __init__(
        self,
        data: Data,
        *,
        batch_size: int,
        rate: float,
        patience: int,
        seed: int,
        split: Split,
        given: Flow | None,
    ) -> None:
        """`given` is the caller's own flow, if a checkpoint is to know it again."""
        self.data, self.rate, self.patience, self.seed = data, rate, patience, seed
        self.split, self.team = split, Team(split)
        devices = jax.device_count() if split else 1
        self.size = -(-min(batch_size, data.count) // devices) * devices
        self.period = int(np.clip(-(-data.count // self.size), *CHECK_STEPS))
        pixels = math.prod(data.sample.x.shape[1:-1])
        self.singly = on_cpu() and not split and pixels >= LARGE_IMAGE
        self.mean_weight = data.sample.weights.mean()
        self.steps, self.skipped, self.scores = 0, 0, []
        self.settings = {"learning_rate": float(rate), "patience": int(patience)}
        self.custom = [] if given is None else _files.custom_parts(given)
        self.sketch = None if given is None else _files.sketch(given)

    def start(self, flow: Flow) -> None:
        self.dtype = flow.dtype
        rows = self._cast(self.data.sample.take(slice(max(self.size, 64))))
        condition = rows.condition if flow.cond_shape else None
        self._adopt(initialise(flow, rows.x, condition, self.seed))
        self.scores = [self._validate()]
        if self.scores == [-math.inf]:
            raise InputError("Some of the data lies outside the flow's support.")

    def _adopt(self, flow: Flow) -> None:
        self.layout, self.best, self.fixed = _optimise.take_apart(flow)
        if not self.best.size:
            raise InputError("The flow has no parameters to train.")
        self.team.agree(self._identity(), str(self.data.checksum), self.best)
        self.state, self.dtype = _optimise.first_state(self.best), flow.dtype
        if self.split:
            self.state = spread(self.state)
        stepped, self.rows = precompute(flow, self.data, self.seed)
        self.step_layout, _, self.step_fixed = _optimise.take_apart(stepped)

    def _identity(self) -> list:
        return [*self.data.fingerprint, self.size, self.seed]

    def save(self, path: Path, options: str) -> None:
        if self.team.index:
            return
        notes = {
            "identity": [*self._identity(), options],
            "checksum": self.data.checksum,
            "settings": self.settings,
            "sketch": self.sketch,
            "steps": self.steps,
            "scores": list(map(repr, self.scores)),  # JSON has no NaN
        }
        arrays = [*self.data.validation, *jax.tree.leaves(self.state)]
        _files.save(path, self.layout.build(self.best, self.fixed), (notes, arrays))

    def resume(
        self, path: Path, options: str, dtype: Any, max_steps: int | None
    ) -> None:
        flow, notes, arrays = _files.load_checkpoint(path, self.custom)
        if difference := self._difference(flow, notes, options, dtype, max_steps):
            raise InputError(
                f"The checkpoint {path} {difference}. "
                "Name another file, or delete this one to start again."
            )
        self.data.validation = Rows(*arrays[:3])
        self._adopt(flow)
        self.steps, self.scores = notes["steps"], list(map(float, notes["scores"]))
        self.state = jax.tree.unflatten(jax.tree.structure(self.state), arrays[3:])
        self.team.agree(self.steps)

    def _difference(
        self, flow: Flow, notes: dict, options: str, dtype: Any, max_steps: int | None
    ) -> str | None:
        """Why going on from a checkpoint would not give this call's result, if so.

        Those of version 1 hold no settings and no sketch, and some no checksum.
        """
        names = self.data.names, self.data.condition_names
        if (
            notes.get("checksum") not in (None, self.data.checksum)
            or notes["identity"] != [*self._identity(), options]
            or (flow.columns, flow.condition_columns) != names
        ):
            return "comes from other data or other options"
        for name, value in notes.get("settings", {}).items():
            if value != self.settings[name]:
                return f"was trained with {name}={value}, not {self.settings[name]}"
        if flow.dtype != dtype:
            return f"was trained in {flow.dtype}, not {np.dtype(dtype)}"
        saved = notes.get("sketch")
        if saved and self.sketch and not _files.same_sketch(saved, self.sketch):
            return "started from another flow"
        if max_steps is not None and notes["steps"] > max_steps:
            return f"has made {notes['steps']} steps, more than max_steps={max_steps}"
        return None

    def run(
        self,
        max_steps: int | None,
        progress: bool | None,
        callback: Callable[[Progress], Any] | None,
        save: Callable[[], None],
    ) -> Flow:
        batches = self.rows.batches(self.size, self.steps)
        limit, saved = max_steps or math.inf, time.monotonic()

        def before_step() -> None:
            nonlocal saved
            if time.monotonic() - saved > SAVE_SECONDS:
                save()
                saved = time.monotonic()
            bar.update()

        hidden = None if progress is None else not progress
        hidden = True if self.team.index else hidden
        bar = tqdm(total=max_steps, initial=self.steps, disable=hidden, unit="step")
        with bar:
            while self.steps < limit and self._stalls()[0] < self.patience:
                due = self.period - self.steps % self.period
                count = int(min(due, limit - self.steps))
                training = self._advance(itertools.islice(batches, count), before_step)
                score = self._validate()
                if self.steps % self.period == 0:
                    self.best = self._better(score)
                    self.scores.append(score)
                shown = {"training": training, "validation": score}
                bar.set_postfix({k: f"{v:.3f}" for k, v in shown.items() if v == v})
                if callback is not None:
                    callback(Progress(self.steps, training, score))
        save()
        if self.skipped:
            warn(
                f"{self.skipped} steps were skipped because the log density or its "
                "gradient was not finite. Some rows may be outside the support."
            )
        best = self._better(self._validate()) if self.steps % self.period else self.best
        arrays = self.layout.build(np.asarray(best), self.fixed)
        return jax.tree.map(
            lambda a: jax.device_put(a) if isinstance(a, np.ndarray) else a, arrays
        )

    def _better(self, score: float) -> np.ndarray:
        """The parameters just validated, unless earlier ones scored higher."""
        if any(earlier > score for earlier in self.scores):
            return self.best
        return np.asarray(self.state.average)

    def _stalls(self) -> tuple[int, int]:
        """Checks since the last real gain, and how often to halve the learning rate."""
        gain = GAIN * math.prod(self.data.sample.x.shape[1:])
        mark, stalled, halvings = -math.inf, 0, 0
        for score in self.scores if len(self.data.validation.x) else []:
            mark, stalled = (score, 0) if score > mark + gain else (mark, stalled + 1)
            halvings += stalled == self.patience // 2 + 1
        return stalled, halvings

    def _cast(self, rows: Rows) -> Rows:
        rows = rows._replace(weights=rows.weights / self.mean_weight)
        return Rows(*(a.astype(self.dtype, copy=False) for a in rows))

    def _call(self, program: Callable, state: Any, rows: Rows, *others: Any) -> Any:
        """If split, each device takes a share of the rows, and XLA adds up their sums.
        Those sums must not overlap with the next call's."""
        given = self.step_layout, self.singly, state, self.step_fixed
        program = partial(_optimise.compiled(program), *given)
        if not self.split:
            return program(rows, *others)
        found = program(spread(rows, AXIS), *others)
        return jax.block_until_ready(found)

    def _advance(self, batches: Any, before_step: Callable[[], None]) -> float:
        rate = np.array(self.rate / 2 ** self._stalls()[1], self.dtype)
        totals, weights = [], []
        for rows in map(self._cast, batches):
            before_step()
            seed = np.array([self.seed, self.steps], np.uint32)
            self.state, total = self._call(_optimise.step, self.state, rows, seed, rate)
            totals.append(total)
            weights.append(rows.weights.sum())
            self.steps += 1
        totals, weights = np.array(totals), np.array(weights)
        good = np.isfinite(totals)
        self.skipped += int((~good).sum())
        if good.mean() < 0.5 and len(good) > 1:
            raise InputError(
                f"The log density or its gradient was not finite in {(~good).sum()} of "
                f"the last {len(good)} steps. Some data may lie outside the flow's "
                "support, or the learning rate may be too high."
            )
        mean = totals[good].sum() / weights[good].sum() if good.any() else math.nan
        return float(mean)

    def _validate(self) -> float:
        held = self.rows.validation
        if not len(held.x):
            return math.nan
        state = self.state._replace(parameters=self.state.average)
        totals = []
        for i, rows in enumerate(map(self._cast, in_batches([held], self.size))):
            seed = np.array([self.seed, 2**32 - 1 - i], np.uint32)  # the same each time
            if held.x.size > SMALL_VALIDATION:
                totals.append(self._call(_optimise.total, state.average, rows, seed))
            else:
                rate = np.zeros((), self.dtype)
                totals.append(self._call(_optimise.step, state, rows, seed, rate)[1])
        total = np.array(totals, float).sum()
        score = float(total * self.mean_weight / held.weights.sum())
        return score if math.isfinite(score) else -math.inf
