"""These tests spend their time compiling, so they ask XLA to optimise less."""

import jax
import pytest


@pytest.fixture(autouse=True)
def quick_compilation(monkeypatch):
    monkeypatch.setattr("foliax._compiled.SHORT_LOOPS", {})
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)
