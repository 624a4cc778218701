"""Agreement within Monte Carlo error."""

import numpy as np
from arviz_stats.base import array_stats

MAX_ERRORS = 4.7
"""Standard errors. A thousand right figures exceed this once in four hundred runs."""


def draws_of(fit):
    """Each parameter's (chain, draw) array, under its name in the summary."""
    columns = [
        column
        for variable in fit.trace["posterior"].data_vars.values()
        for column in np.moveaxis(
            variable.values.reshape(*variable.shape[:2], -1), 2, 0
        )
    ]
    return dict(zip(fit.summary(levels=True).index, columns, strict=True))


def moments(draws):
    """The mean and sd, each with its Monte Carlo standard error."""
    return {
        "mean": (draws.mean(), float(array_stats.mcse(draws, method="mean"))),
        "sd": (draws.std(), float(array_stats.mcse(draws, method="sd"))),
    }


def assert_moments(draws, expected, name=""):
    """`expected` maps "mean" and "sd" to a value and its standard error."""
    for kind, (value, error) in moments(draws).items():
        truth, slack = expected[kind]
        errors = abs(value - truth) / np.hypot(error, slack)
        assert errors < MAX_ERRORS, f"{kind} of {name}: {value} against {truth}"


def assert_share_below(draws, cut, share, slack=0.0):
    below = (draws <= cut).astype(float)
    error = np.sqrt(share * (1 - share) / array_stats.ess(below, method="mean"))
    assert abs(below.mean() - share) < MAX_ERRORS * np.hypot(error, slack)


def assert_matches_grid(draws, grid, log_density):
    """Against quadrature: mean, sd, and the share in each 1% tail."""
    mass = np.exp(log_density - log_density.max())
    mass /= mass.sum()
    mean = mass @ grid
    sd = np.sqrt(mass @ (grid - mean) ** 2)
    assert_moments(draws, {"mean": (mean, 0), "sd": (sd, 0)})
    for share in (0.01, 0.99):
        cut = np.interp(share, np.cumsum(mass) - mass / 2, grid)
        assert_share_below(draws, cut, share)


def assert_matches_reference(draws, truth, name):
    """Against posteriordb's mean, sd and quantiles, each with its own error."""
    error = truth["sd"] / truth["ess"] ** 0.5
    kurtosis = np.mean((draws - draws.mean()) ** 4) / draws.var() ** 2
    sd = truth["sd"], error * np.sqrt(kurtosis - 1) / 2
    assert_moments(draws, {"mean": (truth["mean"], error), "sd": sd}, name)
    for key, share in (("q05", 0.05), ("q95", 0.95)):
        assert_share_below(draws, truth[key], share, (0.0475 / truth["ess"]) ** 0.5)
