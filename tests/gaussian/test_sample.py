"""`sample`, for every method and every form of precision."""

import runpy
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from benchmarks.gaussian.fields import lattice, matern, proper, ridge, rough
from foliax import gaussian
from foliax.errors import InputError
from foliax.gaussian import _gaussian
from tests.gaussian.truth import check_draws, dense, with_spectrum

ROOT = Path(__file__).parents[2]
METHODS = ["auto", "cholesky", "krylov", "elimination", "conjugate_gradient"]
FORMS = [dense, sparse.csr_array, aslinearoperator, lambda matrix: matrix.dot]
UNITS = sparse.diags_array(np.geomspace(1e-9, 1e9, 30))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("form", FORMS)
def test_every_method_takes_every_form(form, method):
    precision, shift = proper(3, 4), np.arange(12)
    x = gaussian.sample(form(precision), shift, 500, method)
    assert x.shape == (500, 12) and x.dtype == np.float64
    check_draws(x, precision, shift)


@pytest.mark.parametrize("method", ["auto", "elimination", "conjugate_gradient"])
def test_a_condition_number_of_1e8_in_500_dimensions(method):
    precision = with_spectrum(np.geomspace(1e-4, 1e4, 500))
    check_draws(gaussian.sample(precision, 1.0, 1000, method), precision, 1.0)


def test_given_directions_are_used():
    precision = with_spectrum([1, 1, 5])
    x = gaussian.sample(precision, 1, 900, "conjugate_directions", directions=np.eye(3))
    np.testing.assert_allclose(x, gaussian.sample(precision, 1, 900, "elimination"))


def test_each_sparse_library_is_right_whatever_the_units(library):
    field = gaussian.Gaussian(UNITS @ matern(5, 6) @ UNITS, UNITS @ np.ones(30))
    assert field.method == library
    check_draws(field.sample(3000) @ UNITS, matern(5, 6), 1.0)


@pytest.mark.parametrize("method", METHODS)
def test_units_do_not_matter(method):
    x = gaussian.sample(UNITS @ proper(5, 6) @ UNITS, draws=500, method=method)
    check_draws(x @ UNITS, proper(5, 6))


@pytest.mark.parametrize("method", METHODS)
def test_a_seed_fixes_the_draws_and_nothing_is_changed(method):
    precision, shift = proper(3, 3), np.ones(9)
    first, again, other = (
        gaussian.sample(precision, shift, 3, method, seed) for seed in (1, 1, 2)
    )
    assert (first == again).all() and (first != other).all()
    assert (precision != proper(3, 3)).nnz == 0 and (shift == 1).all()
    assert gaussian.sample([[4]], draws=0, method=method).shape == (0, 1)
    check_draws(gaussian.sample([[4]], [8], 500, method), [[4]], 8)


def test_draws_in_chunks_are_the_same(monkeypatch):
    whole = gaussian.sample(proper(9), 1, 10)
    monkeypatch.setattr(_gaussian, "_CHUNK_VALUES", 1)
    np.testing.assert_allclose(gaussian.sample(proper(9), 1, 10), whole)


def test_functions_as_people_write_them():
    weights = np.array([1.0, 4, 9])
    expected = gaussian.sample(np.diag(weights), draws=3)
    for function in (
        lambda x: jnp.asarray(weights) * x,
        lambda x: np.multiply(x, weights, out=x),
        LinearOperator((3, 3), lambda x: weights * x),
    ):
        np.testing.assert_allclose(gaussian.sample(function, draws=3, size=3), expected)


def test_rounding_is_not_asymmetry():
    precision = np.linalg.inv(with_spectrum(np.geomspace(1, 1e6, 20)))
    assert (precision != precision.T).any()
    for form in (dense, sparse.csr_array):
        check_draws(gaussian.sample(form(precision), draws=500), precision)


NOT_DEFINITE = [
    with_spectrum([-1e-3, *range(1, 30)]),
    with_spectrum([0, *range(1, 30)]),
    rough(6, 7),
    lattice(30) @ lattice(30) / 3,
    np.zeros((2, 2)),
    -np.eye(2),
]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("form", FORMS[:3])
def test_a_matrix_that_is_not_definite_is_refused(form, method):
    for precision in NOT_DEFINITE:
        with pytest.raises(InputError, match="not positive definite"):
            gaussian.sample(form(precision), method=method)


