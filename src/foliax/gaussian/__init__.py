"""Draws from a Gaussian that is given by its precision: dense, sparse or a function."""

from foliax.gaussian._constraints import sum_to_zero
from foliax.gaussian._directions import Elimination, Sweep, eliminate, sweep
from foliax.gaussian._gaussian import Gaussian, sample
from foliax.gaussian._inverse_problem import inverse_problem

__all__ = [
    "Elimination",
    "Gaussian",
    "Sweep",
    "eliminate",
    "inverse_problem",
    "sample",
    "sum_to_zero",
    "sweep",
]
