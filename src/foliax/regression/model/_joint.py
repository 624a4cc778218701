"""Several responses in one `Regression`.

Each is specified as if it were alone. Its predictors and variables then take its name
as a prefix, its terms get new numbers, and the group terms that responses share give
way to one joint term for each factor.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from foliax._process import one_blas_thread
from foliax.errors import InputError, prefixed
from foliax.inference import Variable
from foliax.priors import Prior
from foliax.regression.blocks import Indexed
from foliax.regression.data import ALONE, AllReduce
from foliax.regression.design import Designs
from foliax.regression.families import Family
from foliax.regression.model._choices import Choices
from foliax.regression.model._merging import reduce_rows
from foliax.regression.model._propriety import check_proper
from foliax.regression.model._regression import Likelihood, Regression, Rows
from foliax.regression.model._rescor import correlate
from foliax.regression.model._specify import exact_names, specify_response
from foliax.regression.model._true_values import with_borrowed
from foliax.regression.terms import Context, ModelTerm, predictor_of
from foliax.regression.terms._group import Group
from foliax.regression.terms._tagged import joint_term, shared_terms

type Place = tuple[int, Sequence[int] | None]
"""A term's number in the joint model, and if it is shared, its columns there."""


@one_blas_thread()  # pyright: ignore[reportCallIssue]
def specify_several(
    designs: Designs,
    families: Mapping[str, tuple[str | Family, str | None]],
    priors: Mapping[str, Prior | str] | None,
    *,
    centred: bool,
    rescor: bool,
    across: AllReduce = ALONE,
    constants_as_offsets: bool = True,
) -> Regression:
    """`families` has each response's family and link."""
    given = [(getattr(each, "name", each), link) for each, link in families.values()]
    across.agree("their families, priors or options", (given, priors, centred, rescor))
    own = designs.counted
    names = [predictor_of(k, name) for k in own for name in own[k].predictors]
    for name in (n for n in names if n == "mu" or names.count(n) > 1):
        raise InputError(f"{name!r} names both a response and a parameter. Rename it.")
    exact = (f"{k}_{name}" for k, each in own.items() for name in exact_names(each))
    choices = Choices(priors, exact, list(own), constants_as_offsets)
    parts, contexts = {}, dict[str, Context]()
    for name, design in own.items():
        with prefixed(f"For {name}: "):
            parts[name], local, y = specify_response(
                design,
                *families[name],
                choices.of(name),
                centred=centred,
                centred_slopes=True,
                across=across,
            )
            check_proper(parts[name], y)
        contexts |= {predictor_of(name, k): each for k, each in local.items()}

    terms, likelihoods = _join(parts, shared_terms(own), contexts)
    regression = Regression(
        formula="; ".join(part.formula for part in parts.values()),
        likelihoods=tuple(likelihoods),
        predictors={
            predictor_of(name, k): each
            for name, part in parts.items()
            for k, each in part.predictors.items()
        },
        terms=dict(enumerate(terms)),
        axis={},
        across=across,
        row_count=across.total(len(designs.weights)),
        given=frozenset(),
        notes=_notes(parts),
        parts={
            name: replace(part, likelihoods=_bare(part)) for name, part in parts.items()
        },
    )
    if rescor:
        regression = correlate(regression, designs, choices.under(""))
    choices.check_all_used()
    for name, part in parts.items():
        lost = {f"{name}_{k}": k for k in part.priors}
        for key in lost.keys() & (priors or {}).keys() - regression.priors.keys():
            raise InputError(
                f"Responses share {lost[key]!r}, so give its prior under that name, "
                f"and not as {key!r}."
            )
    regression.check_names()
    likelihoods = tuple(map(reduce_rows, regression.likelihoods))
    return with_borrowed(replace(regression, likelihoods=likelihoods))


