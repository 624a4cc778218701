import numpy as np
import pytest
from scipy import stats

from foliax import flows, plots
from foliax.errors import InputError


def test_a_density_on_a_line_is_the_flows():
    figure = plots.density(flows.Flow([flows.ActNorm(1)]), np.zeros(5))
    x, y = figure.axes[0].lines[0].get_data()
    np.testing.assert_allclose(y, stats.norm.pdf(x), rtol=1e-4)


def test_a_density_on_a_plane_has_its_axes_the_right_way_round():
    flow = flows.Flow([flows.Dense(2, matrix=np.diag([1, 10]))], columns=["a", "$^{$"])
    figure = plots.density(flow, np.zeros((5, 2)), resolution=21)
    figure.canvas.draw()  # a name is text, even when it looks like bad mathematics
    mesh = figure.axes[0].collections[0]
    corners = np.array(mesh.get_coordinates())
    x, y = np.moveaxis((corners[1:, 1:] + corners[:-1, :-1]) / 2, -1, 0)
    expected = stats.norm.pdf(x) * stats.norm.pdf(y, scale=0.1)
    np.testing.assert_allclose(mesh.get_array(), expected, rtol=1e-3)


def test_more_columns_are_drawn_in_pairs():
    flow = flows.Flow([flows.ActNorm(3)], columns=["a", "b", "c"])
    figure = plots.density(flow, np.zeros((5, 3)), columns=["c", "a"])
    labels = [(axes.get_xlabel(), axes.get_ylabel()) for axes in figure.axes]
    assert labels == [("", ""), ("c", "a"), ("a", "")]


def test_a_grid_holds_the_images_in_reading_order():
    images = np.arange(5)[:, None, None, None] * np.ones((2, 2, 1))
    sheet = plots.sample_grid(images).axes[0].images[0].get_array()
    np.testing.assert_allclose(sheet[1::4, 1::4], [[0, 0.25, 0.5], [0.75, 1, 1]])
    with pytest.raises(InputError, match="1 or 3 channels"):
        plots.sample_grid(np.ones((5, 2, 2, 2)))
