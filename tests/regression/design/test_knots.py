"""The knots that `s(x)` gets when it is given no `k`."""

import numpy as np
import pytest
from scipy.special import expit

import foliax
from foliax.errors import InputError
from foliax.regression.design import build_design, redesign
from foliax.regression.terms import _sizing
from tests.shared import SLOW


def cycles(x, count):
    return np.sin(2 * np.pi * count * x)


def missed(predictor, curve):
    """The root mean square of what the first smooth cannot express of a curve."""
    columns = np.c_[predictor.matrix, predictor.smooths[0].matrix]
    columns /= np.linalg.norm(columns, axis=0)
    return np.std(curve - columns @ np.linalg.lstsq(columns, curve)[0])


def knots(design, name="s(x)"):
    return len(design.learned[name]["knots"])


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.mark.parametrize(
    ("rows", "draw", "shape"),
    [
        (80, "uniform", lambda x: cycles(x, 5)),
        (400, "uniform", lambda x: cycles(x, 8)),
        (400, "uniform", lambda x: 0.25 * cycles(x, 6)),
        (5000, "uniform", lambda x: cycles(x, 30)),
        (1000, "uniform", lambda x: x + 2 * np.exp(-(((x - 0.3) / 0.015) ** 2))),
        (1000, "lognormal", lambda x: np.sin(2 * x)),
    ],
)
def test_what_the_knots_miss_is_within_a_fits_standard_error(rng, rows, draw, shape):
    x = getattr(rng, draw)(size=rows)
    data = {"x": x, "y": rng.normal(shape(x), 0.3)}
    design, stiff = (build_design(f"y ~ {s}", data) for s in ("s(x)", "s(x, k=10)"))
    error = 0.3 * np.sqrt(knots(design) / rows)
    assert missed(design, shape(x)) < error < missed(stiff, shape(x))
    again = redesign(design.formula, design.learned, {"x": x[:5]})
    np.testing.assert_allclose(again.smooths[0].matrix, design.smooths[0].matrix[:5])


def test_a_skewed_variable_keeps_knots_where_its_rows_crowd(rng):
    """The wiggles quicken without end towards zero, so the lowest 1% are not judged."""
    x = rng.lognormal(size=1000)
    curve, judged = np.sin(3 * np.log(x)), x > np.quantile(x, 0.01)
    design = build_design("y ~ s(x)", {"x": x, "y": rng.normal(curve, 0.3)})
    again = redesign(design.formula, design.learned, {"x": x[judged]})
    assert missed(again, curve[judged]) < 0.3 * np.sqrt(knots(design) / 1000)


RESPONSES = {
    "binary": ("y", lambda rng, f, z: rng.binomial(1, expit(1.5 * f + z))),
    "binomial": ("p(y, n)", lambda rng, f, z: rng.binomial(20, expit(0.3 * f + z))),
    "counts": ("y", lambda rng, f, z: rng.poisson(np.exp(0.5 * f + z))),
    "skewed": ("y", lambda rng, f, z: rng.lognormal(0.3 * f + 3 * z, 0.5)),
    "outliers": ("y", lambda rng, f, z: f + 0.3 * rng.standard_cauchy(len(f))),
    "far from zero": ("y", lambda rng, f, z: rng.normal(1e9 + f + z)),
}


@pytest.mark.parametrize("kind", RESPONSES)
def test_any_response_shows_a_cycle_and_none_invents_one(rng, kind):
    left, draw = RESPONSES[kind]
    x, z = rng.uniform(size=1500), rng.normal(size=1500)
    wavy, plain = (
        build_design(f"{left} ~ s(x) + z", {"x": x, "z": z, "n": 20 + 0 * x, "y": y})
        for y in (draw(rng, cycles(x, 7), z), draw(rng, x**2, z))
    )
    assert missed(wavy, cycles(x, 7)) < 0.05
    assert knots(plain) <= 14


