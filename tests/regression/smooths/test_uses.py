"""Smooths and processes in predictions, plots, saved fits and other models."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import foliax
from foliax.regression.terms import _process
from tests.regression.analysis.made_up import made_up
from tests.regression.smooths.test_bases import table
from tests.shared import SLOW


@pytest.fixture(scope="module")
def wavy():
    data = table(45)
    return data.assign(y=np.sin(9 * data.x) + data.y / 5)


@pytest.fixture
def few_knots(monkeypatch):
    monkeypatch.setattr(_process, "MIN_KNOTS", 6)
    monkeypatch.setattr(_process, "KNOTS_A_COLUMN", {np.inf: 0})


@pytest.mark.usefixtures("few_knots")
def test_a_refitted_process_is_saved_goes_on_and_is_one_function(wavy, tmp_path):
    model = foliax.Model("y ~ gp(x)", wavy)
    fit = model.fit(seed=0, progress=False)
    assert fit.trace["posterior"].sizes["gp(x)_dim"] > 6
    fit.save(tmp_path / "fit.nc")
    loaded, x = foliax.load(tmp_path / "fit.nc"), np.linspace(0.9, 1.3, 400)
    draws = loaded.predict({"x": x}, draws=40, seed=1).values
    assert abs(np.diff(draws, 2)).max() < 1e-2
    some = fit.predict({"x": x[::57]}, draws=40, seed=1).values
    assert_allclose(some, draws[..., ::57], atol=1e-6)
    assert loaded.extend(10, progress=False).converged


@pytest.mark.usefixtures("few_knots")
def test_one_of_several_responses_is_refitted(wavy):
    gappy = wavy.assign(w=wavy.w.where(np.arange(len(wavy)) > 0))
    fit = foliax.fit(["w ~ z", "y ~ gp(x)"], gappy, seed=0, progress=False)
    assert any("rows lack 'w'" in note for note in fit.notes)
    assert fit.trace["posterior"].sizes["y_gp(x)_dim"] > 6
    assert np.std(fit["y"].predict_summary()["mean"] - np.sin(9 * wavy.x)) < 0.15


@SLOW
@pytest.mark.usefixtures("few_knots")
def test_a_refitted_process_goes_on_from_its_checkpoint(wavy, tmp_path):
    options = {
        "seed": 0,
        "progress": False,
        "checkpoint": tmp_path / "run",
        "draws": 50,
    }
    with pytest.warns(foliax.ConvergenceWarning):
        first, second = (
            foliax.fit("y ~ gp(x)", wavy, chains=4, **options) for _ in "ab"
        )
    assert first.trace["posterior"].sizes["gp(x)_dim"] > 6
    assert first.trace["posterior"]["gp(x)"].equals(second.trace["posterior"]["gp(x)"])


def test_an_exact_process_has_a_slope_and_a_prior(wavy):
    data = wavy.assign(x=wavy.x.round(1))
    model = foliax.Model("y ~ gp(x)", data)
    fit = model.fit(seed=0, progress=False)
    ends = [fit.predict({"x": data.x + h}, seed=0).mean("row") for h in (-1e-3, 1e-3)]
    right, found = (ends[1] - ends[0]) / 2e-3, fit.slopes("x", seed=0).iloc[0]
    assert found["mean"] == pytest.approx(
        float(right.mean()), abs=0.1 * float(right.std())
    )
    assert found["sd"] == pytest.approx(float(right.std()), rel=0.1)
    assert model.sample_prior(seed=0, progress=False).converged


def test_a_process_by_a_factor_has_a_curve_for_each_level_at_new_places():
    data, name = table(24), "gp(x, kernel='matern32', by=f)"
    fit = made_up(f"y ~ 0 + {name}", data, (4, 500), {f"{name}_sigma": [0.1, 1, 3]})
    near = fit.predict(data.assign(x=data.x + 1e-7), seed=0)
    assert_allclose(near, fit.predict(data), atol=0.01)
    far = fit.predict({"x": [50.0] * 3, "f": list("cab")}, seed=0)
    assert_allclose(far.std(("chain", "draw")), [3, 0.1, 1], rtol=0.1)


@pytest.mark.parametrize("right", ["s(x, by=f)", "s(x, f, bs='fs')"])
def test_the_default_plot_has_a_curve_for_each_level(right):
    fit = made_up(f"y ~ {right}", table())
    figure = fit.plot("conditional", points=7)
    right = fit.conditional_effects(["x", "f"], points=7)["mean"].unstack()
    assert_allclose([line.get_ydata() for line in figure.axes[0].lines], right.T)
    plt.close(figure)


def test_a_surface_shows_the_prediction_with_x_along_the_bottom():
    data = table().assign(z=lambda d: 10 * d.z)
    fixed = {"te(x, z)": 0, "x": 1, "z": 0, "x:z": 0, "Intercept": 0}
    figure = made_up("y ~ te(x, z)", data, fixed=fixed).plot("surface", points=9)
    (bands,) = figure.axes[0].collections
    for low, high, path in zip(
        bands.levels, bands.levels[1:], bands.get_paths(), strict=False
    ):
        assert np.all(
            abs(path.vertices[:, 0] - (low + high) / 2) < (high - low) * 0.501
        )
    assert figure.axes[0].get_ylim()[1] == pytest.approx(data.z.max())
    plt.close(figure)
    with pytest.raises(foliax.InputError, match="no smooth of two columns"):
        made_up("y ~ s(x) + z", data).plot("surface")
