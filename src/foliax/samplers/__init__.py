"""Markov kernels as pure functions: the sweep, its leaves and its subsamplers."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
