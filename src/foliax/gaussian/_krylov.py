"""Draws and solves by preconditioned conjugate gradients, with bounded error.

Let M approximate Q⁻¹, and let w be a draw from N(0, M). Then x = (MQ)^(−½) w is a draw
from N(0, Q⁻¹). Conjugate gradients for My = w, preconditioned by Q, have residuals that
are a Lanczos basis for MQ and w, which gives an approximation x̂.

Write λ^(−½) = (2/π) ∫ dt / (λ + t²). The error of x̂ is then an integral over the errors
of shifted systems, whose residuals are shorter multiples of the unshifted residual r.
So ‖x̂ − x‖_Q ≤ ‖r‖_M⁻¹, which is the error of y in the energy norm. Meurant and Tichý
bound its square by 1 / (μ Σ 1/ρⱼ), where the ρⱼ are the squared norms of the
preconditioned residuals and μ is below the spectrum of MQ. One trial solve finds μ.
"""

import itertools
import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from scipy import linalg, sparse

from foliax._process import one_blas_thread
from foliax.errors import InputError
from foliax.gaussian._inputs import EPS, Matrix, not_definite, probes, times
from foliax.gaussian._preconditioners import Preconditioner

type Product = Callable[[ndarray], ndarray]

_BLOCK_VALUES = 2**16  # draws go together in blocks that stay in the cache
_BASIS_VALUES = 2**26  # a longer basis is not kept, but computed a second time
_THREADS = 4  # each holds a basis, and more would only wait for memory
_RISK = 1e-6  # about the chance that the trial solve misses an eigenvalue below μ
_SOLVE_ERROR = 1e-12  # relative


class NoConvergenceError(InputError):
    def __init__(self, limit: int) -> None:
        super().__init__(
            f"Conjugate gradients did not converge in {limit:,} iterations: the "
            "precision is badly conditioned, or singular. Give a `preconditioner`, "
            'raise `max_iterations`, or use method="cholesky".'
        )


class _Step(NamedTuple):
    """One iteration, for a batch. Its length along `direction` is `square / curve`."""

    residual: ndarray
    direction: ndarray
    square: ndarray  # ρ
    curve: ndarray


def _ratio(above: ndarray, below: ndarray) -> ndarray:
    """A column of ratios, with zero for the systems that are finished."""
    return np.divide(above, below, out=np.zeros(len(above)), where=below > 0)[:, None]


def _iterate(
    product: Product, precondition: Product, residual: ndarray, goal: Any, limit: int
) -> Iterator[_Step]:
    """Conjugate gradients on each row until 1 / Σ 1/ρⱼ ≤ `goal`; then its ρ is zero."""
    direction, last = np.zeros_like(residual), np.zeros(len(residual))
    inverses = np.zeros(len(residual))
    for count in itertools.count():
        smoothed = precondition(residual)
        square = np.vecdot(residual, smoothed)
        if not (square >= 0).all():
            raise not_definite()
        inverses += 1 / np.maximum(square, 1e-300)
        square[(inverses * goal >= 1) | (inverses >= 1e300)] = 0
        if not square.any():
            return
        if count == limit:
            raise NoConvergenceError(limit)
        direction *= _ratio(square, last)
        direction += smoothed
        image = product(direction)
        curve = np.vecdot(direction, image)
        if not (curve[square > 0] > 0).all():
            raise not_definite()
        yield _Step(residual, direction, square, curve)
        image *= -_ratio(square, curve)
        image += residual
        residual, last = image, square


def _root_weights(square: ndarray, curve: ndarray, floor: float) -> ndarray:
    """The weights of one system's residuals in x̂, from T^(−½)e₁ for Lanczos's T.

    The integral is a trapezoid sum in log t, whose error is at the level of rounding.
    All of its tridiagonal systems go to LAPACK as one.
    """
    weights, count = np.zeros(len(square)), np.count_nonzero(square)
    if not count:
        return weights
    square, rate = square[:count], curve[:count] / square[:count]
    fall = square[1:] / square[:-1]
    diagonal = rate + np.r_[0, fall * rate[:-1]]
    ends = math.log(floor) / 2 - 32, math.log(diagonal.max()) / 2 + 32
    t = np.exp(np.arange(*ends, 0.3))
    beside = np.tile(np.r_[-np.sqrt(fall) * rate[:-1], 0], len(t))[:-1]
    right = np.outer(t, np.arange(count) == 0)
    lapack: Any = linalg.lapack
    shifted = (diagonal + t[:, None] ** 2).ravel()
    *_, parts, failed = lapack.dptsv(shifted, beside, right.ravel())
    if failed:
        raise not_definite()
    integral = parts.reshape(right.shape).sum(0) * 0.3 * 2 / np.pi
    weights[:count] = integral * np.sqrt(square[0] / square)
    return weights


