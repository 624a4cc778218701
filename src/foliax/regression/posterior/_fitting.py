"""Start the Gaussian approximations of all submodels, and fit them in turns."""

from collections.abc import Sequence
from copy import copy

from foliax.regression.families._multivariate import Multivariate
from foliax.regression.model import Regression
from foliax.regression.posterior._approximation import Approximation
from foliax.regression.posterior._expansion import Expander
from foliax.regression.posterior._linearised import Linearised
from foliax.regression.posterior._submodels import (
    Submodel,
)
from foliax.regression.posterior._whitened import Whitened

MAX_ITERATIONS = 60
"""Five or ten are usual. Steps are bounded, so a start far out needs more."""


def start(regression: Regression, submodels: Sequence[Submodel]) -> list[Approximation]:
    """At the model with intercepts alone, or at a nonlinear one's highest peak."""
    expander = Expander(regression)
    kinds = [Linearised if each.composed else Approximation for each in submodels]
    observation = regression.likelihoods[0].observation
    if isinstance(observation.family, Multivariate) and not observation.prior_only:
        kinds[0] = Whitened
    return [kind(expander, e.sampled) for kind, e in zip(kinds, submodels, strict=True)]


def take_turns(every: Sequence[Approximation]) -> bool:
    """Move each once, and say whether all moved by a fraction of an sd."""
    return all([each.iterate() for each in every])  # noqa: C419


def fit(every: Sequence[Approximation], iterations: int = MAX_ITERATIONS) -> None:
    for iteration in range(iterations):
        if take_turns(every) and iteration:
            break


def fork(every: Sequence[Approximation]) -> list[Approximation]:
    """Copies that can move on their own."""
    expander, copies = every[0].expander.fork(), list(map(copy, every))
    for each in copies:
        each.expander, each.blocks = expander, list(map(copy, each.blocks))
        each.hyper = each.hyper.copy()
        each.hyper_precision = each.hyper_precision.copy()
        for block in each.blocks:
            block.frozen = True
    return copies
