"""A family's predictors as functions of linear ones."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from foliax._arrays import Array, custom_jvp, xp
from foliax.regression.formula._expression import (
    Expression,
    Slopes,
    evaluate,
    predictors_in,
)


class Composition(NamedTuple):
    """A likelihood's linear predictors are the family's, and then further ones. In
    turn, each step adds an expression in them and in some columns to one of them.

    Predictors are known by their places, so models of one shape share compiled code.
    """

    steps: tuple[tuple[int, Expression], ...]
    sources: tuple[int, ...]
    """For each, the one whose coefficients its matrix multiplies: mostly itself."""

    @property
    def ties(self) -> list[set[int]]:
        """The predictors that each step joins."""
        every = ((place, *predictors_in(added)) for place, added in self.steps)
        return [{self.sources[place] for place in each} for each in every]

    @property
    def work(self) -> float:
        """Roughly the nanoseconds of a row: two for each operation and operand."""
        return 2.0 * sum(isinstance(a, str) for a in jax.tree.leaves(self.steps))

    def apply(self, etas: Sequence[Array], columns: Sequence[Array]) -> list[Array]:
        return _apply(self, list(etas), list(columns))

    @np.errstate(all="ignore")
    def linearise(
        self, etas: Sequence[Array], columns: Sequence[Array], slopes: bool = True
    ) -> tuple[list[Array], list[Slopes]]:
        """All the predictors, and the derivatives of each in the linear ones."""
        etas, found = list(etas), [{place: 1.0} for place in range(len(etas))]
        for place, added in self.steps:
            value, own = evaluate(added, etas, columns, found if slopes else None)
            etas[place] = etas[place] + value
            found[place] |= {k: found[place].get(k, 0) + v for k, v in own.items()}
        return etas, found


@partial(custom_jvp, nondiff_argnums=(0,))
def _apply(composition: Composition, etas: list[Array], columns: list[Array]) -> Any:
    return composition.linearise(etas, columns, slopes=False)[0]


@_apply.defjvp
def _(composition: Composition, given: Any, changes: Any) -> Any:
    """JAX's own derivatives would be NaN where those of `evaluate` count as 0."""
    etas, slopes = composition.linearise(*given)
    moved = (sum(v * changes[0][k] for k, v in own.items()) for own in slopes)
    return etas, list(map(xp.broadcast_to, moved, map(xp.shape, etas)))
