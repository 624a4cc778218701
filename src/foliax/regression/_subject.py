"""What tells one regression's checkpoint from another's."""

import json
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr

from foliax import priors
from foliax._devices import digest
from foliax.inference import Subject, trace_name
from foliax.regression.analysis import Draws, Kept, Recipe
from foliax.regression.analysis._predictions import Predictions
from foliax.regression.model import Regression
from foliax.regression.model._choices import names_groups

SHIFT = 1e-6
"""A prior's centre may move by so many of its own scales, which no run could show."""
SHOWN, GRID = 100, np.sinh(np.linspace(-12, 12, 49))
"""They keep the probe small, yet reach from ±0.5 to ±80,000."""
DEFAULTS_CHANGED = (
    "an earlier foliax, since when the default priors have changed. It has other "
    "priors than this call, or another model, other data or another method. To go on "
    "from it, give the priors that it had, as the changelog describes"
)
CENTRING_CHANGED = (
    "an earlier foliax, since when the defaults have changed: your own priors on group "
    "sds and correlations now apply with far slopes centred. If its call gave none, "
    "leave them out here too"
)


def subject_of(recipe: Recipe, regression: Regression, rows: Kept) -> Subject:
    """Every value in the rows counts. What was computed from them counts to eight
    digits, since another processor may round it differently. That is too few for a
    prior's centre, and a method's arrays are not printed whole, so the details hold
    those."""
    chosen, terms = regression.priors, regression.terms.values()
    hashes = pd.util.hash_pandas_object(rows.table, index=False).to_numpy()
    data = digest(hashes, rows.weights).hex()

    def text(number: Any) -> str:
        model: list[Any] = [
            *recipe.identity,
            *(recipe.center_predictors, recipe.prior_only),
            re.sub(r" at 0x\w+", "", repr(recipe.method)),
            {name: _described(p, number) for name, p in chosen.items()},
        ]
        exact = json.dumps(model, default=float)
        rounded = json.loads(exact, parse_float=lambda each: f"{float(each):.8g}")
        return json.dumps([rounded, data], sort_keys=True)

    details = {
        "centres": {name: float(p.arguments["mu"]) for name, p in _located(chosen)},
        "method": _numbers_of(recipe.method),
    }
    recentred = any(t.moved_priors for t in terms) and names_groups(recipe.given_priors)
    return Subject(
        text(float),
        partial(_own_code, recipe, regression, rows),
        details,
        partial(_difference, details, chosen, recentred),
        synonyms=(text(lambda as_given: as_given),),
        probed_positions=True,
    )


def _described(prior: priors.Prior, number: Any) -> list[Any]:
    given = prior.arguments.items()
    arguments = {k: v if isinstance(v, tuple) else number(v) for k, v in given}
    limits = [str(np.array(prior.limits, float).tolist())] * prior.restricts
    return [type(prior.base).__name__, arguments, *limits]


def _own_code(
    recipe: Any, regression: Regression, rows: Any, values: np.ndarray
) -> list[Any]:
    """What the user's own priors and family give at some draws, (draw, number).

    A prior reads a centred or transformed parameter, so it is tried at the numbers of
    all the summary's parameters, and on a grid.
    """
    shown, levels = regression.variables()
    at = np.append(values[:, : sum(each.size for each in shown)][:, :SHOWN], GRID)
    own = (p.base for p in regression.priors.values())
    own = (p for p in own if not p.built_in)
    with np.errstate(all="ignore"):
        found = [p.log_kernel(jax.numpy.array(at), *p.arguments.values()) for p in own]
    models = regression.parts.values() or [regression]
    if not any(each.likelihoods[0].observation.family.own for each in models):
        return found
    variables, total = shown + levels, 0
    parts = np.split(values, np.cumsum([each.size for each in variables])[:-1], axis=1)
    posterior = xr.Dataset(coords={"chain": [0], "draw": range(len(values))})
    for each, part in zip(variables, parts, strict=True):
        axes = "chain", "draw", *map(trace_name, each.axes)
        posterior[trace_name(each.name)] = axes, part.reshape(1, -1, *each.shape)
    trace = xr.DataTree.from_dict({"posterior": posterior})
    responses = [
        (recipe.parts[name], rows.parts[name], recipe.trace_of(name, trace))
        for name in regression.parts
    ]
    for part, kept, own in responses or [(recipe, rows, trace)]:
        for design in kept.designs(part):
            scores = Predictions(part, design, Draws(own, None), 0)
            total += scores.log_likelihood(np.arange(len(design.rows))).sum(0)
    return [*found, regression.across.total(total)]


def _difference(
    details: dict[str, Any],
    chosen: Mapping[str, priors.Prior],
    recentred: bool,
    saved: dict[str, Any] | None,
    same_text: bool,
) -> str | None:
    """Files without details are from before the defaults changed."""
    if saved is None:
        if not same_text:
            return DEFAULTS_CHANGED
        return CENTRING_CHANGED if recentred else None
    if not same_text:
        return None
    if saved["method"] != details["method"]:
        return "another method"
    for name, prior in _located(chosen):
        centre, scale = prior.arguments["mu"], list(prior.arguments.values())[-1]
        # A default centre is a mean of the rows, which rounding moves in its last bits.
        if abs(saved["centres"][name] - centre) > SHIFT * scale + 1e-14 * abs(centre):
            return f"another prior for {name!r}"
    return None


def _located(chosen: Mapping[str, priors.Prior]) -> list[tuple[str, priors.Prior]]:
    return [(name, prior) for name, prior in chosen.items() if "mu" in prior.arguments]


def _numbers_of(method: Any) -> str:
    parts = [
        getattr(method, n, None) for n in ("generator", "directions", "subsampler")
    ]
    leaves = map(np.asarray, jax.tree.leaves(parts))
    return digest([leaf for leaf in leaves if leaf.dtype != object]).hex()
