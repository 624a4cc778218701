"""Dually flat geometry: generators, divergences, exponential families and leaves.

Every function takes one point, follows its inputs' dtype, and works under `jit`,
`vmap` and `grad`.
"""

from foliax.geometry._divergence import (
    chi_squared_divergence,
    christoffel_symbols,
    connection,
    curvature,
    f_divergence,
    induced_metric,
    kl_divergence,
    parallel_transport,
    pull_back,
    pull_back_density,
)
from foliax.geometry._duality import (
    dual_coordinates,
    dual_geodesic,
    legendre_dual,
    primal_coordinates,
    primal_geodesic,
)
from foliax.geometry._elimination import Elimination, pad_metric, solve_definite
from foliax.geometry._family import ConjugatePrior, ExponentialFamily
from foliax.geometry._generator import Expansion, Generator
from foliax.geometry._leaves import EFlatLeaf, MFlatLeaf
from foliax.geometry._mixed import MixedCoordinates, k_cut, mixed_coordinates
from foliax.geometry._ready import Box, Euclidean, Quadratic, convex, posterior
from foliax.geometry._scalar_families import (
    Bernoulli,
    Exponential,
    GeneralizedLinear,
    Poisson,
    ScalarFamily,
    UnitNormal,
)
from foliax.geometry._solve import check_generator, follow, minimize
from foliax.geometry._status import Solution, Status, explain
from foliax.geometry._vector_families import Categorical, MultivariateNormal, Normal

__all__ = [
    "Bernoulli",
    "Box",
    "Categorical",
    "ConjugatePrior",
    "EFlatLeaf",
    "Elimination",
    "Euclidean",
    "Expansion",
    "Exponential",
    "ExponentialFamily",
    "GeneralizedLinear",
    "Generator",
    "MFlatLeaf",
    "MixedCoordinates",
    "MultivariateNormal",
    "Normal",
    "Poisson",
    "Quadratic",
    "ScalarFamily",
    "Solution",
    "Status",
    "UnitNormal",
    "check_generator",
    "chi_squared_divergence",
    "christoffel_symbols",
    "connection",
    "convex",
    "curvature",
    "dual_coordinates",
    "dual_geodesic",
    "explain",
    "f_divergence",
    "follow",
    "induced_metric",
    "k_cut",
    "kl_divergence",
    "legendre_dual",
    "minimize",
    "mixed_coordinates",
    "pad_metric",
    "parallel_transport",
    "posterior",
    "primal_coordinates",
    "primal_geodesic",
    "pull_back",
    "pull_back_density",
    "solve_definite",
]
