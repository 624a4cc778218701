"""Thin-plate splines of two or three variables, whose penalty is their bending energy.

A surface is a plane plus Σ δⱼ η(|x − knotⱼ|), where η is r² log r in two dimensions and
−r in three, and δ is orthogonal to every plane at the knots. Its energy is δᵀEδ, with E
the knots' own η. As in Wood's (2003) regression splines, only the components that carry
most of the variance are kept.
"""

import numpy as np
from scipy import linalg, special

from foliax.regression.data._chunks import chunks
from foliax.regression.data._limits import MAX_KNOTS, check_size
from foliax.regression.data._values import State
from foliax.regression.splines._basis import line_columns, principal_axes
from foliax.regression.splines._places import distances, spread_out, thinned

SIZES = 15, 30, 60, 120, 240, MAX_KNOTS
"""The plane's columns count, as in mgcv, whose default is 30."""
KNOTS_A_COLUMN = 2
"""The leading half of the components are then much as with a knot at every place."""


def learn_thin_plate(x: np.ndarray, size: int) -> State:
    """Columns whose squared coefficients add up to the energy. Over `x` they are
    orthogonal to each other and to a plane."""
    centre, width = x.mean(0), np.ptp(x, axis=0).max()
    x = (thinned(x) - centre) / width
    knots = spread_out(np.unique(x, axis=0), KNOTS_A_COLUMN * size)
    allowed = linalg.null_space(line_columns(knots).T)
    energies, vectors = np.linalg.eigh(allowed.T @ _radial(knots, knots) @ allowed)
    kept = energies > 1e-12 * energies.max(initial=0)  # The rest are rounding.
    weights = allowed @ vectors[:, kept] / np.sqrt(energies[kept])
    basis, flat = _radial(x, knots) @ weights, line_columns(x)
    plane = np.linalg.lstsq(flat, basis)[0]
    rotation = principal_axes(basis - flat @ plane)[:, : size - flat.shape[1]]
    return {
        "centre": centre.tolist(),
        "width": float(width),
        "knots": knots.tolist(),
        "weights": (weights @ rotation).tolist(),
        "plane": (plane @ rotation).tolist(),
    }


def thin_plate_columns(state: State, x: np.ndarray) -> np.ndarray:
    knots, weights, plane = (np.array(state[k]) for k in ("knots", "weights", "plane"))
    check_size(len(x), weights.shape[1], "a smooth")
    x = (x - state["centre"]) / state["width"]
    found = -line_columns(x) @ plane
    for rows in chunks(len(x)):
        found[rows] += _radial(x[rows], knots) @ weights
    return found


def thin_plate_pilot(
    x: np.ndarray, size: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    return line_columns(x), thin_plate_columns(learn_thin_plate(x, *size), x)


def _radial(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    r = distances(x, knots)
    return special.xlogy(r * r, r) if x.shape[1] == 2 else -r
