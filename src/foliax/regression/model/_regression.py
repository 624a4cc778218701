"""A regression as plain data: likelihoods, which read predictors, which terms feed."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from foliax.errors import InputError
from foliax.inference import Variable
from foliax.priors import Prior
from foliax.regression.blocks import Dense, Indexed, Loadings
from foliax.regression.data import AllReduce
from foliax.regression.data._chunks import take
from foliax.regression.families import ObservationModel
from foliax.regression.terms import ModelTerm


class Rows(NamedTuple):
    """What one linear predictor reads."""

    matrix: np.ndarray
    """The population's columns, as the user gave them."""
    offset: np.ndarray
    indexed: tuple[Indexed, ...] = ()
    dense: tuple[Dense, ...] = ()

    def sampled(self, terms: Mapping[int, ModelTerm]) -> "Rows":
        """Without the loadings of effects that follow from other parameters."""
        indexed, dense = (
            tuple(a for a in each if terms[a.key[0]].effects)
            for each in (self.indexed, self.dense)
        )
        return self._replace(indexed=indexed, dense=dense)


def loadings_of(terms: Sequence[ModelTerm], predictor: str) -> Loadings:
    """Of all terms, each under its number in the model."""
    every = [(k, t.loadings.get(predictor, Loadings())) for k, t in enumerate(terms)]
    return Loadings(
        tuple(replace(a, key=(k, a.key[1])) for k, own in every for a in own.indexed),
        tuple(replace(a, key=(k, a.key[1])) for k, own in every for a in own.dense),
    )


class Predicted(NamedTuple):
    """The parameter of a family that a predictor stands for."""

    link: str
    centre: float
    """The predictor's level, roughly, ..."""
    spread: float
    """... and how far it plausibly moves."""


class Start(NamedTuple):
    """A peak of a nonlinear model's posterior."""

    coefficients: tuple[np.ndarray, ...]
    """Of each of its likelihood's predictors."""
    fixed: np.ndarray
    """The family's parameters with no formula, on the scales of their links."""


@dataclass(frozen=True)
class Likelihood:
    observation: ObservationModel
    predictors: tuple[str, ...]
    """In the order of the kernel's `etas`. A name that recurs stands for copies, each
    with parameters of its own."""
    constants: int | None
    """The term whose hyperparameters are the family's parameters with no formula."""
    rows: Mapping[str, Rows]
    statistic: Any
    weight: np.ndarray
    summary: tuple[np.ndarray, ...]
    """The values and weights that the family's normaliser is summed over."""
    correlated: Any = None
    """A `Correlated`, if residuals are. The rows must then stay as they are."""
    starts: tuple[Start, ...] = ()
    """The highest first."""
    constant: float = 0.0
    """What its kernels and normalisers leave out of the log-likelihood of all rows."""

    @property
    def uncomposed(self) -> Self:
        """As if the family's predictors were the only ones."""
        if not self.observation.composition:
            return self
        own = replace(self.observation, composition=None)
        names = self.predictors[: len(own.predictors)]
        return replace(
            self, observation=own, predictors=names, statistic=self.statistic[0]
        )

    @property
    def mean(self) -> Rows:
        return self.rows[self.predictors[0]]

    def take(self, which: np.ndarray) -> Self:
        return self.mapped(partial(take, which=which))

    def mapped(self, function: Callable[..., np.ndarray], *others: Self) -> Self:
        """With a function of each array that has an entry for every row."""
        every = ((each.rows, each.statistic, each.weight) for each in (self, *others))
        rows, statistic, weight = jax.tree.map(function, *every)
        return replace(self, rows=rows, statistic=statistic, weight=weight)


@dataclass(frozen=True)
class Regression:
    formula: str
    likelihoods: tuple[Likelihood, ...]
    predictors: Mapping[str, Predicted]
    terms: Mapping[int, ModelTerm]
    axis: Mapping[str, tuple[str, ...]]
    """The last axis of all variables, if the predictors have copies."""
    across: AllReduce
    """The processes among which the rows are shared."""
    row_count: int
    given: frozenset[str]
    """The parameters whose priors are not the defaults."""
    notes: tuple[str, ...]
    parts: Mapping[str, "Regression"] = field(default_factory=dict)
    """With several responses, each one's own regression, mostly without its rows."""

    @property
    def priors(self) -> dict[str, Prior]:
        return {k: v for term in self.terms.values() for k, v in term.priors.items()}

    @cached_property
    def layout(self) -> list[tuple[int, str]]:
        """A draw's arrays in order, by their terms and their keys in those."""
        names = list(self.predictors)
        ranks = {
            (number, key): (not each.shown, names.index(term.predictors[0]), each.rank)
            for number, term in self.terms.items()
            for key, each in term.parameters.items()
        }
        return sorted(ranks, key=ranks.__getitem__)

    @property
    def constants(self) -> set[int | None]:
        """The terms of the families' parameters, which copies of a predictor share."""
        return {each.constants for each in self.likelihoods}

    def variables(self) -> tuple[list[Variable], list[Variable]]:
        """What a draw holds: the variables that summaries show, then the levels."""
        found: tuple[list[Variable], list[Variable]] = [], []
        for number, key in self.layout:
            parameter = self.terms[number].parameters[key]
            axis = {} if number in self.constants else self.axis
            every = (replace(v, axes={**v.axes, **axis}) for v in parameter.variables)
            found[not parameter.shown].extend(every)
        return found

    @cached_property
    def all_variables(self) -> list[Variable]:
        return [each for part in self.variables() for each in part]

    def check_names(self) -> None:
        if not (variables := self.all_variables):
            raise InputError("The model has no parameters: its formula has no terms.")
        axes = {"chain", "draw", *(axis for v in variables for axis in v.axes)}
        for name, count in Counter([*axes, *(v.name for v in variables)]).items():
            if count > 1:
                raise InputError(
                    f"The results would hold two things named {name!r}. Rename the "
                    "column or a copy of it, or do not repeat the term."
                )

    def __str__(self) -> str:
        terms, priors = self.terms.values(), self.priors
        groups = dict.fromkeys(term.grouping for term in terms if term.grouping)
        remarks = {k: v for term in terms for k, v in term.remarks.items()}
        families = [
            f"{each.observation.name}, {each.observation.link} link"
            + f", for {name} in {part.row_count:,} rows" * bool(name)
            for name, part in (self.parts or {"": self}).items()
            for each in part.likelihoods[:1]
        ]
        width = max(map(len, priors))
        lines = [
            f"Formula: {self.formula}",
            *(f"Family:  {each}" for each in families),
            *["         with correlated residuals"]
            * (len(families) > len(self.likelihoods)),
            f"Rows:    {self.row_count:,}",
            *([f"Groups:  {', '.join(groups)}"] if groups else []),
            "Priors:",
            *(f"  {k:<{width}} ~ {v}{remarks.get(k, '')}" for k, v in priors.items()),
        ]
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])
