"""Survival curves of rows, and the areas under them, for any family that has tails."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from foliax.errors import InputError
from foliax.regression.analysis._draws import ENOUGH, Draws
from foliax.regression.analysis._predictions import Predictions
from foliax.regression.families import ResponseFamily
from foliax.regression.families._baseline import NODES, quadrature

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

PANELS = 10
"""Of the quadrature. The area under a Weibull curve of any shape is then good to 1 part
in 1,000 or better."""
PILOT = np.union1d(np.linspace(0, 1, 101), np.geomspace(1e-8, 1, 60))[1:]
"""The shares of a period at which a rough curve shows where to put the panels."""
MIN_DRAWS, BUDGET = 1000, 30_000_000
"""By default there are as many draws as a fit's ESS, or more while rows × draws × nodes
stays below this."""


class Period(NamedTuple):
    """Curves are of those who survive to its start, and means stop at its horizon."""

    start: float
    horizon: float

    def __str__(self) -> str:
        given = f", given survival to {self.start:g}" * (self.start > 0)
        return f"up to {self.horizon:g}{given}"


def has_curves(fit: "Fit") -> bool:
    family = fit._recipe.observation.family
    if family.own_limits or family.tail_work is None or family.discrete:
        return family.own_limits
    return family.own or not _cuts_off(family)[0]


def has_survival_times(fit: "Fit") -> bool:
    """Whether the response is any positive number, and is only bounded below in some
    rows."""
    observation = fit._recipe.observation
    if observation.family.own_limits:
        return True
    if not (has_curves(fit) and observation.censored[0]):
        return False
    if observation.family.own:  # Its range is not known.
        return observation.link == "log"
    return _cuts_off(observation.family) == [False, True]


def _cuts_off(family: ResponseFamily) -> list[bool]:
    """Whether it has mass below 0, and above 2."""
    cuts = family.cut_offs(np.array([[0.0, 2.0]]), np.full(1, 0.5))
    return np.isfinite(cuts[0]).tolist()


def choose_period(fit: "Fit", start: float | None, horizon: float | None) -> Period:
    """By default the follow-up: from the first entry to the last time in the data."""
    if not has_curves(fit):
        raise InputError(
            f"The {fit.family} family has no survival curve. That takes a family of "
            "positive times that can be censored, such as cox, weibull or lognormal."
        )
    own = getattr(fit._recipe.observation.family, "follow_up", None)
    first, last = own or _follow_up(fit, horizon)
    start = _number(first if start is None else start, "start")
    horizon = _number(last if horizon is None else horizon, "horizon")
    if not 0 <= start < horizon < np.inf:
        raise InputError(
            f"The start, {start:g}, must be 0 or more, and before a finite horizon, "
            f"which is {horizon:g}."
        )
    check_known(fit, horizon)
    return Period(start, horizon)


def restriction(fit: "Fit", horizon: float | None, is_mean: bool) -> Period | None:
    """The period to which a prediction is restricted when its effects are averaged.

    The whole mean of a censored time rests on the family's tail beyond all the data.
    """
    if horizon is None:
        restricted = is_mean and has_survival_times(fit)
        return choose_period(fit, None, None) if restricted else None
    if not is_mean:
        raise InputError('A horizon applies only to the response, with kind="mean".')
    check_known(fit, _number(horizon, "horizon"))
    return None if horizon == np.inf else choose_period(fit, None, horizon)


def check_known(fit: "Fit", time: float) -> None:
    own = getattr(fit._recipe.observation.family, "follow_up", None)
    if own and time > own[1]:
        raise InputError(
            f"The {fit.family} family knows no hazard after the follow-up, which ends "
            f"at {own[1]:.15g}, so it cannot reach {time:.15g}. To extrapolate, fit a "
            "family such as weibull."
        )


def draws_for_curves(fit: "Fit", most: int | None, rows: int) -> Draws:
    affordable = np.clip(BUDGET // (rows * PANELS * NODES), MIN_DRAWS, ENOUGH)
    return Draws(fit.trace, int(affordable) if most is None else most)


def _follow_up(fit: "Fit", horizon: float | None) -> tuple[float, float]:
    if fit._rows is None:
        if horizon is None:
            raise InputError(
                "This fit was saved without its rows, so the end of its follow-up is "
                "not known. Give it as horizon=."
            )
        return 0.0, horizon
    response = fit._training.response.take(fit._training.weights > 0)
    start = 0 if response.bounds is None else response.bounds[:, 0].min()
    return max(float(start), 0.0), float(response.values.max())


def _number(value: object, name: str) -> float:
    if not isinstance(value, int | float | np.integer | np.floating):
        raise InputError(f"{name} must be a number, not {value!r}.")
    return float(value)


def survival_of(
    found: Predictions, rows: np.ndarray, times: np.ndarray, start: float
) -> np.ndarray:
    """S(t) / S(start), as (time, row, draw), for times after the start."""
    distribution = found.distribution(rows)
    logs = distribution.log_survival(times)
    if start:
        logs = logs - distribution.log_survival(np.full(1, start))
    return np.exp(logs)


def choose_nodes(found: Predictions, period: Period) -> tuple[np.ndarray, np.ndarray]:
    """Of a quadrature whose panels hold equal parts of the average curve's fall, plus
    its logarithm's, plus the area under it. `found` needs few draws."""
    count, (start, horizon) = len(found.design.rows), period
    rows = np.unique(np.linspace(0, count - 1, 32).astype(int))
    times = start + (horizon - start) * PILOT
    curve = np.r_[1, survival_of(found, rows, times, start).mean((1, 2))]
    times = np.r_[start, times]
    area = np.r_[0, np.cumsum(curve[1:] * np.diff(times))]
    parts = 1 - curve, -np.log(curve + 1e-5) + np.log1p(1e-5), area
    progress = np.sum([each / max(each[-1], 1e-300) for each in parts], 0)
    inner = np.interp(np.arange(1, PANELS) / PANELS * progress[-1], progress, times)
    return quadrature(np.r_[start, inner, horizon])


class RestrictedMeans:
    """As `Predictions`, for E min(T, horizon) = start + ∫ S(t) / S(start) dt."""

    classes = None

    def __init__(
        self, found: Predictions, start: float, nodes: tuple[np.ndarray, np.ndarray]
    ) -> None:
        self._found, self._start, (self._times, self._weights) = found, start, nodes
        self.shape, self.width = found.shape, found.width * len(self._times)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        curves = survival_of(self._found, rows, self._times, self._start)
        return self._start + np.tensordot(self._weights, curves, 1)
