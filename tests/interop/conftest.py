from tests.geometry.conftest import _float64, quick_compilation  # noqa: F401
