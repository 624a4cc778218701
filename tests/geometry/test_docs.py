import re
from pathlib import Path

import jax

from foliax import geometry

X64 = jax.config.jax_enable_x64  # read outside the fixture, which overrides it
PAGE = (Path(__file__).parents[2] / "docs" / "geometry.md").read_text(encoding="utf-8")


def test_the_examples_run():
    blocks = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    assert blocks
    try:
        exec("\n".join(blocks), {})
    finally:
        jax.config.update("jax_enable_x64", X64)


def test_every_public_function_is_described():
    functions = [name for name in geometry.__all__ if name.islower()]
    assert [name for name in functions if f"`{name}" not in PAGE] == []
