"""The devices and processes that share a job, and what they tell one another."""

import errno
import hashlib
import ipaddress
import os
import re
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Literal, NoReturn

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from foliax.errors import ClusterError, InputError, whole_number

type Split = Literal["chains", "rows"] | None

AXIS = "devices"
"""The mesh's only axis."""
PARCEL = 2**24
"""At most so many bytes of each process travel at a time, which bounds the buffers."""
HEAD = 1016
"""So many travel with the length, so that most sums wait on the network only once."""


def join_cluster(
    coordinator: str, processes: int, process: int, timeout: int = 60
) -> None:
    """Join the processes that share a fit. Call it before anything else uses JAX.

    This is `jax.distributed.initialize`, except that it listens on the given address
    alone, looks for no cluster by itself, and lets SIGTERM or an uncaught exception
    end the process at once, which the others then notice.

    Args:
        coordinator: An address of process 0 and a free port, as in "10.0.0.1:7000".
            Each process listens for the others on the network by which it reaches
            this, so with a loopback address every socket stays on that address.
        processes: How many there are.
        process: This one's number, from 0.
        timeout: In seconds, for the others to arrive, and for one that falls silent.
    """
    processes = whole_number("processes", processes)
    process = whole_number("process", process, least=0)
    timeout = whole_number("timeout", timeout)
    host, _, port = str(coordinator).rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise InputError(f"The coordinator must be host:port, not {coordinator!r}.")
    if process >= processes:
        raise InputError(f"process must be from 0 to {processes - 1}, not {process}.")
    try:
        places = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    except OSError as error:
        raise InputError(f"Cannot find the coordinator {host}: {error}.") from None
    if process == 0:
        _check_free(coordinator, places)
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(
        coordinator_address=coordinator,
        num_processes=processes,
        process_id=process,
        cluster_detection_method="deactivate",
        coordinator_bind_address=coordinator,
        initialization_timeout=timeout,
        heartbeat_timeout_seconds=timeout,
        shutdown_timeout_seconds=max(timeout, 3600),  # Process 0 may be saving a fit.
    )
    if address := _own_address(places):
        _pin_collectives(address)
    report = sys.excepthook
    sys.excepthook = lambda *error: (report(*error), abandon(1))
    # Gloo gives the first message 30 seconds, which reading the data may outlast.
    with watching(team := Team("chains")):
        team.exchange(b"")


def abandon(status: int) -> NoReturn:
    """Exit without waiting, as JAX would, for processes that are waiting for this."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def _check_free(coordinator: str, places: Sequence[tuple]) -> None:
    """JAX crashes if it cannot listen, and shares a port that another job's holds."""
    failures = []
    for family, kind, _, _, place in places:
        try:
            with socket.socket(family, kind) as trial:
                reuse = os.name == "posix"  # Of a port that a job has only just left.
                trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, reuse)
                trial.bind(place)
        except OSError as error:
            failures.append(error)
    taken = [error for error in failures if error.errno == errno.EADDRINUSE]
    if taken or len(failures) == len(places):
        raise InputError(
            f"Process 0 cannot listen on {coordinator}: "
            f"{(taken or failures)[0].strerror}. Give an address of its own machine, "
            "and a free port."
        )


def _own_address(places: Sequence[tuple]) -> str | None:
    """The one from which this machine reaches the coordinator, if that names one."""
    for family, _, _, _, place in places:
        address = ipaddress.ip_address(place[0])
        if address.is_unspecified:
            return None
        if address.is_loopback:
            return place[0]
        with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as route:
            route.connect(place)  # This only looks up the route, and sends nothing.
            return route.getsockname()[0]
    return None


def _pin_collectives(address: str) -> None:
    """Gloo listens at the host's name, which often stands for loopback or for another
    network, and JAX has no public way to say otherwise."""
    from jax._src import distributed, xla_bridge
    from jax._src.lib import _jax  # pyright: ignore[reportPrivateImportUsage]

    client: Any = distributed.global_state.client
    collectives = _jax.make_gloo_tcp_collectives(client, hostname=address)
    xla_bridge.register_backend_factory(
        "cpu", lambda: xla_bridge.make_cpu_client(collectives), fail_quietly=False
    )


