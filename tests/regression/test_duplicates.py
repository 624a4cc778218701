"""A horseshoe on columns of which some are equal."""

import numpy as np
from scipy import special

import foliax
from foliax.priors import Horseshoe
from tests.regression.compare import assert_moments, assert_share_below, draws_of


def test_copies_of_a_column_share_its_effect():
    """The reference weighs draws of the scales from their prior by the likelihood, with
    the coefficients integrated out. Either copy carries nearly all, or nearly none."""
    random, prior = np.random.default_rng(0), Horseshoe()
    x = np.linalg.qr(random.normal(size=(400, 2))).Q * 20
    y = random.normal(2 * x[:, 0])
    data = {
        "a": x[:, 0],
        "other": x[:, 1],
        "b": -3 * x[:, 0],
        "y": y,
        "se": np.ones(400),
    }
    model = foliax.Model(
        "se(y, se) ~ 0 + a + other + b", data, priors={"coefficients": prior}
    )
    fit = model.fit(seed=0, progress=False)
    assert fit.converged

    own, count = model._stated.regression.terms[0].prior, 1_000_000
    slab = prior.slab_sigma**2 * prior.slab_nu / random.chisquare(prior.slab_nu, count)
    scales = (
        own.scales.tau_sigma
        * random.standard_cauchy(count)
        * random.standard_cauchy((3, count))
    )
    variance = (own.unit * [[1], [1], [3]]) ** 2 / (scales**-2 + 1 / slab)
    seen = np.array([variance[0] + variance[2], variance[1]]) + 1 / 400
    estimate = (x.T @ y / 400)[:, None]
    weights = special.softmax(-0.5 * (estimate**2 / seen + np.log(seen)).sum(0))
    share = variance[0] / seen[0]
    truth = random.normal(share * estimate[0], np.sqrt(variance[0] * (1 - share)))
    mean, error = weights @ truth, np.linalg.norm(weights)
    sd = np.sqrt(weights @ (truth - mean) ** 2)

    draws = draws_of(fit)
    for effect in (draws["a"], -3 * draws["b"]):
        assert_moments(effect, {"mean": (mean, sd * error), "sd": (sd, sd * error)})
        for cut in (-0.02, 0.02, 0.3, 1.7):
            assert_share_below(effect, cut, weights @ (truth <= cut), error / 2)
    assert (draws["a"] - 3 * draws["b"]).std() < 0.06
    larger = draws["horseshoe_lambda[a]"] > draws["horseshoe_lambda[b]"]
    assert np.mean(larger == (draws["a"] > -3 * draws["b"])) > 0.9
