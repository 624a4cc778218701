"""The manual is complete, and the examples run."""

from pathlib import Path

import jax
import numpy as np
import pytest

from benchmarks.thesis import skewed
from examples import thesis_chimpanzees, thesis_leaves
from foliax import samplers
from foliax.inference import diagnose
from tests.shared import SLOW, shared_file

PAGE = (Path(__file__).parents[2] / "docs" / "samplers.md").read_text(encoding="utf-8")


def test_every_public_name_is_described():
    assert [name for name in samplers.__all__ if f"`{name}" not in PAGE] == []


def test_the_leaves_are_drawn(tmp_path):
    thesis_leaves.main(tmp_path / "leaves.png")
    assert (tmp_path / "leaves.png").stat().st_size > 10_000


@SLOW
@pytest.mark.parametrize("method", ["orthogonal_gibbs", "orthogonal_gradient"])
def test_slices_are_nearly_independent_on_the_chimpanzees(method, tmp_path):
    jax.config.update("jax_disable_most_optimizations", False)  # The run is long.
    log_density = thesis_chimpanzees.posterior(shared_file("chimpanzees.csv"))
    # ESS a draw is estimated to about ±0.05 from 600 draws a chain, too roughly here.
    draws, seconds = thesis_chimpanzees.run(log_density, method, draws=12_000)
    ess = diagnose(draws).ess_bulk
    assert ess.min() >= 0.8 * draws[..., 0].size
    means, sds = thesis_chimpanzees.TRUE_MEANS, thesis_chimpanzees.TRUE_SDS
    assert np.all(np.abs(draws.mean((0, 1)) - means) < 4.5 * sds / np.sqrt(ess))
    np.testing.assert_allclose(draws.std((0, 1)), sds, rtol=0.05)
    thesis_chimpanzees.plot({method: (draws, seconds)}, tmp_path / "plot.png")


@SLOW
def test_curved_leaves_follow_a_ridge_of_two_rates():
    options = {"chains": 8, "draws": 1000, "seed": 0, "progress": False}
    draws, _ = skewed.total()("orthogonal_gibbs", "slice", **options)
    ratios, totals = draws[0] - draws[1], np.exp(draws[0]) + np.exp(draws[1])
    ess = diagnose(np.stack([ratios, totals], -1)).ess_bulk.min()
    assert ess > 0.5 * ratios.size

    # The ridge is straight in the logs of the ratio and the total. The Jacobian is 1.
    ratio, excess = np.meshgrid(np.linspace(-9, 9, 201), np.linspace(-0.08, 0.08, 201))
    logs = [excess + np.log(2) - np.logaddexp(0, side) for side in (ratio, -ratio)]
    log_p = skewed.TOTAL * (excess - np.expm1(excess)) - np.sum(np.square(logs), 0) / 2
    for found, grid in ((ratios, ratio), (np.log(totals / skewed.TOTAL), excess)):
        mean = np.average(grid, weights=np.exp(log_p))
        sd = np.average((grid - mean) ** 2, weights=np.exp(log_p)) ** 0.5
        assert abs(found.mean() - mean) < 4.5 * sd / np.sqrt(ess)
        assert abs(found.std() / sd - 1) < 4.5 / np.sqrt(2 * ess)


@SLOW
def test_hamiltonian_moves_cross_the_curved_leaves_of_a_separated_regression():
    """With the centre's metric for their stand-ins, the ESS a draw is 0.02."""
    options = {"chains": 16, "draws": 3000, "seed": 0, "progress": False}
    named, _ = skewed.logistic("separated")("orthogonal_gibbs", None, **options)
    draws = np.stack(list(named.values()), -1)
    assert diagnose(draws).ess_bulk.min() > 0.06 * draws[..., 0].size
