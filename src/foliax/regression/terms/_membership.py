"""`(1 | mm(first, second, weights=[w1, w2]))`: rows that belong to several levels.

The columns hold levels of one factor. Row i gets Σₘ wᵢₘ b[levelᵢₘ], with weights that
are equal by default, and scaled to add up to 1 unless `scale=False`, as in brms.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from foliax.errors import InputError, unknown
from foliax.regression.blocks import Loadings
from foliax.regression.data._levels import in_order, match, plain, whole_as_int
from foliax.regression.data._texts import check_spellings
from foliax.regression.data._values import Factor
from foliax.regression.formula._algebra import Grouping
from foliax.regression.formula._syntax import Node
from foliax.regression.terms._context import Context
from foliax.regression.terms._group import Group
from foliax.regression.terms._group_coding import Levels
from foliax.regression.terms._term import ModelTerm, Piece, Site


@dataclass(frozen=True, kw_only=True)
class Membership(Group):
    """Its `index` is (members, rows)."""

    weights: tuple[np.ndarray, ...] = ()

    functions = ("mm",)

    @classmethod
    def claims(cls, piece: Piece) -> bool:
        factor = piece.factor if isinstance(piece, Grouping) else ()
        return len(factor) == 1 and factor[0].calls("mm")

    @classmethod
    def uses(cls, piece: Grouping) -> Iterator[tuple[Node, str, bool]]:
        members, weights, _ = _arguments(piece)
        numbers = (*(node for each in piece.terms for node in each), *weights)
        yield from ((node, "number", False) for node in numbers)
        yield from ((node, "group", True) for node in members)

    @classmethod
    def _levels(cls, piece: Grouping, site: Site) -> Levels:
        members, evaluator = _arguments(piece)[0], site.evaluator
        name = f"mm({', '.join(n.text for n in members)})"
        factors, state = [*map(evaluator.factor, members)], evaluator.state(name)
        levels = list(state.get("levels", ()))
        for factor in factors:
            own = [plain(whole_as_int(level)) for level in factor.levels]
            levels += [
                a for a, at in zip(own, match(own, levels), strict=True) if at < 0
            ]
        levels = levels if state else state.setdefault("levels", in_order(levels))
        found = [match(each.levels, levels)[each.codes] for each in factors]
        if not all(each.declared for each in factors):
            rows = evaluator.rows.append([evaluator.rows] * (len(found) - 1))
            check_spellings(
                Factor(name, rows, np.concatenate(found), levels), str.casefold
            )
        return name, tuple(map(str, levels)), np.array(found, np.int32)

    def _with_option(self, piece: Grouping, site: Site) -> Self:
        members, given, scale = _arguments(piece)
        weights = np.array(
            [*map(site.evaluator.floats, given)] or np.ones(self.index.shape)
        )
        if scale:
            if (wrong := (weights < 0).any(0) | ~weights.any(0)).any():
                raise InputError(
                    f"In {piece.factor[0].text}: the weights in row "
                    f"{site.evaluator.rows[int(wrong.argmax())]} are negative or all "
                    "0, so they cannot be scaled to add up to 1. Correct them, or "
                    "write scale=False."
                )
            weights /= weights.sum(0)
        columns = frozenset(name for node in members for name in node.columns())
        return replace(self, weights=tuple(weights), grouped_by=columns)

    def counts(self, groups: Collection[str]) -> bool:
        return not self.grouped_by.isdisjoint(groups)

    def specify(self, contexts: Mapping[str, Context]) -> ModelTerm:
        term: Any = super().specify(contexts)
        return replace(term, checks=partial(term.checks, moves=None))

    @property
    def _loads(self) -> list[np.ndarray]:
        same, weights = self.index[:, None] == self.index, np.array(self.weights)
        return [np.einsum("ar,br,abr->r", weights, weights, same)]

    def _loadings(self, matrices: Sequence[np.ndarray]) -> dict[str, Loadings]:
        return {
            name: Loadings(
                tuple(
                    replace(each, index=index, values=each.values * weight[:, None])
                    for each in own.indexed
                    for index, weight in zip(self.index, self.weights, strict=True)
                )
            )
            for name, own in super()._loadings(matrices).items()
        }


def _arguments(piece: Grouping) -> tuple[tuple[Node, ...], tuple[Node, ...], bool]:
    """The members, their weights if any are given, and whether to scale those."""
    (node,) = piece.factor
    options, known = dict(node.keywords), ("weights", "scale")
    for name in options.keys() - known:
        raise unknown("argument of mm():", name, known, "argument")
    weights = options.get("weights")
    scale = options["scale"].value if "scale" in options else True
    listed = weights is None or (
        weights.calls("c", "cbind") and len(weights.arguments) == len(node.arguments)
    )
    if len(node.arguments) < 2 or not listed or not isinstance(scale, bool):
        raise InputError(
            f"In {node.text}: mm() takes two columns or more, and a weight for each, "
            "as in mm(a, b, weights=[wa, wb], scale=True)."
        )
    return node.arguments, weights.arguments if weights else (), scale
