"""An exact flow is a FlowJAX distribution."""

import jax
import numpy as np
import pytest
from flowjax.train import fit_to_data

from foliax import flows
from tests.flows.random_layers import SMALL_MLP, randomise

FLOW = flows.Flow([flows.Tall(2, 1, factored=True, network=SMALL_MLP)])


def test_flowjax_trains_it():
    x = np.random.default_rng(0).normal([0, 3], 1, size=(20_000, 2))
    options = {"learning_rate": 0.03, "val_prop": 0.005, "max_epochs": 1}
    flow, _ = fit_to_data(jax.random.key(0), FLOW, x, show_progress=False, **options)
    assert float(flow.decode([0.0])[1]) == pytest.approx(3, abs=0.5)


def test_numpyro_samples_and_scores_it():
    from flowjax.experimental.numpyro import sample
    from numpyro import handlers

    flow = randomise(FLOW)

    @jax.jit
    def run(key):
        site = handlers.trace(
            handlers.seed(lambda: sample("x", flow), key)
        ).get_trace()["x"]
        return site["fn"].log_prob(site["value"]), flow.log_prob(site["value"])

    theirs, ours = run(jax.random.key(0))
    assert np.isfinite(ours) and float(theirs) == float(ours)
