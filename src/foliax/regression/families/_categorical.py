"""Each label but the first has a predictor: its log odds against the first.

The second label's is η, and the rest are auxiliary.
"""

from functools import reduce

import jax
import numpy as np
from scipy import special

from foliax._arrays import Array, is_jax, xp
from foliax._elementary import exp
from foliax.regression.data import Response
from foliax.regression.families._family import Auxiliary, Statistic
from foliax.regression.families._shared import Labelled
from foliax.regression.terms import Events


class Categorical(Labelled):
    name, links, max_classes = "categorical", ("softmax",), 30
    normalised, labelling = 0, "unordered"
    affine = single_precision = True

    @property
    def parameters(self) -> tuple[Auxiliary, ...]:  # pyright: ignore[reportIncompatibleVariableOverride]
        others = range(2, self.classes)
        return tuple(Auxiliary(f"label {i}", "identity", "none") for i in others)

    @property
    def row_work(self) -> float:  # pyright: ignore[reportIncompatibleVariableOverride]
        return 4.0 + 3 * self.classes

    @property
    def copies(self) -> int:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.classes - 1

    def events(self, response: Response, parameter: str | None) -> Events:
        return tuple(response.values == label for label in range(self.classes))

    def statistic(self, response: Response) -> Statistic:
        return tuple(1.0 * (response.values == i) for i in range(1, self.classes))

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        odds = [eta, *auxiliary]
        top = reduce(xp.maximum, odds, 0.0)
        top = jax.lax.stop_gradient(top) if is_jax(top) else top
        total = sum((exp(each - top) for each in odds), exp(-top))
        chosen = sum(y * each for y, each in zip(statistic, odds, strict=True))
        return chosen - top - xp.log(total)

    def mean(self, eta: Array, *others: Array) -> Array:
        return special.softmax([np.zeros_like(eta), eta, *others], axis=0)


class SideBySide(Categorical):
    """All labels' predictors come as one, (rows, copies × chains), and so do their
    statistics, (rows, 1, copies)."""

    parameters = ()  # pyright: ignore

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        odds = eta.reshape(len(eta), self.copies, -1)
        fixed = jax.lax.stop_gradient(odds) if is_jax(odds) else odds
        top = xp.maximum(fixed.max(1), 0)
        terms = exp(odds - top[:, None]), exp(-top)
        # Within the sum, they would not vectorise.
        if is_jax(odds) and odds.dtype == float:
            terms = jax.lax.optimization_barrier(terms)
        total = terms[0].sum(1) + terms[1]
        return (statistic[0].mT * odds).sum(1) - top - xp.log(total)
