"""`foliax.sample`, and the warm-up of the thesis's named samplers."""

from foliax.inference.thesis._named import run_method
from foliax.inference.thesis._sample import sample

__all__ = ["run_method", "sample"]
