"""Dually flat geometry: generators, divergences, exponential families and leaves.

Every function takes one point, follows its inputs' dtype, and works under `jit`,
`vmap` and `grad`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
