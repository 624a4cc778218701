"""Predictions and log-likelihoods, row by row."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from foliax.errors import Advice, InputError
from foliax.inference import trace_name
from foliax.regression.analysis._draws import ENOUGH, Draws, in_chunks
from foliax.regression.analysis._elpd import describe_scores
from foliax.regression.analysis._log_prior import log_prior
from foliax.regression.analysis._predictions import Predictions
from foliax.regression.analysis._residuals import read_past
from foliax.regression.analysis._summary import moments, summary_columns, with_classes
from foliax.regression.data._limits import check_numbers

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

type Kind = Literal["link", "mean", "response"]
type Missing = Literal["error", "drop"]


def predict(
    fit: "Fit",
    data: Any = None,
    kind: Kind = "mean",
    include_group_specific: bool = True,
    seed: int | None = None,
    draws: int | None = None,
    *,
    parameter: str | None = None,
    missing: Missing = "error",
    past: Any = None,
) -> xr.DataArray:
    """Draws of a prediction for each row, as an array (chain, draw, row).

    The mean of an ordinal or categorical response has a last axis, `class`.

    Args:
        data: New rows. By default, the rows fitted.
        kind: "link" is the linear predictor, "mean" the response's expectation, and
            "response" a new observation.
        include_group_specific: False sets the group effects to zero. Otherwise a level
            that was not fitted gets effects from the groups' distribution.
        seed: Fixes new groups, future times and new observations.
        draws: At most so many in all, evenly spaced. By default, every draw.
        parameter: One that has a formula of its own, such as "sigma".
        missing: "drop" leaves out new rows that lack a value the formula uses.
        past: With `ar()`, `car1()` or `unstr()`, a table of responses that each
            subject's prediction is conditioned on, or True for the rows fitted.
    """
    groups, chosen = bool(include_group_specific), Draws(fit.trace, draws)
    design = fit._design(data, groups=groups, missing=missing)
    past = read_past(fit, past, kind, parameter, groups, missing)
    found = Predictions(
        fit._recipe, design, chosen, seed, kind, parameter, groups, past=past
    )
    cure = ", or use predict_summary(), which works through the rows in chunks"
    array = _gather(found, cure).rename(parameter or fit._recipe.response)
    if kind == "response" and fit._recipe.labels:
        array.attrs["labels"] = list(fit._recipe.labels)
    return array


def predict_summary(
    fit: "Fit",
    data: Any = None,
    kind: Kind = "mean",
    include_group_specific: bool = True,
    seed: int | None = None,
    prob: float = 0.95,
    *,
    draws: int | None = None,
    parameter: str | None = None,
    missing: Missing = "error",
    past: Any = None,
) -> pd.DataFrame:
    """The mean, sd and central interval of each row's prediction, however many rows.

    The arguments are those of `predict`, but `draws` is 4,000 by default. `prob` is
    the interval's probability.
    """
    groups = bool(include_group_specific)
    design = fit._design(data, groups=groups, missing=missing)
    chosen = Draws(fit.trace, ENOUGH if draws is None else draws)
    past = read_past(fit, past, kind, parameter, groups, missing)
    found = Predictions(
        fit._recipe,
        design,
        chosen,
        seed,
        kind,
        parameter,
        groups,
        past=past,
        jointly=False,
    )
    return summarise(fit, found, design.rows, kind, prob)


def summarise(
    fit: "Fit", found: Predictions, index: pd.Index, kind: str, prob: float
) -> pd.DataFrame:
    columns = summary_columns(prob)
    if kind == "response" and fit._recipe.labelled and not found.classes:
        raise InputError(
            "Labels have no mean or interval. Use ",
            Advice.PREDICT_MEAN,
            " for the probability of each label.",
        )
    every = np.arange(len(index))
    parts = in_chunks(lambda rows: moments(found(rows), prob), every, found.width)
    index = with_classes(index, found.classes)
    return pd.DataFrame(np.vstack(list(parts)), index, columns)


def log_likelihood(
    fit: "Fit",
    data: Any = None,
    seed: int | None = None,
    draws: int | None = None,
    *,
    missing: Missing = "error",
) -> xr.DataArray:
    """Each row's log-likelihood times its weight, as an array (chain, draw, row).

    The arguments are those of `predict`. New rows need the response, and have weight 1.
    """
    found = fit._scores(fit._observed(data, missing), Draws(fit.trace, draws), seed)
    cure = ", or use loo(), which works through the rows in chunks"
    return _gather(found, cure, likelihood=True).rename(", ".join(fit.responses))


def _gather(
    found: Predictions, cure: str = "", likelihood: bool = False
) -> xr.DataArray:
    """The predictions, or the log-likelihood, of every row."""
    function, dtype, shape = found, found.dtype, found.shape
    labels, draws = found.design.rows, found.draws
    if likelihood:
        function, dtype, shape = found.log_likelihood, np.float64, (draws.count,)
    what = f"{draws.count:,} draws of {len(labels):,} rows"
    check_numbers(len(labels) * math.prod(shape), what, cure)
    values = np.empty((len(labels), *shape), dtype)

    def fill(rows: np.ndarray) -> None:
        values[rows[0] : rows[-1] + 1] = function(rows)

    list(in_chunks(fill, np.arange(len(labels)), found.width))
    values = values.reshape(*values.shape[:-1], *draws.shape)
    axes = draws.coordinates | {"row": labels.to_flat_index().to_numpy()}
    axes |= {"class": list(found.classes or ())} if len(shape) > 1 else {}
    return xr.DataArray(np.moveaxis(values, (-2, -1), (0, 1)), axes, list(axes))


def to_arviz(
    fit: "Fit",
    draws: int | None = None,
    seed: int | None = None,
    log_likelihood: bool = True,
) -> xr.DataTree:
    """A new trace that also has ArviZ's `posterior_predictive`, `log_likelihood` and
    `log_prior`. The last is up to a constant, and a pool of fits has none.

    For prior draws, the groups are `prior` and `prior_predictive`. `draws` is as for
    `loo`, and the posterior is thinned to match.
    """
    design, recipe = fit._training, fit._recipe
    chosen = Draws.enough(fit.trace, draws, len(design.rows))
    predicted: Any = fit.predict(kind="response", seed=seed, draws=chosen.count)
    predicted = predicted if len(fit.responses) > 1 else {recipe.response: predicted}

    def group(arrays: Mapping[Any, xr.DataArray]) -> xr.Dataset:
        found = {}
        for name, array in arrays.items():
            axis = observations_axis(name, array.sizes["row"], len(design.rows))
            axes = {"row": axis}
            if "class" in array.dims and len(fit.responses) > 1:
                axes["class"] = trace_name(f"{name}_class")
            found[trace_name(name)] = array.drop_vars("row").rename(axes)
        return xr.Dataset(found)

    groups = {
        name: node.to_dataset().isel(chosen.selection, missing_dims="ignore").copy(True)
        for name, node in fit.trace.children.items()
    }
    if recipe.prior_only:
        groups["prior"] = groups.pop("posterior")
        groups["sample_stats_prior"] = groups.pop("sample_stats")
        groups["prior_predictive"] = group(predicted)
    else:
        groups["posterior_predictive"] = group(predicted)
        groups |= log_prior(fit, chosen)
        if log_likelihood:
            scores = fit.log_likelihood(seed=seed, draws=chosen.count)
            # ArviZ hands attributes on to its results, where `compare` reads them.
            scores.attrs.update(describe_scores(fit, np.flatnonzero(design.weights)))
            groups["log_likelihood"] = group({scores.name: scores})
    return xr.DataTree.from_dict(groups)


def observations_axis(response: str, own: int, every: int) -> str:
    """A response that has only some of the rows needs an axis of its own."""
    return "__obs__" if own == every else f"{trace_name(response)}__obs__"
