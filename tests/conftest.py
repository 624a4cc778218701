import jax
import pytest


@pytest.fixture
def x64():
    """Run a test in float64, as a caller of the pure kernels would."""
    with jax.enable_x64():
        yield
