"""Sample a nonlinear parameter by its logarithm, if its prior is lognormal.

In a·exp(b·year) the posterior of a and b is a thin ridge, which is curved in a and
straight in log a. The model is the same: the formula reads exp(u) in the place of a,
u has the normal prior, and exp(u) is reported.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from foliax.priors import LogNormal, Normal
from foliax.regression.formula._expression import Expression, mapped
from foliax.regression.model._regression import Likelihood, Predicted, Regression
from foliax.regression.terms._hyperpriors import Independent


def is_constant(data: Likelihood, name: str) -> bool:
    """Whether that predictor is only an intercept."""
    rows, composition = data.rows[name], data.observation.composition
    composed = [data.predictors[k] for k, _ in composition.steps] if composition else []
    others = rows.indexed or rows.dense or rows.offset.any() or name in composed
    return rows.matrix.shape[1] == 1 and bool((rows.matrix == 1).all()) and not others


def in_logs(regression: Regression, parameters: Collection[str]) -> Regression:
    """`regression` has one likelihood, with the pilot's starts."""
    (data,) = regression.likelihoods
    for number, term in regression.terms.items():
        own = term.coefficients
        if not (own and own.intercept and term.name in parameters):
            continue
        lognormal = [type(prior) for prior in own.priors] == [LogNormal]
        if lognormal and regression.across.every(is_constant(data, term.name)):
            regression = _logged(regression, number)
    return regression


def _logged(regression: Regression, number: int) -> Regression:
    (data,), term = regression.likelihoods, regression.terms[number]
    own: Any = term.coefficients
    composition: Any = data.observation.composition
    place, prior = data.predictors.index(term.name), Normal(**own.priors[0].arguments)

    def read(leaf: Expression) -> Expression:
        return ("exp", leaf) if leaf == ("predictor", place) else leaf

    def logs(parts: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
        return *parts[:place], np.log(parts[place]), *parts[place + 1 :]

    steps = tuple((k, mapped(added, read)) for k, added in composition.steps)
    observation = replace(
        data.observation, composition=composition._replace(steps=steps)
    )
    starts = tuple(e._replace(coefficients=logs(e.coefficients)) for e in data.starts)
    exact = replace(own.exact, exact=Independent.of_coefficients([prior]), logged=True)
    term = replace(term, coefficients=own._replace(priors=[prior], exact=exact))
    at = Predicted("identity", float(starts[0].coefficients[place][0]), 1.0)
    return replace(
        regression,
        likelihoods=(replace(data, observation=observation, starts=starts),),
        predictors={**regression.predictors, term.name: at},
        terms={**regression.terms, number: term},
    )
