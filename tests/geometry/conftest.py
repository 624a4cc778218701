import jax
import pytest


@pytest.fixture(autouse=True)
def _float64_and_quick_compiles(x64):
    """These tests run tiny programs a few times each, so compiling is their cost."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)
