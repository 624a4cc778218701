"""What smooths and fields share: one effect for each of some labels, and one sd."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from foliax.inference import Variable
from foliax.priors import Beta, HalfStudentT
from foliax.regression.blocks import Effects, Indexed, Loadings, Penalty
from foliax.regression.formula._syntax import Node
from foliax.regression.terms._context import NU, Context, prefix_of
from foliax.regression.terms._field_prior import FieldPrior, OneSd, Process, Unrelated
from foliax.regression.terms._hyperpriors import Scalars
from foliax.regression.terms._term import (
    Check,
    Draws,
    Hyperparameter,
    Lookup,
    ModelTerm,
    Parameter,
    Term,
)


@dataclass(frozen=True, kw_only=True)
class Penalised(Term):
    """A term of one predictor, with one effect for each of some labels, and one sd."""

    predictor: str

    @property
    def variable(self) -> str:
        return prefix_of(self.predictor) + self.name

    def effects(self, draws: Draws) -> Lookup:
        return draws.by_level(self.variable)[1]

    def _specified(
        self,
        context: Context,
        labels: Any,
        penalty: Penalty,
        *arrays: Any,
        typical: float = 1.0,
        prior: type[OneSd] = OneSd,
        rhos: Mapping[str, str] | None = None,
    ) -> ModelTerm:
        """A `prior` other than `OneSd` has the `arrays` for its own fields, and `rhos`:
        their names and links, by default one between 0 and 1.

        `typical` is the effects' size when the sd that users know is 1. That sd's
        default prior has a heavy tail, since a quick wiggle needs a huge one.
        """
        if rhos is None:
            rhos = {} if prior is OneSd else {"rho": "logit"}
        sd, prefix = f"{self.name}_sigma", prefix_of(self.predictor)
        default = HalfStudentT(NU, context.width / typical)
        priors = {prefix + sd: context.pick(default, sd, self.name)}
        for rho in (f"{self.name}_{each}" for each in rhos):
            priors[prefix + rho] = context.pick(Beta(1.0, 1.0), rho)
        scalars = Scalars.of(priors.values(), ("log", *["logit"] * len(rhos)))
        effects = Variable(self.variable, {f"{self.variable}_dim": labels})
        starts = Hyperparameter.sd(context.spread), *[Hyperparameter()] * len(rhos)
        links = ("log", typical), *((link, 1.0) for link in rhos.values())
        every = zip(starts, priors.values(), links, strict=True)
        units = np.log([[unit] for _, unit in links])
        return ModelTerm(
            name=self.name,
            predictors=(self.predictor,),
            priors=priors,
            parameters={
                "scalars": Parameter(list(map(Variable, priors))),
                "effects": Parameter([effects], shown=False),
            },
            prior=prior(scalars, units, *arrays),
            hyperparameters=tuple(start.under(p, *link) for start, p, link in every),
            effects=(Effects(1, len(labels), penalty),),
            loadings=self.loadings,
        )


@dataclass(frozen=True, kw_only=True)
class OnLevels(Penalised):
    """A field, of which each row reads one level: that of its `index`."""

    section, noun, role = "fields", "A field", "label"

    @property
    def loadings(self) -> Mapping[str, Loadings]:
        index: Any = getattr(self, "index")  # noqa: B009
        loading = Indexed(index.astype(np.int32), np.ones((len(index), 1)))
        return {self.predictor: Loadings((loading,))}

    @staticmethod
    def rho_names(crossed: bool) -> tuple[str, str]:
        """Of space and of time."""
        return ("area_rho", "time_rho") if crossed else ("rho", "rho")

    def draws_of(self, draws: Draws, parameter: str) -> Any:
        """None if it has no such parameter."""
        name = f"{self.variable}_{parameter}"
        return draws.values(name)[0] if name in draws else None

    def _of_processes(
        self,
        context: Context,
        axes: Mapping[str, Sequence[str]],
        penalties: Sequence[Penalty],
        *,
        space: Process | None = None,
        time: Process | None = None,
    ) -> ModelTerm:
        """There are `penalties` for the parts of the process in space. Of two, the
        trace holds the sum and the first."""
        space = space or Process((), Unrelated(1))
        time = time or Process((), None)
        names = self.rho_names(penalties[0].factors is not None)
        links = zip(names, (space.link, time.link), strict=True)
        total = Variable(self.variable, axes)
        term = self._specified(
            context,
            range(total.size),
            penalties[0],
            space.prior,
            time.prior,
            total.shape[-1] if space.penalties else 1,
            typical=space.typical * time.typical,
            prior=FieldPrior,
            rhos={name: link for name, link in links if link},
        )
        # Independent effects need no penalty, which small fields rely on.
        own = [*penalties[:1], *(e if e.factors else None for e in penalties[1:])]
        variables = [total, replace(total, name=f"{total.name}_spatial")][: len(own)]
        (loading,) = self.loadings[self.predictor].indexed
        loadings = tuple(replace(loading, key=(0, i)) for i in range(len(own)))
        stretched = time.link and f"{self.variable}_{names[1]}"
        return replace(
            term,
            parameters=term.parameters | {"effects": Parameter(variables, shown=False)},
            effects=tuple(Effects(1, total.size, penalty) for penalty in own),
            loadings={self.predictor: Loadings(loadings)},
            checks=partial(_checks, list(term.priors)) if stretched else None,
        )


@dataclass(frozen=True, kw_only=True)
class Field(OnLevels):
    """Over a map, or in time."""

    node: Node
    levels: tuple[str, ...]
    """Every area of the map, or every step from the first time to the last, whether or
    not it has rows."""
    index: np.ndarray
    """Each row's position in `levels`."""

    @classmethod
    def argument(cls, node: Node) -> Node:
        """The areas or the times."""
        raise NotImplementedError

    @property
    def kind(self) -> str:
        return self.node.value

    @property
    def axes(self) -> dict[str, Sequence[str]]:
        return {f"{self.variable}_dim": self.levels}


def _checks(
    names: Sequence[str], draws: Draws, held: Collection[str]
) -> Iterator[Check]:
    """Of an sd and its rhos. The last is an autoregression's, whose prior is
    stretched."""
    sd, *others, rho = names
    yield Check(sd, draws.values(sd), "log")
    yield from (Check(name, draws.values(name), "logit") for name in others)
    yield Check(rho, draws.values(rho), "stretched")
