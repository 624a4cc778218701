"""A trap, and the grids on which the truth of most is found."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tests.regression.quadrature import log_prior, log_prior_of_log, moments, weights

RATIOS = np.arange(-24, 16, 0.08)
"""Logarithms of an sd over sigma."""


class Trap(NamedTuple):
    formula: str
    data: dict
    truth: Callable
    options: dict = {}  # noqa: RUF012


def tabulate(axes, log_likelihood):
    """The truth on a grid. `axes` has each variable's points, or those of its logarithm
    under the key "log name". `log_likelihood` takes the variables themselves."""

    def truth(priors):
        grid, values, log_p = (
            dict(zip(axes, np.ix_(*axes.values()), strict=True)),
            [],
            0,
        )
        for key, points in grid.items():
            name = key.removeprefix("log ")
            density = log_prior if name == key else log_prior_of_log
            spacing = np.gradient(points.ravel()).reshape(points.shape)
            log_p = log_p + density(priors[name], points) + np.log(spacing)
            values.append(points if name == key else np.exp(points))
        mass = weights(log_p + log_likelihood(*values))
        return {key: moments(mass, points) for key, points in grid.items()}

    return truth


def variance_components(
    priors, last, sd, ratios, log_sigma, evidence, means, variances
):
    log_sd = ratios[:, None] + log_sigma
    log_p, found = (
        evidence + log_prior_of_log(priors[sd], log_sd),
        {f"log {sd}": log_sd},
    )
    if "sigma" in priors:
        log_p, found["log sigma"] = (
            log_p + log_prior_of_log(priors["sigma"], log_sigma),
            log_sigma,
        )
    mass = weights(log_p)
    found = {key: moments(mass, values) for key, values in found.items()}
    return found | ({last: moments(mass, means, variances)} if last else {})
