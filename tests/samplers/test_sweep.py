"""The sweep beside slow, obvious twins; and what it does with awkward input."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from blackjax.util import run_inference_algorithm
from scipy import stats

from foliax import InputError, geometry
from foliax.samplers import (
    Leaf,
    LogDensity,
    Method,
    Point,
    RandomWalk,
    Slice,
    laplace,
)
from foliax.samplers._surface import Surface
from tests.samplers.invariance import Bounded, Skewed

TARGET = Skewed.of(3)
DENSITY = LogDensity.of(Skewed.log_density, TARGET)
NEAR = TARGET.mode, TARGET.precision
STARTS = TARGET.exact(np.random.default_rng(0), 4)


def subsample(subsampler, noise, log_density, x, units):
    """One step on the density of x, whose coordinates are x = units @ z."""

    def at(z):
        return Point(z, log_density(x + units @ z), x + units @ z, jnp.asarray(False))

    origin = jnp.zeros_like(x)
    return subsampler.step(noise, Leaf(at(origin), at, None))[0].state


def recursive(point, generator, log_density, steps):
    """The thesis's Algorithm 4, line by line, with the first axis for a basis."""
    subsampler, *later = steps

    def along(alpha):
        return log_density(jnp.concatenate([alpha, point[1:]]))

    point = jnp.concatenate([subsampler(along, point[:1]), point[1:]])
    if len(point) == 1:
        return point
    axes = jnp.eye(len(point))
    leaf = geometry.MFlatLeaf(generator, axes[:, :1], axes[:, 1:], point)

    def conditional(beta):
        return leaf.conditional_log_density(log_density, beta)

    return leaf.embed(recursive(point[1:], leaf, conditional, later))


def twin_steps(kernel, key, subsampler, units):
    """The subsampler's steps, with the randomness that the sweep takes from `key`."""
    noises = [row for stage in kernel.noise(key, ())[1] for row in stage]
    return [
        lambda f, x, noise=noise, unit=unit: subsample(
            subsampler, noise, f, x, jnp.full((1, 1), unit)
        )
        for noise, unit in zip(noises, units, strict=True)
    ]


def one_sweep(kernel):
    return jax.jit(lambda key, start: kernel.step(key, kernel.init(start))[0].position)


def test_the_recursive_algorithm_gives_the_same_draw():
    subsampler = RandomWalk(0.8)
    kernel = Method("orthogonal_gibbs", subsampler=subsampler).kernel(DENSITY, NEAR)
    units = 1 / np.diag(np.linalg.cholesky(TARGET.precision))

    @jax.jit
    def twin(key, start):
        steps = twin_steps(kernel, key, subsampler, units)
        return recursive(start, DENSITY.potential, TARGET.log_density, steps)

    sweep, last_moved = one_sweep(kernel), 0
    for seed in range(24):
        key, start = jax.random.key(seed), STARTS[seed % 4]
        draw = np.asarray(sweep(key, start))
        np.testing.assert_allclose(draw, twin(key, start), atol=1e-8)
        last_moved += draw[-1] != start[-1]
    assert 8 < last_moved < 24  # So both verdicts were compared.


def test_the_euclidean_generator_gives_plain_gibbs():
    # As a bare function it takes the curved path, with Newton and the determinant.
    euclidean = geometry.convex(lambda x: 0.5 * x @ x)
    curved = Method("orthogonal_gibbs", euclidean, block_size=1).kernel(DENSITY, NEAR)
    named = Method("gibbs").kernel(DENSITY, NEAR)
    units = np.diag(TARGET.precision) ** -0.5

    def plain(kernel, key, point):
        for j, step in enumerate(twin_steps(kernel, key, Slice(), units)):

            def conditional(x, j=j, point=point):
                return TARGET.log_density(point.at[j].set(x[0]))

            point = point.at[j].set(step(conditional, point[j, None])[0])
        return point

    key = jax.random.key(0)
    for kernel in (curved, named):
        draw = np.asarray(one_sweep(kernel)(key, STARTS[0]))
        np.testing.assert_allclose(draw, jax.jit(plain)(kernel, key, STARTS[0]))
        assert np.all(draw != STARTS[0])


def test_kernels_run_in_blackjax_and_stopping_early_still_moves_every_axis():
    kernel = Method("gibbs", stop_after=1).kernel(DENSITY, NEAR)
    _, (states, _) = run_inference_algorithm(
        jax.random.key(0), kernel, 60, initial_position=STARTS[0]
    )
    moved = np.abs(np.diff(states.position, axis=0)) > 1e-9
    assert np.all(moved.sum(1) == 1)
    assert np.all(moved.sum(0) > 8)


class Useless(NamedTuple):
    """Gives a zero, a repeat and a NaN, as gradients can."""

    def noise(self, key, batch, dimension):
        return None

    def block(self, noise, known, size):
        return jnp.array([0.0, 1.0, 1.0, jnp.nan])[known.first] * jnp.ones((4, 1))


def test_zero_and_repeated_directions_are_replaced():
    method = Method("conjugate_directions", directions=Useless(), block_size=1)
    kernel = method.kernel(lambda x: -0.5 * x @ x, (np.zeros(4), np.eye(4)))
    keys = jax.random.split(jax.random.key(0), 500)
    draws = jax.jit(jax.vmap(one_sweep(kernel), (0, None)))(keys, np.zeros(4))
    assert np.linalg.eigvalsh(np.cov(np.asarray(draws).T)).min() > 0.4


