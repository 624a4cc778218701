"""`s(x)`: a natural cubic spline, penalised by its integrated squared curvature."""

from typing import Any

import numpy as np

from foliax.errors import InputError
from foliax.regression import _pool as pool
from foliax.regression.design._calls import bind
from foliax.regression.design._design import Smooth
from foliax.regression.design._evaluate import Evaluator
from foliax.regression.design._knots import MIN_KNOTS, Axis
from foliax.regression.design._limits import MAX_KNOTS
from foliax.regression.design._splines import learn_spline, spline_columns
from foliax.regression.design._syntax import Node


def smooth_arguments(node: Node) -> tuple[Node, Node | None]:
    """The variable, and the number of knots if it is given."""
    given = bind(node, lambda x, k=None: None).arguments
    if "k" in given and any(given["k"].columns()):
        raise InputError(
            f"In {node.text}: a smooth takes one variable. Write s(a) + s(b), and give "
            "the number of knots as in k=10."
        )
    return given["x"], given.get("k")


def build_smooth(node: Node, evaluator: Evaluator) -> Smooth:
    """With no `k` it starts with `MIN_KNOTS`, to which `enlarge_smooths` may add."""
    variable, k = smooth_arguments(node)
    state = evaluator.state(node.text)
    try:
        x = evaluator.floats(variable)
        if not state:
            knots = _quantile_knots(pool.unique(x), k and evaluator.value(k))
            state.update(learn_spline(pool.joined(x), knots))
        return Smooth(node.text, spline_columns(state, x))
    except InputError as error:
        raise error.prefixed(f"In {node.text}: ") from None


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
