"""The plots of a regression, by kind."""

import inspect
from collections.abc import Callable, Sized
from typing import Any

from foliax.errors import InputError, unknown
from foliax.plots._conditional import conditional
from foliax.plots._figures import AxesError, Sheet, as_label
from foliax.plots._forecast import forecast
from foliax.plots._forest import forest
from foliax.plots._groups import groups
from foliax.plots._map import on_map
from foliax.plots._parameters import coefficients, pairs, ranks, traces
from foliax.plots._predictive import predictive
from foliax.plots._priors import priors
from foliax.plots._surface import surface
from foliax.plots._survival import survival
from foliax.regression._fit import Fit
from foliax.regression.analysis import conditional_effects

KINDS: dict[str, Callable[..., Sheet]] = {
    "coefficients": coefficients,
    "trace": traces,
    "rank": ranks,
    "pairs": pairs,
    "prior": priors,
    "predictive": predictive,
    "conditional": conditional,
    "surface": surface,
    "groups": groups,
    "forest": forest,
    "map": on_map,
    "forecast": forecast,
    "survival": survival,
}
_TOGETHER = "coefficients", "trace", "rank", "pairs", "prior"
"""These show several responses in one figure."""
_PASSED_ON = {"conditional": conditional_effects, "surface": conditional_effects}
"""The functions whose options these kinds take."""


def plot_fit(
    fit: Fit,
    kind: str | None = None,
    /,
    *,
    response: Any = None,
    ax: Any = None,
    **options: Any,
) -> Any:
    """Draw a fit. `fit.plot` calls this.

    Args:
        kind: One of these, by default the first, with its options:

            - "coefficients": `names`, `prob`, `ratios`
            - "trace", "rank", "pairs", "prior": `names`
            - "predictive": `by`, `statistic`, `seed`
            - "conditional", "surface": those of `conditional_effects`, such as
              `kind="link"`
            - "groups": `names`, `prob`
            - "forest": `labels`, `by`, `at`, `sort`, `ratios`, `prob`, `seed`
            - "map": `names`, `shapes`
            - "forecast": `names`, `steps` or `data`, `seed`
            - "survival": `by`, `prob`
        response: The one to show, of several.
        ax: Where to draw: a Matplotlib Axes for each of the plot's panels. For a plot
            of each of several responses, a list with those of each.
        options: `names` chooses parameters, predictors or group terms. `prob` is the
            intervals' probability, and `ratios` shows odds, rate or hazard ratios.

    Returns:
        The Matplotlib figure. With several responses, the plots of parameters show them
        together, and the others give a dict with a figure for each response that has
        what is asked for.
    """
    if kind is None:  # Only after the kind of plot is the keyword that of a prediction.
        kind = str(options.pop("kind", "coefficients"))
    if kind not in KINDS:
        raise unknown("kind of plot", kind, KINDS)
    allowed = list(inspect.signature(_PASSED_ON.get(kind, KINDS[kind])).parameters)[1:]
    for option in options:
        if option not in allowed:
            raise unknown(f"option of the {kind} plot:", option, allowed)
    if response is not None and fit.responses != [response]:
        if response not in fit.responses:
            raise unknown("response", response, fit.responses)
        sheet = KINDS[kind](fit[response], ax=ax, **options)  # pyright: ignore[reportIndexIssue]
        return sheet.finish(f"{as_label(response, 20)}: ")
    if len(fit.responses) == 1 or kind in _TOGETHER:
        return KINDS[kind](fit, ax=ax, **options).finish()
    each = [None] * len(fit.responses) if ax is None else ax
    if not isinstance(each, Sized) or len(each) != len(fit.responses):
        raise InputError(
            f"There is a {kind} plot for each of {len(fit.responses)} responses. "
            "Choose one with response=, or give ax an entry for each."
        )
    figures, errors = {}, []
    for name, own in zip(fit.responses, each, strict=True):  # pyright: ignore[reportArgumentType]
        try:
            figures[name] = plot_fit(fit, kind, response=name, ax=own, **options)
        except AxesError:
            raise
        except InputError as error:
            errors.append(error)
    if not figures:
        raise errors[0]
    return figures
