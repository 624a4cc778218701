"""Training data, in memory or in batches: checked, split, and dealt out by the step."""

import copy
import itertools
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from foliax.errors import InputError, unknown
from foliax.flows._tables import Names, as_numbers, column_names, name_columns

# The sample that sets a flow up, and the validation set, each hold at most this much.
SAMPLE_ROWS, SAMPLE_VALUES = 10_000, 10**7
# A narrow table's sample may grow to this, as a mixture gains from every row.
NARROW_ROWS, NARROW_VALUES = 50_000, 10**6


class Rows(NamedTuple):
    x: np.ndarray
    condition: np.ndarray  # with no columns if there is none
    weights: np.ndarray

    def take(self, rows: Any) -> "Rows":
        return Rows(*(a[rows] for a in self))

    def keys(self) -> Iterator[bytes]:
        for x, condition in zip(self.x, self.condition, strict=True):
            yield x.tobytes() + condition.tobytes()

    def checksum(self) -> int:
        pairs = zip(self.keys(), self.weights, strict=True)
        return sum(zlib.crc32(key + weight.tobytes()) for key, weight in pairs)


def _join(parts: Sequence[Rows]) -> Rows:
    return Rows(*map(np.concatenate, zip(*parts, strict=True)))


def in_batches(chunks: Iterable[Rows], size: int) -> Iterator[Rows]:
    """Batches of one size. The last is filled with repeats that have no weight."""
    left: list[Rows] = []
    for chunk in chunks:
        rows = _join([*left, chunk]) if left else chunk
        full = len(rows.x) // size * size
        yield from (rows.take(slice(i, i + size)) for i in range(0, full, size))
        left = [rows.take(slice(full, None))] if full < len(rows.x) else []
    for rows in left:
        last = rows.take(np.arange(size) % len(rows.x))
        last.weights[len(rows.x) :] = 0
        yield last


