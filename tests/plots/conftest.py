import matplotlib
import pytest
from matplotlib import pyplot as plt

from tests.quick import quick_compilation  # noqa: F401


@pytest.fixture(autouse=True)
def no_windows():
    matplotlib.use("agg")
    yield
    plt.close("all")
