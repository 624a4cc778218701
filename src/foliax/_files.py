"""Writing a file so that a failure loses nothing and leaves nothing half written."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from foliax.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike) -> Iterator[Path]:
    """An empty temporary file, which takes the place of `path` if the block succeeds.

    A link is written through, and a file that is replaced keeps its permissions.
    """
    target, partial = _start(path)
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def check_writable(path: str | os.PathLike) -> None:
    """Raise now what `replacing` would raise after a long computation."""
    _start(path)[1].unlink()


def _start(path: str | os.PathLike) -> tuple[Path, Path]:
    given = Path(path).expanduser()
    target = Path(os.path.realpath(given))
    partial = target.parent / f".{target.name[:50]}.{secrets.token_hex(4)}"
    try:
        exists = given.exists()
        if exists and not given.is_file():
            kind = "a folder" if given.is_dir() else "not a regular file"
            raise InputError(f"Cannot write {path}: it is {kind}.")
        if exists and not os.access(given, os.W_OK):
            raise InputError(f"Cannot write {path}: it is read-only.")
        partial.touch(exist_ok=False)
    except FileNotFoundError:
        raise InputError(f"Cannot write {path}: its folder does not exist.") from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    if exists:
        shutil.copymode(target, partial)
    return target, partial
