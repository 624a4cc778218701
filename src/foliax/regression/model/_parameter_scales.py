"""Where each nonlinear parameter lies and how far it plausibly moves.

A linear coefficient's default prior lets it move the predictor by 2.5 of the response's
sds. A nonlinear parameter's does the same, about the best peak of the `Pilot`. That is
sensible only if the data rule out the rest of that prior, so the user is otherwise
asked for one.
"""

from collections.abc import Mapping

import numpy as np

from foliax.errors import InputError, listed
from foliax.priors import Normal
from foliax.regression.model._climb import Points, Surface, covariance_of
from foliax.regression.model._location import Location
from foliax.regression.model._pilot import APART, Level, Pilot, distinct
from foliax.regression.terms._context import WIDTH

ERRORS = 4
"""A spread is at least so many standard errors, which leaves the prior 1% of the
posterior's precision."""
RULED_OUT = 8.0
"""In log-likelihood: as far down as four standard errors."""
MAX_EFFECTS = 100
"""With more, the levels are so many that their differences hardly blur the average."""
SINGULAR = 1e5
"""Other parameters inflate a standard error so much only if they can replace its
own."""
EXACT = 16.0
"""A scale that falls so far on the log scale is fitting rounding errors."""


def parameter_scales(pilot: Pilot) -> dict[str, Location]:
    surface, best = pilot.surface, pilot.peaks.take([0])
    _check_scatter(surface, best)
    linear = surface.linear(best.free)
    fitted = (surface.matrices @ surface.values(best.free)[0])[..., 0]
    found = {}
    for name, level in pilot.levels.items():
        own = fitted[level.place]
        spread = max(_reach(surface, linear, level.place), own.std())
        found[name] = float(own.mean()), float(spread)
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


def _pinned(pilot: Pilot, scales: Mapping[str, Location]) -> dict[str, Location]:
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
    errors, alone = (
        np.sqrt((slopes * (covariance_of(each) @ slopes)).sum(0))
        for each in (precision, np.diag(precision.diagonal()))
    )
    spreads = np.maximum([scales[name][1] for name in levels], ERRORS * errors)

    # Each is pulled away in stages, so that the others can follow a curved ridge.
    which = np.tile(np.arange(len(levels)), 2)
    distances = np.repeat([-WIDTH, WIDTH], len(levels)) * spreads[which]
    profile = peaks.take(0 * which)
    for share in (0.25, 1):
        targets, stiffness = centres[which, 0] + share * distances, 30 / abs(distances)
        constraint = weights[:, which] * stiffness, targets * stiffness
        profile = surface.climb(profile.free, profile.fixed, constraint)
    high = profile.heights > peaks.heights[0] - RULED_OUT
    loose = high.reshape(2, -1).any(0) | ~(errors < np.minimum(SINGULAR * alone, 1e90))
    if loose.any():
        raise _ask(levels, loose, "the data leave {} nearly free")
    for height, other in zip(peaks.heights[1:], centres.T[1:], strict=True):
        apart = np.abs(other - centres[:, 0]) > APART * errors
        if height > peaks.heights[0] - RULED_OUT and apart.any():
            both = (
                ", ".join(f"{x:.3g}" for x in e[apart]) for e in (centres[:, 0], other)
            )
            cause = "the data fit about as well with {} at " + " as at ".join(both)
            raise _ask(levels, apart, cause)
    every = zip(levels, centres[:, 0].tolist(), spreads.tolist(), strict=True)
    return {name: (centre, spread) for name, centre, spread in every}


def _with_groups(
    pilot: Pilot, scales: Mapping[str, Location]
) -> tuple[Surface, Points]:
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
                priors += [Normal(0, scales[name][1])] * count
    if len(matrices) == 1:
        return surface, peaks
    joined = np.concatenate(matrices, 2)
    surface = Surface(data, joined, priors, surface.constants, surface.spreads)
    free = np.pad(peaks.free, ((0, len(priors) - len(peaks.free)), (0, 0)))
    return surface, distinct(surface, surface.climb(free, peaks.fixed))


def _ask(levels: Mapping[str, Level], which: np.ndarray, cause: str) -> InputError:
    names = np.compress(which, list(levels)).tolist()
    unset = [each for name in names for each in levels[name].unset]
    return InputError(
        f"No default prior is sensible for {listed(unset)}: "
        f"{cause.replace('{}', listed(names))}. Give priors for those, such as "
        "Normal(mu, sigma), that say which values are plausible."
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
