"""Each plot draws the numbers that it claims to, and users' text stays text."""

import base64
import re
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose

from foliax import plots
from foliax.errors import InputError
from tests.regression.analysis.made_up import counts, made_up, table

ODD = ["<script>alert(1)</script>", "=1+1", "$^{$", "東京\x07"]


def ticks(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


@pytest.fixture(scope="module")
def odd():
    data = table().assign(g=np.resize(ODD, 60)).rename(columns={"x": "<b>$_$"})
    return made_up("z ~ `<b>$_$` + g", data, shape=(2, 50))


def test_coefficients_stand_beside_their_names():
    fit = counts()
    (axes,) = fit.plot(prob=0.95).axes
    summary = fit.summary().loc[ticks(axes.yaxis)]
    assert list(summary.index[:3]) == ["scale(x)", "kind[b]", "kind[c]"]
    assert len(summary) == 7
    drawn = {(*line.get_xdata(), line.get_ydata()[0]) for line in axes.lines}
    for place, (_, row) in zip(axes.get_yticks(), summary.iterrows(), strict=True):
        expected = row["2.5%"], row["97.5%"], place
        assert any(np.allclose(line, expected) for line in drawn)


def test_traces_are_the_chains_of_the_chosen_parameters():
    fit = counts()
    first, second = fit.plot("trace", names=["kind[c]", "1|g[q]"]).axes
    assert (first.get_title(), second.get_title()) == ("kind[c]", "1|g[q]")
    draws = fit.trace["posterior"]["1|g"].sel(g__factor_dim="q")
    assert_allclose([line.get_ydata() for line in second.lines], draws)


def test_only_a_chain_that_is_apart_leaves_the_band_of_ranks():
    fit = made_up("z ~ x", shape=(32, 100))
    fit.trace["posterior"]["x"].values[5] += 0.1

    def outside(axes):
        bound = axes.patches[0].get_height() / 2
        return [i for i, c in enumerate(axes.lines) if abs(c.get_ydata()).max() > bound]

    assert list(map(outside, fit.plot("rank").axes)) == [[], [5], []]


def test_groups_are_ranked_and_times_in_order():
    fit = counts()
    _, slopes = fit.plot("groups", names="g").axes
    means = fit.trace["posterior"]["x|g"].mean(["chain", "draw"]).to_series()
    assert ticks(slopes.yaxis) == list(means.sort_values().index)
    assert_allclose(slopes.lines[0].get_xdata(), means.sort_values())
    fit = made_up("z ~ rw2(time)", fixed={"rw2(time)": 0, "rw2(time)_slope": 2})
    (axes,) = fit.plot("groups").axes
    assert_allclose(axes.lines[0].get_ydata(), 2 * np.arange(-5, 6))
    assert ticks(axes.xaxis)[0] == "2000"


def test_thousands_of_levels_are_a_few_artists():
    data = pd.DataFrame({"y": np.sin(np.arange(6000)), "g": np.arange(6000) // 2})
    fit = made_up("y ~ (1 | g)", data, shape=(2, 10))
    (axes,) = fit.plot("groups").axes
    assert len(axes.lines) + len(axes.collections) == 3
    assert "3,000 levels" in axes.get_ylabel()
    assert "40 of 3,000" in fit.plot(names="1|g").get_suptitle()


def test_conditional_effects_by_colour_and_panel():
    fit = counts()
    figure = fit.plot("conditional", names=["x", "kind", "g"], points=5)
    effects = fit.conditional_effects(["x", "kind", "g"], points=5)["mean"]
    assert [axes.get_title() for axes in figure.axes] == [f"g = {g}" for g in "pqrst"]
    assert [text.get_text() for text in figure.legends[0].texts] == list("abc")
    expected = effects.xs(("c", "q"), level=["kind", "g"])
    assert_allclose(figure.axes[1].lines[2].get_data(), [expected.index, expected])


def test_a_check_of_labels_counts_rows_by_their_weights():
    data = table().assign(w=lambda d: 1 + 4 * (d.grade == "mid"))
    fit = made_up("grade ~ x", data, family="cumulative", weights="w")
    (axes,) = fit.plot("predictive").axes
    assert ticks(axes.xaxis) == ["low", "mid", "high"]
    assert axes.collections[-1].get_offsets()[:, 1].tolist() == [20, 100, 20]
    (axes,) = fit.plot("conditional").axes
    assert_allclose(sum(line.get_ydata() for line in axes.lines), 1)


def test_a_check_of_ones_shows_a_wrong_model_to_be_wrong():
    data = table(400).assign(y=lambda d: d.x < 1)
    fit = made_up("y ~ x", data, family="bernoulli", fixed={"Intercept": -1, "x": 1})
    simulated, observed = fit.plot("predictive").axes[0].lines
    assert_allclose(*simulated.get_data(), atol=0.02)
    assert observed.get_ydata()[[0, -1]].tolist() == pytest.approx([1, 0])


def test_a_check_of_counts_gathers_the_largest():
    (axes,) = counts().plot("predictive").axes
    assert ticks(axes.xaxis)[-1].startswith("≥")
    observed, simulated = (axes.collections[i].get_offsets()[:, 1] for i in (-1, 0))
    assert observed.sum() == pytest.approx(simulated.sum())


def test_simulations_that_overflow_leave_the_data_in_view():
    fit = made_up("z ~ x", shape=(2, 5), family="lognormal", fixed={"x": 1000})
    (axes,) = fit.plot("predictive").axes
    assert "gathered at the ends" in axes.get_xlabel()
    assert 5 < axes.get_xlim()[1] < 200


def test_checks_of_censored_values():
    data = {"t": [1.0, 2, 3, 4], "lost": [0, 1, 0, 1]}
    (axes,) = made_up("censored(t, lost) ~ 1", data).plot("predictive").axes
    assert_allclose(np.unique(axes.lines[-1].get_ydata()), [0.375, 0.75])
    (axes,) = made_up("censored(t, -lost) ~ 1", data).plot("predictive").axes
    assert "filled in" in axes.get_xlabel()


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("traces", {}, "Did you mean 'trace'"),
        ("trace", {"name": "x"}, "Did you mean 'names'"),
        ("rank", {"names": "scale(z)"}, r"Did you mean 'scale\(x\)'"),
        ("groups", {"names": "kind"}, "Unknown group term or field"),
        ("conditional", {"names": "y"}, "Unknown predictor"),
        ("coefficients", {"prob": 95}, "between 0 and 1"),
    ],
)
def test_bad_options(kind, options, message):
    with pytest.raises(InputError, match=message):
        counts().plot(kind, **options)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_names_stay_text(odd, tmp_path):
    odd.report(path := tmp_path / "report.html")
    assert list(tmp_path.iterdir()) == [path]
    assert not plt.get_fignums()
    page = Page(path.read_text(encoding="utf-8"))
    assert not page.tags & {"script", "b", "link"}
    for text in (f"g[{ODD[0]}]", "g[=1+1]", "do not rely", "Normal(", "Leaving out"):
        assert text in page.text
    assert len(page.sources) == 5
    words = set()
    for source in page.sources:
        image = base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"))
        words.update(ElementTree.fromstring(image).itertext())
    assert {"<b>$_$", "$^{$", r"g[東京\x07]"} <= words


def test_the_notebook_view_keeps_names_as_text(odd):
    page = Page(odd._repr_html_())
    assert not page.tags & {"script", "b"}
    assert re.search(r"g\[=1\+1\]-?\d", page.text)


def test_without_matplotlib_there_is_a_view_and_a_way_to_get_plots(odd, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("foliax.plots._")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.delitem(vars(plots), "plot_fit", raising=False)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "<table>" in odd._repr_html_()
    with pytest.raises(ImportError, match=r"pip install 'foliax\[plots\]'"):
        odd.plot()
