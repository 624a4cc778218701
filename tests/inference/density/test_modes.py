"""Separate modes are found from the density's values, and get their exact weights."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from foliax import ConvergenceWarning
from foliax.inference.density import Components, Density
from foliax.inference.density._affine import standard
from foliax.inference.density._search import find_modes
from tests.inference.density.test_auto import assert_normal, funnel, sample
from tests.regression.compare import assert_matches_grid, assert_share_below
from tests.shared import SLOW


@pytest.fixture(autouse=True)
def as_a_black_box(monkeypatch):
    """Most of these densities are sums, whose terms would give the modes away."""
    monkeypatch.setattr(Components, "of", lambda *given: None)


def normals(shares, centres, sds):
    def log_density(x):
        squares = jnp.sum(((x - centres) / sds) ** 2, 1)
        return jax.nn.logsumexp(np.log(shares) - squares / 2 - np.log(sds).sum(1))

    return log_density


def test_three_modes_of_unequal_shapes_far_from_the_start():
    random, shares = np.random.default_rng(0), np.array([0.15, 0.6, 0.25])
    centres = np.array([[0], [9], [9]]) * random.normal(size=(3, 6))
    sds = np.exp(0.3 * random.normal(size=(3, 6)))
    posterior = sample(normals(shares, centres, sds), np.zeros(6))
    assert posterior.attrs["converged"] and "3 modes" in posterior.attrs["sampler"]
    x = posterior["x"].values
    homes = np.linalg.norm(x[..., None, :] - centres, axis=3).argmin(2)
    for home in (0, 1):
        assert_share_below(homes, home, shares[: home + 1].sum())
    assert_normal(((x - centres[homes]) / sds[homes])[..., 0])


@pytest.mark.parametrize(
    ("centre", "ratio"),
    [
        ([11, -7, 4], 0.2),
        (np.eye(20)[13] * 22, 0.1),
        (np.zeros(20), 0.2),
        (np.eye(20)[3] * 6, 4),
    ],
    ids=["narrow", "narrow on an axis", "a spike on it", "a slab under it"],
)
def test_a_second_mode_of_another_width(centre, ratio):
    centres = np.outer([0, 1], centre)
    sds = np.outer([1, ratio], np.ones(len(centre)))
    posterior = sample(normals([0.7, 0.3], centres, sds), centres[0])
    assert posterior.attrs["converged"]
    z = (posterior["x"].values[..., None, :] - centres) / sds
    homes = (np.square(z) / 2 + np.log(sds)).sum(3).argmin(2)
    assert_share_below(homes, 0, 0.7)
    assert_normal(np.where(homes, z[..., 1, 0], z[..., 0, 0]))


@pytest.mark.parametrize("chains", [None, pytest.param(3, marks=SLOW)])
def test_weights_are_exact_where_laplace_is_wrong(chains):
    def log_density(x, xp=jnp):  # A corner, and a skewed peak.
        return xp.logaddexp(-xp.abs(x), 0.5 * (x - 30) - xp.exp(x - 30))

    x = sample(log_density, 0.0, chains=chains)["x"].values
    grid = np.linspace(-20, 36, 9000)
    assert_matches_grid(x, grid, log_density(grid, np))
    assert_share_below(x, 10, 2 / (2 + special.gamma(0.5)))


@SLOW
def test_a_mode_at_a_wall_is_never_lost_in_silence():
    def log_density(x):
        return jnp.where(x > 0, jnp.logaddexp(-x, -0.5 * (x - 40) ** 2), -jnp.inf)

    with pytest.warns(ConvergenceWarning, match="a mode that they miss"):
        assert not sample(log_density, 1.0, draws=300).attrs["converged"]


def test_a_start_in_a_mode_of_no_mass_is_left():
    centres, sds = np.array([[0.0, 0], [25, -30]]), np.ones((2, 2))
    x = sample(normals([1e-9, 1], centres, sds), np.zeros(2))["x"].values
    assert_normal(x[..., 0] - 25)


def labels(count):
    y = (
        5 * np.arange(count)[:, None] + stats.norm.ppf(np.arange(0.05, 1, 0.1))
    ).ravel()
    return lambda x: (
        jax.nn.logsumexp(-0.5 * (y[:, None] - x) ** 2, 1).sum() - x @ x / 800
    )


@SLOW
def test_every_order_of_a_mixtures_labels_is_as_likely():
    x = sample(labels(3), np.zeros(3))["x"].values
    orders = np.unique(x.argsort(2) @ [9, 3, 1], return_inverse=True)[1]
    for order in range(5):
        assert_share_below(orders, order, (order + 1) / math.factorial(3))


@SLOW
def test_too_many_modes_are_reported():
    with pytest.warns(ConvergenceWarning, match=r"at least \d\d separate modes"):
        assert not sample(labels(4), np.zeros(4), draws=100).attrs["converged"]


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    "log_density",
    [
        lambda x: -50 * (jnp.linalg.norm(x) - 3) ** 2,
        lambda x: funnel({"v": x[0], "x": x[1:]}),
        lambda x: -jnp.abs(x).sum(),
        lambda x: -2 * jnp.log1p(x @ x),
        lambda x: -400 * x[0] - (200 + x[1:] @ x[1:]) * jnp.exp(-2 * x[0]),
        normals([0.5, 0.5], np.array([[1.3, 0, 0], [-1.3, 0, 0]]), np.ones((2, 3))),
    ],
    ids=["shell", "funnel", "corner", "heavy tails", "a scale", "shallow valley"],
)
def test_what_chains_cross_is_not_cut_into_modes(log_density):
    random, origin = np.random.default_rng(0), np.zeros(3)
    density, ends = Density.of(log_density, origin), random.normal(size=(16, 3))
    assert len(find_modes(density, standard(origin), ends, [slice(0, 3)], random)) <= 1
