"""Tensor products of cubic splines, which need no common unit for their variables.

Each margin has orthonormal columns over its variable: 1, a line unless it is cyclic,
and wiggles, of which the j-th has the roughness aⱼ. The product of the j-th of x and
the k-th of z then has a coefficient that is independent of the others, with precision

    te:  aⱼ / σ²_x + b_k / σ²_z,
    t2:  aⱼ / σ²_x,  b_k / σ²_z  or  aⱼ b_k / σ²_xz,  as one wiggles or both do.

The first is the penalty ∫ f²_xx + ∫ f²_zz with a weight for each (Wood 2006). The
second is that of Wood, Scheipl and Faraway (2013).
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from foliax.regression.data._limits import check_size
from foliax.regression.data._values import State
from foliax.regression.splines._basis import (
    learn_spline,
    measure,
    spline_columns,
)
from foliax.regression.splines._knots import axis_of

SIZES = 4, 5, 7, 10, 14, 20, 28, 40, 56, 80, 112
"""Of a margin. mgcv's default is 5."""


def learn_margin(x: np.ndarray, size: int, period: float | None = None) -> State:
    axis = axis_of(measure(x, period), np.unique(x))
    knots = axis.knots(size, spread=axis.uneven)
    return as_margin(
        learn_spline(x, knots if len(knots) > 2 else axis.knots(size), period), x
    )


def as_margin(state: State, x: np.ndarray) -> State:
    """A spline with what standardises its line and its columns."""
    powers = np.mean(spline_columns(state, x) ** 2, 0).clip(1e-30)
    return state | {
        "mean": float(x.mean()),
        "sd": float(x.std()),
        "powers": powers.tolist(),
    }


def margin_columns(state: State, x: np.ndarray) -> np.ndarray:
    """1, any line, and then the spline's own columns, whose mean squares are 1 / a."""
    line = [] if "period" in state else [(x - state["mean"]) / state["sd"]]
    return np.column_stack([np.ones(len(x)), *line, spline_columns(state, x)])


def penalties(
    margins: Sequence[State], separate: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each product's factor, which is 0 if it is not penalised, and (products, sds),
    the shares of their 1 / σ² that make its precision. The sds of t2 are `separate`:
    the i-th is for the variables whose bits are set in i + 1."""
    own = [
        np.r_[np.zeros(1 if "period" in each else 2), 1 / np.array(each["powers"])]
        for each in margins
    ]
    roughness = np.stack(np.meshgrid(*own, indexing="ij"), -1).reshape(-1, len(own))
    rough = roughness > 0
    product = np.where(rough, roughness, 1).prod(1)
    if separate:
        shares = np.eye(2 ** len(own))[rough @ 2 ** np.arange(len(own)), 1:]
        return shares @ (shares.T @ (1 / product)) ** -0.5, shares
    total = np.maximum(roughness.sum(1), 1e-300)
    return np.sqrt(product * rough.any(1) / total), roughness / total[:, None]


def tensor_columns(
    margins: Sequence[State], x: np.ndarray, separate: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The products that are free, and those that are penalised."""
    factors = penalties(margins, separate)[0]
    check_size(len(x), len(factors), "a smooth")
    products = reduce(row_products, map(margin_columns, margins, x.T))
    free = products[:, factors == 0]
    products *= factors
    return free, products[:, factors > 0]


def row_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Every column of the one times every column of the other."""
    return (first[:, :, None] * second[:, None]).reshape(len(first), -1)
