"""Bayesian R²."""

from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from foliax.errors import InputError
from foliax.regression.analysis._draws import Draws, in_chunks
from foliax.regression.analysis._predictions import Predictions
from foliax.regression.analysis._summary import moments, summary_columns

if TYPE_CHECKING:
    from foliax.regression._fit import Fit


def r2(
    fit: "Fit",
    include_group_specific: bool = True,
    prob: float = 0.95,
    draws: int | None = None,
) -> pd.Series:
    """Bayesian R²: in each draw, var(μ) / (var(μ) + var(y − μ)) over the rows fitted.

    μ is the response's expectation, a count for the binomial family, and the variances
    are weighted. The result is a mean, an sd and an interval. `draws` is as for `loo`.
    """
    columns = summary_columns(prob)
    shares = fit._explained_shares(bool(include_group_specific), draws)
    return pd.Series(moments(shares, prob)[0], columns, name="r2")


def explained_shares(fit: "Fit", groups: bool, draws: int | None) -> np.ndarray:
    design = fit._training
    response, weights = design.response, design.weights / design.weights.sum()
    if fit._recipe.labelled:
        raise InputError("R² needs a response that is a number, not labels.")
    if fit._recipe.observation.family.circular:
        raise InputError("R² is not defined for angles.")
    if response.interval is not None or response.bounds is not None:
        raise InputError("R² is not defined for a censored or truncated response.")
    chosen = Draws.enough(fit.trace, draws, len(weights))
    found = Predictions(fit._recipe, design, chosen, groups=groups)
    centre = weights @ response.values

    def sums(rows: np.ndarray) -> np.ndarray:
        mean = found(rows)
        if response.trials is not None:
            mean = mean * response.trials[rows, None]
        parts = mean - centre, response.values[rows, None] - mean
        return np.array([[weights[rows] @ x, weights[rows] @ x**2] for x in parts])

    total = reduce(np.add, in_chunks(sums, np.flatnonzero(weights), found.width))
    explained, residual = (total[:, 1] - total[:, 0] ** 2).clip(0)
    return explained / (explained + residual)
