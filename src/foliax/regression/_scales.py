"""The centres and spreads of the data, to which default priors are scaled."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from foliax.regression._families import LINKS, Family
from foliax.regression.design import Design


@dataclass(frozen=True)
class Scales:
    intercept: bool
    means: np.ndarray
    """What is taken off each column: zero for the intercept, and if there is none."""
    spreads: np.ndarray
    """Each column's root mean square about that."""
    centre: float
    """The intercept of a model with no other term, roughly."""
    spread: float
    """How far the linear predictor plausibly moves."""


def measure(
    design: Design, family: Family, y: np.ndarray, weight: np.ndarray
) -> tuple[Scales, np.ndarray]:
    """The scales, and the matrix with its means taken off."""
    intercept = any(term.name == "Intercept" for term in design.terms[:1])
    share = design.weights / design.weights.sum()
    means = np.zeros(design.matrix.shape[1])
    matrix = design.matrix
    if intercept:
        example = design.matrix[share.argmax()]
        matrix = design.matrix - example  # So that a constant column is exactly zero.
        means = share @ matrix
        matrix -= means
        means += example
        matrix[:, 0], means[0] = 1, 0
    spreads = np.sqrt(np.einsum("i,ij,ij->j", share, matrix, matrix))
    spreads = np.where(spreads > 0, spreads, np.where(means != 0, np.abs(means), 1))

    centre, spread = _response(family, y, weight, design)
    if not intercept:
        spread = float(np.hypot(spread, centre))
    return Scales(intercept, means, spreads, centre, spread), matrix


def _response(
    family: Family, y: np.ndarray, weight: np.ndarray, design: Design
) -> tuple[float, float]:
    offset = design.offset
    if family.link == "identity":
        centre = np.average(y - offset, weights=design.weights)
        variance = np.average((y - offset - centre) ** 2, weights=design.weights)
        if design.response.standard_errors is not None:
            variance += np.average(
                design.response.standard_errors**2, weights=design.weights
            )
        return float(centre), float(np.sqrt(variance) or abs(centre) or 1)
    total = weight @ y
    if family.link == "log":
        return float(np.log(total or 0.5) - logsumexp(offset, b=weight)), 1.0  # pyright: ignore[reportOperatorIssue]
    mean = (total + 0.5) / (weight.sum() + 1)
    return float(LINKS[family.link](mean) - np.average(offset, weights=weight)), 1.0
