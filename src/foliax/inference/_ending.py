"""Where a run ended, as plain data from which another can go on."""

import io
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from foliax.inference._driver import Chains
from foliax.samplers import Foliation


@dataclass(frozen=True, eq=False)
class Ending:
    """The plan is not in it: warm-up is repeated, and the seed fixes its result."""

    seed: int
    chains: int
    sweeps: int
    """How many each chain has taken since warm-up, ..."""
    thin: int
    """... of which those whose number this divides were kept."""
    batches: int = 0
    goal: int = 0
    """The sweeps after which convergence is next checked, ..."""
    watched: list[int] = field(default_factory=list)
    """... first of all for these parameters."""
    origin: str = ""
    """A digest of the states that warm-up left."""
    restarts: int = 0
    """How often all draws were dropped, because the chains had not yet agreed. For
    independence moves, that means that their proposal is the thorough one."""
    independent: bool = False
    """Whether the moves were independence moves."""
    arrays: list[np.ndarray] = field(default_factory=list)
    """The chains' positions and draws, and then the leaves of their states."""

    @property
    def draws(self) -> int:
        return -(-self.sweeps // self.thin)

    def to_bytes(self) -> bytes:
        notes = {each.name: getattr(self, each.name) for each in fields(self)[:-1]}
        return pack(notes, self.arrays)

    @classmethod
    def from_bytes(cls, packed: bytes) -> "Ending":
        notes, arrays = unpack(packed)
        return cls(**notes, arrays=arrays)

    def resume(self, chains: Chains, foliation: Foliation, origin: str) -> None:
        """Move chains that have just been warmed up to where these ended.

        Rounding on another processor can change the plan, and even what a position
        means. If it has, the chains stay: warm-up has left them in the posterior too.
        """
        if origin == self.origin:
            chains.restore(self.arrays[2:])
        elif self.arrays and self.arrays[0].shape == chains.positions.shape:
            (positions, draws), warmed = self.arrays[:2], chains.snapshot()
            chains.place(foliation, positions)
            same = np.allclose(chains.draws, draws, 1e-12, 0.01 * draws.std(0))
            if not (same and np.isfinite(chains.log_densities).all()):
                chains.restore(warmed)


class Past(NamedTuple):
    """A run to go on with."""

    ending: Ending
    rows: Iterable[np.ndarray]
    """Its draws in pieces, (draw, chain, ·): the values, the log density and `Info`."""


def pack(notes: Mapping[str, Any], arrays: Iterable[np.ndarray]) -> bytes:
    """As an .npz file, whose first array is the notes in JSON."""
    file, text = io.BytesIO(), np.frombuffer(json.dumps(notes).encode(), np.uint8)
    np.savez(file, text, *arrays, allow_pickle=False)
    return file.getvalue()


def unpack(packed: bytes) -> tuple[dict[str, Any], list[np.ndarray]]:
    with np.load(io.BytesIO(packed), allow_pickle=False) as file:
        text, *arrays = file.values()
    return json.loads(text.tobytes()), arrays
