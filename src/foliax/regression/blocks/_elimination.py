"""Integrating each level's effects out of a quadratic, for all levels and chains.

A level has the log-likelihood hᵀx − ½ xᵀHx in x = (b, o): its own K effects, and those
of the levels that it lies in. Effects are b = Λv, with v ~ N(0, I / p), which is stable
when an sd nears zero: there v is the usual non-centred parameter, and where the data
are strong b is in effect centred. With RRᵀ = pI + ΛᵀH_bbΛ and (B, c) = R⁻¹Λᵀ(H_bo,
h_b),

    v = R⁻ᵀ(c − Bo + z) for standard normal z,

and o is left with the information H_oo − BᵀB and the canonical mean h_o − Bᵀc.
"""

import operator
from collections.abc import Sequence
from functools import reduce

import numpy as np

from foliax._arrays import Array, cholesky, rsqrt, solve_lower, xp
from foliax._elementary import log

MAX_UNROLLED = 4
"""Entry by entry, XLA vectorises over levels and chains, but the code grows as the cube
of the columns. Larger matrices go to LAPACK."""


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
    if size > MAX_UNROLLED and not inner and len(root) == size:
        return _Batched(multiplier * information, multiplier * canonical, root, prior)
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
    if size <= MAX_UNROLLED:
        return _Unrolled(rows, root, prior)
    whole = xp.stack(xp.broadcast_arrays(*(each for row in rows for each in row)))
    whole = whole.reshape(size, -1, *whole.shape[1:])
    return _Batched(whole[:, :-1], whole[:, -1], root, prior)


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
        total = sum((log(r) - prior / 2 * x**2).sum(0) for (r, _), x in pairs)
        return [_dot(row, v) for row in self._root], total


class _Batched:
    def __init__(
        self, information: Array, canonical: Array, root: Array, prior: Array
    ) -> None:
        k, shape = len(root), np.broadcast_shapes(canonical.shape[1:], root.shape[2:])
        whole = [
            xp.broadcast_to(each, (*each.shape[:2], *shape))
            for each in (information, canonical[:, None])
        ]
        self._whole = xp.concatenate(whole, 1).transpose(2, 3, 0, 1)
        self._root = root.transpose(2, 3, 0, 1)
        rows = self._root.mT @ self._whole[..., :k, :]
        own = xp.asarray(prior)[..., None, None] * np.eye(k)
        self._lower = cholesky(rows[..., :k] @ self._root + own)
        self._rest = solve_lower(self._lower, rows[..., k:])
        diagonal = xp.diagonal(self._lower, axis1=2, axis2=3)
        self._log_determinant = -xp.log(diagonal).sum((0, 2))

    @property
    def remainder(self) -> Entries:
        k = self._lower.shape[-1]
        left = self._whole[..., k:, k:] - self._rest[..., :-1].mT @ self._rest
        return [list(row[i:]) for i, row in enumerate(left.transpose(2, 3, 0, 1))]

    @property
    def log_evidence(self) -> Array:
        return 0.5 * (self._rest[..., -1] ** 2).sum((0, 2)) + self._log_determinant

    def draw(
        self, noise: Array, outer: list[Array], prior: float = 1.0
    ) -> tuple[list[Array], Array]:
        right = self._rest[..., -1] + noise.transpose(1, 2, 0)
        if outer:
            right = right - (self._rest[..., :-1] * xp.stack(outer, 2)[:, :, None]).sum(
                3
            )
        v = solve_lower(self._lower, right[..., None], transposed=True)
        effects = (self._root * v.mT).sum(3).transpose(2, 0, 1)
        return list(effects), self._log_determinant - prior / 2 * (v**2).sum((0, 2, 3))


def _dot(first: list[Array], second: list[Array]) -> Array:
    """Over as many entries as the shorter has."""
    return reduce(operator.add, map(operator.mul, first, second))
