"""From the user's arguments to a regression, and from that to its fit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xarray as xr

from foliax import inference
from foliax._devices import Split
from foliax.errors import InputError, some
from foliax.priors import Prior
from foliax.regression._fit import Fit
from foliax.regression._joint_fit import JointFit
from foliax.regression._refine import can_refine, refined
from foliax.regression._sample import sample
from foliax.regression._subject import subject_of
from foliax.regression.analysis import JointKept, JointRecipe, Kept, Recipe
from foliax.regression.analysis._conflicts import conflict_notes
from foliax.regression.analysis._imputed import draw_prior_values
from foliax.regression.analysis._joint_recipe import find_sources
from foliax.regression.analysis._predict import observations_axis
from foliax.regression.data import AllReduce, together
from foliax.regression.data._table import Table
from foliax.regression.design import Design, build_design, build_designs
from foliax.regression.families import Family, labelling
from foliax.regression.families._choose import (
    imputes_logarithms,
    on_link_scale,
    parameter_names,
)
from foliax.regression.formula._several import split_responses
from foliax.regression.model import Regression, specify, specify_several
from foliax.regression.terms import vocabulary

if TYPE_CHECKING:
    from foliax.samplers import Method

type Families = str | Family | Sequence[str | Family]
type Links = str | Sequence[str | None] | None


class Stated(NamedTuple):
    """A regression, and what its fits keep of it."""

    regression: Regression
    recipe: Any
    """A `Recipe`, or for several responses a `JointRecipe`, ..."""
    rows: Any
    """... and a `Kept` or a `JointKept`."""
    observed: dict[str, tuple[str, np.ndarray]]
    """Each response's axis and values."""

    @property
    def reviewed(self) -> bool:
        """Whether `sample` may do more than draw. If not, the draws alone serve."""
        return bool(self.regression.parts or self._with_priors) or can_refine(
            self.recipe
        )

    @property
    def _with_priors(self) -> dict[str | None, Regression]:
        """The whole model and each response's, if it has priors of the user's, which
        may conflict with the data."""
        every = {None: self.regression, **self.regression.parts}
        return {name: each for name, each in every.items() if each.given}

    def sample(
        self,
        method: "str | Method",
        settings: inference.Settings,
        prior_only: bool = False,
    ) -> Fit:
        regression, rows = self.regression, self.rows
        recipe = replace(self.recipe, prior_only=prior_only, method=method)
        if settings.checkpoint is not None or settings.split == "chains":
            settings = replace(settings, subject=subject_of(recipe, regression, rows))
        trace, verdict, result = sample(
            regression, settings, method, prior_only=prior_only, warn=False
        )
        trace["observed_data"] = xr.Dataset(self.observed).copy(deep=True)
        found: Any = (JointFit if regression.parts else Fit)(
            trace,
            regression.priors,
            regression.notes,
            verdict,
            result.diagnostics,
            recipe,
            rows,
            result.ending,
        )
        refinable = can_refine(recipe) and not (prior_only or result.interrupted)
        if refinable and (finer := refined(found, settings.split)):
            file = settings.checkpoint and f"{settings.checkpoint}.finer"
            noted = replace(finer[1], notes=regression.notes)  # As on dropped rows.
            again = self._replace(recipe=finer[0], regression=noted)
            return again.sample(method, replace(settings, checkpoint=file))
        result.warn(regression.all_variables)
        if prior_only:
            draw_prior_values(found)
        notes = []
        for name, part in self._with_priors.items():
            own = conflict_notes(found[name] if name else found, part, settings.split)
            notes += [f"For {name}: {note}" if name else note for note in own]
        description = "\nNote: ".join([recipe.description, *notes])
        recipe = replace(recipe, description=description)
        return replace(found, notes=(*found.notes, *notes), _recipe=recipe)


