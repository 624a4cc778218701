"""`s(x)`: a natural cubic spline, penalised by its integrated squared curvature."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foliax.errors import InputError, prefixed
from foliax.regression.blocks import Dense, Loadings, Penalty
from foliax.regression.data._limits import MAX_KNOTS
from foliax.regression.formula._algebra import Product
from foliax.regression.formula._calls import bind
from foliax.regression.formula._evaluate import Evaluator
from foliax.regression.formula._syntax import Node
from foliax.regression.splines._basis import learn_spline, spline_columns
from foliax.regression.splines._knots import MIN_KNOTS, Axis
from foliax.regression.splines._pilot import OtherTerms, PilotSmooth
from foliax.regression.splines._sizing import fit_pilots, needed_knots
from foliax.regression.terms._context import Context
from foliax.regression.terms._design import Design, Predictor
from foliax.regression.terms._field import Field, Penalised
from foliax.regression.terms._term import ModelTerm, Site, Term

MAX_CHOSEN_VALUES = 10**8
"""Unless `k` asks for more, a smooth's columns take at most 800 MB."""


@dataclass(frozen=True, kw_only=True)
class Smooth(Penalised):
    """The wiggly part. Its straight part is among the population terms."""

    x: Node
    k: Node | None
    matrix: np.ndarray
    """Rows × columns, under which the roughness penalty is the sum of the squared
    coefficients. On the training rows the columns are orthogonal to 1 and x, and a
    row's sum of squares is 1 on average."""

    section, functions, noun = "smooths", ("s",), "A smooth"

    @classmethod
    def prepare(cls, pieces: Sequence[Node], inputs: Mapping[str, Any]) -> None:
        for node in pieces:
            if any(k == "bs" and each.value == "re" for k, each in node.keywords):
                raise InputError(
                    f"{node.text} is not supported. Write a group term, as in (1 | g)."
                )

    @classmethod
    def build(cls, pieces: Sequence[Node], site: Site) -> dict[Any, Term]:
        """With no `k` it starts with `MIN_KNOTS`, to which `revise` may add."""
        found, evaluator = {}, site.evaluator
        for node in pieces:
            given = bind(node, lambda x, k=None: None).arguments
            state, k = evaluator.state(node.text), given.get("k")
            with prefixed(f"In {node.text}: "):
                if k and any(k.columns()):
                    raise InputError(
                        "a smooth takes one variable. Write s(a) + s(b), and give the "
                        "number of knots as in k=10."
                    )
                x, across = evaluator.floats(given["x"]), evaluator.across
                if not state:
                    knots = _quantile_knots(across.unique(x), k and evaluator.value(k))
                    state.update(learn_spline(across.joined(x), knots))
                matrix = spline_columns(state, x)
            own = {"x": given["x"], "k": k, "matrix": matrix}
            found[node] = cls(name=node.text, predictor=site.predictor, **own)
        return found

    @classmethod
    def revise(cls, design: Design, evaluator: Evaluator, ordered: bool) -> Design:
        """Give each smooth that has no `k` as many knots as a pilot fit calls for.

        Beside a series in the same variable, a smooth is only the slow trend, and keeps
        the fewest. A smooth that is in several formulas has one set of knots.
        """
        across, predictors = evaluator.across, design.predictors
        own = {
            name: [each for each in predictor.effects if isinstance(each, cls)]
            for name, predictor in predictors.items()
        }
        free = {
            each.name
            for name, p in predictors.items()
            for each in own[name]
            if each.k is None
            and each.x
            not in [f.argument(f.node) for f in p.effects if isinstance(f, Field)]
        }
        if not free:
            return design
        limit = MAX_CHOSEN_VALUES // int(across.total(len(design.rows)))
        limit, pilots = int(np.clip(limit, MIN_KNOTS, MAX_KNOTS)), {}
        every = [each for smooths in own.values() for each in smooths]
        for each in every:
            x, state = evaluator.floats(each.x), evaluator.state(each.name)
            knots = None if each.name in free else np.array(state["knots"])
            unit = (x - state["start"]) / state["width"]
            pilots[each.name] = PilotSmooth(unit, Axis(across.unique(x)), knots, limit)
        given = {
            name: (_other_terms(name, p), [pilots[each.name] for each in own[name]])
            for name, p in predictors.items()
        }
        fit_pilots(given, design.response, design.weights, ordered, across)

        for each in every:
            pilot, x = pilots[each.name], evaluator.floats(each.x)
            if (knots := needed_knots(pilot)) is None:
                continue
            if pilot.needed[0] >= limit and len(pilot.axis.values) > limit:
                evaluator.notes.append(
                    f"{each.name} has the most knots that it gets by default, {limit}, "
                    "and the curve may have finer detail than they can follow."
                )
            state = evaluator.state(each.name)
            state.update(learn_spline(across.joined(x), knots))
            revised = replace(each, matrix=spline_columns(state, x))
            design = design.replacing([each], revised)
        return design

    @property
    def loadings(self) -> Mapping[str, Loadings]:
        return {self.predictor: Loadings(dense=(Dense(self.matrix),))}

    @property
    def unpenalised(self) -> Mapping[Product, Any]:
        return {(self.x,): None}

    def specify(self, contexts: Mapping[str, Context]) -> ModelTerm:
        context, size = contexts[self.predictor], self.matrix.shape[1]
        return self._specified(context, range(size), Penalty.identity(size))


def _quantile_knots(distinct: np.ndarray, k: Any) -> np.ndarray:
    if k is None:
        k = max(3, min(MIN_KNOTS, len(distinct)))
    if type(k) is not int or not 3 <= k <= MAX_KNOTS:
        raise InputError(f"k must be a whole number from 3 to {MAX_KNOTS}.")
    if k > len(distinct):
        raise InputError(
            f"{k} knots need as many distinct values, and there are {len(distinct)}."
        )
    return Axis(distinct).knots(k)


def _other_terms(name: str, predictor: Predictor) -> OtherTerms:
    varying = [
        (loading.index, len(term.levels), column)  # pyright: ignore[reportAttributeAccessIssue]
        for term in predictor.effects
        for loading in term.loadings[name].indexed
        for column in loading.values.T
    ]
    return OtherTerms(predictor.matrix, predictor.offset, varying)
