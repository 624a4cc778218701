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
from scipy import stats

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
    (axes,) = fit.plot(prob=0.9).axes
    assert ticks(axes.yaxis) == ["scale(x)", "kind[b]", "kind[c]"]
    summary = fit.summary(prob=0.9).loc[ticks(axes.yaxis)]
    wide = np.array(axes.collections[0].get_segments())
    assert_allclose(wide[..., 0], summary[["5%", "95%"]])
    assert_allclose(wide[:, 0, 1], axes.get_yticks())
    assert_allclose(axes.lines[0].get_xdata(), summary["mean"])


def test_ratios_are_named_and_are_those_of_the_table():
    fit = counts()
    (axes,) = fit.plot(ratios=True).axes
    assert (axes.get_xlabel(), axes.get_xscale()) == ("Rate ratio", "log")
    table = fit.ratios()
    assert ticks(axes.yaxis) == list(table.index)
    assert_allclose(axes.lines[0].get_xdata(), table["median"], rtol=1e-5)
    ends = np.array(axes.collections[0].get_segments())[..., 0]
    assert_allclose(ends, table[["2.5%", "97.5%"]], rtol=1e-5)
    with pytest.raises(InputError, match="'Intercept' is no logarithm of a ratio"):
        fit.plot(ratios=True, names="Intercept")
    with pytest.raises(InputError, match="not logarithms of ratios"):
        made_up("z ~ x").plot(ratios=True)


def test_dummies_and_the_linear_part_of_a_smooth_are_no_effects():
    data = table(200).assign(firm=[f"f{i % 50}" for i in range(200)])
    fit = made_up("y ~ firm + x + w + s(z)", data, fixed={"firm": 5})
    (axes,) = fit.plot().axes
    assert ticks(axes.yaxis) == ["x", "w"]
    assert axes.texts[-1].get_text() == "Not shown: the coefficients of firm, z"
    figure = fit.plot("conditional", points=3)
    assert {axes.get_xlabel() for axes in figure.axes} == {"x", "w", "z"}
    assert "3 of 4 predictors" in figure.get_suptitle()
    (axes,) = fit.plot("conditional", names="firm").axes
    assert set(ticks(axes.yaxis)) == set(data.firm)


def test_pairs_are_the_draws_of_the_named_parameters():
    fit = counts()
    _, both, _ = fit.plot("pairs", names=["scale(x)", "Intercept"]).axes
    draws = [
        fit.trace["posterior"][k].values.ravel() for k in ("scale(x)", "Intercept")
    ]
    assert (both.get_xlabel(), both.get_ylabel()) == ("scale(x)", "Intercept")
    assert_allclose(both.lines[0].get_data(), draws)
    assert "lowest ESS" in fit.plot("pairs").get_suptitle()


def test_a_prior_is_drawn_over_the_draws_of_what_it_is_on():
    priors = {"x": "Normal(1, 0.1)", "sigma": "Exponential(2)", "w": "Flat()"}
    fit = made_up("z ~ x + w", priors=priors)
    panels = {axes.get_title(): axes for axes in fit.plot("prior").axes}
    for name, prior in {"x": stats.norm(1, 0.1), "sigma": stats.expon(0, 0.5)}.items():
        x, density = panels[name].lines[0].get_data()
        assert_allclose(density, prior.pdf(x))
    assert panels["x"].get_xlim()[1] > 1.1  # The prior is in view, though far off.
    assert not panels["w"].lines
    heights, edges, _ = panels["Intercept*"].patches[0].get_data()
    centred = fit.predict(kind="link").mean().item()
    assert heights @ np.diff(edges**2) / 2 == pytest.approx(centred, abs=0.01)
    assert len(fit.plot("prior", names=["Intercept", "x"]).axes) == 2


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("coefficients", {}),
        ("trace", {"names": "kind"}),
        ("rank", {"names": "kind"}),
        ("pairs", {"names": "scale(x)"}),
        ("prior", {"names": "kind"}),
        ("predictive", {"by": "kind"}),
        ("conditional", {"names": ["x", "kind"], "points": 3}),
        ("surface", {"names": ["x", "z"], "points": 3}),
        ("groups", {"names": "g"}),
    ],
)
def test_a_plot_keeps_to_the_axes_that_it_is_given(kind, options):
    fit = counts()
    count = 1 if kind == "surface" else len(fit.plot(kind, **options).axes)
    figure, (other, *grid) = plt.subplots(1, count + 1)
    before = plt.get_fignums()
    assert fit.plot(kind, ax=grid if grid[1:] else grid[0], **options) is figure
    assert all(axes.has_data() for axes in grid) and not other.has_data()
    assert not figure.texts and not figure.legends
    with pytest.raises(InputError, match="one Axes for each panel"):
        fit.plot(kind, ax=[other, *grid, other], **options)
    assert plt.get_fignums() == before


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
    z, exposure = np.average(table()[["z", "exposure"]], 0, table().w)
    held = f"Held at z = {z:.4g}, exposure = {exposure:.4g}; effects by h at zero"
    assert figure.get_supxlabel() == held


