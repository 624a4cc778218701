"""What leave-one-out and K-fold share: means of likelihoods, and their totals."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from foliax.regression.analysis._predict import row_coordinate
from foliax.regression.analysis._scored import describe_scores

if TYPE_CHECKING:
    from foliax.regression._fit import Fit


def totals(
    fit: "Fit", rows: np.ndarray, elpd: np.ndarray, within: np.ndarray, unit: str
) -> dict[str, Any]:
    """What ArviZ's results share. `unit` is what is left out at a time."""
    from arviz_stats.base.array import array_stats

    with np.errstate(invalid="ignore"):
        total, error, parameters, _ = array_stats.loo_summary(elpd, within - elpd)
    labels = {"row": row_coordinate(fit._training.rows[rows])}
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
