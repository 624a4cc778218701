"""Group terms: one index a row, never a matrix of rows × levels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from foliax.errors import InputError
from foliax.regression import _pool as pool
from foliax.regression.design._algebra import Grouping, Product, product_name
from foliax.regression.design._coding import Block, Spanned, fill, plan
from foliax.regression.design._design import GroupTerm
from foliax.regression.design._evaluate import Evaluator
from foliax.regression.design._syntax import Node
from foliax.regression.design._texts import check_case

_CROSSED = "`groups`"


@dataclass(frozen=True)
class GroupPlan:
    factor: Product
    blocks: list[Block]
    correlated: bool


def plan_groups(groupings: Sequence[Grouping], evaluator: Evaluator) -> list[GroupPlan]:
    """Code the varying terms. Nothing varies twice by the same factor."""
    seen: dict[frozenset[Node], tuple[Product, Spanned]] = {}
    plans: dict[Grouping, GroupPlan] = {}
    for grouping in sorted(groupings, key=lambda grouping: () not in grouping.terms):
        factor, spanned = seen.setdefault(
            frozenset(grouping.factor), (grouping.factor, set())
        )
        if blocks := plan(grouping.terms, evaluator, spanned, intercept="1"):
            several = sum(block.width for block in blocks) > 1
            plans[grouping] = GroupPlan(factor, blocks, grouping.correlated and several)
    return [plans[grouping] for grouping in groupings if grouping in plans]


def fill_groups(
    plans: Sequence[GroupPlan], evaluator: Evaluator
) -> tuple[GroupTerm, ...]:
    factors = dict.fromkeys(group.factor for group in plans)
    indexed = {factor: _index(factor, evaluator) for factor in factors}
    return tuple(
        GroupTerm(
            product_name(group.factor),
            *indexed[group.factor],
            *fill(group.blocks, evaluator),
            group.correlated,
        )
        for group in plans
    )


def _index(
    product: Product, evaluator: Evaluator
) -> tuple[tuple[str, ...], np.ndarray]:
    """The combinations of levels that occur, in order, and each row's among them.

    For new rows they are the training combinations, and then the new ones.
    """
    factors = [evaluator.factor(node) for node in product]
    for factor in factors:
        if not factor.declared:
            check_case(factor)
    levels, index = factors[0].labels, factors[0].codes
    for factor in factors[1:]:
        count = len(factor.labels)
        index, pairs = pool.factorize(index.astype(np.int64) * count + factor.codes)
        levels = tuple(
            f"{levels[pair // count]}:{factor.labels[pair % count]}"
            for pair in pairs.tolist()
        )
    name = product_name(product)
    if len(levels) == 1 and evaluator.training:
        raise InputError(
            f"The grouping factor {name!r} has the single level {levels[0]!r} in the "
            "rows used. Remove the group term."
        )
    if len(factors) > 1 and len(set(levels)) < len(levels):
        raise InputError(
            f"Two groups of {name!r} would share a label, because levels contain ':'."
        )
    if len(factors) > 1 and evaluator.training:
        evaluator.state(_CROSSED)[name] = list(levels)
    elif len(factors) > 1:
        every = tuple(dict.fromkeys((*evaluator.state(_CROSSED)[name], *levels)))
        levels, index = every, pd.Index(every).get_indexer(pd.Index(levels))[index]
    return levels, index.astype(np.int32, copy=False)
