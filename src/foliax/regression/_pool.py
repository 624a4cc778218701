"""Sums and unions over the rows of all processes, when each holds only its own.

Inside `together`, every process must make the same calls in the same order, and each
gets the same result to the bit. Outside it they concern this process's rows alone.
"""

import hashlib
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from foliax.errors import ClusterError, InputError

if TYPE_CHECKING:
    from foliax._devices import Split, Team

FEW_ROWS = 10
"""Shares of so few rows may be alike by chance."""

_team: ContextVar["Team | None"] = ContextVar("team", default=None)


class _Elsewhere(InputError):
    """Another process's failure, of which all have heard."""


@contextmanager
def together(split: "Split") -> Iterator[None]:
    """Pool the processes' rows if `split` is "rows". An error in one is raised in all.

    A process that fails sends its message in place of whatever the others wait for.
    """
    from foliax._devices import Team, watching  # A design alone needs no JAX.

    team = Team(split if split == "rows" else None)
    token = _team.set(team if team.size > 1 else None)
    try:
        with watching(team):
            yield
            _exchange(b"")
    except (_Elsewhere, ClusterError):
        raise
    except Exception as error:
        with watching(team):
            team.exchange(b"-" + (str(error) or repr(error)).encode())
        raise
    finally:
        _team.reset(token)


def shared() -> bool:
    return _team.get() is not None


def leads() -> bool:
    """Whether this is the process that adds what a sum must hold only once."""
    return (team := _team.get()) is None or team.index == 0


def gather(values: Any) -> list[np.ndarray]:
    """Each process's array. Their shapes may differ."""
    if not shared():
        return [np.asarray(values)]
    np.save(message := io.BytesIO(), values, allow_pickle=False)
    return [np.load(io.BytesIO(each)) for each in _exchange(message.getvalue())]


def gather_plain(value: Any) -> list[Any]:
    """Each process's texts and numbers, as JSON holds them."""
    return list(map(json.loads, _exchange(json.dumps(value).encode())))


def agree(what: str, value: object) -> None:
    """Refuse unless `value` prints alike in every process."""
    first, *others = gather_plain(str(value))
    for process, other in enumerate(others, 1):
        if other != first:
            raise InputError(
                f"The processes differ in {what}: process 0 has {first[:300]}, and "
                f"process {process} has {other[:300]}."
            )


def check_shares(table: pd.DataFrame) -> None:
    """Refuse processes that loaded the same table, whose rows would count twice."""
    if not shared():
        return
    hashes = pd.util.hash_pandas_object(table, index=False).to_numpy()
    telling = len(hashes) > FEW_ROWS and np.ptp(hashes) > 0
    marks = gather_plain(hashlib.sha256(hashes.data).hexdigest() if telling else None)
    for process, mark in enumerate(marks):
        if mark and (first := marks.index(mark)) < process:
            raise InputError(
                f"Processes {first} and {process} have the same rows, which would "
                "count twice. With rows split, give each process only its own share. "
                "If each has all the data, split the chains."
            )


def total(values: Any) -> Any:
    if not shared():
        return values
    if hasattr(values, "tocoo"):
        entries = values.tocoo()
        data, *places = map(joined, (entries.data, *entries.coords))
        return type(values)((data, places), values.shape)
    return np.sum(gather(values), axis=0)


def every(flag: Any) -> bool:
    return bool(np.all(gather(flag)))


def joined(values: np.ndarray) -> np.ndarray:
    return np.concatenate(gather(values)) if shared() else values


def unique(values: np.ndarray) -> np.ndarray:
    return np.unique(joined(np.unique(values)))


def average(values: np.ndarray, weights: np.ndarray) -> Any:
    """Over the first axis."""
    own = np.average(values, 0, weights)
    return np.average(gather(own), 0, gather(weights.sum())) if shared() else own


def factorize(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's position among the sorted distinct values, and those."""
    codes, own = pd.factorize(values, sort=True)
    if not shared():
        return codes, own
    levels = unique(own)
    return np.searchsorted(levels, own)[codes], levels


def examples(values: np.ndarray, index: np.ndarray, levels: int) -> np.ndarray:
    """For each level, `values` in one of its rows, or zero if it has none."""
    found = np.zeros((levels, *values.shape[1:]), values.dtype)
    found[index] = values
    present = gather(np.bincount(index, minlength=levels) > 0)
    return np.array(gather(found))[np.argmax(present, 0), np.arange(levels)]


def _exchange(message: bytes) -> list[bytes]:
    if (team := _team.get()) is None:
        return [message]
    messages = team.exchange(b"+" + message)
    for process, each in enumerate(messages):
        if each.startswith(b"-"):
            raise _Elsewhere(f"Process {process} cannot go on: {each[1:].decode()}")
    return [each[1:] for each in messages]
