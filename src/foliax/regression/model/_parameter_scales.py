"""Where each nonlinear parameter lies and how far it plausibly moves.

A linear coefficient's default prior lets it move the predictor by 2.5 of the response's
sds. A nonlinear parameter's does the same, about the best peak of the `Pilot`. That is
sensible only if the data rule out the rest of that prior. If they do so only on the log
scale, as for the a of a·xᵇ, the prior is lognormal. Otherwise the user is asked.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from foliax.errors import InputError, listed
from foliax.priors import LogNormal, Normal
from foliax.regression.model._climb import Points, Surface, covariance_of
from foliax.regression.model._pilot import APART, Level, Pilot, distinct
from foliax.regression.terms._context import WIDTH

ERRORS = 4
"""A spread is at least so many standard errors, which leaves the prior 1% of the
posterior's precision."""
RULED_OUT = 8.0
"""In log-likelihood: as far down as four standard errors."""
RULED_OUT_IN_LOGS = 16.0
"""A lognormal's tail reaches so far that it must keep under a millionth of the mass."""
MAX_EFFECTS = 100
"""With more, the levels are so many that their differences hardly blur the average."""
SINGULAR = 1e5
"""Other parameters inflate a standard error so much only if they can replace its
own."""
STIFFNESS = 30.0
"""A profile's parameter is held to within a prior sd over this."""
MAX_LOG = 230.0
"""Of a lognormal parameter, four standard errors out. Its square must not overflow."""
THIN = 30
"""A standard error that the others inflate so much is that of a thin ridge."""
CENTRE = (
    " If a predictor lies far from 0, as years do, subtract a typical value from it, "
    "or for a power divide by one."
)
EXACT = 16.0
"""A scale that falls so far on the log scale is fitting rounding errors."""


class Scale(NamedTuple):
    centre: float
    spread: float
    lognormal: bool = False


def parameter_scales(pilot: Pilot) -> dict[str, Scale]:
    surface, best = pilot.surface, pilot.peaks.take([0])
    _check_scatter(surface, best)
    linear = surface.linear(best.free)
    fitted = (surface.matrices @ surface.values(best.free)[0])[..., 0]
    found = {}
    for name, level in pilot.levels.items():
        own = fitted[level.place]
        spread = max(_reach(surface, linear, level.place), own.std())
        found[name] = Scale(float(own.mean()), float(spread))
    if any(level.unset for level in pilot.levels.values()):
        found |= _pinned(pilot, found)
    return found


def _reach(surface: Surface, linear: np.ndarray, place: int) -> float:
    """The least change in that predictor that moves one of the family's by its spread,
    in root mean square, or by half as much as it can."""
    linear = linear.copy()
    size = np.abs(linear[place]).max() or 1.0
    changes = size * np.outer([-1, 1], np.logspace(-6, 6, 61)).ravel()
    moved = linear + np.eye(len(linear), 1, -place)[..., None] * changes
    gaps = zip(*map(surface.composed, (moved, linear)), surface.spreads, strict=True)
    moves = np.max([np.sqrt(np.mean((a - b) ** 2, 0)) / s for a, b, s in gaps], 0)
    moves[np.isnan(moves)] = np.inf
    if not moves.any():
        return size
    return np.abs(changes[moves >= min(1, moves.max() / 2)]).min()


def _pinned(pilot: Pilot, scales: Mapping[str, Scale]) -> dict[str, Scale]:
    """Those of the parameters that lack priors, if the data pin them down: no other
    peak is nearly as high, and nor is the profile likelihood one prior sd away."""
    surface, peaks = _with_groups(pilot, scales)
    levels = {name: each for name, each in pilot.levels.items() if each.unset}
    values, log_slopes = surface.values(peaks.free)
    weights = np.zeros((len(values), len(levels)))
    weights[: len(pilot.peaks.free)] = np.transpose(
        [e.weights for e in levels.values()]
    )
    centres, slopes = weights.T @ values, weights * np.exp(log_slopes[:, :1])
    precision = surface.expand(peaks.take([0]))[1][0]
    errors, alone = _errors(precision, slopes)
    spreads = np.maximum([scales[name].spread for name in levels], ERRORS * errors)
    singular = ~(errors < np.minimum(SINGULAR * alone, 1e90))
    loose = singular | ~(_falls(surface, peaks, weights / spreads) >= RULED_OUT)

    lone = [level.constant for level in levels.values()]
    reach = abs(np.log(centres[:, 0])) + ERRORS * errors / centres[:, 0]
    logged = loose & ~singular & lone & (reach < MAX_LOG)
    if logged.any():
        in_logs = _in_logs(surface, peaks, weights[:, logged].argmax(0))
        falls = _falls(*in_logs, weights / spreads)
        loose = singular | ~(falls >= np.where(logged, RULED_OUT_IN_LOGS, RULED_OUT))
    if loose.any():
        thin = np.any(loose & ~singular & (errors > THIN * alone))
        raise _ask(levels, loose, "the data leave {} nearly free", CENTRE * int(thin))
    for height, other in zip(peaks.heights[1:], centres.T[1:], strict=True):
        apart = np.abs(other - centres[:, 0]) > APART * errors
        if height > peaks.heights[0] - RULED_OUT and apart.any():
            both = (
                ", ".join(f"{x:.3g}" for x in e[apart]) for e in (centres[:, 0], other)
            )
            cause = "the data fit about as well with {} at " + " as at ".join(both)
            raise _ask(levels, apart, cause)
    found = map(Scale, centres[:, 0].tolist(), spreads.tolist(), logged.tolist())
    return dict(zip(levels, found, strict=True))


