"""The plots of a regression, by kind."""

import inspect
from collections.abc import Callable
from typing import Any

from foliax.errors import unknown
from foliax.plots._conditional import conditional
from foliax.plots._forecast import forecast
from foliax.plots._groups import groups
from foliax.plots._libraries import Figure
from foliax.plots._map import on_map
from foliax.plots._parameters import coefficients, ranks, traces
from foliax.plots._predictive import predictive
from foliax.plots._survival import survival
from foliax.regression._fit import Fit
from foliax.regression.analysis import conditional_effects

KINDS: dict[str, Callable[..., Figure]] = {
    "coefficients": coefficients,
    "trace": traces,
    "rank": ranks,
    "predictive": predictive,
    "conditional": conditional,
    "groups": groups,
    "map": on_map,
    "forecast": forecast,
    "survival": survival,
}


def plot_fit(fit: Fit, kind: str = "coefficients", **options: Any) -> Figure:
    """A Matplotlib figure of a fit.

    Args:
        kind: "coefficients", "trace", "rank", "predictive", "conditional", "groups" or
            "survival", which takes `by` and `prob`; "map", which takes `shapes`; or
            "forecast", which takes `steps` or `data`.
        options: `names` chooses parameters, predictors or group terms. `prob` is the
            intervals' probability. "predictive" takes only `seed`, and "conditional"
            takes the options of `conditional_effects`.
    """
    if kind not in KINDS:
        raise unknown("kind of plot", kind, KINDS)
    taker = conditional_effects if kind == "conditional" else KINDS[kind]
    allowed = list(inspect.signature(taker).parameters)[1:]
    for option in options:
        if option not in allowed:
            raise unknown(f"option of the {kind} plot:", option, allowed)
    return KINDS[kind](fit, **options)
