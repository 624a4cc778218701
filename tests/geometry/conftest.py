import pytest

from tests.quick import quick_compilation  # noqa: F401


@pytest.fixture(autouse=True)
def _float64(x64):
    pass
