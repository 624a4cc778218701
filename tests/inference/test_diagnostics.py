"""The bulk diagnostics against ArviZ's."""

import arviz_base
import arviz_stats
import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal

from foliax.inference import diagnose
from foliax.inference._diagnostics import suspects


@pytest.mark.parametrize(("chains", "length"), [(4, 501), (32, 40), (2, 9), (3, 4)])
def test_equal_to_arviz(chains, length):
    random = np.random.default_rng(length)
    noise = random.standard_t(3, (6, chains, length))
    slow = [signal.lfilter([1], [1, -r], noise[0]) for r in (-0.6, 0.5, 0.98)]
    offsets = np.arange(chains)[:, None]
    draws = np.stack(
        [*slow, noise[1] + offsets, noise[2] * (1 + offsets), noise[3].round()]
    )
    found = diagnose(np.moveaxis(draws, 0, 2))
    tail = array_stats.ess(draws, method="tail", prob=(0.05, 0.95))
    np.testing.assert_allclose(found.ess_bulk, array_stats.ess(draws), rtol=1e-4)
    np.testing.assert_allclose(found.ess_tail, tail, rtol=1e-4)
    np.testing.assert_allclose(found.r_hat, array_stats.rhat(draws), rtol=1e-5)


def test_arvizs_summary_agrees_at_the_setting_that_the_manual_gives():
    noise = np.random.default_rng(0).normal(size=(4, 500, 3))
    draws = signal.lfilter([1], [1, -0.8], noise, axis=1)
    trace = arviz_base.from_dict({"posterior": {"x": draws}})
    with arviz_base.rc_context({"stats.ci_prob": 0.95}):
        theirs = arviz_stats.summary(trace, round_to="none")
    for name, ours in diagnose(draws)._asdict().items():
        np.testing.assert_allclose(ours, theirs[name], rtol=1e-4)


def test_chains_that_never_move_have_no_r_hat():
    assert not np.isfinite(diagnose(np.ones((4, 50, 1))).r_hat).any()


def test_the_suspects_are_those_whose_chains_differ_in_place_or_spread():
    random = np.random.default_rng(0)
    draws = random.normal(1e6, np.geomspace(1e-3, 1e3, 900), (4, 301, 900))
    draws[1, :, 17] += 1e-3
    draws[2, :, 850] = 1e6 + 2 * (draws[2, :, 850] - 1e6)
    draws[..., 5] = 1
    assert set(suspects(draws, 2)) == {17, 850}
