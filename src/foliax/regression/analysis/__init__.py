"""What comes after the draws. A function here takes a fit first, and is its method."""

from foliax.regression.analysis._conditional import conditional_effects
from foliax.regression.analysis._contents import (
    Element,
    design_of,
    elements,
    explanatory,
    recipe_of,
    varying,
    worst_diagnostics,
)
from foliax.regression.analysis._draws import Draws, choose_seed
from foliax.regression.analysis._effects import contrasts, slopes
from foliax.regression.analysis._file import read, save
from foliax.regression.analysis._hypothesis import hypothesis
from foliax.regression.analysis._loo import loo
from foliax.regression.analysis._predict import (
    log_likelihood,
    predict,
    predict_summary,
    to_arviz,
)
from foliax.regression.analysis._r2 import r2
from foliax.regression.analysis._recipe import Kept, Recipe
from foliax.regression.analysis._summary import moments, summary_columns, summary_text

__all__ = [
    "Draws",
    "Element",
    "Kept",
    "Recipe",
    "choose_seed",
    "conditional_effects",
    "contrasts",
    "design_of",
    "elements",
    "explanatory",
    "hypothesis",
    "log_likelihood",
    "loo",
    "moments",
    "predict",
    "predict_summary",
    "r2",
    "read",
    "recipe_of",
    "save",
    "slopes",
    "summary_columns",
    "summary_text",
    "to_arviz",
    "varying",
    "worst_diagnostics",
]
