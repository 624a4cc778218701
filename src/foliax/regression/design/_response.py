"""The left side of a formula."""

import re

import numpy as np

from foliax.errors import InputError
from foliax.regression.design._design import Response
from foliax.regression.design._evaluate import Evaluator, bind
from foliax.regression.design._functions import as_factor
from foliax.regression.design._syntax import Node
from foliax.regression.design._texts import check_not_numbers, floats
from foliax.regression.design._values import Factor

_ZERO_AND_ONE = (
    "no/yes n/y false/true f/t 0/1 failure/success fail/success fail/pass "
    "failed/passed negative/positive neg/pos -/+ absent/present off/on control/case "
    "incorrect/correct nein/ja non/oui no/sí no/si não/sim nee/ja falsch/wahr "
    "faux/vrai falso/verdadero"
)
_NATURAL = [tuple(pair.split("/")) for pair in _ZERO_AND_ONE.split()]


def split_weights(left: Node) -> tuple[Node, Node | None]:
    """`weighted(y, w)` as y and w."""
    if not left.calls("weighted"):
        return left, None
    response, weights = bind(left, lambda x, weights: None).args
    return response, weights


def build_response(node: Node, evaluator: Evaluator) -> Response:
    if node.calls("p", "prop", "proportion"):
        successes, trials = bind(node, lambda successes, trials: None).args
        values = evaluator.floats(successes)
        return Response(node.text, values, trials=evaluator.floats(trials))
    if node.calls("se"):
        estimate, error = bind(node, lambda estimate, standard_error: None).args
        values, errors = evaluator.floats(estimate), evaluator.floats(error)
        if (errors <= 0).any():
            first = int(np.argmax(errors <= 0))
            raise InputError(
                f"Standard errors must be positive, but {error.text!r} is "
                f"{errors[first]:g} in row {evaluator.rows[first]}."
            )
        return Response(estimate.text, values, standard_errors=errors)
    if node.kind == "chain":
        raise InputError(
            f"The response must be one variable. For arithmetic write I({node.text}), "
            "and for successes out of trials p(successes, trials)."
        )
    if node.kind == "level":
        factor = as_factor(evaluator.variable(node.arguments[0]))
        if not factor.declared:
            factor = _merge_case(factor, str(node.value))
        return _binary(factor, factor.position(node.value), evaluator)
    variable = evaluator.variable(node)
    if isinstance(variable, Factor):
        return _labelled(variable, evaluator)
    if variable.values.dtype == bool:
        codes = variable.values.view(np.int8)
        return _binary(
            Factor(node.text, variable.rows, codes, [False, True]), 1, evaluator
        )
    return Response(node.text, floats(variable).copy())


def _merge_case(factor: Factor, preferred: str | None = None) -> Factor:
    """Merge "Yes" and "YES" under one spelling, if that leaves a two-label response."""
    spellings = {label.casefold(): label for label in reversed(factor.labels)}
    if len(spellings) != 2:
        return factor
    if preferred is not None and preferred.casefold() in spellings:
        spellings[preferred.casefold()] = preferred
    labels = [spellings[label.casefold()] for label in factor.labels]
    return factor if tuple(labels) == factor.labels else factor.relabelled(labels)


def _labelled(factor: Factor, evaluator: Evaluator) -> Response:
    factor = _merge_case(factor)
    name, folded = factor.name, [label.casefold() for label in factor.labels]
    fractions = any(re.fullmatch(r"-?\d*[.,]\d+", label) for label in folded[:2])
    if not factor.declared and (fractions or len(folded) > 2):
        check_not_numbers(factor, response=True)
    if len(folded) > 2:
        counts = np.bincount(factor.codes)
        raise InputError(
            f"The response {name!r} must be numeric or have two labels, but has "
            f"{len(folded):,}; the rarest is {factor.cell(int(counts.argmin()))}. To "
            f"model one label against the rest, write "
            f"{name}[{factor.labels[counts.argmax()]!r}]."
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
