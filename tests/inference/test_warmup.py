"""Warm-up finds the preconditioner, blocks and leapfrog steps that a target needs."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from foliax.inference import Problem, Settings, run
from foliax.inference._preconditioner import fit_preconditioner
from foliax.samplers import Frame

pytestmark = pytest.mark.usefixtures("x64")


def test_few_draws_of_a_normal_give_its_preconditioner():
    random = np.random.default_rng(0)
    root = np.eye(8) + np.tril(random.normal(0, 0.3, (8, 8)))
    root[6:], root[:, 6:] = np.diag(np.arange(8.0))[6:], np.diag(np.arange(8.0))[:, 6:]
    centre, z = random.normal(size=8), random.normal(size=(200, 8))
    positions, gradients = centre + z @ root.T, -z @ np.linalg.inv(root)
    preconditioner, left = fit_preconditioner(
        positions, gradients, Frame.standard(8, 6)
    )
    np.testing.assert_allclose(preconditioner.centre, centre, atol=0.02)
    np.testing.assert_allclose(preconditioner.scale, [6, 7])
    whitened = np.linalg.solve(root[:6, :6], preconditioner.directions)
    np.testing.assert_allclose(whitened @ whitened.T, np.eye(6), atol=0.05)
    assert left.max() < 0.01


def test_a_skewed_direction_is_found_and_straightened():
    random = np.random.default_rng(0)
    turn = np.linalg.qr(random.normal(size=(4, 4)))[0]
    along, gradients = (z := random.normal(size=(3000, 4))), -z
    along[:, 0] = np.log(random.exponential(size=3000))
    gradients[:, 0] = 1 - np.exp(along[:, 0])
    preconditioner, left = fit_preconditioner(
        along @ turn.T, gradients @ turn.T, Frame.standard(4, 4)
    )
    bent = preconditioner.directions[:, np.abs(preconditioner.skew).argmax()]
    assert abs(bent @ turn[:, 0]) > 0.99 * np.linalg.norm(bent)
    z = preconditioner.coordinates(along @ turn.T)
    assert np.abs(np.mean(z**3, axis=0)).max() < 0.3  # It was 1.14.
    assert left.max() < 0.05


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Shaped:
    """Standard normal, but for the `shape` of the first `count` coordinates."""

    shape: object = field(metadata={"static": True})
    count: int = field(metadata={"static": True})

    def evaluate(self, position):
        head, rest = jnp.split(position, [self.count])
        return self.shape(head).sum() - 0.5 * rest @ rest, position

    def gradient(self, position):
        return jax.grad(lambda position: self.evaluate(position)[0])(position)


def rough(x):
    return -0.5 * x**2 + 0.8 * jnp.cos(14 * x)


def flat_topped(x):
    return -(x**4) / 8


@pytest.mark.parametrize(
    ("shape", "count", "plan"),
    [
        (rough, 0, "one block, independence"),
        (flat_topped, 30, "one block, Hamiltonian"),
        (rough, 1, "2 blocks"),
    ],
)
def test_the_plan_suits_the_target(shape, count, plan):
    problem = Problem(Shaped(shape, count), 30, 30, 1e4, 1e4)
    result = run(lambda: problem, Settings(seed=0, progress=False))
    assert plan in result.attributes["sampler"]
    assert result.converged
    grid = np.linspace(-8, 8, 4001)
    mass = np.exp(shape(grid) if count else -0.5 * grid**2)
    variance = result.record.values[..., 0].var()
    assert variance == pytest.approx(mass @ grid**2 / mass.sum(), rel=0.08)
