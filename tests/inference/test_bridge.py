"""Bridge sampling, where proposals have no chance."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats

from foliax.inference import Problem, _bridge
from foliax.inference._driver import Chains
from foliax.inference._multimodal import warm_up
from foliax.inference._placement import Layout
from foliax.inference._progress import Progress
from tests.quick import quick_compilation  # noqa: F401
from tests.shared import SLOW


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Leaning:
    """Each coordinate is a little skewed, which no scale takes out."""

    lean: Any

    def evaluate(self, x):
        return jnp.sum(self.lean * jnp.sin(2 * x) - x**2 / 2), x[:1]

    def gradient(self, x):
        return 2 * self.lean * jnp.cos(2 * x) - x


@SLOW
@pytest.mark.usefixtures("x64")
def test_the_bridge_is_right_and_so_is_its_error_with_or_without_tempering(monkeypatch):
    one = integrate.quad(
        lambda x: stats.norm.pdf(x) * np.exp(0.2 * np.sin(2 * x)), -9, 9
    )
    problem = Problem(Leaning(np.array(0.2)), 100, 1, 1e6, 1e6, needs_gradients=True)
    chains, random = Chains(Layout(32, 1), 0, Progress(False)), np.random.default_rng(0)
    plan = warm_up(problem, chains, random)
    monkeypatch.setattr(_bridge, "SPAN", 0.6)
    for far in (_bridge.FAR, 0):
        monkeypatch.setattr(_bridge, "FAR", far)
        found = []
        for _ in range(6):
            chains.run(plan.sweep, 1, plan.work)
            start, bridge = chains.positions, _bridge.Bridge(plan, chains, random)
            assert (bridge.draws > 1500) == (not far)
            found.append(bridge.estimate())
            chains.place(plan.sweep.foliation, start)
        logs, errors = np.transpose(found)
        squares = np.sum(((logs - 100 * np.log(one[0])) / errors) ** 2)
        assert errors.max() < 0.08
        assert 0.001 < stats.chi2(6).cdf(squares) < 0.999
