"""A fit of several responses, and the view of it that each response has."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from foliax.errors import InputError, unknown
from foliax.inference import Diagnostics, trace_name
from foliax.regression._fit import Fit
from foliax.regression.design import Design, Designs


def _refused(name: str) -> Callable[..., NoReturn]:
    def refuse(self: Fit, *arguments: Any, **options: Any) -> NoReturn:
        raise InputError(
            f"This is one response of a joint model. Call {name}() on the whole fit."
        )

    return refuse


@dataclass(eq=False, repr=False)
class ResponseFit(Fit):
    """One response of a joint fit, with the names that it would have alone."""

    _whole: Any = field(kw_only=True)

    save, extend, kfold = _refused("save"), _refused("extend"), _refused("kfold")  # pyright: ignore


class JointFit(Fit):
    """A `Fit` of several responses. `fit["a"]` is the `Fit` of one of them.

    Predictions and effects come for every response, or for the one named as `response`.
    Cross-validation leaves out a row with all of its responses.
    """

    _recipe: Any
    _rows: Any

    @property
    def responses(self) -> list[str]:
        return list(self._recipe.parts)

    def __getitem__(self, response: str) -> Fit:
        if response not in self.responses:
            raise unknown("response", response, self.responses)
        if response not in self._views:
            self._views[response] = self._view(response)
        return self._views[response]

    @cached_property
    def _views(self) -> dict[str, Fit]:
        return {}

    def _view(self, response: str) -> Fit:
        recipe, own = self._recipe, self._recipe.recipe_of(response)
        shape = {"chain": slice(1), "draw": slice(1)}
        sizes = self.trace["posterior"].to_dataset().isel(shape)
        places, first = {}, 0
        for name in (*recipe.parameters, *recipe.levels):
            found = sizes[trace_name(name)]
            places[name] = first + np.arange(found.size).reshape(found.shape[2:] or 1)
            first += found.size
        sources = recipe.sources_of(response)
        chosen = np.hstack(
            [
                places[name][slice(None) if some is None else some].ravel()
                for name, some in map(sources.__getitem__, own.parameters + own.levels)
            ]
        )
        prefix = f"{response}_"
        return ResponseFit(
            recipe.trace_of(response, self.trace),
            {
                name.removeprefix(prefix): prior
                for name, prior in self.priors.items()
                if name.startswith(prefix)
            },
            self.notes,
            self.verdict,
            Diagnostics(*(each[chosen] for each in self._diagnostics)),
            own,
            self._rows and self._rows.parts[response],
            _whole=self,
        )

    @cached_property
    def _roles(self) -> dict[str, set[str]]:
        roles: dict[str, set[str]] = {}
        for name in self.responses:
            for column, own in self[name]._roles.items():
                roles.setdefault(column, set()).update(own)
        return roles

    @cached_property
    def _training(self) -> Any:
        return Designs.of({name: self[name]._training for name in self.responses})

    def _design(self, data: Any, **options: Any) -> Design:
        raise self._recipe.needs_one()
