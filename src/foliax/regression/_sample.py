"""The one path from a model to its draws, for `fit`, `extend`, `loo` and `kfold`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from foliax import inference
from foliax._compiled import short_loops
from foliax._devices import Team
from foliax.errors import InputError, unknown
from foliax.priors import Constant
from foliax.regression.data import together
from foliax.regression.model import Regression
from foliax.regression.model._identification import unidentified
from foliax.regression.posterior import build_problem

if TYPE_CHECKING:
    from foliax.samplers import Method

ENGINE = ("auto", "conjugate_directions")
METHODS = (*ENGINE, "gibbs", "orthogonal_gibbs", "orthogonal_gradient")


def sample(
    regression: Regression,
    settings: inference.Settings,
    method: "str | Method" = "auto",
    *,
    prior_only: bool = False,
    warn: bool = True,
) -> tuple[xr.DataTree, str | None, inference.Result]:
    """The trace, the verdict on it, and the rest of the result."""
    variables = regression.all_variables
    result = draw(regression, settings, method, prior_only=prior_only)
    if warn:
        result.warn(variables)
    return result.trace(variables), result.verdict(variables), result


@short_loops()
def draw(
    regression: Regression,
    settings: inference.Settings,
    method: "str | Method" = "auto",
    *,
    prior_only: bool = False,
) -> inference.Result:
    """The draws as a plain array, and their diagnostics."""
    variables = regression.all_variables
    inference.check_size(settings, sum(each.size for each in variables))
    fixed = _fixed(regression, variables)
    settings = replace(settings, fixed=tuple(fixed))
    split = settings.split == "rows" and not prior_only
    if not prior_only and regression.across.shared != (split and Team("rows").size > 1):
        raise InputError(
            'When each process has its own rows, the Model takes split="rows", and its '
            "fit no other."
        )

    def prepare() -> inference.Problem:
        with together("rows" if split else None):
            problem = build_problem(regression, prior_only, split)
        return problem if method == "auto" else problem.on_device()

    if method in ENGINE:
        result = inference.run(prepare, settings)
    else:  # Only the named methods pay for importing the geometry.
        from foliax.inference.thesis import run_method
        from foliax.regression._generator import start_of
        from foliax.samplers import Method

        if not isinstance(method, Method) and method not in METHODS:
            raise unknown("method", method, METHODS)
        named = method if isinstance(method, Method) else Method(method)
        result = run_method(lambda: start_of(named, prepare()), settings)
    for place, value in fixed.items():  # Links round them.
        result.record.values[..., place] = value
    if not (result.converged or prior_only):
        result = replace(result, cause=unidentified(regression))
    return result


def _fixed(
    regression: Regression, variables: Sequence[inference.Variable]
) -> dict[int, float]:
    """The values of the parameters with a `Constant` prior, by their places in a
    draw."""
    given = {
        k: p.value for k, p in regression.priors.items() if isinstance(p, Constant)
    }
    found, first = {}, 0
    for variable in variables if given else ():
        own = {k: v for k, v in variable.axes.items() if k not in regression.axis}
        names = replace(variable, axes=own).element_names
        for place, name in enumerate(
            np.repeat(names, variable.size // len(names)), first
        ):
            if name in given:
                found[place] = given[name]
        first += variable.size
    return found
