"""Every named sampler and every subsampler leaves its target as it is."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from examples.thesis_bias import as_printed
from foliax import InputError, geometry
from foliax.samplers import DualLeaves, LogDensity, Method, _rejection, metropolis
from tests.samplers.invariance import (
    Bounded,
    Skewed,
    TwoModes,
    assert_biased,
    assert_invariant,
)

SMALL, LARGE, BOUNDED, TWO_MODES = Skewed.of(3), Skewed.of(5), Bounded(), TwoModes()
DENSITIES = {each: LogDensity.of(each.log_density) for each in (BOUNDED, TWO_MODES)}


def skewed(method, target=SMALL, draws=()):
    """With an approximation that is a little off, as any real one is."""
    density = LogDensity.of(Skewed.log_density, target)
    return method.kernel(density, (target.mode - 0.1, 0.8 * target.precision), draws)


class ByLevel(NamedTuple):
    """A user's rule: random directions, bent by the dual coordinates already fixed."""

    def noise(self, key, batch, dimension):
        return jax.random.normal(key, (*batch, dimension, dimension))

    def block(self, noise, known, size):
        columns = jax.lax.dynamic_slice_in_dim(noise, known.first, size, axis=1)
        return columns + jnp.sin(known.level).sum()


def softened(point):
    return jnp.sum(jnp.sqrt(1 + point**2)) + 0.1 * (point @ point + point.sum() ** 2)


GRADIENT = Method("orthogonal_gradient", subsampler="slice")
SKEWED = {
    "gibbs": (Method("gibbs"), SMALL),
    "random scan": (Method("gibbs", scan="random", subsampler="independence"), SMALL),
    "conjugate directions in uneven blocks": (
        Method("conjugate_directions", subsampler="elliptical", block_size=3),
        LARGE,
    ),
    "BlackJAX's NUTS": (Method("conjugate_directions", subsampler="nuts"), SMALL),
    "a user's rule, stopped early": (
        Method("conjugate_directions", directions=ByLevel(), stop_after=2),
        SMALL,
    ),
    "slices along a block's axes": (
        Method("conjugate_directions", subsampler="slice", block_size=3),
        SMALL,
    ),
    "orthogonal gibbs in uneven blocks": (Method("orthogonal_gibbs"), LARGE),
    "another generator": (
        Method("orthogonal_gibbs", geometry.convex(softened), subsampler="random_walk"),
        SMALL,
    ),
    "orthogonal gradient": (GRADIENT, SMALL),
}


@pytest.mark.parametrize("name", SKEWED)
def test_a_skewed_target_is_unchanged(name):
    method, target = SKEWED[name]
    verdict = assert_invariant(skewed(method, target), target, travel=0.4)
    assert not verdict.info.failed_solves.any()


def test_a_regressions_generator_in_hamiltonian_blocks_of_one_changes_nothing():
    rates = geometry.GeneralizedLinear(geometry.Poisson(), SMALL.unmix, SMALL.shapes)
    generator = rates + geometry.Quadratic(0.1)
    method = Method("orthogonal_gibbs", generator, None, "hamiltonian", block_size=1)
    kernel = skewed(method, draws=SMALL.exact(np.random.default_rng(1), 20))
    assert not assert_invariant(kernel, SMALL).info.failed_solves.any()
    with pytest.raises(InputError, match="rows of 3 numbers"):
        skewed(method, draws=np.zeros(3))


@pytest.mark.parametrize(
    ("name", "subsampler", "block_size"),
    [
        ("gibbs", "adaptive_rejection", 1),
        ("conjugate_directions", "elliptical", 2),
        ("conjugate_directions", "random_walk", 2),
        ("conjugate_directions", "hamiltonian", 2),
        ("orthogonal_gibbs", "slice", 1),
        ("orthogonal_gradient", "independence", 1),
    ],
)
def test_a_bounded_target_is_unchanged(name, subsampler, block_size):
    method = Method(name, subsampler=subsampler, block_size=block_size)
    precision = jax.jit(BOUNDED.prior.metric)(BOUNDED.mode)
    kernel = method.kernel(DENSITIES[BOUNDED], (BOUNDED.mode, precision))
    verdict = assert_invariant(kernel, BOUNDED)
    assert not verdict.info.failed_solves.any()
    assert not verdict.info.nan_densities.any()

    # The mean of the mean parameters is the prior's own, exactly.
    duals = jax.jit(jax.vmap(geometry.Normal().gradient))(verdict.positions)
    duals = np.asarray(duals)
    errors = duals.std(0) / np.sqrt(len(duals))
    assert np.all(np.abs(duals.mean(0) - BOUNDED.mean) < 4.5 * errors)


def on_two_modes(subsampler):
    method = Method("gibbs", subsampler=subsampler)
    return method.kernel(DENSITIES[TWO_MODES], ([1.2], [[1.0]]))


@pytest.mark.parametrize("subsampler", ["slice", "adaptive_rejection"])
def test_two_modes_keep_their_weights_while_chains_cross(subsampler):
    verdict = assert_invariant(on_two_modes(subsampler), TWO_MODES)
    before = TWO_MODES.exact(np.random.default_rng(0), len(verdict.positions))
    assert np.mean((before < -1) != (verdict.positions < -1)) > 0.05


def test_rejection_without_its_metropolis_step_fails(monkeypatch):
    def always(current, proposal, log_ratio, uniform):
        return metropolis(current, proposal, jnp.maximum(log_ratio, 0), uniform)

    monkeypatch.setattr(_rejection, "metropolis", always)
    assert_biased(on_two_modes("adaptive_rejection"), TWO_MODES)


def test_the_printed_orthogonal_gradient_fails():
    assert_biased(as_printed(skewed(GRADIENT)), SMALL)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class NoDeterminant(DualLeaves):
    def leaf(self, *arguments):
        leaf, memory = super().leaf(*arguments)

        def bare(point):
            found = jnp.isfinite(point.log_density)
            value = jnp.where(found, point.state.log_density, -jnp.inf)
            return point._replace(log_density=value)

        broken = leaf._replace(start=bare(leaf.start), at=lambda x: bare(leaf.at(x)))
        return broken, memory


def test_a_kernel_without_the_determinant_fails():
    kernel = skewed(Method("orthogonal_gibbs", subsampler="independence", block_size=1))
    broken = replace(kernel, foliation=NoDeterminant(**vars(kernel.foliation)))
    assert_biased(broken, SMALL)
