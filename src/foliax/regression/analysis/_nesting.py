"""Which factors are nested in which, by the two rules of R's emmeans."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from foliax.regression.formula._algebra import expand
from foliax.regression.formula._evaluate import COLUMNS, TABLE
from foliax.regression.formula._syntax import parse
from foliax.regression.terms import vocabulary

if TYPE_CHECKING:
    from foliax.regression._fit import Fit


def find_nesting(
    fit: "Fit", rows: pd.DataFrame, factors: Sequence[str]
) -> dict[str, list[str]]:
    """For each nested factor, fixed or grouping, those that it is nested in.

    a is nested in b if each level of a has rows in only one level of b, or if the
    formula has a only within b, as `b / a` does. Of two factors that are the same but
    for their labels, the later is nested in the earlier.
    """
    learned = fit._recipe.learned
    sides = parse(fit._recipe.formula, vocabulary(), learned[COLUMNS]).sides[1:]
    terms = [
        {name for node in product for name in node.columns()}
        for side in sides
        for product in expand(side, learned[TABLE]["dot"], vocabulary()).terms
    ]
    having = {k: {i for i, term in enumerate(terms) if k in term} for k in factors}
    kept = (name for name in factors if having[name] or name in fit.group_columns)
    codes = {name: pd.factorize(rows[name])[0] for name in kept}
    sizes = {name: each.max() + 1 for name, each in codes.items() if each.any()}
    found: dict[str, list[str]] = {}
    for inner in reversed(sizes):
        for outer in (k for k in sizes if k != inner and inner not in found.get(k, ())):
            pairs = pd.unique(codes[inner] * sizes[outer] + codes[outer])
            if len(pairs) == sizes[inner] or set() < having[inner] < having[outer]:
                found.setdefault(inner, []).append(outer)
    return found
