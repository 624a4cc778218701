"""The response's distribution where residuals are correlated in the likelihood.

Given n other rows of its subject, a row's standardised residual is normal, with the
mean m and the sd s of its window. In the t family it has ν + n degrees of freedom, and
the scale s √((ν + q) / (ν + n)), where q = zᵀR⁻¹z in those rows. Leave-one-out needs
just this density (Bürkner, Gabry and Vehtari 2021).
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from foliax.errors import InputError
from foliax.regression.analysis._draws import Draws, in_chunks
from foliax.regression.analysis._linear import LinearPredictors, TermDraws
from foliax.regression.data._levels import match
from foliax.regression.data._limits import check_numbers
from foliax.regression.design import Design
from foliax.regression.families import Distribution, ObservationModel
from foliax.regression.terms._residuals import Residuals

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

type Predictors = Mapping[str, np.ndarray]


def correlated_term(
    design: Design, groups: Collection[str] | None = None
) -> Residuals | None:
    """The term whose correlations the likelihood reads, if it counts."""
    every = (t for t in design.effects if isinstance(t, Residuals) and not t.latent)
    return next((t for t in every if groups is None or t.counts(groups)), None)


def with_residuals_of(base: Design, design: Design) -> Design:
    """The design, with the subjects and times that its residuals have in `base`."""
    new, old = (
        [t for t in d.effects if isinstance(t, Residuals)] for d in (design, base)
    )
    if not (new and old):
        return design
    tables = zip(base.imputed, design.imputed, strict=False)
    imputed = tuple((with_residuals_of(a, b), fit) for (a, _), (b, fit) in tables)
    return replace(design.replacing(new, old[0]), imputed=imputed or design.imputed)


def read_past(
    fit: "Fit", past: Any, kind: str, parameter: str | None, groups: bool, missing: str
) -> Design | None:
    """The design of the `past` that a user gives."""
    if past is None or past is False:
        return None
    design = fit._design(None if past is True else past, response=True, missing=missing)
    if not correlated_term(design):
        raise InputError(
            "past= needs ar(), car1() or unstr() in a gaussian, t or lognormal model. "
            "Latent residuals and fields always go on from the rows fitted."
        )
    if not groups or kind == "link" or parameter not in (None, "mu"):
        raise InputError(
            'past= informs the residuals, so it takes kind="mean" or kind="response", '
            "with no parameter= and with include_group_specific=True."
        )
    fit._recipe.observation.check(design.response, design.rows)
    draws, rows = Draws(fit.trace, 1), np.arange(len(design.rows))
    first, second = (LinearPredictors(design, draws, i, None)(rows) for i in (0, 1))
    if any((first[name] != second[name]).any() for name in first):
        raise InputError(
            "The past has a group or a time whose effect was not fitted, and which it "
            "would inform too. Fit the model again with those rows."
        )
    return design


class Conditioned:
    """Distributions in a design's rows, given the rows of `past` that have weight.

    `term` and `linear` are the design's.
    """

    def __init__(
        self,
        term: Residuals,
        observation: ObservationModel,
        draws: TermDraws,
        linear: Callable[[np.ndarray], Predictors],
        past: Design | None,
    ) -> None:
        self._term, self._observation, self._draws = term, observation, draws
        self._process, self._linear, self._past = term.process(draws), linear, past
        self._wanted, self._rows = term.occasions, np.zeros(0, int)
        self._known, self._other = term.occasions.take(self._rows), term
        if past is not None and (other := correlated_term(past)):
            subject = match(other.subjects, term.subjects)[other.occasions.subject]
            self._rows = np.flatnonzero((past.weights > 0) & (subject >= 0))
            self._known = other.occasions._replace(subject=subject).take(self._rows)
            self._other = other

    def given_others(self, rows: np.ndarray) -> Distribution:
        """Each row's, given its subject's past at all other times."""
        return self._given(rows, seen=False)

    def given_all(self, rows: np.ndarray) -> Distribution:
        """Each row's, given all the past. That fixes the residual at a time it has."""
        return self._given(rows, seen=True)

    def drawn(self) -> Callable[[np.ndarray], Distribution]:
        """As `given_all`, with the residuals of all rows fixed at one joint draw."""
        known, wanted, width = self._known, self._wanted, self._draws.width
        new = wanted.take(self._same < 0)
        every = known.joined(new.take(np.unique(new.keys(), True)[1]))
        check_numbers(len(every.time) * width, f"The residuals of {self._term.name}")
        random, count = self._draws.random("residuals"), len(known.time)
        z = random.standard_normal((len(every.time), width))
        if self._observation.family.student_t:
            squares, nu = self._sums
            z *= np.sqrt(squares / random.chisquare(nu))[every.subject]
        z[:count] = self._z(np.arange(count))
        if len(new.time):
            self._process.fill_in(every, count, z)
        places = every.find(wanted)
        return lambda rows: self._distribution(rows, z[places[rows]], 0.0)

    def _given(self, rows: np.ndarray, *, seen: bool) -> Distribution:
        own = np.flatnonzero(self._same[rows] >= 0)
        (mean, sd), z, nu = self._moments(rows), self._z(self._same[rows[own]]), 1.0
        if self._observation.family.student_t:
            squares, nu = (each[self._wanted.subject[rows]] for each in self._sums)
            squares[own] -= ((z - mean[own]) / sd[own]) ** 2
            nu[own] -= 1
            sd = sd * np.sqrt(squares / nu)
        if seen:
            mean[own], sd[own] = z, 0
        return self._distribution(rows, mean, sd, nu)

    @cached_property
    def _same(self) -> np.ndarray:
        """Each row's position among the known, or −1."""
        if len(self._rows):
            self._other.check_distinct()
        return self._known.find(self._wanted)

    @cached_property
    def _around(self) -> np.ndarray:
        sides = self._known.before, self._known.after
        return np.vstack([side(self._wanted, self._process.memory) for side in sides])

    @cached_property
    def _past_linear(self) -> Callable[[np.ndarray], Predictors]:
        assert self._past is not None
        if self._other is self._term:
            return self._linear
        return LinearPredictors(self._past, self._draws.draws, self._draws.seed, None)

    @cached_property
    def _sums(self) -> tuple[np.ndarray, np.ndarray]:
        """Each subject's ν + q and ν + n, (subject, draw)."""
        known, nu, count = (
            self._known,
            self._draws.values("nu"),
            len(self._term.subjects),
        )
        rows, squares = np.arange(len(known.time)), np.tile(nu, (count, 1))
        index = np.vstack([rows, known.before(known, self._process.memory)])

        def some(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            at = index[:, rows]
            return rows, self._combine(known.times(at), at)[0] ** 2

        for part, found in in_chunks(some, rows, self._draws.width):
            np.add.at(squares, known.subject[part], found)
        return squares, nu + np.bincount(known.subject, None, count)[:, None]

    def _moments(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        index = self._around[:, rows]
        times = np.vstack([self._wanted.time[rows], self._known.times(index)])
        total, own = self._combine(times, index)
        return -total / own, 1 / own

    def _combine(self, times: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, ...]:
        """Σ wⱼ zⱼ over the last rows of windows, which lie at `index`, and w₀."""
        windows, weights = self._process.weights(times)
        used = np.unique(index[index >= 0])
        last = weights[len(times) - len(index) :]
        z = self._z(used) if len(used) else np.zeros((1, self._draws.width))
        total = windows.combine(last, z, used.searchsorted(index))
        return total, weights[0, windows.pattern]

    def _z(self, known: np.ndarray) -> np.ndarray:
        if self._past is None or not len(known):
            return np.zeros((0, self._draws.width))
        rows = self._rows[known]
        y = self._observation.family.origin(self._past.response.values[rows])
        predictors = self._past_linear(rows)
        return (y[:, None] - predictors["mu"]) / self._sigma(predictors)

    def _sigma(self, predictors: Predictors) -> np.ndarray:
        if "sigma" in predictors:
            return np.exp(predictors["sigma"])
        return self._draws.values("sigma")

    def _distribution(
        self, rows: np.ndarray, mean: np.ndarray, sd: Any, nu: Any = 1.0
    ) -> Distribution:
        """Of a standardised residual with that mean, scale and degrees of freedom."""
        names = tuple(each.name for each in self._observation.family.parameters)
        predictors = self._linear(rows)
        sigma, ones = self._sigma(predictors), np.ones(mean.shape)
        with np.errstate(divide="ignore"):
            own = {"sigma": np.log(sigma * sd) * ones, "nu": np.log(nu) * ones}
        own["mu"] = predictors["mu"] + sigma * mean
        return Distribution(replace(self._observation, varying=names), own, {})
