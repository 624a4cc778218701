"""What smooths and Gaussian processes share: a basis that is learned from the rows,
which `by` multiplies by a number, or repeats for each level of a factor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from foliax._arrays import Array, rsqrt, xp
from foliax.errors import InputError, prefixed
from foliax.inference import Variable
from foliax.priors import HalfStudentT, Prior
from foliax.priors._mass import log_scales_mass
from foliax.regression.blocks import Curves, Dense, Loadings, Penalty, Scale, pytree
from foliax.regression.data import AllReduce
from foliax.regression.data._limits import MAX_COLUMNS, check_size
from foliax.regression.data._values import Factor, State
from foliax.regression.formula._algebra import Product
from foliax.regression.formula._evaluate import Evaluator
from foliax.regression.formula._syntax import Node
from foliax.regression.splines._binned import Binned
from foliax.regression.splines._tensor import row_products
from foliax.regression.terms._context import NU, Context, prefix_of
from foliax.regression.terms._field import Penalised
from foliax.regression.terms._hyperpriors import Independent
from foliax.regression.terms._many_sds import ManySds
from foliax.regression.terms._term import (
    Draws,
    Hyperparameter,
    Lookup,
    ModelTerm,
    Parameter,
    Site,
    Term,
    TermPrior,
    Unpacked,
)

MAX_CURVES = 50
"""Each has its own sds. More call for a prior that pools them."""
MANY = 5
"""The sds of fewer curves are sampled as well as any hyperparameters are."""


class By(NamedTuple):
    node: Node
    labels: Sequence[str] | None
    """None for a number."""
    columns: np.ndarray
    """(rows, curves): what multiplies each curve."""


@dataclass(frozen=True, kw_only=True)
class BasisTerm(Penalised):
    """The penalised part of a term. What is left free is among the population terms."""

    variables: tuple[Node, ...]
    options: Mapping[str, Any]
    """The values of the other arguments that were given, but for `by`."""
    x: np.ndarray
    """(rows, variables)"""
    by: By | None
    state: State

    section, noun = "smooths", "A smooth"

    @classmethod
    def arguments(cls, node: Node) -> tuple[tuple[Node, ...], dict[str, Node]]:
        """The variables, and the other arguments by name."""
        raise NotImplementedError

    def learn(self, x: np.ndarray) -> State:
        """The basis for all processes' places. With no `k` it is the least."""
        raise NotImplementedError

    def columns(self) -> np.ndarray:
        raise NotImplementedError

    def pilots(self, across: AllReduce, limit: int, search: bool) -> list[Binned]:
        """Its curves in the pilot fit, where they may `search` for a size."""
        raise NotImplementedError

    def resized(self, pilots: Sequence[Any], evaluator: Evaluator) -> State:
        """What changes in the basis, after that fit."""
        raise NotImplementedError

    @property
    def free(self) -> Sequence[Product]:
        """The products of variables that the penalty leaves free."""
        return [(), *((each,) for each in self.variables)]

    @property
    def shares(self) -> tuple[Sequence[str], np.ndarray]:
        """The labels of a curve's sds if it has several, and (columns or 1, sds), the
        shares of their 1 / σ² that make each coefficient's precision."""
        return (), np.ones((1, 1))

    @classmethod
    def build(cls, pieces: Sequence[Node], site: Site) -> dict[Any, Term]:
        found = {}
        for node in pieces:
            variables, given = cls.arguments(node)
            with prefixed(f"In {node.text}: "):
                found[node] = cls._read(node.text, variables, given, site)
        return found

    @classmethod
    def _read(
        cls, name: str, variables: tuple[Node, ...], given: dict[str, Node], site: Site
    ) -> Self:
        evaluator, by = site.evaluator, given.pop("by", None)
        if len({*variables, by}) <= len(variables):
            raise InputError("a variable is given twice.")
        for keyword in (k for k, node in given.items() if any(node.columns())):
            raise InputError(f"{keyword} cannot depend on a column.")
        state = evaluator.state(name)
        fresh, x = not state, np.column_stack([*map(evaluator.floats, variables)])
        term = cls(
            name=name,
            predictor=site.predictor,
            variables=variables,
            options={
                k: v for k, n in given.items() if (v := evaluator.value(n)) is not None
            },
            x=x,
            by=by and _read_by(by, evaluator, state),
            state=state,
        )
        if fresh:
            state.update(term.learn(evaluator.across.joined(x)))
        return term

    def with_state(self, state: State) -> Self:
        self.state.update(state)
        return replace(self)

    @cached_property
    def matrix(self) -> np.ndarray:
        """Rows × the columns of one curve."""
        return self.columns()

    @cached_property
    def loadings(self) -> Mapping[str, Loadings]:  # pyright: ignore[reportIncompatibleMethodOverride]
        matrix = self.matrix
        if self.by is not None:
            check_size(len(matrix), matrix.shape[1] * self.count, self.name)
            matrix = row_products(matrix, self.by.columns)
        return {self.predictor: Loadings(dense=(Dense(matrix),))}

    @property
    def count(self) -> int:
        """Of its curves."""
        return len(self.multipliers)

    @property
    def multipliers(self) -> Sequence[np.ndarray | None]:
        return [None] if self.by is None else list(self.by.columns.T)

    @property
    def factors(self) -> tuple[Node, ...]:
        """Any whose levels have a curve each."""
        return (self.by.node,) if self.by and self.by.labels else ()

    @property
    def max_columns(self) -> int:
        return MAX_COLUMNS // self.count

    @property
    def unpenalised(self) -> Mapping[Product, Any]:
        by = () if self.by is None else (self.by.node,)
        return dict.fromkeys(filter(None, ((*each, *by) for each in self.free)))

    def specify(self, contexts: Mapping[str, Context]) -> ModelTerm:
        context, size = contexts[self.predictor], self.matrix.shape[1]
        labels, shares = self.shares
        if self.by is None and not labels:
            return self._specified(context, range(size), Penalty.identity(size))
        sds, priors, described = self._sds(context, {"penalty": labels} | self._by_axis)
        work = self.count * cholesky_work(size) * bool(labels)
        effects = Curves(1, size * self.count, count=self.count, factor_work=work)
        own = Independent.of(priors.values())
        fields = {"prior": Shares(own, shares), "hyperparameters": described}
        if self.count >= MANY and not (labels or any(e.restricted for e in described)):
            prior = ManySds.of(own, [each.start for each in described])
            fields = {"prior": prior, "local": (self.count, self.count)}
        return self._model_term([sds], priors, effects=(effects,), **fields)

    def effects(self, draws: Draws) -> Lookup:
        return draws.values(self.variable)[:, None].__getitem__

    @property
    def _by_axis(self) -> dict[str, Any]:
        return {"by": self.by and self.by.labels}

    def _named(self, suffix: str, axes: Mapping[str, Any]) -> Variable:
        """One of its variables, with those of the `axes` that have labels."""
        own = {f"{self.variable}{k and '_'}{k}_dim": v for k, v in axes.items() if v}
        return Variable(self.variable + suffix, own)

    def _picked(
        self, context: Context, variable: Variable, default: Prior, *names: str
    ) -> dict[str, Prior]:
        """Each element's prior, by its own name, the variable's or those `names`."""
        cut = len(prefix_of(self.predictor))
        return {
            name: context.pick(default, name[cut:], variable.name[cut:], *names)
            for name in variable.element_names
        }

    def _sds(
        self, context: Context, axes: Mapping[str, Any]
    ) -> tuple[Variable, dict[str, Prior], tuple[Hyperparameter, ...]]:
        """Their default has a heavy tail, since a quick wiggle needs a huge sd."""
        unit, variable = self.state.get("by_size", 1.0), self._named("_sigma", axes)
        default = HalfStudentT(NU, context.width / unit)
        priors = self._picked(context, variable, default, self.name)
        start = Hyperparameter.sd(context.spread / unit)
        return variable, priors, tuple(map(start.under, priors.values()))

    def _model_term(
        self, shown: Sequence[Variable], priors: dict[str, Prior], **fields: Any
    ) -> ModelTerm:
        effects = self._named("", {"": range(self.matrix.shape[1])} | self._by_axis)
        return ModelTerm(
            name=self.name,
            predictors=(self.predictor,),
            priors=priors,
            parameters={
                "scalars": Parameter(shown),
                "effects": Parameter([effects], shown=False),
            },
            loadings=self.loadings,
            **fields,
        )


