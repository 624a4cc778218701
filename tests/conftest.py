import gc
import os
import signal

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
from jax.experimental.compilation_cache import compilation_cache

gc.set_threshold(50_000)  # Traced programs last, so most collections find nothing.
# Handing a small program to another thread takes several times as long as running it.
jax.config.update("jax_cpu_enable_async_dispatch", False)


@pytest.fixture(scope="session", autouse=True)
def hear_ctrl_c():
    """A shell's background job ignores SIGINT, and so would the processes it starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def compile_cache(tmp_path_factory):
    """XLA compiles a program once a run, whichever worker needs it, and however often
    foliax frees it. JAX still traces it, and reports it as compiled."""
    if not jax.config.jax_compilation_cache_dir:
        own = tmp_path_factory.getbasetemp()
        shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
        jax.config.update("jax_compilation_cache_dir", str(shared / "programs"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        compilation_cache.reset_cache()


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
