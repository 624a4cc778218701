"""Simulation-based calibration of fields, with effects drawn from their twins."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from foliax.priors import Beta, HalfNormal, Normal
from tests.regression.terms.twins import covariances
from tests.regression.test_calibration import least_p_value, population
from tests.shared import SLOW

pytestmark = [SLOW, pytest.mark.filterwarnings("ignore::foliax.ConvergenceWarning")]

EDGES = np.array([(0, 1), (1, 2), (0, 2), (2, 3), (4, 5)])
TIMES, AREAS, SD = 4, 6, 0.4


def simulate(term, space, time, rhos, random):
    cells = np.arange(TIMES * AREAS)
    data = pd.DataFrame({"t": cells // AREAS, "g": cells % AREAS})
    data["z"] = random.normal(size=len(data))
    truth, eta = population(random, data)
    sd, share, rho = SD * abs(random.normal()), *random.beta(2, 2, 2)
    path = np.add.outer(range(TIMES - 1), [0, 1])
    over = sum(covariances(space, EDGES, AREAS, share)) if space else np.eye(AREAS)
    along = (
        covariances(time, path, TIMES, 2 * rho - 1)[0]
        if time
        else np.ones((TIMES,) * 2)
    )
    effects = sd * random.multivariate_normal(
        0 * cells, np.kron(along, over), method="eigh"
    )
    truth |= {f"{term}_sigma": sd, f"{term}[{'0, ' * bool(time)}1]": effects[1]}
    for name, value in zip(rhos, (share, 2 * rho - 1), strict=True):
        truth |= {f"{term}_{name}": value} if name else {}
    return f"y ~ z + {term}", "poisson", data, truth, eta + effects


@pytest.mark.parametrize(
    ("term", "space", "time", "rhos"),
    [
        ("bym2(g)", "bym2", None, ("rho", None)),
        ("ar1(t, by=g)", None, "ar1", (None, "rho")),
        ("bym2(g):ar1(t)", "bym2", "ar1", ("area_rho", "time_rho")),
    ],
)
def test_ranks_are_uniform_in_a_sparse_basis(term, space, time, rhos, monkeypatch):
    monkeypatch.setattr("foliax.regression.terms._field_prior.MAX_DENSE", 0)
    priors = {"Intercept": Normal(0, 1), "z": Normal(0, 1), term: HalfNormal(SD)}
    priors |= {f"{term}_{name}": Beta(2, 2) for name in rhos if name}
    draw = partial(simulate, term, space, time, rhos)
    options = {"priors": priors, "adjacency": EDGES if space else None}
    assert least_p_value(draw, 100 if space and time else 25, "auto", **options) > 1e-3
