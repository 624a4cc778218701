"""Sums and unions over the rows of all processes, when each holds only its own."""

import hashlib
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from foliax._devices import Split, Team, watching
from foliax.errors import Advice, ClusterError, InputError

FEW_ROWS = 10
"""Shares of so few rows may be alike by chance."""


class _Elsewhere(InputError):
    """Another process's failure, of which all have heard."""


@dataclass(frozen=True)
class AllReduce:
    """Every process must make the same calls in the same order, and each gets the same
    result to the bit. With no team, the calls concern this process's rows alone."""

    team: Team | None = None

    @property
    def shared(self) -> bool:
        return self.team is not None

    @property
    def leads(self) -> bool:
        """Whether this is the process that adds what a sum must hold only once."""
        return self.team is None or self.team.index == 0

    def gather(self, values: Any) -> list[np.ndarray]:
        """Each process's array. Their shapes may differ."""
        if not self.shared:
            return [np.asarray(values)]
        np.save(message := io.BytesIO(), values, allow_pickle=False)
        return [np.load(io.BytesIO(each)) for each in self.exchange(message.getvalue())]

    def gather_plain(self, value: Any) -> list[Any]:
        """Each process's texts and numbers, as JSON holds them."""
        return list(map(json.loads, self.exchange(json.dumps(value).encode())))

    def agree(self, what: str, value: object) -> None:
        """Refuse unless `value` prints alike in every process."""
        first, *others = self.gather_plain(str(value))
        for process, other in enumerate(others, 1):
            if other != first:
                raise InputError(
                    f"The processes differ in {what}: process 0 has {first[:300]}, and "
                    f"process {process} has {other[:300]}."
                )

    def check_shares(self, table: pd.DataFrame) -> None:
        """Refuse processes that loaded the same table, whose rows would count twice."""
        if not self.shared:
            return
        hashes = pd.util.hash_pandas_object(table, index=False).to_numpy()
        telling = len(hashes) > FEW_ROWS and bool(np.ptp(hashes))
        marks = self.gather_plain(telling and hashlib.sha256(hashes.data).hexdigest())
        for process, mark in enumerate(marks):
            if mark and (first := marks.index(mark)) < process:
                raise InputError(
                    f"Processes {first} and {process} have the same rows, which would "
                    "count twice. With rows split, give each process only its own "
                    "share. If each has all the data, split the chains."
                )

    def total(self, values: Any) -> Any:
        if not self.shared:
            return values
        if hasattr(values, "tocoo"):
            entries = values.tocoo()
            data, *places = map(self.joined, (entries.data, *entries.coords))
            return type(values)((data, places), values.shape)
        return np.sum(self.gather(values), axis=0)

    def every(self, flag: Any) -> bool:
        return bool(np.all(self.gather(flag)))

    def joined(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate(self.gather(values)) if self.shared else values

    def span(self, count: int) -> tuple[int, int]:
        """Where this process's `count` rows begin once joined, and all rows' count."""
        counts = self.gather(count)
        return int(sum(counts[: self.team.index if self.team else 0])), int(sum(counts))

    def unique(self, values: np.ndarray) -> np.ndarray:
        return np.unique(self.joined(np.unique(values)))

    def average(self, values: np.ndarray, weights: np.ndarray) -> Any:
        """Over the first axis."""
        own = np.average(values, 0, weights)
        if not self.shared:
            return own
        return np.average(self.gather(own), 0, self.gather(weights.sum()))

    def factorize(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's position among the sorted distinct values, and those."""
        codes, own = pd.factorize(values, sort=True)
        if not self.shared:
            return codes, own
        levels = self.unique(own)
        return np.searchsorted(levels, own)[codes], levels

    def examples(self, values: np.ndarray, index: np.ndarray, size: int) -> np.ndarray:
        """For each level, `values` in one of its rows, or zero if it has none."""
        found = np.zeros((size, *values.shape[1:]), values.dtype)
        found[index] = values
        present = self.gather(np.bincount(index, minlength=size) > 0)
        return np.array(self.gather(found))[np.argmax(present, 0), np.arange(size)]

    def exchange(self, message: bytes) -> list[bytes]:
        if self.team is None:
            return [message]
        messages = self.team.exchange(b"+" + message)
        for process, each in enumerate(messages):
            if each.startswith(b"-"):
                parts = (Advice(a) if a in Advice else a for a in json.loads(each[1:]))
                raise _Elsewhere(f"Process {process} cannot go on: ", *parts)
        return [each[1:] for each in messages]


ALONE = AllReduce()


@contextmanager
def together(split: Split) -> Iterator[AllReduce]:
    """Over all processes if `split` is "rows". An error in one is raised in all.

    A process that fails sends its message in place of whatever the others wait for.
    """
    team = Team(split if split == "rows" else None)
    across = AllReduce(team) if team.size > 1 else ALONE
    try:
        with watching(team):
            yield across
            across.exchange(b"")
    except (_Elsewhere, ClusterError):
        raise
    except Exception as error:
        with watching(team):
            parts = getattr(error, "parts", [str(error) or repr(error)])
            team.exchange(b"-" + json.dumps(parts).encode())
        raise
