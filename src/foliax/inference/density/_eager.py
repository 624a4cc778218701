"""Chains that NumPy drives, until counted work says that compiling their sweep pays."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from foliax.inference._driver import Chains, Keep
from foliax.inference.density import _moves
from foliax.inference.density._batched import batched
from foliax.inference.density._density import WIDTH
from foliax.samplers import ConjugateLeaves, ConjugateState, Independence, Sweep

CALL_WORK = 1.5e5
"""Python's part in one call of the density, with the map and the step about it."""
COMPILE_WORK = 3e9
"""About what a sweep takes to trace and compile, with a small model within it."""
TRIAL_WORK = 1e7  # a hundredth of a second: a warm-up takes about ten trials
STRIDE = 16  # sweeps that share a generator of random numbers, which is slow to make


class EagerChains(Chains):
    """A sweep is compiled once what NumPy has wasted on its like, and is about to,
    exceeds the cost of compiling. So no run takes over twice the better way's time.

    Both ways take the same steps on the same states, but from other random numbers.
    """

    spare_work = 0.0

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._wasted: dict[Any, float] = {}

    def trial_draws(self, sweep: Sweep, work: float) -> float:
        """Fewer than after compiling, beside which they would cost nothing."""
        if not _has_twin(sweep) or jax.tree.structure(sweep) in self._compiled:
            return super().trial_draws(sweep, work)
        return TRIAL_WORK / (work + CALL_WORK * _moves.calls(sweep) / WIDTH)

    def place(self, foliation: Any, positions: np.ndarray) -> None:
        if not isinstance(foliation, ConjugateLeaves):
            return super().place(foliation, positions)
        shape = self.layout.batches * self.layout.width, positions.shape[1]
        filled: Any = np.resize(positions, shape)
        with np.errstate(all="ignore"):
            z = foliation.preconditioner.coordinates(filled)
            log_p, draws, _ = batched(foliation)(z)
        return self._share_out(ConjugateState(filled, log_p, draws, z))

    def gradients(self, target: Any, rows: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            found = batched(target)(rows).gradient()
        return np.where(np.isfinite(found), found, 0)

    def compile(self, sweep: Sweep, *others: Any, **options: Any) -> None:
        if not _has_twin(sweep):
            super().compile(sweep, *others, **options)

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
        if self._pays_to_compile(sweep, work, span.stop - span.start):
            self._states = {
                k: self.placement.put(v, k) for k, v in self._states.items()
            }
            return super().advance(sweep, work, span, keep, enough, positions, stream)
        foliation: Any = sweep.foliation
        leaves, place = batched(foliation), foliation.preconditioner.positions
        state = jax.tree.map(lambda *a: np.concatenate(a), *self._states.values())
        sizes = [block.stop - block.start + 3 for _, block in _moves.blocks(sweep)]
        done, count, thin = span.start, len(state.draw), span.step
        for origin in range(done - done % STRIDE, span.stop, STRIDE):
            if enough():
                break
            seeds = np.random.SeedSequence(self.seed, spawn_key=(stream, 0, origin))
            random = np.random.default_rng(seeds)
            noise = [random.standard_normal((STRIDE, count, size)) for size in sizes]
            first, done, rows = done, min(origin + STRIDE, span.stop), []
            with np.errstate(all="ignore"):
                for index in range(first, done):
                    own = [each[index - origin] for each in noise]
                    state, report = _moves.advance(leaves, sweep, own, state)
                    if not index % thin:
                        rows.append(
                            (state.coordinates if positions else state.draw, report)
                        )
            if rows:
                values, reports = map(np.array, zip(*rows, strict=True))
                both = place(values) if positions else values, reports
                parts = (np.split(each, self.layout.batches, 1) for each in both)
                for batch, part in enumerate(zip(*parts, strict=True)):
                    keep(batch, slice(-(-first // thin), -(-done // thin)), *part)
            self.progress.advance((done - first) * self.count)
        self._share_out(state._replace(position=place(state.coordinates)))
        return done

    def _pays_to_compile(self, sweep: Sweep, work: float, sweeps: int) -> bool:
        """NumPy wastes its own time, the spare places in a call, and a second core."""
        if not _has_twin(sweep):
            return True
        calls = math.ceil(self.count / WIDTH)
        waste = (
            CALL_WORK * _moves.calls(sweep) + (calls * WIDTH - self.count / 2) * work
        )
        kind = jax.tree.structure(sweep)
        self._wasted[kind] = self._wasted.get(kind, 0) + sweeps * waste
        return self._wasted[kind] > COMPILE_WORK

    def _share_out(self, state: ConjugateState) -> None:
        parts = zip(
            *(np.split(each, self.layout.batches) for each in state), strict=True
        )
        self._states = {
            batch: ConjugateState(*part) for batch, part in enumerate(parts)
        }


def _has_twin(sweep: Sweep) -> bool:
    return isinstance(sweep.foliation, ConjugateLeaves) and all(
        isinstance(stage.subsampler, Independence) for stage in sweep.stages
    )
