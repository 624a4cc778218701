"""After a fit, check the Gaussian processes that have fewer knots than places."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from foliax._devices import Split
from foliax._process import one_blas_thread
from foliax.regression.analysis import JointRecipe
from foliax.regression.analysis._draws import Draws
from foliax.regression.analysis._linear import LinearPredictors, TermDraws
from foliax.regression.data import AllReduce, together
from foliax.regression.model import Regression
from foliax.regression.terms import GaussianProcess

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

DRAWS = 400
"""They give a variance to within 7%."""


def can_refine(recipe: Any) -> bool:
    """Whether any process has fewer knots than places."""
    states = (state for e in _parts(recipe).values() for state in e.learned.values())
    return any(map(GaussianProcess.is_rough, states))


def refined(fit: Any, split: Split) -> tuple[Any, Regression] | None:
    """The recipe and the model to fit in its place, if a process has too few. With rows
    split, all of the cluster must ask."""
    recipe, parts = fit._recipe, _parts(fit._recipe)
    with one_blas_thread(), together(split) as across:
        found = {k: _finer(fit if k is None else fit[k], across) for k in parts}
        if all(found[k] == each.learned for k, each in parts.items()):
            return None
        parts = {k: replace(each, learned=found[k]) for k, each in parts.items()}
        recipe = parts[None] if None in parts else replace(recipe, parts=parts)
        return recipe, recipe.specify(replace(fit, _recipe=recipe)._training, across)


def _parts(recipe: Any) -> Mapping[Any, Any]:
    return recipe.parts if isinstance(recipe, JointRecipe) else {None: recipe}


def _finer(fit: "Fit", across: AllReduce) -> dict[str, Any]:
    """What one response's terms have learned, with any further knots."""
    design, draws, learned = fit._training, Draws(fit.trace, DRAWS), fit._recipe.learned
    classes = fit._recipe.observation.family.copies
    predictors = LinearPredictors(design, draws, 0, classes)
    for term in design.all_terms:
        if isinstance(term, GaussianProcess) and term.is_rough(term.state):
            state = term.refined(TermDraws(draws, classes), predictors, across)
            own = learned[term.name]  # Several formulas may share it.
            if len(state.get("knots", ())) > len(own["knots"]):
                learned = learned | {term.name: own | state}
    return learned
