"""A zero with chance 1 − psi, and else gamma with mean exp(η) and shape alpha."""

from foliax.regression.families._atoms import Atoms
from foliax.regression.families._gamma import Gamma
from foliax.regression.families._shared import PSI


class HurdleGamma(Atoms):
    name, part, links, row_work = "hurdle_gamma", Gamma, ("log",), 10.0
    parameters = *Gamma.parameters, PSI
