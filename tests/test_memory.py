from types import SimpleNamespace

import pytest

import foliax
from foliax.regression._statement import Statement
from tests.regression.simulate import table


def test_draws_that_memory_cannot_hold_are_refused_before_any_work(monkeypatch):
    model = foliax.Model("y ~ x + (1 | many)", table("gaussian"))
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=2e9))
    monkeypatch.delattr(Statement, "problem")
    with pytest.raises(
        foliax.InputError, match=r"about \d\.\d GB.*2\.0 GB.*fewer draws"
    ):
        model.fit(chains=40, draws=100_000)
