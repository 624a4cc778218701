"""What a row's score gains from its own part in a Cox baseline's splines.

Their knots, heights and scale of time are learned from the rows, and stay as they are
in a fit that leaves some out. So they are learned again without each fold. Given the
predictor, the baseline is fitted to the other rows with the old splines and with the
new, and the fold's rows are scored by both. The difference is their gain.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from foliax.regression.analysis._draws import Draws, in_chunks, stream
from foliax.regression.analysis._predictions import Predictions
from foliax.regression.data import ALONE
from foliax.regression.families._cox import Cox

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

FOLDS = 20
"""For leave-one-out. With 95% of the rows, the splines are about as good as with
all."""
DRAWS = 400  # Both scores share the error of a row's mean relative hazard.
MAX_STEPS, SETTLED = 200, 1e-4
"""Of EM, which ends once no coefficient changes by more than that share."""


def baseline_cost(fit: "Fit", folds: np.ndarray | None = None) -> np.ndarray:
    """For each row that counts, and 0 in other families. `folds` are those rows'."""
    weights = fit._training.weights
    counted, cost = np.flatnonzero(weights), np.zeros(len(weights))
    if folds is None:
        folds = stream(0, "folds").permutation(len(counted)) % FOLDS
    every = np.full(len(weights), -1)
    every[counted] = folds
    for part in (parts := fit._scored_parts()) or [fit]:
        if isinstance(family := part._recipe.observation.family, Cox):
            at = fit._training.parts[part._recipe.response].places if parts else ...  # pyright: ignore[reportAttributeAccessIssue]
            cost[at] += _gains(part, family, every[at])
    return cost[counted]


def _gains(fit: "Fit", family: Cox, folds: np.ndarray) -> np.ndarray:
    design, gains = fit._training, np.zeros(len(folds))
    found = Predictions(fit._recipe, design, Draws(fit.trace, DRAWS), 0, "link")
    means = in_chunks(lambda r: np.exp(found(r)).mean(1), np.arange(len(folds)), DRAWS)
    risk, alpha = np.hstack(list(means)), np.mean(fit.priors["baseline"].alpha)  # pyright: ignore[reportAttributeAccessIssue]
    ended, old = family.observed(design.response), _Splines(family, fit, risk, alpha)
    for out in (folds == fold for fold in np.unique(folds[folds >= 0])):
        if (weights := design.weights * ~out) @ ended:
            again = family.with_formulas(replace(design, weights=weights), ALONE)
            new = _Splines(again, fit, risk, alpha)
            gains[out] = (old.scores(weights) - new.scores(weights))[out]
    return design.weights * np.where(np.isfinite(gains), gains, 0)


class _Splines:
    """A row's hazard is its `risk` · Σ cₖ hₖ(t). A stratum's shares of c are
    Dirichlet(α), and their sum has a prior worth one event, at 1."""

    def __init__(self, family: Cox, fit: "Fit", risk: np.ndarray, alpha: float) -> None:
        response = fit._training.response
        seen, ending, waiting, *_ = family.statistic(response)
        self.ended, self.seen = family.observed(response) > 0, seen > 0
        self.within = self.ended & ~self.seen
        self.ending, self.waiting = (risk * np.array(e) for e in (ending, waiting))
        self.strata = np.repeat(range(len(family.sizes)), family.sizes)
        self.alpha, self.sizes = alpha, np.take(family.sizes, self.strata)

    @np.errstate(all="ignore")
    def scores(self, weights: np.ndarray) -> np.ndarray:
        """Each row's log-likelihood, at the c that is fitted with those weights.

        EM shares each event out among the splines. An interval holds a Poisson number
        of events, given that it holds any.
        """
        exposures = self.waiting @ weights + self.ending @ (weights * self.within)
        used, c = self.ended & (weights > 0), 1 / self.sizes
        ending, seen, own = self.ending[:, used], self.seen[used], weights[used]
        for _ in range(MAX_STEPS):
            total = c @ ending
            events = c * (ending @ (own / np.where(seen, total, -np.expm1(-total))))
            level = np.bincount(self.strata, c)[self.strata]
            rates = exposures + (self.alpha * self.sizes - 1).clip(0) / level + 1
            last, c = c, (events + self.alpha) / rates
            if np.abs(c / last - 1).max() < SETTLED:
                break
        total = c @ self.ending
        chances = np.where(self.seen, total, -np.expm1(-total))
        return np.where(self.ended, np.log(chances), 0) - c @ self.waiting
