"""The gradient of a user's own family."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import foliax
from foliax.priors import HalfNormal
from foliax.regression.families._own import Own
from tests.quick import quick_compilation  # noqa: F401

pytestmark = pytest.mark.usefixtures("x64")


def gradient(log_likelihood, y, eta, log_b):
    law = Own(
        "identity", foliax.Family("a", log_likelihood, parameters={"b": HalfNormal(1)})
    )
    total = jax.grad(lambda *at: law.kernel((y,), at[0], at[1:]).sum(), (0, 1))
    return jax.jit(total)(eta, log_b)


def test_a_branch_that_is_not_taken_leaves_it_right():
    def root(y, mu, b):
        return -jnp.where(y > mu, jnp.sqrt(y - mu), jnp.sqrt(mu - y)) / b

    slopes, in_b = gradient(root, np.array([4.0, -1.0]), np.zeros(2), np.log(2))
    np.testing.assert_allclose(slopes, [1 / 8, -1 / 4])
    assert in_b == pytest.approx(3 / 2)


def test_a_row_whose_derivative_is_nan_leaves_the_others_theirs():
    def distance(y, mu, b):
        return -jnp.sqrt((y - mu) ** 2) / b

    slopes, in_b = gradient(distance, np.array([3.0, 0.0]), np.zeros(2), 0.0)
    np.testing.assert_allclose(slopes, [1, 0])
    assert in_b == pytest.approx(3)
