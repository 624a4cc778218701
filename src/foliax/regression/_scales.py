"""The centres and spreads of the data, to which default priors are scaled."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, logsumexp

from foliax.regression.design import Design, Predictor
from foliax.regression.families import LINKS, Likelihood, Observed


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
    predictor: Predictor, weights: np.ndarray, centre: float, spread: float
) -> tuple[Scales, np.ndarray]:
    """The scales, and the matrix with its means taken off."""
    intercept = any(term.name == "Intercept" for term in predictor.terms[:1])
    share = weights / weights.sum()
    means = np.zeros(predictor.matrix.shape[1])
    matrix = predictor.matrix
    if intercept:
        example = predictor.matrix[share.argmax()]
        matrix = predictor.matrix - example  # So a constant column is exactly zero.
        means = share @ matrix
        matrix -= means
        means += example
        matrix[:, 0], means[0] = 1, 0
    spreads = np.sqrt(np.einsum("i,ij,ij->j", share, matrix, matrix))
    spreads = np.where(spreads > 0, spreads, np.where(means != 0, np.abs(means), 1))
    if not intercept:
        spread = float(np.hypot(spread, centre))
    return Scales(intercept, means, spreads, centre, spread), matrix


def locate(
    likelihood: Likelihood, observed: Observed, design: Design
) -> tuple[float, float]:
    """The centre and the spread of the mean's predictor."""
    offset, weight, link = design.offset, design.weights, likelihood.link
    if link == "identity":
        y = likelihood.law.origin(observed.y)
        centre = np.average(y - offset, weights=weight)
        variance = np.average((y - offset - centre) ** 2, weights=weight)
        if (errors := design.response.standard_errors) is not None:
            variance += np.average(errors**2, weights=weight)
        spread = float(np.sqrt(variance) or abs(centre) or 1)
        if likelihood.limited:
            return _before_limits(likelihood, design, float(centre), spread)
        return float(centre), spread
    weight = weight * observed.exposure
    total = abs(weight @ observed.y)
    if (interval := design.response.interval) is not None and link == "log":
        total *= (weight.sum() + 1) / (weight @ np.isfinite(interval[:, 1]) + 1)
    if link == "log":
        return float(np.log(total or 0.5) - logsumexp(offset, b=weight)), 1.0  # pyright: ignore[reportOperatorIssue]
    mean = (total + 0.5) / (weight.sum() + 1)
    centre = LINKS[link](mean) if link in LINKS and mean < 1 else 0.0
    return float(centre - np.average(offset, weights=weight)), 1.0


def _before_limits(
    likelihood: Likelihood, design: Design, centre: float, spread: float
) -> tuple[float, float]:
    """A normal fitted with the censoring and truncation, which hide most of the spread
    when few rows are seen. A weak prior keeps it finite."""
    from scipy.optimize import minimize  # Slow to import.

    def standard(values: np.ndarray) -> np.ndarray:
        return (likelihood.law.origin(values.T) - design.offset - centre) / spread

    response = design.response
    y = standard(response.values)
    interval = (
        np.array([y, y]) if response.interval is None else standard(response.interval)
    )
    bounds = None if response.bounds is None else standard(response.bounds)
    hidden = interval[0] != interval[1]

    def loss(at: np.ndarray) -> float:
        mean, sd = at[0] * np.exp(at[1]), np.exp(at[1])
        rows = -0.5 * ((y - mean) / sd) ** 2 - at[1]
        rows[hidden] = _log_mass((interval[:, hidden] - mean) / sd)
        if bounds is not None:
            rows -= _log_mass((bounds - mean) / sd)
        return (at @ at / 8 - design.weights @ rows) / design.weights.sum()

    with np.errstate(all="ignore"):
        shift, log_sd = minimize(loss, np.zeros(2), bounds=[(-5, 5), (-1, 6)]).x
    return centre + float(spread * shift * np.exp(log_sd)), spread * float(
        np.exp(max(log_sd, 0))
    )


def _log_mass(ends: np.ndarray) -> np.ndarray:
    """Of a standard normal, between (2, rows) ends."""
    lower, upper = log_ndtr(np.where(ends[0] > 0, -ends[::-1], ends))
    return upper + np.log(-np.expm1(np.minimum(lower - upper, -1e-300)))
