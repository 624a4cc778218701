"""The right side of a nonlinear formula, such as `top / (1 + exp(middle - t))`."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from foliax.errors import InputError
from foliax.regression.formula._evaluate import Evaluator
from foliax.regression.formula._expression import predictors_in
from foliax.regression.formula._nonlinear import CURVE
from foliax.regression.formula._syntax import Node
from foliax.regression.terms._composite import Composite
from foliax.regression.terms._design import Design
from foliax.regression.terms._term import Site, Term


class Curve(Composite):
    functions, noun = (CURVE,), "A nonlinear formula"

    @classmethod
    def build(cls, pieces: Sequence[Node], site: Site) -> dict[Any, Term]:
        (node,) = pieces
        expression, *data = node.arguments
        term = cls(
            name=node.text,
            predictor=site.predictor,
            expression=expression.value,
            columns=tuple(_column(each, site.evaluator) for each in data),
        )
        return {node: term}


def _column(node: Node, evaluator: Evaluator) -> np.ndarray:
    """It may be infinite, as the logarithm of a control's dose is."""
    values = evaluator.bounds(node)
    if (wrong := np.isnan(values)).any():
        row = evaluator.rows[int(wrong.argmax())]
        raise InputError(f"{node.text} is not a number in row {row}.")
    return values


def linear_columns(design: Design) -> np.ndarray:
    """For a pilot fit: the mean's population columns, and if it is nonlinear, all that
    it reads."""
    if not (curves := [term for term in design.effects if isinstance(term, Curve)]):
        return design.matrix
    own = [each for each in curves[0].columns if np.isfinite(each).all()]
    others = (design.others[name].matrix for name in nonlinear_parameters(curves))
    return np.column_stack([design.matrix, *own, *others])


def nonlinear_parameters(terms: Iterable[Term]) -> list[str]:
    """The predictors that nonlinear formulas read."""
    curves = (term for term in terms if isinstance(term, Curve))
    read = (
        n for c in curves for n in predictors_in(c.expression) if n not in c.helpers
    )
    return list(dict.fromkeys(read))
