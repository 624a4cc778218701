"""`s(x)`: a cubic spline, penalised by its integrated squared curvature."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from foliax.errors import InputError
from foliax.regression.data import AllReduce
from foliax.regression.data._limits import MAX_KNOTS
from foliax.regression.data._values import State
from foliax.regression.formula._algebra import Product
from foliax.regression.formula._calls import bind
from foliax.regression.formula._evaluate import Evaluator
from foliax.regression.formula._syntax import Node
from foliax.regression.splines._basis import (
    learn_spline,
    measure,
    on_unit,
    spline_columns,
)
from foliax.regression.splines._binned import Binned, PilotCurve
from foliax.regression.splines._knots import MIN_KNOTS, axis_of
from foliax.regression.terms._basis import BasisTerm, check_count
from foliax.regression.terms._design import Design
from foliax.regression.terms._sizing import size_smooths

NATURAL = None, "cr", "tp"
"""mgcv's names. In one dimension a thin-plate spline is a natural cubic one."""


@dataclass(frozen=True, kw_only=True)
class Smooth(BasisTerm):
    """Under its `matrix` the roughness penalty is the sum of the squared coefficients.
    On the training rows the columns are orthogonal to 1 and, unless it is cyclic, to x.
    A row's sum of squares is 1 on average."""

    functions = ("s",)

    @classmethod
    def prepare(cls, pieces: Sequence[Node], inputs: Mapping[str, Any]) -> None:
        for node in pieces:
            if basis_of(node) == "re":
                raise InputError(
                    f"{node.text} is not supported. Write a group term, as in (1 | g)."
                )

    @classmethod
    def revise(cls, design: Design, evaluator: Evaluator, ordered: bool) -> Design:
        """One pilot fit sizes the smooths of every kind."""
        return size_smooths(design, evaluator, ordered) if cls is Smooth else design

    @classmethod
    def arguments(cls, node: Node) -> tuple[tuple[Node, ...], dict[str, Node]]:
        given = bind(
            node, lambda x, k=None, *, by=None, bs=None, period=None: None
        ).arguments
        return (given.pop("x"),), given

    def learn(self, x: np.ndarray) -> State:
        period = period_of(self._basis, self.options.get("period"))
        distinct = np.unique(x)
        if period is not None and len(distinct) > 1:
            distinct = axis_of(measure(x, period), distinct).values
        k = self.options.get("k", max(3, min(MIN_KNOTS, len(distinct))))
        k = check_count(k, 3, MAX_KNOTS, len(distinct))
        return learn_spline(x[:, 0], axis_of({}, distinct).knots(k), period)

    def columns(self) -> np.ndarray:
        return spline_columns(self.state, self.x[:, 0])

    def pilots(self, across: AllReduce, limit: int, search: bool) -> list[Binned]:
        x, knots = self.x[:, 0], None if search else np.array(self.state["knots"])
        unit, axis = on_unit(self.state, x), axis_of(self.state, across.unique(x))
        return [PilotCurve(unit, axis, knots, limit, by) for by in self.multipliers]

    def resized(self, pilots: Sequence[PilotCurve], evaluator: Evaluator) -> State:
        """All curves get the knots of the one that needs most."""
        pilot = max(pilots, key=lambda each: each.needed)
        if (knots := pilot.needed_knots()) is None:
            return {}
        if pilot.needed[0] >= pilot.limit < len(pilot.axis.values):
            evaluator.notes.append(
                f"{self.name} has the most knots that it gets by default, "
                f"{pilot.limit}, and the curve may have finer detail than they can "
                "follow."
            )
        x = evaluator.across.joined(self.x[:, 0])
        return learn_spline(x, knots, self.state.get("period"))

    @property
    def free(self) -> Sequence[Product]:
        return [()] if "period" in self.state else super().free

    @property
    def _basis(self) -> Any:
        return self.options.get("bs")


def basis_of(node: Node) -> Any:
    return next((each.value for name, each in node.keywords if name == "bs"), None)


def period_of(basis: Any, period: Any) -> float | None:
    """Of a variable with that `bs`. The range of the data would be a wrong guess: it
    makes January and December one month."""
    if basis not in (*NATURAL, "cc"):
        raise InputError(
            f"bs={basis!r} is not supported. Write 'cr' for a cubic spline, 'cc' for a "
            "cyclic one, or 'fs' as in s(x, g, bs='fs')."
        )
    if period is None and basis == "cc":
        raise InputError("a cycle needs its length, as in period=12 for months.")
    if period is None:
        return None
    if basis not in (None, "cc"):
        raise InputError(f"only bs='cc' takes a period, and not bs={basis!r}.")
    if type(period) not in (int, float) or period <= 0:
        raise InputError("period must be a number above 0. For dates it is in days.")
    return float(period)
