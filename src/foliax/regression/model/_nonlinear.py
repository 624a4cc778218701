"""Specify a nonlinear model twice: for its pilot fit, and then on the scales found."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from foliax.errors import InputError
from foliax.regression.families import ObservationModel
from foliax.regression.formula._coding import Columns
from foliax.regression.formula._expression import Expression
from foliax.regression.model._in_logs import in_logs
from foliax.regression.model._parameter_scales import Scale, parameter_scales
from foliax.regression.model._pilot import Pilot
from foliax.regression.model._regression import Regression
from foliax.regression.terms import Design, Predictor
from foliax.regression.terms._curve import Curve, nonlinear_parameters

type Specified = tuple[Regression, Any, Any]

UNKNOWN = Scale(0.0, np.e)
"""The scales of the first pass. No user gives the priors that these make, so those that
were given stand out."""


def with_pilot(
    design: Design,
    observation: ObservationModel,
    specify: Callable[[Design, Mapping[str, Scale]], Specified],
) -> Specified:
    """`specify` takes the centre and the spread of each nonlinear parameter."""
    if not (parameters := nonlinear_parameters(design.all_terms)):
        return specify(design, {})
    if observation.family.intercept_as and has_level(design) and not design.terms:
        terms = (Columns("Intercept", slice(0, 1)),)
        ones = np.ones((len(design.rows), 1))
        own = replace(design.population, terms=terms, matrix=ones)
        design = replace(design, population=own)
    curves = (term for term in design.effects if isinstance(term, Curve))
    for curve in curves if observation.family.own_limits else ():
        if not _adds_parameter(curve.expression):
            raise InputError(
                "The baseline hazard's level is the intercept, which a nonlinear "
                f"formula lacks. Write 'level + {curve.name}', and add the formula "
                "'level ~ 1'."
            )
    # The order of the formulas is that of the predictors and of their terms.
    parameters = [name for name in design.others if name in parameters]
    first = specify(design.in_full, dict.fromkeys(parameters, UNKNOWN))[0]
    with np.errstate(all="ignore"):
        pilot = Pilot(first, parameters)
        scales, starts = parameter_scales(pilot), pilot.starts()
    regression, *rest = specify(design, scales)
    likelihoods = (replace(regression.likelihoods[0], starts=starts),)
    regression = replace(regression, likelihoods=likelihoods, given=first.given)
    return in_logs(regression, parameters), *rest  # pyright: ignore[reportReturnType]


def _adds_parameter(expression: Expression) -> bool:
    name, *operands = expression
    return name == "predictor" or (name in "+-" and any(map(_adds_parameter, operands)))


def parameter_outcomes(
    scales: Mapping[str, Scale],
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Fields of their `Context`s."""
    for name, (centre, spread, lognormal) in scales.items():
        at = dict.fromkeys(("start", "location"), (centre, spread))
        yield name, {"link": "identity", "events": (), "lognormal": lognormal, **at}


def has_level(predictor: Predictor) -> bool:
    """Whether an intercept or a nonlinear formula reaches the response's level."""
    curves = (isinstance(term, Curve) for term in predictor.effects)
    return predictor.population.intercept or any(curves)
