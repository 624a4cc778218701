"""More draws for a finished fit."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from foliax import inference
from foliax.errors import InputError
from foliax.regression._sample import sample
from foliax.regression.analysis._imputed import draw_prior_values
from foliax.regression.analysis._stored_method import sampler_of
from foliax.samplers import Info

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

STATISTICS = {"acceptance": "acceptance_rate"}
"""Where `sample_stats` has another name for a field of `Info`."""


def extend(fit: "Fit", draws: int, *, progress: bool = True) -> "Fit":
    """A new fit, in which each chain has gone on for `draws` more draws.

    The draws are those that asking for them all at once would have given. Warm-up is
    repeated. Groups that you added to the trace are left out.

    Warns:
        ConvergenceWarning: If the draws still miss the criteria.
    """
    if inference.Settings(draws=draws).draws is None:
        raise InputError("Say how many more draws each chain is to make.")
    recipe, before = fit._recipe, fit.trace["posterior"].attrs
    if fit._rows is None:
        raise InputError("This fit was saved without its rows, so it cannot go on.")
    if fit._rows_were_split:
        raise InputError(
            "This fit's rows were split over processes. To extend it, make the same "
            "call again with its checkpoint and more draws."
        )
    past, method = _past(fit), sampler_of(recipe.method)
    settings = inference.Settings(
        past.ending.chains, past.ending.draws + draws, progress=progress, past=past
    )
    regression = recipe.specify(fit._training)
    trace, verdict, result = sample(
        regression, settings, method, prior_only=recipe.prior_only
    )
    for name in trace["posterior"].attrs.keys() & before.keys():
        if str(name).endswith("_time"):
            trace["posterior"].attrs[name] += before[name]
    if "observed_data" in fit.trace:
        trace["observed_data"] = fit.trace["observed_data"].to_dataset()
    found = replace(
        fit,
        trace=trace,
        verdict=verdict,
        _diagnostics=result.diagnostics,
        _ending=result.ending,
    )
    if recipe.prior_only:
        draw_prior_values(found)
    return found


def _past(fit: "Fit") -> inference.Past:
    """A fit saved without an ending goes on from where warm-up leaves the chains."""
    posterior, statistics = fit.trace["posterior"], fit.trace["sample_stats"].variables
    chains, draws = posterior.sizes["chain"], posterior.sizes["draw"]
    seed, thin = posterior.attrs["seed"], posterior.attrs.get("thin", 1)
    ending = fit._ending or inference.Ending(seed, chains, draws * thin, thin)
    if (ending.chains, ending.draws) != (chains, draws):
        raise InputError("Chains or draws were cut from this fit, so it cannot go on.")
    parts = [
        *(fit._variable(name)[1] for name in fit._recipe.parameters),
        *(fit._variable(name)[1] for name in fit._recipe.levels),
        np.full((chains, draws, 1), np.nan),  # Traces do not keep the log density.
        *(statistics[STATISTICS.get(f, f)].values[..., None] for f in Info._fields),
    ]
    pieces = (
        np.concatenate([a[:, first : first + 64] for a in parts], 2).swapaxes(0, 1)
        for first in range(0, draws, 64)
    )
    return inference.Past(ending, pieces)
