"""Coefficients as odds, rate and hazard ratios, where the link makes them so."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from foliax.errors import InputError
from foliax.regression.analysis._interest import described
from foliax.regression.analysis._summary import ratio_estimates, summary_columns
from foliax.regression.analysis._times import has_survival_times

if TYPE_CHECKING:
    from foliax.regression._fit import Fit


def ratios(fit: "Fit", prob: float = 0.95) -> pd.DataFrame:
    """exp(β) of each coefficient that is the logarithm of a ratio.

    Intercepts are no ratios, and nor are the coefficients of splines. The estimate is
    the median, since a ratio's mean is swayed by its long tail. With group terms, a
    ratio compares rows of one group.

    Returns:
        A table of the `median`, an interval, and what kind of `ratio` it is.

    Raises:
        InputError: If the link makes no ratios, as the probit does not.
    """
    summary_columns(prob)
    parts: list[pd.DataFrame] = []
    for variable, kind in ratio_variables(fit).items():
        names, draws = fit._variable(variable)
        values = np.exp(draws.reshape(-1, len(names)).T.clip(max=700))
        parts.append(ratio_estimates(fit, values, pd.Index(names), prob, ""))
        parts[-1]["ratio"] = kind
    if not parts:
        whole: Any = fit
        views = [whole[name] for name in fit.responses] if fit.responses[1:] else [fit]
        if not any(map(ratio_name, views)):
            raise _no_ratios(views[0], None)
        raise InputError("No coefficient is a ratio. Use contrasts(…, ratio=True).")
    table = type(parts[0])(pd.concat(parts))
    kinds = table["ratio"].unique()
    table.attrs = parts[0].attrs | {"label": "Ratio" if kinds[1:].size else kinds[0]}
    return table


def ratio_variables(fit: Any) -> dict[str, str]:
    """The variables whose exponentials are ratios, each with their name."""
    found = {}
    for variable, each in described(fit).items():
        if each.role in ("coefficient", "dummies") and each.relative:
            view = fit if each.response is None else fit[each.response]
            if name := ratio_name(view, each.predictor):
                found[variable] = name
    return found


def ratio_name(fit: "Fit", parameter: str | None = None) -> str | None:
    """What exp(a difference in a linear predictor) is, such as "Odds ratio", if it is
    anything. The fit has one response, and by default the predictor is its mean's."""
    recipe = fit._recipe
    family = recipe.observation.family
    if parameter not in (None, "mu"):
        link = next((p.link for p in family.parameters if p.name == parameter), None)
        names = {"log": f"Ratio of {parameter}", "logit": f"Odds ratio of {parameter}"}
        return names.get(link or "")
    if {*family.relative} & {*recipe.observation.varying}:  # They scale its effects.
        return None
    name = family.ratios.get(family.link)
    if name and not family.own and not family.own_limits and has_survival_times(fit):
        return "Time ratio"
    value = recipe.left.value
    if family.link == "identity" and value and value.calls("log", "np.log"):
        of = "quantiles" if family.predicts_quantile else "geometric means"
        return None if name or value.arguments[1:] else f"Ratio of {of}"
    return name


def link_ratio(fit: "Fit", parameter: str | None) -> str | None:
    """As `ratio_name`, but None only if the predictor is the mean itself."""
    name, family = ratio_name(fit, parameter), fit._recipe.observation.family
    links = {p.name: p.link for p in family.parameters} | {"mu": family.link}
    if name is None and links.get(parameter or "mu", "identity") != "identity":
        raise _no_ratios(fit, parameter)
    return name


def _no_ratios(fit: "Fit", parameter: str | None) -> InputError:
    whose = f"{parameter!r} in " * (parameter not in (None, "mu"))
    return InputError(
        f"The effects of {whose}this {fit.family} model, with the {fit.link} link, are "
        "not logarithms of ratios. For a ratio of means, such as a relative risk, use "
        "contrasts(…, ratio=True) or means(…, ratio=True)."
    )
