"""Slopes in time and forecasts, beside correlated residuals."""

import numpy as np
import pandas as pd
import pytest

from tests.regression.analysis.made_up import made_up

DATA = pd.DataFrame({"g": np.repeat(range(4), 6), "t": np.tile(range(6), 4)})


@pytest.mark.parametrize("kind", ["ar", "car1", "unstr"])
def test_a_slope_in_time_holds_latent_residuals_fixed(kind):
    fit = made_up(
        f"y ~ t + {kind}(t, gr=g)",
        DATA.assign(y=np.arange(24) % 5),
        fixed={"t": 0.25, "car1(t, gr=g)_range": 2},
        family="poisson",
    )
    for groups in (True, False):
        found = fit.slopes("t", kind="link", include_group_specific=groups)
        np.testing.assert_allclose(found[["mean", "sd"]], [[0.25, 0]], atol=1e-6)


def test_a_forecast_goes_on_from_the_last_residual():
    values = {"Intercept": 0, "rw1(t)": 0, "rw1(t)_sigma": 1e-3, "sigma": 1}
    fit = made_up(
        "y ~ rw1(t) + ar(t)",
        {"t": range(6), "y": [0.1, 1.2, 2.3, 3.1, 4.2, 5.0]},
        fixed=values | {"ar(t)_rho": 0.99},
    )
    median = fit.plot("forecast", steps=2).axes[0].lines[-1].get_ydata()
    np.testing.assert_allclose(median, 5 * 0.99 ** np.array([1, 2]), atol=0.1)
