import pytest
from threadpoolctl import threadpool_limits

from foliax.gaussian import _factors


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """On small matrices, threads only wait for each other."""
    with threadpool_limits(1):
        yield


@pytest.fixture(params=["CHOLMOD", "SuperLU"])
def library(request, monkeypatch):
    """Send sparse factors to one library, and none to LAPACK's banded Cholesky."""
    monkeypatch.setattr(_factors, "_BAND_FILL", 0)
    if request.param == "SuperLU":
        monkeypatch.setattr(_factors, "cholmod", lambda: None)
    elif not _factors.cholmod():
        pytest.skip("scikit-sparse is not installed")
    return request.param
