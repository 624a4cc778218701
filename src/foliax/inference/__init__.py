"""The engine: warm-up, the driver, stopping and traces."""

from foliax.inference._cache import use_compile_cache
from foliax.inference._checkpoint import Subject
from foliax.inference._diagnostics import Diagnostics, diagnose, ess
from foliax.inference._ending import Ending, Past
from foliax.inference._integral import Integral, integrate
from foliax.inference._marginal import fit_mixture, through_mixture
from foliax.inference._multimodal import join
from foliax.inference._placement import cores, in_threads
from foliax.inference._problem import Plan, Problem
from foliax.inference._result import (
    MAX_R_HAT,
    MIN_ESS,
    Result,
    Variable,
    as_dataset,
    trace_name,
)
from foliax.inference._run import check_size, run
from foliax.inference._settings import Settings

__all__ = [
    "MAX_R_HAT",
    "MIN_ESS",
    "Diagnostics",
    "Ending",
    "Integral",
    "Past",
    "Plan",
    "Problem",
    "Result",
    "Settings",
    "Subject",
    "Variable",
    "as_dataset",
    "check_size",
    "cores",
    "diagnose",
    "ess",
    "fit_mixture",
    "in_threads",
    "integrate",
    "join",
    "run",
    "through_mixture",
    "trace_name",
    "use_compile_cache",
]
