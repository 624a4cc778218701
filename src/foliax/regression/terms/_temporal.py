"""`rw1(t)`, `rw2(t)` and `ar1(t)`: an effect for each step of a grid of times.

With `by=g`, each level of g has a series of its own.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from foliax.errors import InputError, prefixed
from foliax.regression.data._limits import check_numbers
from foliax.regression.data._times import place_times
from foliax.regression.data._values import Factor, Numbers
from foliax.regression.formula._algebra import Grouping, Product, Right
from foliax.regression.formula._calls import bind
from foliax.regression.formula._evaluate import Evaluator
from foliax.regression.formula._syntax import Node
from foliax.regression.terms._context import Context, prefix_of
from foliax.regression.terms._field import Field
from foliax.regression.terms._field_prior import Process, is_small, is_small_for
from foliax.regression.terms._given_others import can_shift, from_precision, in_time
from foliax.regression.terms._panel import Panel
from foliax.regression.terms._series import Series
from foliax.regression.terms._term import (
    Conditional,
    Draws,
    Lookup,
    ModelTerm,
    Priors,
    Site,
    Term,
    known_or_new,
)

MAX_RW2 = 10_000
"""Steps. Its precision's condition number is their fourth power, and float64 ends
here."""


@dataclass(frozen=True, kw_only=True)
class Temporal(Field):
    trend: Mapping[Product, Numbers]

    functions, along = ("rw1", "rw2", "ar1"), "time"

    @classmethod
    def arguments(cls, node: Node) -> dict[str, Node]:
        """The `time`, and any `by`."""
        nested = (a.chains("|") for a in node.arguments)
        if "gr" in dict(node.keywords) or any(nested):
            raise InputError(
                f"{node.text} is not supported. For a series in each group, write "
                f"{node.value}(time, by=group)."
            )
        return bind(node, lambda time, *, by=None: None).arguments

    @classmethod
    def argument(cls, node: Node) -> Node:
        return cls.arguments(node)["time"]

    @classmethod
    def uses(cls, piece: Node) -> Iterator[tuple[Node, str, bool]]:
        for name, node in cls.arguments(piece).items():
            yield node, "group" if name == "by" else cls.role, name == "by"

    @classmethod
    def implied(cls, piece: Node, right: Right, site: Site) -> Sequence[Grouping]:
        """Each group's walk sums to zero, and that of rw2 has no trend. So the groups
        get whichever of intercepts and slopes no other term gives them."""
        given, evaluator = cls.arguments(piece), site.evaluator
        if (by := given.get("by")) is None or piece.calls("ar1"):
            return ()
        every = (cls.arguments(each) for each in right.calls if each.calls("rw2"))
        every = [each["time"] for each in every if each.get("by") == by]
        times = [t for t in every if isinstance(evaluator.variable(t), Numbers)]
        state = evaluator.state(f"`{site.predictor} by {by.text}`")
        if not state:
            if times != every:
                raise InputError(
                    f"rw2() with by={by.text} needs numbers or dates as times, so that "
                    "each group can have its own trend."
                )
            state["implied"] = not _varies((), by, right, evaluator)
            state["slopes"] = [
                t.text for t in times if not _varies((t,), by, right, evaluator)
            ]
        slopes = [t for t in times if t.text in state.get("slopes", [t.text])]
        if not state["implied"]:
            if not (slopes and "slopes" in state):
                return ()
            # With no intercept of their own term, they must turn about the middle.
            slopes = [Node("call", f"center({t.text})", "center", (t,)) for t in slopes]
        varying = " + ".join([f"{state['implied']:d}", *(t.text for t in slopes)])
        evaluator.notes.append(
            f"The walk of each level of {by.text} sums to zero"
            f"{' and has no trend' * bool(slopes)}, so the formula also gets "
            f"({varying} | {by.text})."
        )
        terms = (*[()] * state["implied"], *((t,) for t in slopes))
        return [Grouping(terms, (by,), correlated=True)]

    @classmethod
    def build(cls, pieces: Sequence[Node], site: Site) -> dict[Any, Term]:
        found = {}
        for node in pieces:
            found[node] = shared = cls.shared(node, site, node.text)
            if (by := cls.arguments(node).get("by")) is not None:
                found[node] = shared._for_each(by, site)
        return found

    @classmethod
    def shared(cls, node: Node, site: Site, name: str) -> Self:
        """One series for all rows, as a part of the term of that `name`."""
        evaluator = site.evaluator
        times = evaluator.variable(cls.argument(node))
        state = evaluator.state(node.text)
        with prefixed(f"In {name}: "):
            levels, index = place_times(state, times, evaluator.in_own_zone)
            if len(levels) < (fewest := 3 if node.calls("rw2") else 2):
                raise InputError(f"There must be at least {fewest} times.")
            if node.calls("rw2") and state["count"] > MAX_RW2:
                raise InputError(
                    f"There are {state['count']:,} steps, and the limit is "
                    f"{MAX_RW2:,}. Use coarser times, or a smooth, s({times.name})."
                )
        index = index.astype(np.int32)
        plain = (
            f"{node.value}({times.name})" if len(cls.arguments(node)) > 1 else node.text
        )
        slope = Numbers(f"{plain}_slope", evaluator.rows, index)
        return cls(
            name=node.text,
            predictor=site.predictor,
            node=node,
            levels=levels,
            index=index,
            trend={(cls.argument(node),): slope} if node.calls("rw2") else {},
        )

    def _for_each(self, by: Node, site: Site) -> Panel:
        evaluator = site.evaluator
        with prefixed(f"In {self.name}: "):
            factor = evaluator.factor(by)
        state = evaluator.state(self.name)
        panel = Panel(
            name=self.name,
            predictor=self.predictor,
            time=self,
            space=None,
            members=factor.labels,
            member_index=factor.codes,
            fitted=state.setdefault("groups", len(factor.labels)),
            grouped_by=frozenset(by.columns()),
        )
        if evaluator.training:
            panel.check_size()
        return panel

    @property
    def unpenalised(self) -> Mapping[Product, Any]:
        return self.trend

    @property
    def series(self) -> Series:
        return Series(self.kind, len(self.levels))

    def process(self, dense: bool) -> Process:
        return self.series.process(dense)

    def specify(self, contexts: Mapping[str, Context]) -> ModelTerm:
        context, size = contexts[self.predictor], len(self.levels)
        time = self.process(
            is_small_for(size, context) if self.kind == "rw2" else is_small(size)
        )
        return self._of_processes(context, self.axes, time.penalties, time=time)

    def given_others(self, draws: Draws, priors: Priors) -> Conditional | None:
        """None for rw2, whose neighbours leave a level almost nothing of its own."""
        sd, rho = (self.draws_of(draws, name) for name in ("sigma", "rho"))
        free = can_shift(priors, self.predictor, sd / len(self.levels))
        if self.kind == "rw2" or (self.kind == "rw1" and not free):
            return None
        return from_precision(self.effects(draws), in_time(self.series, rho), sd**2)

    @property
    def drawn_together(self) -> bool:
        return True

    def effects(self, draws: Draws) -> Lookup:
        """Past the last time fitted, the process runs on."""
        count, known = draws.by_level(self.variable)
        wanted = np.unique(self.index[self.index >= count])
        if not len(wanted):
            return known
        check_numbers(len(wanted) * draws.width, f"The future of {self.name}")
        random = draws.random(prefix_of(self.predictor), self.name)
        future = self.series.run_on(
            known(np.array([count - 2, count - 1])),
            wanted - (count - 1),
            sd=self.draws_of(draws, "sigma"),
            rho=self.draws_of(draws, "rho"),
            shock=lambda: random.standard_normal(draws.width),
        )
        return known_or_new(count, known, lambda at: future[wanted.searchsorted(at)])


def _varies(term: Product, by: Node, right: Right, evaluator: Evaluator) -> bool:
    """Whether the formula gives each level of `by` its own coefficient of that term."""

    def columns(product: Product) -> set[str]:
        return {name for node in product for name in node.columns()}

    def has_levels(node: Node) -> bool:
        value = evaluator.predictor(node)
        return isinstance(value, Factor) or value.values.dtype == bool

    wanted, groups = columns(term), columns((by,))
    return any(
        columns(each.factor) >= groups and wanted in map(columns, each.terms)
        for each in right.groupings
    ) or any(
        columns(product) == wanted | groups
        and all(has_levels(node) for node in product if columns((node,)) & groups)
        for product in right.terms
    )
