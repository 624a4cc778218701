"""What `mi(x)` and `me(x, error)` add to a predictor, beyond their recorded values x̃.

With δ the departure of the true value, x is x̃ + δ, or x̃ · exp(δ) if it is positive.
The population terms that multiply a function g of such variables add

    (g(x) − g(x̃)) · slope,

where the slope is their other columns times their coefficients.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from foliax.errors import InputError
from foliax.regression.blocks import Indexed, Loadings, pytree
from foliax.regression.formula._algebra import Right, product_name
from foliax.regression.formula._coding import Planned, fill
from foliax.regression.formula._expression import Expression, mapped, translate
from foliax.regression.formula._latent import (
    LATENT,
    is_latent,
    latents_in,
    noise_of,
    read_latent,
)
from foliax.regression.formula._nonlinear import CURVE
from foliax.regression.formula._syntax import Node
from foliax.regression.terms._composite import Composite
from foliax.regression.terms._context import Context
from foliax.regression.terms._curve import Curve
from foliax.regression.terms._population import Population
from foliax.regression.terms._term import (
    Draws,
    Lookup,
    ModelTerm,
    Site,
    Term,
    TermPrior,
)


def true_values(name: str, errors: bool) -> str:
    """The variable of a trace that holds those of a column."""
    return f"{name}_{'true' if errors else 'missing'}"


@dataclass(frozen=True, kw_only=True)
class Departures(Term):
    """δ, as one predictor reads it. Its name is the variable's."""

    predictor: str
    reads: frozenset[str]
    """The columns of what was recorded."""
    recorded: np.ndarray
    index: np.ndarray
    """Each row's level, or −1 if its value is known."""
    log: bool
    errors: bool
    impute: Callable[[Draws], np.ndarray] | None = None
    """For new rows: draws of the true values, (level, draw). A fit sets it."""

    section = "smooths"

    @property
    def helper(self) -> str:
        return f"{self.predictor}`{self.name}"

    @property
    def loadings(self) -> Mapping[str, Loadings]:
        own = Indexed(self.index.clip(0), 1.0 * (self.index >= 0)[:, None])
        some = (own,) if own.values.any() else ()
        return {self.predictor: Loadings(), self.helper: Loadings(some)}

    def specify(self, contexts: Mapping[str, Context]) -> ModelTerm:
        """It stands for a term of the variable's own model."""
        weights = contexts[self.predictor].weights[0][self.index >= 0]
        check_weights(self.name, weights)
        return ModelTerm(
            name=self.name,
            predictors=(self.predictor,),
            priors={},
            parameters={},
            prior=Borrowed(),
            loadings=self.loadings,
        )

    def effects(self, draws: Draws) -> Lookup:
        unknown = self.index >= 0
        if not unknown.any():
            return lambda levels: np.zeros((len(levels), 1, draws.width))
        if self.impute is None:
            true = draws.by_level(true_values(self.name, self.errors))[1]
        else:
            true = self.impute(draws)[:, None].__getitem__
        recorded = np.ones((self.index.max() + 1, 1, 1))
        recorded[self.index[unknown], 0, 0] = self.recorded[unknown]
        if self.log:
            return lambda levels: np.log(true(levels) / recorded[levels])
        return lambda levels: true(levels) - recorded[levels]

    def within(
        self, unknown: np.ndarray, levels: np.ndarray | None = None
    ) -> "Departures":
        """With those rows unknown, at those levels or else in turn."""
        index = np.full(len(self.index), -1, np.int32)
        index[unknown] = np.arange(len(unknown)) if levels is None else levels
        return replace(self, index=index)


@pytree
class Borrowed(TermPrior):
    """Of a term whose effects are another likelihood's."""


def check_weights(name: str, weights: np.ndarray) -> None:
    if not np.isin(weights, (0, 1)).all():
        raise InputError(
            f"A weight counts as so many equal rows, but those would not share one "
            f"true value of {name!r}. Where that is unknown, weights must be 0 or 1."
        )


