"""By how much the average of a pool's cross-validation scores is too high.

The target is the score of the pooled posterior on new rows that have all their values.
But imputations are drawn from a model of every row, so a row that is left out still
informs the fit through them. Let W be the parameters' covariance within a fit, B that
of their means between the M fits, and r = tr(W⁻¹B). To second order:

- A fit gains r / 2 on its own table from the noise of that table's imputations.
- The pool's estimate has the covariance W + (1 + 1 / M) B, where each fit allows only
  for W. That hides r of the optimism, as in the AIC for incomplete data, and r / 2M.

So the average is too high by (3 + 1 / M) r / 2. A row's part of r is the variance
between the fits of its score, with its own values held fixed.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from foliax.regression.analysis._draws import Draws, in_chunks
from foliax.regression.analysis._elpd import log_mean
from foliax.regression.analysis._pooling import agreeing

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

DRAWS = 1000
"""Their Monte Carlo error adds about a thousandth to r for each parameter."""
MIN_SHARE = 0.05
"""Importance weights whose effective size is a smaller share of the draws fail."""


def imputation_cost(fits: Sequence["Fit"], scores: np.ndarray) -> np.ndarray:
    """For each row that counts. `scores` are its own in each fit, as (fit, row)."""
    weights = fits[0]._training.weights
    counted = np.flatnonzero(weights)
    tables = [each._training.table for each in fits]
    imputed = (~agreeing(tables) & tables[0].notna()).to_numpy().any(1)[counted]
    if not imputed.any():
        return np.zeros(len(counted))
    rows = counted[imputed]
    pairs = zip(fits, np.roll(range(len(fits)), -1), strict=True)
    found = weights[rows] * np.stack([_scores(e, fits[i], rows) for e, i in pairs], 1)
    own, others, own_within, others_within = found
    with np.errstate(invalid="ignore"):
        variances = scores.var(0, ddof=1)
        variances[imputed] = np.mean((np.roll(own, -1, 0) - others) ** 2, 0) / 2
        # This is r too. Effects of single rows inflate it, and outliers the other.
        lost = np.nan_to_num(np.mean(own_within - others_within, 0), nan=np.inf).sum()
    known = np.isfinite(variances)
    variances[~known] = variances[known].mean() if known.any() else 0
    share = np.clip(lost / (variances.sum() or 1), 0, 1)
    return (3 + 1 / len(fits)) / 2 * share * variances


def _scores(fit: "Fit", other: "Fit", rows: np.ndarray) -> np.ndarray:
    """The fit's log density of those rows, in its own table and in the other's: first
    with its own row left out, or NaN if that fails, and then with it left in."""
    draws = Draws(fit.trace, DRAWS)
    ours, theirs = (
        fit._scores(fit._observed(each._training.table, "drop"), draws, 0)
        for each in (fit, other)
    )

    @np.errstate(all="ignore")
    def scored(some: np.ndarray) -> np.ndarray:
        both = np.array([each.log_likelihood(some) for each in (ours, theirs)])
        ratios = -both[0] - log_mean(-both[0])[:, None]
        usable = log_mean(2 * ratios) < -np.log(MIN_SHARE)
        return np.r_[np.where(usable, log_mean(both + ratios), np.nan), log_mean(both)]

    return np.hstack(list(in_chunks(scored, rows, 2 * ours.width)))
