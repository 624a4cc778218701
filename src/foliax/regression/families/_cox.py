"""Proportional hazards: h(t) = exp(η) · h₀(t), with a smooth h₀ for each stratum.

A row that is at risk from s to t has the log-likelihood

    event · (η + log h₀(t)) − exp(η) · (H₀(t) − H₀(s)),

where H₀ is the integral of h₀. Both are linear in the shares of the baseline's splines.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import Generator

from foliax import priors
from foliax._arrays import Array, xp
from foliax._elementary import exp
from foliax.errors import InputError
from foliax.inference import Variable
from foliax.priors import Prior
from foliax.priors._mass import log_dirichlet_mass
from foliax.regression.blocks import pytree, static
from foliax.regression.data import AllReduce, Response
from foliax.regression.data._limits import check_size
from foliax.regression.families._baseline import Baseline, quadrature
from foliax.regression.families._breslow import AtRisk, Clock, RiskSets, relative_risks
from foliax.regression.families._family import (
    Auxiliary,
    Requirement,
    ResponseFamily,
    Statistic,
)
from foliax.regression.families._links import log_complement
from foliax.regression.terms import Context, Design, Events, ModelTerm, Unpacked
from foliax.regression.terms._curve import linear_columns
from foliax.regression.terms._hyperpriors import Simplex
from foliax.regression.terms._sticks import free_of, log_shares
from foliax.regression.terms._term import Hyperparameter, Parameter, TermPrior

MAX_STRATA = 50
"""Each has parameters that are sampled together, and columns in every row."""
SPLINES, MAX_SPLINES = 1.35, 16
"""A stratum's splines grow as the cube root of its events, as a histogram's bins
should. With a smaller factor, coefficients on real data strayed further from Cox's
own."""


@dataclass(frozen=True)
class Cox(ResponseFamily):
    baselines: tuple[Baseline, ...] = ()
    follow_up: tuple[float, float] = (0.0, np.inf)
    """The first entry and the last exit."""
    intervals: bool = False
    """Some events are known only to lie between two times."""
    strata: Any = field(default=None, compare=False)
    """Of the rows to predict."""

    name, links, semiparametric = "cox", ("log",), True
    ratios: ClassVar = {"log": "Hazard ratio"}
    takes_formulas, own_limits, one_mode = False, True, True
    centred_on_data, single_precision, row_work = False, True, 10.0

    def with_formulas(self, design: Design, across: AllReduce) -> Self:
        """The baselines' splines. Each stratum expects as many events as it would under
        a common baseline, so its coefficient is a log hazard ratio on average."""
        response, weights = design.response, design.weights
        if (count := len(response.stratum_labels) or 1) > MAX_STRATA:
            raise InputError(
                f"There are {count:,} strata, and the limit is {MAX_STRATA}. For many "
                "centres or matched sets, write a frailty: (1 | g)."
            )
        entry, low, high = _times(response)
        ended = np.isfinite(high)
        exit = np.where(ended, (low + high) / 2, low)
        offset = design.offset - across.average(design.offset, weights)
        rows = AtRisk(entry, exit, weights * ended, weights * np.exp(offset))
        strata = [np.flatnonzero(_strata(response) == i) for i in range(count)]
        events = across.total(np.array([rows.events[at].sum() for at in strata]))
        if not events.any():
            raise InputError(
                f"The cox family needs an event, but {response.name!r} is censored in "
                "every row."
            )
        used = weights > 0
        start = np.min(across.gather(entry[used].min(initial=np.inf)))
        end = float(np.max(across.gather(response.values[used].max(initial=0))))
        sizes = (
            np.round(SPLINES * np.cbrt(events))
            .clip(2, MAX_SPLINES)
            .astype(int)
            .tolist()
        )
        check_size(len(exit), 2 * sum(sizes), "strata()")
        risk = rows.risk * relative_risks(rows, strata, linear_columns(design), across)
        rows, expected = rows._replace(risk=risk), RiskSets(rows, across).expected(risk)
        expected = across.total(np.array([expected[at].sum() for at in strata])) + 0.5
        return replace(
            self,
            baselines=tuple(
                Baseline.fitted_to(rows.take(at), size, total, across)
                for at, size, total in zip(strata, sizes, expected, strict=True)
            ),
            follow_up=(float(start), end),
            intervals=not across.every(np.all((low == high) | ~ended)),
        )

    @property
    def state(self) -> dict[str, Any]:
        names = "baselines", "follow_up", "intervals"
        return {name: getattr(self, name) for name in names} if self.baselines else {}

    def with_state(self, state: Mapping[str, Any]) -> Self:
        baselines = tuple(
            Baseline(Clock(*map(tuple, clock)), tuple(knots), tuple(heights))
            for clock, knots, heights in state["baselines"]
        )
        own = {"baselines": baselines, "follow_up": tuple(state["follow_up"])}
        return replace(self, **{**state, **own})

    def for_rows(self, response: Response) -> Self:
        return replace(self, strata=_strata(response))

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(len(each.heights) for each in self.baselines)

    @property
    def parameters(self) -> tuple[Auxiliary, ...]:  # pyright: ignore[reportIncompatibleVariableOverride]
        count = sum(self.sizes) - len(self.sizes)
        return tuple(Auxiliary(f"ratio {i}", "identity") for i in range(count))

    def requirements(self, response: Response) -> Iterator[Requirement]:
        times = response.values
        yield times > 0, "times above 0", times
        if response.bounds is not None:
            start, stop = response.bounds.T
            yield times > start, "each time to come after its start", times
            yield stop == np.inf, "times with no upper bound of truncation", stop

    def observed(self, response: Response) -> np.ndarray:
        return 1.0 * np.isfinite(_times(response)[2])

    def events(self, response: Response, parameter: str | None) -> Events:
        return (np.isfinite(_times(response)[2]),)

    def statistic(self, response: Response) -> Statistic:
        """Each spline's hazard at the event, or its integral over the event's interval,
        and its integral over the time survived. Other strata's are 0."""
        (entry, low, high), strata = _times(response), _strata(response)
        seen, within = low == high, np.isfinite(high) & (low < high)
        ending, waiting = np.zeros((2, sum(self.sizes), len(low)))
        for i, (baseline, span) in enumerate(self._spans()):
            own = strata == i
            waiting[span, own] = baseline.between(entry[own], low[own]).T
            ending[span, own & seen] = baseline.hazards(low[own & seen]).T
            own &= within
            ending[span, own] = baseline.between(low[own], high[own]).T
        ending[:, high == np.inf] = 1  # Their logarithm is taken, and not counted.
        rare = (within,) if self.intervals or within.any() else ()
        return 1.0 * seen, tuple(ending), tuple(waiting), *rare

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        seen, *columns = statistic[:3]
        shares, risk = self._shares(auxiliary), exp(eta)
        ending, waiting = (xp.matmul(xp.hstack(each), shares) for each in columns)
        total = seen * (eta + xp.log(ending)) - risk * waiting
        for within in statistic[3:]:
            total = total + xp.where(within, log_complement(-risk * ending), 0)
        return total

    def log_survival(self, times: Array, eta: Array, auxiliary: Array) -> Array:
        found = np.empty((len(times), *eta.shape))
        for baseline, rows, shares in self._by_stratum(auxiliary):
            found[:, rows] = (baseline.up_to(times) @ shares)[:, None]
        return np.multiply(found, -np.exp(eta), found)

    def mean(self, eta: Array, *ratios: Array) -> Array:
        """Restricted to the follow-up, after which the baseline is not known."""
        (start, end), found = self.follow_up, np.empty(eta.shape)
        for baseline, rows, shares in self._by_stratum(ratios):
            nodes, weights = quadrature(baseline.panels(start, end))
            hazards = baseline.between(np.full(1, start), nodes) @ shares
            risk = -np.exp(eta[rows])
            pairs = zip(weights, hazards, strict=True)
            found[rows] = start + sum(w * np.exp(risk * each) for w, each in pairs)
        return found

    def draw(
        self, random: Generator, response: Response, eta: Array, *ratios: Array
    ) -> Array:
        entry = _times(response)[0].clip(self.follow_up[0] * (response.bounds is None))
        found = np.empty(eta.shape)
        for baseline, rows, shares in self._by_stratum(ratios):
            found[rows] = baseline.draw(random, entry[rows], np.exp(eta[rows]), shares)
        return found

    def constant_names(self, fixed: Sequence[Auxiliary]) -> tuple[str, ...]:
        return ("baseline",)

    def constants(
        self,
        fixed: Sequence[Auxiliary],
        response: Response,
        context: Context,
        coefficients: Sequence[priors.Prior],
    ) -> ModelTerm:
        """The default prior counts as two events under each spline. With one, a share
        whose neighbours can stand in for it has a long tail towards 0."""
        if not context.intercept:
            raise InputError(
                "The baseline hazard's level is the intercept. Remove the `0 +` or "
                "`- 1` from the formula."
            )
        prior: Any = context.pick(priors.Dirichlet(2.0), "baseline")
        alpha = Simplex.of("baseline", prior, sum(self.sizes)).alpha
        strata = [f"{each}, " for each in response.stratum_labels] or [""]
        pairs = zip(strata, self.sizes, strict=True)
        labels = [f"{stratum}{k}" for stratum, size in pairs for k in range(size)]
        variable = Variable("baseline", {"baseline_dim": labels})
        return ModelTerm(
            name="baseline",
            predictors=("mu",),
            priors={"baseline": prior},
            parameters={"shares": Parameter([variable], shown=False)},
            prior=_Shares(self.sizes, alpha),
            hyperparameters=(Hyperparameter(),) * len(fixed),
        )

    def read_constants(
        self, fixed: Sequence[Auxiliary], trace: Mapping[str, Array], eta: Array
    ) -> tuple[Array, Array]:
        return eta, free_of(self.sizes, trace["baseline"])

    def _shares(self, ratios: Array) -> Array:
        return xp.exp(log_shares(self.sizes, ratios))

    def _spans(self) -> Iterator[tuple[Baseline, slice]]:
        """Each stratum's baseline, and where its splines are among all."""
        for baseline, stop in zip(self.baselines, np.cumsum(self.sizes), strict=True):
            yield baseline, slice(stop - len(baseline.heights), stop)

    def _by_stratum(self, ratios: Any) -> Iterator[tuple[Baseline, Array, Array]]:
        """Each baseline that the rows have, with those rows and its shares."""
        shares = self._shares(np.array(ratios))
        for i, (baseline, span) in enumerate(self._spans()):
            if (rows := self.strata == i).any():
                yield baseline, rows, shares[span]


@pytree
class _Shares(TermPrior):
    """Of each stratum's splines."""

    sizes: tuple[int, ...] = static()
    alpha: np.ndarray

    def log_mass(self, priors: Sequence[Prior]) -> float:
        return log_dirichlet_mass(self.alpha, self.sizes)

    def unpack(self, free: Array, local: Array) -> Unpacked:
        logs = log_shares(self.sizes, free)
        return Unpacked((self.alpha * logs).sum(0), {"shares": xp.exp(logs)})


def _times(response: Response) -> tuple[np.ndarray, ...]:
    """Each row's entry, and the times between which its event lies."""
    y, interval = response.values, response.interval
    entry = np.zeros(len(y)) if response.bounds is None else response.bounds[:, 0]
    low, high = (y, y) if interval is None else interval.T
    return entry.clip(0), low.clip(0), high


def _strata(response: Response) -> np.ndarray:
    strata = response.strata
    return np.zeros(len(response.values), int) if strata is None else strata
