"""The kinds of term, one file each, behind the interface of `_term.py`."""

from dataclasses import replace

from foliax.regression.formula._algebra import Right
from foliax.regression.formula._syntax import Vocabulary
from foliax.regression.terms._areal import Areal
from foliax.regression.terms._by_class import ByClass
from foliax.regression.terms._constants import Auxiliary
from foliax.regression.terms._context import Context, Events, predictor_of, prefix_of
from foliax.regression.terms._curve import Curve
from foliax.regression.terms._design import Design, Predictor
from foliax.regression.terms._factor_smooth import FactorSmooth
from foliax.regression.terms._group import Group
from foliax.regression.terms._heavy_tailed import HeavyTailed
from foliax.regression.terms._membership import Membership
from foliax.regression.terms._monotonic import shapes_of, share_shapes
from foliax.regression.terms._population import Coefficients, Population
from foliax.regression.terms._process import GaussianProcess
from foliax.regression.terms._related import Related
from foliax.regression.terms._residual_kinds import Continuous, Steps, Visits
from foliax.regression.terms._smooth import Smooth
from foliax.regression.terms._specific import Specific, join_specific
from foliax.regression.terms._surface import Tensor, ThinPlate
from foliax.regression.terms._tagged import join_tagged
from foliax.regression.terms._temporal import Temporal
from foliax.regression.terms._term import (
    Check,
    Lookup,
    ModelTerm,
    Piece,
    Site,
    Term,
    TermPrior,
    Unpacked,
)

KINDS: list[type[Term]] = [
    Related,
    ByClass,
    HeavyTailed,
    Membership,
    Group,
    Areal,
    Temporal,
    Steps,
    Continuous,
    Visits,
    FactorSmooth,
    ThinPlate,
    Smooth,
    Tensor,
    GaussianProcess,
    Specific,
    Curve,
]
"""A piece of a formula goes to the first that claims it."""

JOINS = join_specific, join_tagged, share_shapes
"""Each takes a `Design`, and joins terms of different formulas into one."""


def vocabulary() -> Vocabulary:
    return Vocabulary(
        terms={name: k.noun for k in KINDS for name in k.functions if k.noun},
        factors=[name for k in KINDS for name in k.functions if not k.noun],
        reserving=[name for k in KINDS for name in k.functions if k.role != "number"],
        naming=[name for k in KINDS for name in k.naming],
        residual=[n for k in KINDS for n in k.functions if k.section == "residuals"],
        pairs=[{a, b} for k in KINDS for a in k.functions for b in k.crosses],
    )


def without_groups(right: Right) -> Right:
    """Less the terms that tell subjects or groups apart."""
    calls = tuple(each for each in right.calls if kind_of(each).role != "group")
    return replace(right, groupings=(), calls=calls)


def kind_of(piece: Piece) -> type[Term]:
    return next(kind for kind in KINDS if kind.claims(piece))