def test_each_sparse_library_refuses_them_too(library):
    for precision in [*NOT_DEFINITE, lattice(5, 5), ridge(lattice(5, 5), -0.1)]:
        with pytest.raises(InputError, match="not positive definite"):
            gaussian.sample(sparse.csr_array(precision))


SKEW = np.array([[2, 1], [0.9, 2]])


@pytest.mark.parametrize(
    ("precision", "options", "words"),
    [
        (SKEW, {}, r"not symmetric: entry \(0, 1\) is 1, but entry \(1, 0\) is 0.9"),
        (sparse.csr_array(np.triu(SKEW)), {}, r"not symmetric: entry \(0, 1\)"),
        (np.eye(300) + np.eye(300, k=-299), {}, r"entry \(299, 0\) is 1"),
        (SKEW.dot, {"size": 2}, "not symmetric"),
        (np.tanh, {"size": 2}, "not linear"),
        (np.float32, {"size": 2}, "float64"),
        (np.sum, {"size": 2}, "gave the shape"),
        (np.negative, {}, "give `shift` or `size`"),
        (np.ones((2, 3)), {}, "square"),
        ([[1, np.nan], [np.nan, 1]], {}, "missing or infinite"),
        (sparse.diags_array([np.inf, 1]), {}, "missing or infinite"),
        ([["a"]], {}, "real numbers"),
        (np.eye(2) * 1j, {}, "complex"),
        (np.eye(2), {"shift": [1, 2, 3]}, "2 entries"),
        (np.eye(2), {"size": 3}, "`size` is 3"),
        (np.eye(2), {"draws": -1}, "`draws`"),
        (np.eye(2), {"seed": 0.5}, "`seed`"),
        (np.eye(2), {"tolerance": 0.0}, "`tolerance`"),
        (np.eye(2), {"method": "conjugate-gradient"}, "mean 'conjugate_gradient'"),
        (np.eye(2), {"method": "conjugate_directions"}, "go together"),
        (np.eye(2), {"preconditioner": np.eye(3)}, "2 × 2"),
        (sparse.eye_array(10**5), {"method": "elimination"}, "10,000 rows"),
    ],
)
def test_bad_input_is_named(precision, options, words):
    with pytest.raises(InputError, match=words):
        gaussian.sample(precision, **options)


@pytest.mark.parametrize("form", [*FORMS[:3], None])
def test_the_inverse_problem_matches_the_joint_covariance(form):
    rng = np.random.default_rng(0)
    forward = rng.normal(size=(4, 6)) if form else np.eye(6)
    y, noise = rng.normal(size=len(forward)), rng.lognormal(size=len(forward))
    prior, mean = np.linalg.inv(dense(proper(6))), np.arange(6)
    gain = prior @ forward.T
    gain = gain @ np.linalg.inv(forward @ gain + np.diag(1 / noise))
    given = {"forward": form(forward)} if form else {}
    precision, shift = gaussian.inverse_problem(y, noise, proper(6), mean, **given)
    covariance = np.linalg.inv(precision @ np.eye(6))
    np.testing.assert_allclose(covariance, prior - gain @ forward @ prior, atol=1e-12)
    expected = mean + gain @ (y - forward @ mean)
    np.testing.assert_allclose(gaussian.Gaussian(precision, shift).mean, expected)


def example(name, *arguments):
    main = runpy.run_path(ROOT / "examples" / f"gaussian_{name}.py")["main"]
    return main(list(map(str, arguments)))


def test_the_bidiagonal_example_gives_independent_draws():
    for ess, slopes, _ in example("bidiagonal", "--length", 300).values():
        assert ess > 0.95  # an estimate from 60,000 draws has an sd of 0.012
        np.testing.assert_allclose(slopes, -0.5, atol=0.04)


def test_the_circular_example_shows_the_early_stop(tmp_path):
    results = example("circular", "--draws", 2000, "--plot", tmp_path / "figure.png")
    assert [steps for steps, *_ in results.values()] == [13, 25]
    assert all(abs(ratios - 1).max() < 0.15 for _, ratios, _ in results.values())


def test_the_solver_of_the_paths_example_ends_at_the_mean():
    np.testing.assert_allclose(example("paths")["Solver"][-1], 0, atol=1e-12)
