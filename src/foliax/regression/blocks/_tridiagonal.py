"""Placing a long series of order 1 by its exact factor, which each chain finds anew.

A fixed basis suits only one rho and one sigma. Weak data leave rho vague, and a series
that all but meets its data leaves sigma so. But the conditional's precision is
tridiagonal, so P = LDLᵀ takes one pass, and x = L⁻ᵀD^(−½)u another. A walk or an
anchored series sums to zero, so u is orthogonal to a = D^(−½)L⁻¹1. A reflection takes
the noise there.
"""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import jax
import numpy as np
from scipy import linalg

from foliax._arrays import Array, is_jax, rsqrt, split, stack, xp
from foliax.regression.blocks._effects import (
    Key,
    Placement,
    Quadratic,
    Scales,
    canonical_mean,
    column_sums,
    pytree,
    static,
)
from foliax.regression.blocks._rotated import Anchor, noiseless_evidence

_lapack: Any = linalg.lapack


@pytree
class Tridiagonal:
    """Levels come time by time. Coordinates are any anchored level's, then theirs."""

    key: Key = static()
    groups: int = static()
    sums_to_zero: bool = static()
    by_level: Quadratic
    diagonals: np.ndarray
    """(levels, matrices): those of the penalty's. Only the last has more."""
    tie: np.ndarray
    """That has −tie between each level and the next of its group."""
    sums: np.ndarray
    """(matrices, levels): their rows' sums."""
    anchor: Anchor | None
    log_volume: float
    """Of its penalty and its constraint."""
    shift: Array = None
    """What main effects add to each level, beyond their mean."""

    basis_size = 0

    @property
    def size(self) -> int:
        return sum(self._sizes)

    @property
    def dense(self) -> int:
        return int(self.anchor is not None)

    def in_float32(self) -> Self:
        return self

    def after(self, shift: Array) -> Self:
        return replace(self, shift=shift)

    def place(
        self,
        scales: Scales,
        noise: Array,
        multiplier: Array,
        moved: Array,
        coefficients: Array,
    ) -> Placement:
        """Precisions are divided by the `multiplier`."""
        scale, (h, canonical) = scales[self.key], self.by_level
        variance = multiplier * scale.root[0, 0, 0] ** 2
        weights, canonical = scale.weights / variance, canonical_mean(canonical, moved)
        if self.shift is not None:
            canonical = canonical - h * self.shift
        diagonal = h + xp.matmul(self.diagonals, weights)
        known = [canonical, *[np.ones((1, 1))] * self.sums_to_zero]
        tie = self.tie * weights[-1]
        inverses, solved = self._forward(diagonal, tie, known)
        roots, (first, noise) = xp.sqrt(inverses), split(noise, self._sizes)
        u, total = roots * solved[0], 0.5 * column_sums(xp.log(inverses))
        noise = noise * rsqrt(multiplier)
        if self.sums_to_zero:
            normal, noise = roots * solved[1], stack([0 * noise[:1], noise])
            inverse = rsqrt(column_sums(normal**2))
            # The reflection in e₁ + a / |a|, which takes all else to a's complement.
            turn = inverse * column_sums(normal * noise) / (1 + inverse * normal[0])
            along = inverse * (turn + inverse * column_sums(normal * u))
            u = u - along * normal - np.eye(len(u), 1) * turn
            total = total + xp.log(inverse)
        b = self._backward(inverses, tie, roots * (u + noise))
        total, level = total - self._sizes[1] * xp.log(variance) / 2, None
        if self.anchor is not None:
            level, more = self.anchor.level(scale, self.sums, b, first, coefficients)
            b, total = b + level[1], total + more
        return Placement({self.key: [b]}, total + scale.log_prior(b), level)

    def log_evidence(self, scales: Scales) -> Array:
        return noiseless_evidence(self, scales, self.by_level)

    @property
    def _sizes(self) -> tuple[int, int]:
        return self.dense, len(self.diagonals) - self.sums_to_zero

    def _forward(self, diagonal: Array, tie: Array, known: list[Array]) -> Any:
        """1 / D, and L⁻¹ times each of the `known`. P has −`tie` off its diagonal."""
        known = [xp.broadcast_to(each, diagonal.shape) for each in known]
        if not is_jax(diagonal, known):
            inverses = 1 / self._by_chain(_pivots, diagonal, tie + 0 * diagonal)
            return inverses, [self._by_chain(_solve, -tie * inverses, e) for e in known]

        def step(before: Any, now: Any) -> Any:
            gain = tie * before[0]
            solved = [
                own + gain * last for own, last in zip(now[1], before[1], strict=True)
            ]
            return (found := (1 / (now[0] - tie * gain), solved)), found

        return self._scan(step, (diagonal, known), reverse=False)

    def _backward(self, inverses: Array, tie: Array, x: Array) -> Array:
        """L⁻ᵀx"""
        if not is_jax(inverses, x):
            return self._by_chain(partial(_solve, how="T"), -tie * inverses, x)

        def step(later: Any, now: Any) -> Any:
            return [found := now[1] + now[0] * later[0]] * 2, found

        return self._scan(step, [tie * inverses, x], reverse=True)

    def _scan(self, step: Any, arrays: Any, reverse: bool) -> Any:
        """Over the times, from a state of zeros that is shaped as one of them is."""
        arrays = jax.tree.map(lambda a: a.reshape(-1, self.groups, a.shape[1]), arrays)
        start = jax.tree.map(lambda a: xp.zeros_like(a[0]), arrays)
        found = jax.lax.scan(step, start, arrays, reverse=reverse)[1]
        return jax.tree.map(lambda a: a.reshape(-1, a.shape[2]), found)

    def _by_chain(self, function: Any, *arrays: np.ndarray) -> np.ndarray:
        """LAPACK takes each chain's series, as (group, time)."""
        shape = -1, self.groups, max(each.shape[1] for each in arrays)
        series = (each.reshape(shape).T for each in np.broadcast_arrays(*arrays))
        found = np.array(list(map(function, *series)))
        return found.reshape(shape[2], self.groups, -1).T.reshape(-1, shape[2])


def _apart(ties: np.ndarray) -> np.ndarray:
    """The series end to end, with nothing between one's last level and the next's."""
    return (ties * (np.arange(ties.shape[1]) < ties.shape[1] - 1)).ravel()


def _pivots(diagonal: np.ndarray, ties: np.ndarray) -> np.ndarray:
    pivots, _, failed = _lapack.dpttrf(diagonal.ravel(), _apart(ties)[:-1])
    return pivots + (np.nan if failed else 0)


def _solve(below: np.ndarray, x: np.ndarray, how: str = "N") -> np.ndarray:
    band = np.array([np.ones(x.size), _apart(below)], order="F")
    return _lapack.dtbtrs(band, x.reshape(-1, 1), uplo="L", trans=how, diag="U")[0]
