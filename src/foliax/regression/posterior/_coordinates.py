"""What every map from the sampler's positions to a submodel's parameters gives."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

from foliax._arrays import Array, split, stack
from foliax.regression.blocks import Key
from foliax.regression.terms import Unpacked


class Placed(NamedTuple):
    """One submodel at some positions. The last axis is the chain."""

    free: dict[int, Array]
    """Each term's hyperparameters, unconstrained."""
    terms: dict[int, Unpacked]
    shift: Array
    """The coefficients' distance from the reference, in the map's basis, ..."""
    coefficients: Array
    """... and their values, as their priors see them."""
    effects: dict[Key, list[Array]]
    log_density: Array
    """The effects' log prior, plus the map's log-determinant."""


class Coordinates(Protocol):
    """A map from positions, (size, chains), to one submodel's parameters."""

    @property
    def size(self) -> int: ...

    @property
    def dense(self) -> int:
        """So many leading positions may need a dense preconditioner."""
        ...

    @property
    def basis_size(self) -> int: ...

    @property
    def log_volume(self) -> float:
        """The constant that `place` leaves out of its log-determinant."""
        ...

    @property
    def runs_in_numpy(self) -> bool:
        """Whether `place` takes NumPy's arrays too, and is then quick."""
        ...

    def in_float32(self) -> Self: ...

    def place(self, position: Array) -> Placed: ...


def deal(position: Array, pieces: Sequence[tuple[int, int]]) -> list[Array]:
    """For pieces of (dense, size) positions. All the dense parts come first, and then
    the rest in reverse order, so that the first piece ends last."""
    rests = [size - dense for dense, size in pieces]
    parts = split(position, [*(dense for dense, _ in pieces), *rests[::-1]])
    return [stack([parts[i], parts[-1 - i]]) for i in range(len(pieces))]
