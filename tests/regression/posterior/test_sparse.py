"""Large fields, in miniature: every field here is placed by a sparse factor."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import linalg, optimize, sparse

import foliax
from foliax.gaussian._triangular import Triangular, cyclic_reduction
from foliax.regression.blocks import Penalty, _factored
from foliax.regression.blocks._factored import Factored
from foliax.regression.blocks._sparse_basis import SparseBasis
from foliax.regression.blocks._tridiagonal import Tridiagonal
from foliax.regression.terms._graph import Graph
from foliax.regression.terms._series import Series
from tests.quick import quick_compilation  # noqa: F401
from tests.regression.posterior.test_density import gaps, plain_targets
from tests.regression.simulate import MAP, problem_of, table
from tests.shared import SLOW

pytestmark = pytest.mark.usefixtures("x64")


@pytest.fixture(autouse=True)
def all_sparse(monkeypatch):
    monkeypatch.setattr("foliax.regression.terms._field_prior.MAX_DENSE", 0)


def scattered(size=300):
    """A map with several components and some islands."""
    points = np.random.default_rng(0).random((size, 2))
    near = np.linalg.norm(points - points[:, None], axis=2) < 1.3 / size**0.5
    return Graph(size, np.argwhere(np.triu(near, 1)))


@pytest.mark.parametrize("kind", ["map", "rw2"])
def test_the_basis_whitens_the_precision_within_the_constraints(kind):
    random = np.random.default_rng(1)
    process = (
        scattered().intrinsic(True, False)
        if kind == "map"
        else Series(kind, 90).process(False)
    )
    penalty = process.penalties[0]
    (prior,), size = penalty.matrices, len(penalty.order)
    data = sparse.diags_array(
        random.exponential(size=size) * (random.random(size) < 0.5)
    )
    factor = Triangular(prior + data, penalty.order, [data])
    basis, forms = SparseBasis.of(factor, penalty, [data])
    unit = np.eye(len(basis.kept))
    dense = basis.times(unit)
    np.testing.assert_allclose(dense.T @ (prior + data) @ dense, unit, atol=1e-7)
    np.testing.assert_allclose(forms[:, 0], np.diag(dense.T @ data @ dense), atol=1e-9)
    np.testing.assert_allclose(basis.inverse(dense), unit, atol=1e-9)
    members = basis.components == np.unique(basis.components)[:, None]
    rows = np.vstack([members * each for each in penalty.constraints])
    np.testing.assert_allclose(rows @ dense, 0, atol=1e-9)
    assert len(unit) == size - np.linalg.matrix_rank(rows)

    compilable, x = basis.compilable(), random.normal(size=(size, 3))
    np.testing.assert_allclose(compilable.times(unit), dense, atol=1e-10)
    found, pull_back = jax.vjp(compilable.times, x[: len(unit)])
    np.testing.assert_allclose(found, dense @ x[: len(unit)], atol=1e-10)
    np.testing.assert_allclose(pull_back(x)[0], dense.T @ x, atol=1e-10)


def test_the_volume_of_a_basis_is_known_up_to_a_constant():
    path, gaps = Series("rw1", 40).path.laplacian, []
    order = cyclic_reduction(40, 1)
    for weight in (0.1, 3):
        factor = Triangular(path + weight * sparse.diags_array(np.arange(40.0)), order)
        basis = SparseBasis.of(factor, Penalty([], constraints=[np.ones(40)]), [])[0]
        volume = np.log(np.linalg.svdvals(basis.times(np.eye(39)))).sum()
        gaps.append(volume - basis.log_volume)
    assert np.ptp(gaps) < 1e-9


def test_a_maps_variances_are_those_of_the_pseudo_inverse():
    graph = scattered()
    right = linalg.pinvh(graph.laplacian.toarray()).diagonal() + (graph.degrees == 0)
    np.testing.assert_allclose(graph.variances(), right, 1e-9)


@pytest.mark.parametrize("graph", [scattered(), Series("rw1", 300).path])
def test_the_stand_in_spectrum_gives_the_determinant_of_a_car(graph):
    logits = np.linspace(-30, 22, 60)
    (found,) = graph.proper(dense=False).prior.at(logits)
    values = linalg.eigvalsh(graph.normalised().toarray())
    values = np.where(values > 1e-12, values, 0)[:, None]
    right = np.log(1 + np.exp(logits) * values) - np.logaddexp(0, logits)
    assert np.ptp(found.log_root - right.sum(0) / 2) < 1e-6


@pytest.mark.parametrize(
    ("right", "family"),
    [
        ("x + bym2(parent) + rw2(trials, by=kind) + ar1(few)", "poisson"),
        pytest.param("icar(parent) * ar1(few)", "gaussian", marks=SLOW),
        pytest.param(
            "x + car(parent) + rw1(trials) + (1 | few)", "gaussian", marks=SLOW
        ),
        pytest.param(
            "ar1(many) + (1 | I(-many)) + icar(parent)", "bernoulli", marks=SLOW
        ),
        pytest.param("rw1(few):icar(parent) + ar1(trials, by=kind)", "t", marks=SLOW),
        pytest.param("car(parent):rw2(few)", "poisson", marks=SLOW),
        pytest.param(
            "car(parent):ar1(few); sigma ~ rw1(trials)", "gaussian", marks=SLOW
        ),
    ],
)
def test_the_density_and_its_gradient_are_the_twins(right, family):
    found = gaps(f"y ~ {right}", family, None, family == "poisson", adjacency=MAP)
    assert np.ptp(found) < 1e-5


def test_the_twin_exposes_a_map_without_its_determinant(monkeypatch):
    right = _factored._draw
    monkeypatch.setattr(_factored, "_draw", lambda *given: (right(*given)[0], 0.0))
    assert np.ptp(gaps("y ~ 0 + rw2(trials) + x:z", "poisson")) > 1e-2


def test_a_field_follows_its_main_effects():
    """Both mimic each other, so that without this the weights are hopeless."""
    data = table("gaussian").assign(e=0.1, y=lambda d: d.y + 2 * np.sin(d.parent))
    model = foliax.Model("se(y, e) ~ 0 + rw1(parent) + ar1(parent, by=kind)", data)
    target, size, _ = next(plain_targets(problem_of(model)))
    (own,) = target.prior.maps
    alone = replace(target.prior, maps=(replace(own, followers={}),))
    found = [log_weights(e, size).std() for e in (target, replace(target, prior=alone))]
    assert found[0] < found[1] / 20


def test_modes_whose_factors_differ_are_sampled_side_by_side(monkeypatch):
    """A cycle can pass for noise."""
    monkeypatch.setattr("foliax.regression.posterior._weigh.NEGLIGIBLE", -np.inf)
    times = np.arange(120)
    y = np.random.default_rng(0).normal(np.sin(times), 0.3)
    problem = problem_of(foliax.Model("y ~ rw2(t)", {"t": times, "y": y}))
    sigmas = [
        target.evaluate_batch(np.zeros((size, 1)))[1][2, 0]
        for target, size, _ in plain_targets(problem)
    ]
    assert min(sigmas) < 0.4 and max(sigmas) > 0.7


def log_weights(target, size):
    """Of standard normal noise, with the hyperparameters at the reference."""
    (own,) = target.prior.maps
    z, count = np.random.default_rng(0).normal(size=(size, 20)), len(own.root)
    at = optimize.fsolve(lambda x: own.stretch(x[:, None])[0][:, 0], 0 * own.root[0])
    z[:count] = np.linalg.solve(own.root, at)[:, None]
    return target.evaluate_batch(z)[0] + 0.5 * (z * z).sum(0)


@pytest.mark.parametrize(
    "right", ["bym2(parent)", "rw2(child)", "rw1(child)", "ar1(trials, by=few)"]
)
def test_at_the_reference_a_gaussian_models_noise_is_standard_normal(right):
    options = {"adjacency": MAP} if "bym2" in right else {}
    model = foliax.Model(f"se(y, exposure) ~ 0 + {right}", table("gaussian"), **options)
    target, size, _ = next(plain_targets(problem_of(model)))
    assert type(target.prior.maps[0].blocks[0]) in (Factored, Tridiagonal)
    assert log_weights(target, size).std() < 0.02


def test_a_walk_that_all_but_meets_its_data_gets_its_exact_factor(monkeypatch):
    monkeypatch.setattr("foliax.regression.blocks._sparse.MEETS_DATA", 0)
    formula = "y ~ x + rw1(trials)"
    problem = problem_of(foliax.Model(formula, table("gaussian")))
    assert type(next(plain_targets(problem))[0].prior.maps[0].blocks[0]) is Tridiagonal
    assert np.ptp(gaps(formula, "gaussian")) < 1e-5
