"""The predictors that share terms, which get one Gaussian approximation together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, Self

import numpy as np

from foliax._arrays import Array, split
from foliax.regression.blocks import Effects, Key, Scale, pytree, static
from foliax.regression.model import Predicted, Regression, Rows
from foliax.regression.terms import Coefficients, ModelTerm, TermPrior, Unpacked
from foliax.regression.terms._term import Hyperparameter

type Slot = tuple[int, int]
"""A likelihood's number, and a place among its predictors."""


@pytree
class Hyperparameters:
    """The priors of some terms, whose hyperparameters lie in one vector in turn."""

    priors: dict[int, TermPrior]
    sizes: tuple[tuple[int, int, int], ...] = static()
    """Each term's number, and how many hyperparameters and local ones it has."""

    @property
    def places(self) -> dict[int, np.ndarray]:
        ends = accumulate(size for _, size, _ in self.sizes)
        pairs = zip(self.sizes, ends, strict=True)
        return {number: np.arange(end - size, end) for (number, size, _), end in pairs}

    def only(self, numbers: Sequence[int]) -> "Hyperparameters":
        sizes = tuple(each for each in self.sizes if each[0] in numbers)
        return Hyperparameters(
            {number: self.priors[number] for number in numbers}, sizes
        )

    def by_term(self, free: Array) -> dict[int, Array]:
        parts = split(free, [size for _, size, _ in self.sizes])
        return {each[0]: part for each, part in zip(self.sizes, parts, strict=True)}

    def unpack(self, free: Array, local: Sequence[Array] = ()) -> dict[int, Unpacked]:
        """By default the local parameters are 0."""
        local = local or [np.zeros((count, 1)) for _, _, count in self.sizes]
        pairs = zip(self.by_term(free).items(), local, strict=True)
        return {k: self.priors[k].unpack(own, each) for (k, own), each in pairs}


def scales_of(terms: Mapping[int, Unpacked]) -> dict[Key, Scale]:
    return {
        (number, i): scale
        for number, term in terms.items()
        for i, scale in enumerate(term.scales)
    }


@dataclass(frozen=True)
class Submodel:
    slots: tuple[Slot, ...]
    predictors: Mapping[str, Predicted]
    terms: Mapping[int, ModelTerm]
    parts: tuple[Rows, ...]
    """What each predictor reads."""
    sources: tuple[int, ...]
    """For each, the one whose coefficients it reads. Those that read their own come
    first, and are the `predictors`."""
    composed: bool
    """Whether it has a predictor that a function of others adds to."""

    @property
    def columns(self) -> list[slice]:
        """The places among all the coefficients of those that each part reads."""
        ends = [0, *accumulate(len(e.priors) for e in self.coefficients.values())]
        return [slice(ends[source], ends[source + 1]) for source in self.sources]

    @cached_property
    def effects(self) -> dict[Key, Effects]:
        return {
            (number, i): each
            for number, term in self.terms.items()
            for i, each in enumerate(term.effects)
        }

    @property
    def coefficients(self) -> dict[int, Coefficients]:
        """Of each predictor in turn, by their term's number."""
        return {k: t.coefficients for k, t in self.terms.items() if t.coefficients}

    @property
    def described(self) -> list[Hyperparameter]:
        return [each for term in self.terms.values() for each in term.hyperparameters]

    @property
    def is_log_scale(self) -> np.ndarray:
        """(hyperparameters, 1): 1 for logarithms of what is in a predictor's units."""
        return np.array([each.is_log_scale for each in self.described], float)[:, None]

    @property
    def hyperparameters(self) -> Hyperparameters:
        terms = self.terms.items()
        sizes = tuple((k, len(t.hyperparameters), t.local[0]) for k, t in terms)
        return Hyperparameters({k: t.prior for k, t in terms}, sizes)

    @cached_property
    def rows(self) -> Rows:
        """Those of all its predictors, one below the other, as if of a single one."""
        if len(self.parts) == 1:
            return self.parts[0]

        def stacked(own: Rows, loading: Any) -> Any:
            values = [
                loading.values
                if part is own
                else np.zeros((len(part.offset), loading.values.shape[1]))
                for part in self.parts
            ]
            return replace(loading, values=np.vstack(values))

        def index(own: Rows, part: Rows, loading: Any) -> np.ndarray:
            same = (
                a.index
                for a in part.indexed
                if a.key == loading.key and part is not own
            )
            return next(same, np.resize(loading.index, len(part.offset)))

        indexed = (
            replace(
                stacked(own, a), index=np.hstack([index(own, p, a) for p in self.parts])
            )
            for own in self.parts
            for a in own.indexed
        )
        width = max(each.stop for each in self.columns)
        matrices = [
            np.pad(part.matrix, ((0, 0), (own.start, width - own.stop)))
            for part, own in zip(self.parts, self.columns, strict=True)
        ]
        return Rows(
            np.vstack(matrices),
            np.hstack([part.offset for part in self.parts]),
            tuple(indexed),
            tuple(stacked(own, each) for own in self.parts for each in own.dense),
        )

    @property
    def sampled(self) -> Self:
        return replace(self, parts=tuple(a.sampled(self.terms) for a in self.parts))

    def without(self, number: int) -> Self:
        """It lacks that term, which has only indexed loadings."""
        parts = tuple(
            part._replace(indexed=tuple(a for a in part.indexed if a.key[0] != number))
            for part in self.parts
        )
        terms = {k: term for k, term in self.terms.items() if k != number}
        return replace(self, terms=terms, parts=parts)


def find_submodels(regression: Regression) -> list[Submodel]:
    """The first has the first likelihood's mean. Copies of a predictor get one each."""
    tied = {name: {name} for name in regression.predictors}
    ties = [t.predictors for t in regression.terms.values()]
    sources = {}
    composed = set()
    for data in regression.likelihoods:
        if composition := data.observation.composition:
            names = data.predictors
            ties += [tuple(names[place] for place in each) for each in composition.ties]
            sources |= {
                n: names[i] for n, i in zip(names, composition.sources, strict=True)
            }
            composed |= {names[place] for place, _ in composition.steps}
    for each in ties:
        every = set().union(*map(tied.__getitem__, each))
        tied |= dict.fromkeys(every, every)
    found: dict[tuple[str, int], dict[str, Slot]] = {}
    for number, likelihood in enumerate(regression.likelihoods):
        for place, name in enumerate(likelihood.predictors):
            copy = likelihood.predictors[:place].count(name)
            found.setdefault((min(tied[sources.get(name, name)]), copy), {})[name] = (
                number,
                place,
            )

    def submodel(slots: dict[str, Slot], copy: int) -> Submodel:
        shared = regression.constants if copy else ()
        terms = ((k, t) for k, t in regression.terms.items() if k not in shared)
        every = (t.predictors[0] for t in regression.terms.values() if t.coefficients)
        own = [name for name in every if name in slots]
        names = [*own, *(name for name in slots if name not in own)]
        return Submodel(
            tuple(slots[name] for name in names),
            {name: regression.predictors[name] for name in own},
            {k: t for k, t in terms if t.predictors[0] in slots},
            tuple(regression.likelihoods[slots[name][0]].rows[name] for name in names),
            tuple(own.index(sources.get(name, name)) for name in names),
            not composed.isdisjoint(own),
        )

    return [submodel(slots, copy) for (_, copy), slots in found.items()]
