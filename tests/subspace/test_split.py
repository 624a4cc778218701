import jax
import numpy as np
import pytest
from jax.test_util import check_grads

from foliax import subspace
from foliax.errors import InputError


@jax.jit
def pieces(matrix, x):
    return {
        "inverse": subspace.pseudo_inverse(matrix),
        "coordinates": subspace.coordinates(matrix, x),
        "along": subspace.project(matrix, x),
        "across": subspace.project_complement(matrix, x),
        "columns": subspace.column_basis(matrix),
        "complement": subspace.complement_basis(matrix),
        "volume": subspace.log_volume(matrix),
    }


@pytest.mark.parametrize("shape", [(2, 1), (7, 3), (4, 4), (3, 0)])
def test_pieces_match_their_definitions(x64, shape):
    rng = np.random.default_rng(0)
    a, x = rng.normal(size=shape), rng.normal(size=(5, shape[0]))
    got = jax.device_get(pieces(a, x))
    inverse = np.linalg.inv(a.T @ a) @ a.T
    basis = np.hstack([got["columns"], got["complement"]])
    for value, expected in [
        (got["inverse"], inverse),
        (got["coordinates"], x @ inverse.T),
        (got["along"], x @ a @ inverse),
        (got["across"], x - x @ a @ inverse),
        (got["volume"], np.linalg.slogdet(a.T @ a)[1] / 2),
        (basis.T @ basis, np.eye(shape[0])),
        (a.T @ got["complement"], 0),
    ]:
        np.testing.assert_allclose(value, expected, atol=1e-10)


def test_derivatives_match_finite_differences(x64):
    rng = np.random.default_rng(1)
    check_grads(pieces, (rng.normal(size=(5, 2)), rng.normal(size=5)), 1, ["rev"])


def test_nearly_dependent_columns_keep_their_volume_in_float32():
    a = np.float32([[1, 1], [1e-4, 0], [0, 1e-4]])  # AᵀA rounds to a singular matrix
    assert subspace.log_volume(a) == pytest.approx(np.log(2e-8) / 2, abs=1e-3)


@pytest.mark.parametrize("shape", [(2, 3), (3,)])
def test_a_matrix_that_is_not_tall_is_refused(shape):
    with pytest.raises(InputError, match="rows as columns"):
        subspace.pseudo_inverse(np.ones(shape))
