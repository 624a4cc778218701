"""What the user can say about checkpoints, devices and processes."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import foliax
from foliax.errors import InputError

Checkpoint = Annotated[
    Path | None, Option(help="Keep the draws here as they come, or go on from here.")
]
Split = Annotated[
    Literal["chains", "rows"] | None,
    Option(help="Share these among all devices and processes."),
]
Coordinator = Annotated[
    str | None, Option(metavar="<host:port>", help="Where process 0 listens.")
]
Processes = Annotated[int | None, Option(min=1, help="How many share the fit.")]
Process = Annotated[int | None, Option(min=0, help="This one's number, from 0.")]


class Cluster:
    """The processes that this one has joined, if any."""

    waiting = False
    """Whether they are waiting for this one."""

    @classmethod
    def join(
        cls,
        split: str | None,
        coordinator: str | None,
        processes: int | None,
        process: int | None,
    ) -> None:
        if (coordinator, processes, process) == (None, None, None):
            return
        if not (split and coordinator and processes) or process is None:
            raise InputError(
                "Several processes need all of --split, --coordinator, --processes "
                "and --process."
            )
        # Gloo announces itself on standard output, which is for results alone.
        results = os.dup(sys.stdout.fileno())
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        sys.stdout = os.fdopen(results, "w", errors="backslashreplace")
        foliax.join_cluster(coordinator, processes, process)
        cls.waiting = True

    @classmethod
    def leave(cls, status: int) -> None:
        if cls.waiting:
            from foliax._devices import abandon

            abandon(status)
