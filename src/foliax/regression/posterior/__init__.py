"""A regression's posterior, in coordinates that make it close to standard normal.

docs/method.md derives them.
"""

from foliax.regression.posterior._build import build_problem
from foliax.regression.posterior._normaliser import log_constant, log_volume
