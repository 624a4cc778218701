"""Notice where a prior that the user gave conflicts with the data.

A conflict shows in two ways: the posterior lies far out in the prior, or the prior
holds it where the likelihood is steep. Each gives a z score, and for a normal prior and
likelihood their squares add up to that of the prior predictive check,
(estimate − mu)² / (se² + sigma²).
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from foliax import priors
from foliax._devices import Split
from foliax.errors import listed
from foliax.priors._mass import tails
from foliax.regression.analysis._draws import Draws
from foliax.regression.analysis._linear import LinearPredictors
from foliax.regression.analysis._log_prior import checks_of
from foliax.regression.analysis._recipe import Kept, Recipe
from foliax.regression.data import together
from foliax.regression.design import Design
from foliax.regression.families import Distribution
from foliax.regression.families._links import INVERSES, LINKS
from foliax.regression.model import Regression
from foliax.regression.terms import Check

if TYPE_CHECKING:
    from foliax.regression._fit import Fit


SINGLE = "real", "positive", "unit"
"""The supports of the priors of one number."""
LEVEL = 0.002
"""At most about this share of fits get a note by chance, however many priors."""
HELD = 0.25
"""If the posterior's middle two thirds hold less of the prior than this, it has under
a third of the prior's sd, and the score adds under a tenth to z²."""
SCORED_NUMBERS = 3_000_000
"""The score is averaged over 4 to 32 draws, as many as make so many rows × draws."""
STEP = 1e-4
"""Of central differences, in spreads: near the fourth root of float64's precision."""


