"""`cs(x)`: an effect of x that differs between the thresholds of an ordinal response.

x becomes a population term, whose coefficient is the average effect. Its columns also
go to the response, where the family finds them and adds each threshold's departure.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foliax.errors import InputError
from foliax.regression.blocks import Loadings
from foliax.regression.formula._algebra import Product, expand, product_name
from foliax.regression.formula._calls import bind
from foliax.regression.formula._syntax import Node, Vocabulary
from foliax.regression.terms._design import Design
from foliax.regression.terms._term import Site, Term


@dataclass(frozen=True, kw_only=True)
class Specific(Term):
    products: tuple[Product, ...]

    section, functions, noun = "smooths", ("cs",), "A category-specific effect"

    @classmethod
    def holds_effects(cls, variable: str) -> bool:
        return False

    @classmethod
    def build(cls, pieces: Sequence[Node], site: Site) -> dict[Any, Term]:
        found = {}
        for node in pieces:
            (inner,) = bind(node, lambda x: None).args
            right = expand(inner, [], Vocabulary({}, (), (), ()))
            if (
                right.groupings
                or right.offsets
                or right.terms[:1] != ((),)
                or not right.terms[1:]
            ):
                raise InputError(f"In {node.text}: cs() takes terms, as in cs(a + b).")
            if any(each.calls("mo") for term in right.terms for each in term):
                raise InputError(
                    f"In {node.text}: mo() has one shape for all thresholds. Write it "
                    "outside cs()."
                )
            if site.predictor != "mu":
                raise InputError(f"{node.text} belongs in the response's own formula.")
            found[node] = cls(name=node.text, products=right.terms[1:])
        return found

    @property
    def loadings(self) -> Mapping[str, Loadings]:
        return {"mu": Loadings()}

    @property
    def unpenalised(self) -> Mapping[Product, Any]:
        return dict.fromkeys(self.products)


def join_specific(design: Design) -> Design:
    """The terms give way to the response's `specific` columns."""
    own = (term for term in design.effects if isinstance(term, Specific))
    if not (names := {product_name(each) for term in own for each in term.products}):
        return design
    terms = tuple(term for term in design.terms if term.name in names)
    columns = np.hstack([design.matrix[:, term.columns] for term in terms])
    return replace(
        design,
        effects=tuple(
            term for term in design.effects if not isinstance(term, Specific)
        ),
        response=replace(design.response, specific=columns, specific_terms=terms),
    )
