"""A fit of several responses, and the view of it that each response has."""

import functools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from foliax.errors import InputError, unknown
from foliax.inference import Diagnostics, trace_name
from foliax.regression._fit import Fit
from foliax.regression.analysis import Draws
from foliax.regression.analysis._columns import as_table
from foliax.regression.analysis._each import for_each, narrowed, stacked
from foliax.regression.analysis._joint import JointScores, with_residuals
from foliax.regression.data._table import Table
from foliax.regression.design import Design, Designs
from foliax.regression.design._several import rows_of
from foliax.regression.formula._response import read_left
from foliax.regression.formula._syntax import parse
from foliax.regression.terms import vocabulary


def _refused(name: str, only_correlated: bool = False) -> Any:
    def refuse(self: "ResponseFit", *arguments: Any, **options: Any) -> Any:
        if only_correlated and not self._whole._recipe.rescor:
            return getattr(Fit, name)(self, *arguments, **options)
        raise InputError(
            "This is one response of a joint model"
            + ", with correlated residuals" * only_correlated
            + f". Call {name}() on the whole fit."
        )

    return functools.wraps(getattr(Fit, name))(refuse)


@dataclass(eq=False, repr=False)
class ResponseFit(Fit):
    """One response of a joint fit, with the names that it would have alone."""

    _whole: Any = None

    save, extend, kfold = map(_refused, ("save", "extend", "kfold"))
    loo, to_arviz = _refused("loo", True), _refused("to_arviz", True)


class JointFit(Fit):
    """A `Fit` of several responses. `fit["a"]` is the `Fit` of one of them.

    Predictions and effects come for every response, or for the one named as `response`.
    Cross-validation leaves out a row with all of its responses.
    """

    _recipe: Any
    _rows: Any

    predict_summary = for_each(Fit.predict_summary, stacked)
    conditional_effects = for_each(Fit.conditional_effects, stacked)
    average = for_each(Fit.average, stacked)
    means = for_each(Fit.means, stacked)
    slopes = for_each(Fit.slopes, stacked)
    contrasts = for_each(Fit.contrasts, stacked)
    survival = for_each(Fit.survival, dict)
    group_coefficients = for_each(Fit.group_coefficients, stacked)
    variance_shares = for_each(Fit.variance_shares, stacked)
    r2 = for_each(Fit.r2, stacked)

    @property
    def responses(self) -> list[str]:
        return list(self._recipe.parts)

    def __getitem__(self, response: str) -> Fit:
        if response not in self.responses:
            raise unknown("response", response, self.responses)
        if response not in self._views:
            self._views[response] = self._view(response)
        return self._views[response]

    def predict(self, *arguments: Any, response: Any = None, **options: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        """`Fit.predict` of each response, in a dict by their names.

        They are drawn together, so a draw's new groups and residuals are correlated.
        """
        if response is not None:
            return self[response].predict(*arguments, **options)
        every = narrowed(self, Fit.predict, *arguments, **options)
        given = next(iter(every.values()))
        if not (self._recipe.rescor and given.get("kind") == "response"):
            return {name: self[name].predict(**own) for name, own in every.items()}
        draws, given["kind"] = Draws(self.trace, given.get("draws")), "mean"
        if given.get("parameter") not in (None, "mu"):
            raise InputError('A parameter takes kind="link" or kind="mean".')
        means, sigmas, designs = {}, {}, {}
        for name, view in ((name, self[name]) for name in self.responses):
            means[name] = view.predict(**given)
            if f"{name}_sigma" in draws:
                sigmas[name] = draws[f"{name}_sigma"][..., None]
            else:
                sigmas[name] = view.predict(
                    **dict[str, Any](given, parameter="sigma")
                ).values
            designs[name] = view._design(
                given.get("data"),
                groups=bool(given.get("include_group_specific", True)),
                missing=given.get("missing", "error"),
            )
        return with_residuals(means, sigmas, Designs.of(designs), draws, given["seed"])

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
        longer = tuple(f"{k}_" for k in self.responses if k.startswith(prefix))
        return ResponseFit(
            recipe.trace_of(response, self.trace),
            {
                name.removeprefix(prefix): prior
                for name, prior in self.priors.items()
                if name.startswith(prefix) and not name.startswith(longer)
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

    def _scores(
        self, design: Any, draws: Draws, seed: int | None = None, past: Any = None
    ) -> Any:
        return JointScores(self._recipe, design, draws, seed, past)

    def _scored_parts(self) -> list[Fit]:
        return [self[name] for name in sorted(self.responses)]

    def _observed(self, data: Any, missing: str) -> Any:
        """A new row counts with the responses that it has."""
        if data is None:
            return self._training
        table = Table(as_table(data))
        lefts = {
            name: read_left(parse(own.formula, vocabulary(), table.names).left)
            for name, own in self._recipe.parts.items()
        }
        given = {
            name: left
            for name, left in lefts.items()
            if all(map(table.has_values, left.outcome_columns()))
        }
        table = table.aligned([name for name in self._roles if name in table.names])
        every = rows_of(given or lefts, table).items()
        return Designs.of(
            {k: self[k]._observed(table.within(own), missing) for k, own in every}
        )
