"""Markov kernels as pure functions: the sweep, its leaves and its subsamplers.

What a regression does not need is imported on first use.
"""

from typing import TYPE_CHECKING

from foliax._lazy import on_first_use
from foliax.samplers._conjugate import ConjugateLeaves, ConjugateState, Target
from foliax.samplers._hamiltonian import Hamiltonian, Independence
from foliax.samplers._leaf import Info, Leaf, Point, Subsampler, metropolis
from foliax.samplers._mixture import NormalMixture, Selector, Switching, ThroughMixture
from foliax.samplers._preconditioner import Frame
from foliax.samplers._sweep import Foliation, Stage, Sweep

if TYPE_CHECKING:
    from foliax.samplers._approximation import Approximation, LogDensity, laplace
    from foliax.samplers._blackjax import BlackJax
    from foliax.samplers._directions import DirectionRule, Gradients, Known, Shuffled
    from foliax.samplers._dual import DualLeaves, DualState
    from foliax.samplers._maps import Affine, Map, Mapped, TallFlow
    from foliax.samplers._method import Method
    from foliax.samplers._rejection import AdaptiveRejection
    from foliax.samplers._slice import Elliptical, RandomWalk, Slice

__all__ = [
    "AdaptiveRejection",
    "Affine",
    "Approximation",
    "BlackJax",
    "ConjugateLeaves",
    "ConjugateState",
    "DirectionRule",
    "DualLeaves",
    "DualState",
    "Elliptical",
    "Foliation",
    "Frame",
    "Gradients",
    "Hamiltonian",
    "Independence",
    "Info",
    "Known",
    "Leaf",
    "LogDensity",
    "Map",
    "Mapped",
    "Method",
    "NormalMixture",
    "Point",
    "RandomWalk",
    "Selector",
    "Shuffled",
    "Slice",
    "Stage",
    "Subsampler",
    "Sweep",
    "Switching",
    "TallFlow",
    "Target",
    "ThroughMixture",
    "laplace",
    "metropolis",
]

__getattr__ = on_first_use(
    __name__,
    {
        "_approximation": ["Approximation", "LogDensity", "laplace"],
        "_blackjax": ["BlackJax"],
        "_directions": ["DirectionRule", "Gradients", "Known", "Shuffled"],
        "_dual": ["DualLeaves", "DualState"],
        "_maps": ["Affine", "Map", "Mapped", "TallFlow"],
        "_method": ["Method"],
        "_rejection": ["AdaptiveRejection"],
        "_slice": ["Elliptical", "RandomWalk", "Slice"],
    },
)


def __dir__() -> list[str]:
    return __all__
