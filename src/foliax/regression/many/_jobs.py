"""Run many small jobs on all cores. One that fails, or Ctrl-C, loses no other.

A small fit is mostly Python, so threads would wait for each other. Workers are joblib's
processes, which are started afresh: they need no `__main__` guard, and never inherit
JAX's threads.
"""

import pickle
import secrets
import signal
import time
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import lru_cache
from typing import Any, NamedTuple

import jax
from tqdm import tqdm

from foliax._arrays import on_cpu
from foliax._fork import check_not_forked
from foliax.errors import InputError, warn, whole_number

START = 1.5
"""The seconds of work that repay a worker's imports."""
MAX_CRASHES = 8
"""After so many jobs in a row have killed their workers, the rest would too."""


class Outcome(NamedTuple):
    value: Any = None
    error: Exception | None = None
    warnings: tuple[str, ...] = ()


def run_jobs(
    function: Callable[[Any], Any],
    argument: Callable[[int], Any],
    count: int,
    *,
    cores: int | None,
    progress: bool,
) -> list[Outcome | None]:
    """`function(argument(i))` for each i below `count`, or None if Ctrl-C came first.

    Only `function` and what `argument` returns go to the workers. By default jobs run
    in this process while those left would not repay any. Workers use the CPU, so beside
    an accelerator, which rounds otherwise, they get all jobs unless `cores` is 1.

    Raises:
        The first job's error, if none succeeds.
    """
    check_not_forked()
    cores = None if cores is None else whole_number("cores", cores)
    found: list[Outcome | None] = [None] * count
    jobs = _in_turn(function, argument, deque(range(count)), cores)
    bar = tqdm(total=count, disable=not progress, leave=False, unit=" fits")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\d+ tasks ")  # joblib's, after Ctrl-C.
        with suppress(KeyboardInterrupt), bar, closing(jobs):
            for i, outcome in jobs:
                found[i] = outcome
                bar.update()
    done = [each for each in found if each]
    if not done:
        raise KeyboardInterrupt
    if len(done) < count:
        warn(f"Ctrl-C stopped the run after {len(done):,} of {count:,} fits.")
    if len(errors := [each.error for each in done if each.error]) == len(done):
        errors[0].add_note(f"All {len(done):,} fits failed, the first in this way.")
        raise errors[0]
    return found


def _in_turn(
    function: Callable[[Any], Any],
    argument: Callable[[int], Any],
    waiting: deque[int],
    cores: int | None,
) -> Any:
    import joblib  # Slow to import, as is counting the cores.

    workers, most = cores or 1, cores or joblib.cpu_count()
    if cores is None and not on_cpu():
        workers = max(2, min(most, len(waiting)))
    while waiting and workers < 2:
        i, start = waiting.popleft(), time.perf_counter()
        yield i, attempt(function, argument(i))
        left = (time.perf_counter() - start) * len(waiting)
        workers = min(most, len(waiting), int(left / START))
    if waiting:
        yield from _in_workers(_packed(function), argument, waiting, workers)


def _in_workers(
    packed: bytes, argument: Callable[[int], Any], waiting: deque[int], workers: int
) -> Iterator[tuple[int, Outcome]]:
    """A worker that dies takes all unfinished jobs with it. Those then run one at a
    time, which shows the one at fault."""
    import joblib

    unfinished: set[int] = set()

    def run(numbers: Iterable[int]) -> Iterator[tuple[int, Outcome]]:
        parallel: Any = joblib.Parallel(
            workers,
            backend="loky",
            return_as="generator_unordered",
            max_nbytes=None,
            initializer=_start_worker,
        )
        calls = (joblib.delayed(_work)(packed, i, argument(i)) for i in numbers)
        for i, outcome in parallel(calls):
            unfinished.remove(i)
            yield i, outcome

    def begun() -> Iterator[int]:
        while waiting:
            unfinished.add(waiting[0])
            yield waiting.popleft()

    crashes = 0
    while waiting:
        with suppress(Exception):
            yield from run(begun())
        for i in sorted(unfinished) or [*begun()]:
            try:
                yield from run([i])
                crashes = 0
            except Exception as error:
                unfinished.remove(i)
                lost = Outcome(error=RuntimeError(f"Its worker failed. {error}"))
                yield i, lost
                if (crashes := crashes + 1) == MAX_CRASHES:
                    yield from ((j, lost) for j in (*unfinished, *waiting))
                    return


def attempt(function: Callable[[Any], Any], argument: Any) -> Outcome:
    """An error is made anew, since its traceback would keep the job's arrays alive."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            value = function(argument)
        except InputError as error:
            return Outcome(error=InputError(*error.parts))
        except Exception as error:
            plain = RuntimeError(f"{type(error).__name__}: {error}")
            plain.add_note(traceback.format_exc())
            return Outcome(error=plain)
    texts = (str(w.message) for w in caught if issubclass(w.category, UserWarning))
    return Outcome(value, None, tuple(dict.fromkeys(texts)))


def _packed(function: Callable[[Any], Any]) -> bytes:
    """With a mark of its own, so that no worker takes it for an earlier call's."""
    import cloudpickle

    try:
        return cloudpickle.dumps((function, secrets.token_bytes()))
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"A function of yours cannot be sent to other processes: {error}. Pass "
            "cores=1."
        ) from error


_unpacked = lru_cache(1)(pickle.loads)
"""A worker keeps one copy, so that a user's family is compiled once."""


def _work(packed: bytes, i: int, argument: Any) -> tuple[int, Outcome]:
    return i, attempt(_unpacked(packed)[0], argument)


def _start_worker() -> None:
    """A terminal sends Ctrl-C to every process, and it is for the first to act on. And
    each worker would claim three quarters of a GPU's memory."""
    jax.config.update("jax_platforms", "cpu")
    signal.signal(signal.SIGINT, signal.SIG_IGN)
