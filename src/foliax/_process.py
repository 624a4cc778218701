"""State of the whole process, which foliax changes for a while and then puts back."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

type Context = Callable[[], AbstractContextManager[Any]]

_views: ContextVar[dict[int, Any] | None] = ContextVar("views", default=None)


def _shared(context: Context) -> Context:
    """A context for all threads: the first to come enters it, and the last leaves it.

    If each did both, the last could restore what it found, which is the first's change.
    """
    lock, stack, inside = threading.Lock(), ExitStack(), 0

    @contextmanager
    def shared() -> Iterator[None]:
        nonlocal inside
        with lock:
            if not inside:
                stack.enter_context(context())
            inside += 1
        try:
            yield
        finally:
            with lock:
                inside -= 1
                if not inside:
                    stack.close()

    return shared


@_shared
def one_blas_thread() -> AbstractContextManager[Any]:
    return _libraries(len(sys.modules)).limit(limits=1, user_api="blas")


@lru_cache(1)
def _libraries(imported: int) -> ThreadpoolController:
    """Finding them takes a tenth of a small fit, and only an import can add one."""
    return ThreadpoolController()


@contextmanager
def private_arrays() -> Iterator[None]:
    """Run a user's function, in float64, apart from their own JAX in float32.

    JAX remembers what it converted a NumPy array to, by the array's identity and not by
    the precision, for as long as any traced function holds the result. The other
    precision then crashes on that array, or reads it rounded. So within this context,
    and in this thread alone, JAX is shown a view of each array in its place.
    """
    token = _views.set(_views.get() or {})
    try:
        with _converting_views():
            yield
    finally:
        _views.reset(token)


@_shared
@contextmanager
def _converting_views() -> Iterator[None]:
    """A closure's or a module's arrays can be met only where JAX converts them."""
    from jax._src import dtypes

    original = dtypes.canonicalize_value

    def convert(value: Any) -> Any:
        if isinstance(value, np.ndarray) and (views := _views.get()) is not None:
            # One view an array, so one constant. Holding the array reserves its id.
            value = views.setdefault(id(value), (value, value.view()))[1]
        return original(value)

    dtypes.canonicalize_value = convert
    try:
        yield
    finally:
        dtypes.canonicalize_value = original
