"""What a fit of several responses holds beside its draws, and each response's part."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
import xarray as xr

from foliax.errors import InputError
from foliax.inference import trace_name
from foliax.priors import Prior
from foliax.regression.analysis._recipe import Kept, Recipe
from foliax.regression.data import ALONE, AllReduce
from foliax.regression.design import Designs
from foliax.regression.design._latent import departures
from foliax.regression.design._several import joined_table
from foliax.regression.model import Regression, specify_several
from foliax.regression.terms._covariance import pairs_of
from foliax.regression.terms._latent import true_values
from foliax.regression.terms._tagged import shared_terms

type Source = tuple[str, list[int] | None]
"""A variable of the joint model, and the places on its first axis, if not all."""


@dataclass(frozen=True)
class JointRecipe:
    """Its other fields are as in a `Recipe`."""

    parts: dict[str, Recipe]
    """Each response's, as if it were alone."""
    sources: dict[str, dict[str, Source]]
    """By response, those of its variables that are not simply `{response}_{name}`."""
    rescor: bool
    given_priors: dict[str, Prior | str]
    center_predictors: bool
    prior_only: bool
    description: str
    parameters: tuple[str, ...]
    levels: tuple[str, ...]
    method: Any = "auto"
    constants_as_offsets: bool = True

    @property
    def formula(self) -> str:
        return "; ".join(each.formula for each in self.parts.values())

    @property
    def identity(self) -> tuple[Any, ...]:
        return [each.identity for each in self.parts.values()], self.rescor

    @property
    def observation(self) -> NoReturn:
        raise self.needs_one()

    def needs_one(self) -> InputError:
        return InputError(
            "This fit has several responses. Choose one, as in "
            f"fit[{next(iter(self.parts))!r}]."
        )

    def named(self, what: str) -> Any:
        return {name: each.named(what) for name, each in self.parts.items()}

    def specify(self, designs: Designs, across: AllReduce = ALONE) -> Regression:
        families = {
            name: (each.given_family, each.observation.link)
            for name, each in self.parts.items()
        }
        return specify_several(
            designs,
            families,
            self.given_priors,
            centred=self.center_predictors,
            rescor=self.rescor,
            across=across,
            constants_as_offsets=self.constants_as_offsets,
        )

    def recipe_of(self, response: str) -> Recipe:
        return replace(self.parts[response], prior_only=self.prior_only)

    def sources_of(self, response: str) -> dict[str, Source]:
        """Of all that the response's own model reads, by its names for them."""
        own = self.parts[response]
        found = {n: (f"{response}_{n}", None) for n in (*own.parameters, *own.levels)}
        return found | self.sources[response]

    def trace_of(self, response: str, trace: xr.DataTree) -> xr.DataTree:
        """The trace that the response would have alone. It shares the draws' memory."""
        posterior, prefix = trace["posterior"].to_dataset(), trace_name(f"{response}_")
        arrays, own = {}, self.parts[response]
        for name, (source, places) in self.sources_of(response).items():
            array = posterior[trace_name(source)]
            axes = {a: str(a).removeprefix(prefix) for a in array.dims[2:]}
            axes |= {
                a: a for a in axes if a == trace_name(f"{own.response}_reduced_dim")
            }
            if source != f"{response}_{name}" and source.endswith("_cor"):
                axes[array.dims[2]] = trace_name(f"{name}_dim")
                array = array[:, :, slice(None) if places is None else places]
            arrays[trace_name(name)] = array.rename(axes)
        attributes = posterior.attrs | {"response": response}
        groups = {"posterior": xr.Dataset(arrays, attrs=attributes)}
        if "sample_stats" in trace:
            groups["sample_stats"] = trace["sample_stats"].to_dataset()
        if "observed_data" in trace:
            values = trace["observed_data"].variables[trace_name(response)].values
            axes = ("__obs__", "class")[: values.ndim]
            observed = {trace_name(own.response): (axes, values)}
            groups["observed_data"] = xr.Dataset(observed)
        return xr.DataTree.from_dict(groups)


def find_sources(
    designs: Designs, regression: Regression
) -> dict[str, dict[str, Source]]:
    """Where each response finds the variables that it shares with others."""
    names = {v.name for part in regression.variables() for v in part}
    found: dict[str, dict[str, Source]] = {
        response: {
            v.name: (v.name, None)
            for variables in part.variables()
            for v in variables
            if f"{response}_{v.name}" not in names
        }
        for response, part in regression.parts.items()
    }
    for response, design in designs.parts.items():
        read = {true_values(term.name, term.errors) for term in departures(design)}
        found[response] |= {name: (name, None) for name in sorted(read & names)}
    for factor, owners in shared_terms(designs.parts).items():
        for response, term in owners.items():
            assert term.shared
            own, (runs, columns) = found[response], term.shared
            for name in (n for n in own if n.startswith(f"{term.prefix}{factor}_")):
                own[name] = name.removeprefix(term.prefix), None
            every = list(map(set, pairs_of(runs).T.tolist()))
            pairs = np.array(columns)[pairs_of(term.runs).T].tolist()
            if places := [every.index(set(pair)) for pair in pairs]:
                own[f"{term.prefix}{factor}_cor"] = f"{factor}_cor", places
            own[term.shared_correlations] = f"{factor}_cor", None
    return found


@dataclass(frozen=True)
class JointKept:
    """Each response's rows, with their positions among all."""

    parts: Mapping[str, Kept]

    @cached_property
    def table(self) -> pd.DataFrame:
        return joined_table([(e.table, e.positions) for e in self.parts.values()])

    @property
    def weights(self) -> np.ndarray:
        """One response's after another's."""
        return np.hstack([each.weights for each in self.parts.values()])

    def copy(self) -> Self:
        return type(self)({name: each.copy() for name, each in self.parts.items()})
