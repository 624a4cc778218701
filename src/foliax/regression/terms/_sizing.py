"""Give each smooth that has no `k` as large a basis as a pilot fit calls for."""

import numpy as np

from foliax.regression.data._limits import MAX_KNOTS
from foliax.regression.formula._evaluate import Evaluator
from foliax.regression.splines._knots import MIN_KNOTS
from foliax.regression.splines._pilot import OtherTerms
from foliax.regression.splines._sizing import fit_pilots
from foliax.regression.terms._basis import BasisTerm
from foliax.regression.terms._design import Design, Predictor
from foliax.regression.terms._field import Field

MAX_CHOSEN_VALUES = 10**8
"""Unless `k` asks for more, a smooth's columns take at most 800 MB."""


def size_smooths(design: Design, evaluator: Evaluator, ordered: bool) -> Design:
    """A smooth that is in several formulas has one basis."""
    across, predictors = evaluator.across, design.predictors
    own = {
        name: [each for each in predictor.effects if isinstance(each, BasisTerm)]
        for name, predictor in predictors.items()
    }
    free = {
        each.name
        for name, predictor in predictors.items()
        for each in own[name]
        if "k" not in each.options and not _is_trend(each, predictor)
    }
    if not free:
        return design
    room, pilots = MAX_CHOSEN_VALUES // int(across.total(len(design.rows))), {}
    every = [each for smooths in own.values() for each in smooths]
    for each in every:
        limit = min(room // each.count, each.max_columns)
        limit = int(np.clip(limit, MIN_KNOTS, MAX_KNOTS))
        pilots[each.name] = each.pilots(across, limit, each.name in free)
    given = {
        name: (_other_terms(name, p), [a for e in own[name] for a in pilots[e.name]])
        for name, p in predictors.items()
    }
    fit_pilots(given, design.response, design.weights, ordered, across)
    for each in (each for each in every if each.name in free):
        if state := each.resized(pilots[each.name], evaluator):
            design = design.replacing([each], each.with_state(state))
    return design


def _is_trend(smooth: BasisTerm, predictor: Predictor) -> bool:
    """Beside a series in the same variable, a smooth is only the slow trend. A
    cycle is not, nor are curves by group, which one series cannot stand in for."""
    if smooth.by or smooth.factors or "period" in smooth.state:
        return False
    times = [f.argument(f.node) for f in predictor.effects if isinstance(f, Field)]
    return smooth.variables in [(each,) for each in times]


def _other_terms(name: str, predictor: Predictor) -> OtherTerms:
    varying = [
        (loading.index, len(term.levels), column)  # pyright: ignore[reportAttributeAccessIssue]
        for term in predictor.effects
        for loading in term.loadings[name].indexed
        for column in loading.values.T
    ]
    return OtherTerms(predictor.matrix, predictor.offset, varying)
