"""Array code that is written once, and runs in NumPy or in JAX as its arguments say.

`xp.exp(x)` is `jnp.exp(x)` if x is JAX's, as it is while a program is compiled, and
`np.exp(x)` otherwise. So small models need no compiling. Such code must not use `+=`
on an array, which NumPy does in place.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import jax.scipy.special
import numpy as np
import scipy.special

type Array = Any
"""NumPy's or JAX's."""

IN_BOUNDS: dict[str, Any] = {
    "mode": "promise_in_bounds",
    "wrap_negative_indices": False,
}


def on_cpu() -> bool:
    """Every choice between a CPU's way and an accelerator's asks this. It starts JAX,
    so a fit that runs in NumPy must not."""
    return jax.default_backend() == "cpu"


def is_jax(*values: Any) -> bool:
    """Whether any of these, or of the lists among them, is an array of JAX's."""
    for value in values:
        if type(value) is not np.ndarray and (
            is_jax(*value)
            if isinstance(value, list | tuple)
            else isinstance(value, jax.Array)
        ):
            return True
    return False


class _Namespace:
    def __init__(self, plain: Any, of_jax: Any) -> None:
        self._modules = plain, of_jax

    def __getattr__(self, name: str) -> Callable[..., Array]:
        both = [getattr(module, name) for module in self._modules]
        setattr(self, name, lambda *args, **kw: both[is_jax(*args)](*args, **kw))
        return getattr(self, name)


xp = _Namespace(np, jnp)
special = _Namespace(scipy.special, jax.scipy.special)


class custom_jvp(jax.custom_jvp):
    """JAX's, which lets NumPy's arrays pass."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return (super().__call__ if is_jax(*args) else self.fun)(*args, **kwargs)


def rsqrt(x: Array) -> Array:
    return jax.lax.rsqrt(x) if is_jax(x) else 1 / np.sqrt(x)


def log_sigmoid(x: Array) -> Array:
    return -xp.logaddexp(0, -x)


def log_sum_exp(x: Array) -> Array:
    """Over the first axis. SciPy's takes ten times as long on small arrays."""
    if is_jax(x):
        return jax.nn.logsumexp(x, 0)
    top = np.maximum(x.max(0), -1e300)
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(x - top).sum(0))


def gather(values: Array, index: Array) -> Array:
    """`values[index]`, for an index that is known to be in bounds."""
    if is_jax(values, index):
        return jnp.asarray(values).at[index].get(**IN_BOUNDS)
    return values.take(index, 0)


def segment_sum(values: Array, index: Array, count: int) -> Array:
    """The sum of the rows of `values` that have each of `count` indices."""
    if is_jax(values, index):
        return jax.ops.segment_sum(values, index, count, mode="promise_in_bounds")
    width = values[0].size
    places = index[:, None] * width + np.arange(width)
    total = np.bincount(places.ravel(), values.ravel(), count * width)
    return total.reshape(count, *values.shape[1:])


def add_rows(total: Array, index: Array, values: Array) -> Array:
    """`total` with each row of `values` added to its row `index`, in JAX. It has no
    derivative on an accelerator.

    There threads add in any order, which changes how floats round, and XLA's cure sorts
    every number. Whole numbers add exactly. So each column is counted in units of 2⁻⁶¹
    of its absolute sum, which cannot overflow, and is finer than that sum's rounding.
    """
    if on_cpu():
        return total.at[index].add(values, **IN_BOUNDS)
    values = values.astype(np.float64)
    unit = jnp.maximum(jnp.abs(values).sum(0) * 2.0**-61, 1e-300)
    counts = jnp.rint(values / unit).astype(np.int64)
    sums = jnp.zeros(total.shape, np.int64).at[index].add(counts, **IN_BOUNDS)
    return total + (sums * unit).astype(total.dtype)


def stack(parts: Sequence[Array]) -> Array:
    """`vstack`, without the parts that have no rows.

    XLA reads out of bounds when it simplifies an empty slice of a concatenation whose
    last part is empty. It may then crash, or lose calls such as digamma's.
    """
    kept = [part for part in parts if len(part)] or parts[:1]
    return kept[0] if len(kept) == 1 else xp.vstack(kept)


def split(values: Array, sizes: Sequence[int]) -> list[Array]:
    """Runs of so many rows. An empty one never reaches XLA, for the same reason."""
    cuts = list(accumulate(filter(None, sizes)))[:-1]
    parts = iter(xp.split(values, cuts) if cuts else [values])
    return [next(parts) if size else np.zeros((0, *values.shape[1:])) for size in sizes]


def cholesky(matrices: Array) -> Array:
    """The lower factor of each matrix, or NaN if it is not positive definite."""
    if is_jax(matrices):
        return jnp.linalg.cholesky(matrices)
    with suppress(np.linalg.LinAlgError):
        return np.linalg.cholesky(matrices)
    if matrices.ndim == 2:
        return np.full_like(matrices, np.nan)
    return np.array([cholesky(each) for each in matrices])


def log_determinant(triangular: Array) -> Array:
    """Of each of a stack of Cholesky factors."""
    return xp.log(xp.diagonal(triangular, axis1=-2, axis2=-1)).sum(-1)


def solve_lower(lower: Array, right: Array, *, transposed: bool = False) -> Array:
    """L⁻¹B or L⁻ᵀB, for stacks of matrices of one shape."""
    if is_jax(lower, right):
        return jax.scipy.linalg.solve_triangular(lower, right, int(transposed), True)
    # SciPy's loops over the stack in Python, so substitute in all at once.
    matrix, x = lower.mT if transposed else lower, np.zeros(right.shape)
    for i in range(right.shape[-2])[:: -1 if transposed else 1]:
        known = np.einsum("...j,...jk->...k", matrix[..., i, :], x)
        x[..., i, :] = (right[..., i, :] - known) / matrix[..., i, i, None]
    return x
