"""A model's trace: its constrained variables and deterministics, with their labels."""

import math
import time
from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import numpy as np
import xarray as xr
from jax import Array

from foliax._compiled import outer_jit, short_loops
from foliax._memory import check_memory
from foliax.errors import InputError
from foliax.inference import Result, in_threads, trace_name
from foliax.inference.density import trace
from foliax.interop._posterior import Posterior, Values

CHUNK_WORK = 2**18
"""About so many numbers, 2 MB, are reported by one call, and stay in the cache."""
WIDEST, MAX_BATCHES = 256, 32
"""A call goes through batches of draws, so that the model's own arrays stay small."""
MAX_CALLS = 100  # of one batch each, which cost less than compiling a loop over batches


class Reporter:
    """Checks labels and sizes before sampling, and makes the trace after it."""

    def __init__(self, posterior: Posterior, least_draws: int) -> None:
        self._posterior = posterior
        self._order: list[str] = []
        dimension = sum(variable.size for variable in posterior.variables)
        self._traced, self._data = trace(self._report, np.zeros(dimension))
        self._shapes, self._dimension = self._traced.shapes, dimension
        size = sum(math.prod(each.shape) for each in self._shapes)
        check_memory(
            8 * size * least_draws,
            "The draws of the model's variables and deterministics",
            "Ask for fewer draws, or record fewer deterministics.",
        )
        self._width = int(np.clip(CHUNK_WORK // size, 1, WIDEST))
        batches = min(CHUNK_WORK // size // WIDEST, least_draws // WIDEST // MAX_CALLS)
        self._seldom = least_draws < WIDEST * MAX_CALLS
        batches = int(np.clip(batches, 1, MAX_BATCHES))
        self._chunk = batches * self._width
        empty = [np.empty((0, 0, *each.shape)) for each in self._shapes]
        self._dataset(dict(zip(self._order, empty, strict=True)), ("chain", "draw"))
        groups = posterior.data.items()
        self._groups = {name: self._dataset(data, ()) for name, data in groups if data}

    def compile(self) -> None:
        """A log density's draws are reported as they are, and need no program."""
        if self._posterior.report is not None:
            program = outer_jit(
                _report_all, static_argnums=(0, 1), one_core=True, seldom=self._seldom
            )
            given = (
                self._traced,
                self._width,
                self._data,
                np.zeros((self._chunk, self._dimension)),
            )
            with short_loops():
                self._compiled = program.lower(*given).compile()

    def trace(self, result: Result) -> xr.DataTree:
        trace = result.trace(self._posterior.variables)
        attributes, began = trace["posterior"].attrs, time.perf_counter()
        named = {
            name: trace["posterior"][trace_name(name)].values
            for name in self._posterior.start
        }
        if self._posterior.report is not None:
            named = self._reported(result.record.values)
        attributes["sampling_time"] += time.perf_counter() - began
        posterior = self._dataset(named, ("chain", "draw"))
        trace["posterior"] = posterior.assign_attrs(attributes)
        for group, dataset in self._groups.items():
            trace[group] = dataset
        return trace

    def _reported(self, values: np.ndarray) -> dict[str, np.ndarray]:
        positions, data = values.reshape(-1, self._dimension), self._data.on_device()
        arrays = [np.empty((len(positions), *a.shape), a.dtype) for a in self._shapes]

        def fill(first: int) -> None:
            some = positions[first : first + self._chunk]
            parts = self._compiled(
                data, np.resize(some, (self._chunk, self._dimension))
            )
            for array, part in zip(arrays, parts, strict=True):
                array[first : first + len(some)] = np.asarray(part)[: len(some)]

        in_threads(fill, range(0, len(positions), self._chunk))
        shaped = (a.reshape(*values.shape[:2], *a.shape[1:]) for a in arrays)
        return dict(zip(self._order, shaped, strict=True))

    def _report(self, position: Array) -> list[Array]:
        """In the model's order, which a dict would lose on its way through JAX."""
        values = self._posterior.named(position)
        values = (self._posterior.report or dict)(values)
        self._order[:] = values
        return [jax.numpy.asarray(value) for value in values.values()]

    def _dataset(self, values: Values, first: tuple[str, ...]) -> xr.Dataset:
        taken = {"chain", "draw", *self._order}
        variables, sizes = {}, {}
        for name, value in values.items():
            shape, given = np.shape(value)[len(first) :], self._posterior.dims.get(name)
            if given is not None and len(given) != len(shape):
                raise InputError(
                    f"{name!r} has {len(shape)} axes, but dims names {len(given)}."
                )
            axes = [
                f"{name}_dim_{i}" if axis is None or axis in taken else axis
                for i, axis in enumerate(given or [None] * len(shape))
            ]
            variables[trace_name(name)] = ((*first, *map(trace_name, axes)), value)
            sizes |= dict(zip((*first, *axes), np.shape(value), strict=True))
        coords: Mapping[str, Any] = {
            trace_name(axis): self._posterior.coords.get(axis, np.arange(size))
            for axis, size in sizes.items()
        }
        try:
            return xr.Dataset(variables, coords)
        except ValueError as error:
            raise InputError(f"dims and coords do not fit the model: {error}") from None


def _report_all(report: Any, width: int, data: Any, positions: Array) -> list[Array]:
    if len(positions) == width:
        return jax.vmap(partial(report, data))(positions)
    return jax.lax.map(partial(report, data), positions, batch_size=width)
