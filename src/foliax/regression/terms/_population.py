"""The population terms: one coefficient for each column of the design matrix.

docs/regression.md states their default priors.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from foliax._arrays import Array, gather, stack, xp
from foliax.errors import InputError
from foliax.inference import Variable
from foliax.priors import Constant, Flat, LogNormal, Normal, Prior, StudentT
from foliax.regression.blocks import Dense, Loadings, pytree, static
from foliax.regression.data._chunks import chunks, triangle
from foliax.regression.formula._coding import Columns
from foliax.regression.terms._collinearity import Collinearity, study
from foliax.regression.terms._column_scales import scale_columns
from foliax.regression.terms._context import NU, Context, Pick, prefix_of
from foliax.regression.terms._hyperpriors import Independent
from foliax.regression.terms._shrinkage import shrinkage
from foliax.regression.terms._term import (
    Check,
    Draws,
    Lookup,
    ModelTerm,
    Parameter,
    Term,
    TermPrior,
)

LIGHT_TAILED = ("identity", "log")
"""The links whose priors are normal. Under the identity link the response's sd bounds
an effect, and under the log link a Student t would leave predictions with no mean.
Under the others only a heavy tail yields to data that a predictor nearly separates."""


@pytree
class CoefficientPrior:
    exact: Independent
    centring: np.ndarray
    """The intercept whose prior is given is the reported one + centring · the rest."""
    order: np.ndarray | None
    """Of all coefficients, among those with priors of their own, then those that are
    shrunk together, then the fixed ones."""
    fixed: np.ndarray
    skipped: int = static()
    """1 if the intercept is not reported."""
    logged: bool = static(default=False)
    """Whether a lone intercept is sampled by its logarithm."""

    @property
    def size(self) -> int:
        return sum(map(len, self.exact.places))

    def report(self, values: Array, shrunk: Array | None) -> tuple[Array, Array]:
        """The coefficients, and what centring adds to the intercept."""
        if self.logged:
            values = xp.exp(values)
        if self.order is not None:
            fixed = self.fixed[:, None] * np.ones(values.shape[1])
            parts = [values, *(() if shrunk is None else [shrunk]), fixed]
            values = gather(stack(parts), self.order)
        added = xp.matmul(self.centring, values)
        first = np.arange(len(values))[:, None] == 0
        return (values - first * added)[self.skipped :], added


class Coefficients(NamedTuple):
    """Those with priors of their own, and not fixed or shrunk together."""

    names: list[str]
    priors: list[Prior]
    matrix: np.ndarray
    means: np.ndarray
    """Of the columns: zero for the intercept, and if there is none."""
    spreads: np.ndarray
    """Each column's root mean square about that."""
    intercept: bool
    centred: bool
    exact: CoefficientPrior
    rank: int
    """Of all the columns."""
    offset: Any
    """What the fixed ones add to each row."""


