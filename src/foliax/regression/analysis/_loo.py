"""Leave-one-out cross-validation by Pareto-smoothed importance sampling, in chunks."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from tqdm import tqdm

from foliax.errors import InputError, warn
from foliax.inference import ess
from foliax.regression.analysis._draws import Draws, chunk_length, in_chunks
from foliax.regression.analysis._elpd import log_mean, log_sum, totals
from foliax.regression.analysis._integrated import integrated
from foliax.regression.analysis._pareto import smooth_tails

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDDataLOO

    from foliax.regression._fit import Fit

MIN_DRAWS = 100  # Fewer leave under 20 in a tail, too few to fit.


def loo(fit: "Fit", draws: int | None = None, progress: bool = True) -> "ELPDDataLOO":
    """PSIS-LOO, as ArviZ returns it, without holding an array of draws × rows.

    A row is left out with all of its weight, and rows of weight 0 do not count.

    Args:
        draws: At most so many in all. By default 4,000, or more while rows × draws is
            under 20 million.
        progress: Whether to show a bar, once a few seconds have passed.

    Warns:
        UserWarning: If a row's Pareto k is too high for its estimate to be trusted.
    """
    from arviz_stats.utils import ELPDDataLOO

    fit._require_posterior("loo()")
    design = fit._training
    chosen = Draws.enough(fit.trace, draws, len(design.rows))
    if chosen.count < MIN_DRAWS:
        raise InputError(f"loo() needs {MIN_DRAWS} draws, not {chosen.count}.")
    found = fit._scores(design, chosen)
    longest = 3 * math.sqrt(chosen.count / _efficiency(fit, chosen))
    tail = int(min(chosen.count / 5, longest))

    counted = np.flatnonzero(design.weights)
    columns = [*(column for _, column in design.table.items()), design.weights]
    examples, position = _distinct(columns, counted)
    scored = found.log_likelihood
    if getattr(design, "measured", None) and not design.imputed:
        scored = integrated(fit, design, chosen)
    parts = in_chunks(lambda r: leave_out(scored(r), tail), examples, found.width)
    chunks = math.ceil(len(examples) / chunk_length(found.width))
    parts = tqdm(parts, "Leaving out", chunks, False, disable=not progress, delay=3)
    elpd, within, shape = np.hstack(list(parts))[:, position]

    good = min(1 - 1 / math.log10(chosen.count), 0.7)
    if bad := int(np.sum(shape > good)):
        warn(
            f"Pareto k is above {good:.2f} in {bad:,} of {len(shape):,} rows, so their "
            "leave-one-out estimates are unreliable. The result's pareto_k says which; "
            "kfold() does not have this weakness."
        )
    scores = totals(fit, counted, elpd, within, "rows")
    return ELPDDataLOO(
        **scores,
        n_samples=chosen.count,
        warning=bad > 0,
        good_k=good,
        pareto_k=xr.DataArray(shape, scores["elpd_i"].coords, name="pareto_k"),
    )


def leave_out(log_likelihood: np.ndarray, tail: int) -> np.ndarray:
    """Each row's log predictive density left out and left in, and its Pareto k.

    Smoothing changes only a row's `tail` largest importance ratios. For every other
    draw, ratio × likelihood is 1.
    """
    count = log_likelihood.shape[1]
    body = count - tail
    ratios = -log_likelihood
    ratios.partition(body - 1)
    ratios[:, body:].sort()
    largest = ratios[:, -1].copy()
    with np.errstate(all="ignore"):
        ratios -= largest[:, None]
        raw = ratios[:, body:].copy()
        np.exp(ratios, ratios)
        shape, smoothed = smooth_tails(ratios[:, body:], ratios[:, body - 1])
        gains = np.where(np.isfinite(shape)[:, None], np.log(smoothed) - raw, 0)
        weighted = np.logaddexp(math.log(body), log_sum(gains))
        elpd = weighted - np.log(ratios[:, :body].sum(1) + smoothed.sum(1)) - largest
        # Dividing is quicker than a second exponential, but can overflow.
        within = np.log(np.reciprocal(ratios, ratios).mean(1)) - largest
    overflowed = ~np.isfinite(within)
    within[overflowed] = log_mean(log_likelihood[overflowed])
    impossible = largest == np.inf
    elpd[impossible], shape[impossible] = -np.inf, np.inf
    return np.stack([elpd, within, shape])


def _efficiency(fit: "Fit", draws: Draws) -> float:
    """The parameters' mean ESS per draw, which ArviZ lets set the tail's length."""
    chains, length = draws.shape
    if chains == 1 or length < 4:
        return 1.0
    half, sizes = length // 2, []
    for name in fit.trace["posterior"].data_vars:
        values = draws[str(name)].reshape(chains, length, -1)

        def some(elements: np.ndarray, values: np.ndarray = values) -> np.ndarray:
            part = np.moveaxis(values[..., elements], 2, 0)
            with np.errstate(divide="ignore", invalid="ignore"):
                return ess(np.concatenate([part[..., :half], part[..., -half:]], 1))

        sizes += in_chunks(some, np.arange(values.shape[2]), draws.count)
    return float(np.hstack(sizes).mean()) / draws.count


def _distinct(columns: list[Any], rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Among `rows`, the first of each set of equal ones, and each one's set."""
    position = np.zeros(len(rows), np.int64)
    for column in columns:
        codes, values = pd.factorize(column, use_na_sentinel=False)
        position, found = pd.factorize(position * len(values) + codes[rows])
        if len(found) == len(position):
            break
    return rows[np.unique(position, return_index=True)[1]], position
