"""Fits share a process with one another, and with the user's own JAX."""

import gc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import foliax
from foliax import _compiled
from tests.quick import quick_compilation  # noqa: F401
from tests.shared import SLOW
from tests.test_compiled import executables

pytestmark = pytest.mark.filterwarnings("ignore::foliax.ConvergenceWarning")
SHORT = {"chains": 4, "draws": 10, "seed": 0, "progress": False}


def test_a_fit_shares_arrays_with_jax_in_float32():
    y, x, weights = np.random.default_rng(0).uniform(1, 2, (3, 30))
    knots = np.array([0.5, 0.5])
    family = foliax.Family("own", lambda y, mu: -jnp.sum(knots * (y - mu) ** 2))
    before = jax.jit(lambda b: sum((a * b).sum() for a in (y, x, weights, knots)))
    total = before(1.0)
    data = {"y": y, "x": x}
    foliax.fit("y ~ x", data, family=family, weights=weights, **SHORT).log_likelihood()
    after = jax.jit(lambda *arrays: sum(a.sum() for a in arrays))(y, x, weights, knots)
    assert after.dtype == np.float32 and after == pytest.approx(total)


@SLOW
def test_fits_and_densities_of_new_shapes_hold_no_more_code():
    _compiled._latest.clear(), _compiled._repeated.clear()
    _compiled._uses.cache_clear(), _compiled._keep_outside_fits.cache_clear()
    random, counts = np.random.default_rng(0), []
    for size in range(1, 5):
        data = {f"x{j}": random.normal(size=40) for j in range(size)}
        foliax.fit("y ~ .", data | {"y": random.normal(size=40)}, **SHORT)
        counts.append(executables())
    assert counts[-1] <= counts[1]
    for size in range(2, 6):  # The last two keep their code, for new data.
        foliax.sample(lambda x: -x @ x, np.zeros(size), **SHORT)
        gc.collect()
        counts.append(executables())
    assert counts[-1] <= counts[-3]
