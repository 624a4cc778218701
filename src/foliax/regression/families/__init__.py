"""The families, one file each, and the observation model of a response."""

from foliax.regression.families._choose import choose_family, labelling, restore_family
from foliax.regression.families._distribution import Distribution
from foliax.regression.families._family import ResponseFamily
from foliax.regression.families._links import LINKS
from foliax.regression.families._observation import ObservationModel, Observed
from foliax.regression.families._own import Family
