"""`ar()`, `car1()` and `unstr()`: how each reads its times, and its priors."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from foliax.errors import InputError
from foliax.priors import LKJ, Beta
from foliax.regression.data._levels import check_known, match
from foliax.regression.data._limits import MAX_VARYING
from foliax.regression.data._times import place_times
from foliax.regression.data._values import State
from foliax.regression.formula._evaluate import Evaluator
from foliax.regression.formula._syntax import Node
from foliax.regression.terms import _correlations
from foliax.regression.terms._context import Context
from foliax.regression.terms._covariance import Covariance, pairs_of
from foliax.regression.terms._group import Group
from foliax.regression.terms._hyperpriors import Independent, Scalars
from foliax.regression.terms._residuals import Described, Residuals
from foliax.regression.terms._term import (
    Hyperparameter,
)

MAX_ORDER = 12
"""A year of months."""


class Steps(Residuals):
    functions, correlation, keys = ("ar",), _correlations.Autoregression, ("rho",)

    @staticmethod
    def signature(time: Any, gr: Any = None, p: Any = None) -> None: ...

    @classmethod
    def _times(
        cls, given: Mapping[str, Node], state: State, evaluator: Evaluator
    ) -> Any:
        order = given["p"].value if "p" in given else 1
        if type(order) is not int or not 1 <= order <= MAX_ORDER:
            raise InputError(f"p must be a whole number from 1 to {MAX_ORDER}.")
        state["p"], times = order, evaluator.variable(given["time"])
        grid = state.setdefault("grid", {})
        return place_times(grid, times, evaluator.in_own_zone)[1]

    def _learn(self, gaps: np.ndarray, design: Any) -> None:
        if (stride := np.gcd.reduce(gaps.astype(int))) > 1:
            raise InputError(
                f"In {self.name}: the subjects' times together make a grid on which "
                f"each subject's are a multiple of {stride} steps apart. Count the "
                "time from each subject's first row, or use car1()."
            )

    def _correlation(self, context: Context) -> Described:
        prior, p = context.pick(Beta(1.0, 1.0), f"{self.name}_rho"), self.state["p"]
        return Described(
            ("rho", "phi")[:p],
            prior,
            _correlations.Autoregression(Scalars.of([prior] * p, ["logit"] * p)),
            (Hyperparameter().under(prior, "stretched"),) * p,
            labels=[str(lag) for lag in range(1, p + 1) if p > 1],
        )


class Continuous(Residuals):
    functions, correlation, keys = ("car1",), _correlations.Decay, ("range",)

    @classmethod
    def _times(
        cls, given: Mapping[str, Node], state: State, evaluator: Evaluator
    ) -> Any:
        evaluator.variable(given["time"])  # Refuses a constant.
        return evaluator.floats(given["time"])

    def _learn(self, gaps: np.ndarray, design: Any) -> None:
        self.state["gap"] = float(f"{np.median(gaps):.3g}")

    def _correlation(self, context: Context) -> Described:
        prior, gap = context.pick(Beta(1.0, 1.0), f"{self.name}_rho"), self.state["gap"]
        return Described(
            ("rho", "range"),
            prior,
            _correlations.Decay(Scalars.of([prior], ["logit"]), np.array(gap)),
            (Hyperparameter().under(prior, "logit"),),
            remark=f", for times {gap:g} apart",
        )


class Visits(Residuals):
    functions, correlation, keys = ("unstr",), _correlations.Unstructured, ("cor",)
    memory = np.inf  # pyright: ignore[reportAssignmentType, reportIncompatibleMethodOverride]

    @staticmethod
    def signature(time: Any, gr: Any) -> None: ...  # pyright: ignore[reportIncompatibleMethodOverride]

    @classmethod
    def _times(
        cls, given: Mapping[str, Node], state: State, evaluator: Evaluator
    ) -> Any:
        factor = evaluator.factor(given["time"])
        visits = state.setdefault("visits", list(factor.labels))
        if len(visits) > MAX_VARYING:
            raise InputError(
                f"There are {len(visits):,} visits, and the limit is {MAX_VARYING}. "
                "Use ar() or car1()."
            )
        check_known(factor, positions := match(factor.labels, visits), visits, "visit")
        return positions[factor.codes]

    def _learn(self, gaps: np.ndarray, design: Any) -> None:
        for term in (each for each in design.effects if type(each) is Group):
            own = ((c.predictor, c.term) for c in term.columns)
            if term.grouped_by == self.grouped_by and ("mu", "1") in own:
                raise InputError(
                    f"{self.name} already includes an intercept for each subject, and "
                    "the data cannot tell the two apart. Remove the term by "
                    f"{term.name}."
                )

    def _correlation(self, context: Context) -> Described:
        prior, visits = context.pick(LKJ(1.0), f"{self.name}_cor"), self.state["visits"]
        covariance = Covariance(
            runs=(len(visits),),
            sds=Independent.of([]),
            correlations=Independent.of([prior]),
            scale=np.ones((len(visits), 1)),
            shift=None,
            centred=True,
        )
        pairs = [f"{visits[i]}, {visits[j]}" for i, j in pairs_of(covariance.runs).T]
        correlation = _correlations.Unstructured(covariance)
        starts = (Hyperparameter(),) * len(pairs)
        return Described(("cor",), prior, correlation, starts, labels=pairs)
