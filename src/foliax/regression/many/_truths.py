"""The true values of a planned study, from what the user says of them."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from foliax.errors import InputError, some, unknown
from foliax.priors import Constant
from foliax.regression._fit import Fit
from foliax.regression._stated import Stated
from foliax.regression.analysis._linear import LinearPredictors
from foliax.regression.many._simulation import Process, Truths
from foliax.regression.many._study import Study

RANGES = {"positive": (0, math.inf), "unit": (0, 1)}


def true_values(
    stated: Stated,
    study: Study,
    truth: Any,
    changing: Mapping[str, Any],
    count: int,
    seed: int,
) -> Truths:
    """The arguments are those of `Model.power`."""
    if isinstance(truth, Fit):
        response = stated.recipe.response
        if (
            truth.responses != [response]
            or truth._recipe.labels != stated.recipe.labels
        ):
            raise InputError(
                f"The truth must be a fit of {response!r} alone, with the same labels "
                "if it has any."
            )
        found = Truths.of_fit(truth, count)
    elif isinstance(truth, Mapping):
        found, changing = _unset(stated, count), {**truth, **changing}
    elif isinstance(truth, str) and truth == "prior":
        found = Truths.of_prior(stated, count, seed)
    else:
        raise InputError("truth must be a dict of values, a Fit, or 'prior'.")
    (process, values), recipe = found, found.process.recipe
    size = sum(v.size for v in process.variables if v.name in recipe.parameters)
    shown = process.names[:size]
    for name, value in changing.items():
        if name not in shown:
            raise unknown("parameter", name, shown)
        values[:, shown.index(name)] = _checked(stated, name, value)
    if unset := [n for n, v in zip(shown, values[0], strict=False) if np.isnan(v)]:
        raise InputError(f"The truth lacks values for {some(unset, 20)}.")

    design, copies = study.unseen(study.table, recipe), recipe.observation.family.copies
    predictors = LinearPredictors(design, process.at(values[:1]), seed, copies)
    if any(np.isnan(e).any() for e in predictors(np.arange(len(design.rows))).values()):
        raise InputError(
            "Values alone do not give a smooth, a field or related levels their "
            "effects. Take a Fit or 'prior' as the truth, and set values with "
            "changing=."
        )
    return found


def _unset(stated: Stated, count: int) -> Truths:
    """NaN for all but constants. The effects of groups that are new are never read."""
    process = Process(stated.recipe, stated.regression.all_variables)
    priors = map(stated.regression.priors.get, process.names)
    values = [p.value if isinstance(p, Constant) else np.nan for p in priors]
    return Truths(process, np.tile(np.array(values, float), (count, 1)))


def _checked(stated: Stated, name: str, value: Any) -> float:
    """A coefficient may lie outside its prior's range, as when the null is true."""
    low, high = (-1, 1) if "_cor[" in name else (-math.inf, math.inf)
    for term in stated.regression.terms.values():
        if name in term.priors and not term.coefficients:
            low, high = RANGES.get(term.priors[name].support, (low, high))
    if not (
        isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high
    ):
        raise InputError(f"{name!r} cannot be {value!r}.")
    return float(value)
