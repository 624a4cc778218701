"""`s(x)`: a natural cubic spline, penalised by its integrated squared curvature."""

from typing import Any

import numpy as np

from foliax.errors import InputError
from foliax.regression import _pool as pool
from foliax.regression.design._bases import State, straight_beyond
from foliax.regression.design._design import Smooth
from foliax.regression.design._evaluate import Evaluator, bind
from foliax.regression.design._limits import MAX_KNOTS, check_size
from foliax.regression.design._syntax import Node

_KNOTS = 10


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
    variable, k = smooth_arguments(node)
    state = evaluator.state(node.text)
    try:
        x = evaluator.floats(variable)
        if not state:
            _learn(state, pool.joined(x), k and evaluator.value(k))
        return Smooth(node.text, _basis(state, x))
    except InputError as error:
        raise InputError(f"In {node.text}: {error}") from None


def _learn(state: State, x: np.ndarray, k: Any) -> None:
    """Choose columns whose second derivatives are orthonormal.

    The second derivative of a natural spline is piecewise linear and zero at the ends.
    With values c at the inner knots its squared integral is c' B c, for a tridiagonal
    B = L L', so the columns of L'⁻¹ serve. B stays well scaled however uneven the
    knots are, which the usual penalty on B-spline coefficients does not.
    """
    distinct = np.unique(x)
    if k is None:
        k = max(3, min(_KNOTS, len(distinct)))
    if type(k) is not int or not 3 <= k <= MAX_KNOTS:
        raise InputError(f"k must be a whole number from 3 to {MAX_KNOTS}.")
    if k > len(distinct):
        raise InputError(
            f"{k} knots need as many distinct values, and there are {len(distinct)}."
        )
    state.update(start=float(distinct[0]), width=float(np.ptp(distinct)))
    knots = np.quantile(_unit(state, distinct), np.linspace(0, 1, k))
    gaps = np.diff(knots)
    if not gaps.all():
        raise InputError("The values are too unevenly spread. Try their logarithm.")
    gram = np.diag((gaps[:-1] + gaps[1:]) / 3) + np.diag(gaps[1:-1] / 6, -1)
    curvature = np.pad(np.linalg.inv(np.linalg.cholesky(gram)).T, ((1, 1), (0, 0)))
    state.update(knots=knots.tolist(), curvature=curvature, line=np.zeros((2, k - 2)))

    basis, straight = _basis(state, x), _straight(_unit(state, x))
    line = np.linalg.lstsq(straight, basis)[0]
    basis -= straight @ line
    # A rotation keeps the penalty, and this one makes the columns orthogonal.
    powers, rotation = np.linalg.eigh(basis.T @ basis / len(x))
    rotation = rotation[:, ::-1] / np.sqrt(powers.sum())
    state.update(
        curvature=(curvature @ rotation).tolist(), line=(line @ rotation).tolist()
    )


def _unit(state: State, x: np.ndarray) -> np.ndarray:
    return (x - state["start"]) / state["width"]


def _straight(x: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(x)), x])


def _basis(state: State, x: np.ndarray) -> np.ndarray:
    from scipy.interpolate import BSpline

    x, knots = _unit(state, x), state["knots"]
    check_size(len(x), len(knots) - 2, "a smooth")
    curvature = BSpline([knots[0], *knots, knots[-1]], np.array(state["curvature"]), 1)
    basis = straight_beyond(curvature.antiderivative(2), x, knots[0], knots[-1])
    basis -= _straight(x) @ np.array(state["line"])
    return basis
