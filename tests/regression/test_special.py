"""The vectorised special functions against SciPy's."""

import math

import jax
import numpy as np
import pytest
from scipy import special

from foliax._elementary import exp
from foliax.regression._special import (
    log_gamma,
    log_rising,
    logistic_tails,
    normal_tails,
    softplus,
)
from foliax.regression.families._links import log_chances

pytestmark = pytest.mark.usefixtures("x64")
RANDOM = np.random.default_rng(0)
POSITIVE = 10 ** RANDOM.uniform(-12, 17, 2000)
REAL = np.concatenate([RANDOM.normal(0, 3, 1000), RANDOM.uniform(-700, 700, 1000), [0]])


def test_softplus_and_its_slope():
    value, slope = jax.jit(jax.vmap(jax.value_and_grad(softplus)))(REAL)
    np.testing.assert_allclose(value, np.logaddexp(0, REAL), rtol=1e-14)
    np.testing.assert_allclose(slope, special.expit(REAL), rtol=1e-14)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-13), (np.float32, 1e-5)])
def test_logistic_tails_and_their_slopes(dtype, rtol):
    x = REAL.clip(-80, 80).astype(dtype)
    tails, slopes = jax.jvp(logistic_tails, (x,), (np.ones_like(x),))
    for sign, tail, slope in zip((1, -1), tails, slopes, strict=True):
        np.testing.assert_allclose(tail, special.log_expit(sign * x), rtol=rtol)
        np.testing.assert_allclose(slope, sign * special.expit(-sign * x), rtol=rtol)


def test_log_gamma():
    found = jax.jit(log_gamma)(POSITIVE)
    np.testing.assert_allclose(found, special.gammaln(POSITIVE), rtol=1e-13, atol=1e-13)


@pytest.mark.parametrize("count", [0, 1, 40])
def test_log_rising_does_not_cancel(count):
    exact = [math.fsum(math.log(a + i) for i in range(count)) for a in POSITIVE]
    np.testing.assert_allclose(jax.jit(log_rising)(POSITIVE, count), exact, atol=1e-10)


def test_links_keep_both_tails():
    success, failure = jax.jit(log_chances, static_argnums=0)("probit", REAL)
    np.testing.assert_allclose(success, special.log_ndtr(REAL), rtol=1e-9, atol=1e-300)
    np.testing.assert_allclose(failure, special.log_ndtr(-REAL), rtol=1e-9, atol=1e-300)
    eta = REAL[REAL < 50]
    success, failure = jax.jit(log_chances, static_argnums=0)("cloglog", eta)
    np.testing.assert_allclose(success, np.log(-np.expm1(-np.exp(eta))), atol=1e-12)
    np.testing.assert_allclose(failure, -np.exp(eta), rtol=1e-14, atol=1e-15)


def test_the_normal_tails_slopes():
    x = np.linspace(-30, 30, 121)
    slopes = jax.jit(lambda x: jax.jvp(normal_tails, (x,), (1 + 0 * x,))[1])(x)
    hazard = np.exp(-(x**2) / 2 - special.log_ndtr(x)) / math.sqrt(math.tau)
    np.testing.assert_allclose(slopes, [hazard, -hazard[::-1]], rtol=1e-11)


def test_exp_to_the_last_bits_and_at_its_edges():
    np.testing.assert_allclose(jax.jit(exp)(REAL), np.exp(REAL), rtol=5e-16)
    edges = np.array([-np.inf, -1e300, -750, 0, 710, 1e300, np.inf, np.nan])
    right = [0, 0, 0, 1, np.inf, np.inf, np.inf, np.nan]
    np.testing.assert_array_equal(jax.jit(exp)(edges), right)
