"""Fast, exact Bayesian regression from a formula, on JAX."""

import lazy_loader

from foliax import _fork, errors  # noqa: F401  `_fork` must see every fork from now on.

# Public names are listed in `__init__.pyi` and imported on first use, at no cost here.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
