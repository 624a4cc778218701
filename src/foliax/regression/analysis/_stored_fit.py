"""A fit as a model that JSON can hold and groups of arrays. docs/analysis.md describes
them, and they are fixed."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from foliax import priors
from foliax.errors import InputError
from foliax.inference import Diagnostics, Ending
from foliax.regression.analysis._joint_recipe import JointKept, JointRecipe
from foliax.regression.analysis._recipe import Recipe
from foliax.regression.analysis._stored_method import restore_method, store_method
from foliax.regression.analysis._stored_rows import restore_rows, store_rows
from foliax.regression.families import Family, restore_family
from foliax.regression.model._choices import names_groups

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

type Stored = tuple[dict[str, Any], dict[str, xr.Dataset]]

DEFAULTS = 3
"""The edition of the default priors. A file that names none has the first."""
_DIAGNOSTICS, _ROWS, _ENDING = "foliax_diagnostics", "foliax_rows", "foliax_ending"


def store_fit(fit: "Fit", rows: bool) -> Stored:
    recipe: Any = fit._recipe
    kept: Any = fit._rows if rows else None
    groups = store_trace(fit.trace, rows)
    found = fit._diagnostics._asdict()
    groups[_DIAGNOSTICS] = xr.Dataset({k: ("parameter", v) for k, v in found.items()})
    if kept is not None and fit._ending is not None:
        packed = np.frombuffer(fit._ending.to_bytes(), np.uint8)
        groups[_ENDING] = xr.Dataset({"npz": ("byte", packed)})

    def response(own: Recipe, kept: Any, group: str) -> dict[str, Any]:
        columns = None
        if kept is not None:
            groups[group], columns = store_rows(kept)
        return _contents(own) | {
            "formula": own.formula,
            "learned": own.learned,
            "family": own.observation.spec,
            "response": own.response,
            "labels": own.labels,
            "center_slopes": own.center_slopes,
            "columns": columns,
        }

    if isinstance(recipe, JointRecipe):
        responses = {
            name: response(own, kept and kept.parts[name], f"{_ROWS}_{i}")
            | {"sources": recipe.sources[name]}
            for i, (name, own) in enumerate(recipe.parts.items())
        }
        model = _contents(recipe) | {"responses": responses, "rescor": recipe.rescor}
    else:
        model = response(recipe, kept, _ROWS)
    return model | {
        "priors": as_texts(fit.priors),
        "given_priors": as_texts(recipe.given_priors),
        "defaults": DEFAULTS,
        "center_predictors": recipe.center_predictors,
        "constants_as_offsets": recipe.constants_as_offsets,
        "prior_only": recipe.prior_only,
        "notes": fit.notes,
        "verdict": fit.verdict,
        **store_method(recipe.method),
    }, groups


def store_trace(trace: xr.DataTree, rows: bool) -> dict[str, xr.Dataset]:
    groups = {
        name: node.to_dataset().copy()
        for name, node in trace.children.items()
        if rows or name in ("posterior", "sample_stats")
    }
    if (seed := groups["posterior"].attrs["seed"]) >= 2**63:
        groups["posterior"].attrs["seed"] = str(seed)
    return groups


def _contents(recipe: Recipe | JointRecipe) -> dict[str, Any]:
    return {k: getattr(recipe, k) for k in ("description", "parameters", "levels")}


def restore_fit(stored: Stored, family: Any, method: Any) -> tuple[Any, ...]:
    """The fields of the fit."""
    model, groups = _with_its_own_priors(stored[0]), dict(stored[1])
    found, ending = groups.pop(_DIAGNOSTICS), groups.pop(_ENDING, None)
    attributes = groups["posterior"].attrs
    attributes.update({k: np.asarray(v).tolist() for k, v in attributes.items()})
    attributes["seed"] = int(attributes["seed"])
    stored_method = restore_method(model, attributes.get("sampler", ""))
    name = getattr(stored_method, "name", stored_method)
    if method is not None and getattr(method, "name", method) != name:
        raise InputError(f"The fit was made with the method {name!r}, not {method!r}.")

    def common(own: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "given_priors": own.get("given_priors", {}),
            "center_predictors": model["center_predictors"],
            "constants_as_offsets": model["constants_as_offsets"],
            "prior_only": model["prior_only"],
            "description": own["description"],
            "parameters": tuple(own["parameters"]),
            "levels": tuple(own["levels"]),
            "method": method or stored_method,
        }

    def response(own: Mapping[str, Any], family: Any, group: str) -> tuple[Any, Any]:
        recipe = Recipe(
            formula=own["formula"],
            learned=own["learned"],
            observation=restore_family(own["family"], family),
            response=own["response"],
            labels=own["labels"] and tuple(own["labels"]),
            given_family=family or own["family"]["name"],
            center_slopes=own["center_slopes"],
            **common(own),
        )
        rows = groups.pop(group, None)
        return recipe, None if rows is None else restore_rows(rows, own["columns"])

    if every := model.get("responses"):
        parts, kept = {}, {}
        for i, (name, own) in enumerate(every.items()):
            given = _own_family(own["family"], family)
            parts[name], kept[name] = response(own, given, f"{_ROWS}_{i}")
        sources = {name: own["sources"] for name, own in every.items()}
        recipe = JointRecipe(parts, sources, model["rescor"], **common(model))
        rows = JointKept(kept) if all(kept.values()) else None
    else:
        recipe, rows = response(model, family, _ROWS)
    return (
        xr.DataTree.from_dict(groups),
        {name: priors.parse(text) for name, text in model["priors"].items()},
        tuple(model["notes"]),
        model["verdict"],
        Diagnostics(*(found[name].values for name in Diagnostics._fields)),
        recipe,
        rows,
        None if ending is None else Ending.from_bytes(ending["npz"].values.tobytes()),
    )


def _own_family(spec: Mapping[str, Any], given: Any) -> Family | None:
    """The user's family of one response, among those given for several."""
    every = given if isinstance(given, list | tuple) else [given]
    named = (f for f in every if isinstance(f, Family) and f.name == spec["name"])
    return next(named, None) if spec["own"] else None


def _with_its_own_priors(model: dict[str, Any]) -> dict[str, Any]:
    """Defaults of an unknown or the first edition count as given, so that a refit has
    the same model.

    In the first edition, giving any group prior left the groups' slopes uncentred.
    The first two ignored what a `Constant` coefficient adds. That also moves the unit
    of a prior that shrinks, which no prior's text holds. The second is otherwise
    today's.
    """
    edition = model.get("defaults", 1)
    model = {"constants_as_offsets": edition > 2} | model
    if edition in (2, DEFAULTS):
        return model
    centring = {"center_slopes": not names_groups(model["given_priors"])}
    return centring | model | {"given_priors": model["priors"]}


def as_texts(chosen: Mapping[str, priors.Prior | str]) -> dict[str, str]:
    """As `priors.parse` reads them, with every digit."""

    def text(prior: priors.Prior | str) -> str:
        prior = priors.parse(prior) if isinstance(prior, str) else prior
        name = type(prior.base).__name__
        if getattr(priors, name, None) is not type(prior.base):
            raise InputError(
                f"Cannot save the prior {name}: it is not one of foliax's."
            )
        return prior.text()

    return {name: text(prior) for name, prior in chosen.items()}
