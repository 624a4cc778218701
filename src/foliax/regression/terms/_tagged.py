"""`(1 | p | g)`: group effects that are correlated across formulas.

The brackets that vary by `g` and share the tag `p` have one joint covariance. So their
terms become one, which feeds several predictors. If those belong to several responses,
each response's design keeps a term with its own brackets, which knows its place in the
joint one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from foliax.errors import InputError
from foliax.regression.terms._by_class import ByClass
from foliax.regression.terms._context import predictor_of
from foliax.regression.terms._design import Design
from foliax.regression.terms._group import Group, Shared
from foliax.regression.terms._group_coding import check_width
from foliax.regression.terms._monotonic import share_shapes

_SHARED = "`shared groups`"
"""In `learned`, by a factor's name: all responses' levels, and a `Shared`."""


def join_tagged(design: Design) -> Design:
    for name, terms in _by_factor(_groups(design)).items():
        term = _joined(terms)
        if state := design.learned.get(_SHARED, {}).get(name):
            shared = Shared(tuple(state["runs"]), tuple(state["columns"]))
            term = replace(_with_levels(term, state["levels"]), shared=shared)
        design = design.replacing(terms, term)
    return design


def share_tagged(designs: Mapping[str, Design]) -> dict[str, Design]:
    """Of the training rows, by response, after each has learned what it shares."""
    _by_factor([term for design in designs.values() for term in _groups(design)])
    for name, owners in shared_terms(designs).items():
        first, *others = owners.values()
        if isinstance(first, ByClass) and any(t.levels != first.levels for t in others):
            raise InputError(
                f"With gr({name}, by=…) and a tag, every level needs a row of each of "
                "the responses."
            )
        every = sorted((term.levels for term in owners.values()), key=len)[::-1]
        levels = list(dict.fromkeys(level for each in every for level in each))
        joint = joint_term(owners)
        columns = [column[:3] for column in joint.columns]
        for response, term in owners.items():
            own = ((predictor_of(response, c[0]), *c[1:3]) for c in term.columns)
            designs[response].learned.setdefault(_SHARED, {})[name] = {
                "levels": levels,
                "runs": list(joint.runs),
                "columns": list(map(columns.index, own)),
            }
    return {k: share_shapes(join_tagged(design)) for k, design in designs.items()}


def shared_terms(designs: Mapping[str, Design]) -> dict[str, dict[str, Group]]:
    """By factor and response, the terms that have a tag in common with another's."""
    found: dict[str, dict[str, Group]] = {}
    for response, design in designs.items():
        for name, (term,) in _by_factor(_groups(design)).items():
            found.setdefault(name, {})[response] = term
    for name, owners in found.items():
        tags = {k: {b.tag for b in t.brackets if b.tag} for k, t in owners.items()}
        found[name] = {
            response: term
            for response, term in owners.items()
            if any(tags[response] & tags[k] for k in tags if k != response)
        }
    return {name: owners for name, owners in found.items() if owners}


def joint_term(owners: Mapping[str, Group]) -> Group:
    """Of several responses' terms, with the joint model's names for predictors."""
    terms = [
        replace(
            term,
            brackets=tuple(
                replace(each, predictor=predictor_of(response, each.predictor))
                for each in term.brackets
            ),
        )
        for response, term in owners.items()
    ]
    joint = replace(_joined(terms), shared=None, joint=True)
    if isinstance(joint, ByClass):
        return replace(
            joint, axis={f"{joint.name}__by_dim": next(iter(joint.axis.values()))}
        )
    return joint


def _groups(design: Design) -> list[Group]:
    return [term for term in design.all_terms if isinstance(term, Group)]


def _by_factor(groups: Sequence[Group]) -> dict[str, list[Group]]:
    """Those with a tag."""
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
    return tagged


def _joined(terms: Sequence[Group]) -> Group:
    name = terms[0].name
    spellings = {b.tag[1] for term in terms for b in term.brackets if b.tag}
    if len(spellings) > 1 and set(map(type, terms)) != {Group}:
        raise InputError(f"The tagged terms by {name} differ in their gr() options.")
    runs = {}
    for i, each in enumerate(b for term in terms for b in term.brackets):
        run = runs.setdefault(each.tag or i, [])
        run.append(replace(each, goes_on=bool(run)))
    brackets = tuple(each for run in runs.values() for each in run)
    check_width(sum(each.matrix.shape[1] for each in brackets), name)
    return replace(terms[0], brackets=brackets)


def _with_levels(term: Group, known: Sequence[str]) -> Group:
    """With these levels first. A gap in a column turns the level 7 into 7.0."""
    spelt = {level.removesuffix(".0"): level for level in known}
    spelt |= {level: level for level in known}
    own = [spelt.get(a) or spelt.get(a.removesuffix(".0"), a) for a in term.levels]
    levels = tuple(dict.fromkeys([*known, *own]))
    index = pd.Index(levels).get_indexer(pd.Index(own)).astype(np.int32)[term.index]
    brackets = (replace(each, levels=levels, index=index) for each in term.brackets)
    return replace(term, brackets=tuple(brackets))