class Data:
    """Reads the data once, to check it, to summarise it and to hold some rows out."""

    def __init__(
        self,
        data: Any,
        condition: Any,
        weights: Any,
        *,
        names: Names,
        condition_names: Names,
        validation: float,
        seed: int,
    ) -> None:
        self.names, self.condition_names, self._seed = names, condition_names, seed
        self._shapes: tuple | None = None
        self._training: list[Rows] | None = None
        if isinstance(data, Iterator):
            raise InputError(
                "Training reads the data many times, and an iterator gives it once. "
                "Pass a function that returns a new one."
            )
        if callable(data):
            source: Callable[[], Any] = data
            if condition is not None or weights is not None:
                raise InputError("Put `condition` and `weights` in each batch's dict.")
            self._chunks: Callable[[], Any] = lambda: map(self._batch, source())
        else:
            everything = [self._read(data, condition, weights)]
            self._chunks = lambda: everything

        self.checksum = 0
        """Of the rows that a function gives, in whatever order."""
        kept, count = self._survey(streamed=callable(data))
        held = min(max(round(validation * count), validation > 0), count - 1)
        held = min(held, self._capacity(kept))
        self.validation = kept.take(slice(held))
        self.sample = kept.take(slice(held, held + self._sample_size(kept)))
        self.count = count - held
        self.fingerprint = [count, held, *kept.x.shape[1:], kept.condition.shape[1]]
        if not callable(data):
            arrays = map(np.ascontiguousarray, next(iter(self._chunks())))
            self.fingerprint += map(zlib.crc32, arrays)
            self._training = list(self._without_validation())

    def batches(self, size: int, start: int) -> Iterator[Rows]:
        """Endless training batches, from the one numbered `start`."""
        first, skip = divmod(start, -(-self.count // size))
        for epoch in itertools.count(first):
            rng = np.random.default_rng([self._seed, epoch])
            chunks = self._training or self._without_validation()
            shuffled = (rows.take(rng.permutation(len(rows.x))) for rows in chunks)
            batches = in_batches(shuffled, size)
            if (head := next(batches, None)) is None:
                raise InputError(
                    "The function gave no batches when it was called again."
                )
            yield from itertools.islice(itertools.chain([head], batches), skip, None)
            skip = 0

    @property
    def in_memory(self) -> bool:
        return self._training is not None

    def mapped(self, function: Callable[[Rows], Rows]) -> "Data":
        """A copy with other training and validation rows, for data `in_memory`."""
        other = copy.copy(self)
        other.validation = function(self.validation)
        other._training = list(map(function, self._training or []))
        return other

    def _without_validation(self) -> Iterator[Rows]:
        """Held-out rows are known by content, as batches may come in a new order."""
        held = Counter(self.validation.keys())
        for rows in self._chunks():
            if not held:
                yield rows
                continue
            keep = np.ones(len(rows.x), bool)
            for i, key in enumerate(rows.keys()):
                if held.get(key):
                    held[key] -= 1
                    keep[i] = False
            yield rows.take(keep)

    def _capacity(self, rows: Rows) -> int:
        return min(SAMPLE_ROWS, max(SAMPLE_VALUES // rows.x[0].size, 100))

    def _sample_size(self, rows: Rows) -> int:
        narrow = min(NARROW_ROWS, NARROW_VALUES // rows.x[0].size)
        return max(self._capacity(rows), narrow)

    def _survey(self, streamed: bool) -> tuple[Rows, int]:
        """A sample in random order, and the count. Notes each column's range."""
        # Not the seed's own stream: data generated from that would be split by value.
        rng = np.random.default_rng([self._seed, zlib.crc32(b"foliax split")])
        parts, ranks, count, pending = [], [], 0, 0
        self.low, self.high, self.whole = map(np.array, (np.inf, -np.inf, True))

        def thin() -> None:
            rank = np.concatenate(ranks)
            best = np.argsort(rank)[: 2 * self._sample_size(parts[0])]
            rows = parts[0] if len(parts) == 1 else _join(parts)
            parts[:], ranks[:] = [rows.take(best)], [rank[best]]

        for rows in self._chunks():
            if size := len(rows.x):
                self.low = np.minimum(self.low, rows.x.min(0))
                self.high = np.maximum(self.high, rows.x.max(0))
                whole = (np.floor(rows.x) == rows.x).all(0)
                self.whole = self.whole & whole
                self.checksum += rows.checksum() if streamed else 0
                parts.append(rows)
                ranks.append(rng.random(size))
                count, pending = count + size, pending + size
                if pending > 2 * self._sample_size(rows):
                    thin()
                    pending = 0
        if count < 10:
            raise InputError(
                f"A flow needs at least 10 rows, and the data has {count}."
            )
        thin()
        return parts[0], count

    def _batch(self, batch: Any) -> Rows:
        if isinstance(batch, tuple):
            raise InputError(
                "A batch is an array, a data frame, or a dict with the keys 'data' "
                "and, if needed, 'condition' and 'weights'. This one is a tuple."
            )
        parts = batch if isinstance(batch, Mapping) else {"data": batch}
        known = ("data", "condition", "weights")
        for key in parts.keys() - known:
            raise unknown("key of a batch", key, known)
        return self._read(*map(parts.get, known))

    def _read(self, data: Any, condition: Any, weights: Any) -> Rows:
        if self._shapes is None:
            self.names = self.names or column_names(data)
            self.condition_names = self.condition_names or column_names(condition)
        x = _finite(data, "data", self.names)
        if not np.prod(x.shape[1:]):
            raise InputError("`data` has no columns.")
        condition = np.empty((len(x), 0)) if condition is None else condition
        condition = _finite(condition, "condition", self.condition_names)
        weights = np.ones(len(x)) if weights is None else weights
        weights = _finite(weights, "weights", None)
        for what, array in [("condition", condition), ("weights", weights)]:
            if len(array) != len(x):
                raise InputError(
                    f"`data` has {len(x)} rows, but `{what}` has {len(array)}."
                )
        if condition.ndim != 2 or weights.size != len(x) or (weights < 0).any():
            raise InputError(
                "Each row's `condition` must be a number or a vector, and its entry in "
                "`weights` one number that is not negative."
            )
        shapes = x.shape[1:], condition.shape[1:]
        if shapes != (self._shapes or shapes):
            raise InputError(
                f"The rows and conditions of one batch have the shapes {shapes}, and "
                f"those of the first have {self._shapes}."
            )
        self._shapes = shapes
        rows = Rows(x, condition, weights.ravel().astype(float))
        return rows if rows.weights.all() else rows.take(rows.weights > 0)


def _finite(value: Any, what: str, names: Names) -> np.ndarray:
    """An array of rows. A vector is one column."""
    array = np.atleast_1d(as_numbers(value, what, names))
    array = array[:, None] if array.ndim == 1 else array
    bad = ~np.isfinite(array)
    if bad.any():
        bad = bad.reshape(len(array), -1)
        raise InputError(
            f"`{what}` has missing or infinite values, {bad.sum()} in all, in "
            f"{name_columns(np.flatnonzero(bad.any(0)), names)}. "
            f"The first is in row {bad.any(1).argmax()}."
        )
    return array
