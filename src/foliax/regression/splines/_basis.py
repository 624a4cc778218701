"""Natural cubic splines whose squared coefficients add up to their roughness, ∫f″²."""

import numpy as np

from foliax.errors import InputError
from foliax.regression.data._limits import check_size
from foliax.regression.data._values import State
from foliax.regression.formula._bases import straight_beyond


def learn_spline(x: np.ndarray, knots: np.ndarray) -> State:
    """Columns that are orthogonal over `x`, to each other and to a line.

    The `knots` are on the scale where `x` runs from 0 to 1.
    """
    state: State = {"start": float(x.min()), "width": float(np.ptp(x))}
    curvature, unit = curvatures(knots), _unit(state, x)
    basis, straight = integrate_twice(knots, curvature, unit), line_columns(unit)
    line = np.linalg.lstsq(straight, basis)[0]
    basis -= straight @ line
    # A rotation keeps the penalty, and this one makes the columns orthogonal.
    powers, rotation = np.linalg.eigh(basis.T @ basis / len(x))
    rotation = rotation[:, ::-1] / np.sqrt(powers.sum())
    return state | {
        "knots": knots.tolist(),
        "curvature": (curvature @ rotation).tolist(),
        "line": (line @ rotation).tolist(),
    }


def spline_columns(state: State, x: np.ndarray) -> np.ndarray:
    """The columns of `learn_spline`, at any values."""
    x = _unit(state, x)
    basis = integrate_twice(np.array(state["knots"]), np.array(state["curvature"]), x)
    basis -= line_columns(x) @ np.array(state["line"])
    return basis


def curvatures(knots: np.ndarray) -> np.ndarray:
    """(knots, columns): the values at the knots of orthonormal second derivatives.

    The second derivative of a natural spline is piecewise linear and zero at the ends.
    With values c at the inner knots its squared integral is c' B c, for a tridiagonal
    B = L L', so the columns of L'⁻¹ serve. B stays well scaled however uneven the
    knots are, which the usual penalty on B-spline coefficients does not.
    """
    gaps = np.diff(knots)
    if not gaps.all():
        raise InputError("The values are too unevenly spread. Try their logarithm.")
    gram = np.diag((gaps[:-1] + gaps[1:]) / 3) + np.diag(gaps[1:-1] / 6, -1)
    return np.pad(np.linalg.inv(np.linalg.cholesky(gram)).T, ((1, 1), (0, 0)))


def integrate_twice(
    knots: np.ndarray, curvature: np.ndarray, x: np.ndarray
) -> np.ndarray:
    """At `x`, the splines whose second derivatives at the knots are `curvature`."""
    from scipy.interpolate import BSpline

    check_size(len(x), len(knots) - 2, "a smooth")
    second = BSpline([knots[0], *knots, knots[-1]], curvature, 1)
    return straight_beyond(second.antiderivative(2), x, knots[0], knots[-1])


def line_columns(x: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(x)), x])


def _unit(state: State, x: np.ndarray) -> np.ndarray:
    return (x - state["start"]) / state["width"]
