"""What tests skip: the slowest, and those whose reference data is absent."""

import os
from pathlib import Path

import pytest

DATA = Path(__file__).parents[2] / "shared" / "data"
SLOW = pytest.mark.skipif(not os.environ.get("FOLIAX_SLOW"), reason="set FOLIAX_SLOW=1")


def shared_file(name):
    if not (DATA / name).exists():
        pytest.skip(f"{name} is not in ../shared/data")
    return DATA / name
