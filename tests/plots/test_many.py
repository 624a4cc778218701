"""Pictures of many fits."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt

import foliax
from foliax.regression.many import Calibration, Power


def test_levels_are_drawn_in_the_order_of_their_means():
    y = np.random.default_rng(0).normal(size=30) + np.repeat([9, 0, -9], 10)
    data = {"shop": np.repeat(["$a", "b", "c"], 10), "y": y}
    fits = foliax.fit_each("y ~ 1", data, by="shop", seed=0, cores=1, progress=False)
    figure, axes = plt.subplots()
    assert fits.plot("Intercept", ax=axes) is figure
    assert [each.get_text() for each in axes.get_yticklabels()] == ["c", "b", r"\$a"]
    assert axes.get_title() == "2 of 3 intervals exclude 0"
    with pytest.raises(foliax.InputError, match="Did you mean 'sigma'"):
        fits.plot("sigm")


def test_calibration_shows_the_worst_parameters():
    ranks = pd.DataFrame(np.random.default_rng(0).random((100, 20))).add_prefix("b")
    figure = Calibration(ranks.assign(b19=ranks.b19**3), (), 0, 0).plot()
    assert (
        figure.get_suptitle() == "Calibration failed in 100 fits (12 of 20 parameters)"
    )
    assert figure.axes[-1].get_title().startswith("b19")
    assert figure.axes[-1].lines[-1].get_ydata().max() > 0.3


def test_power_is_drawn_against_size():
    index = pd.MultiIndex.from_product(
        [["x > 0"], [10, 20]], names=["hypothesis", "size"]
    )
    table = pd.DataFrame({"power": [0.4, 1.0], "error": 0.02}, index)
    (axes,) = Power(table, 0.975, "subject", (), 0).plot().axes
    assert axes.lines[0].get_xydata().tolist() == [[10, 0.4], [20, 1.0]]
    assert axes.get_xlabel() == "Levels of subject"
