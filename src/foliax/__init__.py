"""Fast, exact Bayesian regression from a formula, on JAX.

Names are imported on first use, so that `import foliax` costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

from foliax.errors import ClusterError, ConvergenceWarning, InputError

if TYPE_CHECKING:
    from foliax import flows, gaussian, geometry, priors, samplers, subspace
    from foliax._devices import join_cluster
    from foliax.inference import use_compile_cache
    from foliax.interop import sample
    from foliax.regression._fit import Fit, load
    from foliax.regression._model import Model, fit
    from foliax.regression.analysis import compare
    from foliax.regression.families import Family

__all__ = [
    "ClusterError",
    "ConvergenceWarning",
    "Family",
    "Fit",
    "InputError",
    "Model",
    "compare",
    "fit",
    "flows",
    "gaussian",
    "geometry",
    "join_cluster",
    "load",
    "priors",
    "sample",
    "samplers",
    "subspace",
    "use_compile_cache",
]

_HOMES = {
    "Family": "regression.families",
    "Fit": "regression._fit",
    "Model": "regression._model",
    "compare": "regression.analysis",
    "fit": "regression._model",
    "join_cluster": "_devices",
    "load": "regression._fit",
    "sample": "interop",
    "use_compile_cache": "inference",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"foliax.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"foliax.{name}")
    raise AttributeError(f"module 'foliax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
