"""A response that is one variable: numbers, or labels coded 0, 1, 2, …"""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np

from foliax.errors import InputError, some
from foliax.regression.data._levels import check_known, match, number, whole_as_int
from foliax.regression.data._limits import MAX_LABELS
from foliax.regression.data._texts import (
    check_not_numbers,
    check_spellings,
    floats,
    fold,
)
from foliax.regression.data._values import Factor, Response, as_factor
from foliax.regression.formula._evaluate import Evaluator
from foliax.regression.formula._syntax import Node

type Labelling = Literal[False, "ordered", "unordered"]

_ZERO_AND_ONE = (
    "no/yes n/y false/true f/t 0/1 failure/success fail/success fail/pass "
    "failed/passed negative/positive neg/pos -/+ absent/present off/on control/case "
    "incorrect/correct nein/ja non/oui no/sí no/si não/sim nee/ja falsch/wahr "
    "faux/vrai falso/verdadero"
)
_NATURAL = [tuple(pair.split("/")) for pair in _ZERO_AND_ONE.split()]


def code_response(node: Node, evaluator: Evaluator, labelled: Labelling) -> Response:
    if node.kind == "level":
        factor = evaluator.factor(column := node.arguments[0])
        if not factor.declared:
            two = len(set(map(fold, factor.labels))) == 2
            key = evaluator.folding(column, str.casefold) if two else str.casefold
            factor = _merge_spellings(factor, key, str(node.value))
        return _binary(factor, factor.position(node.value), evaluator)
    variable = evaluator.variable(node)
    if labelled:
        factor = as_factor(variable)
        response = _classes(factor, labelled == "ordered")
        if absent := [each for each in factor.order or () if each not in factor.labels]:
            outcome = "so the model leaves that out"
            if labelled == "ordered":
                outcome = "which the model keeps, with a small probability"
            evaluator.notes.append(
                f"No row of {factor.name!r} has {some(absent, 20)}, {outcome}."
            )
        plain = node.calls("C", "T", "factor", "relevel") and node.arguments
        return replace(response, name=node.arguments[0].text) if plain else response
    if isinstance(variable, Factor):
        return _two_labels(variable, evaluator)
    if variable.values.dtype == bool:
        codes = variable.values.view(np.int8)
        factor = Factor(node.text, variable.rows, codes, [False, True])
        return _binary(factor, 1, evaluator)
    return Response(node.text, floats(variable).copy())


def recode_response(
    node: Node, evaluator: Evaluator, labels: list[str] | None
) -> np.ndarray:
    """The values of new rows, under the training rows' `labels`."""
    if node.kind == "level":
        return code_response(node, evaluator, False).values
    if labels is None:
        return evaluator.floats(node)
    factor = as_factor(evaluator.variable(node))
    positions = match(factor.levels, labels)
    for key in (str.casefold, fold):
        if len(set(folded := list(map(key, labels)))) == len(labels):
            loosely = match(list(map(key, factor.labels)), folded)
            positions = np.where(positions < 0, loosely, positions)
    check_known(factor, positions, labels, "label")
    return positions[factor.codes].astype(np.float64)


def _classes(factor: Factor, ordered: bool) -> Response:
    name = factor.name
    if not factor.declared:
        check_not_numbers(factor)
        check_spellings(factor)
    if len(factor.levels) == 1:
        raise InputError(f"The response {name!r} is {factor.labels[0]!r} in every row.")
    if ordered and factor.order:
        factor = _on_whole_scale(factor, factor.order)
    if (count := len(factor.levels)) > MAX_LABELS:
        raise InputError(
            f"The response {name!r} has {count:,} distinct values, and the limit for a "
            f"family of labels is {MAX_LABELS}."
        )
    factor = replace(factor, levels=list(map(whole_as_int, factor.levels)))
    order, numbers = list(range(count)), list(map(number, factor.levels))
    if factor.order is None and None not in numbers:
        order = np.argsort(np.array(numbers, dtype=float), kind="stable").tolist()
    elif factor.order is None and ordered:
        raise InputError(
            f"The labels of {name!r} have no declared order. Make the column an "
            f"ordered category, or write C({name}, levels={list(factor.labels)}) with "
            "the labels from lowest to highest."
        )
    if factor.contrast.omitted is not None and not ordered:
        reference = factor.position(factor.contrast.omitted)
        order.sort(key=lambda position: position != reference)
    values = np.argsort(order)[factor.codes].astype(np.float64)
    return Response(name, values, labels=tuple(factor.labels[i] for i in order))


