"""`ar(t, gr=id, p=1)`, `car1(t, gr=id)` and `unstr(visit, gr=id)`: residuals that are
correlated within a subject.

Where the family has residuals of its own, the term has no effects, and the likelihood
reads its correlations. Otherwise each row gets a normal residual on the link's scale.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from foliax.errors import InputError, prefixed
from foliax.inference import Variable
from foliax.priors import Exponential, Prior
from foliax.regression.blocks import Indexed, Loadings
from foliax.regression.blocks._windows import Occasions
from foliax.regression.data._limits import check_numbers
from foliax.regression.data._values import State
from foliax.regression.formula._calls import bind
from foliax.regression.formula._evaluate import Evaluator
from foliax.regression.formula._syntax import Node
from foliax.regression.terms import _correlations
from foliax.regression.terms._context import Context, prefix_of
from foliax.regression.terms._correlations import Correlation, ResidualProcess
from foliax.regression.terms._given_others import of_residuals
from foliax.regression.terms._group_coding import index_levels
from foliax.regression.terms._hyperpriors import Independent
from foliax.regression.terms._latent_residuals import latent_residuals
from foliax.regression.terms._term import (
    Check,
    Conditional,
    Draws,
    Hyperparameter,
    Lookup,
    ModelTerm,
    Parameter,
    Priors,
    Site,
    Term,
    known_or_new,
)


@dataclass(frozen=True, kw_only=True)
class Residuals(Term):
    predictor: str
    subjects: tuple[str, ...]
    """The training rows', and then any new ones."""
    subject: np.ndarray
    times: Callable[[], np.ndarray]
    """Read when they are needed: a mean or a slope can be asked for at any time."""
    rows: pd.Index
    grouped_by: frozenset[str]
    state: State

    section, noun, role = "residuals", "Correlated residuals", "group"
    correlation: ClassVar[type[Correlation]]
    keys: ClassVar[tuple[str, ...]]
    """Of the values that the correlation reads."""

    @staticmethod
    def signature(time: Any, gr: Any = None) -> None: ...

    @classmethod
    def uses(cls, piece: Node) -> Iterator[tuple[Node, str, bool]]:
        for name, node in bind(piece, cls.signature).arguments.items():
            yield node, "group" if name == "gr" else "occasion", name == "gr"

    @classmethod
    def holds_effects(cls, variable: str) -> bool:
        return False

    @classmethod
    def build(cls, pieces: Sequence[Node], site: Site) -> dict[Any, Term]:
        found, evaluator = {}, site.evaluator
        for node in pieces:
            given = bind(node, cls.signature).arguments
            state = evaluator.state(node.text)
            subjects, subject = ("",), np.zeros(len(evaluator.rows), int)
            with prefixed(f"In {node.text}: "):
                if group := given.get("gr"):
                    subjects, subject = index_levels(group.factors, evaluator)
            found[node] = cls(
                name=node.text,
                predictor=site.predictor,
                subjects=subjects,
                subject=subject,
                times=partial(cls._times, given, state, evaluator),
                rows=evaluator.rows,
                grouped_by=frozenset(group.columns() if group else node.columns()),
                state=state,
            )
        return found

    @classmethod
    def revise(cls, design: Any, evaluator: Evaluator, ordered: bool) -> Any:
        every = [term for term in design.all_terms if isinstance(term, Residuals)]
        for term in (term for term in every if isinstance(term, cls)):
            if len(every) > 1 or term.predictor != "mu":
                raise InputError(
                    f"{term.name} describes the response's residuals, so a model takes "
                    "one such term, in the response's own formula."
                )
            if evaluator.across.shared:
                raise InputError(f"{term.name} needs all rows in one process.")
            term.check_distinct()
            earlier = term.occasions.before(term.occasions, 1).ravel()
            if not len(earlier):
                raise InputError(f"In {term.name}: no subject has more than one row.")
            gaps = term.occasions.time - term.occasions.times(earlier)
            term._learn(gaps[earlier >= 0], design)
        return design

    @classmethod
    def _times(
        cls, given: Mapping[str, Node], state: State, evaluator: Evaluator
    ) -> Any:
        raise NotImplementedError

    def _learn(self, gaps: np.ndarray, design: Any) -> None:
        """From the training rows' gaps between a subject's times."""

    def _correlation(self, context: Context) -> "Described":
        raise NotImplementedError

    @cached_property
    def occasions(self) -> Occasions:
        with prefixed(f"In {self.name}: "):
            return Occasions(self.subject, self.times().astype(float))

    @property
    def memory(self) -> float:
        """Given so many consecutive residuals, earlier ones say nothing of later."""
        return self.state.get("p", 1)

    @property
    def variable(self) -> str:
        return prefix_of(self.predictor) + self.name

    @property
    def latent(self) -> bool:
        return "latent" in self.state

    @property
    def loadings(self) -> Mapping[str, Loadings]:
        ones = np.ones((len(self.rows), 1))
        own = (Indexed(self._levels()[1], ones),) if self.latent else ()
        return {self.predictor: Loadings(own)}

    def counts(self, groups: Collection[str]) -> bool:
        return self.grouped_by.issubset(groups)

    def check_distinct(self) -> None:
        _, first, same = np.unique(self.occasions.keys(), True, True)
        for row in np.flatnonzero(first[same] != np.arange(len(same)))[:1]:
            subject = self.subjects[self.occasions.subject[row]]
            whose = f"the subject {subject!r} and " if subject else ""
            raise InputError(
                f"In {self.name}: rows {self.rows[first[same[row]]]} and "
                f"{self.rows[row]} have {whose}the same time. Each subject, which gr= "
                "names, has one row at a time."
            )

    def process(self, draws: Draws) -> ResidualProcess:
        values = {key: draws.values(f"{self.variable}_{key}") for key in self.keys}
        return ResidualProcess(self.correlation, values, self.memory)

    def specify(self, contexts: Mapping[str, Context]) -> ModelTerm:
        context = contexts[self.predictor]
        own, name = self._correlation(context), self.variable
        variables = {
            key: Variable(
                f"{name}_{key}", {f"{name}_dim": own.labels} if own.labels else {}
            )
            for key in own.keys
        }
        term = ModelTerm(
            name=self.name,
            predictors=(self.predictor,),
            priors={f"{name}_{own.keys[0]}": own.prior},
            parameters={key: Parameter([each]) for key, each in variables.items()},
            prior=own.correlation,
            hyperparameters=own.hyperparameters,
            checks=partial(_checks, name, self.correlation),
            grouping=self._grouping,
            remarks={f"{name}_{own.keys[0]}": own.remark},
        )
        return term if context.has_residuals else self._as_effects(term, context)

    @property
    def drawn_together(self) -> bool:
        return self.latent

    def effects(self, draws: Draws) -> Lookup:
        """Those of new times and subjects are drawn together, given the fitted ones."""
        if not self.latent:
            return lambda levels: np.zeros((len(levels), 1, draws.width))
        (count, known), every = draws.by_level(self.variable), self._levels()[0]
        if len(every.time) == (count := 0 if self.afresh else count):
            return known
        needed = np.flatnonzero(np.isin(every.subject, every.subject[count:]))
        check_numbers(len(needed) * draws.width, f"New residuals of {self.name}")
        (sd,), given = draws.values(f"{self.variable}_sigma"), needed[needed < count]
        z = draws.random(self.variable).standard_normal((len(needed), draws.width))
        z[: len(given)] = known(given)[:, 0] / sd
        self.process(draws).fill_in(every.take(needed), len(given), z)
        new = sd * z[len(given) :, None]
        return known_or_new(count, known, lambda levels: new[levels - count])

    def given_others(self, draws: Draws, priors: Priors) -> Conditional | None:
        if not self.latent:
            return None
        (sd,), every = draws.values(f"{self.variable}_sigma"), self._levels()[0]
        return of_residuals(self.effects(draws), every, self.process(draws), sd)

    @property
    def _grouping(self) -> str:
        name = ":".join(sorted(self.grouped_by))
        return f"{name} ({len(self.subjects):,} levels)" if self.subjects[1:] else ""

    def _levels(self) -> tuple[Occasions, np.ndarray]:
        """The occasions fitted and then the new ones, and each row's among those."""
        fitted = Occasions(*map(np.array, self.state["latent"]))
        unseen = self.occasions.take(fitted.find(self.occasions) < 0)
        every = fitted.joined(unseen.take(np.unique(unseen.keys(), True)[1]))
        return every, every.find(self.occasions)

    def _as_effects(self, term: ModelTerm, context: Context) -> ModelTerm:
        name = self.variable
        # Only now is it known that predictions will need the occasions fitted.
        self.state["latent"] = [each.tolist() for each in self.occasions]
        sd = context.pick(Exponential(1 / context.width), f"{self.name}_sigma")
        start = Hyperparameter.sd(context.spread, plateau="group").under(sd)
        rows = list(map(str, range(len(self.rows))))
        assert isinstance(term.prior, Correlation)
        own = latent_residuals(
            self.occasions, Independent.of([sd]), term.prior, self.memory
        )
        return replace(
            term,
            priors={f"{name}_sigma": sd, **term.priors},
            parameters={
                "sd": Parameter([Variable(f"{name}_sigma")]),
                **term.parameters,
                "effects": Parameter(
                    [Variable(name, {f"{name}_row": rows})], shown=False
                ),
            },
            prior=own.prior,
            hyperparameters=(start, *term.hyperparameters),
            effects=(own.effects,),
            loadings={self.predictor: Loadings((own.loading,))},
        )


class Described(NamedTuple):
    keys: tuple[str, ...]
    """Of its variables, the first of which has the prior."""
    prior: Prior
    correlation: Correlation
    hyperparameters: tuple[Hyperparameter, ...]
    labels: Sequence[str] = ()
    remark: str = ""


def _checks(
    name: str, kind: type, draws: Draws, held: Collection[str]
) -> Iterator[Check]:
    if f"{name}_rho" in draws:
        link = "logit" if kind is _correlations.Decay else "stretched"
        yield Check(f"{name}_rho", draws.values(f"{name}_rho"), link)
