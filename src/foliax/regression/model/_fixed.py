"""Coefficients with a `Constant` prior, which default priors count as offsets."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from foliax.priors import Constant, Flat
from foliax.regression.data import AllReduce
from foliax.regression.model._choices import Choices
from foliax.regression.terms import Design, Predictor, prefix_of

type Fixed = Mapping[str, Mapping[int, float]]
"""By predictor, the values of some of the population's columns."""


def find_fixed(design: Design, choices: Choices, intercept_as: str | None) -> Fixed:
    """`intercept_as` is the family's variable in the place of the mean's intercept."""
    if not choices.constants_as_offsets:
        return {name: {} for name in design.predictors}
    found = {}
    for name, predictor in design.predictors.items():
        given = predictor.population.choose(
            [Flat()] * predictor.matrix.shape[1],
            choices.unmarked().under(prefix_of(name)),
            has_intercept=name != "mu" or intercept_as is None,
        )
        every = enumerate(given.values())
        found[name] = {j: p.value for j, p in every if isinstance(p, Constant)}
    return found


def as_offsets(
    design: Design, fixed: Fixed, centred: bool, across: AllReduce
) -> Design:
    """With what they add in each predictor's offset. Where the intercept's prior
    applies with the columns `centred`, these are centred too."""

    def moved[T: Predictor](name: str, predictor: T) -> T:
        if not (own := fixed[name]):
            return predictor
        added = predictor.matrix[:, list(own)] @ np.array([*own.values()], float)
        if centred and predictor.population.intercept and 0 not in own:
            added -= across.average(added, design.weights)
        return replace(predictor, offset=predictor.offset + added)

    others = {name: moved(name, each) for name, each in design.others.items()}
    return replace(moved("mu", design), others=others)
