"""The columns and levels of group terms: one index a row, and no rows × levels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from foliax.errors import InputError
from foliax.regression.data._limits import MAX_VARYING, check_size
from foliax.regression.data._texts import check_spellings
from foliax.regression.formula._algebra import Grouping, Product, product_name
from foliax.regression.formula._coding import Columns, Planned, Spanned, fill, plan
from foliax.regression.formula._evaluate import Evaluator
from foliax.regression.formula._syntax import Node
from foliax.regression.terms._term import Site

_CROSSED = "`groups`"
_APART = "`group terms apart`"
"""In `learned` if coding a factor's group terms together would lose columns. A fit that
foliax 0.2 saved has them coded together."""

type Levels = tuple[str, tuple[str, ...], np.ndarray]
"""A `Bracket`'s factor, levels and index."""


@dataclass(frozen=True)
class Bracket:
    """What varies in one `(… | g)`."""

    predictor: str
    factor: str
    levels: tuple[str, ...]
    """The training rows', and then any new ones."""
    index: np.ndarray
    """Each row's position in `levels`."""
    terms: tuple[Columns, ...]
    """The intercept is named "1"."""
    matrix: np.ndarray
    correlated: bool
    tag: tuple[str, str] | None
    goes_on: bool = False
    """Its effects are correlated with those of the bracket before."""


def factor_of(piece: Grouping) -> tuple[Product, dict[str, Node]]:
    """The variables whose levels are crossed, and the option of any `gr()`."""
    node, *others = piece.factor
    if others or not node.calls("gr"):
        return piece.factor, {}
    options = dict(node.keywords)
    if len(node.arguments) != 1 or len(node.keywords) > 1:
        raise InputError(
            f"In {node.text}: gr() takes a grouping factor and one option, as in "
            "gr(species, cov=A)."
        )
    return node.arguments[0].factors, options


def code_brackets(
    pieces: Sequence[Grouping], site: Site, read: Callable[[Grouping, Site], Levels]
) -> dict[Grouping, tuple[Bracket, ...]]:
    """Each factor's brackets, under the first of them. `read` gives its levels.

    Each is coded as a formula of its own, as in lme4. So `(1 | g) + (0 + f | g)` has an
    intercept and every level of `f`.
    """
    evaluator = site.evaluator
    plans = _plan(pieces, evaluator, evaluator.training or _APART in evaluator.learned)
    if evaluator.training:
        both = plans, _plan(pieces, evaluator, apart=False)
        first, second = (
            [p.coding for own in each.values() for p in own] for each in both
        )
        if first != second:
            evaluator.state(_APART)
    by_factor: dict[frozenset[Node], list[Grouping]] = {}
    for piece in filter(plans.get, pieces):
        by_factor.setdefault(frozenset(piece.factor), []).append(piece)
    found = {}
    for same in by_factor.values():
        # Of a:b and b:a, that with an intercept names the factor, or else the first.
        name, *levels = read(min(same, key=lambda each: () not in each.terms), site)
        widths = {each: sum(p.width for p in plans[each]) for each in same}
        check_width(width := sum(widths.values()), name)
        check_size(len(evaluator.rows), width, plans[same[0]][0].name)
        common = partial(Bracket, site.predictor, name, *levels)
        found[same[0]] = tuple(
            common(*fill(plans[p], evaluator), p.correlated and widths[p] > 1, p.tag)
            for p in same
        )
    return found


def check_width(width: int, factor: str) -> None:
    if width > MAX_VARYING:
        raise InputError(
            f"{width:,} columns vary by {factor!r}, and the limit is {MAX_VARYING}. "
            f"For a predictor f with many levels, write (1 | {factor}:f)."
        )


def _plan(
    pieces: Sequence[Grouping], evaluator: Evaluator, apart: bool
) -> dict[Grouping, list[Planned]]:
    """Unless `apart`, a bracket leaves out what others of its grouping factor span."""
    seen: dict[frozenset[Node], tuple[Product, Spanned, list[Planned]]] = {}
    plans = {}
    for piece in sorted(pieces, key=lambda each: () not in each.terms):
        factor, spanned, earlier = seen.setdefault(
            frozenset(piece.factor), (piece.factor, set(), [])
        )
        own = plan(piece.terms, evaluator, set() if apart else spanned, "1")
        plans[piece] = [p for p in own if not _repeats(p, earlier, factor, evaluator)]
        earlier += plans[piece]
    return plans


def _repeats(
    planned: Planned, earlier: list[Planned], factor: Product, evaluator: Evaluator
) -> bool:
    """Whether a term already varies by the factor. It may not do so in two codings."""
    same = [b.coding for b in earlier if b.coding.keys() == planned.coding.keys()]
    if not same:
        return False
    name = f"{planned.name}|{product_name(factor)}"
    if same[0] != planned.coding:
        raise InputError(
            f"{name} is in two group terms, which give it different columns. Remove it "
            "from one of them."
        )
    evaluator.notes.append(f"{name} is in two group terms, and counts only in one.")
    return True


def index_levels(
    product: Product, evaluator: Evaluator
) -> tuple[tuple[str, ...], np.ndarray]:
    """The combinations of levels that occur, in order, and each row's among them.

    For new rows they are the training combinations, and then the new ones.
    """
    factors = [evaluator.factor(node) for node in product]
    for node, factor in zip(product, factors, strict=True):
        if not factor.declared:
            check_spellings(factor, evaluator.folding(node, str.casefold))
    levels, index = factors[0].labels, factors[0].codes
    for factor in factors[1:]:
        count = len(factor.labels)
        index, pairs = evaluator.across.factorize(
            index.astype(np.int64) * count + factor.codes
        )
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