def test_checks_by_group_show_which_group_the_model_misses():
    data = table(510).assign(state=lambda d: d.index % 51)
    data["z"] = np.sin(data.index) + 9 * (data.state == 7)
    fit = made_up("z ~ 1", data, fixed={"Intercept": 0, "sigma": 1})
    labels = "s" + data.state.astype(str)
    (axes,) = fit.plot("predictive", by=labels).axes
    means = data.z.groupby(labels).mean()
    assert_allclose(axes.lines[-1].get_xdata(), means[ticks(axes.yaxis)])
    assert axes.texts[-1].get_text().startswith("Outside their 95% intervals: 1 of 51")
    (axes,) = fit.plot("predictive", statistic=np.max).axes
    assert axes.lines[0].get_xdata()[0] == data.z.max()
    assert axes.texts[-1].get_text().endswith("200 below, 0 above")
    usual, odd = fit.plot("predictive", by=data.state == 7).axes
    assert usual.lines[-1].get_xdata().max() < 2 < odd.lines[-1].get_xdata().min()


def test_a_check_of_labels_counts_rows_by_their_weights():
    data = table().assign(w=lambda d: 1 + 4 * (d.grade == "mid"))
    fit = made_up("grade ~ x", data, family="cumulative", weights="w")
    (axes,) = fit.plot("predictive").axes
    assert ticks(axes.xaxis) == ["low", "mid", "high"]
    assert axes.lines[-1].get_ydata().tolist() == [20, 100, 20]
    (axes,) = fit.plot("conditional").axes
    assert_allclose(sum(line.get_ydata() for line in axes.lines), 1)
    lightness = [np.dot(line.get_color()[:3], [0.2, 0.7, 0.1]) for line in axes.lines]
    assert (np.diff(lightness) > 0.2).all()


def test_a_check_of_ones_shows_a_wrong_model_to_be_wrong():
    data = table(400).assign(y=lambda d: d.x < 1)
    fit = made_up("y ~ x", data, family="bernoulli", fixed={"Intercept": -1, "x": 1})
    simulated, observed = fit.plot("predictive").axes[0].lines
    assert_allclose(*simulated.get_data(), atol=0.02)
    assert observed.get_ydata()[[0, -1]].tolist() == pytest.approx([1, 0])


def test_a_check_of_counts_gathers_the_largest():
    (axes,) = counts().plot("predictive").axes
    assert ticks(axes.xaxis)[-1].startswith("≥")
    simulated, observed = (line.get_ydata() for line in axes.lines)
    assert observed.sum() >= 60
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
        ("coefficients", {"ax": 3}, "Matplotlib's Axes"),
        ("pairs", {"names": ["1|g", "1|h"]}, "at most 8"),
        ("prior", {"names": "1|g"}, "Unknown parameter with a prior"),
        ("predictive", {"statistic": "means"}, "Did you mean 'mean'"),
        ("predictive", {"statistic": np.sort}, "one number"),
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
    assert len(page.sources) == 6
    assert "Do the priors matter?" in page.text
    words = set()
    for source in page.sources:
        image = base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"))
        words.update(ElementTree.fromstring(image).itertext())
    assert {"<b>$_$", "$^{$", r"g[東京\x07]"} <= words


def test_the_report_names_the_parameter_that_its_prior_moves(tmp_path, monkeypatch):
    monkeypatch.setattr("foliax.plots._report._figure", lambda *_: "")
    fit = made_up("z ~ x + w", priors={"x": "Normal(1, 0.1)"}, shape=(4, 250))
    fit.report(path := tmp_path / "report.html")
    text = Page(path.read_text(encoding="utf-8")).text
    shift = fit.sensitivity()["shift"]["x"]
    assert re.search(rf"move 1 of 4 .*\nx{shift:.2f}[^\n]*xpulled by", text, re.S)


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
