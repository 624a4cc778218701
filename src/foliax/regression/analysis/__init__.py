"""What comes after the draws. A function here takes a fit first, and is its method."""

from foliax.regression.analysis._compare import compare
from foliax.regression.analysis._conditional import conditional_effects
from foliax.regression.analysis._effects import contrasts, slopes
from foliax.regression.analysis._file import read, save
from foliax.regression.analysis._fitted import Fitted, Recipe, Rows
from foliax.regression.analysis._hypothesis import hypothesis
from foliax.regression.analysis._kfold import kfold
from foliax.regression.analysis._loo import loo
from foliax.regression.analysis._predict import (
    log_likelihood,
    predict,
    predict_summary,
    r2,
    to_arviz,
)
from foliax.regression.analysis._summary import moments, summary_columns

__all__ = [
    "Fitted",
    "Recipe",
    "Rows",
    "compare",
    "conditional_effects",
    "contrasts",
    "hypothesis",
    "kfold",
    "log_likelihood",
    "loo",
    "moments",
    "predict",
    "predict_summary",
    "r2",
    "read",
    "save",
    "slopes",
    "summary_columns",
    "to_arviz",
]
