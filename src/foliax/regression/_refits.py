"""Fits in which one row has less of its weight, and the priors stay as they are."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from foliax import inference
from foliax.errors import InputError
from foliax.regression._sample import sample
from foliax.regression.analysis._draws import Draws, stream
from foliax.regression.analysis._tempering import log_predictive
from foliax.regression.design import Design, Designs

if TYPE_CHECKING:
    import xarray as xr

    from foliax.regression._fit import Fit

MAX_REFITS, MAX_WORK = 100, 2e8
"""The work is sweeps × (rows + parameters + `OVERHEAD`), over all chains and refits. It
allows all the refits to a small model that mixes well, and ten at 10,000 rows."""
MAX_COUNTED = 1e10
"""Of the sampler's own count of work, about ten seconds of a core. It alone knows what
wide tables, dense bases and long trajectories cost, but only after a refit."""
OVERHEAD = 500
"""A sweep's share of warm-up and of fixed costs is like that of so many rows."""
ESS, MIN_SWEEPS = 1500, 200
"""A refit's chains are as long as the fit's, or less if that gives such an ESS."""
MAX_R_HAT = 1.05  # Only one number is wanted of a refit, and its ESS is checked.
MAX_DRAWS = 20_000  # More would hardly lower a row's error.


class Refits:
    """Each has a fixed number of sweeps, so their work is roughly known beforehand.

    Attributes:
        count: How many have been made.
    """

    def __init__(self, fit: "Fit", budget: float) -> None:
        self._fit = fit
        self._whole: Any = getattr(fit, "_whole", None) or fit
        posterior, found = self._whole.trace["posterior"], self._whole._diagnostics
        chains, length = posterior.sizes["chain"], posterior.sizes["draw"]
        length *= posterior.attrs.get("thin", 1)
        enough = max(MIN_SWEEPS, length * ESS / np.fmax(found.ess.min(), 1))
        sweeps = int(min(length, enough))
        size = len(self._whole._rows.weights) + len(found.r_hat) + OVERHEAD
        self._settings = inference.Settings(chains, sweeps, progress=False)
        self._seed = int(posterior.attrs["seed"])
        self._left = budget * min(MAX_REFITS, MAX_WORK / (chains * sweeps * size))
        self._work_left, self.count = budget * MAX_COUNTED, 0

    @property
    def spent(self) -> bool:
        return self._left < 1 or self._work_left <= 0

    def log_predictive(self, row: int) -> tuple[float, bool]:
        """Of the row given the others, or NaN, and whether that is precise."""
        if self.spent:
            return math.nan, False
        whole = self._log_likelihood(self._fit.trace, row)
        return log_predictive(whole, lambda share: self._refit(row, share))

    def _refit(self, row: int, share: float) -> np.ndarray | None:
        """None past the budget, if it does not converge, or if the model allows no such
        weight, as with correlated residuals."""
        if self.spent:
            return None
        self._left -= 1
        whole, own = self._whole, self._fit.trace["posterior"].attrs.get("response")
        design = lessened(whole._training, own, row, share)
        try:
            regression = whole._recipe.specify(design)
        except InputError:
            return None
        self.count += 1
        seed = stream(self._seed, "refit", row, str(share)).integers(2**32)
        settings = replace(self._settings, seed=int(seed))
        trace, _, result = sample(regression, settings, warn=False)
        self._work_left -= result.work
        if result.interrupted:
            raise KeyboardInterrupt
        if not result.diagnostics.r_hat.max() <= MAX_R_HAT:
            return None
        if whole is not self._fit:
            trace = whole._recipe.trace_of(own, trace)
        return self._log_likelihood(trace, row)

    def _log_likelihood(self, trace: "xr.DataTree", row: int) -> np.ndarray:
        """(chain, draw), with the row's whole weight."""
        draws = Draws(trace, MAX_DRAWS)
        found = self._fit._scores(self._fit._training, draws)
        return found.log_likelihood(np.array([row])).reshape(draws.shape)


def lessened(design: Any, response: str | None, row: int, share: float) -> Any:
    """With that share of a row's weight. Of several responses, that is in all, or in
    the `response` among whose own rows it is counted."""

    def changed(own: Design, where: Any) -> Design:
        weights = own.weights.copy()
        weights[where] *= share
        return replace(own, weights=weights, full_weights=own.weights)

    if not isinstance(design, Designs):
        return changed(design, row)
    if response is not None:
        return Designs.of(
            design.parts | {response: changed(design.parts[response], row)}
        )
    return Designs.of(
        {k: changed(e, e.positions == row) for k, e in design.parts.items()}
    )
