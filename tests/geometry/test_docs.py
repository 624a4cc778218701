from pathlib import Path

from foliax import geometry

PAGE = (Path(__file__).parents[2] / "docs" / "geometry.md").read_text(encoding="utf-8")


def test_every_public_function_is_described():
    functions = [name for name in geometry.__all__ if name.islower()]
    assert [name for name in functions if f"`{name}" not in PAGE] == []
