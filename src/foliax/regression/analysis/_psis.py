"""Leave-one-out cross-validation by Pareto-smoothed importance sampling, in chunks."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from foliax.inference import ess
from foliax.regression.analysis._draws import Draws, chunk_length, in_chunks
from foliax.regression.analysis._elpd import log_mean, log_sum
from foliax.regression.analysis._integrated import integrated
from foliax.regression.analysis._pareto import smooth_tails

if TYPE_CHECKING:
    from foliax.regression._fit import Fit


def psis(fit: "Fit", draws: Draws, rows: np.ndarray, progress: bool) -> np.ndarray:
    """`leave_out` of those rows, without holding an array of draws × rows."""
    design, tail = fit._training, tail_length(fit, draws)
    found = fit._scores(design, draws)
    scored = found.log_likelihood
    if getattr(design, "measured", None) and not design.imputed:
        scored = integrated(fit, design, draws)
    parts = in_chunks(lambda r: leave_out(scored(r), tail), rows, found.width)
    chunks = math.ceil(len(rows) / chunk_length(found.width))
    parts = tqdm(parts, "Leaving out", chunks, False, disable=not progress, delay=3)
    return np.hstack(list(parts))


def tail_length(fit: "Fit", draws: Draws) -> int:
    """How many of a row's largest ratios are smoothed."""
    longest = 3 * math.sqrt(draws.count / _efficiency(fit, draws))
    return int(min(draws.count / 5, longest))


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


def distinct(design: Any, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Among `rows`, the first of each set of equal ones, and each one's set."""
    position = np.zeros(len(rows), np.int64)
    columns = [*(column for _, column in design.table.items()), design.weights]
    for column in columns:
        codes, values = pd.factorize(column, use_na_sentinel=False)
        position, found = pd.factorize(position * len(values) + codes[rows])
        if len(found) == len(position):
            break
    return rows[np.unique(position, return_index=True)[1]], position
