"""The manual is complete, and the examples run."""

from pathlib import Path

import jax
import numpy as np
import pytest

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
