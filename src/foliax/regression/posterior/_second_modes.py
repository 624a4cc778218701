"""Look for true values of `mi()` and `me()` that have two modes."""

from dataclasses import replace
from typing import TYPE_CHECKING

import jax
import numpy as np

from foliax.errors import InputError
from foliax.regression.posterior._approximation import Approximation

if TYPE_CHECKING:
    from foliax.regression.posterior._true_values import TrueValuesLast

GRID = np.linspace(-8, 8, 129)
"""In a variable's sds: where a second mode of a true value is looked for."""
VALLEY, LOWER = 2.0, 4.0
"""In log density: the least dip that holds a chain, and the lowest peak that counts."""
MAX_CHECKED = 2000
"""Of rows. So many show second modes in any share of them that could matter."""


def check_one_mode(found: "TrueValuesLast", fitted: Approximation) -> None:
    """Refuse a formula that is not monotone in a variable, if that gives any of its
    values two separate modes. No move would carry each between its own."""
    placed = found.rest.place(np.zeros((found.rest.size, 1)))
    for k, key in enumerate(found.keys):
        term, units = fitted.submodel.terms[key[0]], found.units[k][:MAX_CHECKED]
        errors = found.errors[k, units, None]
        sd = min(
            np.median(errors), fitted.submodel.predictors[term.predictors[0]].spread
        )
        logs = -0.5 * ((found.reference[k, units, None] + sd * GRID) / errors) ** 2
        turns = np.zeros(len(units), bool)
        for whole in found.readings:
            some = jax.tree.map(
                lambda a, rows=whole.rows[units]: a[rows], replace(whole, rows=None)
            )
            linear, fixed = some.linear(placed)
            for (j, place), values in some.loadings.items():
                linear[place] = linear[place] + values * sd * GRID * (j == k)
            with np.errstate(all="ignore"):
                etas, slopes = some.composed(linear)
                logs = logs + np.asarray(some.kernel(etas, fixed))
            for own in (own[k] for own in slopes if k in own):
                turns |= (own.min(1) < 0) & (own.max(1) > 0)
        logs = np.nan_to_num(logs[turns], nan=-1e30, neginf=-1e30)
        left, right = (np.maximum.accumulate(logs[:, ::s], 1)[:, ::s] for s in (1, -1))
        lower = np.minimum(left, right)
        apart = (lower - logs > VALLEY) & (lower > left[:, -1:] - LOWER)
        if apart.any():
            raise InputError(
                f"The formula rises and falls with {term.name!r}, and in "
                f"{apart.any(1).sum():,} rows that leaves its true value two separate "
                "possibilities, which foliax cannot sample. Impute it elsewhere, and "
                "join the fits with foliax.pool."
            )
