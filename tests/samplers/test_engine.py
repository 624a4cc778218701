"""The engine's moves, along conjugate directions with bent transforms."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from foliax.samplers import (
    ConjugateLeaves,
    Frame,
    Hamiltonian,
    Independence,
    Stage,
    Sweep,
    _hamiltonian,
    metropolis,
)
from tests.samplers.invariance import (
    BROKEN,
    FALSE_ALARM,
    Skewed,
    assert_biased,
    assert_invariant,
    p_value,
    scores,
)

TARGET = Skewed.of(5)


def bent(kind=Frame):
    """Four bent conjugate directions and a diagonal one, none of which quite fits."""
    covariance = np.linalg.inv(TARGET.precision)
    return kind(
        TARGET.mode + 0.1,
        np.linalg.cholesky(covariance[:4, :4]),
        np.array([0.3, -0.2, 0.1, -0.3]),
        np.array([1.3, 1.0, 1.2, 1.1]),
        np.sqrt(covariance[4, 4:]),
    )


STAGES = {
    "independence": [Stage(Independence(), 5)],
    "independence, often local": [Stage(Independence(local=0.6, heaviness=0.4), 5)],
    "hamiltonian": [Stage(Hamiltonian(3), 5)],
    "hamiltonian, at uneven nodes": [Stage(Hamiltonian(6, order=3), 5)],
    "blocks": [Stage(Independence(heaviness=0.3), 1, 2), Stage(Hamiltonian(2), 3)],
}


@pytest.mark.parametrize("name", STAGES)
def test_the_distribution_is_unchanged(name):
    sweep = Sweep(ConjugateLeaves(TARGET, bent()), tuple(STAGES[name]))
    assert_invariant(sweep, TARGET, travel=0.3, chains=12_800)


def test_the_judge_passes_exact_draws_and_fails_slightly_narrow_ones():
    normal = scores(TARGET, TARGET.exact(np.random.default_rng(5), 20_000))
    assert p_value(normal) > FALSE_ALARM
    assert p_value(0.97 * normal) < BROKEN


def test_a_kernel_without_the_accept_step_fails(monkeypatch):
    def always(current, proposal, log_ratio, uniform):
        return metropolis(current, proposal, jnp.zeros_like(log_ratio), uniform)

    monkeypatch.setattr(_hamiltonian, "metropolis", always)
    stages = (Stage(Hamiltonian(3), 5),)
    assert_biased(Sweep(ConjugateLeaves(TARGET, bent()), stages), TARGET)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Careless(Frame):
    def position(self, coordinates):
        return super().position(coordinates)[0], jnp.zeros(())


def test_a_frame_without_its_determinant_fails():
    stages = (Stage(Independence(), 5),)
    assert_biased(Sweep(ConjugateLeaves(TARGET, bent(Careless)), stages), TARGET)


def test_a_frame_has_the_inverse_and_determinant_that_autodiff_finds():
    preconditioner = bent()

    @jax.jit
    def check(coordinates):
        position, claimed = preconditioner.position(coordinates)
        jacobian = jax.jacfwd(lambda z: preconditioner.position(z)[0])(coordinates)
        return position, claimed - jnp.linalg.slogdet(jacobian)[1]

    coordinates = 2 * np.random.default_rng(0).normal(size=(6, 5))
    positions, gaps = jax.vmap(check)(coordinates)
    np.testing.assert_allclose(
        preconditioner.coordinates(np.asarray(positions)), coordinates
    )
    np.testing.assert_allclose(gaps, gaps[0])
