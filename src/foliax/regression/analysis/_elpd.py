"""What leave-one-out and K-fold share: log scores, their totals and their kind."""

import hashlib
import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from foliax.regression.analysis._draws import Draws
from foliax.regression.analysis._predictions import Predictions
from foliax.regression.families import Family

if TYPE_CHECKING:
    from foliax.regression._fit import Fit


PROBABILITIES, DENSITIES, UNKNOWN = "probabilities", "densities", "unknown"
MIXED = "probabilities for some values and densities for others"

_SIMULATED = 100
"""So many rows and draws show a point mass that holds a thousandth of the responses."""


def totals(
    fit: "Fit", rows: np.ndarray, elpd: np.ndarray, within: np.ndarray, unit: str
) -> dict[str, Any]:
    """What ArviZ's results share. `unit` is what is left out at a time."""
    from arviz_stats.base.array import array_stats

    with np.errstate(invalid="ignore"):
        total, error, parameters, _ = array_stats.loo_summary(elpd, within - elpd)
    labels = {"row": fit._training.rows[rows].to_flat_index().to_numpy()}
    marks = describe_scores(fit, rows) | {"left_out": unit}
    return {
        "elpd": float(total),
        "se": float(error),
        "p": float(parameters),
        "n_data_points": len(rows),
        "scale": "log",
        "elpd_i": xr.DataArray(elpd, labels, "row", "elpd_i", marks),
    }


def log_sum(values: np.ndarray) -> np.ndarray:
    """log Σ exp over the last axis, in a third of the time that SciPy's takes."""
    largest = np.nan_to_num(values.max(-1))
    shifted = values - largest[..., None]
    with np.errstate(divide="ignore"):
        return largest + np.log(np.exp(shifted, shifted).sum(-1))


def log_mean(values: np.ndarray) -> np.ndarray:
    return log_sum(values) - math.log(values.shape[-1])


def describe_scores(fit: "Fit", rows: np.ndarray) -> dict[str, str]:
    """Attributes for an array of these rows' scores, which `compare` reads."""
    if not (parts := fit._scored_parts()):
        return {"response": _digest(fit, rows), "scores": _kind(fit, rows)}
    each = [describe_scores(e, np.flatnonzero(e._training.weights)) for e in parts]
    found = {key: ", ".join(own[key] for own in each) for key in each[0]}
    kinds = [own["scores"] for own in each]
    if UNKNOWN in kinds or len(set(kinds)) == 1:
        found["scores"] = UNKNOWN if UNKNOWN in kinds else kinds[0]
    return found


def _kind(fit: "Fit", rows: np.ndarray) -> str:
    """Whether the rows that are not censored have probabilities or densities.

    A censored row has a probability in any family. A user's own family need not say
    that it is discrete, since its simulated responses show it.
    """
    recipe, response = fit._recipe, fit._training.response.take(rows)
    if response.interval is not None and np.less(*response.interval.T).all():
        return PROBABILITIES
    if recipe.observation.family.mixed:
        seen = recipe.observation.family.has_density(response.values)
        return DENSITIES if seen.all() else MIXED
    if not isinstance(recipe.given_family, Family) or recipe.given_family.discrete:
        return PROBABILITIES if recipe.observation.family.discrete else DENSITIES
    if recipe.given_family.draw is None:
        return UNKNOWN if (response.values % 1 == 0).all() else DENSITIES
    draws = Draws(fit.trace, _SIMULATED)
    simulate = Predictions(recipe, fit._training, draws, seed=0, kind="response")
    values = simulate(rows[:: max(1, len(rows) // _SIMULATED)])
    whole = values == np.round(values)
    if whole.all():
        return PROBABILITIES
    return MIXED if np.isin(values[whole], response.values).any() else DENSITIES


def _digest(fit: "Fit", rows: np.ndarray) -> str:
    """Equal for fits that predict the same things, however their labels are coded.

    The interval from y − ½ to y + ½ is the same thing as the whole number y.
    """
    response, weights = fit._training.response.take(rows), fit._training.weights[rows]
    bounds = response.interval
    if bounds is None:
        bounds = np.column_stack([response.values, response.values])
    elif np.less(*bounds.T).all() and (bounds[np.isfinite(bounds)] % 1 == 0.5).all():
        bounds = bounds + np.array([0.5, -0.5])
    values = bounds.ravel()
    if response.parts is not None:
        values = np.sort(response.parts).ravel()
    elif response.labels is not None or np.isin(values, (0, 1)).all():
        values = pd.factorize(values)[0]
    trials = np.ones(len(rows)) if response.trials is None else response.trials
    return hashlib.sha256(np.hstack([values, trials, weights]) + 0.0).hexdigest()
