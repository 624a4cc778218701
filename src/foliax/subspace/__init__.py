"""A tall matrix's split of space into its columns and their orthogonal complement.

Every function takes one matrix of shape (N, M), with N ≥ M and full column rank.
Vectors have shape (..., N). All of them work under `jit`, `vmap` and `grad`.
"""

from foliax.subspace._integral import log_gaussian_integral
from foliax.subspace._split import (
    column_basis,
    complement_basis,
    coordinates,
    log_volume,
    project,
    project_complement,
    pseudo_inverse,
)

__all__ = [
    "column_basis",
    "complement_basis",
    "coordinates",
    "log_gaussian_integral",
    "log_volume",
    "project",
    "project_complement",
    "pseudo_inverse",
]
