"""Many fits of one model: to the levels of a table, or to simulated responses."""

from foliax.regression.many._calibrate import Calibration, calibrate
from foliax.regression.many._each import Fits, fit_each
from foliax.regression.many._power import Power, power
