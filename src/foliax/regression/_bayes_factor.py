"""The ratio of two models' marginal likelihoods."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from foliax.errors import InputError
from foliax.regression._compare import why_incomparable
from foliax.regression._evidence import (
    CAUTION,
    Evidence,
    Subject,
    estimate,
    subject_of,
    warn_of_defaults,
    with_error,
)
from foliax.regression._fit import Fit


@dataclass(frozen=True)
class BayesFactor:
    """What `foliax.bayes_factor` returns.

    Attributes:
        log: Its natural logarithm, which is above 0 if the data favour the first model.
        error: The Monte Carlo standard error of that.
        evidences: The two models' own.
    """

    log: float
    error: float
    evidences: tuple[Evidence, Evidence]

    @property
    def value(self) -> float:
        """p(y | first) / p(y | second), which multiplies the models' prior odds."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log))

    def __repr__(self) -> str:
        first, second = (each._subject.formula for each in self.evidences)
        shown = f"{self.value:.3g}"
        if abs(self.log) > 700:  # Beyond float64.
            shown = f"10^{self.log / math.log(10):.0f}"
        return (
            f"Bayes factor: {shown} (log {with_error(self.log, self.error)})\n"
            f"  for     {first}\n  against {second}\n{CAUTION}"
        )


def bayes_factor(
    first: Fit | Evidence,
    second: Fit | Evidence,
    *,
    error: float | None = None,
    seed: int | None = None,
    progress: bool = True,
) -> BayesFactor:
    """How many times likelier the data are under the first model than under the second.

    Args:
        first: A fit, or the result of its `evidence`.
        second: Likewise, of the same rows and response.
        error: For each evidence that is still to be found, as in `Fit.evidence`.
        seed: Likewise.
        progress: Likewise.

    Raises:
        InputError: If a prior is flat, or if the models differ in their rows, responses
            or weights, or one gives probabilities where the other gives densities.

    Warns:
        UserWarning: If a prior that the models do not share is a default.
    """
    subjects = list(map(_subject, (first, second)))
    if reason := _difference(*subjects):
        names = " and ".join(repr(each.formula) for each in subjects)
        raise InputError(f"{names} have no Bayes factor: {reason}")
    a, b = (
        estimate(each, error, seed, progress, own) if isinstance(each, Fit) else each
        for each, own in zip((first, second), subjects, strict=True)
    )
    defaults = a._defaults | b._defaults
    apart = [
        name for name in defaults if a._defaults.get(name) != b._defaults.get(name)
    ]
    warn_of_defaults("The Bayes factor", apart)
    return BayesFactor(a.log - b.log, math.hypot(a.error, b.error), (a, b))


def _subject(model: Any) -> Subject:
    if isinstance(model, Evidence):
        return model._subject
    if not isinstance(model, Fit):
        raise InputError(
            "bayes_factor() takes two fits, or the results of their evidence(), not a "
            f"{type(model).__name__}."
        )
    return subject_of(model)


def _difference(first: Subject, second: Subject) -> str | None:
    if first.semiparametric != second.semiparametric:
        return (
            f"the {(first.semiparametric or second.semiparametric)[0]} family takes "
            "its shape from the response, so it has seen the data that it is to "
            "predict. Compare it with another model of that family."
        )
    if reason := why_incomparable(first.rows, second.rows):
        return reason
    if first.measured != second.measured:
        return (
            "the evidence is also that of the columns in me(), and those differ. To "
            "leave out the effect of one, give its coefficient a prior as narrow as "
            "Normal(0, 1e-6)."
        )
    return None
