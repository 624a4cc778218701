"""`foliax.sample`, for log densities and for other libraries' models."""

from foliax.interop._sample import sample

__all__ = ["sample"]
