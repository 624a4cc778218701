"""What the user can say about checkpoints, devices and processes."""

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


def join(
    split: str | None,
    coordinator: str | None,
    processes: int | None,
    process: int | None,
) -> None:
    if (coordinator, processes, process) == (None, None, None):
        return
    if split is None or coordinator is None or processes is None or process is None:
        raise InputError(
            "Several processes need all of --split, --coordinator, --processes and "
            "--process."
        )
    foliax.join_cluster(coordinator, processes, process)
