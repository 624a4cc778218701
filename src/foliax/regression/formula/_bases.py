"""Polynomial and spline bases. Each learns its constants once, into `state`."""

from typing import Any

import numpy as np

from foliax.errors import InputError
from foliax.regression.data._limits import check_size
from foliax.regression.data._values import State


def _whole(name: str, value: Any, least: int) -> int:
    if type(value) is not int or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}.")
    return value


def poly(state: State, x: np.ndarray, degree: int = 1, raw: bool = False) -> np.ndarray:
    """Powers of x, or polynomials that are orthonormal over the training rows.

    They follow the recurrence b[k] q[k+1] = (x - a[k]) q[k] - b[k-1] q[k-1].
    """
    check_size(len(x), _whole("degree", degree, 1), "poly()")
    if raw:
        return x[:, None] ** np.arange(1, degree + 1)
    learning = not state
    if learning:
        if degree >= (distinct := len(np.unique(x))):
            raise InputError(
                f"degree must be less than the number of distinct values, {distinct}."
            )
        state.update(mean=float(x.mean()), constant=len(x) ** -0.5, shifts=[], norms=[])
    x = x - state["mean"]
    basis = np.empty((len(x), degree), order="F")
    previous, current = 0.0, np.full(len(x), state["constant"])
    for k in range(degree):
        if learning:
            state["shifts"].append(float(x @ current**2))
        following = (x - state["shifts"][k]) * current - previous
        if learning:
            state["norms"].append(float(np.linalg.norm(following)))
        previous = state["norms"][k] * current
        current = basis[:, k] = following / state["norms"][k]
    return basis


def bs(
    state: State,
    x: np.ndarray,
    df: int | None = None,
    knots: list[float] | None = None,
    degree: int = 3,
    intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> np.ndarray:
    """B-splines, with inner knots at equally spaced quantiles unless they are given."""
    from scipy.interpolate import BSpline

    if not state:
        fewest = _whole("degree", degree, 0) + bool(intercept)
        inner, ends = _knots(x, df, knots, fewest, lower_bound, upper_bound)
        state["knots"] = sorted(inner + ends * (degree + 1))
    count = len(state["knots"]) - degree - 1
    return BSpline(state["knots"], np.eye(count)[:, int(not intercept) :], degree)(x)


def ns(
    state: State,
    x: np.ndarray,
    df: int | None = None,
    knots: list[float] | None = None,
    intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> np.ndarray:
    """Natural cubic splines: no curvature at the bounds, and straight beyond them."""
    from scipy.interpolate import BSpline

    if not state:
        fewest = 1 + bool(intercept)
        inner, ends = _knots(x, df, knots, fewest, lower_bound, upper_bound)
        state["knots"] = sorted(inner + ends * 4)
    every = state["knots"]
    ends = [every[0], every[-1]]
    cubics = np.eye(len(every) - 4)[:, int(not intercept) :]
    curvature = BSpline(every, cubics, 3)(ends, nu=2)
    straight = np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]
    return straight_beyond(BSpline(every, cubics @ straight, 3), x, *ends)


def straight_beyond(spline: Any, x: np.ndarray, low: float, high: float) -> np.ndarray:
    """A spline's columns at x, continued along their tangents outside the range."""
    inside = np.clip(x, low, high)
    basis = spline(inside)
    outside = x != inside
    basis[outside] += (x - inside)[outside, None] * spline(inside[outside], nu=1)
    return basis


def _knots(
    x: np.ndarray, df: Any, knots: Any, fewest: int, lower: Any, upper: Any
) -> tuple[list[float], list[float]]:
    """The inner knots and the bounds. With no knots there are `fewest` columns."""
    if df is None and knots is None:
        raise InputError("Give df or knots, as in df=5.")
    if knots is not None:
        knots = knots if isinstance(knots, list) else [knots]
    given = [*(knots or []), *(end for end in (lower, upper) if end is not None)]
    if not all(isinstance(value, int | float) for value in given):
        raise InputError("Knots and bounds must be numbers, as in knots=[1, 2.5].")
    if df is None:
        df = fewest + len(knots or [])
    check_size(len(x), _whole("df", df, max(fewest, 1)), "a spline")
    lower = float(x.min() if lower is None else lower)
    upper = float(x.max() if upper is None else upper)
    if not lower < upper:
        raise InputError(f"The range from {lower:g} to {upper:g} is empty.")
    if knots is None:
        inside = x[(lower <= x) & (x <= upper)]
        if not len(inside):
            raise InputError(f"No value lies between {lower:g} and {upper:g}.")
        knots = np.quantile(inside, np.linspace(0, 1, df - fewest + 2)[1:-1]).tolist()
        if len({lower, *knots, upper}) < len(knots) + 2:
            raise InputError(
                f"So many values are tied that the knots for df={df} coincide. Lower "
                "df, or give knots."
            )
    elif len(knots) != df - fewest:
        raise InputError(f"df={df} needs {df - fewest} knots, not {len(knots)}.")
    elif not all(lower < knot < upper for knot in knots):
        raise InputError(f"The knots must lie between {lower:g} and {upper:g}.")
    return [float(knot) for knot in knots], [lower, upper]
