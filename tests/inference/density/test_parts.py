"""The generator, the flow and the checks, on exact draws."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from foliax.inference.density import _checks
from foliax.inference.density._affine import settle, standard
from foliax.inference.density._layer import fit_layer
from foliax.inference.density._tails import extend_to_tails
from foliax.inference.density._tall import choose_flow, encode, fisher_divergence
from foliax.samplers import LogDensity, Mapped

pytestmark = pytest.mark.usefixtures("x64")


def funnel(random, count, size=5):
    v = 3 * random.normal(size=(count, 1))
    x = random.normal(size=(count, size)) * np.exp(v / 2)
    return (positions := np.hstack([x, v])), evaluate_funnel(positions)[1]


def evaluate_funnel(positions):
    x, v = positions[:, :-1], positions[:, -1:]
    squares = np.sum(x**2, 1, keepdims=True) * np.exp(-v)
    log_p = -(v**2) / 18 - (squares + x.shape[1] * v) / 2
    g = -v / 9 + (squares - x.shape[1]) / 2
    return log_p[:, 0], np.hstack([-x * np.exp(-v), g])


def chain_density(x):
    """Each coordinate is normal about the square of the one before."""
    return -0.5 * x[0] ** 2 - 8 * jnp.sum((x[1:] - x[:-1] ** 2) ** 2)


def chain_points(random, count):
    x = random.normal(size=(count, 3)) * [1, 0.25, 0.25]
    for i in (1, 2):
        x[:, i] += x[:, i - 1] ** 2
    return x, np.asarray(jax.jit(jax.vmap(jax.grad(chain_density)))(x))


@pytest.mark.parametrize(("size", "count"), [(20, 100), (700, 400)])
def test_a_normal_is_whitened_whether_dense_or_of_low_rank(size, count):
    random = np.random.default_rng(size)
    axes = np.linalg.qr(random.normal(size=(size, 4)))[0]
    root = np.eye(size) + axes * [20, 8, -0.9, -0.97] @ axes.T
    root *= np.exp(3 * random.normal(size=(size, 1)))
    z = random.normal(size=(2 * count, size))
    positions, gradients = 5 + z @ root.T, -z @ np.linalg.inv(root)
    affine = settle(positions[:count], gradients[:count])
    lengths = np.linalg.svd(np.linalg.solve(affine.root, root), compute_uv=False)
    assert lengths.max() < 1.5 and lengths.min() > 1 / 1.5
    back = affine.restore(*affine.whiten(positions, gradients))
    np.testing.assert_allclose(back, (positions, gradients), rtol=1e-6)


def test_a_funnels_mouth_is_enough_to_learn_its_neck():
    positions, gradients = funnel(np.random.default_rng(0), 3000)
    mouth = positions[:, -1] > -2
    found = choose_flow(positions[mouth][:600], gradients[mouth][:600])
    assert found.conditioning == [5]
    neck = encode(found.flow, positions[~mouth], gradients[~mouth])
    assert fisher_divergence(*settle(*neck).whiten(*neck)) < 0.01


def test_a_flow_is_carried_into_a_neck_whose_shape_the_draws_do_not_show():
    random, y = np.random.default_rng(0), np.linspace(-2, 2, 20)

    def shrunk(log_tau):
        share = 1 / (1 + np.exp(-2 * log_tau[:, None]))
        theta = share * y + share**0.5 * random.normal(size=(len(share), len(y)))
        return np.column_stack([log_tau, theta])

    def log_density(x):
        squares = (x[1:] * jnp.exp(-x[0])) ** 2 + (y - x[1:]) ** 2
        return (1 - len(y)) * x[0] - 0.5 * squares.sum()

    both = jax.jit(jax.vmap(jax.value_and_grad(log_density)))

    def evaluate(x):
        return jax.tree.map(np.array, both(x))

    def misfit(flow):
        return fisher_divergence(
            *(a[:, 1:] for a in encode(flow, neck, evaluate(neck)[1]))
        )

    mouth, neck = (
        shrunk(random.normal(-0.4, 0.3, 800)),
        shrunk(random.uniform(-11, -4, 99)),
    )
    flow = fit_layer(mouth, evaluate(mouth)[1], [0])
    assert misfit(flow) > 100
    assert (
        misfit(extend_to_tails(flow, (mouth, evaluate(mouth)[1]), evaluate, random)) < 1
    )


def test_a_normal_gets_no_flow():
    z = np.random.default_rng(0).normal(size=(500, 4))
    assert choose_flow(z.cumsum(1), np.diff(z, axis=1, append=0)).flow is None


def test_encoding_inverts_the_flow_and_autodiff_agrees_on_its_volume_and_gradients():
    positions, gradients = chain_points(np.random.default_rng(0), 800)
    found = choose_flow(positions, gradients)
    assert found.divergence < 0.05 and found.flow.inner is not None
    random = np.random.default_rng(1)
    flow = jax.tree.map(
        lambda a: a + 0.02 * random.normal(size=a.shape) if a.dtype == float else a,
        found.flow,
    )
    z, slopes = encode(flow, positions[:5], gradients[:5])
    target = Mapped(LogDensity.of(chain_density), flow)

    @jax.jit
    @jax.vmap
    def judge(z):
        jacobian = jax.jacfwd(lambda z: flow.position(z)[0])(z)
        return *flow.position(z), jnp.linalg.slogdet(jacobian)[1], target.gradient(z)

    placed, claimed, volumes, true_slopes = judge(z)
    np.testing.assert_allclose(placed, positions[:5], atol=1e-9)
    assert np.ptp(claimed - volumes) < 1e-9 < np.ptp(volumes)
    np.testing.assert_allclose(slopes, true_slopes, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("lowest", "cut_off"), [(-np.inf, False), (-6, True)])
def test_a_tail_that_ends_before_its_density_is_noticed(lowest, cut_off):
    positions = funnel(np.random.default_rng(0), 45_000)[0]
    draws = positions[positions[:, -1] > lowest][:40_000].reshape(8, 5000, -1)
    assert _checks.is_cut_off(draws, 5, -1, evaluate_funnel) == cut_off


def test_a_nan_counts_as_zero_density_only_far_out():
    target = LogDensity.of(lambda x: jnp.log(x[0]))
    mapped = Mapped(target, standard(np.zeros(1)))
    assert np.isnan(mapped.evaluate(jnp.array([-3.0]))[0])
    assert np.isneginf(mapped.evaluate(jnp.array([-300.0]))[0])


def test_a_wall_is_not_taken_for_a_funnel():
    draws = stats.truncnorm(-2.4, 9).rvs((8, 5000, 1), random_state=0)

    def evaluate(x, lowest=-2.4):
        return np.where(x > lowest, -(x**2) / 2, -np.inf)[:, 0], -x

    assert not _checks.is_cut_off(draws, 0, -1, evaluate)
    assert _checks.is_cut_off(draws, 0, -1, lambda x: evaluate(x, -np.inf))


def test_only_divergences_that_follow_one_another_count_as_stuck():
    acceptance = 1.0 * (np.random.default_rng(0).random((8, 5000)) > 0.3)
    assert not _checks.stuck(acceptance).any()
    acceptance[2, 100:160] = 0
    assert _checks.stuck(acceptance)[2, 100:160].all()


def test_a_pilot_chain_off_a_thin_ridge_shows_a_missing_mode():
    ridge = stats.multivariate_normal(cov=[[1, 0.999], [0.999, 1]], seed=0)
    draws, pilot_ends = ridge.rvs((4, 500)), ridge.rvs(16)
    assert _checks.missing_mode(pilot_ends, draws, "ab") is None
    pilot_ends[3] = [1, -1]
    assert "a mode that they miss" in _checks.missing_mode(pilot_ends, draws, "ab")
