"""Normal residuals that are correlated within subjects, taken one row at a time.

A row's window is the row itself, and then the rows of its subject that it is
conditioned on. If R is the window's correlation matrix and c the first column of R⁻¹,
the weights w = c / √c₀ make Σ wⱼ zⱼ standard normal, and independent of the others. So
given those, z₀ has the mean −Σⱼ₌₁ wⱼ zⱼ / w₀ and the sd 1 / w₀.

With each row's past in its window, the conditional densities multiply to the joint one.
Windows with the same times share their weights.
"""

from typing import NamedTuple, Self

import numpy as np

from foliax._arrays import Array, gather, is_jax, rsqrt, stack, xp
from foliax.errors import InputError
from foliax.regression.blocks._effects import pytree, static

MAX_REACH = 30
"""Of a window, on each side of its row. The weights cost the cube of this."""
NUMBERS = 2**20
"""NumPy takes about so many correlations at a time, which then stay in the cache."""


class Occasions(NamedTuple):
    """Whose each row is, and when."""

    subject: np.ndarray
    time: np.ndarray

    def take(self, which: Array) -> "Occasions":
        return Occasions(self.subject[which], self.time[which])

    def joined(self, other: Self) -> "Occasions":
        return Occasions(*map(np.append, self, other))

    def keys(self) -> np.ndarray:
        """NumPy sorts and searches these by subject, and then by time."""
        return self.subject + 1j * self.time

    def find(self, wanted: Self) -> np.ndarray:
        """The position of each that is `wanted` among these distinct ones, or −1."""
        order = np.append(np.argsort(keys := self.keys()), -1)
        found = order[keys[order[:-1]].searchsorted(wanted.keys())]
        return np.where(np.append(keys, np.nan)[found] == wanted.keys(), found, -1)

    def before(self, wanted: Self, memory: float) -> np.ndarray:
        """(neighbour, wanted): the positions of the subject's earlier rows among these,
        nearest first, and then −1.

        They end with the first run of `memory` consecutive times, given which an
        autoregression of that order is independent of all that is earlier.
        """
        order = np.argsort(keys := self.keys())
        at, going = keys[order].searchsorted(wanted.keys()), True
        subject, time = np.append(self.subject[order], -1), self.time[order]
        found = np.empty((0, len(at)), int)
        while (going := going & (subject[at - 1] == wanted.subject)).any():
            if len(found) == MAX_REACH:
                raise InputError(
                    f"A row is correlated with over {MAX_REACH} others that it must be "
                    f"conditioned on, since none of their times are {memory} in a row. "
                    "Use a lower p, or car1()."
                )
            at = at - going
            found = np.vstack([found, np.where(going, order[at - ~going], -1)])
            if len(found) >= memory > 1:
                last = time.take(at + int(memory) - 1, mode="clip")
                going &= last - time.take(at, mode="clip") != memory - 1
            going &= memory > 1
        return found

    def after(self, wanted: Self, memory: float) -> np.ndarray:
        """As `before`, for the later rows."""
        own, other = (each._replace(time=-each.time) for each in (self, wanted))
        return own.before(other, memory)

    def times(self, index: np.ndarray) -> np.ndarray:
        """At those positions, with NaN for −1."""
        return np.append(self.time, np.nan)[index]


@pytree
class Windows:
    pattern: np.ndarray
    """Each window's number among the distinct ones."""
    pairs: np.ndarray
    """(2, pairs): the earlier and the later time of each correlation that is needed."""
    entries: np.ndarray
    """(width, width, patterns): places among 0, 1 and those correlations."""
    longest: int = static()
    """The number of binary digits in the longest lag."""

    @classmethod
    def of(cls, times: np.ndarray, *, stationary: bool) -> Self:
        """From (width, windows), with NaN for no row. Where the process is
        `stationary`, only the differences of times matter."""
        times = times - times[0] if stationary else times
        distinct, pattern = np.unique(
            np.nan_to_num(times, nan=np.inf), False, True, axis=1
        )
        early = np.minimum(distinct[:, None], distinct)
        late = np.maximum(distinct[:, None], distinct)
        entries = np.tile(np.eye(len(times), dtype=int)[..., None], distinct.shape[1])
        real = np.isfinite(late) & (entries == 0)
        pairs = np.array([early[real], late[real]])
        pairs = pairs - pairs[0] if stationary else pairs
        pairs, places = np.unique(pairs, False, True, axis=1)
        entries[real] = 2 + places
        return cls(pattern, pairs, entries, int(pairs.max(initial=1)).bit_length())

    def matrices(self, correlations: Array, patterns: slice = slice(None)) -> Array:
        """(width, width, patterns, chains), from (pairs, chains)."""
        fixed = np.repeat([[0.0], [1.0]], correlations.shape[1], 1)
        return gather(stack([fixed, correlations]), self.entries[..., patterns])

    def weights(self, correlations: Array) -> Array:
        """(width, patterns, chains)"""
        width, _, count = self.entries.shape
        step = max(NUMBERS // (width**2 * correlations.shape[1]), 1)
        step = count if is_jax(correlations) else step
        parts = (slice(first, first + step) for first in range(0, count, step))
        found = [_weights(self.matrices(correlations, part)) for part in parts]
        return xp.concatenate(found, 1)

    def combine(self, weights: Array, values: Array, index: Array) -> Array:
        """Σ wⱼ · values[indexⱼ] in each window. Where it has no row, any index
        serves."""
        pairs = zip(weights, index, strict=True)
        return sum(gather(w, self.pattern) * gather(values, at) for w, at in pairs)


def _weights(matrices: Array) -> Array:
    """By Gaussian elimination from the last row up, in all matrices at once."""
    ratios = []
    while len(matrices) > 1:
        last = matrices[-1, :-1]
        ratios.append(last / matrices[-1, -1])
        matrices = matrices[:-1, :-1] - ratios[-1][:, None] * last
    found = rsqrt(matrices[0])
    for ratio in reversed(ratios):
        found = xp.concatenate([found, -(ratio * found).sum(0, keepdims=True)])
    return found
