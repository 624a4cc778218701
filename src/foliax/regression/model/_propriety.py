"""Refuse a model whose posterior is improper."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from foliax.errors import InputError, listed
from foliax.priors import Cauchy, Flat, HalfCauchy, HalfStudentT, Prior, StudentT
from foliax.regression.blocks import Indexed
from foliax.regression.data._chunks import triangle
from foliax.regression.model._regression import Regression
from foliax.regression.terms._collinearity import spans_last, study

HEAVY = Flat | Cauchy | StudentT | HalfCauchy | HalfStudentT


def check_proper(regression: Regression, y: np.ndarray) -> None:
    """Its rows must not be merged yet, and `y` is their response."""
    evidence = _Evidence(regression, y)
    evidence.check_known()
    own = evidence.coefficients
    flat = np.array([prior.flat for prior in own.priors], bool)
    free = evidence.rows.matrix[:, flat]
    if flat.any():
        free -= own.means[flat] * (own.centred or flat[0])
        evidence.check_coefficients(free, flat)
    for loading in evidence.by_level:
        evidence.check_levels(free, loading)
    evidence.check_constants(int(flat.sum()))
    observation = evidence.observation
    dispersed = observation.family.continuous and observation.family.parameters
    if dispersed and not any(observation.censored):
        name, given = observation.family.parameters[0].name, evidence.constants
        reaches_zero = name in given and given[name].bounds[0] <= 0
        scale = name in ("sigma", "b")
        reaches_zero &= regression.across.every(np.isfinite(evidence.ideal).all())
        if reaches_zero and (scale or isinstance(given[name].base, HEAVY)):
            evidence.check_scatter(name)


class _Evidence:
    """What the rows say of the mean's predictor."""

    def __init__(self, regression: Regression, y: np.ndarray) -> None:
        (data,), self.terms = regression.likelihoods, regression.terms
        if not (informs := data.observation.family.informs(y)).all():
            data, y = data.take(np.flatnonzero(informs)), y[informs]
        self.observation, self.rows = data.observation, data.mean
        self.weight = data.weight
        self.across, self.y, family = regression.across, y, data.observation.family
        self.coefficients = self.terms[0].coefficients
        number = data.constants
        self.constants = {} if number is None else self.terms[number].priors
        self.ideal = -self.rows.offset
        """What the terms would add up to in an exact fit of a continuous response."""
        if family.continuous and not family.residual:
            self.ideal = self.ideal + family.exact_fit(y)
        numbers = [each.key[0] for each in self.rows.indexed]
        self.by_level = [
            each
            for each in self.rows.indexed
            if each.key[1] == 0
            and numbers.count(each.key[0]) == len(self.terms[each.key[0]].effects)
        ]
        """The loadings of the terms that give each row one level."""

    @cached_property
    def side(self) -> np.ndarray:
        """+1 where a row's likelihood always rises with η, −1 if it falls, else 0."""
        if not self.observation.family.discrete:
            return np.zeros(len(self.y))
        ceiling = np.inf if self.observation.link == "log" else 1
        return (self.y == ceiling).astype(float) - (self.y == 0)

    def check_known(self) -> None:
        """Refuse a flat prior where there is no telling what it does."""
        levels = (each.key[0] for each in self.by_level)
        effects = {number: self.terms[number].effects[0] for number in levels}
        simple = [k for k, each in effects.items() if each.alike and not each.penalty]
        checked = self.observation.plain and self.observation.family.concave
        names = [
            name
            for number, term in self.terms.items()
            for name in _flat(term.priors)
            if self.across.shared
            or not checked
            or (term.effects and term.hyperparameters and number not in simple)
        ]
        if names:
            raise InputError(
                f"A flat prior on {listed(names)} may leave this model's posterior "
                "improper"
                + ", which cannot be checked across processes" * self.across.shared
                + ". Use a proper prior, such as the default."
            )

    def check_coefficients(self, free: np.ndarray, flat: np.ndarray) -> None:
        names = np.compress(flat, self.coefficients.names)
        factor = triangle(free, self.ideal, self.weight)
        if (loose := study(factor[:, :-1]).dependent).any():
            raise _improper(names[loose], "the data cannot tell their columns apart")
        if self.side.any():
            positive = np.array(
                [p.bounds[0] > -np.inf for p in self.coefficients.priors]
            )[flat]
            if (loose := _separating(free, self.side, positive)).any():
                cause = "they predict some responses perfectly, however large they grow"
                raise _improper(names[loose], cause)

    def check_levels(self, free: np.ndarray, loading: Indexed) -> None:
        """As an sd grows, each level that bounds its effect on both sides divides the
        likelihood by it, and each flat coefficient that replaces a level undoes one."""
        term, index = self.terms[loading.key[0]], loading.index
        if names := _flat(term.priors):
            bounding = np.intersect1d(index[self.side >= 0], index[self.side <= 0])
            standing_in = np.sum(~self._within(free, loading).any(axis=0))
            if len(bounding) - standing_in <= 1:
                raise _improper(names, f"too few levels of {term.name!r} bound it")

    def check_constants(self, flat: int) -> None:
        for name in _flat(self.constants):
            effects = (each for term in self.terms.values() for each in term.effects)
            saturated = any(e.penalty or e.levels >= len(self.y) for e in effects)
            saturated |= self.coefficients.rank == len(self.y) or bool(self.rows.dense)
            counts = self.observation.family.discrete
            if name == "nu" or counts or (saturated and name != "sigma"):
                raise _improper([name], "the likelihood levels off as it grows")
            if self.weight.sum() - flat <= 1:
                raise _improper([name], "there are too few rows")

    def check_scatter(self, name: str) -> None:
        """A continuous likelihood has no bound where spare rows are fitted exactly."""
        across, weight = self.across, self.weight
        matrix, means = self.rows.matrix, self.coefficients.means
        if shrunk := [each.values for each in self.rows.dense if each.key[0] == 0]:
            matrix, means = np.hstack([matrix - means, *shrunk]), 0.0
        total = across.total(weight.sum())
        end = (
            f", so {name} has no proper posterior. Is the response, or a column made "
            "from it, among the predictors?"
        )
        if total > across.total(len(self.y)):
            end += " Weights count as so many equal rows; for means, use se()."
        factor = triangle(matrix, self.ideal, weight, means=means, across=across)
        rank = study(factor[:, :-1]).rank  # Without the columns that are fixed.
        if total >= rank + 1 and spans_last(factor, rank):
            raise InputError(
                f"The response is constant, or the predictors give it exactly{end}"
            )
        for loading in self.by_level:
            within = (self._within(each, loading) for each in (matrix, self.ideal))
            inside = triangle(*within, weight=weight, across=across)
            own, levels = study(inside[:, :-1]).rank, len(across.unique(loading.index))
            if total >= own + levels + 1 and spans_last(inside, own):
                raise InputError(
                    "The response is constant within each level of "
                    f"{self.terms[loading.key[0]].name!r}, or the predictors give it "
                    f"exactly there{end}"
                )
        if self.observation.family.student_t and rank:
            values, which = np.unique(self.ideal, return_inverse=True)
            # What over a third of all rows hold is among some process's two commonest.
            values = across.unique(values[np.argsort(np.bincount(which, weight))[-2:]])
            tied = across.total(np.array([weight @ (self.ideal == v) for v in values]))
            if tied.max() - rank > max((total - tied.max()) / 2, 1):
                raise InputError(
                    f"{tied.max() / total:.0%} of the responses equal "
                    f"{values[tied.argmax()] + 0:.15g}. The t family would fit those "
                    "exactly, so sigma has no proper posterior."
                )

    def _within(self, values: np.ndarray, loading: Indexed) -> np.ndarray:
        """Each row less one row of its own level."""
        levels = self.terms[loading.key[0]].effects[0].levels
        examples = self.across.examples(values, loading.index, levels)
        return values - examples[loading.index]


