"""Memory: refusing a job that it cannot hold, and giving back what a job has freed."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import jax
import numpy as np
import psutil

from foliax.errors import InputError

TRIFLE = 2**23
"""So few bytes are not worth the millisecond that a check takes."""
MEMBERSHIP, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
LAYOUTS = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
"""By controller, so for versions 2 and 1 of Linux's control groups: the files of the
limit and of the usage, and the prefix of the statistics that count subgroups."""


def check_memory(needed_bytes: float, what: str, cure: str) -> None:
    """Raise unless so many more bytes can be had without swapping.

    `what` is the subject of "would take", and `cure` a sentence on what to change.
    """
    if needed_bytes < TRIFLE:
        return
    machine = psutil.virtual_memory().available
    available = min([machine, *_room_in_groups()])
    if needed_bytes > available:
        where = " within this container's or job's limit" * (available < machine)
        raise InputError(
            f"{what} would take about {_size(needed_bytes)} of memory, and "
            f"{_size(available)} is available{where}. {cure}"
        )


def check_device_memory(needed_bytes: float, what: str, cure: str) -> None:
    """Likewise on this process's first accelerator, within the share that JAX may
    take. A CPU reports none."""
    if needed_bytes < TRIFLE:
        return
    device = jax.local_devices()[0]
    known = device.memory_stats() or {}
    available = known.get("bytes_limit", np.inf) - known.get("bytes_in_use", 0)
    if needed_bytes > available:
        raise InputError(
            f"{what} would take about {_size(needed_bytes)} of memory on the "
            f"{device.device_kind}, and {_size(available)} is available. {cure}"
        )


def return_free_memory() -> None:
    """Hand freed pages to the system. The GNU C library keeps them in a heap for each
    thread, so the compiler's many threads leave gigabytes that others cannot use."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def reuse_freed_memory() -> None:
    """Free one block of 16 MB, which is never touched. The GNU C library then keeps up
    to twice that for the next arrays (mallopt(3), M_MMAP_THRESHOLD). Until then it
    hands back each temporary array, and page faults take a quarter of a small fit."""
    np.empty(2**24, np.uint8)


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def _room_in_groups() -> Iterator[int]:
    """What each limit on this process leaves, as Docker and SLURM set them."""
    with suppress(OSError, ValueError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controller, path = line.split(":", 2)
            own = Path(path.lstrip("/"))
            # A container may see only its own group, and that as the root.
            for group in (own, *own.parents) if controller in LAYOUTS else ():
                with suppress(OSError, ValueError, KeyError):
                    yield _room(GROUPS / controller / group, *LAYOUTS[controller])


def _room(group: Path, limit: str, usage: str, prefix: str) -> int:
    """The usage includes cached files, which the kernel gives up when it must."""
    most, used = (int((group / name).read_text()) for name in (limit, usage))
    words = (group / "memory.stat").read_text().split()
    statistics = dict(zip(words[::2], words[1::2], strict=True))
    cached = sum(int(statistics[f"{prefix}{a}_file"]) for a in ("active", "inactive"))
    return max(most - used + cached, 0)