def with_latents(
    effects: Sequence[Term],
    right: Right,
    plans: Sequence[Planned],
    population: Population,
    site: Site,
) -> tuple[Term, ...]:
    """A predictor's other terms, with those for any `mi()` or `me()` in its formula."""
    curves = [call for call in right.calls if call.calls(CURVE)]
    others = [call for call in right.calls if call not in curves] + [*right.offsets]
    others += [
        v for g in right.groupings for each in (*g.terms, g.factor) for v in each
    ]
    for node in latents_in(*others):
        raise InputError(
            f"{node.text} can be in population terms and in nonlinear formulas, but "
            "not in a group term, a smooth, a field or an offset."
        )
    for each in (each for each in right.terms if any(latents_in(*each))):
        if any(variable.calls("mo", "cs", "strata") for variable in each):
            raise InputError(
                f"In {product_name(each)}: mi() and me() cannot interact with mo(), "
                "cs() or strata()."
            )
    nodes = {v.text: v for each in right.terms for v in each if any(latents_in(v))}
    calls = dict.fromkeys(latents_in(*nodes.values(), *curves))
    if not calls:
        return tuple(effects)
    departures = {call: _departures(call, site) for call in calls}
    helpers = {e.helper: np.zeros(population.matrix.shape) for e in departures.values()}
    columns: list[np.ndarray] = []

    def column(values: np.ndarray) -> Expression:
        columns.append(values)
        return "column", len(columns) - 1

    def true(node: Node) -> Expression:
        """With the true values in the place of the recorded ones."""
        data: list[Node] = []
        found = translate(
            node, lambda n: ("predictor", n) if is_latent(n) else None, data
        )

        def leaf(each: Expression) -> Expression:
            if each[0] == "column":
                return column(site.evaluator.floats(data[each[1]]))
            own = departures[each[1]]
            known, change = column(own.recorded), ("predictor", own.helper)
            return ("*", known, ("exp", change)) if own.log else ("+", known, change)

        return mapped(found, leaf)

    if curves:
        (curve,) = (e for e in effects if isinstance(e, Curve))
        data = curves[0].arguments[1:]

        def leaf(each: Expression) -> Expression:
            if each[0] != "column":
                return each
            node = data[each[1]]
            return (
                true(node) if any(latents_in(node)) else column(curve.columns[each[1]])
            )

        added = mapped(curve.expression, leaf)
        new = replace(curve, expression=added, columns=tuple(columns), helpers=helpers)
        return new, *departures.values()

    changes = []
    for product, matrix in _slopes(nodes, plans, population, site).items():
        name = f"{site.predictor}`{product_name(product)}`"
        own = departures.get(product[0])
        if own and len(product) == 1 and not own.log:
            change = "predictor", own.helper
        else:
            known = np.prod([site.evaluator.floats(each) for each in product], axis=0)
            whole = reduce(lambda a, b: ("*", a, b), map(true, product))
            change = "-", whole, column(known)
        helpers[name] = matrix
        changes.append(("*", change, ("predictor", name)))
    composite = Composite(
        name=next(iter(calls)).text,
        predictor=site.predictor,
        expression=reduce(lambda a, b: ("+", a, b), changes),
        columns=tuple(columns),
        helpers=helpers,
    )
    return *effects, composite, *departures.values()


def _departures(call: Node, site: Site) -> Departures:
    """As in new rows, where only what is missing or has an error is unknown."""
    (value, error), evaluator = read_latent(call), site.evaluator
    known = evaluator.state(LATENT)
    if error and evaluator.training:
        known.setdefault(value.text, {"log": False, "errors": True})
    term = Departures(
        name=value.text,
        predictor=site.predictor,
        reads=frozenset(value.columns()),
        recorded=evaluator.floats(call),
        index=np.zeros(len(evaluator.rows)),
        log=known[value.text]["log"],
        errors=known[value.text]["errors"],
    )
    return term.within(np.flatnonzero(noise_of(value, error, evaluator)))


def _slopes(
    nodes: Mapping[str, Node],
    plans: Sequence[Planned],
    population: Population,
    site: Site,
) -> dict[tuple[Node, ...], np.ndarray]:
    """For each product of those variables, the population's columns divided by it, with
    zeros for the terms that have another product."""
    found: dict[tuple[Node, ...], np.ndarray] = {}
    for plan, term in zip(plans, population.terms, strict=True):
        own = [part for part in plan.parts if part.variable.name in nodes]
        for part in (part for part in own if part.labels is not None):
            raise InputError(
                f"{part.variable.name} must be one number a row, since it depends on "
                "values that are estimated."
            )
        if product := tuple(nodes[n] for n in sorted(p.variable.name for p in own)):
            rest = replace(plan, parts=tuple(p for p in plan.parts if p not in own))
            matrix = found.setdefault(product, np.zeros(population.matrix.shape))
            matrix[:, term.columns] = fill([rest], site.evaluator)[1]
    return found
