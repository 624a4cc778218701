"""A user's density as a target, and a first Gaussian approximation to it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from scipy import linalg

from foliax import geometry
from foliax._compiled import jit
from foliax.errors import InputError
from foliax.geometry import Generator, Status

MODE_STEPS = 500  # more than the default, as the start may be far and F not convex


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LogDensity:
    """The target exp(−F), for a function F that need not be convex."""

    potential: Generator

    @classmethod
    def of(cls, log_density: Callable[..., Array], *data: Any) -> Self:
        """From `log_density(*data, position)`. New data reuse compiled code."""
        return cls(geometry.posterior(log_density, *data))

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        return -self.potential.value(position).astype(position.dtype), position

    def gradient(self, position: Array) -> Array:
        gradient = self.potential.gradient(position)
        return jnp.where(jnp.isfinite(gradient), -gradient, 0)


class Approximation(NamedTuple):
    """A Gaussian near the target. It gives subsamplers their units, and anchors.

    Only efficiency rests on it, but the centre must be in the generator's domain.
    """

    centre: np.ndarray
    precision: np.ndarray

    @property
    def root(self) -> np.ndarray:
        """The upper-triangular S with SSᵀ the covariance."""
        return conjugate_axes(self.precision)


def conjugate_axes(metric: np.ndarray) -> np.ndarray:
    """The axes after Gram-Schmidt under a metric M: upper-triangular V, VᵀMV = I."""
    return linalg.solve_triangular(linalg.cholesky(metric), np.eye(len(metric)))


def least_curvature(metric: np.ndarray) -> float:
    """The least eigenvalue, in units that make the diagonal ±1; NaN if not finite."""
    if not np.isfinite(metric).all():
        return np.nan
    scale = np.sqrt(np.abs(np.diag(metric)))
    scale = np.where(scale > 0, scale, 1)
    return np.linalg.eigvalsh(metric / scale / scale[:, None])[0]


def is_definite(metric: np.ndarray) -> bool:
    return bool(least_curvature(metric) > 4 * len(metric) * np.finfo(metric.dtype).eps)


def inspect(generator: Generator, point: ArrayLike) -> tuple[Any, Any, Any]:
    """Whether the point is in the domain, then ∇F and G there, as NumPy arrays."""
    return jax.device_get(_inspect(generator, point))


@jit
def _inspect(generator: Generator, point: Array) -> tuple[Array, Array, Array]:
    _, gradient, metric = generator.expand(point)
    return generator.contains(point), gradient, metric


def laplace(
    log_density: Callable[[Array], Array] | LogDensity, start: ArrayLike
) -> Approximation:
    """The mode that Newton's method finds from `start`, and the curvature there.

    The density need be log-concave only at the mode, and `start` may be a saddle.

    Raises:
        InputError: If `start` is outside the support, or no smooth mode is found.
    """
    if not isinstance(log_density, LogDensity):
        log_density = LogDensity.of(log_density)
    potential = log_density.potential
    found = geometry.minimize(potential, start, regularize=True, max_steps=MODE_STEPS)
    mode = np.asarray(found.result())
    precision = inspect(potential, mode)[2]
    if not is_definite(precision):
        raise InputError(geometry.explain(Status.NOT_CONVEX))
    return Approximation(mode, precision)
