"""What a family must give: one log-likelihood, of which JAX takes the derivatives.

A row's log-likelihood is

    exposure · (kernel(statistic, η, auxiliary) + normaliser(value, auxiliary))

plus a constant. Where the kernel is affine in the statistic, rows with equal predictors
merge into one, and the normaliser needs only a summary of the response. Auxiliary
parameters arrive on the scale of their links. Rows are on the last axis but one, and
chains on the last. `auxiliary` holds an array for each parameter: (chains,), or
(rows, chains) if it has a predictor.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from foliax import priors
from foliax._arrays import Array, xp
from foliax.errors import InputError
from foliax.regression.data import AllReduce, Response
from foliax.regression.families._links import INVERSES, LINKS, POWERS, Tails
from foliax.regression.families._traits import Traits
from foliax.regression.terms import Context, Design, Events, ModelTerm
from foliax.regression.terms._constants import Auxiliary, constants

type Statistic = tuple[Any, ...]
type Requirement = tuple[np.ndarray, str, np.ndarray]
"""Which rows meet it, its wording, and the numbers that it is about."""

SEEN_VALUE = 8
"""Under the identity link, one value that is seen bounds its predictor as tightly as a
normal does, however far out it lies. As so many events it widens a prior fourfold."""


@dataclass(frozen=True)
class ResponseFamily(Traits):
    link: str

    @classmethod
    def of(cls, link: str, classes: int) -> Self:
        """For a response with so many labels."""
        return cls(link)

    def with_known_errors(self) -> "ResponseFamily":
        raise InputError(f"se() needs the gaussian family, not {self.name}.")

    def with_options(self, **options: str) -> Self:
        return self

    def with_formulas(self, design: Design, across: AllReduce) -> Self:
        """With those of its `relative` parameters that the design has formulas for."""
        return self

    @property
    def formulas(self) -> list[str]:
        """The parameters that can have one."""
        own = self.parameters if self.takes_formulas else ()
        return [*(parameter.name for parameter in own), *self.relative]

    def fitted_to(self, response: Response, weights: Array, across: AllReduce) -> Self:
        return self

    @property
    def state(self) -> dict[str, Any]:
        """What it learned from the rows that a saved fit needs, as JSON can hold it."""
        return {}

    def with_state(self, state: Mapping[str, Any]) -> Self:
        return replace(self, **state)

    def known(self, statistic: Statistic) -> Statistic:
        """Columns that its tails, mean and draws read after its other parameters."""
        return ()

    def known_in(self, response: Response) -> Statistic:
        """The same, from rows whose response may not be known."""
        return ()

    def for_rows(self, response: Response) -> Self:
        """With whatever else its predictions need to know of these rows."""
        return self

    def under(self, chosen: Mapping[str, priors.Prior]) -> Self:
        """With these priors for its parameters that have no formula."""
        return self

    def informs(self, y: np.ndarray) -> np.ndarray:
        """Which rows' likelihoods depend on the mean's predictor."""
        return np.ones(len(y), bool)

    def has_density(self, y: np.ndarray) -> np.ndarray:
        """If the family is `mixed`, which values have no probability of their own."""
        return self.informs(y)

    @property
    def scale(self) -> str:
        """The link, or "identity" for any whose predictor has units."""
        return "identity" if self.link in POWERS else self.link

    def edge_at(self, first: np.ndarray) -> np.ndarray:
        """Where each row's `edge` lies, given the first array of its statistic."""
        return np.zeros(len(first))

    def exact_fit(self, y: np.ndarray) -> np.ndarray:
        """The predictor that leaves a continuous response no residual."""
        with np.errstate(all="ignore"):
            return LINKS[self.link](y)

    def requirements(self, response: Response) -> Iterator[Requirement]:
        return iter(())

    def observed(self, response: Response) -> np.ndarray:
        """The response on the scale of the mean."""
        return response.values

    def exposure(self, response: Response) -> np.ndarray | float:
        return 1.0

    def origin(self, y: np.ndarray) -> np.ndarray:
        return y

    def statistic(self, response: Response) -> Statistic:
        return () if self.residual else (self.observed(response),)

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        raise NotImplementedError

    @property
    def sums_unweighted(self) -> bool:
        return False

    def unweighted_sum(self, real: Array, statistic: Statistic, eta: Array) -> Array:
        """`real @ kernel` for up to 2,000 zeros and ones, if `sums_unweighted`."""
        raise NotImplementedError

    def value(self, y: np.ndarray) -> np.ndarray:
        return np.zeros_like(y)

    def summarise(self, value: np.ndarray, weight: np.ndarray) -> Statistic:
        """Values and weights over which to sum the normaliser, in place of rows."""
        if not self.affine:
            return tally(value, weight)
        mean = np.average(value, weights=weight, keepdims=True)
        return mean, weight.sum(keepdims=True)

    def normaliser(self, value: Array, auxiliary: Array) -> Array:
        return xp.zeros_like(value)

    def constant(self, response: Response) -> np.ndarray | float:
        return 0.0

    def check_density(self, response: Response) -> None:
        """Refuse the evidence, if the likelihood is not the density of the response."""

    def cut_offs(self, bounds: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Inclusive (rows, 2) bounds as `log_tails` takes them, infinite if they cut
        off nothing."""
        raise NotImplementedError

    def log_tails(self, end: Array, eta: Array, auxiliary: Array) -> Tails:
        raise NotImplementedError

    def log_survival(self, times: Array, eta: Array, auxiliary: Array) -> Array:
        """log P(above each of some positive times), as (time, row, draw)."""
        ones = np.ones(len(times))
        ends = self.cut_offs(np.column_stack([times, times]), ones)[:, 1, None, None]
        eta = eta - (self.origin(ones[:1]) if self.residual else 0)
        return self.log_tails(ends, eta, auxiliary)[1]

    def values(self, auxiliary: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The auxiliary parameters, off the scale of their links."""
        pairs = zip(self.parameters, auxiliary, strict=True)
        return [INVERSES[parameter.link](each) for parameter, each in pairs]

    def mean(self, eta: np.ndarray, *values: np.ndarray) -> np.ndarray:
        """Here and in `draw`, η keeps its origin, and parameters are untransformed."""
        return INVERSES[self.link](eta)

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> np.ndarray:
        raise NotImplementedError

    def default_priors(self, scale: float) -> tuple[priors.Prior, ...]:
        """Of the auxiliary parameters, given the scale of the linear predictor."""
        return (priors.HalfCauchy(1.0),) * len(self.parameters)

    def start(self, scale: float) -> tuple[float, ...]:
        return (1.0,) * len(self.parameters)

    def precision_powers(self, eta: np.ndarray, auxiliary: Array) -> tuple[float, ...]:
        """The power of each auxiliary parameter that the information on η grows as."""
        return (0.0,) * len(self.parameters)

    def drift(self, y: Array, auxiliary: Array) -> tuple[Array, Array]:
        """Roughly the level and the log scale of the predictor that fits a column of
        responses, up to constants."""
        raise NotImplementedError

    def drift_share(self, auxiliary: Array) -> Array | float:
        """How much of that level's change the predictor follows, near these values."""
        return 1.0

    def events(self, response: Response, parameter: str | None) -> Events:
        """Of the mean's predictor, or of that of another `parameter`. There are none if
        a single row is enough, as for the mean of a normal."""
        closed = () if parameter else self.closed_sides(response)
        if self.scale == "identity" and not parameter:
            return tuple(SEEN_VALUE * each for each in closed)
        return closed or every_row(response)

    def closed_sides(self, response: Response) -> Events:
        """If any are censored: which rows are bounded below, and which above."""
        if response.interval is None:
            return ()
        return tuple(np.isfinite(self.cut_offs(response.interval, response.values)).T)

    def constant_names(self, fixed: Sequence[Auxiliary]) -> tuple[str, ...]:
        """The variables of a trace that hold the parameters with no formula."""
        return tuple(parameter.name for parameter in fixed)

    def constants(
        self,
        fixed: Sequence[Auxiliary],
        response: Response,
        context: Context,
        coefficients: Sequence[priors.Prior],
    ) -> ModelTerm | None:
        """Those as a term, from the mean's context and its coefficients' priors."""
        scale = context.spread
        every = self.parameters, self.default_priors(scale), self.start(scale)
        kept = [
            (parameter, prior, LINKS[parameter.link](start))
            for parameter, prior, start in zip(*every, strict=True)
            if parameter in fixed
        ]
        return constants(kept, context) if kept else None

    def read_constants(
        self, fixed: Sequence[Auxiliary], trace: Mapping[str, Array], eta: Array
    ) -> tuple[Array, Array]:
        """From those variables and the mean's predictor, to what the kernel takes."""
        with np.errstate(divide="ignore"):
            found = [LINKS[p.link](trace[p.name]) for p in fixed]
        found = np.reshape(found, (len(fixed), eta.shape[1]))
        return eta, np.nan_to_num(found, posinf=37, neginf=-745)  # Rounded to 0 or 1.


def every_row(response: Response) -> Events:
    return (np.ones(len(response.values), bool),)


def is_count(values: np.ndarray) -> np.ndarray:
    return (values >= 0) & (values == np.round(values))


def tally(value: np.ndarray, weight: np.ndarray) -> Statistic:
    """The summary for a normaliser that is not affine: each value, and its weight."""
    values, which = np.unique(value, return_inverse=True)
    return values, np.bincount(which, weight)
