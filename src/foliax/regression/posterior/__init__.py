"""A regression's posterior, in coordinates that make it close to standard normal."""

from foliax.regression.posterior._build import build_problem
from foliax.regression.posterior._target import predictor

__all__ = ["build_problem", "predictor"]
