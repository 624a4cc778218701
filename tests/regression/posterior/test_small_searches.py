"""A small model tries other dispersions only where they could lead to another mode."""

import numpy as np
import pytest

import foliax
from foliax.regression.posterior import _starts
from foliax.regression.posterior._fitting import fit, start
from foliax.regression.posterior._submodels import find_submodels

pytestmark = pytest.mark.usefixtures("x64")


@pytest.mark.parametrize(
    ("formula", "priors", "tried"),
    [
        ("y ~ x", {}, False),
        ("y ~ x + (1 | g)", {}, False),
        ("y ~ x + (1 | g)", {"group_sd": "HalfCauchy(0.02)"}, True),
        ("y ~ x + (1 | pair)", {}, True),
        ("y ~ x", {"x": "Normal(5, 0.3)"}, True),
    ],
)
def test_the_dispersion_is_varied_if_priors_or_effects_could_use_it(
    formula, priors, tried
):
    random, row = np.random.default_rng(0), np.arange(120)
    x, noise = random.normal(size=(2, 120))
    y = x + 1.5 * random.normal(size=12)[row // 10] + noise
    data = {"x": x, "y": y, "g": row // 10, "pair": row // 2}
    regression = foliax.Model(formula, data, priors=priors)._stated.regression
    fit(mode := start(regression, find_submodels(regression)))
    varied = [list(places) for places, _ in _starts._rungs(mode[0], first=True)]
    assert (list(mode[0].constants[0]) in varied) == tried