def _on_whole_scale(factor: Factor, order: tuple[str, ...]) -> Factor:
    """With every declared level, whether or not a row has it."""
    fractional = all(isinstance(level, float) for level in factor.levels)
    levels = [number(label) if fractional else None for label in order]
    levels = [a if b is None else b for a, b in zip(order, levels, strict=True)]
    positions = match(factor.labels, order)
    return replace(factor, codes=positions[factor.codes], levels=levels)


def _merge_spellings(
    factor: Factor, key: Callable[[str], str], preferred: str | None = None
) -> Factor:
    """Merge "Yes", "YES" and "yes.", if that leaves a two-label response."""
    spellings = {key(label): label for label in reversed(factor.labels)}
    if len(spellings) != 2:
        return factor
    if preferred is not None and key(preferred) in spellings:
        spellings[key(preferred)] = preferred
    labels = [spellings[key(label)] for label in factor.labels]
    return factor if tuple(labels) == factor.labels else factor.relabelled(labels)


def _two_labels(factor: Factor, evaluator: Evaluator) -> Response:
    factor = _merge_spellings(factor, fold)
    name, folded = factor.name, list(map(fold, factor.labels))
    if not factor.declared and len(set(folded)) == 1:
        check_spellings(factor)
    fractions = any(re.fullmatch(r"-?\d*[.,]\d+", label) for label in folded[:2])
    if not factor.declared and (fractions or len(folded) > 2):
        check_not_numbers(factor, response=True)
    if len(folded) > 2:
        counts = np.bincount(factor.codes)
        raise InputError(
            f"The response {name!r} must be numeric or have two labels, but has "
            f"{len(folded):,}; the rarest is {factor.cell(int(counts.argmin()))}. To "
            f"model one label against the rest, write "
            f"{name}[{factor.labels[counts.argmax()]!r}]; to model them all, use the "
            "categorical or cumulative family."
        )
    if factor.contrast.omitted is not None and len(folded) == 2:
        return _binary(factor, 1 - factor.position(factor.contrast.omitted), evaluator)
    if len(folded) == 2:
        return _binary(factor, int(not _is_natural(folded[1], folded[0])), evaluator)
    for pair in _NATURAL:
        if folded[0] in pair and len(folded[0]) > 1:
            code = pair.index(folded[0])
            labels = [factor.labels[0] if i == code else pair[i] for i in (0, 1)]
            both = Factor(name, factor.rows, factor.codes + code, labels)
            return _binary(both, 1, evaluator)
    raise InputError(
        f"The response {name!r} is {factor.labels[0]!r} in every row. If that counts "
        f"as 1, write {name}[{factor.labels[0]!r}]."
    )


def _is_natural(zero: str, one: str) -> bool:
    negated = re.fullmatch(rf"(no|not|non|un)[-_ ]?{re.escape(one)}", zero)
    return (zero, one) in _NATURAL or negated is not None


def _binary(factor: Factor, one: int, evaluator: Evaluator) -> Response:
    name, label = factor.name, factor.labels[one]
    two = len(factor.labels) == 2
    other = factor.labels[1 - one] if two else f"not {label}"
    rest = repr(other) if two else "every other label"
    evaluator.notes.append(f"In {name!r}, {label!r} counts as 1 and {rest} as 0.")
    values = (factor.codes == one).astype(np.float64)
    return Response(name, values, labels=(other, label))
