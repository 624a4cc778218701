"""The warm-up of the thesis's named samplers."""

from foliax.inference.thesis._named import run_method
from foliax.inference.thesis._start import find_start

__all__ = ["find_start", "run_method"]
