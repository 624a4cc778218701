"""Integrating each level's effects out of a quadratic, for all levels and chains.

A level has the log-likelihood hᵀx − ½ xᵀHx in x = (b, o): its own K effects, and those
of the levels that it lies in. Effects are b = Λv, with v ~ N(0, I / p), which is stable
when an sd nears zero: there v is the usual non-centred parameter, and where the data
are strong b is in effect centred. With RRᵀ = pI + ΛᵀH_bbΛ and (B, c) =
R⁻¹Λᵀ(H_bo, h_b),

    v = R⁻ᵀ(c − Bo + z) for standard normal z,

and o is left with the information H_oo − BᵀB and the canonical mean h_o − Bᵀc.
"""

import operator
from collections.abc import Sequence
from functools import reduce

import numpy as np

from foliax._arrays import Array, rsqrt, solve_lower, xp
from foliax.regression.blocks._matrices import inverse_root, times

MAX_UNROLLED = 2
"""Entry by entry, XLA vectorises over levels and chains, but it repeats more work with
each column: three take twice as long as whole matrices. Those have p = 1."""
RIDGE = 1e-12
"""Keeps M positive definite where correlations round to ±1. The map changes a little,
and its log-determinant with it."""


type Entries = Sequence[Sequence[Array]]
"""A small matrix, entry by entry. Stacked, XLA would copy all in each loop over one."""


def eliminate(
    information: Array,
    canonical: Array,
    root: Array,
    prior: Array = 1.0,
    *,
    multiplier: Array = 1.0,
    inner: Entries = (),
) -> "_Unrolled | _Batched":
    """H is (n, n, levels, chains), h is (k ≤ n, levels, chains) and 0 beyond, and Λ is
    as in a `Scale`. Both are multiplied by `multiplier`, and then `inner` is added.

    The result has a `remainder` for o, a `log_evidence` ½ cᵀc − log |R|, and
    `draw(z, o)`, which gives b as a list of columns, and −log |R| − ½ p' Σv², for the
    `prior` p' that it is given. A remainder, like `inner`, is
    the upper triangle of (H, h), row by row.
    """
    size = len(information)
    if size == len(root) > MAX_UNROLLED and not inner:
        return _Batched(multiplier * information, multiplier * canonical, root)
    own = [multiplier * each for each in canonical] + [0.0] * (size - len(canonical))
    rows = [
        [*(multiplier * information[i, j] for j in range(i, size)), own[i]]
        for i in range(size)
    ]
    if inner:
        rows = [
            list(map(operator.add, *pair)) for pair in zip(rows, inner, strict=True)
        ]
    rows = [[rows[j][i - j] for j in range(i)] + row for i, row in enumerate(rows)]
    if len(root) <= MAX_UNROLLED:
        return _Unrolled(rows, root, prior)
    whole = xp.stack(xp.broadcast_arrays(*(each for row in rows for each in row)))
    whole = whole.reshape(size, -1, *whole.shape[1:])
    return _Batched(whole[:, :-1], whole[:, -1], root)


class _Unrolled:
    def __init__(self, rows: Entries, root: Array, prior: Array) -> None:
        width = len(root)
        self._root = [[root[i, j] for j in range(i + 1)] for i in range(width)]

        def for_v(vector: list[Array]) -> list[Array]:
            """Λᵀ times the leading entries."""
            lower = self._root
            head = [_dot([r[i] for r in lower[i:]], vector[i:]) for i in range(width)]
            return head + vector[width:]

        columns = [for_v(list(each)) for each in zip(*rows, strict=True)]
        rows = [for_v(list(row)) for row in zip(*columns, strict=True)]
        self._pivots: list[tuple[Array, list[Array]]] = []
        """1 / R's diagonal entry, and the rest of that row of (Rᵀ, B, c)."""
        for _ in range(width):
            (diagonal, *row), *rows = rows
            inverse = rsqrt(prior + diagonal)
            row = [inverse * each for each in row]
            rows = [
                [a - row[i] * b for a, b in zip(below[1:], row, strict=True)]
                for i, below in enumerate(rows)
            ]
            self._pivots.append((inverse, row))
        self.remainder = [row[i:] for i, row in enumerate(rows)]

    @property
    def log_evidence(self) -> Array:
        return sum((0.5 * row[-1] ** 2 + xp.log(r)).sum(0) for r, row in self._pivots)

    def draw(
        self, noise: Array, outer: list[Array], prior: float = 1.0
    ) -> tuple[list[Array], Array]:
        v: list[Array] = []
        for (inverse, row), z in zip(self._pivots[::-1], [*noise][::-1], strict=True):
            known = _dot(row[:-1], v + outer) if v or outer else 0
            v.insert(0, inverse * (row[-1] + z - known))
        pairs = zip(self._pivots, v, strict=True)
        total = sum((xp.log(r) - prior / 2 * x**2).sum(0) for (r, _), x in pairs)
        return [_dot(row, v) for row in self._root], total


class _Batched:
    """Here R = ΛᵀU, with UUᵀ = M = (ΛΛᵀ)⁻¹ + H_bb, which spares each level two matrix
    products. If all levels have the same H, it factorises only once.

    U is upper triangular, so that b = U⁻ᵀ(…) is lower, like Λ. The first noise then
    always moves the first column, whatever the correlations.
    """

    def __init__(self, information: Array, canonical: Array, root: Array) -> None:
        k, lower = len(root), root.transpose(2, 3, 0, 1)
        inverse = solve_lower(lower, np.broadcast_to(np.eye(k), lower.shape))
        prior = (inverse.mT @ inverse * (1 + RIDGE * np.eye(k))).transpose(2, 3, 0, 1)
        self._inverse = inverse.transpose(2, 3, 0, 1)
        self._factor = inverse_root(information[:k, :k] + prior)
        rest = canonical[:, None]
        if len(rest) > k:
            rest = xp.concatenate([information[:, k:], rest], 1)
        self._rest = times(self._factor, rest[:k])
        """(B, c)"""
        self.remainder: Entries = []
        if len(rest) > k:
            left = rest[k:] - times(self._rest[:, :-1].swapaxes(0, 1), self._rest)
            self.remainder = [list(row)[i:] for i, row in enumerate(left)]
        own, whole = (
            (np.eye(k)[..., None, None] * each).sum(1) for each in (root, self._factor)
        )
        self._log_determinant = rest.shape[2] * xp.log(whole / own).mean(1).sum(0)

    @property
    def log_evidence(self) -> Array:
        return 0.5 * (self._rest[:, -1] ** 2).sum((0, 1)) + self._log_determinant

    def draw(
        self, noise: Array, outer: list[Array], prior: float = 1.0
    ) -> tuple[list[Array], Array]:
        right = self._rest[:, -1:] + noise[:, None]
        if outer:
            right = right - times(self._rest[:, :-1], xp.stack(outer)[:, None])
        effects = times(self._factor.swapaxes(0, 1), right)
        squares = (times(self._inverse, effects) ** 2).sum((0, 1, 2))
        total = self._log_determinant - prior / 2 * squares
        return list(xp.unstack(effects[:, 0])), total


def _dot(first: list[Array], second: list[Array]) -> Array:
    """Over as many entries as the shorter has."""
    return reduce(operator.add, map(operator.mul, first, second))
