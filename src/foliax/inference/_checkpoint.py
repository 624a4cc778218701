"""A run's draws and ending in an SQLite file. docs/long-runs.md gives the format.

Each write is one transaction, so a kill or a full disk leaves the one before it.
"""

import os
import sqlite3
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from foliax._compiled import jit
from foliax._devices import Team, digest
from foliax._files import check_writable
from foliax.errors import InputError, warn
from foliax.inference._diagnostics import diagnose
from foliax.inference._ending import Ending, Past, pack, unpack
from foliax.inference._store import REPORTED
from foliax.samplers import Target

VERSION = 1
APPLICATION = b"flxc"
"""SQLite's application id, which is bytes 68 to 71 of the file."""
SCHEMA = (
    f"PRAGMA application_id = {int.from_bytes(APPLICATION)}",
    f"PRAGMA user_version = {VERSION}",
    "CREATE TABLE parts (name TEXT PRIMARY KEY, npz BLOB)",
    "CREATE TABLE draws (sweep INTEGER PRIMARY KEY, crc INTEGER, numbers BLOB)",
)
PROBES = 4  # another density will not agree at so many points by chance
READ_BYTES = 2**23  # draws are read in pieces, so that they are never held twice
COMPARED_DRAWS, COMPARED_PARAMETERS, MAX_Z = 200, 40, 6
"""Of a chain, which at 32 chains shows a shift of a sixth of an sd; the first, which
summaries show; and a z score that chance does not reach, even with a rough ESS."""


class Subject(NamedTuple):
    """What is being sampled, so that a checkpoint of something else is refused."""

    text: str = ""
    """It must match exactly."""
    probe: Callable[[np.ndarray], Any] | None = None
    """From a few draws, (draw, number), to numbers that must match but for rounding.

    None evaluates the target at a few positions instead.
    """
    details: Any = None
    """Plain data for the file to keep, where text is too coarse or too strict."""
    difference: Callable[[Any, bool], str | None] = lambda details, same_text: None
    """From the file's details, if it has any, and whether its text matches: what else
    the file comes from, if anything."""
    synonyms: tuple[str, ...] = ()
    """Other texts that match."""
    probed_positions: bool = False
    """Earlier versions probed it at positions, which now stand for other draws."""


