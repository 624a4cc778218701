"""Cubic splines whose squared coefficients add up to their roughness, ∫f″².

They are natural, and so straight beyond their knots, or else cyclic.
"""

from typing import Any

import numpy as np

from foliax.errors import InputError
from foliax.regression.data._limits import check_size
from foliax.regression.data._values import State
from foliax.regression.formula._bases import straight_beyond


def measure(x: np.ndarray, period: float | None = None) -> State:
    """The scale on which `x`, or one period of it, runs from 0 to 1."""
    if period is not None:
        return {"start": float(x.min()), "period": period}
    return {"start": float(x.min()), "width": float(np.ptp(x))}


def on_unit(state: State, x: np.ndarray) -> np.ndarray:
    if "period" in state:  # Rounding keeps equal phases equal.
        return ((x - state["start"]) / state["period"] % 1).round(9) % 1
    return (x - state["start"]) / state["width"]


def learn_spline(
    x: np.ndarray, knots: np.ndarray, period: float | None = None
) -> State:
    """Columns that are orthogonal over `x`, to each other and to a line, or if there is
    a `period` to a constant. The `knots` are on the scale of `measure`."""
    state = measure(x, period) | {"knots": knots.tolist()}
    unit = on_unit(state, x)
    if period is not None:
        values = _cyclic_values(knots)
        basis = _cyclic(knots, values)(unit)
        rotation = principal_axes(basis - (mean := basis.mean(0)))
        return state | {"values": ((values - mean) @ rotation).tolist()}
    curvature = curvatures(knots)
    basis, straight = integrate_twice(knots, curvature, unit), line_columns(unit)
    line = np.linalg.lstsq(straight, basis)[0]
    basis -= straight @ line
    rotation = principal_axes(basis)
    return state | {
        "curvature": (curvature @ rotation).tolist(),
        "line": (line @ rotation).tolist(),
    }


def spline_columns(state: State, x: np.ndarray) -> np.ndarray:
    """The columns of `learn_spline`, at any values."""
    x, knots = on_unit(state, x), np.array(state["knots"])
    if "period" in state:
        check_size(len(x), len(knots) - 2, "a smooth")
        return _cyclic(knots, np.array(state["values"]))(x)
    basis = integrate_twice(knots, np.array(state["curvature"]), x)
    basis -= line_columns(x) @ np.array(state["line"])
    return basis


def principal_axes(basis: np.ndarray) -> np.ndarray:
    """A rotation, which keeps the penalty, to orthogonal columns with the largest
    first. It is scaled so that a row's sum of squares is 1 on average."""
    powers, rotation = np.linalg.eigh(basis.T @ basis / len(basis))
    return rotation[:, ::-1] / np.sqrt(powers.sum())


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


def _cyclic(knots: np.ndarray, values: np.ndarray) -> Any:
    from scipy.interpolate import CubicSpline

    return CubicSpline(knots, values, bc_type="periodic")


def _cyclic_values(knots: np.ndarray) -> np.ndarray:
    """(knots, columns): those of cyclic splines with orthonormal second derivatives,
    whose squared integral two Gauss-Legendre nodes in each gap give exactly."""
    values, gaps = np.eye(len(knots))[:, 1:-1], np.diff(knots)
    nodes = knots[:-1] + np.outer([-(12**-0.5) + 0.5, 12**-0.5 + 0.5], gaps)
    second = _cyclic(knots, values)(nodes, 2) * np.sqrt(gaps / 2)[:, None]
    return values @ np.linalg.inv(np.linalg.qr(np.vstack(second), "r"))
