"""The log-likelihood's score at posterior draws, and that score's variance.

If prior and likelihood are right, a posterior draw is as good as the true value. So
the score at it has mean zero, and the information for its variance, however tight the
prior is.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from foliax.regression.analysis._draws import Draws
from foliax.regression.analysis._linear import LinearPredictors
from foliax.regression.analysis._recipe import Kept, Recipe
from foliax.regression.design import Design
from foliax.regression.families import Distribution
from foliax.regression.families._links import INVERSES, LINKS
from foliax.regression.terms import Check

STEP = 1e-4
"""Of central differences, in spreads: near the fourth root of float64's precision."""


def sum_scores(
    recipe: Recipe, rows: Kept, draws: Draws, checks: Sequence[Check]
) -> list[np.ndarray]:
    """For each check, scores and their variances: (2, way, class × draw)."""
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
    values = LinearPredictors(design, draws, 0, classes)(rows)
    values |= {constant: draws.last(constant) for constant in observation.constants}
    link = next((p.link for p in observation.fixed if p.name == name), "identity")
    response = design.response.take(rows)

    def log_likelihood(step: Any) -> np.ndarray:
        moved = values | {name: INVERSES[link](LINKS[link](values[name]) + step)}
        return Distribution(observation, moved, moved).log_likelihood(response)[:count]

    step, middle = STEP * unit, log_likelihood(0.0)
    steps = [step] if classes is None else step * np.eye(classes)[..., None, None]
    up, down = (
        np.hstack([log_likelihood(sign * each) - middle for each in steps])
        for sign in (1, -1)
    )
    slope = (up - down) / (2 * step)
    square = (
        np.minimum(slope**2, np.abs(slope)) if observation.family.discrete else slope**2
    )
    return np.array([slope, np.maximum(-(up + down) / step**2, square)])
