"""The sampler's density, and its gradient, for the less common families."""

import numpy as np
import pytest

from foliax.regression.posterior import _drift
from tests.quick import quick_compilation  # noqa: F401
from tests.regression.posterior.test_density import gaps
from tests.regression.simulate import left
from tests.shared import SLOW

pytestmark = pytest.mark.usefixtures("x64")


def test_a_shift_that_all_else_follows():
    formula = "y ~ x + (1 + z | few)"
    assert np.ptp(gaps(formula, "shifted_lognormal", weights="weight")) < 1e-5


def test_the_twin_exposes_a_ridge_without_its_determinant(monkeypatch):
    def scaled(by, placed, *rest, whole=_drift.scaled):
        return whole(by, placed, *rest)._replace(log_density=placed.log_density)

    monkeypatch.setattr(_drift, "scaled", scaled)
    assert np.ptp(gaps("y ~ x + z", "shifted_lognormal")) > 1e-3


@SLOW
@pytest.mark.parametrize(
    ("family", "more"),
    [
        *((name, "") for name in ("shifted_lognormal", "exgaussian", "tweedie")),
        *((name, "") for name in ("vonmises", "wald", "beta_binomial")),
        ("skew_normal", "; alpha ~ z"),
        ("hurdle_lognormal", "; sigma ~ z"),
        ("zero_one_inflated_beta", "; coi ~ z"),
    ],
)
def test_with_gradients(family, more):
    found = gaps(f"{left(family)} ~ x{more}", family, gradients=True, weights="weight")
    assert np.ptp(found) < 1e-5
