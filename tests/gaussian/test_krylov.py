"""The Krylov method's error bound, its preconditioners, and when it is chosen."""

import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import splu

from benchmarks.gaussian.fields import lattice, matern, proper, ridge, rough
from foliax import gaussian
from foliax.errors import InputError
from foliax.gaussian import _choose, _inputs, _krylov, _preconditioners
from foliax.gaussian._preconditioners import Diagonal, Multigrid, TwoSided
from tests.gaussian.truth import check_draws, dense, with_spectrum


@pytest.fixture
def deep(monkeypatch):
    """Multigrid has several levels even for a small matrix."""
    monkeypatch.setattr(_preconditioners, "_COARSEST", 5)


def with_hub(precision):
    """A field and an intercept, whose sum is observed in each cell."""
    size = precision.shape[0]
    design = sparse.hstack([sparse.eye_array(size), np.ones((size, 1))])
    return sparse.block_diag([precision, [[1.0]]]) + design.T @ design / 1e3


def read(precision):
    return _inputs.read_precision(precision, None)


CASES = {
    "identity": lambda: (read(np.eye(30)), Diagonal),
    "outliers": lambda: (read(with_spectrum([1e-8, 1e-4, *range(1, 99)])), Diagonal),
    "wide": lambda: (read(with_spectrum(np.geomspace(1, 1e8, 40))), Diagonal),
    "given": lambda: (read(proper(6, 6)), lambda q: TwoSided(q, np.tri(36))),
    "matern": lambda: (read(matern(12, 12)), Multigrid),
    "rough": lambda: (read(ridge(rough(6, 6, 6), 1e-6)), Multigrid),
    "hub": lambda: (read(with_hub(proper(14, 14))), Multigrid),
}


@pytest.mark.parametrize("tolerance", [0.1, 1e-4])
@pytest.mark.parametrize("name", CASES)
def test_a_draw_is_within_the_tolerance_of_the_exact_one(deep, name, tolerance):
    precision, make = CASES[name]()
    preconditioner, size = make(precision), precision.shape[0]
    solver = _krylov.Krylov(precision, preconditioner, tolerance, 10_000)
    root = np.linalg.cholesky(preconditioner.apply(np.eye(size)))
    values, vectors = np.linalg.eigh(root.T @ precision @ root)
    assert solver.floor < values[0]

    rng = np.random.default_rng(0)
    white = np.linalg.solve(root, np.array([preconditioner.draw(rng) for _ in "abc"]).T)
    exact = root @ (vectors / values**0.5) @ vectors.T @ white
    error = solver.draw(np.random.default_rng(0), 3) - exact.T
    assert np.vecdot(error, error @ precision).max() < tolerance**2
    np.testing.assert_allclose(solver.solve(exact.T @ precision), exact.T, atol=1e-3)


class Unit:
    """In place of a generator: its `index`-th number is 1, and all others are 0."""

    def __init__(self, index):
        self.index = index

    def standard_normal(self, shape):
        numbers = np.arange(np.prod(shape)).reshape(shape) == self.index
        self.index -= numbers.size
        return numbers * 1.0


@pytest.mark.parametrize("precision", [matern(9, 9), sparse.eye_array(20) * 2.0])
def test_multigrid_noise_has_the_cycle_for_its_covariance(deep, precision):
    cycle, size = Multigrid(read(precision)), precision.shape[0]
    root = np.array([cycle.draw(Unit(i)) for i in range(2 * size)])
    np.testing.assert_allclose(root.T @ root, cycle.apply(np.eye(size)), atol=1e-10)


@pytest.mark.parametrize("field", [proper(90, 90), with_hub(proper(20, 20, 20))])
def test_multigrid_stays_sparse_and_converges_quickly(field):
    cycle = Multigrid(field := read(field))
    assert sum(level.matrix.nnz for level in cycle.levels) < 2 * field.nnz
    x = _krylov.Krylov(field, cycle, 1e-4, 40).draw(np.random.default_rng(0), 4)
    assert np.vecdot(x, x @ field).mean() == pytest.approx(x.shape[1], rel=0.03)


def test_a_basis_too_long_to_keep_is_computed_again(monkeypatch):
    precision, calls = proper(8, 8), itertools.count()
    options = {"draws": 3, "method": "krylov", "size": 64}
    kept = gaussian.sample(precision.dot, **options)
    monkeypatch.setattr(_krylov, "_BASIS_VALUES", 1000)
    np.testing.assert_array_equal(gaussian.sample(precision.dot, **options), kept)
    with pytest.raises(InputError, match="two results"):
        gaussian.sample(lambda x: precision @ x * (1 + 1e-15 * next(calls)), **options)


def test_draws_do_not_depend_on_the_threads(monkeypatch):
    monkeypatch.setattr(_krylov, "_BLOCK_VALUES", 1)
    field = gaussian.Gaussian(proper(30, 30), method="krylov")
    together = field.sample(5)
    monkeypatch.setattr(_krylov, "_THREADS", 1)
    np.testing.assert_array_equal(field.sample(5), together)


def test_a_solve_that_does_not_converge_is_an_error():
    precision = with_spectrum(np.geomspace(1, 1e8, 100))
    with pytest.raises(InputError, match="did not converge in 50 iterations"):
        gaussian.sample(precision, method="krylov", max_iterations=50)


def test_a_preconditioner_makes_a_hard_problem_easy():
    precision = with_spectrum(np.geomspace(1, 1e8, 200))
    root = np.linalg.inv(np.linalg.cholesky(precision + 3 * np.eye(200))).T
    options = {"method": "krylov", "preconditioner": root, "max_iterations": 30}
    check_draws(gaussian.sample(precision, 1.0, 600, **options), precision, 1.0)
    root[:, 0] = 0
    with pytest.raises(InputError, match=r"preconditioner|not positive definite"):
        gaussian.sample(precision, **options)


@pytest.mark.parametrize("sides", [(70, 70), (10, 300), (15, 15, 15), (7, 7, 100)])
def test_the_estimate_of_a_factor_is_near_the_count(sides):
    precision = read(proper(*sides))
    lower = splu(precision.T, "MMD_AT_PLUS_A", options={"SymmetricMode": True}).L
    counts = np.diff(lower.indptr).astype(float)
    ratios = np.divide(_choose.estimate_factor(precision), [counts @ counts, lower.nnz])
    assert (ratios > 1 / 4).all() and (ratios < 4).all()


def test_auto_follows_the_work(monkeypatch):
    def method(precision, **options):
        return gaussian.Gaussian(precision, draws=1, **options).method

    flat, easy = proper(90, 90), ridge(lattice(90, 90), 1)
    assert method(dense(proper(5, 5))) == "dense Cholesky"
    assert method(proper(5000)) == "banded Cholesky"
    assert method(flat) in ("CHOLMOD", "SuperLU")
    assert method(easy.dot, size=8100) == "Krylov, diagonal"
    assert method(matern(35, 35).dot, size=1225) == "dense Cholesky"
    monkeypatch.setattr(_choose, "_FACTOR_BYTES", 1e6)
    assert method(flat) == "Krylov, multigrid"
    assert method(easy) == "Krylov, diagonal"
