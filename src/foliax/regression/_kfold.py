"""K-fold cross-validation, by fitting again with each fold's weights set to zero.

Groups, areas and times then keep their places. One that lies wholly in the fold is
sampled from its distribution given the others, as a new one would be.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from foliax import inference
from foliax.errors import ConvergenceWarning, InputError, prefixed, warn
from foliax.regression._sample import sample
from foliax.regression.analysis._baseline_cost import baseline_cost
from foliax.regression.analysis._columns import group_rows
from foliax.regression.analysis._draws import Draws, choose_seed, in_chunks, stream
from foliax.regression.analysis._elpd import log_mean, totals

if TYPE_CHECKING:
    import xarray as xr
    from arviz_stats.utils import ELPDDataLOOKFold

    from foliax.regression._fit import Fit


def kfold(
    fit: "Fit", k: int = 10, by: Any = None, seed: int = 0, progress: bool = True
) -> "ELPDDataLOOKFold":
    """Fit the model `k` more times, and score each row by the fit that lacks it.

    The result is ArviZ's. Its `elpd_i` has each row's fold as a coordinate.

    Args:
        by: Keeps groups of rows together, to measure prediction for new groups. It is
            the name of a column that the formula uses, or one label a row.
        seed: Fixes the folds and the fits. Models of the same rows get the same folds.

    Warns:
        ConvergenceWarning: If one of the fits has not converged.
    """
    from arviz_stats.utils import ELPDDataLOOKFold

    fit._require_posterior("kfold()")
    if fit._rows_were_split:
        raise InputError("kfold() needs all rows, but they were split over processes.")
    design, recipe, seed = fit._training, fit._recipe, choose_seed(seed)
    counted = np.flatnonzero(design.weights)
    unit, members = "rows", counted
    if by is not None:
        unit, members = "groups", group_rows(by, design.table)[1][counted]
    distinct, members = np.unique(members, return_inverse=True)
    if not isinstance(k, int | np.integer) or not 2 <= k <= len(distinct):
        raise InputError(
            f"k must be a whole number from 2 to the number of {unit}, "
            f"{len(distinct):,}, not {k!r}."
        )
    folds = stream(seed, "folds").permutation(len(distinct))[members] % k

    def score(
        trace: "xr.DataTree", rows: np.ndarray, past: Any = None
    ) -> tuple[np.ndarray, int]:
        draws = Draws.enough(trace, None, len(design.rows))
        found = fit._scores(design, draws, past=past)
        each = found.log_likelihood
        parts = in_chunks(lambda r: log_mean(each(r)), rows, found.width)
        return np.hstack(list(parts)), draws.count

    elpd, verdicts = np.empty(len(counted)), []
    for fold in range(k):
        weights = design.weights.copy()
        weights[counted[folds == fold]] = 0
        kept = replace(design, weights=weights)
        with prefixed(f"Without fold {fold} of {k}: "):
            regression = recipe.specify(kept)
        settings = inference.Settings(seed=seed + fold, progress=progress)
        trace, verdict, result = sample(regression, settings, warn=False)
        if result.interrupted:
            raise KeyboardInterrupt
        elpd[folds == fold] = score(trace, counted[folds == fold], kept)[0]
        verdicts += filter(None, [verdict])
    if verdicts:
        warn(f"In {len(verdicts)} of {k} folds: {verdicts[0]}", ConvergenceWarning)

    within, count = score(fit.trace, counted)
    scores = totals(fit, counted, elpd - baseline_cost(fit, folds), within, unit)
    scores["elpd_i"].coords["fold"] = ("row", folds)
    return ELPDDataLOOKFold(
        **scores,
        n_samples=count,
        warning=bool(verdicts),
        good_k=None,  # pyright: ignore[reportArgumentType]
        n_folds=int(k),
    )