def _errors(precision: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, ...]:
    """Standard errors along each column, and then those with all else held."""
    return tuple(
        np.sqrt((slopes * (covariance_of(each) @ slopes)).sum(0))
        for each in (precision, np.diag(precision.diagonal()))
    )


def _falls(surface: Surface, peaks: Points, weights: np.ndarray) -> np.ndarray:
    """How far the profile likelihood of each column of `weights`, times the
    coefficients, falls one prior sd from the best peak, on its higher side."""
    slopes = np.tile(weights * np.exp(surface.values(peaks.free)[1][:, :1]), 2) / WIDTH
    sides = np.repeat([-1, 1], weights.shape[1])
    profile = peaks.take(0 * sides)
    # Each is pulled away in stages, so that the others can follow a curved ridge.
    for share in (0.25, 1):
        targets = peaks.free[:, 0] @ slopes + share * sides
        constraint = STIFFNESS * slopes, STIFFNESS * targets
        profile = surface.climb(profile.free, profile.fixed, constraint)
    # On a ridge too thin to follow, neither goes a tenth as far as on a normal.
    errors = _errors(surface.expand(peaks.take([0]))[1][0], slopes)[0]
    moved = np.abs(((profile.free - peaks.free[:, :1]) * slopes).sum(0))
    stuck = (moved * (1 + (STIFFNESS * errors) ** -2) < 0.1).reshape(2, -1).all(0)
    return np.where(stuck, 0, peaks.heights[0] - profile.heights.reshape(2, -1).max(0))


def _in_logs(
    surface: Surface, peaks: Points, places: np.ndarray
) -> tuple[Surface, Points]:
    """With those coefficients' priors flat in their logarithms, and the best peak."""
    priors = [
        LogNormal(0, 1e6) if place in places else each
        for place, each in enumerate(surface.priors)
    ]
    logged = Surface(
        surface.data, surface.matrices, priors, surface.constants, surface.spreads
    )
    best = peaks.take([0])
    return logged, logged.at(logged.freed(surface.values(best.free)[0]), best.fixed)


def _with_groups(pilot: Pilot, scales: Mapping[str, Scale]) -> tuple[Surface, Points]:
    """The surface and its peaks, with the effects of factors that have few levels.

    They sum to zero, and so take the differences between levels out of the noise.
    """
    surface, peaks, data = pilot.surface, pilot.peaks, pilot.surface.data
    matrices, priors = [surface.matrices], list(surface.priors)
    for name, level in pilot.levels.items():
        for each in data.rows[name].indexed:
            members = each.index[:, None] == np.unique(each.index)
            count = members.shape[1] * each.values.shape[1]
            room = min(MAX_EFFECTS, len(members) / 2) + len(peaks.free) - len(priors)
            if count <= room:
                centred = members - 1 / members.shape[1]
                columns = centred[..., None] * each.values[:, None]
                own = np.eye(len(data.predictors), 1, -level.place)[..., None]
                matrices.append(own * columns.reshape(len(members), -1))
                priors += [Normal(0, scales[name].spread)] * count
    if len(matrices) == 1:
        return surface, peaks
    joined = np.concatenate(matrices, 2)
    surface = Surface(data, joined, priors, surface.constants, surface.spreads)
    free = np.pad(peaks.free, ((0, len(priors) - len(peaks.free)), (0, 0)))
    return surface, distinct(surface, surface.climb(free, peaks.fixed))


def _ask(
    levels: Mapping[str, Level], which: np.ndarray, cause: str, hint: str = ""
) -> InputError:
    names = np.compress(which, list(levels)).tolist()
    unset = [each for name in names for each in levels[name].unset]
    return InputError(
        f"No default prior is sensible for {listed(unset)}: "
        f"{cause.replace('{}', listed(names))}. Give priors for those, such as "
        "Normal(mu, sigma), that say which values are plausible." + hint
    )


def _check_scatter(surface: Surface, best: Points) -> None:
    """A continuous likelihood has no bound where spare rows are fitted exactly."""
    observation, constants = surface.data.observation, surface.constants
    spare = surface.data.weight.sum() >= len(best.free) + 1
    if not (constants and spare and observation.family.continuous):
        return
    if abs(best.fixed[0, 0] - constants.hyperparameters[0].start) > EXACT:
        raise InputError(
            "The nonlinear formula gives the response exactly, so "
            f"{observation.fixed[0].name} has no proper posterior."
        )