class Checkpoint:
    """A team's first member keeps the file, locked, and passes on what it reads."""

    def __init__(
        self, path: str | os.PathLike[str], subject: Subject, team: Team
    ) -> None:
        self.name, self._subject, self._team = os.fspath(path), subject, team
        self._file: Any = None
        self._failed, self._sweeps, self._thin, self._restarts = False, 0, 1, 0
        self._digests = [
            digest(list(dict.fromkeys(team.exchange(digest(text))))).hex()
            for text in (subject.text, *subject.synonyms)
        ]
        self._mark, self._unverified = b"", False

    def open(self) -> Past | None:
        """Make the file, or else return what it holds."""
        self._team.from_first(self._connect)
        self._mark, packed = self._part("subject"), self._part("ending")
        if not packed:
            return None
        with self._reading():
            ending, (notes, _) = Ending.from_bytes(packed), unpack(self._mark)
            same = notes["digest"] in self._digests
            if other := self._subject.difference(notes.get("details"), same):
                self.require(False, other)
            self.require(same)
        self._hold(ending)
        return Past(ending, self._rows(ending))

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def require(
        self, fits: bool, other: str = "another model, other data or another method"
    ) -> None:
        if not fits:
            raise InputError(
                f"The checkpoint {self.name} comes from {other}. Name another file, "
                "or delete this one to start again."
            )

    def check(self, target: Target, dimension: int) -> None:
        """Refuse a density that the checkpoint's draws are not from."""
        if self._mark:
            notes, (points, values) = unpack(self._mark)
            if not values.size:  # The text tells all, in whatever coordinates.
                return
            if self._subject.probed_positions and not notes.get("probed_draws"):
                self._unverified = True
                return warn(
                    f"The checkpoint {self.name} is from an earlier foliax, and cannot "
                    "show that your own family or prior is unchanged. Its draws are "
                    "kept unless the new ones contradict them."
                )
            self.require(bool(self._subject.probe) or notes["dimension"] == dimension)
            found = self._probe(target, points)
            self.require(found.shape == values.shape)
            self.require(np.allclose(found, values, 1e-9, 1e-9, equal_nan=True))

    def write(self, ending: Ending, rows: np.ndarray, target: Target) -> None:
        """Add the draws of `rows`, (draw, chain, ·), that the file lacks."""
        if self._unverified:
            if not self._compare(rows, self._held(ending)):
                return
            self._mark, self._unverified = b"", False
        if not self._mark:
            positions, draws = ending.arrays[:2]
            points = (draws if self._subject.probe else positions)[:PROBES]
            notes = {
                "digest": self._digests[0],
                "details": self._subject.details,
                "dimension": positions.shape[1],
                "probed_draws": bool(self._subject.probe),
            }
            self._mark = pack(notes, [points, self._probe(target, points)])
        if self._file is None:
            return
        try:
            self._commit(ending, rows)
        except (sqlite3.Error, OverflowError) as error:
            if not self._failed:
                warn(
                    f"Cannot add to the checkpoint {self.name}: {error}. What it holds "
                    "is safe. The run goes on, and will try again."
                )
            self._failed = True
        else:
            self._failed = False
            self._hold(ending)

    def _hold(self, ending: Ending) -> None:
        """Note what the file now holds."""
        self._sweeps, self._thin = ending.sweeps, ending.thin
        self._restarts = ending.restarts

    def _held(self, ending: Ending) -> int:
        """How many of the run's draws the file holds."""
        return -(-self._sweeps // ending.thin) * (ending.restarts == self._restarts)

    def _compare(self, rows: np.ndarray, held: int) -> bool:
        """Refuse old draws that differ from the new in their share below the median or
        an outer decile. Returns whether there were enough new ones to go on with."""
        if not held:
            return True
        values = rows[..., :-REPORTED][..., :COMPARED_PARAMETERS].swapaxes(0, 1)
        p = np.array([0.1, 0.5, 0.9])
        cuts = np.quantile(values, p, axis=(0, 1)).T
        parts = np.split(values, [held], axis=1)
        if parts[1].size:
            old, new = ((each[..., None] <= cuts).mean((0, 1)) for each in parts)
            sizes = (np.fmax(diagnose(each).ess, len(each)) for each in parts)
            variance = np.outer(sum(1 / size for size in sizes), p * (1 - p))
            agree = np.all((old - new) ** 2 <= MAX_Z**2 * variance)
            self.require(bool(agree), "another model, as its draws show")
        return len(rows) - held >= min(held, COMPARED_DRAWS)

    def _commit(self, ending: Ending, rows: np.ndarray) -> None:
        def new() -> Iterator[tuple[int, int, bytes]]:
            for draw in range(self._held(ending), len(rows)):
                numbers = np.asarray(rows[draw], "<f8").tobytes()
                yield draw * ending.thin, zlib.crc32(numbers), numbers

        parts = [("subject", self._mark), ("ending", ending.to_bytes())]
        with self._file as file:
            if ending.restarts != self._restarts:
                file.execute("DELETE FROM draws")
            elif ending.thin != self._thin:
                file.execute("DELETE FROM draws WHERE sweep % ? != 0", [ending.thin])
            file.executemany("INSERT OR REPLACE INTO draws VALUES (?, ?, ?)", new())
            file.executemany("INSERT OR REPLACE INTO parts VALUES (?, ?)", parts)

    def _probe(self, target: Target, points: np.ndarray) -> np.ndarray:
        probe = self._subject.probe or (lambda points: _evaluate(target, points))
        leaves = jax.tree.leaves(probe(points))
        return np.concatenate([[], *(np.ravel(np.asarray(a)) for a in leaves)])

    def _connect(self) -> bytes:
        check_writable(self.name)
        path = Path(self.name).expanduser().absolute()
        with self._reading():
            with path.open("a+b") as file:
                file.seek(0)
                head = file.read(72)
            if head and head[68:] != APPLICATION:
                raise InputError(
                    f"{self.name} is not a checkpoint of foliax's sampler. Name "
                    "another file."
                )
            self._file = sqlite3.connect(path, timeout=1)
            self._file.execute("PRAGMA locking_mode = EXCLUSIVE")
            with self._file as file:
                file.execute("BEGIN EXCLUSIVE")
                (version,) = file.execute("PRAGMA user_version").fetchone()
                for statement in () if version else SCHEMA:
                    file.execute(statement)
        if version > VERSION:
            raise InputError(
                f"{self.name} has format version {version}, which is newer than the "
                f"{VERSION} that this foliax reads. Upgrade foliax."
            )
        return b""

    def _part(self, name: str) -> bytes:
        def read() -> bytes:
            with self._reading():
                query = "SELECT npz FROM parts WHERE name = ?"
                return b"".join(npz for (npz,) in self._file.execute(query, [name]))

        return self._team.from_first(read)

    def _rows(self, ending: Ending) -> Iterator[np.ndarray]:
        step = max(1, READ_BYTES // ending.arrays[1].nbytes) * ending.thin
        query = "SELECT * FROM draws WHERE sweep >= ? AND sweep < ? ORDER BY sweep"

        def read() -> bytes:
            with self._reading():
                found = self._file.execute(query, [span.start, span.stop]).fetchall()
                sound = [at for at, crc, numbers in found if crc == zlib.crc32(numbers)]
                if sound != list(span):
                    raise ValueError("some draws are lost or changed")
            return b"".join(numbers for _, _, numbers in found)

        for first in range(0, ending.sweeps, step):
            span = range(first, min(first + step, ending.sweeps), ending.thin)
            numbers = np.frombuffer(self._team.from_first(read), "<f8")
            yield numbers.reshape(len(span), ending.chains, -1)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (sqlite3.Error, OSError, *_DAMAGE) as error:
            code = getattr(error, "sqlite_errorname", "")
            cause = f"it is damaged ({error})"
            if code == "SQLITE_BUSY":
                cause = "another run is using it"
            elif isinstance(error, OSError) or code.startswith(_DISK):
                cause = str(error)
            raise InputError(
                f"Cannot use the checkpoint {self.name}: {cause}."
            ) from None


_DAMAGE = (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError, RuntimeError)
_DISK = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY")


@jit
def _evaluate(target: Target, positions: jax.Array) -> Any:
    return jax.vmap(target.evaluate)(positions)
