"""Inputs on which regression tools often fail, with default settings."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import foliax
from foliax.priors import Normal
from foliax.regression.families import _negativebinomial
from tests.regression.compare import (
    assert_matches_grid,
    assert_moments,
    draws_of,
    moments,
)
from tests.regression.simulate import problem_of, table
from tests.shared import SLOW


def fit(formula, data, **options):
    result = foliax.fit(formula, data, seed=0, progress=False, **options)
    assert result.converged
    return result


def log_prior(result, name, values):
    return stats.t.logpdf(values, *result.priors[name].arguments.values())


def at_normal_speed(result):
    """Counted, not timed: no kicks, and most draws fresh."""
    posterior = result.trace["posterior"]
    share = result.summary().ess_bulk.min() / posterior["Intercept"].size
    return "independence" in posterior.attrs["sampler"] and share > 0.3


def test_perfect_separation_keeps_its_long_tail():
    data = table("bernoulli")
    x = (data.x - data.x.mean()).to_numpy()
    result = fit("y ~ x", {"x": x, "y": x > 0}, family="bernoulli")
    # The slope's tail is the prior's, which has no fourth moment: compare logarithms.
    a, log_b = np.sinh(np.linspace(-5, 5, 151)), np.linspace(0, 9, 601)
    eta = a[:, None, None] + np.exp(log_b)[:, None] * x
    density = special.log_expit(np.sign(x) * eta).sum(2)
    density += (log_prior(result, "Intercept", a) + np.log(np.gradient(a)))[:, None]
    density += log_prior(result, "x", np.exp(log_b)) + log_b
    density = special.logsumexp(density, axis=0)
    assert_matches_grid(np.log(draws_of(result)["x"]), log_b, density)


def test_49_successes_in_50():
    result = fit("y ~ 1", {"y": ["no"] + ["yes"] * 49}, family="bernoulli")
    a = np.linspace(-2, 16, 4001)
    density = 49 * special.log_expit(a) + special.log_expit(-a)
    density += log_prior(result, "Intercept", a)
    assert_matches_grid(draws_of(result)["Intercept"], a, density)
    assert "'yes'" in result.notes[0]


@pytest.mark.parametrize("family", ["gaussian", "t"])
def test_scaling_and_shifting_give_the_same_posterior_rescaled(family):
    data = table(family)
    plain = draws_of(fit("y ~ x + z", data, family=family))
    for scale, shift in ((1e8, 0), (1, 1e9)):
        moved = data.assign(x=data.x * 1e8, z=data.z + 1e9, y=data.y * scale + shift)
        result = fit("y ~ x + z", moved, family=family)
        assert at_normal_speed(result)
        found = {name: draws / scale for name, draws in draws_of(result).items()}
        found["Intercept"] += 1e9 * found["z"] - shift
        found["x"] *= 1e8
        for name in ("Intercept", "x", "z", "sigma"):
            assert_moments(found[name], moments(plain[name]), name)


def test_a_scaled_gamma_response_moves_only_the_intercept():
    data = table("gamma")
    plain = draws_of(fit("y ~ x + z", data, family="gamma"))
    found = draws_of(fit("y ~ x + z", data.assign(y=data.y * 1e8), family="gamma"))
    found["Intercept"] = found["Intercept"] - np.log(1e8)
    for name, draws in found.items():
        assert_moments(draws, moments(plain[name]), name)


def test_the_prior_settles_identical_and_constant_columns():
    data = table("gaussian").assign(z=lambda d: d.x)
    result = fit("y ~ x + z", data)
    found, sd = draws_of(result), result.priors["x"].sigma
    assert_moments(found["x"] - found["z"], {"mean": (0, 0), "sd": (2**0.5 * sd, 0)})
    assert at_normal_speed(result)
    assert result.notes[0].endswith("x, z.")

    result = fit("y ~ x + z", data.assign(z=0.1))
    assert_moments(
        draws_of(result)["z"], {"mean": (0, 0), "sd": (result.priors["z"].sigma, 0)}
    )
    assert at_normal_speed(result)
    assert "constant" in result.notes[0] and result.notes[0].endswith("z.")


def test_more_columns_than_rows():
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(15, 40))).add_prefix("x")
    y = 2 * data.x0 + random.normal(size=15)
    result = fit("y ~ .", data.assign(y=y))
    assert at_normal_speed(result)
    assert "more columns (41) than rows (15)" in result.notes[0]

    matrix = np.column_stack([np.ones(15), data - data.mean()])
    mean, sd = np.array([[p.mu, p.sigma] for p in list(result.priors.values())[:-1]]).T
    variances, axes = np.linalg.eigh(matrix * sd**2 @ matrix.T)
    sigma = np.linspace(0, 30, 30001)[1:]
    spread = np.sqrt(variances + sigma[:, None] ** 2)
    density = stats.norm.logpdf((y - matrix @ mean) @ axes, 0, spread).sum(1)
    density -= result.priors["sigma"].lam * sigma
    assert_matches_grid(draws_of(result)["sigma"], sigma, density)


def test_weights_count_as_repeated_rows():
    data = table("gaussian")
    weighted = fit("y ~ x + z", data.assign(n=data.trials - 1), weights="n")
    repeated = fit("y ~ x + z", data.loc[data.index.repeat(data.trials - 1)])
    for name, draws in draws_of(weighted).items():
        assert_moments(draws, moments(draws_of(repeated)[name]), name)


def test_odd_column_names_and_dropped_rows():
    data = table("gaussian").rename(
        columns={"x": "mg/L", "z": "größe.身長", "y": "a/b"}
    )
    data.loc[[3, 5], "mg/L"] = np.nan
    result = fit("`a/b` ~ `mg/L` + größe.身長", data, missing="drop")
    assert list(result.summary().index) == ["Intercept", "mg/L", "größe.身長", "sigma"]
    assert "mg\N{DIVISION SLASH}L" in result.trace["posterior"]
    assert "2 " in result.notes[0]


@pytest.mark.parametrize("sd", [0, 4])
def test_three_groups_one_seen_once_with_no_spread_or_much(sd):
    random = np.random.default_rng(0)
    group = np.repeat([0, 1, 2], [1, 9, 20])
    y = sd * np.array([1, -1, 0.3])[group] + random.normal(size=30)
    data = {"y": y, "g": group, "s": np.ones(30)}
    result = fit("se(y, s) ~ (1 | g)", data, priors={"Intercept": Normal(0, 5)})
    counts = np.bincount(group)
    tau = np.linspace(0, 120, 24001)[1:] - 0.0025
    covariance = 25 + (1 / counts + tau[:, None] ** 2)[:, None] * np.eye(3)
    means = np.bincount(group, y) / counts
    density = -0.5 * (np.linalg.inv(covariance) @ means @ means)
    density -= (
        0.5 * np.linalg.slogdet(covariance)[1] + result.priors["1|g_sigma"].lam * tau
    )
    assert_matches_grid(draws_of(result)["1|g_sigma"], tau, density)


@pytest.mark.parametrize("family", ["bernoulli", pytest.param("poisson", marks=SLOW)])
def test_tiny_groups_with_a_large_sd_and_many_all_zero(family):
    """The sd's posterior is found by integrating each group's effect on a grid."""
    random = np.random.default_rng(0)
    group = np.repeat(np.arange(80), random.integers(1, 4, 80))
    eta = random.normal(-1, 2.5, 80)[group]
    y = random.poisson(np.exp(eta))
    y = y if family == "poisson" else random.binomial(1, special.expit(eta))
    assert np.sum(np.bincount(group, y) == 0) > 20
    data = {"y": y, "g": group, "o": np.full(len(y), -1.0)}
    result = fit("y ~ 0 + offset(o) + (1 | g)", data, family=family)

    effect, tau = np.linspace(-60, 60, 6001), np.linspace(0.3, 14, 700)
    cumulant = (
        np.exp(effect - 1) if family == "poisson" else np.logaddexp(0, effect - 1)
    )
    rows = (
        np.bincount(group, y)[:, None] * effect - np.bincount(group)[:, None] * cumulant
    )
    likelihood = np.exp(rows - rows.max(1, keepdims=True))
    density = np.log(likelihood @ stats.norm.pdf(effect[:, None], 0, tau)).sum(0)
    density -= result.priors["1|g_sigma"].lam * tau
    assert_matches_grid(draws_of(result)["1|g_sigma"], tau, density)


def test_30_000_crossed_groups_need_memory_linear_in_the_rows(x64):
    random = np.random.default_rng(0)
    data = {name: random.integers(30_000, size=90_000) for name in "ab"}
    data["y"] = random.normal(random.normal(0, 2, 30_000)[data["a"]])
    model = foliax.Model("y ~ (1 | a) + (1 | b)", data)
    tracemalloc.start()
    problem = problem_of(model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * len(data["y"])
    sigma, sd, _ = np.exp(problem.target.prior.maps[0].reference[:, 0])
    assert (sigma, sd) == pytest.approx((1, 2), rel=0.1)


@SLOW
def test_default_priors_spare_products_and_slopes_of_a_shifted_predictor():
    data = table("gaussian").assign(b=lambda d: d.trials % 2)
    data["y"] += data.x * (data.b + data.few - 2)
    near, far = (
        draws_of(
            fit("y ~ x * b + (1 + x | few)", data.assign(x=data.x - data.x.mean() + at))
        )
        for at in (0, 2015)
    )
    far["1|few[0]"] = far["1|few[0]"] + 2015 * far["x|few[0]"]
    assert far["few_cor[1, x]"].max() < -0.99
    assert far["1|few_sigma"] == pytest.approx(2015 * far["x|few_sigma"], rel=0.05)
    for name in (
        "x:b",
        "x|few_sigma",
        "1|few[0]",
        "sigma",
    ):  # The priors differ a little.
        assert abs(far[name].mean() - near[name].mean()) < 0.1 * near[name].std()


def test_huge_counts_with_no_intercept():
    kind = np.arange(20) % 2
    y = np.random.default_rng(0).poisson(1e9 * (1 + kind))
    found = draws_of(fit("y ~ 0 + C(kind)", {"y": y, "kind": kind}, family="poisson"))
    total = y[kind == 1].sum()
    expected = {"mean": (np.log(total / 10), 0), "sd": (total**-0.5, 0)}
    assert_moments(found["C(kind)[1]"], expected)


@pytest.mark.parametrize("mean", [1e9, 1e13, 1e17])
@pytest.mark.parametrize(
    "method", ["auto", pytest.param("conjugate_directions", marks=SLOW)]
)
def test_huge_negative_binomial_counts_are_gamma_amounts(mean, method):
    y = np.random.default_rng(0).gamma(2, mean / 2, 40).round()
    result = fit("y ~ 1", {"y": y}, family="negativebinomial", method=method)
    a, alpha = np.log(mean) + np.linspace(-1, 1, 201), np.linspace(0.3, 7, 201)
    scales = np.exp(a)[:, None] / alpha
    log_p = stats.gamma.logpdf(y[:, None, None], alpha, scale=scales).sum(0)
    log_p += stats.norm.logpdf(a, *result.priors["Intercept"].arguments.values())[
        :, None
    ]
    log_p += stats.halfcauchy.logpdf(
        alpha, 0, *result.priors["alpha"].arguments.values()
    )
    found = draws_of(result)
    assert_matches_grid(found["Intercept"], a, special.logsumexp(log_p, 1))
    assert_matches_grid(found["alpha"], alpha, special.logsumexp(log_p, 0))


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ 1", "poisson"),
        ("p(y, n) ~ 1", "binomial"),
        ("p(y, n) ~ 1", "beta_binomial"),
    ],
)
def test_counts_that_rounding_would_hide_are_refused(formula, family):
    data = {"y": 1e15 * np.arange(1, 11), "n": np.full(10, 2e16)}
    with pytest.raises(foliax.InputError, match="lost in rounding"):
        fit(formula, data, family=family)


def test_poisson_counts_just_within_that_limit():
    y = np.random.default_rng(0).poisson(6e10, 100)
    found = draws_of(fit("y ~ 1", {"y": y}, family="poisson"))["Intercept"]
    assert_moments(found, {"mean": (np.log(y.mean()), 0), "sd": (y.sum() ** -0.5, 0)})


@pytest.mark.parametrize("broken", [False, True])
def test_the_textbooks_negative_binomial_would_lose_huge_counts(broken, monkeypatch):
    if broken:
        monkeypatch.setattr(_negativebinomial, "MODEST", np.inf)
    family = _negativebinomial.NegativeBinomial("log")
    y, eta, log_alpha = 1e17 * np.array([0.3, 1, 2.5]), np.log(1e17), np.log([2.0])
    found = family.kernel((y,), eta, log_alpha) + family.normaliser(y, log_alpha)
    exact = stats.gamma.logpdf(y, 2, scale=1e17 / 2)
    assert np.allclose(found, exact, rtol=0, atol=1e-9) != broken
