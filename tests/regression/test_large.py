"""Many rows: chunks, memory and shared programs."""

import tracemalloc
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import foliax
from foliax.errors import InputError
from foliax.regression import _model
from foliax.regression.data import _chunks
from foliax.regression.posterior import _expansion, _tiles, build_problem
from tests.quick import quick_compilation  # noqa: F401
from tests.regression.simulate import problem_of, table


def logistic(rows, columns):
    random = np.random.default_rng(rows)
    data = {f"x{i}": random.normal(size=rows) for i in range(columns)}
    return data | {"y": (random.logistic(size=rows) < data["x0"]).astype(int)}


def test_rounding_wastes_little_and_never_loses_a_row():
    counts = np.arange(1, 120_000)
    sizes = np.array([_chunks.rounded(int(count)) for count in counts])
    assert np.all((counts <= sizes) & (sizes < 1.125 * counts + 1))
    assert np.all(np.diff(sizes[: _chunks.MAX_ROUNDED]) >= 0)
    assert len(set(sizes[1000:64_000])) <= 8 * 6 + 1


def test_chunks_give_the_approximation_of_all_rows_at_once(monkeypatch, x64):
    def reference():
        model = foliax.Model("y ~ x * kind + (1 | many)", table("t"), family="t")
        found = problem_of(model).target.prior.maps[0]
        basis = found.coefficients.basis
        return found.reference, found.coefficients.reference, basis @ basis.T

    monkeypatch.setattr(_expansion, "MAX_UNCOMPILED", 0)
    whole = reference()
    monkeypatch.setattr(_chunks, "CHUNK", 50)
    monkeypatch.setattr(_expansion, "LONGEST", 50)
    for found, right in zip(reference(), whole, strict=True):
        np.testing.assert_allclose(found, right, rtol=1e-5, atol=1e-8)


def test_a_large_design_exists_once(monkeypatch):
    monkeypatch.setattr(_tiles, "MAX_COPIED", 0)
    data = logistic(100_000, 60)
    tracemalloc.start()
    options = {"link": None, "priors": None, "centred": True, "split": None}
    regression = _model.state("y ~ .", data, family="bernoulli", **options).regression
    with jax.enable_x64():
        (rows,) = build_problem(regression).target.likelihoods
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    matrix = regression.likelihoods[0].mean.matrix
    assert peak < 1.8 * matrix.nbytes
    for tiles in (rows.tiles, rows.gradient_tiles):
        assert np.shares_memory(tiles.parts[0].directions.matrix, matrix)


def test_a_job_too_large_is_refused_before_its_design(monkeypatch):
    data = logistic(200_000, 20)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=4e7))
    monkeypatch.setattr("foliax.regression.design._build.fill", None)
    with pytest.raises(InputError, match=r"200,000 rows and 21 col.* MB .*split="):
        foliax.fit("y ~ .", data, family="bernoulli")


def test_similar_tables_share_every_program_and_fits_own_their_rows():
    compiled = []

    def listen(event, *_, **__):
        compiled.append(event.endswith("backend_compile_duration"))

    def fit(data):
        fit = foliax.fit("y ~ .", data, family="bernoulli", seed=0, progress=False)
        assert not np.shares_memory(fit._rows.table["x0"], data["x0"])
        return sum(compiled)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        assert fit(logistic(1000, 4)) == 0
        assert fit(logistic(2000, 4)) == fit(logistic(2030, 4)) > 0
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
