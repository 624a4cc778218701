"""Refusing a job that memory cannot hold, before it starts."""

import psutil

from foliax.errors import InputError


def check_memory(needed_bytes: float, what: str, cure: str) -> None:
    """Raise unless so many more bytes can be had without swapping.

    `what` is the subject of "would take", and `cure` a sentence on what to change.
    """
    available = psutil.virtual_memory().available
    if needed_bytes > available:
        raise InputError(
            f"{what} would take about {needed_bytes / 1e9:,.1f} GB of memory, and "
            f"{available / 1e9:,.1f} GB is available. {cure}"
        )
