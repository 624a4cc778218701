"""Independence moves: exact from exact draws, and given up where they do not serve."""

from dataclasses import dataclass, replace

import jax
import numpy as np
import pytest
from scipy import integrate, special, stats

from foliax._arrays import xp
from foliax.inference import Problem, Settings, _independence, _skew, run
from foliax.inference._independence import IndependenceChains, plan_independence
from foliax.inference._progress import Progress
from foliax.inference._proposal import Proposal
from foliax.inference._skew import Skew
from tests.samplers.invariance import BROKEN, FALSE_ALARM, p_value, scores


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LogGammas:
    """Standardised logarithms of gamma variables. The second leans on the first."""

    shapes: np.ndarray

    def evaluate_batch(self, x):
        logs = self._logs(x)
        return (self.shapes * logs - xp.exp(logs)).sum(0), x

    def _logs(self, x):
        x = x - 0.5 * np.eye(len(x), 1, -1) * x[0]
        return x / xp.sqrt(self.shapes) + xp.log(self.shapes)

    def exact(self, random, count):
        logs = np.log(random.gamma(self.shapes, size=(len(self.shapes), count)))
        x = (logs - np.log(self.shapes)) * np.sqrt(self.shapes)
        x[1] += 0.5 * x[0]
        return x.T

    def uniforms(self, positions):
        return special.gammainc(self.shapes, np.exp(self._logs(positions.T))).T


def problem_of(target, size, dense, hyperparameters, work=100.0):
    problem = Problem(target, size, dense, work, work)
    return replace(problem, hyperparameters=hyperparameters, batched=True)


TARGET = LogGammas(np.array([[1.0, 2, 3, 4, 3, 3, 4, 4, 5, 5]]).T)
PROBLEM = problem_of(TARGET, 10, 4, 2)


def after_steps(tries, count=20_000, steps=6):
    """The p-value of chains from exact draws, and their least mean squared jump."""
    step = plan_independence(PROBLEM, np.random.default_rng(0), None).sweep
    assert step.proposals[0].skew.strengths is not None
    chains = IndependenceChains(count, 1, Progress(False), step._replace(tries=tries))
    before = TARGET.exact(np.random.default_rng(2), count)
    chains.place(None, np.column_stack([np.zeros(count), before]))
    chains.advance(None, 0, range(steps), lambda *_: None)
    first, last = scores(TARGET, before), scores(TARGET, chains.draws)
    return p_value(last), np.mean((last - first) ** 2, 0).min()


@pytest.mark.parametrize("tries", [1, 3])
def test_a_skewed_target_is_unchanged(tries):
    p, travel = after_steps(tries)
    assert p > FALSE_ALARM
    assert travel > 1.5


def test_accepting_every_pick_is_caught(monkeypatch):
    judge = IndependenceChains._judge

    def always(self, picks, log_w, uniform, failed):
        return judge(self, picks, log_w, 1e-300 * uniform, failed)

    monkeypatch.setattr(IndependenceChains, "_judge", always)
    assert after_steps(3)[0] < BROKEN


def test_a_warp_without_its_jacobian_is_caught(monkeypatch):
    place = Skew.place
    monkeypatch.setattr(
        Skew, "place", lambda self, z: (place(self, z)[0], -0.5 * (z * z).sum(0))
    )
    assert after_steps(3)[0] < BROKEN


def test_two_modes_keep_their_masses_whatever_their_shares():
    @dataclass
    class Normal:
        centre: float
        mass: float

        def evaluate_batch(self, x):
            return np.log(self.mass) - 0.5 * (x * x).sum(0), x + self.centre

    modes = tuple(problem_of(Normal(*each), 2, 2, 1) for each in [(-9, 0.2), (9, 0.8)])
    joined = replace(modes[0], modes=modes)
    step = plan_independence(joined, np.random.default_rng(0), None).sweep
    assert step.shares[0] == pytest.approx(0.2, abs=0.02)
    step = step._replace(shares=np.array([0.6, 0.4]))
    chains = IndependenceChains(10_000, 1, Progress(False), step)
    chains.advance(None, 0, range(10), lambda *_: None)
    assert stats.binomtest((chains.draws[:, 0] < 0).sum(), 10_000, 0.2).pvalue > 1e-5


@pytest.mark.parametrize("seed", range(3))
def test_a_proposal_weighs_its_own_points_as_it_drew_them(seed):
    random = np.random.default_rng(seed)
    proposal = Proposal.standard(PROBLEM).skewed(random, 1e9)[0].trial(random, 1000)[0]
    drawn = proposal.draw(random, 100_000)
    again = proposal.weigh(drawn.positions)
    np.testing.assert_allclose(again.log_weights, drawn.log_weights, 1e-8, 1e-8)
    shapes = TARGET.shapes
    log_mass = (special.gammaln(shapes) + np.log(shapes / (2 * np.pi)) / 2).sum()
    assert np.exp(drawn.log_weights - log_mass).mean() == pytest.approx(1, abs=0.03)


def test_a_warp_moves_no_mean():
    mean = integrate.quad(lambda z: np.hypot(2, z) * stats.norm.pdf(z), -12, 12)[0]
    assert pytest.approx(mean, abs=1e-3) == _skew.MEAN


def test_warps_make_hundreds_of_skewed_levels_affordable():
    problem = problem_of(LogGammas(np.full((300, 1), 100.0)), 300, 2, 0)
    random = np.random.default_rng(0)
    plain = Proposal.standard(problem).trial(random, 2000)[0]
    spreads = [
        stats.iqr(each.draw(random, 2000).log_weights)
        for each in (plain, plain.skewed(random, 1e9)[0])
    ]
    assert spreads[1] < 0.9 * spreads[0]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Funnel:
    def evaluate_batch(self, x):
        spread = -0.5 * (x[1:] ** 2).sum(0) * xp.exp(-x[0]) - (len(x) - 1) * x[0] / 2
        return spread - 0.5 * x[0] ** 2, x

    def evaluate(self, position):
        return self.evaluate_batch(position)

    def gradient(self, position):
        return jax.grad(lambda x: self.evaluate(x)[0])(position)


@pytest.mark.parametrize("seed", range(5))
def test_a_tail_that_proposals_miss_is_not_passed(seed):
    """With 40 coordinates under it, the funnel's mouth is out of a normal's reach."""
    problem = problem_of(Funnel(), 41, 1, 1)
    step = plan_independence(problem, np.random.default_rng(seed), None).sweep
    chains = IndependenceChains(4, seed, Progress(False), step)
    chains.advance(None, 0, range(1000), lambda *_: None)
    assert chains.shortfall > 1


def test_chains_that_do_not_converge_give_way_to_local_moves(monkeypatch):
    prepare = lambda: problem_of(Funnel(), 2, 2, 1)  # noqa: E731
    settings = Settings(seed=1, progress=False)
    assert run(prepare, settings).ending.independent
    monkeypatch.setattr(_independence, "MAX_SWEEPS", 100)
    result = run(prepare, settings)
    assert result.converged
    assert not result.ending.independent
    assert result.record.values[..., 0].std() == pytest.approx(1, abs=0.1)
