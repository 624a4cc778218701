"""Leave-one-out cross-validation: importance sampling, and where that fails,
integration over the row's own effect, and where that fails, refits."""

import math
import numbers
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from tqdm import tqdm

from foliax.errors import InputError, warn
from foliax.regression._refits import Refits
from foliax.regression.analysis._baseline_cost import baseline_cost
from foliax.regression.analysis._draws import NUMBERS, Draws, chunk_length, in_chunks
from foliax.regression.analysis._elpd import totals
from foliax.regression.analysis._own_effects import OwnEffects, packed
from foliax.regression.analysis._psis import distinct, leave_out, psis, tail_length

if TYPE_CHECKING:
    from foliax.regression._fit import Fit
    from foliax.regression.analysis._loo_result import LOO

MIN_DRAWS = 100  # Fewer leave under 20 in a tail, too few to fit.
INTEGRATED_DRAWS = 2400
"""Integrated scores vary little, and 2,155 draws are enough to trust a k of 0.7."""
BUDGET = 20_000
"""Of rows that integrals read: each row, and the others of its level."""
MARGIN = 0.3
"""An estimate of k errs by up to so much. Where some rows fail, others that are so near
the limit are like them, and their small biases would add up."""
PSIS, INTEGRATED, REFITTED = range(3)


def loo(
    fit: "Fit",
    draws: int | None = None,
    progress: bool = True,
    *,
    budget: float = 1.0,
) -> "LOO":
    """Each row's log predictive density given all the other rows, and their sum.

    It starts from Pareto-smoothed importance sampling. A row whose Pareto k is too high
    for that has its own group effect integrated out, or else the model is fitted again
    without it. A row is left out with all of its weight, and rows of weight 0 do not
    count. The fit's seed fixes the result.

    Args:
        draws: At most so many in all. By default 4,000, or more while rows × draws is
            under 20 million.
        progress: Whether to show a bar, once a few seconds have passed.
        budget: Multiplies the work that may go into integrals and into refits. 1 allows
            integrals over 20,000 rows, and 100 refits of a small model. 0 gives plain
            PSIS, and `math.inf` sets no limit.

    Returns:
        ArviZ's `ELPDDataLOO`. Its `method` also says how each row was treated, and
        `doubtful` which rows remain unreliable.

    Warns:
        UserWarning: If some rows' estimates are still unreliable.
    """
    from foliax.regression.analysis._loo_result import LOO, METHODS

    fit._require_posterior("loo()")
    if not (isinstance(budget, numbers.Real) and budget >= 0):
        raise InputError(f"budget must be a number from 0 up, not {budget!r}.")
    design = fit._training
    chosen = Draws.enough(fit.trace, draws, len(design.rows))
    if chosen.count < MIN_DRAWS:
        raise InputError(f"loo() needs {MIN_DRAWS} draws, not {chosen.count}.")
    counted = np.flatnonzero(design.weights)
    examples, position = distinct(design, counted)
    elpd, within, first = psis(fit, chosen, examples, progress)
    good = min(1 - 1 / math.log10(chosen.count), 0.7)
    found = _Estimates(examples, elpd, within, first.copy(), 0 * examples + PSIS, good)

    cure = f"loo(budget={10 * budget or 1:g}) allows more work on them."
    if fit._rows_were_split:
        cure = "Mending them needs all rows, but those were split over processes."
    elif budget and (first > good).any():
        found.integrate(fit, min(chosen.count, INTEGRATED_DRAWS), budget, progress)
        if not fit.converged:
            cure = "They are refitted only once the fit itself has converged."
        elif not found.refit(fit, budget, progress):
            cure = "Refits did not settle them."
    shape = found.shape[position]
    if bad := int(np.sum(shape > good)):
        warn(
            f"Pareto k is above {good:.2f} in {bad:,} of {len(shape):,} rows, so their "
            "leave-one-out estimates are unreliable. The result's doubtful says which. "
            f"{cure} kfold() does not rest on importance sampling."
        )
    elpd = found.elpd[position]
    if budget and not fit._rows_were_split:
        elpd = elpd - baseline_cost(fit)
    scores = totals(fit, counted, elpd, within[position], "rows")
    by_row = {
        "pareto_k": shape,
        "influence_pareto_k": first[position],
        "method": METHODS[found.method[position]],
    }
    coordinates = scores["elpd_i"].coords
    scores |= {k: xr.DataArray(each, coordinates, name=k) for k, each in by_row.items()}
    return LOO(
        **scores,
        n_samples=chosen.count,
        warning=bad > 0,
        good_k=good,
        refits=found.refits,
    )


@dataclass
class _Estimates:
    """Of the distinct rows. Its methods improve them in place."""

    rows: np.ndarray
    elpd: np.ndarray
    within: np.ndarray
    shape: np.ndarray
    method: np.ndarray
    good: float
    refits: int = 0

    def worst(self, limit: float) -> np.ndarray:
        """The places of those whose k is above it. The unreliable ones come first, and
        of those the ones that lose most by being left out."""
        at = np.flatnonzero(self.shape > limit)
        with np.errstate(invalid="ignore"):
            gain = self.elpd[at] - self.within[at]
        return at[np.lexsort([gain, self.shape[at] <= self.good])]

    def integrate(self, fit: "Fit", count: int, budget: float, progress: bool) -> None:
        """First over each row's most private effect, and then over the next."""
        own, left = OwnEffects(fit, count), budget * BUDGET
        if not own.ranks:
            return
        tail = tail_length(fit, Draws(fit.trace, count))
        measured = bool(getattr(fit._training, "measured", None))
        for rank in range(own.ranks):
            at = self.worst(self.good if rank else self.good - MARGIN)
            sizes = own.sizes(self.rows[at], rank)
            allowed = (sizes > 0) & (np.cumsum(sizes) <= left)
            left -= sizes[allowed].sum()
            packs = list(packed(at[allowed], sizes[allowed], chunk_length(count)))

            def scored(one: np.ndarray, packs: list = packs, rank: int = rank) -> tuple:
                at = packs[one[0]]
                with np.errstate(all="ignore"):
                    values = own.log_likelihood(self.rows[at], rank)
                done = np.isfinite(values).all(1)
                return at[done], leave_out(values[done], tail)

            parts = in_chunks(scored, np.arange(len(packs)), NUMBERS)
            bar = tqdm(
                parts, "Integrating", len(packs), False, disable=not progress, delay=3
            )
            for at, (elpd, _, shape) in bar:
                # Integrated ratios vary less than plain ones, whatever their k. With
                # me(), the first ones were integrated too, over the true values.
                plain = (self.method[at] == PSIS) & (not measured)
                better = plain | (shape < self.shape[at])
                at = at[better]
                self.elpd[at], self.shape[at] = elpd[better], shape[better]
                self.method[at] = INTEGRATED

    def refit(self, fit: "Fit", budget: float, progress: bool) -> bool:
        """Whether the budget was used up."""
        refits, places = Refits(fit, budget), self.worst(self.good)
        for at in tqdm(places, "Refitting", leave=False, disable=not progress, delay=3):
            elpd, precise = refits.log_predictive(int(self.rows[at]))
            if math.isfinite(elpd):
                self.elpd[at], self.method[at] = elpd, REFITTED
                self.shape[at] = 0 if precise else self.shape[at]
        self.refits = refits.count
        return refits.spent
