"""Curves, medians and restricted means of every family of times, and their plot."""

from functools import cache

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from scipy import special, stats

import foliax
from foliax.plots._survival import kaplan_meier
from foliax.regression.data import Response
from tests.regression.analysis.made_up import made_up

LAWS = {
    "weibull": lambda mu, at: stats.weibull_min(
        at["alpha"], 0, mu / special.gamma(1 + 1 / at["alpha"])
    ),
    "lognormal": lambda mu, at: stats.lognorm(at["sigma"], 0, mu),
    "gamma": lambda mu, at: stats.gamma(at["alpha"], 0, mu / at["alpha"]),
    "wald": lambda mu, at: stats.invgauss(mu / at["lam"], 0, at["lam"]),
    "exponential": lambda mu, at: stats.expon(0, mu),
}


def trial(shape=0.8, rows=150):
    """Of 75 months, which most patients outlive."""
    random = np.random.default_rng(0)
    data = pd.DataFrame({"arm": np.resize([0, 1], rows), "x": random.normal(size=rows)})
    time = 70 * np.exp((data.arm + 0.3 * data.x) / shape) * random.weibull(shape, rows)
    return data.assign(months=time.clip(upper=75), died=time < 75)


@cache
def fitted(family, shape=0.8, left="Surv(months, died)"):
    data = trial(shape).assign(entry=np.resize([0.5, 0.5, 10], 150))
    data = data.query("months > entry") if "entry" in left else data
    return foliax.fit(f"{left} ~ arm + x", data, family=family, seed=0, progress=False)


def law_of(fit, arm, x, draws):
    last = fit.predict({"arm": arm, "x": x}, "link", draws=draws)
    at = fit.trace["posterior"].to_dataset().sel(chain=last.chain, draw=last.draw)
    at = {name: each.values.ravel() for name, each in at.items()}
    return LAWS[fit.family](np.exp(last.values.ravel()), at)


def area(law, start, horizon):
    times = start + (horizon - start) * np.linspace(0, 1, 2001)[:, None] ** 3
    return start + np.trapezoid(law.sf(times), times, axis=0) / law.sf(start)


@pytest.mark.parametrize(
    ("family", "shape", "start", "horizon"),
    [
        *((family, 0.8, 0, 400) for family in LAWS),
        ("weibull", 0.25, 0, 1e6),
        ("weibull", 12, 0, 200),
        ("lognormal", 0.8, 30, 400),
    ],
)
def test_against_scipy(family, shape, start, horizon):
    fit, times = fitted(family, shape), np.array([0, 40, 70, 3000])
    new = pd.DataFrame({"arm": [0, 1], "x": [0.5, -1]}, ["a", "b"])
    found = fit.survival(times, new, start=start, horizon=horizon, draws=40)
    for row, values in new.iterrows():
        law = law_of(fit, *values, 40)
        curves = law.sf(times.clip(start)[:, None]) / law.sf(start)
        np.testing.assert_allclose(
            found.curves["mean"][row], curves.mean(1), 1e-8, 1e-20
        )
        mean = area(law, start, horizon).mean()
        assert found.restricted_mean["mean"][row] == pytest.approx(mean, 1e-3)
        median = np.quantile(law.isf(law.sf(start) / 2), 0.5, method="inverted_cdf")
        assert found.median["50%"][row] == pytest.approx(median, 3e-3)


def test_groups_average_curves_and_a_median_can_be_out_of_reach():
    fit, data = fitted("weibull"), trial()
    each, groups = (fit.survival(50, data, by, draws=40) for by in (None, "arm"))
    expected = each.restricted_mean["mean"].groupby(data.arm).mean()
    np.testing.assert_allclose(groups.restricted_mean["mean"], expected)
    assert groups.horizon == 75 and np.isinf(groups.median["50%"]).tolist() == [
        False,
        True,
    ]


@pytest.mark.parametrize("left", ["Surv(months, died)", "Surv(entry, months, died)"])
def test_effects_stop_at_the_follow_up(left):
    fit, new = fitted("weibull", left=left), {"arm": [0], "x": [0.0]}
    start = fit.survival(1).start

    def mean(arm, x):
        return area(law_of(fit, arm, x, 40), start, 75).mean()

    found = fit.contrasts("arm", [0, 1], data=new, draws=40)
    assert found["mean"].item() == pytest.approx(mean(1, 0) - mean(0, 0), 1e-3)
    assert "up to 75" in str(found) and (start > 0) == ("entry" in left)
    slope = fit.slopes("x", data=new, draws=40)["mean"].item()
    assert slope == pytest.approx((mean(0, 0.01) - mean(0, -0.01)) / 0.02, 1e-3)
    whole = fit.contrasts("arm", [0, 1], data=new, draws=40, horizon=np.inf)
    means = [law_of(fit, arm, 0, 40).mean().mean() for arm in (0, 1)]
    assert whole["mean"].item() == pytest.approx(np.diff(means)[0])


def test_equal_rows_count_as_often_as_they_occur():
    fit, rows = fitted("cox"), trial(rows=40).assign(x=np.resize([0, 0, 2], 40))
    own = fit.survival([30], rows, draws=40).curves["mean"].to_numpy()
    found = fit.survival([30], rows, by="arm", draws=40).curves["mean"]
    np.testing.assert_allclose(found, own.reshape(-1, 2).mean(0))


