"""The sweep: block after block, a subsampler moves the chain on that block's leaf."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from foliax.samplers._leaf import Info, Leaf, Subsampler


class Foliation(Protocol):
    """How a target, a geometry and a rule for directions cut space into leaves.

    It must be a pytree. Its states have a `position`, a `log_density`, and the `draw`
    to record.
    """

    def init(self, position: Array) -> Any:
        """The state of a chain at that position."""
        ...

    def noise(self, key: Array, batch: tuple[int, ...]) -> Any:
        """The randomness of the directions of many sweeps, as `Subsampler.noise`."""
        ...

    def begin(self, noise: Any, state: Any) -> Any:
        """The memory that a sweep starts with, such as room for its directions."""
        ...

    def leaf(
        self, memory: Any, state: Any, first: Array | int, size: int, end: int
    ) -> tuple[Leaf, Any]:
        """The leaf of `size` directions from number `first` on, and the new memory.

        `first` may be traced; `end` is a static bound on `first + size`.
        """
        ...


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Stage:
    """`blocks` blocks of `size` directions each, which share one compiled step."""

    subsampler: Subsampler
    size: int = field(metadata={"static": True})
    blocks: int = field(default=1, metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sweep:
    """A Markov kernel for one chain, as pure functions: `init` and `step`."""

    foliation: Foliation
    stages: tuple[Stage, ...]

    def init(self, position: Array, key: Array | None = None) -> Any:
        """The state at a position. BlackJAX's loops pass a key, which is not needed."""
        return self.foliation.init(position)

    def step(self, key: Array, state: Any) -> tuple[Any, Info]:
        """One sweep. The report has one entry a block."""
        return self.advance(self.noise(key, ()), state)

    def noise(self, key: Array, batch: tuple[int, ...]) -> Any:
        """The randomness of `batch` sweeps, each entry of which `advance` takes."""
        keys = jax.random.split(key, len(self.stages) + 1)
        return self.foliation.noise(keys[-1], batch), [
            stage.subsampler.noise(keys[i], (*batch, stage.blocks), stage.size)
            for i, stage in enumerate(self.stages)
        ]

    def advance(self, noise: Any, state: Any) -> tuple[Any, Info]:
        """One sweep, with randomness that `noise` has drawn."""
        carry = state, self.foliation.begin(noise[0], state)
        reports, first = [], 0
        for stage, stage_noise in zip(self.stages, noise[1], strict=True):
            end = first + stage.blocks * stage.size
            move = partial(self._move, stage, end)
            if stage.blocks == 1:  # No loop, and `first` is static.
                only = jax.tree.map(lambda a: a[0], stage_noise)
                carry, info = move(carry, (first, only))
            else:
                firsts = jnp.arange(first, end, stage.size)
                carry, info = jax.lax.scan(move, carry, (firsts, stage_noise))
            reports.append(info)
            first = end
        return carry[0], jax.tree.map(lambda *a: jnp.hstack(a), *reports)

    def _move(self, stage: Stage, end: int, carry: Any, block: Any) -> tuple[Any, Info]:
        (state, memory), (first, noise) = carry, block
        leaf, memory = self.foliation.leaf(memory, state, first, stage.size, end)
        point, info = stage.subsampler.step(noise, leaf)
        return (point.state, memory), info