class Krylov:
    """Raises `NoConvergenceError` if its trial solve takes over `trial_limit` steps."""

    def __init__(
        self,
        matrix: Matrix,
        preconditioner: Preconditioner,
        tolerance: float,
        limit: int,
        trial_limit: float = math.inf,
    ) -> None:
        self.product, self.preconditioner = partial(times, matrix), preconditioner
        self.tolerance, self.limit, self.size = tolerance, limit, matrix.shape[0]
        self.name = f"Krylov, {preconditioner.name}"
        # A user's function may not be safe in threads.
        self.threaded = sparse.issparse(matrix) and preconditioner.thread_safe
        with one_blas_thread() if self.threaded else nullcontext():
            self.floor, self.top = self._spectrum(int(min(limit, trial_limit)))

    def _spectrum(self, limit: int) -> tuple[float, float]:
        """A number μ below the spectrum of MQ, and one near its top.

        A solve with a normal vector multiplies the part along each eigenvalue λ by a
        polynomial R(λ) ≥ 1 − λ tr T⁻¹, which is at least ½ below μ = 1 / (2 tr T⁻¹). So
        a residual shorter than ε hides such a λ only if its part began below 2ε.
        """
        scale, apply = self.preconditioner.scale, self.preconditioner.apply
        trace = inverses = top = 0.0

        def precondition(residual: ndarray) -> ndarray:
            if np.linalg.norm(residual / scale) < _RISK / 2:
                return np.zeros_like(residual)  # which ends the solve
            smoothed = apply(residual)
            if not smoothed.any():
                raise InputError("`preconditioner` is singular.")
            return smoothed

        start = probes(1, self.size) * scale
        for step in _iterate(self.product, precondition, start, 0, limit):
            square, curve = step.square[0], step.curve[0]
            inverses += 1 / square
            trace += square / curve * square * inverses
            top = max(top, curve / square)
            if trace * top * EPS > 1 / 8:
                raise not_definite()
        return 1 / (2 * trace), top

    def solve(self, batch: ndarray) -> ndarray:
        return self._in_blocks(self._solve, batch)

    def draw(self, rng: np.random.Generator, count: int) -> ndarray:
        noise = [self.preconditioner.draw(rng) for _ in range(count)]
        return self._in_blocks(self._root, np.array(noise))

    def _in_blocks(self, function: Product, batch: ndarray) -> ndarray:
        size = max(1, _BLOCK_VALUES // self.size)
        blocks = [batch[i : i + size] for i in range(0, len(batch), size)]
        if not self.threaded:
            return np.concatenate(list(map(function, blocks)))
        threads = min(_THREADS, os.cpu_count() or 1)
        with one_blas_thread(), ThreadPoolExecutor(threads) as executor:
            return np.concatenate(list(executor.map(function, blocks)))

    def _solve(self, batch: ndarray) -> ndarray:
        apply, x = self.preconditioner.apply, np.zeros_like(batch)
        goal = _SOLVE_ERROR**2 * self.floor * np.vecdot(batch, apply(batch)) / self.top
        for step in _iterate(self.product, apply, batch, goal, self.limit):
            x += _ratio(step.square, step.curve) * step.direction
        return x

    def _root(self, noise: ndarray) -> ndarray:
        goal = self.tolerance**2 * self.floor
        apply = self.preconditioner.apply
        run = partial(_iterate, apply, self.product, noise, goal, self.limit)
        basis, history = [], []
        for step in run():
            history.append((step.square, step.curve))
            if len(history) * noise.size <= _BASIS_VALUES:
                basis.append(step.residual)
            else:
                basis.clear()
        systems = np.reshape(history, (-1, 2, len(noise))).T
        weights = np.array([_root_weights(a, b, self.floor) for a, b in systems]).T
        x, residuals = np.zeros_like(noise), basis or _again(run(), history)
        for weight, residual in zip(weights, residuals, strict=True):
            x += weight[:, None] * residual
        return x


def _again(steps: Iterator[_Step], history: list) -> Iterator[ndarray]:
    """The residuals of a second run, which must repeat the first to the bit."""
    for step, (square, _) in zip(steps, history, strict=True):
        if (step.square != square).any():
            raise InputError(
                "The precision or the preconditioner gave two results for one vector. "
                "A problem this large and slow to converge needs repeatable products."
            )
        yield step.residual
