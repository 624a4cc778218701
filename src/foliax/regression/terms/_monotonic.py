"""`mo(x)`: an effect that only rises, or only falls, over ordered levels.

With D steps, level k adds b · D · (ζ₁ + … + ζₖ). So b is the average step, and the ζ
are the steps' shares of the whole (Bürkner and Charpentier 2020).

The population and group terms have the column k, as if the steps were equal. The terms
here add the coefficient times the shape's `departure` from that. So their effects are
not sampled: they follow from other parameters.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from foliax._arrays import Array, split, stack, xp
from foliax.errors import InputError
from foliax.inference import Variable
from foliax.priors import Dirichlet, Prior
from foliax.priors._mass import log_dirichlet_mass
from foliax.regression.blocks import Dense, Indexed, Loadings, pytree, static
from foliax.regression.data._limits import check_size
from foliax.regression.formula._algebra import Right
from foliax.regression.formula._evaluate import Evaluator
from foliax.regression.terms._context import Context, prefix_of
from foliax.regression.terms._design import Design, Predictor
from foliax.regression.terms._hyperpriors import Simplex
from foliax.regression.terms._population import Population
from foliax.regression.terms._sticks import log_shares
from foliax.regression.terms._term import (
    Draws,
    Hyperparameter,
    Lookup,
    ModelTerm,
    Parameter,
    Term,
    TermPrior,
    Unpacked,
)

MAX_CELLS = 400
"""Of the levels of several mo() in one term. Each combination is a column."""


def departure(shares: Mapping[str, Array]) -> Array:
    """From each mo()'s (step, chain), that of their product: (cell, chain). The cells
    are the combinations of levels, none of them the lowest, where a product is 0."""
    shape, equal = np.ones((1, 1)), np.ones((1, 1))
    for each in shares.values():
        steps = len(each)
        heights = xp.matmul(steps * np.tri(steps), each)
        shape = (shape[:, None] * heights).reshape(-1, each.shape[1])
        equal = np.kron(equal, np.arange(1.0, steps + 1)[:, None])
    return shape - equal


@pytree
class Shares(TermPrior):
    alphas: tuple[np.ndarray, ...]
    """Of each mo()'s Dirichlet prior, (steps, 1)."""
    column: int = static()
    """Its coefficient's place among all the population's."""

    def log_mass(self, priors: Sequence[Prior]) -> float:
        return log_dirichlet_mass(np.vstack(self.alphas), map(len, self.alphas))

    def unpack(self, free: Array, local: Array) -> Unpacked:
        sizes = tuple(map(len, self.alphas))
        logs = log_shares(sizes, free)
        shares = {str(i): each for i, each in enumerate(split(xp.exp(logs), sizes))}
        return Unpacked((stack(self.alphas) * logs).sum(0), shares)


@pytree
class SharedShape(TermPrior):
    """A group's slope has the shape of the population's `column`."""

    column: int = static()
    varying: int = static()
    """The slope's place among the columns of the predictor's indexed loadings."""


@dataclass(frozen=True, kw_only=True)
class Monotonic(Term):
    """One population column that has a mo(). As in brms, each has its own shares."""

    predictor: str
    column: int
    term: str
    element: int
    """The column's place within its `term`."""
    steps: tuple[list[str], ...]
    """The levels of each mo() in it."""
    cell: np.ndarray
    rest: np.ndarray
    """The product of its other variables, and 0 at a lowest level."""

    section = "population"

    @property
    def cells(self) -> int:
        return math.prod(len(levels) - 1 for levels in self.steps)

    @property
    def suffixes(self) -> list[str]:
        count = len(self.steps)
        return [f"_shares{f'_{i + 1}' * (count > 1)}" for i in range(count)]

    @property
    def loadings(self) -> Mapping[str, Loadings]:
        matrix = np.zeros((len(self.cell), self.cells))
        matrix[np.arange(len(matrix)), self.cell] = self.rest
        return {self.predictor: Loadings(dense=(Dense(matrix),))}

    def specify(self, contexts: Mapping[str, Context]) -> ModelTerm:
        priors, parameters, alphas = {}, {}, []
        for i, (end, levels) in enumerate(zip(self.suffixes, self.steps, strict=True)):
            name = prefix_of(self.predictor) + self.name + end
            pick: Any = contexts[self.predictor].pick
            priors[name] = pick(Dirichlet(1.0), self.name + end, self.term + end)
            labels = [f"{a}|{b}" for a, b in pairwise(levels)]
            parameters[str(i)] = Parameter([Variable(name, {f"{name}_dim": labels})])
            alphas.append(Simplex.of(name, priors[name], len(labels)).alpha)
        return ModelTerm(
            name=self.name,
            predictors=(self.predictor,),
            priors=priors,
            parameters=parameters,
            prior=Shares(tuple(alphas), self.column),
            hyperparameters=(Hyperparameter(),) * sum(len(s) - 2 for s in self.steps),
            loadings=self.loadings,
        )

    def departures(self, draws: Draws) -> np.ndarray:
        name = prefix_of(self.predictor) + self.name
        return departure({end: draws.values(name + end) for end in self.suffixes})

    def effects(self, draws: Draws) -> Lookup:
        slope = draws.values(prefix_of(self.predictor) + self.term)[self.element]
        return (slope * self.departures(draws))[:, None].__getitem__