def test_counts_are_weighed_by_their_exposure(rng):
    x, people = rng.uniform(size=1000), rng.lognormal(0, 2, 1000)
    y = rng.poisson(people * np.exp(0.25 * cycles(x, 7)))
    design = build_design("y ~ s(x) + offset(log(e))", {"x": x, "e": people, "y": y})
    assert missed(design, cycles(x, 7)) < 0.05


EXPOSED = {
    "poisson": lambda rng, mean: rng.poisson(mean),
    "overdispersed": lambda rng, mean: rng.negative_binomial(2, 2 / (2 + mean)),
}


@pytest.mark.parametrize(("spread", "count"), [(1.5, 7), (3, 7), (3, 3)])
@pytest.mark.parametrize("kind", EXPOSED)
def test_the_most_exposed_rows_do_not_pass_for_detail(rng, kind, spread, count):
    x, o = rng.uniform(size=1500), rng.normal(2, spread, 1500)
    wavy, plain = (
        build_design("y ~ s(x) + offset(o)", {"x": x, "o": o, "y": y})
        for y in (EXPOSED[kind](rng, np.exp(f + o)) for f in (cycles(x, count), x))
    )
    assert missed(wavy, cycles(x, count)) < 0.05 and knots(wavy) <= 80
    assert knots(plain) <= 14 and not plain.notes


def test_overdispersed_shares_of_many_trials_do_not_pass_for_detail(rng):
    x, n = rng.uniform(size=1500), np.ceil(rng.lognormal(3, 3, 1500)).astype(int)
    y = rng.binomial(n, expit(rng.normal(x, 0.5)))
    assert knots(build_design("p(y, n) ~ s(x)", {"x": x, "n": n, "y": y})) <= 14


@pytest.mark.parametrize("term", ["z", "s(z)", "(1 | g)"])
def test_the_noisiest_rows_do_not_hide_a_cycle(rng, term):
    x, g = rng.uniform(size=1500), rng.integers(0, 60, 1500)
    z = rng.normal(0, 3, 60)[g]
    wavy, plain = (
        build_design(f"y ~ s(x); sigma ~ {term}", {"x": x, "z": z, "g": g, "y": y})
        for y in (rng.normal(f, np.exp(z)) for f in (cycles(x, 8), x))
    )
    assert missed(wavy, cycles(x, 8)) < 0.05 and knots(wavy) <= 80
    assert knots(plain) <= 14


def test_a_cycle_between_two_of_three_labels_is_found(rng):
    x = rng.uniform(size=1500)
    y = np.where(rng.random(1500) < expit(2 * cycles(x, 7)), "b", "c")
    y[rng.random(1500) < 0.3] = "a"
    design = build_design("y ~ s(x)", {"x": x, "y": y}, labelled="unordered")
    assert missed(design, cycles(x, 7)) < 0.05


def test_larger_terms_do_not_hide_a_cycle(rng):
    x, z, v = rng.uniform(size=(3, 1000))
    w, g = rng.normal(x, 0.1), rng.integers(0, 150, 1000)
    y = 0.5 * cycles(x, 7) + 10 * z**2 + 20 * w + 9 * cycles(v, 1)
    y = rng.normal(y + rng.normal(0, 10, 150)[g], 0.3)
    data = {"x": x, "z": z, "v": v, "w": w + 1e9, "g": g, "y": y}
    design = build_design("y ~ s(x) + s(z) + s(v, k=8) + w + (1 | g)", data)
    assert missed(design, cycles(x, 7)) < 0.05
    assert knots(design, "s(z)") <= 14 and knots(design, "s(v, k=8)") == 8


def test_group_effects_neither_hide_nor_pass_for_a_curve_between_groups(rng):
    g = rng.integers(0, 200, 4000)
    x, noise = rng.uniform(size=200)[g], rng.normal(rng.normal(0, 0.5, 200)[g], 0.1)
    wavy, plain = (
        build_design("y ~ s(x) + (1 | g)", {"x": x, "g": g, "y": f + noise})
        for f in (cycles(x, 7), x**2)
    )
    assert missed(wavy, cycles(x, 7)) < 0.05 and knots(plain) == 10


