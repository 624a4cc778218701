"""The warm-up of the thesis's named samplers."""

from foliax.inference.thesis._named import (
    run_method,
    warm_up_method,
    warn_of_failures,
)
from foliax.inference.thesis._start import find_start
from foliax.inference.thesis._work import Start, check_size

__all__ = [
    "Start",
    "check_size",
    "find_start",
    "run_method",
    "warm_up_method",
    "warn_of_failures",
]
