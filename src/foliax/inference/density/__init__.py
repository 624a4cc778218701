"""The engine's warm-up for a density of which nothing is known."""

from foliax.inference.density._auto import run_density
from foliax.inference.density._pose import pose

__all__ = ["pose", "run_density"]
