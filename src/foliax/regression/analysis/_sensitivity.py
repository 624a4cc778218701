"""How far the priors move each parameter, by power-scaling (Kallioinen et al. 2024).

With the priors p raised to a power α, the posterior mean of any f changes at the rate
Cov(f, log p). So the draws at hand tell it, and nothing is fitted again.
"""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from foliax.errors import InputError
from foliax.regression.analysis._draws import Draws, in_chunks
from foliax.regression.analysis._log_prior import as_priors_see

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

MIN_DRAWS, BATCHES = 100, 25
"""Errors come from the means of so many runs of draws, which allows for their
autocorrelation."""
SHIFT, SHARE = 0.3, 0.3
"""Larger ones are remarked on. They are near priorsense's threshold of 0.05."""
CLEAR = 3.0
"""In Monte Carlo errors. Hundreds of parameters then get about one remark by chance."""


def sensitivity(fit: "Fit", draws: int | None = None) -> pd.DataFrame:
    """How each parameter would change if the priors counted for more or for less.

    The priors are those that the fit prints. The distribution of group effects is part
    of the model, and is held. With z the normal score of a parameter's rank among its
    draws, the table has these columns:

    `shift`
        Cov(z, log prior): how far the priors pull it, in posterior sds. Halving their
        weight would take about half of that back.
    `share`
        −Cov(z², log prior): the part of its precision that the priors give. It is near
        0 where the data decide, and near 1 where they say nothing.
    `error`
        The larger Monte Carlo error of those two.
    `prior`
        The name of the prior that matters most to it.
    `diagnosis`
        "pulled by the prior" or "narrowed by the prior" if the shift or the share is
        above 0.3, and well above its error. Otherwise it is empty.

    Args:
        draws: At most so many in all. By default 4,000, or more for few parameters.
    """
    fit._require_posterior("sensitivity()")
    variables = {name: fit._variable(name)[0] for name in fit._recipe.parameters}
    names = [name for elements in variables.values() for name in elements]
    chosen = Draws.enough(fit.trace, draws, 10 * len(names))  # Ranking is dear.
    if chosen.count < MIN_DRAWS:
        raise InputError(f"sensitivity() needs {MIN_DRAWS} draws, not {chosen.count}.")
    seen = as_priors_see(fit, chosen)
    logs = np.array([np.zeros(chosen.count), *(each.log_prior() for each in seen)])
    logs -= logs.mean(1, keepdims=True)
    values = np.vstack([chosen.last(v).reshape(-1, chosen.count) for v in variables])
    parts = in_chunks(
        lambda some: _rates(values[some], logs), np.arange(len(names)), chosen.count
    )
    shift, share, *errors, strongest = np.hstack(list(parts))
    pulled = np.abs(shift) > np.maximum(SHIFT, CLEAR * errors[0])
    narrowed = share > np.maximum(SHARE, CLEAR * errors[1])
    remarks = ["pulled by the prior", "narrowed by the prior"]
    columns = {
        "shift": shift,
        "share": share,
        "error": np.maximum(*errors),
        "prior": np.array(["", *(each.name for each in seen)])[strongest.astype(int)],
        "diagnosis": np.select([pulled, narrowed], remarks, ""),
    }
    return pd.DataFrame(columns, index=pd.Index(names))


def _rates(values: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """For each row of `values`: its shift and share, their errors, and the row of the
    centred `logs` that adds most to them."""
    from scipy.stats import rankdata  # Slow to import.

    count = values.shape[1]
    z = special.ndtri((rankdata(values, axis=1) - 0.5) / count)
    both = np.array([z, np.mean(z**2, 1, keepdims=True) - z**2])
    each, products = both @ logs.T / count, both * logs.sum(0)
    runs = [run.mean(2) for run in np.array_split(products, BATCHES, axis=2)]
    errors = np.std(runs, 0, ddof=1) / BATCHES**0.5
    return np.vstack([each.sum(2), errors, np.hypot(*each).argmax(1)])
