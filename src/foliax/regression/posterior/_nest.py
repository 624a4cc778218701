"""Group effects given everything before them, under the Gaussian surrogate.

A nest is a chain of factors, each level of one lying inside a level of the next. Its
precision matrix factorises level by level with no fill, innermost factor first, so the
exact conditional costs O(levels) for any covariances. Effects are b = Λv with ΛΛᵀ the
covariance, which is stable when an sd nears zero: there v is the usual non-centred
parameter, and where the data are strong b is in effect centred.
"""

import operator
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from foliax._elementary import log
from foliax.regression.posterior._densities import Entries

IN_BOUNDS: dict[str, Any] = {
    "mode": "promise_in_bounds",
    "wrap_negative_indices": False,
}


class Pivot(NamedTuple):
    """One row of the Cholesky factor, for every level and chain."""

    inverse: Array
    """One over the diagonal entry."""
    row: list[Array]
    """The entries to its right; the last is the whitened pull."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Nest:
    """The surrogate log-likelihood of a nest: pullᵀb − ½ bᵀ information b."""

    factors: tuple[int, ...] = field(metadata={"static": True})
    """Their numbers in the model, innermost first."""
    information: np.ndarray
    """(K, K, innermost levels, 1), over the K varying columns of all the factors."""
    pulls: tuple[np.ndarray, ...]
    """For each factor, (columns, levels, 1)."""
    crosses: tuple[np.ndarray, ...]
    """(columns, levels, earlier): how the pulls fall as earlier parameters move."""
    parents: tuple[np.ndarray, ...]
    """For each factor but the last, each level's level in the next."""
    rotation: np.ndarray | None
    """For a lone factor with few levels, the orthogonal mixtures of levels that stand
    in for levels: those that the surrogate makes independent."""

    def eliminate(
        self, roots: list[Entries], strength: Array, moved: Array | None
    ) -> list[list[Pivot]]:
        """Factorise, with the likelihood `strength` times as sharp as at the reference.

        `moved` is how far the earlier parameters are from the reference.
        """
        size = len(self.information)
        rows = [[strength * each for each in row] for row in self.information]
        rows = [[*row, jnp.zeros_like(row[0])] for row in rows]
        pivots = []
        for depth, factor in enumerate(self.factors):
            pull, cross = self.pulls[depth], self.crosses[depth]
            if moved is not None and cross.size:
                pull = pull - cross @ moved
            for i, each in enumerate(pull):
                rows[i][size] += strength * each
            found, rows = _eliminate(rows, roots[factor])
            pivots.append(found)
            size = len(rows)
            if size:
                count = self.pulls[depth + 1].shape[1]
                rows = jax.tree.map(partial(_total, self.parents[depth], count), rows)
        return pivots

    def place(
        self, roots: list[Entries], pivots: list[list[Pivot]], noise: list[Array]
    ) -> tuple[list[list[Array]], Array]:
        """Each factor's effects for standard normal `noise`, (columns, levels, chains).

        Also returns their log prior plus the map's log-determinant.
        """
        effects, outer, total = [], [], jnp.zeros(())
        for depth in reversed(range(len(self.factors))):
            if outer:
                outer = [gather(each, self.parents[depth]) for each in outer]
            own: list[Array] = []
            for (inverse, row), each in zip(
                pivots[depth][::-1], noise[depth][::-1], strict=True
            ):
                known = sum(a * b for a, b in zip(row[:-1], own + outer, strict=True))
                own.insert(0, inverse * (row[-1] + each - known))
                total += jnp.sum(log(inverse) - 0.5 * own[0] ** 2, axis=0)
            root = roots[self.factors[depth]]
            own = [_dot(row[: i + 1], own[: i + 1]) for i, row in enumerate(root)]
            outer = own + outer
            if self.rotation is not None:
                own = [jnp.matmul(self.rotation, each) for each in own]
            effects.insert(0, own)
        return effects, total


def log_evidence(pivots: list[list[Pivot]]) -> Array:
    """The surrogate likelihood with the effects integrated out."""
    terms = [0.5 * p.row[-1] ** 2 + jnp.log(p.inverse) for each in pivots for p in each]
    return sum((term.sum(0) for term in terms), jnp.zeros(()))


def gather(values: Array, index: Array | np.ndarray) -> Array:
    return values.at[index].get(**IN_BOUNDS)


def _total(index: np.ndarray, count: int, values: Array) -> Array:
    return jax.ops.segment_sum(values, index, count, mode="promise_in_bounds")


def _dot(first: list[Array], second: list[Array]) -> Array:
    return reduce(operator.add, (a * b for a, b in zip(first, second, strict=True)))


def _eliminate(rows: Entries, root: Entries) -> tuple[list[Pivot], Entries]:
    """Change the leading effects to v, add its prior, and integrate it out.

    `rows` is the information with the pull as a last column, and so is the remainder.
    """
    width = len(root)

    def to_unit(vector: list[Array]) -> list[Array]:
        """Λᵀ times the leading entries."""
        head = [_dot([r[i] for r in root[i:]], vector[i:width]) for i in range(width)]
        return head + vector[width:]

    columns = [to_unit(list(column)) for column in zip(*rows, strict=True)]
    rows = [to_unit(list(row)) for row in zip(*columns, strict=True)]
    pivots = []
    for _ in range(width):
        (diagonal, *row), *rows = rows
        inverse = jax.lax.rsqrt(1 + diagonal)
        row = [inverse * each for each in row]
        rows = [
            [a - row[i] * b for a, b in zip(below[1:], row, strict=True)]
            for i, below in enumerate(rows)
        ]
        pivots.append(Pivot(inverse, row))
    return pivots, rows
