"""What a fit holds, as the plots and the command ask for it. None of it is public."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from foliax.regression.terms import KINDS

if TYPE_CHECKING:
    from foliax.regression._fit import Fit


class Element(NamedTuple):
    """One row of the summary."""

    name: str
    variable: str
    draws: np.ndarray
    """(chain, draw)."""
    ess: float
    """The lesser of bulk and tail, or 0 if there are too few draws to tell."""


def elements(fit: "Fit", levels: bool) -> list[Element]:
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


def worst_diagnostics(fit: "Fit") -> tuple[int, float]:
    """The least ESS and the largest R-hat, of a fit that converged."""
    found = fit._diagnostics
    return int(found.ess.min()), found.r_hat.max()


def varying(fit: "Fit") -> dict[str, str]:
    """The variables with an effect for each "group", "area" or "time", and which."""
    found = ((name, kind) for name in fit._recipe.levels for kind in KINDS)
    return {name: k.along for name, k in found if k.along and k.holds_effects(name)}


def explanatory(fit: "Fit") -> list[str]:
    """The columns of population terms, smooths and fields, but for areas."""
    maps = [key for key, state in fit._recipe.learned.items() if "edges" in state]
    areas = {name[name.find("(") + 1 : -1] for name in maps}
    return [
        name
        for name, roles in fit._roles.items()
        if "number" in roles or ("label" in roles and name not in areas)
    ]
