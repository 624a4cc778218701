"""Terms that can take all the noise."""

import numpy as np
import pytest

import foliax
from tests.regression.simulate import problem_of


def places(noise):
    """Five rows at each of eight places."""
    random = np.random.default_rng(0)
    x, y = np.repeat(random.normal(size=(2, 8)), 5, axis=1)
    return {"x": x, "y": y + noise * random.normal(size=40)}


def test_a_smooth_that_meets_every_repeated_row_is_refused():
    with pytest.raises(foliax.InputError, match="give the response exactly"):
        foliax.fit("y ~ s(x, k=8)", places(0), progress=False)


def test_a_little_noise_is_estimated():
    """Two places all but meet, so this mode needs a far larger sd than the other."""
    fit = foliax.fit("y ~ s(x, k=8)", places(1e-3), seed=0, progress=False)
    assert 0.7e-3 < fit.summary()["mean"]["sigma"] < 1.4e-3


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    ("rows", "columns", "before"), [(10, 12, ""), (5, 4, ""), (10, 12, "z ~ 1;")]
)
def test_crossed_factors_that_add_up_to_the_response_are_refused(rows, columns, before):
    """The larger system becomes singular, and the smaller fit never settles."""
    random, (g, h) = (
        np.random.default_rng(0),
        np.indices((rows, columns)).reshape(2, -1),
    )
    y = random.normal(size=rows)[g] + random.normal(size=columns)[h]
    data = {"y": y, "g": g, "h": h, "z": random.normal(size=len(y))}
    with pytest.raises(foliax.InputError, match="give the response exactly"):
        problem_of(foliax.Model(before + "y ~ (1 | g) + (1 | h)", data))
