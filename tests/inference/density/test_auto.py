"""Posteriors that are far from normal come out right, or are said not to."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import foliax
from foliax import ConvergenceWarning, InputError
from foliax.inference import _warmup
from foliax.inference.density import _fallback, _flow
from foliax.inference.density._pose import MAX_DENSE
from tests.regression.compare import (
    assert_matches_grid,
    assert_moments,
    assert_share_below,
)
from tests.shared import SLOW


def sample(*arguments, **options):
    return foliax.sample(*arguments, **options, progress=False)["posterior"]


def assert_normal(draws):
    assert_moments(draws, {"mean": (0, 0), "sd": (1, 0)})
    for share in (0.002, 0.02, 0.98, 0.998):
        assert_share_below(draws, stats.norm.ppf(share), share)


def funnel(p):
    v, x = p["v"], p["x"]
    return -(v**2) / 18 - 0.5 * jnp.sum(x**2) * jnp.exp(-v) - x.size * v / 2


@pytest.mark.parametrize("size", [9, pytest.param(MAX_DENSE + 20, marks=SLOW)])
def test_neals_funnel(size):
    posterior = sample(funnel, {"v": 0.0, "x": np.zeros(size)})
    assert posterior.attrs["converged"]
    assert "a tall flow on one direction" in posterior.attrs["sampler"]
    v = posterior["v"].values
    assert_normal(v / 3)
    assert_normal(posterior["x"].values[..., 0] * np.exp(-v / 2))


@pytest.mark.parametrize("size", [6, pytest.param(30, marks=SLOW)])
def test_an_oblique_funnel(size):
    random = np.random.default_rng(size)
    turns = np.linalg.qr(random.normal(size=(2, size, size)))[0]
    matrix = turns[0] * np.exp(0.5 * random.normal(size=size)) @ turns[1]

    def log_density(x):
        return funnel({"v": matrix[0] @ x, "x": matrix[1:] @ x})

    posterior = sample(log_density, np.zeros(size))
    assert posterior.attrs["converged"] and "oblique" in posterior.attrs["sampler"]
    v, x, *_ = np.moveaxis(posterior["x"].values @ matrix.T, 2, 0)
    assert_normal(v / 3)
    assert_normal(x * np.exp(-v / 2))


@SLOW
def test_a_ring_which_no_flow_fits():
    x = sample(lambda x: -50 * (jnp.linalg.norm(x) - 3) ** 2, np.ones(2))["x"].values
    radii = np.linspace(2, 4, 2000)
    assert_matches_grid(np.hypot(*x.T).T, radii, np.log(radii) - 50 * (radii - 3) ** 2)
    assert_share_below(np.arctan2(*x.T).T, -np.pi / 2, 0.25)


def test_a_banana():
    def banana(x):
        return -(x[0] ** 2) / 200 - 0.5 * (x[1] - 0.1 * (x[0] ** 2 - 100)) ** 2

    x, y = np.moveaxis(sample(banana, np.zeros(2))["x"].values, 2, 0)
    assert_normal(x / 10)
    assert_normal(y - 0.1 * (x**2 - 100))


@SLOW
def test_a_funnel_that_is_missed_is_reported_as_one(monkeypatch):
    """With no flow and few steps. Given a hundred, chains get most of the way in."""

    def schools(p):
        tau, gaps = jnp.exp(p["log_tau"]), p["theta"] - p["mu"]
        y, errors = np.array([[28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11] * 2])
        prior = p["log_tau"] - jnp.log(25 + tau**2) - p["mu"] ** 2 / 50
        squares = (gaps / tau) ** 2 + ((y - p["theta"]) / errors) ** 2
        return prior - 8 * p["log_tau"] - 0.5 * squares.sum()

    monkeypatch.setattr(_flow, "FLOW_GAIN", 0)
    for module in (_warmup, _fallback):
        monkeypatch.setattr(module, "LEAPFROG_STEPS", _warmup.LEAPFROG_STEPS[:7])
    with pytest.warns(ConvergenceWarning) as caught:
        init = {"mu": 0.0, "log_tau": 0.0, "theta": np.zeros(8)}
        posterior = sample(schools, init, draws=15_000)
    assert "log_tau is low. The posterior has a funnel" in str(caught[-1].message)
    assert not posterior.attrs["converged"]


def two_modes(lead):
    def log_density(x):
        near, far = (-2 * jnp.sum((x - centre) ** 2) for centre in (8, -8))
        return jnp.logaddexp(near + lead, far)

    return log_density


def test_modes_on_either_side_of_the_start_are_weighed_by_one_chain():
    x = sample(two_modes(1.0), np.zeros(12), chains=1)["x"].values
    assert_share_below(x[..., 0], 0, 1 / (1 + np.e))


@SLOW
def test_a_mode_with_no_mass_holds_no_chain():
    posterior = sample(two_modes(80.0), np.zeros(3))
    assert_normal(2 * (posterior["x"].values[..., 0] - 8))


@SLOW
def test_two_thousand_correlated_dimensions():
    random = np.random.default_rng(0)
    axes = np.linalg.qr(random.normal(size=(2000, 3)))[0]
    widths = np.array([30, 10, 0.02])

    def log_density(x):
        return -0.5 * jnp.sum((x + axes @ ((1 / widths - 1) * (x @ axes))) ** 2)

    posterior = sample(log_density, np.zeros(2000))
    assert posterior.attrs["converged"]
    for along in np.moveaxis(posterior["x"].values @ axes / widths, 2, 0):
        assert_normal(along)


def test_an_improper_posterior_is_refused():
    with pytest.raises(InputError, match=r"x\[1\] ran off to infinity"):
        sample(lambda x: -(x[0] ** 2), np.zeros(2))


def test_a_gradient_that_is_nan_gives_way_to_slices():
    y = np.array([1, 2, np.nan, 3])
    posterior = sample(lambda x: -0.5 * jnp.nansum((y - x) ** 2), 0.0)
    assert_normal((posterior["x"].values - 2) * 3**0.5)


def groups(count, spread):
    """A centred model, and the exact density of its log τ on a grid."""
    y = 1 + np.hypot(spread, 1) * stats.norm.ppf((np.arange(count) + 0.5) / count)

    def log_density(p):
        mu, tau, theta = p["mu"], jnp.exp(p["log_tau"]), p["theta"]
        squares = jnp.sum(((theta - mu) / tau) ** 2 + (y - theta) ** 2)
        return (1 - count) * p["log_tau"] - 0.5 * (squares + tau**2 / 4)

    grid = np.linspace(-14, 2, 4000)
    variance = 1 + np.exp(2 * grid)
    exact = grid - np.exp(2 * grid) / 8 - (count - 1) / 2 * np.log(variance)
    exact -= count * y.var() / variance / 2
    return log_density, {"mu": 0.0, "log_tau": 0.0, "theta": 0 * y}, grid, exact


@SLOW
@pytest.mark.parametrize(("count", "spread"), [(60, 0.5), (150, 0.52)])
def test_many_centred_groups(count, spread):
    log_density, init, grid, exact = groups(count, spread)
    posterior = sample(log_density, init)
    assert posterior.attrs["converged"]
    assert_matches_grid(posterior["log_tau"].values, grid, exact)
