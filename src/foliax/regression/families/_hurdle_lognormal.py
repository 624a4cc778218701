"""A zero with chance 1 − psi, and else log y ~ N(η, σ²)."""

from typing import ClassVar

from foliax.regression.families._atoms import Atoms
from foliax.regression.families._lognormal import LogNormal
from foliax.regression.families._shared import PSI


class HurdleLogNormal(Atoms):
    name, part, links, row_work = "hurdle_lognormal", LogNormal, ("identity",), 8.0
    ratios: ClassVar = {"identity": "Ratio of medians"}
    parameters = *LogNormal.parameters, PSI
    residual = True
