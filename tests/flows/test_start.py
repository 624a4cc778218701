"""The default flow's starting point: the columns' maps, and a mixture of normals."""

import jax
import numpy as np
import pytest
from scipy import stats

from foliax import flows
from foliax.flows import _clusters, _precompute
from foliax.flows._start import best_start


def start(x, weights=None, clustered=True):
    weights = np.ones(len(x)) if weights is None else weights
    return best_start(x, weights, len(x) * 9 // 10, clustered=clustered)


def two_sheets(count, rng):
    """Clusters that are thin in different directions, and their log density."""
    parts = [
        stats.multivariate_normal([0, 0, 0], np.eye(3) - 0.333),
        stats.multivariate_normal([1, 2, 0], np.eye(3) / 50 + 1),
    ]
    x = rng.permutation(np.vstack([part.rvs(count // 2, rng) for part in parts]))
    return x, np.log(sum(part.pdf(x) for part in parts) / 2)


def test_a_rows_term_is_that_of_a_component_fitted_without_it():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(12, 3)), rng.uniform(0.5, 2, 12)
    terms = _clusters._fit(x, weights, np.eye(3), 0)[1] - 1.5 * np.log(2 * np.pi)
    for i in range(12):
        rest, w = np.delete(x, i, 0), np.delete(weights, i)
        moments = np.average(rest, 0, w), np.cov(rest.T, aweights=w, ddof=0)
        expected = np.log(w.sum()) + stats.multivariate_normal(*moments).logpdf(x[i])
        assert terms[i] == pytest.approx(expected, abs=1e-3)


def test_rosenblatts_density_is_a_mixture_of_logistic_regressions():
    rng = np.random.default_rng(0)
    weights, means = np.array([0.3, 0.7]), rng.normal(size=(2, 3))
    roots = np.tril(rng.normal(size=(2, 3, 3)), -1) + np.diag([0.5, 1, 2])
    layer, x = flows.Rosenblatt(weights, means, roots @ roots.mT), rng.normal(size=3)
    errors = np.linalg.solve(roots, (x - means)[..., None])[..., 0]
    expected = weights @ stats.logistic.pdf(errors, scale=1 / 1.75).prod(1)
    z, log_det = jax.jit(lambda x: layer.inverse_and_log_det(x))(np.float32(x))
    found = stats.logistic.logpdf(z).sum() + log_det
    assert found == pytest.approx(np.log(expected), abs=1e-4)


def test_the_default_flow_is_close_to_a_true_mixture_before_training(tmp_path):
    x, truth = two_sheets(3000, np.random.default_rng(0))
    flow = flows.fit(x[:2000], max_steps=1, blocks=1, components=1, width=2)
    found = np.array(flow.log_prob(x[2000:]))
    assert found.mean() == pytest.approx(truth[2000:].mean(), abs=0.15)
    flow.save(tmp_path / "flow")
    np.testing.assert_array_equal(
        flows.load(tmp_path / "flow").log_prob(x[2000:]), found
    )
    assert np.isfinite(flow.log_prob(1e30 * x[2000:])).all()


def test_the_mixture_finds_more_clusters_than_a_row_is_shared_among():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(150, 4))
    x = rng.normal(centres[rng.integers(150, size=9000)], 0.02)
    *_, clusters = _clusters.grow(x, np.ones(9000), 8000, np.eye(4))
    parts = clusters.weights, clusters.means, clusters.covariances
    terms = [
        np.log(weight) + stats.multivariate_normal(*moments).logpdf(x[8000:])
        for weight, *moments in zip(*parts, strict=True)
    ]
    found = np.logaddexp.reduce(terms)
    truth = -np.log(150) - 4 * stats.norm(scale=0.02).entropy()
    assert found.mean() > truth - 1
    sparse = clusters.log_density[8000:] - 2 * np.log(2 * np.pi)
    assert sparse.mean() == pytest.approx(found.mean(), abs=0.01)


def test_precomputing_the_mixture_changes_no_step(monkeypatch, tmp_path):
    x, _ = two_sheets(2000, np.random.default_rng(0))

    def train(max_steps, **options):
        checks = []
        options |= {"blocks": 1, "components": 1, "width": 2, "callback": checks.append}
        flow = flows.fit(x, max_steps=max_steps, **options)
        return checks[-1], flow.log_prob(x[1000:])

    expected = train(50)
    monkeypatch.setattr(_precompute, "MIN_TERMS", 1)
    train(25, checkpoint=tmp_path / "flow")
    for a, b in zip(train(50, checkpoint=tmp_path / "flow"), expected, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-3)


def test_weights_set_the_clusters_sizes():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 2)) + 10 * rng.integers(2, size=(1000, 1))
    weights = np.where(x[:, 0] > 5, 3e6, 1e6)
    gaussian, clusters = start(x, weights)
    centres = [gaussian.white[side].mean(0) for side in (x[:, 0] < 5, x[:, 0] > 5)]
    share = np.average(x[:900, 0] > 5, weights=weights[:900])
    mean = clusters.weights @ clusters.means
    np.testing.assert_allclose(mean, np.dot([1 - share, share], centres), atol=0.05)


def test_a_smooth_surface_and_a_normal_get_no_mixture():
    rng = np.random.default_rng(0)
    x = np.tanh(rng.normal(size=(1500, 3)) @ rng.normal(size=(3, 24)) / 2)
    assert start(rng.normal(x, 0.02))[1] is None
    assert start(rng.normal(size=(1500, 10)))[1] is None


def test_a_total_of_skewed_columns_is_replaced_by_its_residual():
    rng = np.random.default_rng(0)
    parts = rng.exponential(size=(1000, 3)) ** 2
    x = np.c_[parts, rng.normal(parts.sum(1), 0.01)]
    gaussian, _ = start(x, clustered=False)
    assert isinstance(gaussian.marginals[-1], flows.Quantiles)
    assert gaussian.variances[-1] < 1e-4