@dataclass(frozen=True, kw_only=True)
class Population(Term):
    """Its name is its predictor's."""

    terms: tuple[Columns, ...]
    """"Intercept", if there is one, comes first."""
    matrix: np.ndarray
    """Rows × columns, on the scale of the user's data."""

    section = "population"

    @property
    def intercept(self) -> bool:
        return any(term.name == "Intercept" for term in self.terms[:1])

    @property
    def loadings(self) -> Mapping[str, Loadings]:
        return {self.name: Loadings(dense=(Dense(self.matrix),))}

    def effects(self, draws: Draws) -> Lookup:
        coefficients = np.zeros((self.matrix.shape[1], 1, draws.width))
        for term in self.terms:
            name = prefix_of(self.name) + term.name
            if term.name != "Intercept" or name in draws:
                coefficients[term.columns, 0] = draws.values(name)
        return coefficients.__getitem__

    def specify(self, contexts: Mapping[str, Context]) -> ModelTerm:
        context, prefix = contexts[self.name], prefix_of(self.name)
        if self.intercept and (self.matrix[:, 0] != 1).any():
            raise InputError("A column is named 'Intercept'. Rename it.")
        across, weights = context.across, context.weights[1]
        means, spreads = self._measure(context)
        factor = triangle(self.matrix, weights, weights, means=means, across=across)
        collinearity = study(factor[:, :-1])
        defaults = self._defaults(context, means, spreads, collinearity)
        if context.relative and self.intercept and context.intercept_as is None:
            defaults[0] = Constant(0.0)
        priors = self.choose(defaults, context.pick, context.intercept_as is None)
        names, chosen = [prefix + name for name in priors], list(priors.values())
        shared = np.array([p.support == "coefficients" for p in chosen], bool)
        fixed = np.array([isinstance(p, Constant) for p in chosen], bool)
        own, skipped = np.flatnonzero(~shared & ~fixed), int(bool(context.intercept_as))
        free_intercept = self.intercept and not fixed[0]
        own_means = means * free_intercept
        centring, some = own_means * context.centred, len(own) < len(chosen)

        kept = [chosen[j] for j in own]
        exact = Independent.of_coefficients([Flat()] * skipped + kept[skipped:])
        order = np.argsort(np.argsort(shared + 2 * fixed, stable=True))
        values = np.array([chosen[j].typical for j in np.flatnonzero(fixed)], float)
        offset = (
            (self.matrix[:, fixed] - centring[fixed]) @ values if len(values) else 0
        )
        variables = [
            Variable(name, {} if term.labels is None else {f"{name}_dim": term.labels})
            for term in self.terms[skipped:]
            for name in [prefix + term.name]
        ]
        first = context.intercept_as or f"{prefix}Intercept"
        remarked = context.centred and free_intercept and len(self.terms) > 1
        term = ModelTerm(
            name=self.name,
            predictors=(self.name,),
            priors=dict(list(zip(names, priors.values(), strict=True))[skipped:]),
            parameters={"coefficients": Parameter(variables)} if variables else {},
            prior=TermPrior(),
            coefficients=Coefficients(
                names=[names[j] for j in own],
                priors=kept,
                matrix=self.matrix[:, own] if some else self.matrix,
                means=own_means[own],
                spreads=np.hypot(spreads, means - own_means)[own],
                intercept=free_intercept,
                centred=context.centred,
                exact=CoefficientPrior(
                    exact=exact,
                    centring=centring,
                    order=order if some else None,
                    fixed=values,
                    skipped=skipped,
                ),
                rank=collinearity.rank,
                offset=offset,
            ),
            checks=partial(
                _checks,
                variables=variables,
                intercept=first if self.intercept else None,
                means=means,
                centring=centring,
                collinearity=collinearity,
                moves=(self.name, context.spread),
            ),
            notes=collinearity.notes(names, int(across.total(np.sum(weights > 0)))),
            remarks={first: ", with predictors centred" * remarked},
        )
        if not shared.any():
            return term
        together = dict(np.array([*priors.items()], object)[shared])
        columns = self.matrix[:, shared] - centring[shared]
        shrunk = shrinkage(self.name, together, columns, spreads[shared], context)
        parameters = term.parameters | shrunk.pop("parameters")
        checks = partial(_both, term.checks, shrunk.pop("checks"))
        return replace(term, parameters=parameters, checks=checks, **shrunk)

    def _measure(self, context: Context) -> tuple[np.ndarray, np.ndarray]:
        """The columns' means, and their root mean squares about those."""
        across, matrix, rows = context.across, self.matrix, len(self.matrix)
        share = context.weights[0] / across.total(context.weights[0].sum())

        def average(centre: Any, power: int) -> np.ndarray:
            parts = (share[c] @ (matrix[c] - centre) ** power for c in chunks(rows))
            return across.total(sum(parts))

        means = np.zeros(matrix.shape[1])
        if self.intercept:
            # Measured from one row, a constant column's mean is exact.
            example = across.gather(matrix[share.argmax()])[0]
            means[1:] = (example + average(example, 1))[1:]
        spreads = np.sqrt(average(means, 2))
        return means, np.where(spreads > 0, spreads, np.where(means, abs(means), 1))

    def _defaults(
        self, context: Context, means: Array, spreads: Array, collinearity: Collinearity
    ) -> list[Prior]:
        """The intercept's prior widens by what the slopes add between where it applies
        and the bulk of the rows. Columns that the data cannot tell apart get normal
        priors under any link, since heavy tails would give their effect to each in
        turn, in a mode of its own."""
        if context.lognormal:
            median = context.location[0]
            return [LogNormal(float(np.log(median)), context.width / median)]
        at = means if self.intercept else None
        scale, bulk = scale_columns(self.matrix, at, spreads, context, collinearity)
        widths, centres = context.width / scale, np.zeros(len(scale))
        if self.intercept:
            distances = np.hypot(bulk, means * (not context.centred))
            distances[list(context.fixed)] = 0
            reach = np.linalg.norm(widths[1:] * distances[1:])
            widths[0], centres[0] = np.hypot(context.width, reach), context.location[0]
        normal = collinearity.dependent | (context.link in LIGHT_TAILED)
        every = zip(centres.tolist(), widths.tolist(), normal, strict=True)
        return [Normal(m, s) if light else StudentT(NU, m, s) for m, s, light in every]

    def choose(
        self, defaults: Sequence[Prior], pick: Pick, has_intercept: bool
    ) -> dict[str, Prior]:
        """Each column's prior. The intercept's is not asked for if the family has
        another variable in its place."""
        chosen = {}
        for term in self.terms:
            own = defaults[term.columns]
            for name, prior in zip(term.column_names, own, strict=True):
                if name != "Intercept":
                    names = name, term.name, "coefficients"
                    prior = pick(prior, *names, also=("coefficients", "unit"))
                elif has_intercept:
                    prior = pick(prior, name, also=("unit",))
                chosen[name] = prior
        return chosen


def _both(first: Any, second: Any, *given: Any) -> Iterator[Check]:
    yield from first(*given)
    yield from second(*given)


def _checks(
    draws: Draws,
    held: Collection[str],
    *,
    variables: Sequence[Variable],
    intercept: str | None,
    means: np.ndarray,
    centring: np.ndarray,
    collinearity: Collinearity,
    moves: tuple[str, float],
) -> Iterator[Check]:
    """A held coefficient's score is along the part of its column that the free ones do
    not explain, since those have followed it."""
    names = [name for variable in variables for name in variable.element_names]
    each = (draws.values(variable.name) for variable in variables)
    values = np.vstack([np.empty((0, draws.width)), *each])
    first = len(means) - len(names)
    added = centring[first:] @ values
    if first and intercept:
        yield Check(intercept, -added[None])
    elif intercept:
        values[0] += added
    ways = {}
    if places := [j for j, name in enumerate(names, first) if name in held]:
        own = collinearity.residuals()[:, places]
        ways = dict(zip(places, np.linalg.solve(own[places].T, own.T), strict=True))

    def column(j: int, predictor: Any) -> np.ndarray:
        return predictor.matrix @ ways[j][:, None] - means @ ways[j]

    for j, (name, value) in enumerate(zip(names, values, strict=True), first):
        yield Check(name, value[None], moves=moves, columns=partial(column, j))
