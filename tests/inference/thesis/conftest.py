from tests.geometry.conftest import _float64_and_quick_compiles  # noqa: F401
