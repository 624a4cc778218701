"""The families, and the likelihood that one makes of a response."""

from foliax.regression.families._choose import choose_family, labelling, restore_family
from foliax.regression.families._custom import Family
from foliax.regression.families._distribution import Distribution
from foliax.regression.families._labelled import Categorical, Cumulative, cut_points
from foliax.regression.families._likelihood import Likelihood, Observed
from foliax.regression.families._links import LINKS

__all__ = [
    "LINKS",
    "Categorical",
    "Cumulative",
    "Distribution",
    "Family",
    "Likelihood",
    "Observed",
    "choose_family",
    "cut_points",
    "labelling",
    "restore_family",
]
