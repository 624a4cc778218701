"""Markov kernels as pure functions: the sweep, its leaves and its subsamplers."""

from foliax.samplers._conjugate import ConjugateLeaves, ConjugateState, Target
from foliax.samplers._frame import Frame
from foliax.samplers._hamiltonian import Hamiltonian, Independence
from foliax.samplers._leaf import Info, Leaf, Point, Subsampler, metropolis
from foliax.samplers._sweep import Foliation, Stage, Sweep

__all__ = [
    "ConjugateLeaves",
    "ConjugateState",
    "Foliation",
    "Frame",
    "Hamiltonian",
    "Independence",
    "Info",
    "Leaf",
    "Point",
    "Stage",
    "Subsampler",
    "Sweep",
    "Target",
    "metropolis",
]
