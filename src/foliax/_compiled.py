"""`jax.jit`, with a bound on the compiled code that stays in memory.

JAX keeps a function's code, for thousands of shapes, as long as the function lives. A
multilevel model's takes about 100 MB and 250 of the 65,530 memory mappings that Linux
allows. So here each shape gets a function of its own, called a program, and JAX frees
its code when foliax lets go of it. No cache or setting of JAX's is touched.
"""

import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import lru_cache, update_wrapper
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

import jax
from jax._src.core import trace_state_clean

from foliax._arrays import on_cpu
from foliax._fork import check_not_forked
from foliax._memory import return_free_memory
from foliax._process import private_arrays

LATEST_FITS = 2
"""So many fits keep all their programs. Most models are fitted only once."""
REPEATED_FITS = 10
"""So many keep those that an earlier fit used too, as in a loop over a few models."""
REMEMBERED = 256
"""So many programs' shapes are remembered to tell that: those of about 30 fits."""
OUTSIDE_FITS = 64
"""So many programs are kept for other calls. They are small, as is LOO's."""
SHORT_LOOPS = {
    "xla_backend_optimization_level": 1,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_prefer_vector_width": 512,
}
"""A regression's density is many short loops. On a CPU these compile them a third
sooner, and they run no slower. A processor with narrower vectors uses its widest."""
ONE_CORE = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
"""XLA can split each operation over spare cores, which changes no result. The split
loops are nearly twice as slow, so that pays only with cores to spare."""
UNOPTIMISED = {"xla_backend_optimization_level": 0}
"""For a program that is `seldom` run: half the compiling, for a third of the speed."""
REPEATABLE = {
    "xla_gpu_deterministic_ops": True,
    "xla_gpu_enable_scatter_determinism_expander": True,
}
"""So that a seed fixes the draws on a GPU. XLA otherwise picks kernels by timing them,
and lets threads add to a number in any order. With the first option alone it makes
such additions one at a time, which is thousands of times slower."""

_lock = threading.Lock()
_programs: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
_in_use: ContextVar[dict[Hashable, Any] | None] = ContextVar("programs", default=None)
_short_loops = ContextVar("short loops", default=False)
_latest: deque[list[Any]] = deque(maxlen=LATEST_FITS)
_repeated: deque[list[Any]] = deque(maxlen=REPEATED_FITS)


class jit:
    """Use it in place of `jax.jit`. Static arguments must be hashable, as there."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        update_wrapper(self, function)
        self._function, self._options = function, options

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._program(args, kwargs)(*args, **kwargs)

    def lower(self, *args: Any, **kwargs: Any) -> Any:
        return self._program(args, kwargs).lower(*args, **kwargs)

    def eval_shape(self, *args: Any, **kwargs: Any) -> Any:
        return self._program(args, kwargs).eval_shape(*args, **kwargs)

    def _program(self, *arguments: Any) -> Any:
        check_not_forked()
        leaves, structure = jax.tree.flatten(arguments)
        options = self._for_cpu() if on_cpu() else self._for_accelerator()
        key = (self._function, repr(options), structure, *map(_signature, leaves))
        with _lock:
            if (program := _programs.get(key)) is None:
                program = jax.jit(_copy(self._function), **options)
                _programs[key] = program
        if (in_use := _in_use.get()) is None:
            _keep_outside_fits(program)
        else:
            in_use[key] = program
        return program

    def _for_cpu(self) -> dict[str, Any]:
        return self._options

    def _for_accelerator(self) -> dict[str, Any]:
        """A program within another takes that one's options, and may have none."""
        options = {
            k: v for k, v in self._options.items() if k not in ("one_core", "seldom")
        }
        return options | {"compiler_options": REPEATABLE if trace_state_clean() else {}}


class outer_jit(jit):
    """For a function that no other compiled one calls, as XLA's options require."""

    def _for_cpu(self) -> dict[str, Any]:
        options = dict(self._options)
        tuned = SHORT_LOOPS if _short_loops.get() else {}
        tuned = tuned | (ONE_CORE if options.pop("one_core", False) else {})
        tuned = tuned | (UNOPTIMISED if options.pop("seldom", False) else {})
        return options | {"compiler_options": tuned}


@contextmanager
def full_precision() -> Iterator[None]:
    """Trace products of float32 matrices to keep all 24 bits. By default a GPU rounds
    their factors to 11 (TF32), and a TPU to 8. It also serves as a decorator."""
    with nullcontext() if on_cpu() else jax.default_matmul_precision("highest"):
        yield


@contextmanager
def short_loops() -> Iterator[None]:
    """Compile with `SHORT_LOOPS`. A user's own density keeps XLA's defaults."""
    token = _short_loops.set(True)
    try:
        yield
    finally:
        _short_loops.reset(token)


@contextmanager
def holding_programs(reusable: bool = True) -> Iterator[None]:
    """Mark one fit, none of whose programs is freed before it ends.

    Its threads must run in a copy of its context. Unless the programs are `reusable`,
    they are freed at the end. A fit within a fit is part of it.
    """
    check_not_forked()
    if _in_use.get() is not None:
        yield
        return
    in_use: dict[Hashable, Any] = {}
    token = _in_use.set(in_use)
    try:
        yield
    finally:
        _in_use.reset(token)
        held = len(_programs)
        if reusable:
            _keep(in_use.copy())
        in_use.clear()
        if len(_programs) < held:
            return_free_memory()


@contextmanager
def holding_briefly() -> Iterator[None]:
    """Within a fit, for programs that hold a user's data, and that no other can use."""
    token = _in_use.set({})
    try:
        yield
    finally:
        _in_use.reset(token)


def _keep(used: dict[Hashable, Any]) -> None:
    _repeated.append([program for key, program in used.items() if next(_uses(key))])
    _latest.append(list(used.values()))


def _signature(leaf: Any) -> Hashable:
    """An array's shape, or a static argument. JAX draws the finer distinctions."""
    if isinstance(leaf, int | float | complex):
        return ()
    return getattr(leaf, "shape", leaf)


def _copy(function: Callable[..., Any]) -> Callable[..., Any]:
    """JAX's caches know a function by its identity, and hold it weakly.

    Any program may trace a user's density, family or generator, so its arrays are kept
    private.
    """
    return private_arrays()(full_precision()(function))


@lru_cache(REMEMBERED)
def _uses(key: Hashable) -> Iterator[int]:
    return count()


@lru_cache(OUTSIDE_FITS)
def _keep_outside_fits(program: Any) -> None:
    """The cache holds the argument."""
