"""The engine's warm-up for a density of which nothing is known."""

from foliax.inference.density._auto import run_density
from foliax.inference.density._pose import MOST_DIMENSION, pose
from foliax.inference.density._scouts import REACH

__all__ = ["MOST_DIMENSION", "REACH", "pose", "run_density"]