@pytree
class Shares(TermPrior):
    """Its hyperparameters are the log sds, penalty by penalty and then by curve."""

    sds: Independent
    shares: np.ndarray

    def log_mass(self, priors: Sequence[Prior]) -> float:
        return log_scales_mass(priors)

    def unpack(self, free: Array, local: Array) -> Unpacked:
        logs = xp.maximum(free, -300).reshape(self.shares.shape[1], -1, free.shape[1])
        root = rsqrt(xp.tensordot(self.shares, xp.exp(-2 * logs), 1))[:, None]
        log_prior = self.sds.log_density_of_logs(free)
        return Unpacked(log_prior, {"scalars": xp.exp(free)}, (Scale(root),))


def cholesky_work(size: int) -> float:
    """Of forming, factorising and solving with one matrix, as timed in NumPy."""
    return 8 * size**2 + size**3 / 60


def check_count(count: Any, least: int, most: int, distinct: int) -> int:
    """A `k` that the user gave."""
    if type(count) is not int or not least <= count <= most:
        raise InputError(f"k must be a whole number from {least} to {most}.")
    if count > distinct:
        raise InputError(
            f"{count} knots need as many distinct values, and there are {distinct}."
        )
    return count


def _read_by(node: Node, evaluator: Evaluator, state: State) -> By:
    """A boolean is a factor, which new rows may give as the share that is true."""
    value = evaluator.predictor(node)
    if isinstance(value, Factor):
        if len(value.labels) > MAX_CURVES:
            raise InputError(
                f"{value.name!r} has {len(value.labels):,} levels, and the limit is "
                f"{MAX_CURVES}. For more, write s(x, {value.name}, bs='fs')."
            )
        return By(node, value.labels, np.eye(len(value.labels))[value.codes])
    numbers = evaluator.floats(node)[:, None]
    if not state and value.values.dtype != bool:
        sums = evaluator.across.total(np.array([np.sum(numbers**2), len(numbers)]))
        if not sums[0]:
            raise InputError(f"{value.name!r} is 0 in every row.")
        state["by_size"] = float(np.sqrt(sums[0] / sums[1]))
    if "by_size" in state:
        return By(node, None, numbers)
    return By(node, ("False", "True"), np.hstack([1 - numbers, numbers]))
