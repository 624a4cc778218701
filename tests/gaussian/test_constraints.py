import numpy as np
import pytest
from scipy import sparse

from benchmarks.gaussian.fields import lattice, proper, ridge, rough
from foliax import gaussian
from foliax.errors import InputError
from tests.gaussian.truth import check_draws, dense

ONES, TIME = np.ones(20), np.linspace(2000, 2020, 20)
SECOND = sparse.csr_array(np.diff(np.eye(20), 2, axis=0))
WALK, GRID = SECOND.T @ SECOND, rough(4, 5)
MAP = sparse.block_diag([rough(3, 4), [[0.0]], lattice(6), [[0.0]]], "csr")
SPACE_TIME = sparse.kron(lattice(4), lattice(5), "csr")
MARGINS = np.vstack([np.kron(np.eye(4), np.ones(5)), np.kron(np.ones(4), np.eye(5))])
RANDOM = np.random.default_rng(0).random((3, 20))

# The precision, the constraints, their values, and further options.
CASES = {
    "proper": (proper(4, 5), RANDOM, [1, -2, 3], {}),
    "nearly intrinsic": (ridge(GRID, 1e-10), ONES, 0, {}),
    "intrinsic": (GRID, ONES, 5, {}),
    "weighted, and more": (GRID, RANDOM, [1, -2, 3], {}),
    "islands": (MAP, gaussian.sum_to_zero(MAP), 0, {}),
    "second order": (WALK, [ONES, TIME / 2000], [0, 0.01], {}),
    "fixed start": (WALK, np.eye(2, 20), [1, 2], {"null_space": TIME}),
    "space by time": (SPACE_TIME, MARGINS, MARGINS @ TIME / 2000, {}),
}


@pytest.mark.parametrize(
    ("form", "method"),
    [
        (sparse.csc_matrix, "auto"),
        (sparse.coo_array, "krylov"),
        (dense, "auto"),
        (sparse.csr_array, "conjugate_gradient"),
        (lambda precision: precision.dot, "auto"),
    ],
)
@pytest.mark.parametrize("name", CASES)
def test_draws_are_those_of_the_restricted_density(name, form, method):
    precision, constraints, values, options = CASES[name]
    options = options | {"constraints": constraints, "values": values}
    shift = np.sin(np.arange(20)) + 0.5
    x = gaussian.sample(form(precision), shift, 400, method, **options)
    check_draws(x, precision, shift, constraints, values)


def test_centring_a_proper_field_fails_the_check():
    precision = ridge(GRID, 0.01) + sparse.diags_array(np.arange(20) // 19 * 50.0)
    x = gaussian.sample(precision + sparse.diags_array(np.arange(20.0)), draws=400)
    with pytest.raises(AssertionError):
        check_draws(x - x.mean(1, keepdims=True), precision, 0, ONES)


def test_many_components_need_no_dense_array(library):
    precision = sparse.kron(sparse.eye_array(20_000), lattice(2), "csr")
    x = gaussian.sample(precision, draws=2, constraints=gaussian.sum_to_zero(precision))
    np.testing.assert_allclose(x[:, ::2], -x[:, 1::2], atol=1e-12)
    assert x.var() == pytest.approx(1 / 4, rel=0.03)


@pytest.mark.parametrize(
    ("precision", "options", "words"),
    [
        (MAP, {"constraints": ONES}, "4 null vectors.*only 1.*sum_to_zero"),
        (GRID, {"constraints": TIME - 2010}, "improper"),
        (WALK, {"constraints": ONES}, "not positive definite"),
        (dense(WALK), {"constraints": ONES}, "not positive definite"),
        (GRID, {"constraints": [ONES, 2 * ONES], "values": [1, 1]}, "contradict"),
        (GRID, {"constraints": ONES, "null_space": TIME}, "row 0 of `null_space`"),
        (GRID, {"constraints": RANDOM.T}, "a row of 20 entries"),
        (GRID, {"constraints": RANDOM, "values": [1, 2]}, "3 entries"),
        (GRID, {"values": 1}, "need `constraints`"),
    ],
)
def test_bad_constraints_are_named(precision, options, words):
    with pytest.raises(InputError, match=words):
        gaussian.sample(precision, **options)
