"""A user's density as one compiled program: its value and gradient at many points."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from foliax._compiled import outer_jit, short_loops
from foliax.errors import InputError
from foliax.inference.density._traced import Data, Traced, trace
from foliax.samplers import LogDensity

WIDTH = 16
"""The points of one call: as many as there are pilot chains, and enough to share the
cost of the call and of each turn of a model's own loops."""
SPLIT_NUMBERS = 500_000
"""With so much data, an operation lasts long enough for XLA to share it among cores."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Density:
    """A target for compiled sweeps too, which then compile it again within them."""

    both: Traced = field(metadata={"static": True})
    """The log density and its gradient."""
    data: Data

    @classmethod
    def of(cls, log_density: Callable[[Array], Array], start: np.ndarray) -> Self:
        def both(x: Array) -> tuple[Array, Array]:
            value, pull_back = jax.vjp(log_density, x)
            if value.shape:
                raise InputError(
                    f"The log density must be one number, but has shape {value.shape}."
                )
            return value, pull_back(jnp.ones_like(value))[0]

        try:
            with differentiating():
                return cls(*trace(both, start))
        except InputError:
            trace(
                log_density, start
            )  # An error of the function's own is raised as it is.
            raise

    @property
    def dimension(self) -> int:
        return self.both.shapes[1].size

    @property
    def plain(self) -> LogDensity:
        """As the named methods take it."""
        return LogDensity.of(_value, self)

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        return _value(self, position), position

    def gradient(self, position: Array) -> Array:
        gradient = self.both(self.data, position)[1]
        return jnp.where(jnp.isfinite(gradient), gradient, 0)

    def raw(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density and the gradient at each row, in NumPy."""
        count, program, data = len(positions), self.program, self._on_device
        if count % WIDTH:
            positions = positions[np.arange(count + -count % WIDTH) % count]
        found = [
            program(data, positions[i : i + WIDTH]) for i in range(0, count, WIDTH)
        ]
        both = np.concatenate([np.asarray(each) for each in found])
        return both[:count, 0], both[:count, 1:]

    def __call__(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`raw`, with 0 for a gradient that is not finite."""
        log_p, gradients = self.raw(positions)
        return log_p, np.where(np.isfinite(gradients), gradients, 0)

    @cached_property
    def program(self) -> Any:
        small = sum(map(np.size, self.data.arrays)) < SPLIT_NUMBERS
        batch = outer_jit(_batch, static_argnums=0, one_core=small)
        positions = np.zeros((WIDTH, self.dimension))
        with short_loops():
            return batch.lower(self.both, self._on_device, positions).compile()

    @cached_property
    def _on_device(self) -> Data:
        return self.data.on_device()


@contextmanager
def differentiating() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, NotImplementedError) as error:
        raise InputError(
            f"JAX cannot differentiate the log density. {error}"
        ) from error


def _batch(both: Traced, data: Data, positions: Array) -> Array:
    """One array, since fetching each takes as long as a small model does."""
    return jnp.column_stack(jax.vmap(partial(both, data))(positions))


def _value(density: Density, position: Array) -> Array:
    return _with_gradient(density.both, density.data, position)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _with_gradient(both: Traced, data: Data, position: Array) -> Array:
    return both(data, position)[0]


@_with_gradient.defjvp
def _(both: Traced, primals: Any, tangents: Any) -> tuple[Array, Array]:
    value, gradient = both(*primals)
    return value, gradient @ tangents[1]
