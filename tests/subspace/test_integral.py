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
    pairs = zip(np.float64(x), np.float64(variance), strict=True)
    return np.array([textbook(x, np.float64(matrix), np.diag(v)) for x, v in pairs])


@jax.jit
def fast(x, matrix, variance):
    values, pull = jax.vjp(
        lambda x, a, v: log_gaussian_integral(x, a, variance=v), x, matrix, variance
    )
    return values, pull(jnp.ones_like(values))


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


# Both forms, and each way to invert: unrolled, in a loop, and by LAPACK. The first two
# have the points in columns, and the others in rows.
SHAPES = [(6, 3), (12, 7), (30, 2), (52, 25)]


@pytest.mark.parametrize(("n", "m"), SHAPES)
@pytest.mark.parametrize(
    ("least", "tolerance"), [(1, 1e-4), (1e-2, 1e-3), (1e-8, 5e-3)]
)
def test_float32_matches_the_textbook_in_float64(n, m, least, tolerance):
    args, rng = near_the_plane(n, m, least), np.random.default_rng(0)
    values, gradients = jax.device_get(fast(*args))
    np.testing.assert_allclose(values, slow(*args), atol=tolerance)
    for i, gradient in enumerate(gradients):
        step = 1e-4 * args[i] * rng.normal(size=args[i].shape)
        up, down = (slow(*args[:i], args[i] + d, *args[i + 1 :]) for d in (step, -step))
        terms = gradient * step
        error = abs(terms.sum() - (up - down).sum() / 2)
        assert error < tolerance * abs(terms).sum()


@pytest.mark.parametrize(("n", "m"), SHAPES)
def test_a_matrix_of_nearly_lower_rank_keeps_the_value_accurate(n, m):
    x, matrix, variance = near_the_plane(n, m, 1)
    matrix[:, 0] = matrix[:, 1] + 1e-4 * matrix[:, 0]
    values, gradients = jax.device_get(fast(x, matrix, variance))
    np.testing.assert_allclose(values, slow(x, matrix, variance), rtol=0.01, atol=0.01)
    assert all(np.isfinite(gradient).all() for gradient in gradients)


def test_second_derivative_matches_the_textbook(x64):
    x, matrix, _ = problem(3, 1)

    def moved(t):
        return x[0] + t, matrix - t, np.eye(3) * (1 + t * x[1] ** 2)

    def value(t):
        x, matrix, covariance = moved(t)
        return log_gaussian_integral(x, matrix, variance=jnp.diag(covariance))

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
