import pytest


@pytest.fixture(autouse=True)
def _float64(x64):
    pass
