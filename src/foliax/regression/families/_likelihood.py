"""A family as one model uses it: with predictors for some parameters, and with ends."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from foliax.errors import InputError
from foliax.regression import _pool as pool
from foliax.regression.design import Response
from foliax.regression.families._continuous import KnownErrors
from foliax.regression.families._custom import Own
from foliax.regression.families._labelled import Cumulative
from foliax.regression.families._law import Auxiliary, Law, Parameter, Statistic
from foliax.regression.families._links import log_between, log_complement

type Sides = tuple[bool, bool]
"""Whether any row has a lower end, and whether any has an upper one."""

NEITHER = (False, False)
ROUNDING = 1e-4
"""A truncated row is a difference of two logarithms. Where rounding in them would pass
this, the likelihood falls away, since rounding could otherwise make false peaks."""


class Observed(NamedTuple):
    """A response as the kernel reads it, with one number a row in each array."""

    y: np.ndarray
    """On the scale of the mean. For a censored row, one of its ends."""
    exposure: Any
    origin: Any
    """What is taken off the predictor."""
    statistic: Statistic
    value: np.ndarray
    constant: Any


@dataclass(frozen=True)
class Likelihood:
    law: Law
    varying: tuple[str, ...] = ()
    """The auxiliary parameters that have predictors, in the law's order."""
    censored: Sides = NEITHER
    truncated: Sides = NEITHER
    only_zeros: bool = False
    """Truncation takes only the zeros of a count, whose chance is cheap."""
    pointwise: bool = False
    """Each row's normaliser is wanted in its kernel, even if that is not needed."""
    unweighted: bool = False
    """Every row's weight is 1, or 0 if it is padding."""
    silent: bool = False
    """It is constant, which leaves the prior."""

    @property
    def name(self) -> str:
        return self.law.name

    @property
    def link(self) -> str:
        return self.law.link

    @property
    def fixed(self) -> tuple[Parameter, ...]:
        """The auxiliary parameters that are one number for all rows."""
        return tuple(p for p in self.law.parameters if p.name not in self.varying)

    @property
    def limited(self) -> bool:
        return any(self.censored + self.truncated)

    @property
    def plain(self) -> bool:
        """There is one predictor, and the law's kernel serves as it is."""
        return not (self.varying or self.limited)

    @property
    def whole(self) -> bool:
        """The normaliser is in the kernel, since it differs from row to row."""
        read = self.law.parameters[: self.law.normalised]
        return (
            self.limited or self.pointwise or any(p.name in self.varying for p in read)
        )

    @property
    def affine(self) -> bool:
        return self.law.affine and not self.whole

    @property
    def single_precision(self) -> bool:
        law = self.law
        delicate = self._tails or (self.whole and law.parameters)
        return law.single_precision and (law.elementary or not delicate)

    @property
    def row_work(self) -> float:
        ends = self._tails
        return (
            self.law.row_work + 6 * len(self.varying) + ends * (self.law.tail_work or 0)
        )

    @property
    def _tails(self) -> int:
        return sum(self.censored + self.truncated) - self.only_zeros

    @property
    def constants(self) -> tuple[str, ...]:
        """The family's own variables in a trace."""
        if isinstance(self.law, Cumulative):
            return ("threshold",)
        return tuple(parameter.name for parameter in self.fixed)

    @property
    def spec(self) -> dict[str, Any]:
        """What a saved fit records."""
        return {
            "name": self.name,
            "link": self.link,
            "own": isinstance(self.law, Own),
            "classes": getattr(self.law, "classes", 0),
            "known_errors": isinstance(self.law, KnownErrors),
            "parameters": {p.name: p.link for p in self.law.parameters},
            "varying": list(self.varying),
            "censored": list(self.censored),
            "truncated": list(self.truncated),
        }

    def fitted_to(self, response: Response) -> "Likelihood":
        """With the ends that the response has."""
        if response.interval is None and response.bounds is None:
            return replace(self, censored=NEITHER, truncated=NEITHER, only_zeros=False)
        if self.law.tail_work is None:
            raise InputError(
                f"The {self.name} family cannot take a censored or truncated response."
            )
        ends = self._ends(response)
        present = np.any(pool.gather([np.isfinite(e).any(0) for e in ends]), axis=0)
        censored, truncated = map(tuple, present.tolist())
        interval = response.interval
        if interval is not None and not pool.every(_seen(interval).all()):
            censored = censored if any(censored) else (True, False)  # Says nothing.
        zeros = (
            self.law.discrete
            and truncated == (True, False)
            and np.max(pool.gather(ends[1][:, 0].max())) == 0
        )
        return replace(
            self, censored=censored, truncated=truncated, only_zeros=bool(zeros)
        )

    def weighted(self, weight: np.ndarray) -> "Likelihood":
        """With a note of whether the law's quicker sum serves for these weights."""
        quick = self.plain and not self.silent and self.law.sums_unweighted
        return replace(self, unweighted=quick and pool.every(np.all(weight == 1)))

    def check(self, response: Response, rows: Any) -> None:
        """Refuse a response outside the family's range. `rows` are their labels."""
        for fine, need, shown in self.law.requirements(response):
            if not fine.all():
                first = int(np.argmin(fine))
                raise InputError(
                    f"The {self.name} family needs {need}, but {response.name!r} has "
                    f"{shown[first]:.15g} in row {rows[first]} "
                    f"({np.sum(~fine):,} of {len(fine):,} rows are at fault)."
                )

    def observe(self, response: Response) -> Observed:
        law = self.law
        y, value = law.observed(response), law.value(response.values)
        statistic, constant = law.statistic(response), law.constant(response)
        if self.whole:
            limits = self._limits(response) if self.limited else ()
            statistic = (statistic, value, *limits)
        if response.interval is not None:
            constant = constant * _seen(response.interval)
        origin = law.origin(y) if law.residual else 0.0
        return Observed(y, law.exposure(response), origin, statistic, value, constant)

    def kernel(
        self, statistic: Statistic, etas: Sequence[Array], fixed: Array
    ) -> Array:
        """`etas` are the mean's predictor, then those of the varying parameters."""
        law, eta, auxiliary = self.law, etas[0], self.auxiliary(etas[1:], fixed)
        if self.silent:
            return jnp.zeros_like(eta)
        if not self.whole:
            return law.kernel(statistic, eta, auxiliary)
        total = law.kernel(statistic[0], eta, auxiliary)
        total += law.normaliser(statistic[1], auxiliary)
        if any(self.censored):
            mass = self.log_mass(self.censored, statistic[3], eta, auxiliary)
            total = jnp.where(statistic[2], total, mass)
        if self.only_zeros:
            above = log_complement(law.kernel((0.0,), eta, auxiliary))
            total -= jnp.where(statistic[4][0][1], above, 0)
        elif any(self.truncated):
            mass = self.log_mass(self.truncated, statistic[4], eta, auxiliary)
            total -= jnp.maximum(mass, -ROUNDING / jnp.finfo(jnp.float64).eps)
        return total

    def total(
        self, weight: Array, statistic: Statistic, etas: Sequence[Array], fixed: Array
    ) -> Array:
        """The weighted sum of `kernel` over a tile's rows."""
        if self.unweighted:
            return self.law.unweighted_sum(weight, statistic, etas[0])
        return weight @ self.kernel(statistic, etas, fixed)

    def normaliser(self, summary: Statistic, fixed: Array) -> Array:
        """The sum over all rows of what the kernel leaves out."""
        if self.whole or self.silent:
            return jnp.zeros(fixed.shape[1])
        values, weights = summary
        auxiliary = self.auxiliary([None] * len(self.varying), fixed)
        terms = weights[:, None] * self.law.normaliser(values[:, None], auxiliary)
        return terms.sum(0)

    def auxiliary(self, varying: Iterable[Any], fixed: Any) -> Auxiliary:
        if not self.varying:
            return fixed
        varying, fixed = iter(varying), iter(fixed)
        names = (parameter.name for parameter in self.law.parameters)
        return [next(varying if name in self.varying else fixed) for name in names]

    def log_mass(
        self, sides: Sides, ends: Statistic, eta: Array, auxiliary: Auxiliary
    ) -> Array:
        """`ends` are the lower and the upper end, each with whether it is there."""
        tails = []
        for (end, present), absent in zip(ends, ((-1e30, 0), (0, -1e30)), strict=True):
            below, above = self.law.log_tails(end, eta, auxiliary)
            pair = zip((below, above), absent, strict=True)
            tails.append(tuple(jnp.where(present, *each) for each in pair))
        if all(sides):
            return log_between(*tails)
        return tails[0][1] if sides[0] else tails[1][0]

    def _ends(self, response: Response) -> list[np.ndarray]:
        """The censored rows' intervals and all rows' bounds, as the law takes them."""
        y = response.values
        whole = np.tile([-np.inf, np.inf], (len(y), 1))
        bounds = whole if response.bounds is None else response.bounds
        interval = whole
        if response.interval is not None:
            seen = _seen(response.interval)[:, None]
            interval = np.where(seen, whole, response.interval)
        return [self.law.ends(each, y) for each in (interval, bounds)]

    def _limits(self, response: Response) -> Statistic:
        """Which rows were seen, and their ends. An absent one has a harmless value."""
        y = response.values
        own = self.law.ends(np.column_stack([y, y]), y)[:, 1]
        seen = True if response.interval is None else _seen(response.interval)
        return np.broadcast_to(seen, y.shape), *(
            [(np.where(np.isfinite(end), end, own), np.isfinite(end)) for end in ends.T]
            if any(sides)
            else ()
            for ends, sides in zip(
                self._ends(response), (self.censored, self.truncated), strict=True
            )
        )


def _seen(interval: np.ndarray) -> np.ndarray:
    return interval[:, 0] == interval[:, 1]
