"""Terms, likelihoods and priors, checked and put together as plain data."""

from foliax.regression.model._joint import specify_several
from foliax.regression.model._regression import Likelihood, Predicted, Regression, Rows
from foliax.regression.model._specify import specify
