"""What a term knows of a predictor when it chooses its priors."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from foliax.priors import Prior
from foliax.regression.data import AllReduce

WIDTH = 2.5
"""An ordinary change in a column may move the predictor by so many spreads."""
NU = 3.0
"""The heaviest tail that leaves a posterior its variance where the data are silent."""

type Events = tuple[np.ndarray, ...]
"""For each kind of event that a coefficient needs, how many each row holds.

A binary response bounds its predictor from below only through successes, and from above
only through failures. A coefficient whose rows lack either is left to its prior.
"""


def prefix_of(predictor: str) -> str:
    """What starts the names of its variables."""
    return "" if predictor == "mu" else f"{predictor}_"


def predictor_of(response: str, name: str) -> str:
    """What a model of several responses calls a predictor of one of them."""
    return response if name == "mu" else f"{response}_{name}"


class Pick(Protocol):
    def __call__(self, default: Prior, *names: str, also: Sequence[str] = ()) -> Prior:
        """The user's prior under the first of these names that has one, or `default`.

        Names are without the predictor's prefix. The prior may have the default's
        support, or `also` one of those.
        """
        ...


@dataclass(frozen=True, kw_only=True)
class Context:
    link: str
    pick: Pick
    start: tuple[float, float]
    """The intercept of a model with no other term, and how far the predictor plausibly
    moves about that."""
    location: tuple[float, float]
    """The same, for default priors."""
    lognormal: bool = False
    """The predictor is a lone intercept, whose default prior is to be lognormal."""
    events: Events
    weights: tuple[np.ndarray, np.ndarray]
    """The user's, then those times each row's exposure."""
    across: AllReduce
    intercept: bool
    fixed: Collection[int] = ()
    """The population's columns whose coefficients the user has fixed."""
    intercept_fixed: bool = False
    intercept_as: str | None = None
    """The family's variable that takes the intercept's place, if any."""
    relative: bool = False
    """Only differences in the predictor are identified, so its intercept is 0."""
    has_residuals: bool = False
    """The likelihood can correlate the response's own residuals."""
    centred: bool
    """The intercept's prior applies with the population columns centred, ..."""
    centred_slopes: bool
    """... and those of groups with far slopes centred."""

    @property
    def spread(self) -> float:
        """Without a free intercept, the other terms must reach the response's level."""
        return self._reach(self.start)

    @property
    def width(self) -> float:
        """How far a default prior lets an ordinary change in a column move it."""
        return WIDTH * self._reach(self.location)

    def _reach(self, location: tuple[float, float]) -> float:
        free = self.intercept and not self.intercept_fixed
        return location[1] if free else float(np.hypot(*location))
