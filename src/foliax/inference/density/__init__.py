"""The engine's warm-up for a density of which nothing is known."""

from foliax.inference.density._auto import run_density
from foliax.inference.density._components import Components
from foliax.inference.density._density import Density
from foliax.inference.density._pilots import START_RADIUS
from foliax.inference.density._pose import MAX_DIMENSION, pose, pose_density
from foliax.inference.density._traced import trace

__all__ = [
    "MAX_DIMENSION",
    "START_RADIUS",
    "Components",
    "Density",
    "pose",
    "pose_density",
    "run_density",
    "trace",
]
