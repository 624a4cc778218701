"""Rows unlike the training data get low densities, and not absurd ones."""

import jax
import numpy as np
import pytest
from scipy import stats

from foliax import flows
from foliax.flows._start import best_start
from tests.flows.random_layers import SMALL_MLP, randomise

FAR = np.random.default_rng(0).normal(0, [[[1]], [[5]], [[100]]], (3, 200, 2))


def marginals(x):
    return best_start(x, np.ones(2000), 1800, clustered=False)[0].marginals


def test_a_defensive_coupling_bounds_its_output_whatever_it_learns():
    def excess(**options):
        layer = flows.MixtureCoupling(2, components=2, network=SMALL_MLP, **options)
        z = flows.Flow([randomise(layer, size=2)]).encode(FAR)
        return (abs(z) - abs(FAR) / 2).max()

    assert excess(defensive=0.01) < np.log(2 / 0.01) < excess()


def test_a_defensive_tall_layer_has_a_floor_whatever_it_learns():
    layer = flows.Tall(2, 1, factored=True, defensive=0.01, network=SMALL_MLP)
    found = flows.Flow([randomise(layer, size=2)]).log_prob(FAR)
    floor = stats.norm.logpdf(FAR[..., 0]) + np.log(0.01 * stats.t.pdf(FAR[..., 1], 4))
    assert (found > floor * 1.001).all()


def test_a_network_levels_off_only_beyond_its_reach():
    free, held = (randomise(flows.MLP(1, 1, reach=reach)) for reach in (None, 2))
    x = np.float32([[-2], [1.5], [1e6]])
    np.testing.assert_allclose(held(x), free(np.minimum(x, 3)), rtol=1e-5)


def test_beyond_a_sharp_edge_scores_and_draws_stay_moderate():
    x = np.random.default_rng(0).beta(0.3, 0.3, (2000, 1))
    flow = flows.Flow(marginals(x))
    assert abs(flow.encode([-0.2, 1.2])).max() < 5
    assert abs(flow.decode([-10, 10]) - 0.5).max() < 12 * x.std()


def test_columns_with_spikes_get_finer_knots():
    rng = np.random.default_rng(0)
    even = rng.uniform(size=(2000, 2))
    spiky = rng.integers(0, 6, (2000, 2)) + 0.01 * even
    few, many = (marginals(x)[1].table.tree.shape[1] for x in (even, spiky))
    assert many > 1.5 * few


def test_the_default_flow_has_no_wild_rows_on_clusters_with_strays():
    """Towns on a map, three measurements that depend on the town, and 0.5% strays."""
    rng = np.random.default_rng(0)
    means, sds = rng.normal(size=(8, 5)), np.array([0.1, 0.1, 0.6, 0.6, 0.6])
    x = rng.normal(means[rng.integers(0, 8, 3500)], sds)
    x[::200] = rng.normal(0, 1.5, (18, 5))
    train, test = x[:2500], x[2500:]
    towns = stats.norm.pdf(test[:, None], means, sds).prod(2).mean(1)
    truth = np.log(0.995 * towns + 0.005 * stats.norm.pdf(test, 0, 1.5).prod(1))

    flow = flows.fit(train)
    found = np.array(flow.log_prob(test))
    assert found.mean() == pytest.approx(truth.mean(), abs=0.6)
    anywhere = rng.uniform(train.min(0), train.max(0), (1000, 5))
    assert flow.log_prob(anywhere).min() > -100
    assert abs(flow.sample(jax.random.key(0), (5000,))).max() < 4 * abs(train).max()
