"""A table's plot puts each estimate beside its own labels."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose

from foliax.errors import InputError
from foliax.plots import plot_table
from foliax.plots._intervals import interval_texts
from tests.regression.analysis.made_up import counts, made_up


def estimates(**levels):
    index = pd.MultiIndex.from_product(list(levels.values()), names=list(levels))
    mean = np.random.default_rng(0).uniform(2, 3, len(index))
    columns = {"mean": mean, "sd": 1.0, "5%": mean - 1, "95%": mean + 2}
    return pd.DataFrame(columns, index if index.nlevels > 1 else index.unique(0))


def texts(artists):
    return [each.get_text() for each in artists]


def test_states_are_ranked_and_named_with_their_raw_values():
    table = estimates(state=[f"${i}_<$" for i in range(51)])
    raw = (table["mean"] + 7).iloc[:0:-1]
    figure = plot_table(table, observed=raw, reference=2.5)
    figure.draw_without_rendering()  # Labels are no mathematics.
    (axes,), ranked = figure.axes, table.sort_values("mean")
    labels = axes.get_yticklabels()
    assert [text.replace("\\", "") for text in texts(labels)] == list(ranked.index)
    tops = [each.get_window_extent().intervaly for each in labels]
    assert (np.diff(np.ravel(tops)) > 0).all()
    means, seen, line = axes.lines
    assert_allclose(means.get_data(), [ranked["mean"], axes.get_yticks()])
    assert_allclose(seen.get_xdata(), raw.reindex(ranked.index))
    ends = np.array(axes.collections[0].get_segments())[..., 0]
    assert_allclose(ends, ranked[["5%", "95%"]])
    assert line.get_xdata()[0] == 2.5
    assert "90% intervals" in figure.get_suptitle()


@pytest.mark.parametrize("visits", [["one", "two", "three"], [1, 2, 8]])
def test_arms_keep_their_colours_when_rows_are_lacking(visits):
    table = estimates(site=["n", "s"], arm=["b", "a"], visit=visits)
    table = table.drop([("s", "b", visit) for visit in visits])
    table = table.drop(("n", "b", visits[1]))
    figure = plot_table(table, ["visit", "arm"])
    north, south = figure.axes
    assert (north.get_title(), south.get_title()) == ("site = n", "site = s")
    assert texts(figure.legends[0].texts) == ["b", "a"]
    assert south.lines[0].get_color() == north.lines[1].get_color()
    assert texts(north.get_xticklabels()) == list(map(str, visits))
    assert_allclose(north.lines[1].get_ydata(), table["mean"]["n"]["a"])
    x, y = north.lines[0].get_xydata()[[0, -1]].T
    assert_allclose(x, north.get_xticks()[[0, 2]], atol=0.2)
    assert_allclose(y, table["mean"]["n"]["b"])


def test_several_tables_are_matched_by_their_labels():
    first, second = estimates(term=list("xyz")), estimates(term=list("zw"))
    figure, axes = plt.subplots()
    assert plot_table({"_one": first, "two": second}, ax=axes) is figure
    assert texts(axes.get_legend().texts) == ["_one", "two"]
    labels = texts(axes.get_yticklabels())
    assert labels[::-1] == list("xyzw")
    for line, table in zip(axes.lines, (first, second), strict=True):
        assert_allclose(line.get_xdata(), table["mean"].reindex(labels))


def test_the_tables_of_a_fit():
    fit = counts()
    table = fit.average(by=["kind", "g"])
    (axes,) = plot_table(table).axes
    assert axes.get_xlabel() == "g"
    assert_allclose(axes.lines[2].get_ydata(), table["mean"]["c"])
    assert "Warning" in plot_table(fit.summary()).axes[0].texts[-1].get_text()

    table = fit.means("kind", ratio=True)
    (axes,) = plot_table(table).axes
    assert (axes.get_xscale(), axes.lines[1].get_xdata()[0]) == ("log", 1)
    assert_allclose(axes.lines[0].get_xdata()[::-1], table["median"])
    assert axes.get_xlabel() == table.attrs["label"]

    table = fit.group_coefficients("g")
    first, slopes = plot_table(table).axes
    assert slopes.get_title() == "term = x" and slopes.get_xlim() != first.get_xlim()
    labels = texts(slopes.get_yticklabels())
    assert_allclose(slopes.lines[0].get_xdata(), table["mean"]["x"][labels])


def test_ordered_classes_go_from_dark_to_light():
    table = made_up("grade ~ kind", family="cumulative").means("kind")
    (axes,) = plot_table(table).axes
    lightness = [np.dot(line.get_color()[:3], [0.2, 0.7, 0.1]) for line in axes.lines]
    assert (np.diff(lightness) > 0.2).all()
    assert_allclose(axes.lines[2].get_ydata(), table["mean"][:, "high"])


def test_a_median_survival_beyond_the_horizon_runs_past_the_others():
    numbers = {"50%": [2.0, 5], "2.5%": [1.0, 4], "97.5%": [3, np.inf]}
    (axes,) = plot_table(pd.DataFrame(numbers, ["a", "b"])).axes
    assert axes.collections[0].get_segments()[0][1, 0] > 5
    assert "5.0 [4.0, inf]" in texts(axes.texts)


TABLE = estimates(g=["a", "b"])


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE["mean"], {}, "takes a DataFrame"),
        (TABLE[["mean", "sd"]], {}, "needs the column"),
        (TABLE[:0], {}, "no rows"),
        (pd.concat([TABLE, TABLE]), {}, "several rows for 'a'"),
        ({"a": TABLE, "b": TABLE.rename(columns={"5%": "2%"})}, {}, "differ in prob"),
        ({"a": TABLE, "b": estimates(h=[1])}, {}, "same names"),
        (TABLE, {"names": "h"}, "Unknown level"),
        (TABLE, {"observed": pd.Series([1, 2])}, "no label in common"),
        (TABLE - 2, {"log": True}, "positive numbers"),
        (estimates(a=range(60), b=range(60)), {}, "only 50 colours"),
    ],
)
def test_bad_tables(table, options, message):
    with pytest.raises(InputError, match=message):
        plot_table(table, **options)


def test_numbers_keep_the_digits_that_matter():
    rows = np.array([[-0.03, -0.05, -0.004], [12.34, 2.2, 22.0], [30, 10, 50]])
    assert interval_texts(rows, alike=True)[:2] == [
        "−0.03 [−0.05, 0.00]",
        "12.3 [2.2, 22.0]",
    ]
    rows = np.array([[0.059, 0.0004, 2.411], [1.0021, 1.0012, 1.0031]])
    assert interval_texts(rows, ratios=True) == [
        "0.06 [0.0004, 2.41]",
        "1.0021 [1.0012, 1.0031]",
    ]


@pytest.mark.parametrize(
    ("formula", "family", "kind", "expected"),
    [
        ("p(y, 30) ~ x", "binomial", "mean", "Probability of y"),
        ("p(y, 30) ~ x", "binomial", "response", "New y"),
        ("grade ~ x", "cumulative", "link", "Linear predictor of grade"),
    ],
)
def test_a_curves_axis_names_the_response(formula, family, kind, expected):
    (axes,) = made_up(formula, family=family).plot("conditional", kind=kind).axes
    assert axes.get_ylabel() == expected


def test_the_kind_of_plot_may_be_a_keyword():
    figure = made_up("y ~ x").plot(kind="conditional", names="x")
    assert figure.get_suptitle().startswith("Conditional")
