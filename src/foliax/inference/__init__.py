"""The engine: warm-up, the driver, stopping and traces."""

from foliax.inference._cache import use_compile_cache
from foliax.inference._diagnostics import Diagnostics, diagnose
from foliax.inference._problem import Plan, Problem
from foliax.inference._result import Result, Variable, trace_name
from foliax.inference._run import Settings, run

__all__ = [
    "Diagnostics",
    "Plan",
    "Problem",
    "Result",
    "Settings",
    "Variable",
    "diagnose",
    "run",
    "trace_name",
    "use_compile_cache",
]