def test_a_subject_s_spells_are_chained():
    fit, times = fitted("weibull", left="Surv(entry, months, died)"), np.r_[10, 30, 70]
    new = {"id": ["b", "a", "b"], "entry": [20, 0, 0], "arm": [1, 1, 0], "x": 0.5}
    found = fit.survival(times, new, subject="id", start=0, draws=40).curves["mean"]
    before, after = (law_of(fit, arm, 0.5, 40) for arm in (0, 1))
    early, late = times.clip(max=20)[:, None], times.clip(20)[:, None]
    expected = before.sf(early) * after.sf(late) / after.sf(20)
    np.testing.assert_allclose(found["b"], expected.mean(1))
    np.testing.assert_allclose(found["a"], after.sf(times[:, None]).mean(1))
    with pytest.raises(foliax.InputError, match="Rows 0 and 2 of one subject"):
        fit.survival(times, new | {"entry": 0}, subject="id")
    with pytest.raises(foliax.InputError, match="column of starts"):
        fit.survival(times, trial(), subject="arm")


def test_cutting_times_into_spells_leaves_the_average_curve():
    """Those who live long have many rows, whose plain average is far too high."""
    x, times = np.resize([0, 1], 2000), np.array([20, 50, 75])
    ends = np.random.default_rng(0).exponential(np.exp(2.5 + 2 * x))
    data = pd.DataFrame({"id": range(2000), "x": x, "end": ends})
    data = data.merge(pd.DataFrame({"entry": range(0, 75, 15)}), how="cross")
    data = data.query("end > entry").assign(stop=lambda d: d.end.clip(0, d.entry + 15))
    formula, truth = "Surv(entry, stop, stop == end) ~ x", {"Intercept": 2.5, "x": 2}
    fit = made_up(formula, data, (2, 2), truth, family="exponential")
    exact = np.exp(-np.outer(times, np.exp([-2.5, -4.5])))
    np.testing.assert_allclose(fit.survival(times, by="x").curves["mean"], exact.T.flat)
    for subject, error in ((data.id, 1e-9), (None, 0.01)):
        found = fit.survival(times, subject=subject).curves["mean"]
        np.testing.assert_allclose(found, exact.mean(1), atol=error)


def test_a_family_of_the_user_s_own():
    own = foliax.Family(
        "waiting",
        lambda y, mu: -y / mu - jnp.log(mu),
        link="log",
        log_survival=lambda y, mu: -y / mu,
    )
    fit, new = fitted.__wrapped__(own), {"arm": [0], "x": [0.0]}
    means = [fit.predict(new | {"arm": [arm]}, draws=40).values for arm in (0, 1)]
    first, second = (np.mean(each * -np.expm1(-75 / each)) for each in means)
    found = fit.contrasts("arm", [0, 1], data=new, draws=40)["mean"].item()
    assert found == pytest.approx(second - first, 1e-3)


def test_a_censored_measurement_keeps_its_whole_mean():
    fit = fitted("gaussian", left="censored(months, died == False)")
    found = fit.contrasts("arm")["mean"].item()
    assert found == pytest.approx(fit.summary()["mean"]["arm"])


@pytest.mark.parametrize(
    ("family", "call", "message"),
    [
        ("cox", lambda fit: fit.survival([10, 100]), "ends at 75"),
        ("cox", lambda fit: fit.contrasts("arm", horizon=np.inf), "ends at 75"),
        ("weibull", lambda fit: fit.survival([-1]), "times must be"),
        ("weibull", lambda fit: fit.survival(trial()), "times must be"),
        ("weibull", lambda fit: fit.survival(start=80), "before a finite horizon"),
        (
            "weibull",
            lambda fit: fit.slopes(kind="link", horizon=9),
            "only to the response",
        ),
        ("weibull", lambda fit: fit.plot("survival", by="x"), "150 groups"),
    ],
)
def test_refusals(family, call, message):
    with pytest.raises(foliax.InputError, match=message):
        call(fitted(family))


def test_a_count_has_no_curve():
    with pytest.raises(foliax.InputError, match="no survival curve"):
        fitted("poisson", left="ceil(months)").survival()


def test_nor_has_a_family_with_negative_times():
    with pytest.raises(foliax.InputError, match="positive times"):
        fitted("gaussian").survival()


def test_kaplan_meier_with_weights_and_late_entry():
    random = np.random.default_rng(0)
    entry, weights = random.integers(0, 4, 60), random.integers(1, 4, 60)
    y, seen = 1.0 * (entry + random.integers(1, 6, 60)), random.random(60) < 0.6
    interval, bounds = np.c_[y, np.where(seen, y, np.inf)], np.c_[entry, y + np.inf]
    times, curve = kaplan_meier(
        Response("y", y, interval=interval, bounds=bounds), weights
    )
    falls = [
        weights @ (seen & (y == t)) / (weights @ ((entry < t) & (t <= y)))
        for t in times[1:]
    ]
    np.testing.assert_allclose(curve[1:], np.cumprod(1 - np.array(falls)))


@pytest.mark.parametrize("family", ["cox", "weibull"])
def test_the_plot_follows_kaplan_meier(family):
    fit = fitted(family, left="Surv(entry, months, died)")
    figure = fit.plot("survival", by="arm")
    lines = [line.get_xydata() for line in figure.axes[0].lines]
    plt.close(figure)
    assert len(lines) == 4 and lines[0][-1, 1] < lines[2][-1, 1] - 0.15
    for model, steps in zip(lines[::2], lines[1::2], strict=True):
        assert abs(model[-1, 1] - steps[-1, 1]) < 0.1
