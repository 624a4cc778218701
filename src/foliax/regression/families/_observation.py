"""A family as one model uses it: with formulas for some parameters, and bounds."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from foliax._arrays import Array, xp
from foliax.errors import InputError
from foliax.priors import Prior
from foliax.regression.data import ALONE, AllReduce, Response
from foliax.regression.families._composition import Composition
from foliax.regression.families._family import ResponseFamily, Statistic
from foliax.regression.families._links import log_between, log_complement
from foliax.regression.families._suggest import suggest_family
from foliax.regression.terms import Auxiliary

type Sides = tuple[bool, bool]
"""Whether any row has a lower end, and whether any has an upper one."""

NEITHER = (False, False)
ROUNDING = 1e-4
"""A truncated row is a difference of two logarithms. Where rounding in them would pass
this, the likelihood falls away, since rounding could otherwise make false peaks."""
HUGE = 1e200
"""Stands for infinity in a row, since a weight of 0 would turn that into NaN."""


class Observed(NamedTuple):
    """A response as the kernel reads it, with one number a row in each array."""

    y: np.ndarray
    """On the scale of the mean. For a censored row, one of its bounds."""
    exposure: Any
    origin: Any
    """What is taken off the predictor."""
    statistic: Statistic
    value: np.ndarray
    constant: Any


@dataclass(frozen=True)
class ObservationModel:
    family: ResponseFamily
    varying: tuple[str, ...] = ()
    """The auxiliary parameters that have predictors, in the family's order."""
    censored: Sides = NEITHER
    truncated: Sides = NEITHER
    only_zeros: bool = False
    """Truncation takes only the zeros of a count, whose chance is cheap."""
    pointwise: bool = False
    """Each row's normaliser is wanted in its kernel, even if that is not needed."""
    unweighted: bool = False
    """Every row's weight is 1, or 0 if it is padding."""
    prior_only: bool = False
    """It is constant, which leaves the prior."""
    composition: Composition | None = None
    """How the family's predictors follow from those that the kernel is given. The
    statistic is then a pair: the family's, and the composition's columns."""

    @property
    def name(self) -> str:
        return self.family.name

    @property
    def link(self) -> str:
        return self.family.link

    @property
    def fixed(self) -> tuple[Auxiliary, ...]:
        """The auxiliary parameters that are one number for all rows."""
        return tuple(p for p in self.family.parameters if p.name not in self.varying)

    @property
    def limited(self) -> bool:
        return any(self.censored + self.truncated)

    @property
    def plain(self) -> bool:
        """There is one predictor, and the family's kernel serves as it is."""
        return not (self.varying or self.limited or self.composition)

    @property
    def can_discount_rows(self) -> bool:
        """Heavy tails, or a formula for a dispersion, let its mean ignore some rows."""
        family = self.family
        free = family.student_t or family.own or (self.varying and not family.copies)
        return bool(free) and not self.composition

    @property
    def rowwise(self) -> bool:
        """The normaliser is in the kernel, since it differs from row to row."""
        read = self.family.parameters[: self.family.normalised]
        varies = any(p.name in self.varying for p in read)
        return self.limited or self.pointwise or varies

    @property
    def affine(self) -> bool:
        return self.family.affine and not (self.rowwise or self.composition)

    @property
    def single_precision(self) -> bool:
        if self.composition:
            return False
        family = self.family
        delicate = self._tails or (self.rowwise and family.parameters)
        return family.single_precision and (family.elementary or not delicate)

    @property
    def row_work(self) -> float:
        tails = self._tails * (self.family.tail_work or 0)
        composing = self.composition.work if self.composition else 0
        return self.family.row_work + 6 * len(self.varying) + tails + composing

    @property
    def _tails(self) -> int:
        return sum(self.censored + self.truncated) - self.only_zeros

    @property
    def constants(self) -> tuple[str, ...]:
        """The family's own variables in a trace."""
        return self.family.constant_names(self.fixed)

    @property
    def predictors(self) -> tuple[str, ...]:
        """The formula of each of the kernel's `etas`."""
        return ("mu",) * (self.family.copies or 0) or ("mu", *self.varying)

    @property
    def spec(self) -> dict[str, Any]:
        """What a saved fit records."""
        return {
            "name": self.name,
            "link": self.link,
            "own": self.family.own,
            "classes": getattr(self.family, "classes", 0),
            "known_errors": self.family.known_errors,
            "parameters": {p.name: p.link for p in self.family.parameters},
            "varying": list(self.varying),
            "censored": list(self.censored),
            "truncated": list(self.truncated),
            **({"state": self.family.state} if self.family.state else {}),
        }

    def fitted_to(self, response: Response, across: AllReduce = ALONE) -> Self:
        """With the censoring and truncation that the response has, and to be given the
        family's own predictors."""
        self = replace(self, composition=None)
        unlimited = response.interval is None and response.bounds is None
        if unlimited or self.family.own_limits:
            return replace(self, censored=NEITHER, truncated=NEITHER, only_zeros=False)
        if self.family.tail_work is None:
            raise InputError(
                f"The {self.name} family cannot take a censored or truncated response."
                + " Give it a log_cdf or a log_survival." * self.family.own
            )
        cuts = self._cut_offs(response)
        present = np.any(across.gather([np.isfinite(e).any(0) for e in cuts]), axis=0)
        censored, truncated = map(tuple, present.tolist())
        interval = response.interval
        if interval is not None and not across.every(_seen(interval).all()):
            censored = censored if any(censored) else (True, False)  # Says nothing.
        zeros = (
            self.family.discrete and not self.family.own and truncated == (True, False)
        )
        zeros = zeros and bool(np.max(across.gather(cuts[1][:, 0].max())) == 0)
        return replace(self, censored=censored, truncated=truncated, only_zeros=zeros)

    def under(self, chosen: Mapping[str, Prior]) -> Self:
        """With these priors for the family's parameters that have no formula."""
        return replace(self, family=self.family.under(chosen))

    def weighted(self, weight: np.ndarray, across: AllReduce) -> Self:
        """With a note of whether the family's quicker sum serves for these weights."""
        quick = self.plain and not self.prior_only and self.family.sums_unweighted
        return replace(self, unweighted=quick and across.every(np.all(weight == 1)))

    def check(self, response: Response, rows: Any) -> None:
        """Refuse a response outside the family's range. `rows` are their labels."""
        for fine, need, shown in self.family.requirements(response):
            if not fine.all():
                first = int(np.argmin(fine))
                raise InputError(
                    f"The {self.name} family needs {need}, but {response.name!r} has "
                    f"{shown[first]:.15g} in row {rows[first]} "
                    f"({np.sum(~fine):,} of {len(fine):,} rows are at fault). "
                    + suggest_family(response)
                )

    def observe(self, response: Response) -> Observed:
        family = self.family
        y, value = family.observed(response), family.value(response.values)
        statistic, constant = family.statistic(response), family.constant(response)
        if self.rowwise:
            limits = self._limits(response) if self.limited else ()
            statistic = (statistic, value, *limits)
        if response.interval is not None:
            constant = constant * _seen(response.interval)
        origin = family.origin(y) if family.residual else 0.0
        exposure = family.exposure(response)
        return Observed(y, exposure, origin, statistic, value, constant)

    def kernel(
        self, statistic: Statistic, etas: Sequence[Array], fixed: Array
    ) -> Array:
        """`etas` are the mean's predictor, then those of the varying parameters, then
        any others that a composition reads. Where that gives no number, a row has no
        chance."""
        if self.composition and not self.prior_only:
            etas = self.composition.apply(etas, statistic[1])[: len(self.predictors)]
            found = replace(self, composition=None).kernel(statistic[0], etas, fixed)
            return xp.where(xp.isfinite(found), found, -HUGE)
        family, eta, auxiliary = self.family, etas[0], self.auxiliary(etas[1:], fixed)
        if self.prior_only:
            return xp.zeros_like(eta)
        if not self.rowwise:
            return family.kernel(statistic, eta, auxiliary)
        total = family.kernel(statistic[0], eta, auxiliary)
        total = total + family.normaliser(statistic[1], auxiliary)
        if known := family.known(statistic[0]):
            auxiliary = [*auxiliary, *known]
        if any(self.censored):
            mass = self.log_mass(self.censored, statistic[3], eta, auxiliary)
            total = xp.where(statistic[2], total, mass)
        if self.only_zeros:
            above = log_complement(family.kernel((0.0,), eta, auxiliary))
            total = total - xp.where(statistic[4][0][1], above, 0)
        elif any(self.truncated):
            mass = self.log_mass(self.truncated, statistic[4], eta, auxiliary)
            total = total - xp.maximum(mass, -ROUNDING / math.ulp(1))
        return total

    def total(
        self, weight: Array, statistic: Statistic, etas: Sequence[Array], fixed: Array
    ) -> Array:
        """The weighted sum of `kernel` over a tile's rows."""
        if self.unweighted:
            return self.family.unweighted_sum(weight, statistic, etas[0])
        total = weight @ self.kernel(statistic, etas, fixed)
        if self.composition:
            return xp.where(total > -(HUGE**0.5), total, -np.inf)
        return total

    def normaliser(self, summary: Statistic, fixed: Array) -> Array:
        """The sum over all rows of what the kernel leaves out."""
        if self.rowwise or self.prior_only:
            return np.zeros(fixed.shape[1])
        values, weights = summary
        auxiliary = self.auxiliary([None] * len(self.varying), fixed)
        terms = weights[:, None] * self.family.normaliser(values[:, None], auxiliary)
        return terms.sum(0)

    def auxiliary(self, varying: Iterable[Any], fixed: Any) -> Array:
        if not self.varying:
            return fixed
        varying, fixed = iter(varying), iter(fixed)
        names = (parameter.name for parameter in self.family.parameters)
        return [next(varying if name in self.varying else fixed) for name in names]

    def log_mass(
        self, sides: Sides, cuts: Statistic, eta: Array, auxiliary: Array
    ) -> Array:
        """`cuts` are the lower and the upper, each with whether it is there."""
        tails = []
        for (end, present), absent in zip(cuts, ((-1e30, 0), (0, -1e30)), strict=True):
            below, above = self.family.log_tails(end, eta, auxiliary)
            pair = zip((below, above), absent, strict=True)
            tails.append(tuple(xp.where(present, *each) for each in pair))
        if all(sides):
            return log_between(*tails)
        return tails[0][1] if sides[0] else tails[1][0]

    def _cut_offs(self, response: Response) -> list[np.ndarray]:
        """The censored rows' intervals and all rows' bounds, as cut-offs."""
        y = response.values
        interval = unbounded = np.tile([-np.inf, np.inf], (len(y), 1))
        bounds = unbounded if response.bounds is None else response.bounds
        if response.interval is not None:
            seen = _seen(response.interval)[:, None]
            interval = np.where(seen, unbounded, response.interval)
        return [self.family.cut_offs(each, y) for each in (interval, bounds)]

    def _limits(self, response: Response) -> Statistic:
        """Which rows were seen, and their cut-offs, with harmless ones where absent."""
        y = response.values
        own = self.family.cut_offs(np.column_stack([y, y]), y)[:, 1]
        seen = True if response.interval is None else _seen(response.interval)
        pairs = zip(
            self._cut_offs(response), (self.censored, self.truncated), strict=True
        )
        return np.broadcast_to(seen, y.shape), *(
            [(np.where(np.isfinite(end), end, own), np.isfinite(end)) for end in cuts.T]
            if any(sides)
            else ()
            for cuts, sides in pairs
        )


def _seen(interval: np.ndarray) -> np.ndarray:
    return interval[:, 0] == interval[:, 1]
