"""Maps from geopandas and libpysal, and the plots of fields."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_allclose

import foliax
from foliax.errors import InputError
from foliax.regression.design import build_design
from tests.regression.analysis.made_up import made_up

NAMES = list("dbfaec")
BOXES = [shapely.box(i % 3, i // 3, i % 3 + 1, i // 3 + 1) for i in range(6)]
SHAPES = geopandas.GeoDataFrame({"area": NAMES}, geometry=BOXES)
QUEEN = {"bd", "bf", "ad", "de", "ab", "be", "bc", "ef", "cf", "ae", "ce"}
ROWS = pd.DataFrame({"area": NAMES * 5, "t": np.arange(30) // 6, "y": np.arange(30.0)})


def edges_of(adjacency):
    (field,) = build_design("y ~ icar(area)", ROWS, adjacency=adjacency).fields
    return {field.levels[i] + field.levels[j] for i, j in field.edges}


def test_shapes_that_touch_are_neighbours():
    indexed = SHAPES.set_index("area")
    for shapes in (SHAPES, indexed, indexed.geometry, pd.concat([SHAPES, SHAPES])):
        assert edges_of(shapes) == edges_of({"area": shapes}) == QUEEN
    with pytest.raises(InputError, match="needs a polygon"):
        edges_of(indexed.centroid)
    with pytest.raises(InputError, match="no label in common"):
        edges_of(SHAPES.rename(columns={"area": "name"}))


def test_libpysals_weights_and_graphs_are_maps():
    from libpysal import graph, weights

    indexed = SHAPES.set_index("area")
    queen = weights.Queen.from_dataframe(indexed, use_index=True)
    queen.transform = "r"
    assert edges_of(queen) == QUEEN
    assert edges_of(graph.Graph.build_contiguity(indexed, rook=False)) == QUEEN
    with pytest.raises(InputError, match="unequal weights"):
        edges_of(graph.Graph.build_kernel(indexed.centroid, bandwidth=3))


def test_each_area_is_painted_with_its_own_mean(tmp_path):
    fit = made_up("y ~ bym2(area) * ar1(t)", ROWS, adjacency=SHAPES)
    fit.save(tmp_path / "fit.nc", rows=False)
    bare = made_up("y ~ bym2(area)", ROWS, adjacency=list(map(tuple, QUEEN)))
    with pytest.raises(InputError, match="shapes="):
        bare.plot("map")
    pair, loaded = "bym2(area):ar1(t)", foliax.load(tmp_path / "fit.nc")
    for axes, draws in [
        (loaded.plot("map").axes[0], fit.trace["posterior"]["bym2(area)"]),
        (
            bare.plot("map", shapes=SHAPES).axes[0],
            bare.trace["posterior"]["bym2(area)"],
        ),
        (fit.plot("map", names=pair).axes[3], fit.trace["posterior"][pair][:, :, 3]),
    ]:
        (areas,), means = axes.collections, draws.mean(("chain", "draw")).to_series()
        corners = [p.vertices.min(0) * 3 / 4000 for p in areas.get_paths()]
        names = [NAMES[round(x) + 3 * round(y)] for x, y in corners]
        assert_allclose(areas.get_array(), means[names])


def test_each_group_has_its_curve():
    fit = made_up("y ~ area + rw1(t, by=area)", ROWS)
    (axes,) = fit.plot("groups").axes
    assert [text.get_text() for text in axes.get_legend().texts] == sorted(NAMES)
    means = fit.trace["posterior"]["rw1(t, by=area)"].mean(("chain", "draw"))
    assert_allclose([line.get_ydata() for line in axes.lines[:6]], means.T)


@pytest.mark.parametrize(
    "grid",
    [
        2000 + np.arange(8) / 4,
        pd.date_range("2024-01-01", periods=8, freq="MS", tz="Europe/Berlin"),
        pd.date_range("2024-10-26 21:00", periods=8, freq="h", tz="Europe/Berlin"),
        pd.Categorical(list("qwertyui"), list("qwertyui"), ordered=True),
    ],
)
def test_a_fan_is_the_prediction_at_the_next_times(grid):
    rows = ROWS[ROWS.area < "c"].assign(x=lambda d: d.y % 7, t=lambda d: grid[d.t])
    fit = made_up("y ~ x + ar1(t, by=area)", rows)
    new = rows.tail(2).sort_values("area").iloc[[0, 0, 0, 1, 1, 1]]
    new = new.assign(t=grid[[5, 6, 7] * 2])
    medians = fit.predict(new, "response", seed=0).median(("chain", "draw"))
    for figure in (fit.plot("forecast", steps=3), fit.plot("forecast", data=new)):
        seen, line = figure.axes[1].lines
        assert_allclose(seen.get_ydata(), rows.y[rows.area == "b"])
        assert_allclose(line.get_xydata().T, [[5, 6, 7], medians[3:]])
