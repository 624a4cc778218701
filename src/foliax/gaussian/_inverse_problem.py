"""The posterior of a linear inverse problem with Gaussian noise and prior."""

from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from foliax.errors import InputError
from foliax.gaussian import _inputs
from foliax.gaussian._inputs import Matrix, times


def inverse_problem(
    observed: Any,
    noise_precision: Any,
    prior_precision: Any,
    prior_mean: Any = None,
    *,
    forward: Any = None,
) -> tuple[Any, ndarray]:
    """The precision and shift of x given y, for y ~ N(Ax, G⁻¹) and x ~ N(m, Λ⁻¹).

    They are Λ + AᵀGA and Λm + AᵀGy, ready for `sample`. Each precision may be a number,
    a vector that is its diagonal, a matrix or a function. `forward` is A, a matrix or a
    `LinearOperator`, by default the identity. Sparse parts give a sparse result.
    """
    y = _inputs.numbers(observed, "observed")
    y = _inputs.vector(y, "observed", max(y.shape, default=1))
    if forward is None:
        forward = sparse.eye_array(len(y), format="csr")
    elif not isinstance(forward, LinearOperator):
        forward = _inputs.numbers(forward, "forward")
    if len(forward.shape) != 2 or forward.shape[0] != len(y):
        raise InputError(
            f"`forward` needs a row for each of the {len(y)} observations, but has the "
            f"shape {forward.shape}."
        )
    size = forward.shape[1]
    noise = _precision(noise_precision, "noise_precision", len(y))
    prior = _precision(prior_precision, "prior_precision", size)
    mean = _inputs.vector(prior_mean, "prior_mean", size)
    shift = times(prior, mean[None]) + times(forward.T, times(noise, y[None]))

    if not any(map(callable, (forward, noise, prior))):
        return prior + forward.T @ (noise @ forward), shift[0]

    def product(x: ndarray) -> ndarray:
        return prior @ x + forward.T @ (noise @ (forward @ x))

    return _inputs.operator((size, size), product), shift[0]


def _precision(value: Any, name: str, size: int) -> Matrix:
    if not callable(value) and _inputs.numbers(value, name).ndim < 2:
        value = sparse.diags_array(_inputs.vector(value, name, size), format="csr")
    matrix = _inputs.square(_inputs.read_precision(value, size, name), name, size)
    if not callable(matrix) and np.min(matrix.diagonal()) < 0:
        raise InputError(f"`{name}` has a negative entry on its diagonal.")
    return matrix
