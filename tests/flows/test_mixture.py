import jax
import numpy as np
import pytest
from scipy.special import log_expit, logsumexp

from foliax.flows._mixture import Mixture, invert, transform


def slow(mixture, x):
    weight, mean, rate = (np.float64(a) for a in mixture)
    u, weight = (x - mean) * rate, weight / weight.sum(0)
    below, above = (logsumexp(log_expit(v), 0, weight) for v in (u, -u))
    density = logsumexp(log_expit(u) + log_expit(-u), 0, weight * rate)
    return below - above, density - below - above


def problem(spread, dtype):
    """Mixtures from mild to widely separated, and points from near to very far."""
    rng = np.random.default_rng(0)
    a, b, c, x = rng.normal(size=(4, 5, 40, 50))
    mixture = np.exp(spread * a), spread**3 * b, np.exp(np.clip(spread * c, -4, 4))
    x = x[0] * np.logspace(-1, 6, 50)
    return Mixture(*(p.astype(dtype) for p in mixture)), x.astype(dtype)


@pytest.mark.parametrize("spread", [0.1, 1, 3])
def test_the_map_matches_its_definition(spread):
    mixture, x = problem(spread, np.float32)
    y, log_slope = jax.jit(transform)(mixture, x)
    expected = slow(mixture, x)
    np.testing.assert_allclose(y, expected[0], rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(log_slope, expected[1], rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("spread", [0.1, 1])
def test_the_closed_form_derivative_matches_differences(x64, spread):
    point = jax.tree.map(lambda a: a[..., :25], problem(spread, np.float64))
    rng = np.random.default_rng(1)
    step = jax.tree.map(lambda a: a * rng.normal(size=a.shape), point)
    up, down = (
        slow(*jax.tree.map(lambda a, b, h=h: a + h * b, point, step))
        for h in (1e-6, -1e-6)
    )
    found = jax.jit(lambda a, b: jax.jvp(transform, a, b)[1])(point, step)
    np.testing.assert_allclose(found, np.subtract(up, down) / 2e-6, 1e-5, 1e-5)


batched_invert = jax.jit(jax.vmap(invert, (1, 0)))


@pytest.mark.parametrize("spread", [0.1, 1, 3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_inverse_is_right_to_rounding(x64, dtype, spread):
    mixture, y = problem(spread, dtype)
    x = np.array(batched_invert(mixture, y))
    assert x.dtype == dtype
    near, slack = 20 * np.finfo(dtype).eps * (1 + abs(np.stack([x, y])))
    assert (slow(mixture, np.float64(x) - near)[0] <= y + slack).all()
    assert (slow(mixture, np.float64(x) + near)[0] >= y - slack).all()


def test_the_inverse_has_the_implicit_derivative(x64):
    mixture, y = jax.tree.map(lambda a: a[..., 0, 7], problem(1, np.float64))
    rng = np.random.default_rng(1)
    value_and_grad = jax.jit(jax.value_and_grad(lambda args: invert(*args)))
    flat, structure = jax.tree.flatten((mixture, y))
    for i, gradient in enumerate(jax.tree.leaves(value_and_grad((mixture, y))[1])):
        step = 1e-6 * rng.normal(size=flat[i].shape)
        ends = [[*flat[:i], flat[i] + d, *flat[i + 1 :]] for d in (step, -step)]
        up, down = (float(value_and_grad(structure.unflatten(e))[0]) for e in ends)
        assert up != down
        assert np.sum(np.array(gradient) * step) == pytest.approx((up - down) / 2, 1e-5)
