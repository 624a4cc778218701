"""`s(x, g, bs="fs")`: a curve for each level of g, all shrunk towards zero together.

A level's intercept, slope and wiggle are group effects, with one sd for each of the
three. So nothing is left free, and a new level has a curve from the same distribution.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from foliax.errors import InputError
from foliax.regression.blocks import Curves, Indexed, Loadings
from foliax.regression.data import AllReduce
from foliax.regression.data._texts import check_spellings
from foliax.regression.data._values import State
from foliax.regression.formula._algebra import Product
from foliax.regression.formula._calls import bind
from foliax.regression.formula._evaluate import Evaluator
from foliax.regression.formula._syntax import Node
from foliax.regression.splines._binned import Binned
from foliax.regression.splines._tensor import margin_columns
from foliax.regression.terms._basis import Shares, cholesky_work
from foliax.regression.terms._context import Context
from foliax.regression.terms._hyperpriors import Independent
from foliax.regression.terms._smooth import Smooth, basis_of
from foliax.regression.terms._term import (
    Draws,
    Lookup,
    ModelTerm,
    Piece,
    Site,
    known_or_new,
)

PILOTS = 7
"""So many levels with most rows show the size, by the median of what they need."""
MAX_CHOSEN = 56
"""Of the knots, since the rows gather each column's effects on their own."""


@dataclass(frozen=True, kw_only=True)
class FactorSmooth(Smooth):
    group: Any = None
    levels: Sequence[str] = ()
    """The training levels, followed by any new ones."""
    index: Any = None

    @classmethod
    def claims(cls, piece: Piece) -> bool:
        return super().claims(piece) and basis_of(piece) == "fs"  # pyright: ignore[reportArgumentType]

    @classmethod
    def arguments(cls, node: Node) -> tuple[tuple[Node, ...], dict[str, Node]]:
        given = bind(node, lambda x, g, *, k=None, bs=None, period=None: None).arguments
        return (given.pop("x"), given.pop("g")), given

    @classmethod
    def uses(cls, piece: Node) -> Iterator[tuple[Node, str, bool]]:
        x, g = cls.arguments(piece)[0]
        yield from ((x, "number", False), (g, "label", True))

    @classmethod
    def _read(
        cls, name: str, variables: tuple[Node, ...], given: dict[str, Node], site: Site
    ) -> Self:
        term = super()._read(name, variables[:1], given, site)
        factor = site.evaluator.factor(variables[1])
        if site.evaluator.training and not factor.declared:
            check_spellings(factor)
        if site.evaluator.training and len(factor.levels) < 2:
            raise InputError(f"{factor.name!r} has one level. Write a plain smooth.")
        return replace(
            term,
            group=variables[1],
            levels=factor.labels,
            index=factor.codes.astype(np.int32),
        )

    def learn(self, x: np.ndarray) -> State:
        return super().learn(x) | {"mean": float(x.mean()), "sd": float(x.std())}

    def columns(self) -> np.ndarray:
        return margin_columns(self.state, self.x[:, 0])

    def pilots(self, across: AllReduce, limit: int, search: bool) -> list[Binned]:
        counts = across.total(np.bincount(self.index, minlength=len(self.levels)))
        found = []
        for level in np.argsort(-counts, kind="stable")[:PILOTS]:
            (pilot,) = super().pilots(across, min(limit, MAX_CHOSEN), search)
            pilot.by = 1.0 * (self.index == level)
            found.append(pilot)
        return found

    def resized(self, pilots: Sequence[Any], evaluator: Evaluator) -> State:
        middle = sorted(pilots, key=lambda each: each.needed)[len(pilots) // 2]
        return super().resized([middle], evaluator)

    @property
    def loadings(self) -> Mapping[str, Loadings]:  # pyright: ignore[reportIncompatibleVariableOverride]
        return {self.predictor: Loadings((Indexed(self.index, self.matrix),))}

    @property
    def factors(self) -> tuple[Node, ...]:
        return (self.group,)

    @property
    def free(self) -> Sequence[Product]:
        return []

    @property
    def shares(self) -> tuple[Sequence[str], np.ndarray]:
        labels = ["intercept", *["slope"] * ("period" not in self.state), "curve"]
        columns = np.arange(self.matrix.shape[1]).clip(0, len(labels) - 1)
        return labels, np.eye(len(labels))[columns]

    def specify(self, contexts: Mapping[str, Context]) -> ModelTerm:
        (labels, shares), count = self.shares, len(self.levels)
        sds, priors, described = self._sds(
            contexts[self.predictor], {"penalty": labels}
        )
        work = count * cholesky_work(len(shares))
        return self._model_term(
            [sds],
            priors,
            prior=Shares(Independent.of(priors.values()), shares),
            hyperparameters=tuple(
                e._replace(column=i) for i, e in enumerate(described)
            ),
            effects=(Curves(len(shares), count, count=count, factor_work=work),),
        )

    def effects(self, draws: Draws) -> Lookup:
        sds = (self.shares[1] @ draws.values(f"{self.variable}_sigma"))[None]

        def new(levels: np.ndarray) -> np.ndarray:
            streams = (draws.random(self.variable, self.levels[int(i)]) for i in levels)
            noise = [each.standard_normal(sds.shape[1:]) for each in streams]
            return sds * np.reshape(noise, (len(levels), *sds.shape[1:]))

        return known_or_new(*draws.by_level(self.variable), new)

    @property
    def _by_axis(self) -> dict[str, Any]:
        return {"by": self.levels}

    @property
    def _basis(self) -> Any:
        return None
