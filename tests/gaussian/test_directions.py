"""The thesis's samplers."""

import numpy as np
import pytest

from foliax import gaussian
from foliax.errors import InputError
from tests.gaussian.truth import check_draws, with_spectrum

SPECTRA = {
    "identity": np.ones(40),
    "repeated": np.repeat([1.0, 3, 1e4], 20),
    "small": np.geomspace(1, 1e4, 10),
    "large": np.geomspace(1e-4, 1e4, 500),
    "clusters": np.repeat([1e-8, 1], 50),
}


@pytest.mark.parametrize("name", SPECTRA)
def test_directions_give_the_covariance_along_every_eigenvector(name):
    precision = with_spectrum(SPECTRA[name])
    root = np.linalg.cholesky(precision)
    for result in (gaussian.eliminate(precision), gaussian.sweep(precision, 1.0)):
        singular = np.linalg.svd(result.directions @ root, compute_uv=False)
        np.testing.assert_allclose(singular, 1, atol=1e-6)


def test_elimination_gives_the_mean_and_the_cholesky_factor():
    precision, shift = with_spectrum(SPECTRA["small"]), np.arange(10)
    mean, cholesky, _ = gaussian.eliminate(precision, shift)
    np.testing.assert_allclose(mean, np.linalg.solve(precision, shift), rtol=1e-9)
    np.testing.assert_allclose(cholesky, np.linalg.cholesky(precision), atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"preconditioner": np.tri(10)},
        {"directions": np.tri(10)},
        {"directions": np.ones((10, 10))},
        {"directions": lambda step, point, gradient: point**2},
    ],
)
@pytest.mark.parametrize("spectrum", [SPECTRA["small"], np.repeat([1, 2], 5)])
def test_one_sweep_from_far_away_ends_at_an_exact_draw(spectrum, options):
    precision, start = with_spectrum(spectrum), np.full((800, 10), 100.0)
    path = gaussian.sweep(precision, np.arange(10), start, **options).path
    np.testing.assert_array_equal(path[:, 0], start)
    check_draws(path[:, -1], precision, np.arange(10))


def printed(precision, point, noise):
    """Algorithm 8 with its short recurrence, for a row of `noise` in each step."""
    gradient = point @ precision
    direction = residual = gradient
    for z in noise:
        image = direction @ precision
        curve = np.vecdot(direction, image)[:, None]
        move = z[:, None] / curve**0.5 - np.vecdot(direction, gradient)[:, None] / curve
        point, gradient = point + move * direction, gradient + move * image
        ratio = np.vecdot(residual, residual) / np.vecdot(residual, image)
        residual = residual - ratio[:, None] * image
        direction = residual - np.vecdot(residual, image)[:, None] / curve * direction
    return point


def test_the_printed_sampler_fails_where_ours_passes():
    rng = np.random.default_rng(0)
    start, noise = rng.random((4000, 10)), rng.normal(size=(10, 4000))
    mild, hard = (with_spectrum(np.geomspace(1, top, 10)) for top in (4, 1e6))
    check_draws(printed(mild, start, noise), mild)
    check_draws(gaussian.sweep(hard, start=start).path[:, -1], hard)
    with pytest.raises(AssertionError):
        check_draws(printed(hard, start, noise), hard)


def test_a_preconditioned_sweep_is_the_sweep_of_the_transformed_problem():
    precision, root = with_spectrum(np.arange(1, 7)), np.tri(6)
    shift, start = np.arange(6), np.ones(6)
    plain = gaussian.sweep(root.T @ precision @ root, shift @ root, start)
    ours = gaussian.sweep(precision, shift, root @ start, preconditioner=root)
    np.testing.assert_allclose(ours.path, plain.path @ root.T, atol=1e-7)


def test_coordinate_directions_are_eliminations():
    precision = with_spectrum(np.arange(1, 7))
    result = gaussian.sweep(precision, directions=np.eye(6))
    expected = gaussian.eliminate(precision).directions
    np.testing.assert_allclose(result.directions, expected, atol=1e-12)
    assert not result.fresh.any()


def test_bad_directions_are_named():
    with pytest.raises(InputError, match="`directions` must be 3 × 3"):
        gaussian.sweep(np.eye(3), directions=np.eye(2))
    with pytest.raises(InputError, match="`directions` has missing"):
        gaussian.sweep(np.eye(3), directions=lambda *_: np.full(3, np.nan))