def state(
    formula: str | Sequence[str],
    data: Any,
    *,
    family: Families,
    link: Links,
    priors: Mapping[str, Prior | str] | None,
    centred: bool,
    split: Split,
    rescor: bool = False,
    **options: Any,
) -> Stated:
    """Its rows may share the user's memory. The `options` are `build_design`'s."""
    inference.Settings(split=split)  # Refuses a misspelt one.
    centred = bool(centred)
    with together(split) as across:
        table = Table(data)
        formulas = responses_in(formula, family, table.names)
        families, links = (
            _for_each(list(formulas), given, what)
            for what, given in (("families", family), ("links", link))
        )
        for i, name in enumerate(formulas):
            given = formulas[name], families[i], links[i], table.names
            formulas[name], links[i] = on_link_scale(*given)  # pyright: ignore[reportArgumentType]
        if formulas:
            chosen = dict(zip(formulas, zip(families, links, strict=True), strict=True))
            return _several(
                formulas, table, chosen, priors, centred, bool(rescor), across, options
            )
        if rescor:
            raise InputError(
                "rescor correlates the residuals of several responses, but there is "
                "one. Give a formula for each, as in ['a ~ x', 'b ~ x']."
            )
        formula, links[0] = on_link_scale(formula, families[0], links[0], table.names)
        design = build_design(
            formula, table, labelled=labelling(families[0]), across=across, **options
        )
        regression = specify(
            design,
            families[0],
            links[0],
            priors,
            centred=centred,
            centred_slopes=True,
            across=across,
        )
    recipe = _recipe(design, regression, families[0], priors, centred)
    observed = {inference.trace_name(recipe.response): _y(design, recipe)}
    return Stated(regression, recipe, Kept(design.table, design.weights), observed)


def responses_in(
    formula: str | Sequence[str], family: Families, columns: Sequence[str] | None
) -> dict[str, list[str]]:
    """Each response's formulas, if there are several responses."""
    families: Any = family if isinstance(family, list | tuple) else [family]

    def parameters(i: int) -> list[str]:
        return parameter_names(families[min(i, len(families) - 1)]) if families else []

    return split_responses(formula, vocabulary(), columns, parameters)


def _for_each(responses: Sequence[str], given: Any, what: str) -> list[Any]:
    count = len(responses) or 1
    if not isinstance(given, list | tuple):
        return [given] * count
    if len(given) != count:
        found = f"the responses {some(responses, 10)}" if responses else "one response"
        raise InputError(
            f"The list of {what} has {len(given)}, but the formulas have {found}. A "
            "response is a column of the data."
        )
    return list(given)


def _several(
    formulas: Mapping[str, Sequence[str]],
    table: Table,
    families: Mapping[str, tuple[str | Family, str | None]],
    priors: Mapping[str, Prior | str] | None,
    centred: bool,
    rescor: bool,
    across: AllReduce,
    options: Mapping[str, Any],
) -> Stated:
    labelled: Any = {name: labelling(each) for name, (each, _) in families.items()}
    positive = [k for k, (each, _) in families.items() if imputes_logarithms(each)]
    designs = build_designs(
        formulas, table, labelled, positive, across=across, **options
    )
    regression = specify_several(
        designs, families, priors, centred=centred, rescor=rescor, across=across
    )
    parts, kept, observed = {}, {}, {}
    for name, design in designs.parts.items():
        own = regression.parts[name]
        parts[name] = _recipe(design, own, families[name][0], None, centred)
        kept[name] = Kept(design.table, design.weights, design.positions)
        axis = observations_axis(name, len(design.rows), len(designs.weights))
        key = inference.trace_name(name)
        observed[key] = _y(design, parts[name], axis, f"{key}_")
    recipe = JointRecipe(
        parts=parts,
        sources=find_sources(designs, regression),
        rescor=rescor,
        **_common(regression, priors, centred),
    )
    return Stated(regression, recipe, JointKept(kept), observed)


def _recipe(
    design: Design,
    regression: Regression,
    family: str | Family,
    priors: Mapping[str, Prior | str] | None,
    centred: bool,
) -> Recipe:
    return Recipe(
        formula=design.formula,
        learned=design.learned,
        observation=regression.likelihoods[0].observation,
        response=design.response.name,
        labels=design.response.labels,
        given_family=family,
        **_common(regression, priors, centred),
    )


def _common(
    regression: Regression, priors: Mapping[str, Prior | str] | None, centred: bool
) -> dict[str, Any]:
    """The fields of either kind of recipe."""
    shown, levels = regression.variables()
    return {
        "given_priors": dict(priors or {}),
        "center_predictors": centred,
        "prior_only": False,
        "description": str(regression),
        "parameters": tuple(variable.name for variable in shown),
        "levels": tuple(variable.name for variable in levels),
    }


def _y(design: Design, recipe: Recipe, rows: str = "__obs__", labels: str = "") -> Any:
    """Its axes and its values. The name of any axis of classes starts with `labels`."""
    response, discrete = design.response, recipe.observation.family.discrete
    values = response.values if response.parts is None else response.parts
    if response.noise is not None:
        values = np.where(response.noise < np.inf, values, np.nan)
        discrete = False
    axes = (rows, f"{labels}class")[: values.ndim]
    return axes, values.astype(np.int64 if discrete else float, copy=False)
