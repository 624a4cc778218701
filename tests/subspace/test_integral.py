import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import multivariate_normal

from foliax.errors import InputError
from foliax.subspace import log_gaussian_integral


def textbook(x, matrix, covariance):
    """The slow twin, for one point."""
    n, m = matrix.shape
    precision = np.linalg.inv(covariance)
    j = matrix.T @ precision @ matrix
    r = x - matrix @ np.linalg.solve(j, matrix.T @ precision @ x)
    log_dets = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(j)[1]
    return -(r @ precision @ r + log_dets + (n - m) * np.log(2 * np.pi)) / 2


def slow(x, matrix, variance):
    """Each point's value, and the gradients of their sum by central differences."""
    args = [np.array(a, float) for a in (x, matrix, variance)]

    def values():
        pairs = zip(args[0], args[2], strict=True)
        return np.array([textbook(x, args[1], np.diag(v)) for x, v in pairs])

    def slope(array, index):
        start, step = array[index], 1e-5 * abs(array[index])
        totals = []
        for array[index] in (start + step, start - step, start):
            totals.append(values().sum())
        return (totals[0] - totals[1]) / (2 * step)

    slopes = [[slope(a, index) for index in np.ndindex(a.shape)] for a in args]
    return values(), *slopes


@jax.jit
def fast(x, matrix, variance):
    values, pull = jax.vjp(
        lambda x, a, v: log_gaussian_integral(x, a, variance=v), x, matrix, variance
    )
    return values, *(gradient.ravel() for gradient in pull(jnp.ones_like(values)))


def problem(n, m):
    rng = np.random.default_rng(n + m)
    return rng.normal(size=(3, n)), rng.normal(size=(n, m)), rng.lognormal(size=(3, n))


def near_the_plane(n, m, least):
    """A problem in float32 in which two coordinates have the variance `least`."""
    z, matrix, variance = problem(n, m)
    variance[:, [1, -1]] = least
    x = z[:, :m] @ matrix.T + z * variance**0.5
    return [np.float32(a) for a in (x, matrix, variance)]


@pytest.mark.parametrize(("n", "m"), [(3, 1), (3, 2)])
def test_matches_quadrature(x64, n, m):
    x, matrix, variance = problem(n, m)
    grid = np.stack(np.meshgrid(*[np.arange(-25, 25, 0.1)] * m), -1).reshape(-1, m)
    full = np.diag(variance[0]) + x.T @ x
    for name, given, covariance in [
        ("variance", variance[0], np.diag(variance[0])),
        ("covariance", full, full),
    ]:
        total = multivariate_normal(x[0], covariance).pdf(grid @ matrix.T).sum()
        got = jax.jit(log_gaussian_integral)(x, matrix, **{name: given})
        assert got[0] == pytest.approx(np.log(total * 0.1**m), abs=1e-7)


# Each of the two forms, by each of the two factorisations.
SHAPES = [(6, 3), (5, 3), (20, 9), (20, 11)]


@pytest.mark.parametrize(("n", "m"), SHAPES)
@pytest.mark.parametrize(("least", "tolerance"), [(1, 1e-4), (1e-4, 1e-2)])
def test_value_and_gradients_match_the_textbook_in_float32(n, m, least, tolerance):
    args = near_the_plane(n, m, least)
    for got, expected in zip(fast(*args), slow(*args), strict=True):
        scale = np.abs(expected).max()
        np.testing.assert_allclose(got, expected, atol=tolerance * scale)


@pytest.mark.parametrize(("n", "m"), SHAPES)
def test_very_unequal_variances_keep_the_value_accurate(n, m):
    args = near_the_plane(n, m, 1e-8)
    value, *gradients = jax.device_get(fast(*args))
    np.testing.assert_allclose(value, slow(*args)[0], atol=0.005)
    assert all(np.isfinite(gradient).all() for gradient in gradients)


@pytest.mark.parametrize(("n", "m"), SHAPES)
def test_a_matrix_of_nearly_lower_rank_keeps_the_value_accurate(n, m):
    x, matrix, variance = near_the_plane(n, m, 1)
    matrix[:, 0] = matrix[:, 1] + 1e-4 * matrix[:, 0]
    value, *gradients = jax.device_get(fast(x, matrix, variance))
    np.testing.assert_allclose(
        value, slow(x, matrix, variance)[0], rtol=0.01, atol=0.01
    )
    assert all(np.isfinite(gradient).all() for gradient in gradients)


def test_second_derivative_matches_the_textbook(x64):
    x, matrix, _ = problem(3, 1)

    def moved(t):
        return x[0] + t, matrix - t, np.eye(3) + t * (x.T @ x)

    def value(t):
        x, matrix, covariance = moved(t)
        return log_gaussian_integral(x, matrix, covariance=covariance)

    values = [textbook(*moved(t)) for t in (0.4999, 0.5, 0.5001)]
    got = jax.jit(jax.jacfwd(jax.jacfwd(value)))(0.5)
    assert got == pytest.approx(np.diff(values, 2)[0] / 1e-8, rel=1e-5)


def test_a_square_matrix_leaves_only_its_determinant():
    x, matrix, variance = problem(2, 2)
    got = jax.jit(log_gaussian_integral)(x, matrix, variance=variance)
    np.testing.assert_allclose(got, -np.linalg.slogdet(matrix)[1], atol=1e-5)


def test_bad_arguments_are_named():
    with pytest.raises(InputError, match="3 rows"):
        log_gaussian_integral(np.ones(2), np.ones((3, 1)), variance=1.0)
    with pytest.raises(InputError, match="one of"):
        log_gaussian_integral(np.ones(3), np.ones((3, 1)))