@dataclass(frozen=True, kw_only=True)
class MonotonicSlopes(Term):
    """That column as it varies by a `group`. Its levels are the group's × the cells."""

    shape: Monotonic
    group: Any
    column: int
    """Among the group's."""
    varying: int
    """As in a `SharedShape`."""

    section = "population"

    @property
    def levels(self) -> range:
        return range(len(self.group.levels) * self.shape.cells)

    @property
    def loadings(self) -> Mapping[str, Loadings]:
        shape = self.shape
        index = (self.group.index * shape.cells + shape.cell).astype(np.int32)
        return {shape.predictor: Loadings((Indexed(index, shape.rest[:, None]),))}

    def counts(self, groups: Collection[str]) -> bool:
        return self.group.counts(groups)

    def specify(self, contexts: Mapping[str, Context]) -> ModelTerm:
        return ModelTerm(
            name=self.name,
            predictors=(self.shape.predictor,),
            priors={},
            parameters={},
            prior=SharedShape(self.shape.column, self.varying),
            loadings=self.loadings,
        )

    def effects(self, draws: Draws) -> Lookup:
        slopes, departures = self.group.effects(draws), self.shape.departures(draws)

        def lookup(levels: np.ndarray) -> np.ndarray:
            level, cell = np.divmod(levels, self.shape.cells)
            used, at = np.unique(level, return_inverse=True)
            return (slopes(used)[at, self.column] * departures[cell])[:, None]

        return lookup


def shapes_of(
    population: Population, right: Right, evaluator: Evaluator
) -> Iterator[Monotonic]:
    calls = {n.text: n for product in right.terms for n in product if n.calls("mo")}
    for term in population.terms:
        if not (nodes := [calls[each] for each in _within(term.name, calls)]):
            continue
        steps = tuple(evaluator.state(node.text)["steps"] for node in nodes)
        sizes = [len(levels) - 1 for levels in steps]
        if math.prod(sizes) > MAX_CELLS:
            raise InputError(
                f"{term.name} has {math.prod(sizes):,} combinations of steps, and the "
                f"limit is {MAX_CELLS}."
            )
        ranks = np.array([evaluator.predictor(node).values for node in nodes])  # pyright: ignore[reportAttributeAccessIssue]
        check_size(ranks.shape[1], math.prod(sizes) * len(term.column_names), term.name)
        cell = np.ravel_multi_index(tuple(ranks - 1), sizes, "clip")
        for i, name in enumerate(term.column_names):
            column = term.columns.start + i
            yield Monotonic(
                name=name,
                predictor=population.name,
                column=column,
                term=term.name,
                element=i,
                steps=steps,
                cell=np.asarray(cell),
                rest=population.matrix[:, column] / ranks.prod(0).clip(1),
            )


def share_shapes(design: Design) -> Design:
    """With `MonotonicSlopes` for its group terms as they now are."""

    def shared[T: Predictor](predictor: T) -> T:
        kept = [t for t in predictor.effects if not isinstance(t, MonotonicSlopes)]
        shapes = [term for term in kept if isinstance(term, Monotonic)]
        slopes = _slopes(design, predictor.population.name, shapes, calls)
        return replace(predictor, effects=(*kept, *slopes))

    if not (
        calls := [
            k
            for k, state in design.learned.items()
            if k.startswith("mo(") and "steps" in state
        ]
    ):
        return design
    others = {name: shared(each) for name, each in design.others.items()}
    return replace(shared(design), others=others)


def _within(term: str, calls: Iterable[str]) -> list[str]:
    """Those that are variables of a term, in its order."""
    places = {call: f":{term}:".find(f":{call}:") for call in calls}
    return sorted((k for k, at in places.items() if at >= 0), key=places.__getitem__)


def _slopes(
    design: Design, predictor: str, shapes: Sequence[Monotonic], calls: Sequence[str]
) -> Iterator[MonotonicSlopes]:
    def key(term: str, label: str) -> tuple[str, ...]:
        return *sorted(term.split(":")), label

    known = {key(each.term, each.name.removeprefix(each.term)): each for each in shapes}
    groups: Any = (term for term in design.all_terms if term.section == "groups")
    varying = 0
    for group in groups:
        for indexed in group.loadings.get(predictor, Loadings()).indexed:
            for j in range(indexed.columns.start, indexed.columns.stop):
                _, term, label, _ = group.columns[j]
                name, varying = f"{term}{label}|{group.name}", varying + 1
                if not _within(term, calls):
                    continue
                if "mm" in group.functions:
                    raise InputError(f"In {name}: mo() cannot vary by mm().")
                if (shape := known.get(key(term, label))) is None:
                    raise InputError(
                        f"{name} takes its shares from the population's {term}{label}. "
                        "Add that term to the formula."
                    )
                yield MonotonicSlopes(
                    name=name, shape=shape, group=group, column=j, varying=varying - 1
                )
