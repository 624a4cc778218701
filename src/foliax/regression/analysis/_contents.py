"""What a fit holds, as the plots and the command ask for it. None of it is public."""

import re
from typing import Any, NamedTuple

import numpy as np

from foliax.regression.analysis._fitted import Fitted, Recipe
from foliax.regression.design import Design

_FIELD = re.compile(r"(\w+_)?(?:(?P<time>rw1|rw2|ar1)|car|icar|bym2)\(")


class Element(NamedTuple):
    """One row of the summary."""

    name: str
    variable: str
    draws: np.ndarray
    """(chain, draw)."""
    ess: float
    """The lesser of bulk and tail, or 0 if there are too few draws to tell."""


def recipe_of(fit: Fitted) -> Recipe:
    return fit._recipe


def design_of(fit: Fitted, data: Any = None, **options: Any) -> Design:
    """Of new rows, or for None of the rows fitted."""
    return fit._design(data, **options)


def elements(fit: Fitted, levels: bool) -> list[Element]:
    """In the summary's order. `levels` adds each group's own effects."""
    recipe, found, every = fit._recipe, fit._diagnostics, []
    sizes = iter(np.nan_to_num(found.ess).tolist())
    for variable in recipe.parameters + recipe.levels * levels:
        names, draws = fit._variable(variable)
        every += [
            Element(name, variable, draws[..., i], next(sizes))
            for i, name in enumerate(names)
        ]
    return every


def worst_diagnostics(fit: Fitted) -> tuple[int, float]:
    """The least ESS and the largest R-hat, of a fit that converged."""
    found = fit._diagnostics
    return int(found.ess.min()), found.r_hat.max()


def varying(fit: Fitted) -> dict[str, str]:
    """The variables with an effect for each "group", "area" or "time", and which."""
    kinds = {}
    for name in fit._recipe.levels:
        if "|" in name:
            kinds[name] = "group"
        elif (field := _FIELD.match(name)) and not name.endswith("_spatial"):
            kinds[name] = "time" if field["time"] else "area"
    return kinds


def explanatory(fit: Fitted) -> list[str]:
    """The columns of population terms, smooths and fields, but for areas."""
    maps = [name for name, kind in varying(fit).items() if kind == "area"]
    areas = {name[name.find("(") + 1 : -1] for name in maps}
    return [
        name
        for name, roles in fit._roles.items()
        if "number" in roles or ("label" in roles and name not in areas)
    ]