def _join(
    parts: Mapping[str, Regression],
    shared: Mapping[str, Mapping[str, Group]],
    contexts: Mapping[str, Context],
) -> tuple[list[ModelTerm], list[Likelihood]]:
    """The joint model's terms, and likelihoods that read them."""
    for name in (k for owners in shared.values() for k in owners if parts[k].axis):
        raise InputError(
            f"{name!r} has effects for each of its labels, which cannot share a tag "
            "with another response's."
        )
    terms, numbers, likelihoods = list[ModelTerm](), dict[str, int](), []
    # Only the first likelihood's levels can switch between clusters, as a t's may need.
    heavy = {k: v.likelihoods[0].observation.family.student_t for k, v in parts.items()}
    for name, part in sorted(parts.items(), key=lambda each: not heavy[each[0]]):
        places: dict[int, Place] = {}
        for number, term in part.terms.items():
            group = shared.get(term.name, {}).get(name) if term.grouping else None
            tagged = group and group.brackets[0].predictor in term.predictors
            if not (tagged and group and group.shared):
                places[number] = len(terms), None
                axis = {} if number in part.constants else part.axis
                terms.append(named_after(term, name, axis))
                continue
            if numbers.setdefault(term.name, len(terms)) == len(terms):
                terms.append(_last(joint_term(shared[term.name]).specify(contexts)))
            places[number] = numbers[term.name], group.shared.columns
        likelihoods += [renumbered(each, name, places) for each in part.likelihoods]
    return terms, likelihoods


def _last(term: ModelTerm) -> ModelTerm:
    """Listed after the variables of the last response that it feeds."""
    parameters = {key: each._replace(rank=1) for key, each in term.parameters.items()}
    return replace(term, predictors=term.predictors[::-1], parameters=parameters)


def named_after(term: ModelTerm, response: str, axis: Mapping[str, Any]) -> ModelTerm:
    """With the response's name before its own names."""

    def keys[T](given: Mapping[str, T]) -> dict[str, T]:
        return {f"{response}_{name}": value for name, value in given.items()}

    def variables(given: Sequence[Variable]) -> list[Variable]:
        return [
            Variable(f"{response}_{v.name}", {**keys(v.axes), **axis}) for v in given
        ]

    own = term.coefficients
    return replace(
        term,
        predictors=tuple(predictor_of(response, name) for name in term.predictors),
        priors=keys(term.priors),
        parameters={
            key: each._replace(variables=variables(each.variables))
            for key, each in term.parameters.items()
        },
        coefficients=own and own._replace(names=[f"{response}_{n}" for n in own.names]),
        remarks=keys(term.remarks),
        response=response,
    )


def renumbered(
    data: Likelihood, response: str, places: Mapping[int, Place]
) -> Likelihood:
    """Reading the joint model's predictors and terms."""

    def numbered(loading: Any) -> Any:
        return replace(loading, key=(places[loading.key[0]][0], loading.key[1]))

    def indexed(loading: Indexed) -> Iterator[Indexed]:
        if (columns := places[loading.key[0]][1]) is None:
            yield numbered(loading)
            return
        at = np.array(columns)[loading.columns]
        for run in np.split(np.arange(len(at)), np.flatnonzero(np.diff(at) != 1) + 1):
            values, first = loading.values[:, run], int(at[run[0]])
            yield numbered(replace(loading, values=values, first=first))

    def placed(rows: Rows) -> Rows:
        return rows._replace(
            indexed=tuple(new for old in rows.indexed for new in indexed(old)),
            dense=tuple(map(numbered, rows.dense)),
        )

    own = data.correlated
    return replace(
        data,
        predictors=tuple(predictor_of(response, name) for name in data.predictors),
        correlated=own and replace(own, term=places[own.term][0]),
        constants=data.constants and places[data.constants][0],
        rows={predictor_of(response, k): placed(each) for k, each in data.rows.items()},
    )


def _bare(part: Regression) -> tuple[Likelihood, ...]:
    """Its likelihoods, with their rows only if the search for modes will read them."""
    return tuple(
        reduce_rows(e) if e.observation.can_discount_rows else e.take(np.arange(1))
        for e in part.likelihoods
    )


def _notes(parts: Mapping[str, Regression]) -> tuple[str, ...]:
    """Each once, with the responses for which it holds, unless that is plain."""
    owners: dict[str, list[str]] = {}
    for name, part in parts.items():
        for note in part.notes:
            owners.setdefault(note, []).append(name)
    return tuple(
        note
        if len(names) == len(parts) or repr(names[0]) in note
        else f"For {', '.join(names)}: {note}"
        for note, names in owners.items()
    )
