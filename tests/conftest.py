import os

import jax
import pytest

# Workers already fill the cores, so splitting a compilation only adds work. Small fits
# compile sooner at level 1, and run as fast.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_cpu_parallel_codegen_split_count=1 --xla_backend_optimization_level=1",
)


@pytest.fixture
def x64():
    """Run a test in float64, as a caller of the pure kernels would."""
    with jax.enable_x64():
        yield
