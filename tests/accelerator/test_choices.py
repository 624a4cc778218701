"""An accelerator's choices, made on a CPU, give the numbers of the CPU's own."""

import math
import os
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import foliax
from foliax import _elementary
from foliax._arrays import add_rows
from foliax._compiled import jit
from foliax.inference._placement import Layout
from foliax.regression.many import _jobs
from foliax.regression.posterior import _assembly, _tiles
from tests.inference.stopped import draws_of, fit
from tests.quick import quick_compilation  # noqa: F401
from tests.regression.compare import assert_moments, moments
from tests.regression.simulate import predictors, problem_of, respond
from tests.shared import SLOW


def binary(rows):
    """Its predictor is near 0, where a product of the likelihoods is largest."""
    random = np.random.default_rng(0)
    data = predictors(random, rows)
    return data.assign(y=respond(random, "bernoulli", 0.1 * data.z))


def evaluated(model):
    """The shape of the tiles, and the densities and gradients at some positions."""
    problem = problem_of(model)
    position = np.random.default_rng(0).normal(size=(problem.dimension, 3))
    both = jit(lambda a, x: (a.evaluate_batch(x)[0], a.gradient_batch(x)))
    shape = problem.target.likelihoods[0].tiles.weight.shape
    return shape, *both(problem.target, position)


@pytest.mark.parametrize(
    ("formula", "settings", "tiles"),
    [
        ("y ~ x + z + (1 | few)", {}, 1),
        pytest.param(
            "y ~ (1 + z | parent)", {"ACCELERATOR_TILE": 80_000}, 2, marks=SLOW
        ),
        pytest.param(
            "y ~ x", {"ACCELERATOR_TILE": 80_000, "MAX_COPIED": 0}, 2, marks=SLOW
        ),
    ],
)
@pytest.mark.usefixtures("x64")
def test_long_tiles_give_the_density_and_gradient_of_short_ones(
    formula, settings, tiles, monkeypatch, request
):
    for name, value in settings.items():
        monkeypatch.setattr(_tiles, name, value)
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    model = foliax.Model(formula, binary(7001), family="bernoulli")
    short, density, gradient = evaluated(model)
    request.getfixturevalue("as_gpu")
    long, *found = evaluated(model)
    assert short[1] <= _tiles.LONGEST < long[1]
    assert long[0] == tiles
    np.testing.assert_allclose(found[0], density, rtol=1e-9)
    np.testing.assert_allclose(found[1], gradient, atol=1e-3)


@SLOW
@pytest.mark.usefixtures("x64", "as_gpu")
def test_the_product_that_serves_short_tiles_would_overflow_in_long_ones(monkeypatch):
    monkeypatch.setattr(_assembly, "LONGEST", math.inf)
    model = foliax.Model("y ~ x", binary(7001), family="bernoulli")
    assert not np.isfinite(evaluated(model)[1]).any()


@pytest.mark.usefixtures("x64", "as_gpu")
def test_rows_added_as_whole_numbers_lose_only_rounding_at_any_scale():
    random = np.random.default_rng(0)
    index = random.integers(5, size=4000)
    values = random.standard_cauchy((4000, 6)) * [1, 1e-200, 1e200, 0, 1, 1]
    values[:, 4], values[7, 5] = np.abs(values[:, 4]), np.inf
    found = np.asarray(jit(add_rows)(np.zeros((5, 6)), index, values))
    exact = [[math.fsum(column) for column in values[index == i].T] for i in range(5)]
    size = np.abs(values).sum(0)
    assert np.all(np.abs(found - exact)[:, :5] <= 1e-15 * size[:5])
    assert not np.isfinite(found[:, 5]).any()


@pytest.mark.usefixtures("x64", "as_gpu")
def test_an_accelerator_keeps_its_own_elementary_functions():
    for function in (_elementary.exp, _elementary.log1p):
        steps = str(jax.make_jaxpr(lambda x, f=function: f(x))(jnp.ones(2)))
        assert f"= {function.__name__} " in steps


@pytest.mark.usefixtures("as_gpu")
def test_a_fit_has_the_same_posterior_and_leaves_the_settings_alone(monkeypatch):
    result = fit()
    assert (result._ending.chains, result._ending.batches) == (64, 1)
    assert Layout.choose(1e7, None) == Layout(16, 1)
    assert result.converged
    assert jax.config.jax_default_matmul_precision is None
    found = draws_of(result)
    np.testing.assert_array_equal(draws_of(fit()), found)
    monkeypatch.setattr(jax, "default_backend", lambda: pytest.fail("JAX was started"))
    plain = draws_of(fit(method="auto"))
    for parameter in range(found.shape[2]):
        assert_moments(found[..., parameter], moments(plain[..., parameter]))


@pytest.mark.usefixtures("x64", "as_gpu")
def test_rows_that_the_device_cannot_hold_are_refused(monkeypatch):
    known = {"bytes_limit": 3e7, "bytes_in_use": 1e7}
    card = SimpleNamespace(device_kind="card", memory_stats=lambda: known)
    monkeypatch.setattr(jax, "local_devices", lambda: [card])
    with pytest.raises(foliax.InputError, match=r"on the card, and 20 MB .*split="):
        foliax.fit("y ~ x", binary(50_000), family="bernoulli")


@SLOW
@pytest.mark.usefixtures("as_gpu")
def test_workers_take_all_jobs_and_keep_off_the_accelerator():
    def where(_):
        return os.getpid(), jax.config.jax_platforms

    def run(cores):
        return {
            e.value for e in _jobs.run_jobs(where, int, 3, cores=cores, progress=False)
        }

    assert all(pid != os.getpid() and kind == "cpu" for pid, kind in run(None))
    assert run(1) == {where(0)}
