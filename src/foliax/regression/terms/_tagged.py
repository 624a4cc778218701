"""`(1 | p | g)`: group effects that are correlated across formulas.

The brackets that vary by `g` and share the tag `p` have one joint covariance. So their
terms become one, which feeds several predictors.
"""

from dataclasses import replace

from foliax.errors import InputError
from foliax.regression.terms._design import Design
from foliax.regression.terms._group import Group
from foliax.regression.terms._group_coding import check_width


def join_tagged(design: Design) -> Design:
    groups = [term for term in design.all_terms if isinstance(term, Group)]
    tags = [b.tag for term in groups for b in term.brackets if b.tag]
    for tag, factor in tags:
        if (other := dict(tags)[tag]) != factor:
            raise InputError(
                f"The tag {tag} is on both {factor} and {other}. Only the effects of "
                "one grouping factor, written alike, can be correlated."
            )
    tagged: dict[str, list[Group]] = {}
    for term in groups:
        if any(each.tag for each in term.brackets):
            tagged.setdefault(term.name, []).append(term)
    for name, terms in tagged.items():
        spellings = {b.tag[1] for term in terms for b in term.brackets if b.tag}
        if len(spellings) > 1 and set(map(type, terms)) != {Group}:
            raise InputError(
                f"The tagged terms by {name} differ in their gr() options."
            )
        runs = {}
        for i, each in enumerate(b for term in terms for b in term.brackets):
            run = runs.setdefault(each.tag or i, [])
            run.append(replace(each, goes_on=bool(run)))
        brackets = tuple(each for run in runs.values() for each in run)
        check_width(sum(each.matrix.shape[1] for each in brackets), name)
        design = design.replacing(terms, replace(terms[0], brackets=brackets))
    return design