def _flat(chosen: Mapping[str, Prior]) -> list[str]:
    return [name for name, prior in chosen.items() if prior.flat]


def _separating(
    matrix: np.ndarray, side: np.ndarray, positive: np.ndarray
) -> np.ndarray:
    """The columns of a direction along which no row's likelihood ever falls.

    `side` is +1 for rows whose likelihood rises for ever with the predictor, −1 where
    it falls, and 0 where it has a peak. A linear program looks for the direction in a
    few rows, and the rows that contradict it are added until none does.
    """
    from scipy.optimize import linprog  # Slow to import, and seldom needed.

    matrix = matrix / np.abs(matrix).max(axis=0)
    signed = np.vstack([matrix[side >= 0], -matrix[side <= 0]])
    bounds = [(0 if each else -1, 1) for each in positive]
    gain, active = signed.sum(axis=0), np.zeros(len(signed), bool)
    while True:
        limits = np.zeros(active.sum())
        direction = linprog(-gain, -signed[active], limits, bounds=bounds).x
        margins = signed @ direction
        worst = np.argsort(np.where(active, 0, margins))[: 100 + 10 * len(bounds)]
        worst = worst[(margins[worst] < -1e-9) & ~active[worst]]
        if not len(worst):
            return (np.abs(direction) > 1e-6) & (margins.max() > 1e-6)
        active[worst] = True


def _improper(names: Iterable[str], cause: str) -> InputError:
    return InputError(
        f"A flat prior on {listed(names)} leaves the posterior improper: {cause}. "
        "Use a proper prior, such as the default."
    )
