import importlib

import pytest


@pytest.mark.parametrize(
    "name",
    ["foliax", "foliax.flows", "foliax.geometry", "foliax.plots", "foliax.samplers"],
)
def test_every_public_name_has_a_home(name):
    package = importlib.import_module(name)
    assert [each for each in dir(package) if not hasattr(package, each)] == []
    assert not hasattr(package, "nothing")
