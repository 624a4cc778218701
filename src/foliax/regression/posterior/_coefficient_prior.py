"""The coefficients' priors, and the normal that stands in for them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import linalg

from foliax.priors import Cauchy, StudentT
from foliax.regression.terms import Coefficients
from foliax.regression.terms._hyperpriors import Independent

STEP = 0.01
"""Of differences, as a share of the distance from the prior's centre."""


class StandIn:
    """Of several predictors' coefficients, side by side."""

    def __init__(self, populations: Iterable[Coefficients]) -> None:
        populations = list(populations)
        priors = [prior for each in populations for prior in each.priors]
        self._density = Independent.of(priors)
        self.centres = np.array([p.arguments.get("mu", 0.0) for p in priors], float)
        self.positive = np.array([p.positive for p in priors], bool)
        heavy = (
            p.sigma if isinstance(p, StudentT | Cauchy) else np.nan for p in priors
        )
        self.heavy = np.fromiter(heavy, float)
        """The scale of each prior that has heavy tails, and else NaN."""
        firsts = (np.eye(len(each.means), 1) for each in populations)
        self._intercepts: Any = linalg.block_diag(*firsts)
        self._means: Any = linalg.block_diag(
            *(e.means * e.centred for e in populations)
        )

    def values(self, coefficients: np.ndarray) -> np.ndarray:
        """What the priors are on: each intercept is taken where its prior applies."""
        return coefficients + self._intercepts @ (self._means @ coefficients)

    def expand(
        self, coefficients: np.ndarray, basis: np.ndarray, power: Any = 1.0
    ) -> tuple[Any, Any]:
        """The gradient and the precision in `basis`, of a normal that stands in for it.

        Its precision is the secant's from the centre, to suit cusps and heavy tails.
        A positive coefficient is expanded as its logarithm would be, away from zero.
        Each prior is first raised to its `power`.
        """
        gap, basis = self.values(coefficients) - self.centres, self.values(basis)
        reach = np.where(
            self.positive, gap, np.hypot(gap, np.linalg.norm(basis, axis=1))
        )
        at, logs = self.centres + reach, np.empty((len(gap), 3))
        step = np.maximum(at + STEP * reach - at, np.spacing(abs(at)))
        points = at[:, None] + np.outer(step, [-1, 0, 1])
        for places, each in zip(
            self._density.places, self._density.by_kind(points), strict=True
        ):
            logs[places] = each
        slope = power * (logs[:, 2] - logs[:, 0]) / (2 * step)
        bend = power * (logs @ [1, -2, 1]) / step**2
        barrier = self.positive / reach
        precision = np.maximum(np.maximum(-slope / reach, -bend), 0) + barrier**2
        return (slope * gap / reach + barrier) @ basis, (basis.T * precision) @ basis
