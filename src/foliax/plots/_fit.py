"""The plots of a regression, by kind."""

import inspect
from collections.abc import Callable
from typing import Any

from foliax.errors import InputError, unknown
from foliax.plots._conditional import conditional
from foliax.plots._figures import as_label
from foliax.plots._forecast import forecast
from foliax.plots._forest import forest
from foliax.plots._groups import groups
from foliax.plots._libraries import Figure
from foliax.plots._map import on_map
from foliax.plots._parameters import coefficients, ranks, traces
from foliax.plots._predictive import predictive
from foliax.plots._surface import surface
from foliax.plots._survival import survival
from foliax.regression._fit import Fit
from foliax.regression.analysis import conditional_effects

KINDS: dict[str, Callable[..., Figure]] = {
    "coefficients": coefficients,
    "trace": traces,
    "rank": ranks,
    "predictive": predictive,
    "conditional": conditional,
    "surface": surface,
    "groups": groups,
    "forest": lambda fit, **options: forest(fit, **options).finish(),
    "map": on_map,
    "forecast": forecast,
    "survival": survival,
}


def plot_fit(
    fit: Fit, kind: str = "coefficients", *, response: Any = None, **options: Any
) -> Any:
    """A Matplotlib figure of a fit.

    With several responses, the first three kinds show them together. The others give a
    dict with a figure for each response that has what is asked for.

    Args:
        kind: "coefficients", "trace", "rank", "predictive", "conditional", "groups" or
            "survival", which takes `by` and `prob`; "map", which takes `shapes`;
            "forecast", which takes `steps` or `data`; or "surface", which takes the
            options of "conditional".
        response: The one to show, of several.
        options: `names` chooses parameters, predictors or group terms. `prob` is the
            intervals' probability. "predictive" takes only `seed`, and "conditional"
            takes the options of `conditional_effects`.
    """
    if kind not in KINDS:
        raise unknown("kind of plot", kind, KINDS)
    taker = conditional_effects if kind in ("conditional", "surface") else KINDS[kind]
    taker = forest if kind == "forest" else taker
    allowed = list(inspect.signature(taker).parameters)[1:]
    for option in options:
        if option not in allowed:
            raise unknown(f"option of the {kind} plot:", option, allowed)
    if response is not None and fit.responses != [response]:
        if response not in fit.responses:
            raise unknown("response", response, fit.responses)
        figure = KINDS[kind](fit[response], **options)  # pyright: ignore[reportIndexIssue]
        figure.suptitle(f"{as_label(response, 20)}: {figure.get_suptitle()}")
        return figure
    if len(fit.responses) == 1 or kind in ("coefficients", "trace", "rank"):
        return KINDS[kind](fit, **options)
    figures, errors = {}, []
    for name in fit.responses:
        try:
            figures[name] = plot_fit(fit, kind, response=name, **options)
        except InputError as error:
            errors.append(error)
    if not figures:
        raise errors[0]
    return figures