def conflict_notes(fit: "Fit", regression: Regression, split: Split) -> list[str]:
    """At most one note. With rows split, every process must ask for it."""
    if not regression.given or fit._rows is None or fit._recipe.prior_only:
        return []
    some, z, names, chosen = Draws(fit.trace, 1000), {}, set(), regression.priors
    for each in checks_of(regression, some):
        if each.name in regression.given and chosen[each.name].support in SINGLE:
            prior, values = chosen[each.name], each.values
            if each.link == "stretched" and prior.support == "unit":
                values = (1 + values) / 2
            z[each.name], binds = _place_in_prior(prior, values, each.link == "log")
            names = names | {each.name} if binds and each.moves else names
    if names and not regression.likelihoods[0].correlated:  # Scores would be too.
        held = [e for e in checks_of(regression, some, names) if e.name in names]
        count = np.clip(SCORED_NUMBERS // regression.row_count, 4, 32)
        draws = Draws(fit.trace, int(count))
        with np.errstate(all="ignore"):
            sums = _sum_scores(fit._recipe, fit._rows, draws, held)
        with together(split) as across:
            sums = list(map(across.total, sums))
        for each, found in zip(held, sums, strict=True):
            scores, variances = found.reshape(*found.shape[:2], -1, draws.count)
            score = _score(scores, variances, each.is_sd)
            z[each.name] = np.hypot(z[each.name], score) * np.sign(z[each.name] + score)
    limit = -special.ndtri(LEVEL / 2 / max(sum(map(len, z.values())), 1))
    found = [
        f"{name} ~ {chosen[name]} (too {'low' if worst > 0 else 'high'})"
        for name, values in z.items()
        if abs(worst := values[np.abs(values).argmax()]) > limit
    ]
    note = (
        f"The data conflict with these priors, which pull the results: "
        f"{listed(found)}. Check their units."
    )
    return [note] if found else []


def _place_in_prior(
    prior: priors.Prior, values: np.ndarray, positive: bool
) -> tuple[np.ndarray, bool]:
    """The z score of the posterior's median, and whether the prior may be holding it.

    A small value is no conflict with a positive prior that peaks at zero, but a
    coefficient that lies against that bound may be held by it.
    """
    quantiles = np.quantile(values, [1 / 6, 1 / 2, 5 / 6], axis=1)
    below, above = tails(prior, quantiles)
    peaks_at_zero = prior.positive and prior.arguments.get("alpha", 0) <= 1
    peaks_at_zero &= not isinstance(prior.base, priors.LogNormal | priors.InverseGamma)
    if peaks_at_zero or (positive and (prior.typical <= 0 or prior.restricts)):
        total = tails(prior, np.zeros(1))[1]
        z = -special.ndtri(above[1] / np.maximum(total, 1e-300) / 2)
    else:
        z = np.where(below[1] < 0.5, special.ndtri(below[1]), -special.ndtri(above[1]))
    bounded = prior.positive and not positive and quantiles[2] > 2 * quantiles[0]
    binds = np.any(bounded) or np.any(below[2] - below[0] > HELD)
    return z.clip(-40, 40), bool(binds)


def _score(scores: np.ndarray, variances: np.ndarray, is_sd: bool) -> np.ndarray:
    """One z a class, from (way, class, draw). An sd is too small if its levels' squared
    scores exceed their variances, by Satterthwaite's χ²."""
    variances = variances.mean(axis=2)
    with np.errstate(all="ignore"):
        if not is_sd:
            return np.nan_to_num(scores[0].mean(axis=1) / np.sqrt(variances[0]))
        total, unit = variances.sum(0), (variances**2).sum(0) / variances.sum(0)
        tail = special.chdtrc(total / unit, (scores**2).mean(axis=2).sum(0) / unit)
        return np.nan_to_num(-special.ndtri(tail)).clip(0, 40)


def _sum_scores(
    recipe: Recipe, rows: Kept, draws: Draws, checks: Sequence[Check]
) -> list[np.ndarray]:
    """For each check, scores and their variances: (2, way, class × draw).

    If prior and likelihood are right, a posterior draw is as good as the true value. So
    the score there has mean zero and the information for its variance, under any prior.
    """
    sums: list[Any] = [0.0] * len(checks)
    units = dict(each.moves for each in checks if each.moves)
    for design in rows.designs(recipe):
        weights = design.weights[:, None]
        found = {
            name: np.where(weights > 0, _by_row(recipe, design, draws, name, unit), 0)
            for name, unit in units.items()
        }
        for i, check in enumerate(checks):
            assert check.moves and check.columns
            columns = check.columns(design.others.get(check.moves[0], design))
            slope, variance = weights * found[check.moves[0]]
            sums[i] += np.array([columns.T @ slope, (columns * columns).T @ variance])
    return sums


def _by_row(
    recipe: Recipe, design: Design, draws: Draws, name: str, unit: float
) -> np.ndarray:
    """Each row's score and its variance, (2, row, class × draw).

    The variance is the curvature, or the squared score if that is more, lest one rare
    event or outlier count for much. A count's events add to it one by one.
    """
    observation, count = recipe.observation, len(design.rows)
    rows = np.resize(np.arange(count), 2 ** (count - 1).bit_length())  # Few shapes.
    classes = observation.family.copies
    values = (linear := LinearPredictors(design, draws, 0, classes))(rows)
    values |= {constant: draws.last(constant) for constant in observation.constants}
    link = next((p.link for p in observation.fixed if p.name == name), "identity")
    response = design.response.take(rows)

    def log_likelihood(step: Any) -> np.ndarray:
        moved = values | {name: INVERSES[link](LINKS[link](values[name]) + step)}
        if name in design.others and name not in observation.varying:
            moved = values | linear(rows, {name: step})
        return Distribution(observation, moved, moved).log_likelihood(response)[:count]

    step, middle = STEP * unit, log_likelihood(0.0)
    steps = [step] * (classes or 1)  # All classes share a constant.
    if classes and name not in observation.constants:
        steps = step * np.eye(classes)[..., None, None]
    up, down = (
        np.hstack([log_likelihood(sign * each) - middle for each in steps])
        for sign in (1, -1)
    )
    slope = (up - down) / (2 * step)
    square = slope**2
    square = np.minimum(square, abs(slope)) if observation.family.discrete else square
    return np.array([slope, np.maximum(-(up + down) / step**2, square)])
