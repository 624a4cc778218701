"""P(y ≤ k) = F(threshold_k − η).

The sampler sees an intercept, which can follow group effects, and the gaps between
thresholds: a threshold is its cut point less the intercept.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from foliax import priors
from foliax._arrays import Array, gather, xp
from foliax.errors import InputError
from foliax.inference import Variable
from foliax.regression._special import softplus
from foliax.regression.blocks import pytree
from foliax.regression.data import AllReduce, Response
from foliax.regression.families._family import Auxiliary, Statistic, tally
from foliax.regression.families._links import (
    CHANCES,
    INVERSES,
    log_between,
    log_chances,
    log_complement,
)
from foliax.regression.families._shared import Labelled
from foliax.regression.terms import Context, Events, ModelTerm, Unpacked
from foliax.regression.terms._constants import pick_for
from foliax.regression.terms._context import NU, WIDTH
from foliax.regression.terms._hyperpriors import Independent
from foliax.regression.terms._term import Hyperparameter, Parameter, TermPrior

FAR = 1e4
"""Stands for an infinite threshold."""
STAND_IN = 5.0
"""On the link's scale, a wider gap would hold nearly all the rows."""


@dataclass(frozen=True)
class Cumulative(Labelled):
    empty: tuple[int, int] = (0, 0)
    """How many of the lowest labels no row has, and how many of the highest."""

    name, links, max_classes = "cumulative", CHANCES, 200
    single_precision, row_work = True, 18.0
    labelling, intercept_as, one_mode = "ordered", "threshold", True

    def fitted_to(
        self, response: Response, weights: np.ndarray, across: AllReduce
    ) -> Self:
        codes = response.values.astype(int)
        used = np.flatnonzero(across.total(np.bincount(codes, weights, self.classes)))
        if len(used) < 2:
            return self
        return replace(self, empty=(int(used[0]), self.classes - 1 - int(used[-1])))

    def centre(self, thresholds: np.ndarray) -> np.ndarray:
        """The mean of those with rows on both sides, where the cut points have 0.

        Only the prior bounds any other. If it counted, the intercept would have to
        follow it along a thin, curved ridge.
        """
        low, high = self.empty
        return thresholds[low : len(thresholds) - high].mean(0)

    @property
    def steps(self) -> np.ndarray:
        """This times the gaps is the cut points."""
        steps = np.tri(self.classes - 1, self.classes - 2, -1)
        return steps - self.centre(steps)

    @property
    def parameters(self) -> tuple[Auxiliary, ...]:  # pyright: ignore[reportIncompatibleVariableOverride]
        gaps = range(1, self.classes - 1)
        return tuple(Auxiliary(f"gap {i}", plateau="none") for i in gaps)

    def statistic(self, response: Response) -> Statistic:
        return (response.values.astype(np.int32),)

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        cuts = _cut_points(self.steps, auxiliary)
        far = xp.full_like(cuts[:1], FAR)
        cuts, codes = xp.vstack([-far, cuts, far]), statistic[0][:, 0]
        lower, upper = (gather(cuts, each) - eta for each in (codes, codes + 1))
        if self.link == "logit":
            return -softplus(lower) - softplus(-upper)
        return log_between(log_chances(self.link, lower), log_chances(self.link, upper))

    def value(self, y: Array) -> Array:
        return y.astype(np.int32)

    def summarise(self, value: Array, weight: Array) -> Statistic:
        return tally(value, weight)

    def normaliser(self, value: Array, auxiliary: Array) -> Array:
        if self.link != "logit":
            return np.zeros(value.shape)
        inner = log_complement(-xp.exp(auxiliary))
        return gather(xp.pad(inner, ((1, 1), (0, 0))), value[:, 0])

    def mean(self, eta: Array, *gaps: Array) -> Array:
        cuts = np.cumsum([np.zeros(eta.shape[-1]), *gaps], axis=0)
        below = INVERSES[self.link]((cuts - self.centre(cuts))[:, None] - eta)
        return np.diff(below, axis=0, prepend=0, append=1)

    def events(self, response: Response, parameter: str | None) -> Events:
        return response.values > 0, response.values < self.classes - 1

    def constant_names(self, fixed: Sequence[Auxiliary]) -> tuple[str, ...]:
        return ("threshold",)

    def constants(
        self,
        fixed: Sequence[Auxiliary],
        response: Response,
        context: Context,
        coefficients: Sequence[priors.Prior],
    ) -> ModelTerm:
        """The default prior is that of the intercept, made twice as wide."""
        if not context.intercept:
            raise InputError(
                "Thresholds take the intercept's place in the cumulative family. "
                "Remove the `0 +` or `- 1` from the formula."
            )
        given = coefficients[0].arguments
        width = (given["sigma"] ** 2 + 3 * WIDTH**2) ** 0.5
        default = priors.StudentT(NU, 0.0 - given["mu"], width)
        prior = pick_for("threshold", default, context)
        between = [f"{a}|{b}" for a, b in pairwise(response.labels or ())]
        variable = Variable("threshold", {"threshold_dim": between})
        start = Hyperparameter(math.log(3 / self.classes), plateau="none")
        return ModelTerm(
            name="thresholds",
            predictors=("mu",),
            priors={"threshold": prior},
            parameters={"values": Parameter([variable], rank=-1)},
            prior=_Thresholds(Independent.of([prior] * len(between)), self.steps),
            hyperparameters=(start,) * len(fixed),
            checks=lambda draws, held: iter(()),  # The intercept's check covers them.
        )

    def read_constants(
        self, fixed: Sequence[Auxiliary], trace: Mapping[str, Array], eta: Array
    ) -> tuple[Array, Array]:
        thresholds = trace["threshold"]
        return eta - self.centre(thresholds), np.log(np.diff(thresholds, axis=0))


@pytree
class _Thresholds(TermPrior):
    """Its hyperparameters are the log gaps. Until the intercept is known, as in the
    Gaussian approximation, half-normal gaps stand in for the thresholds' prior."""

    prior: Independent
    steps: np.ndarray

    def unpack(self, free: Array, local: Array) -> Unpacked:
        stand_in = -0.5 * ((xp.exp(free) / STAND_IN) ** 2).sum(0)

        def with_intercept(value: Array, added: Array) -> tuple[Array, dict]:
            points = _cut_points(self.steps, free) - value
            return self.prior.log_density(points) - stand_in, {"values": points + added}

        return Unpacked(stand_in + free.sum(0), {}, with_intercept=with_intercept)


def _cut_points(steps: Array, log_gaps: Array) -> Array:
    return xp.matmul(steps.astype(log_gaps.dtype), xp.exp(log_gaps))
