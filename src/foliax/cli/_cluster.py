"""The processes that share a fit."""

import os
import sys

import foliax
from foliax.errors import InputError

waiting = False
"""Whether other processes are waiting for this one."""


def join(
    split: str | None, coordinator: str | None, count: int | None, process: int | None
) -> None:
    global waiting
    if (coordinator, count, process) == (None, None, None):
        return
    if not (split and coordinator and count) or process is None:
        raise InputError(
            "Several processes need all of --split, --coordinator, --processes and "
            "--process."
        )
    # Gloo announces itself on standard output, which is for results alone.
    results = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    sys.stdout = os.fdopen(results, "w", errors="backslashreplace")
    foliax.join_cluster(coordinator, count, process)
    waiting = True


def leave(status: int) -> None:
    if waiting:
        from foliax._devices import abandon

        abandon(status)
