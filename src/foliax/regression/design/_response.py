"""The left side of a formula."""

from dataclasses import dataclass, field, replace

import numpy as np

from foliax.errors import InputError
from foliax.regression.design._censoring import censor, check_within, read_bounds
from foliax.regression.design._design import Response
from foliax.regression.design._evaluate import Evaluator, bind
from foliax.regression.design._labels import Labelling, code_response, recode_response
from foliax.regression.design._syntax import Node

_RESPONSE = "`response`"


@dataclass(frozen=True)
class Left:
    """The left side, taken apart."""

    name: str
    value: Node | None
    """None if new rows need not have it."""
    weights: Node | None = None
    status: Node | None = None
    upper: Node | None = None
    """The other end of an interval-censored value."""
    known: dict[str, Node] = field(default_factory=dict)
    """What is known of a row before its value is: trials, errors, lb and ub."""

    def outcome_columns(self) -> list[str]:
        nodes = (self.value, self.upper, self.status)
        return [name for node in nodes if node for name in node.columns()]

    def other_columns(self) -> list[str]:
        nodes = (*self.known.values(), self.weights)
        return [name for node in nodes if node for name in node.columns()]

    def columns(self) -> list[str]:
        return [*self.outcome_columns(), *self.other_columns()]

    def end_columns(self) -> set[str]:
        """The columns of an interval's two ends, of which a row may need only one."""
        if self.value is None or self.upper is None or self.status is None:
            return set()
        ends = {*self.value.columns(), *self.upper.columns()}
        return ends - {*self.status.columns(), *self.other_columns()}


def read_left(node: Node) -> Left:
    weights, status, upper, known = None, None, None, {}
    if node.calls("weighted"):
        node, weights = bind(node, lambda x, weights: None).args
    if node.calls("p", "prop", "proportion"):
        successes, trials = bind(node, lambda successes, trials: None).args
        return Left(node.text, successes, weights, known={"trials": trials})
    if node.calls("se"):
        estimate, errors = bind(node, lambda estimate, standard_error: None).args
        return Left(estimate.text, estimate, weights, known={"errors": errors})
    if node.calls("truncated"):
        given = bind(node, lambda x, lb=None, ub=None: None).arguments
        known = {k: v for k, v in given.items() if k != "x" and v.text != "None"}
        if not known:
            raise InputError(f"{node.text} needs a bound, as in truncated(y, lb=0).")
        node = given["x"]
    if node.calls("censored") and len(node.arguments) + len(node.keywords) > 2:
        node, upper, status = bind(node, lambda lower, upper, status: None).args
    elif node.calls("censored"):
        node, status = bind(node, lambda y, status: None).args
    if node.kind == "chain" and not (known or status):
        raise InputError(
            f"The response must be one variable. For arithmetic write I({node.text}), "
            "and for successes out of trials p(successes, trials)."
        )
    return Left(node.text, node, weights, status, upper, known)


def build_response(left: Left, evaluator: Evaluator, labelled: Labelling) -> Response:
    response = _outcome(left, evaluator, labelled)
    if evaluator.training:
        labels = response.labels and list(response.labels)
        evaluator.state(_RESPONSE).update(name=response.name, labels=labels)
    if "trials" in left.known:
        return replace(response, trials=evaluator.floats(left.known["trials"]))
    if "errors" in left.known:
        errors = _standard_errors(left.known["errors"], evaluator)
        return replace(response, standard_errors=errors)
    if left.known:
        bounds = read_bounds(left.known.get("lb"), left.known.get("ub"), evaluator)
        return check_within(replace(response, bounds=bounds), evaluator.rows)
    return response


def _outcome(left: Left, evaluator: Evaluator, labelled: Labelling) -> Response:
    if labelled and (left.known or left.status):
        raise InputError(
            "A family of labels takes a plain column on the left of the formula, "
            "without p(), se(), censored() or truncated()."
        )
    if left.value and left.status:
        values, interval = censor(left.value, left.upper, left.status, evaluator)
        return Response(left.name, values, interval=interval)
    if left.value and evaluator.training:
        if left.known:
            return Response(left.name, evaluator.floats(left.value))
        return code_response(left.value, evaluator, labelled)
    trained = evaluator.state(_RESPONSE)
    values = np.full(len(evaluator.rows), np.nan)
    if left.value:
        values = recode_response(left.value, evaluator, trained["labels"])
    labels = tuple(trained["labels"]) if trained["labels"] else None
    return Response(trained["name"], values, labels)


def _standard_errors(node: Node, evaluator: Evaluator) -> np.ndarray:
    errors = evaluator.floats(node)
    if (errors <= 0).any():
        first = int(np.argmax(errors <= 0))
        raise InputError(
            f"Standard errors must be positive, but {node.text!r} is "
            f"{errors[first]:g} in row {evaluator.rows[first]}."
        )
    return errors
