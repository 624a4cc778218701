"""A family's parameters that are one number for all rows, as a term with no effects."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from foliax._arrays import Array
from foliax.errors import InputError
from foliax.inference import Variable
from foliax.priors import Prior
from foliax.priors._mass import log_mass
from foliax.regression.blocks import pytree
from foliax.regression.terms._context import Context
from foliax.regression.terms._hyperpriors import Scalars
from foliax.regression.terms._term import (
    Check,
    Draws,
    Hyperparameter,
    ModelTerm,
    Parameter,
    TermPrior,
    Unpacked,
)


class Auxiliary(NamedTuple):
    """A parameter of a family, other than the mean."""

    name: str
    link: str = "log"
    plateau: Literal["low", "high", "both", "none"] = "high"
    """The side on which the likelihood can level off."""


def constants(
    given: Sequence[tuple[Auxiliary, Prior, float]], context: Context
) -> ModelTerm:
    """Each comes with its default prior, and its start on the scale of its link."""
    parameters = [parameter for parameter, _, _ in given]
    priors = {p.name: pick_for(p.name, default, context) for p, default, _ in given}
    return ModelTerm(
        name="constants",
        predictors=("mu",),
        priors=priors,
        parameters={"values": Parameter(list(map(Variable, priors)))},
        prior=Constants(Scalars.of(priors.values(), (p.link for p in parameters))),
        hyperparameters=tuple(
            Hyperparameter(x, True, p.plateau).under(priors[p.name], p.link)
            for p, _, x in given
        ),
        checks=partial(_checks, parameters),
    )


def pick_for(name: str, default: Prior, context: Context, *wider: str) -> Prior:
    prior = context.pick(default, name, *wider)
    if prior.positive and default.bounds[0] < 0:
        raise InputError(f"{name!r} can be negative, so it cannot take {prior}.")
    return prior


@pytree
class Constants(TermPrior):
    scalars: Scalars

    def log_mass(self, priors: Sequence[Prior]) -> float:
        return sum(map(log_mass, priors, self.scalars.links))

    def unpack(self, free: Array, local: Array) -> Unpacked:
        log_prior, values = self.scalars.unpack(free)
        return Unpacked(log_prior, {"values": values})


def _checks(
    parameters: Sequence[Auxiliary], draws: Draws, held: Collection[str]
) -> Iterator[Check]:
    def ones(predictor: Any) -> np.ndarray:
        return np.ones((len(predictor.offset), 1))

    for name, link, _ in parameters:
        values = draws.values(name)
        unit = 1.0 if link != "identity" else values.std() or 1.0
        yield Check(name, values, link, (name, unit), ones)
