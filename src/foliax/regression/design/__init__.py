"""From a formula and a table to the arrays of a regression."""

from foliax.regression.design._build import build_design, redesign
from foliax.regression.design._several import Designs, build_designs
from foliax.regression.design._usage import (
    column_roles,
    columns_named,
    columns_to_predict,
    columns_used,
)
from foliax.regression.terms import Design
