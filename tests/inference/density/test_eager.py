"""NumPy takes the compiled sweep's steps, and a density is compiled only once."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import foliax
from foliax.inference import Problem
from foliax.inference._warmup import Choice
from foliax.inference.density import Density, _eager, _moves
from foliax.inference.density._affine import with_root
from foliax.inference.density._batched import batched
from foliax.inference.density._modes import among_modes
from foliax.inference.density._peak import Peak
from foliax.inference.density._tall import choose_flow
from foliax.samplers import ConjugateState, Frame, Mapped
from tests.inference.density.test_auto import assert_normal, sample
from tests.inference.density.test_parts import chain_density, chain_points
from tests.shared import SLOW

pytestmark = pytest.mark.usefixtures("x64")


@pytest.fixture
def compiled():
    """A list that grows with each program that XLA compiles, or reads from the disk."""
    found = []

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            found.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield found
    jax.monitoring.unregister_event_duration_listener(listen)


def through_maps(problem, random):
    affine = with_root(np.zeros(3), np.eye(3) + 0.05 * random.normal(size=(3, 3)))
    flow = choose_flow(*chain_points(random, 300)).flow
    assert flow.inner is not None
    target = Mapped(Mapped(Mapped(problem.target, affine), flow), affine)
    return replace(problem, target=target, dense=2)


def in_two_modes(problem, random):
    roots = 0.4 * np.eye(3) + 0.05 * random.normal(size=(2, 3, 3))
    peaks = map(Peak, np.array([[0.5, 0.2, 0], [-0.5, 0.2, 0]]), roots, (0.0, 0.5))
    return among_modes(problem, list(peaks))


@pytest.mark.parametrize("pose", [through_maps, pytest.param(in_two_modes, marks=SLOW)])
def test_from_the_same_noise_numpy_takes_the_compiled_step(pose):
    random = np.random.default_rng(0)
    problem = pose(Problem(Density.of(chain_density, np.zeros(3)), 3, 3, 1, 1), random)
    frame = jax.tree.map(
        lambda a: a + 0.05 * random.normal(size=a.shape),
        Frame.standard(problem.dimension, problem.dense),
    )
    sweep = Choice(problem, frame, rung=2, turns=2, singles=1).sweep(local=0.3)
    z = random.normal(size=(40, problem.dimension))
    noise = [random.normal(size=(40, stage.size + 3)) for stage in sweep.stages]

    @jax.jit
    @jax.vmap
    def judge(z, noise):
        return sweep.advance(
            (None, [a[None] for a in noise]), sweep.foliation.state_at(z)
        )

    expected, info = judge(z, noise)
    leaves = batched(sweep.foliation)
    with np.errstate(all="ignore"):
        state = ConjugateState(z, *leaves(z)[:2], z)
        state, report = _moves.advance(leaves, sweep, noise, state)
    assert np.sum((info.acceptance > 0.05) & (info.acceptance < 0.99)) > 10
    for found, right in zip(
        (*state[1:], report[:, 1:3]), (*expected[1:], info[0]), strict=True
    ):
        np.testing.assert_allclose(found, right, rtol=1e-4, atol=1e-4)


def test_new_data_of_the_same_shape_compile_nothing(compiled):
    import numpyro
    from numpyro.distributions import HalfNormal, Normal

    def model(y, error):
        numpyro.sample("other", HalfNormal())
        numpyro.sample(
            "y", Normal(numpyro.sample("mean", Normal(0, 1e3)), error), obs=y
        )

    y = np.arange(4.0)
    for error, programs in ((3.0, 2), (0.7, 0)):
        y += 10  # The same array, with new values.
        compiled.clear()
        mean = sample(model, args=(y, error))["mean"].values
        assert len(compiled) == programs, compiled
        assert_normal((mean - y.mean()) / (error / 2))


def hidden_in_a_program(y):
    return jax.jit(lambda x: -0.5 * jnp.sum((x - y) ** 2))


def hidden_in_a_loop(y):
    def step(total, x):
        return total - 0.5 * (x - float(y[0])) ** 2, None

    return lambda x: jax.lax.scan(step, 0.0, x)[0]


def hidden_in_a_rule(y):
    function = jax.custom_jvp(lambda x: -0.5 * jnp.sum((x - y) ** 2))
    function.defjvp(lambda x, dx: (function(*x), (y - x[0]) @ dx[0]))
    return function


def hidden_in_a_callback(y):
    def on_host(x):
        shape = jax.ShapeDtypeStruct(y.shape, float)
        fetched = jax.pure_callback(partial(np.array, y), shape)
        return -0.5 * jnp.sum((x - fetched) ** 2)

    return on_host


@pytest.mark.parametrize(
    "make",
    [hidden_in_a_program, hidden_in_a_loop, hidden_in_a_rule, hidden_in_a_callback],
)
def test_no_program_serves_data_other_than_its_own(make):
    both = {y: Density.of(make(np.full(2, y)), np.zeros(2)) for y in (3.0, 4.0)}
    for y, density in both.items():
        log_p, gradients = density(np.zeros((1, 2)))
        assert (*log_p, *gradients[0]) == (-(y**2), y, y)


@SLOW
def test_a_sweep_is_compiled_once_that_pays_and_then_serves_new_data(
    compiled, monkeypatch
):
    monkeypatch.setattr(_eager, "COMPILE_WORK", 3e8)
    for centre, programs in ((3.3, 1), (4.4, 0)):
        compiled.clear()
        x = sample(lambda x, c=centre: -0.5 * (x - c) ** 2, 0.0, chains=20, draws=3000)[
            "x"
        ]
        assert sum("advance" in name for name in compiled) == programs
        assert x.shape == (20, 3000)
        assert_normal(x.values - centre)


@SLOW
def test_a_checkpoint_goes_on_as_if_unbroken_and_refuses_other_data(tmp_path):
    def run(name, draws, centre=3.0):
        options = {"draws": draws, "checkpoint": tmp_path / name}
        return sample(
            lambda x: -0.5 * jnp.sum((x - centre) ** 2), np.zeros(2), **options
        )["x"]

    run("broken", 500)
    np.testing.assert_array_equal(run("broken", 800), run("whole", 800))
    assert run("broken", None).sizes["chain"] == 8
    with pytest.raises(foliax.InputError, match="other data"):
        run("broken", 2000, centre=3.1)
