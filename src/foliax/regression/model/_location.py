"""Where the response puts the mean's predictor, before any term is fitted."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import log_ndtr, logsumexp

from foliax.regression.data import AllReduce
from foliax.regression.families import LINKS, ObservationModel, ResponseFamily
from foliax.regression.terms import Design

type Location = tuple[float, float]
"""A centre and a spread."""

MAX_ROWS = 20_000
"""They are enough for a decile."""
MAX_ANGLE = 0.5
"""A wider spread would let the prior put an intercept a whole turn away."""


def locate(
    observation: ObservationModel,
    design: Design,
    weight: np.ndarray,
    y: np.ndarray,
    across: AllReduce,
) -> tuple[Location, Location]:
    """To start from, and for default priors. `weight` includes the exposure."""
    offset, family, link = design.offset, observation.family, observation.link
    if not (informs := family.informs(y)).all():
        design = replace(design, weights=design.weights * informs)
        weight = weight * informs
    if family.circular:
        return (found := _direction(y, offset, weight, across)), found
    if family.relinked:
        return _through_link(family, design, across)
    if link == "identity":
        found = _fit_normal(observation, design, across)
        return found, (found[0], max(found[1], family.least_spread))
    total, count = np.abs(across.total(np.array([weight @ y, weight.sum()])))
    if link == "log":
        if (interval := design.response.interval) is not None:
            ended = across.total(weight @ np.isfinite(interval[:, 1]))
            total *= (count + 1) / (ended + 1)
        exposure = logsumexp(across.gather(logsumexp(offset, b=weight)))
        centre = float(np.log(total or 0.5) - exposure)  # pyright: ignore[reportOperatorIssue]
    else:
        mean = (total + 0.5) / (count + 1)
        centre = LINKS[link](mean) if link in LINKS and mean < 1 else 0.0
        centre = float(centre - across.average(offset, weight))
    start = centre, 1.0
    if not family.centred_on_data:
        return start, (0.0 - float(across.average(offset, design.weights)), 1.0)
    if family.continuous and link == "log":
        # Log times have an sd near 1 / shape, and effects grow with it. Under heavy
        # censoring a normal overstates that by two or three times.
        mean, sd = _fit_normal(observation, design, across)
        return start, (max(centre, mean), max(1.0, sd / 2))
    return start, start


def _through_link(
    family: ResponseFamily, design: Design, across: AllReduce
) -> tuple[Location, Location]:
    """For a response whose link may not exist in some rows, or be far out there.

    The means may differ as much as the responses do, so under an inverse link the
    predictor may reach the inverse of the small ones.
    """
    y, weight, link = design.response.values, design.weights, LINKS[family.link]
    shift, mean = across.average(design.offset, weight), across.average(y, weight)
    sd = np.sqrt(across.average((y - mean) ** 2, weight))
    if (interval := design.response.interval) is not None and mean > 0:
        ended = across.total(weight @ np.isfinite(interval[:, 1]))
        longer = (across.total(weight.sum()) + 1) / (ended + 1)
        mean, sd = mean * longer, max(sd, mean * (longer - 1))
    if family.link == "identity":
        sd = max(sd, np.sqrt(mean) * family.discrete) or mean or 1
        found = float((mean or 0.5 / across.total(weight.sum())) - shift), float(sd)
        return found, found
    sizes = abs(across.joined(y[weight > 0])[:: 1 + across.total(len(y)) // MAX_ROWS])
    small = np.quantile(sizes[sizes > 0], 0.1) if sizes.any() else 1.0
    level, far = float(link(max(mean, across.average(y.clip(0), weight)))), link(small)
    centre = level - float(shift)
    if family.link == "log":
        return (centre, 1.0), (centre, max(1.0, float(level - far) / 2))
    return (centre, level), (centre, max(level, float(far)))


def _direction(
    y: np.ndarray, offset: np.ndarray, weight: np.ndarray, across: AllReduce
) -> Location:
    """The mean direction, in the turn that the angles lie in, and their circular sd."""
    angles = y - offset
    mean = complex(*(across.average(f(angles), weight) for f in (np.cos, np.sin)))
    turns = np.round((across.average(angles, weight) - np.angle(mean)) / math.tau)
    sd = math.sqrt(-2 * math.log(np.clip(abs(mean), 1e-3, 1 - 1e-15)))
    return float(np.angle(mean) + turns * math.tau), min(sd, MAX_ANGLE)


def _fit_normal(
    observation: ObservationModel, design: Design, across: AllReduce
) -> Location:
    """The mean and sd of the response less the offset, in logs if it is positive."""
    y, weight = observation.family.origin(design.response.values), design.weights
    centre = across.average(y - design.offset, weight)
    variance = across.average((y - design.offset - centre) ** 2, weight)
    if (errors := design.response.standard_errors) is not None:
        variance += across.average(errors**2, weight)
    spread = float(np.sqrt(variance) or abs(centre) or 1)
    if observation.limited:
        return _before_limits(
            observation.family, design, (float(centre), spread), across
        )
    return float(centre), spread


def _before_limits(
    family: ResponseFamily, design: Design, seen: Location, across: AllReduce
) -> Location:
    """A normal fitted with the censoring and truncation, which hide most of the spread
    when few rows are seen. A weak prior keeps it finite."""
    from scipy.optimize import minimize  # Slow to import.

    def standard(values: np.ndarray) -> np.ndarray:
        return (family.origin(values.T) - design.offset - centre) / spread

    (centre, spread), response = seen, design.response
    y, limits = standard(response.values), response.interval
    interval = np.array([y, y]) if limits is None else standard(limits)
    bounds = None if response.bounds is None else standard(response.bounds)
    hidden, count = interval[0] != interval[1], across.total(design.weights.sum())

    def loss(at: np.ndarray) -> float:
        mean, sd = at[0] * np.exp(at[1]), np.exp(at[1])
        rows = -0.5 * ((y - mean) / sd) ** 2 - at[1]
        rows[hidden] = _log_mass((interval[:, hidden] - mean) / sd)
        if bounds is not None:
            rows -= _log_mass((bounds - mean) / sd)
        return (at @ at / 8 - across.total(design.weights @ rows)) / count

    with np.errstate(all="ignore"):
        shift, log_sd = minimize(loss, np.zeros(2), bounds=[(-5, 5), (-1, 6)]).x
    moved, widening = float(spread * shift * np.exp(log_sd)), np.exp(max(log_sd, 0))
    return centre + moved, spread * float(widening)


def _log_mass(bounds: np.ndarray) -> np.ndarray:
    """Of a standard normal, between (2, rows) bounds."""
    lower, upper = log_ndtr(np.where(bounds[0] > 0, -bounds[::-1], bounds))
    return upper + np.log(-np.expm1(np.minimum(lower - upper, -1e-300)))
