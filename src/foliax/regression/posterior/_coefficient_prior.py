"""The coefficients' priors, and the normal that stands in for them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import linalg

from foliax.priors import Cauchy, StudentT
from foliax.regression.posterior._bounds import barrier, within
from foliax.regression.terms import Coefficients
from foliax.regression.terms._hyperpriors import Independent

STEP = 0.01
"""Of differences, as a share of the distance from the prior's centre."""


class StandIn:
    """Of several predictors' coefficients, side by side."""

    def __init__(self, populations: Iterable[Coefficients]) -> None:
        populations = list(populations)
        chosen = [prior for each in populations for prior in each.priors]
        self._density = Independent.of_coefficients(chosen)
        self.bounds = np.reshape([p.bounds for p in chosen], (-1, 2)).astype(float)
        self.bounded = np.isfinite(self.bounds).any(1)
        priors = [prior.base for prior in chosen]
        self._positive = np.array([p.support != "real" for p in priors], bool)
        centres = (p.arguments.get("mu", 0.0) for p in priors)
        self.centres = np.where(self._positive, 0.0, np.fromiter(centres, float))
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

    def allows(self, coefficients: np.ndarray) -> bool:
        values, (lower, upper) = self.values(coefficients), self.bounds.T
        return not np.any((values <= lower) | (values >= upper))

    def inside(self, coefficients: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """Moved to within their bounds, by an sd of the `basis` if there is room."""
        values = self.values(coefficients)
        sds = np.linalg.norm(self.values(basis), axis=1)
        if not (change := within(values, self.bounds, sds) - values).any():
            return coefficients
        return coefficients + change - self._intercepts @ (self._means @ change)

    def expand(
        self, coefficients: np.ndarray, basis: np.ndarray, power: Any = 1.0
    ) -> tuple[Any, Any]:
        """The gradient and the precision in `basis`, of a normal that stands in for it.

        Its precision is the secant's from the centre, to suit cusps and heavy tails.
        A `barrier` keeps a coefficient away from its bounds.
        Each prior is first raised to its `power`.
        """
        gap, basis = self.values(coefficients) - self.centres, self.values(basis)
        reach = np.where(
            self._positive, gap, np.hypot(gap, np.linalg.norm(basis, axis=1))
        )
        at = self.centres + reach
        room = np.where(self._positive, self.bounds[:, 1] - at, np.inf)
        step = np.maximum(at + STEP * np.minimum(reach, room) - at, np.spacing(abs(at)))
        logs = self._density.by_entry(at[:, None] + np.outer(step, [-1, 0, 1]))
        slope = power * (logs[:, 2] - logs[:, 0]) / (2 * step)
        bend = power * (logs @ [1, -2, 1]) / step**2
        push, stiffness = barrier(self.values(coefficients), self.bounds)
        precision = np.maximum(np.maximum(-slope / reach, -bend), 0) + stiffness
        return (slope * gap / reach + push) @ basis, (basis.T * precision) @ basis