def mesh() -> Mesh:
    """Every device of every process, along `AXIS`."""
    return Mesh(np.array(jax.devices()), (AXIS,))


def sharding(*axes: str | None) -> NamedSharding:
    """`sharding(AXIS)` splits an array's first axis, and `sharding()` copies it."""
    return NamedSharding(mesh(), PartitionSpec(*axes))


def spread[T](tree: T, *axes: str | None) -> T:
    """Place arrays that every process holds whole, as `sharding` says."""
    where = sharding(*axes)

    def place(whole: np.ndarray) -> jax.Array:
        return jax.make_array_from_callback(whole.shape, where, lambda at: whole[at])

    return jax.tree.map(lambda a: place(np.asarray(a)), tree)


def digest(*parts: Any) -> bytes:
    """Of the texts, numbers and arrays in pytrees."""
    found = hashlib.sha256()
    for leaf in jax.tree.leaves(parts):
        array = np.asarray(leaf.encode() if isinstance(leaf, str) else leaf)
        found.update(f"{array.dtype.str}{array.shape}".encode())
        found.update(np.ascontiguousarray(array).data)
    return found.digest()


class Team:
    """The processes of a job: all of them if it is split, and else this one alone.

    Every member must make the same calls in the same order, from one thread.
    """

    def __init__(self, split: Split) -> None:
        self.size = jax.process_count() if split else 1
        self.index = jax.process_index() if split else 0

    def exchange(self, message: bytes) -> list[bytes]:
        """Every member's message, in order."""
        if self.size == 1:
            return [message]
        heads = _gather(len(message).to_bytes(8, "little") + message[:HEAD].ljust(HEAD))
        lengths = [int.from_bytes(each[:8].data, "little") for each in heads]
        size = min(16 ** ((max(lengths).bit_length() + 3) // 4), PARCEL)  # Few shapes.
        parcels = [heads[:, 8:]] + [
            _gather(message[first : first + size].ljust(size))
            for first in range(HEAD, max(lengths), size)
        ]
        return [
            b"".join(parcel[member].data for parcel in parcels)[:length]
            for member, length in enumerate(lengths)
        ]

    def from_first(self, function: Callable[[], bytes]) -> bytes:
        """What `function` returns in the first member. All raise its `InputError`."""
        if self.size == 1:
            return function()
        try:
            message = b"" if self.index else b"+" + function()
        except InputError as error:
            message = b"-" + str(error).encode()
        message = self.exchange(message)[0]
        if message.startswith(b"-"):
            raise InputError(message[1:].decode())
        return message[1:]

    def any(self, flag: bool) -> bool:
        return any(self.exchange(b"+" * flag))

    def agree(self, *parts: Any) -> None:
        """Raise in every member unless all were given the same."""
        if self.size > 1 and len(set(self.exchange(digest(*parts)))) > 1:
            raise InputError(
                "The processes are not doing the same job. Give each the same model, "
                "arguments and kind of processor, and the same data unless each is to "
                "hold its own rows."
            )


@contextmanager
def watching(team: Team) -> Iterator[None]:
    """Say what it means when a sum or a message between processes fails."""
    try:
        yield
    except InputError:
        raise
    except (RuntimeError, ValueError) as error:
        if team.size == 1 or not re.search("gloo|nccl", str(error), re.IGNORECASE):
            raise
        raise ClusterError(
            "Another process of this job has stopped or cannot be reached. Start them "
            "all again: with a checkpoint, they go on from there."
        ) from error


def _gather(message: bytes) -> np.ndarray:
    from jax.experimental.multihost_utils import process_allgather

    return process_allgather(np.frombuffer(message, np.uint8))
