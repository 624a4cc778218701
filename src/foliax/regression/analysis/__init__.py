"""What comes after the draws. A function here takes a fit first, and is its method."""

from foliax.regression.analysis._average import average
from foliax.regression.analysis._by_group import group_coefficients
from foliax.regression.analysis._conditional import conditional_effects
from foliax.regression.analysis._contents import (
    Element,
    elements,
    explanatory,
    varying,
    worst_diagnostics,
)
from foliax.regression.analysis._draws import Draws, choose_seed
from foliax.regression.analysis._effects import contrasts, slopes
from foliax.regression.analysis._file import read, save
from foliax.regression.analysis._hypothesis import hypothesis
from foliax.regression.analysis._interest import described, of_interest
from foliax.regression.analysis._joint_recipe import JointKept, JointRecipe
from foliax.regression.analysis._means import means
from foliax.regression.analysis._predict import (
    log_likelihood,
    predict,
    predict_summary,
    to_arviz,
)
from foliax.regression.analysis._printed import abridged_priors, abridged_summary
from foliax.regression.analysis._r2 import r2
from foliax.regression.analysis._ratios import ratio_name, ratios
from foliax.regression.analysis._recipe import Kept, Recipe
from foliax.regression.analysis._sensitivity import sensitivity
from foliax.regression.analysis._summary import (
    flagged,
    moments,
    summary_columns,
    summary_text,
)
from foliax.regression.analysis._survival import survival
from foliax.regression.analysis._variance import variance_shares