def test_a_leaf_rejects_points_it_lacks_and_counts_failed_solves():
    def last_leaf_at(generator, start, changes):
        method = Method("orthogonal_gibbs", generator)
        leaves = method.kernel(lambda x: -0.5 * x @ x, (start, np.eye(2))).foliation

        def at(change):
            leaf, _ = leaves.leaf(None, leaves.init(start), 1, 1, 2)
            return leaf.at(leaf.start.coordinates + change)

        return jax.device_get(jax.jit(jax.vmap(at))(np.array(changes)))

    # The leaves of this generator are lines that leave the box through its side.
    boxed = geometry.Quadratic(np.array([[1, 0.9], [0.9, 1]]))
    points = last_leaf_at(boxed.restrict(geometry.Box(-1, 1)), np.zeros(2), [0.5, 9.0])
    assert np.isfinite(points.log_density).tolist() == [True, False]
    assert not points.unsolved.any()

    # This one is convex along the first axis only while |x₂| < 1.
    saddle = geometry.convex(lambda x: (1 - x[1] ** 2) * x[0] ** 2 + x[1] ** 2)
    points = last_leaf_at(saddle, np.array([0.1, 0.0]), [0.5, 3.0])
    assert points.unsolved.tolist() == [False, True]
    assert points.log_density[1] == -np.inf


def test_a_leaf_finds_its_points_where_plain_newton_steps_diverge():
    random = np.random.default_rng(0)
    design, axes = random.normal(size=(12, 3)), np.eye(3)[:, :2]
    f = geometry.GeneralizedLinear(geometry.Bernoulli(), design)
    f += geometry.Quadratic(0.01)
    start = np.array([0.3, -0.2, 0.1])
    moves = np.geomspace(0.1, 100, 8)[:, None] * random.normal(size=(8, 3))

    def search(move):
        surface = Surface.through(f, axes, f.along(axes), np.ones(2, bool), start)
        found = surface.find(move)
        plainly = surface._plain_newton(start + move).solved
        return found, plainly, f.gradient(start), jax.grad(f.value)(found.point)

    found, plainly, level, duals = jax.device_get(jax.jit(jax.vmap(search))(moves))
    assert plainly.any() and not plainly.all()
    assert found.solved.all()
    np.testing.assert_allclose(duals[:, :2], level[:, :2], atol=1e-9)
    np.testing.assert_allclose(found.point[:, 2], start[2] + moves[:, 2])
    variances = stats.logistic.pdf(found.point @ design.T)
    metrics = (design.T * variances[:, None] @ design + 0.01 * np.eye(3))[:, :2, :2]
    exact = np.linalg.slogdet(metrics)[1]
    np.testing.assert_allclose(found.log_determinant, exact, atol=1e-5)


def test_adaptation_moves_widths_the_right_way():
    assert Slice(8.0).adapt(0.2).width < 8.0 < Slice(8.0).adapt(0.7).width
    assert Slice(8.0).adapt(0.01).width == 2.0
    assert RandomWalk(1.0).adapt(0.1).scale < 1.0 < RandomWalk(1.0).adapt(0.7).scale


@pytest.mark.parametrize("dimension", [1, 2, 7, 12, 30])
@pytest.mark.parametrize("size", [None, 1, 2, 5, 40])
def test_blocks_cover_each_direction_once(dimension, size):
    for name in ("gibbs", "orthogonal_gibbs"):
        stages = Method(name, block_size=size).stages(dimension)
        sizes = [stage.size for stage in stages for _ in range(stage.blocks)]
        assert sum(sizes) == dimension
        assert size is None or set(sizes[:-1]) <= {size}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "gibs"}, "Did you mean 'gibbs'"),
        ({"subsampler": "slise"}, "Did you mean 'slice'"),
        ({"subsampler": Slice}, "must be a pytree"),
        ({"block_size": 0}, "whole number"),
        ({"stop_after": 1.5}, "whole number"),
        ({"scan": "backwards"}, "Choose from"),
        ({"generator": jnp.sum}, "Wrap a convex function"),
        ({"name": "gibbs", "generator": geometry.Euclidean()}, "use orthogonal_gibbs"),
        ({"name": "conjugate_directions", "generator": Bounded().prior}, "quadratic"),
        ({"name": "orthogonal_gradient", "directions": np.eye(3)}, "its own"),
        ({"directions": np.ones((3, 3))}, "independent columns"),
        (
            {"generator": geometry.Quadratic(np.array([1.0, -1, 1]))},
            "not strictly convex",
        ),
        ({"generator": geometry.Exponential() + geometry.Euclidean()}, "outside"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        method = Method(**{"name": "orthogonal_gibbs", **options})
        method.kernel(DENSITY, (np.ones(3), np.eye(3)))


def test_laplace_leaves_a_saddle_for_a_mode():
    def log_density(x):
        return -((x[0] ** 2 - 1) ** 2) - x[1] ** 2

    centre, precision = laplace(log_density, np.zeros(2))
    np.testing.assert_allclose(np.abs(centre), [1, 0], atol=1e-9)
    np.testing.assert_allclose(precision, np.diag([8, 2]), atol=1e-6)
