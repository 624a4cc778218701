"""Fast, exact Bayesian regression from a formula, on JAX.

Public names are listed in `__init__.pyi`, and imported on first use, so that
`import foliax` costs nothing.
"""

import lazy_loader

from foliax import _fork, errors  # noqa: F401  `_fork` must see every fork from now on.

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