def test_a_series_keeps_its_own_wiggles(rng):
    data = {"x": np.arange(300), "y": rng.normal(size=300).cumsum()}
    assert knots(build_design("y ~ s(x) + ar1(x)", data)) == 10
    assert knots(build_design("y ~ s(x)", data)) > 20


@pytest.mark.parametrize("smooth", ["s(x, period=100)", "s(x, by=sign)"])
def test_a_series_does_not_stand_in_for_a_cycle_or_for_curves_by_group(rng, smooth):
    x, sign = np.tile(np.arange(300), 2), np.repeat([-1, 1], 300)
    f = np.sin(2 * np.pi * x * 7 / 100) * (sign if "by" in smooth else 1)
    data = {"x": x, "sign": sign, "y": rng.normal(f, 0.2)}
    design = build_design(f"y ~ {smooth} + ar1(x)", data)
    assert len(design.learned[smooth]["knots"]) > 20


@pytest.mark.parametrize("parameter", ["sigma", "psi"])
def test_another_parameters_smooth_is_sized_too(rng, parameter):
    x, z = rng.uniform(size=(2, 1500))
    y = rng.normal(z, np.exp(0.6 * cycles(x, 7)))
    if parameter == "psi":
        y = rng.poisson(5, 1500) * rng.binomial(1, expit(1.5 * cycles(x, 7)))
    design = build_design(f"y ~ s(z); {parameter} ~ s(x)", {"x": x, "z": z, "y": y})
    assert missed(design.others[parameter], cycles(x, 7)) < 0.05
    assert knots(design, "s(z)") == 10


def test_rows_of_no_weight_do_not_count(rng):
    x, counted = rng.uniform(size=1000), np.arange(1000) < 500
    y = rng.normal(np.where(counted, x, 5 * cycles(x, 7)), 0.3)
    assert knots(build_design("y ~ s(x)", {"x": x, "y": y}, weights=1 * counted)) == 10


def test_a_plain_curve_on_many_rows_keeps_a_small_basis(rng):
    x = rng.uniform(size=200_000)
    design = build_design("y ~ s(x)", {"x": x, "y": rng.normal(cycles(x, 1), 0.3)})
    assert knots(design) <= 20


def test_a_note_says_when_the_limit_binds(rng, monkeypatch):
    monkeypatch.setattr(_sizing, "MAX_CHOSEN_VALUES", 20_000)
    x = rng.uniform(size=1000)
    design = build_design("y ~ s(x)", {"x": x, "y": rng.normal(cycles(x, 8), 0.1)})
    assert knots(design) <= 20 and "finer detail" in design.notes[0]


@pytest.mark.parametrize(
    "y", [np.zeros(30), np.arange(30.0), np.arange(30) == 3, 1e150 * np.arange(30) ** 2]
)
@pytest.mark.parametrize("distinct", [3, 11, 30])
def test_responses_with_no_noise_get_a_basis(y, distinct):
    data = {"x": np.arange(30) % distinct, "c": np.full(30, 0.1), "y": y}
    design = build_design("y ~ s(x) + c; sigma ~ s(x)", data)
    assert np.isfinite(design.smooths[0].matrix).all()
    np.testing.assert_array_equal(
        design.smooths[0].matrix, design.others["sigma"].smooths[0].matrix
    )


@pytest.mark.parametrize("trials", [0, -1])
def test_bad_trials_are_left_for_the_family_to_name(trials):
    data = {"x": np.arange(30), "y": np.zeros(30), "n": np.full(30, trials)}
    with pytest.raises(InputError, match="trial"):
        foliax.Model("p(y, n) ~ s(x)", data, family="binomial")


@SLOW
def test_the_band_covers_a_quick_cycle(rng):
    x = rng.uniform(size=600)
    truth = cycles(x, 9)
    data = {"x": x, "y": rng.normal(truth, 0.3)}
    band = foliax.fit("y ~ s(x)", data, seed=0, progress=False).predict_summary()
    assert ((band["2.5%"] < truth) & (truth < band["97.5%"])).mean() > 0.85
