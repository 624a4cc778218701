"""The families whose response has a column for each label."""

import numpy as np
import pytest
from scipy import special, stats

import foliax
from tests.quick import quick_compilation  # noqa: F401
from tests.regression.simulate import left, table


@pytest.mark.parametrize("family", ["multinomial", "dirichlet"])
def test_density_draws_and_file(family, tmp_path):
    data = table(family)[:40]
    fit = foliax.fit(f"{left(family)} ~ x", data, family=family, seed=0, progress=False)
    fit.save(tmp_path / "fit.nc")
    fit, y = foliax.load(tmp_path / "fit.nc"), data[list("abc")].values
    assert fit.converged
    np.testing.assert_array_equal(
        *map(np.asarray, (*fit.trace["observed_data"].values(), y))
    )

    at = fit.trace["posterior"].isel(chain=0, draw=0)
    odds = at["Intercept"].values + np.outer(data.x, at["x"])
    chances = special.softmax(np.column_stack([0 * data.x, odds]), 1)
    if family == "multinomial":
        expected, total = stats.multinomial.logpmf(y, y.sum(1), chances), y.sum(1)
    else:
        shapes, total = float(at["phi"]) * chances, np.ones(len(y))
        expected = list(map(stats.dirichlet.logpdf, y, shapes))
    np.testing.assert_allclose(fit.log_likelihood()[0, 0], expected, atol=1e-8)
    np.testing.assert_allclose(fit.predict(data[["x"]])[0, 0], chances)

    drawn = fit.predict(kind="response", seed=0).values / total[:, None]
    np.testing.assert_allclose(drawn.sum(-1), 1)
    noise = (drawn - fit.predict().values).reshape(-1, *y.shape)
    assert np.all(abs(noise.mean(0)) < 4.5 * noise.std(0) / len(noise) ** 0.5)
    precision = total if family == "multinomial" else 1 + fit.summary()["mean"]["phi"]
    variance = (fit.predict() * (1 - fit.predict())).values.mean((0, 1)).T / precision
    assert np.mean(noise.var(0).T / variance) == pytest.approx(1, abs=0.06)
