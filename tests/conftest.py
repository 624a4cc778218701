import gc
import os

# Workers already fill the cores, so more threads in BLAS or the compiler only add work.
# Small fits compile sooner at level 1, and run as fast. All are read on import.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_cpu_parallel_codegen_split_count=1 --xla_backend_optimization_level=1",
)
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")

import jax
import pytest

gc.set_threshold(50_000)  # Traced programs last, so most collections find nothing.


@pytest.fixture
def x64():
    """Run a test in float64, as a caller of the pure kernels would."""
    with jax.enable_x64():
        yield


@pytest.fixture
def as_gpu(monkeypatch):
    """Make the choices of an accelerator, on whatever device there is. To run any test
    so, add `-o usefixtures=as_gpu`."""
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
