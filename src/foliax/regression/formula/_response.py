"""The left side of a formula."""

from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from foliax.errors import InputError
from foliax.regression.data._values import Response
from foliax.regression.formula._calls import PROPORTIONS, bind
from foliax.regression.formula._censoring import (
    censor,
    check_within,
    read_bounds,
    read_events,
    read_statuses,
)
from foliax.regression.formula._evaluate import Evaluator
from foliax.regression.formula._labels import Labelling, code_response, recode_response
from foliax.regression.formula._latent import (
    LATENT,
    latents_in,
    noise_of,
    read_latent,
    recorded,
)
from foliax.regression.formula._syntax import Node, add
from foliax.regression.formula._weights import Weights, read_weights

_RESPONSE, _GIVEN = "`response`", "given "


@dataclass(frozen=True)
class Left:
    """The left side, taken apart."""

    name: str
    value: Node | None
    """None if new rows need not have it."""
    weights: Weights | None = None
    status: Node | None = None
    upper: Node | None = None
    """The other end of an interval-censored value."""
    known: dict[str, Node] = field(default_factory=dict)
    """What is known of a row before its value is: trials, errors, lb, ub, and the
    columns of `given()`."""
    unseen: str | None = None
    """For `Surv()`, whose status is an event: how a row without it is censored."""
    parts: tuple[Node, ...] = ()
    """The arguments of `cbind()`."""

    modelled: bool = False
    """It is in `mi()`, ..."""
    noise: Node | None = None
    """... with these standard errors."""

    def outcome_columns(self) -> list[str]:
        nodes = (self.value, self.upper, self.status, *self.parts)
        return [name for node in nodes if node for name in node.columns()]

    def other_columns(self) -> list[str]:
        nodes = (*self.known.values(), self.noise, self.weights and self.weights.node)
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
        node, given = bind(node, lambda x, weights: None).args
        weights = read_weights(given)
    if node.calls("mi"):
        value, noise = read_latent(node, left=True)
        return Left(value.text, value, weights, modelled=True, noise=noise)
    for inner in latents_in(node):
        raise InputError(
            f"{inner.text} cannot be in this response. Write mi(y) alone on the left, "
            "or with known standard errors mi(y, error)."
        )
    if node.calls("given"):
        return _read_given(node, weights)
    if node.calls("cbind"):
        parts = node.arguments
        if node.keywords or len(parts) < 2:
            parts = bind(node, lambda successes, failures: None).args
        known = {"trials": reduce(add, parts)}
        return Left(node.text, parts[0], weights, known=known, parts=tuple(parts))
    if node.calls(*PROPORTIONS):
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
    if node.calls("Surv"):
        return _read_survival(node, weights, known)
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


def _read_given(node: Node, weights: Weights | None) -> Left:
    """`given(y, size, dose=d)`: a left side, and columns for a family of one's own."""
    named = [
        *((each.text.strip("`"), each) for each in node.arguments[1:]),
        *node.keywords,
    ]
    names = [name for name, _ in named]
    distinct = len(set(names)) == len(names) and all(map(str.isidentifier, names))
    if not (node.arguments and names and distinct):
        raise InputError(
            f"{node.text} must have the response, and then columns with a name each, "
            "as in given(y, size, dose=log(d))."
        )
    left, columns = read_left(node.arguments[0]), {_GIVEN + k: v for k, v in named}
    return replace(left, weights=weights or left.weights, known=left.known | columns)


def _read_survival(node: Node, weights: Weights | None, known: dict[str, Node]) -> Left:
    """R's `Surv(time, event)`, or `Surv(start, stop, event)` for late entry."""
    given = bind(node, lambda time, time2=None, event=None, type=None: None).arguments
    kind = given.pop("type", None)
    if kind and kind.value not in ("right", "left", "counting"):
        raise InputError(
            f"Surv() with type={kind.text} is not supported. For times known to lie in "
            "an interval, write censored(lower, upper, status)."
        )
    times = list(given.values())
    event = times.pop() if len(times) > 1 else None
    if len(times) > 1:
        if "lb" in known:
            raise InputError(f"{node.text} has a start, so it takes no other lb.")
        known = known | {"lb": times[0]}
    unseen = "left" if kind and kind.value == "left" else "right"
    return Left(times[-1].text, times[-1], weights, event, known=known, unseen=unseen)


def build_response(left: Left, evaluator: Evaluator, labelled: Labelling) -> Response:
    response = _outcome(left, evaluator, labelled)
    if given := {k: v for k, v in left.known.items() if k.startswith(_GIVEN)}:
        names = [name.removeprefix(_GIVEN) for name in given]
        columns = np.rec.fromarrays(
            list(map(evaluator.floats, given.values())), names=names
        )
        response = replace(response, given=columns)
    if evaluator.training:
        labels = response.labels and list(response.labels)
        evaluator.state(_RESPONSE).update(name=response.name, labels=labels)
    if "trials" in left.known:
        return replace(response, trials=evaluator.floats(left.known["trials"]))
    if "errors" in left.known:
        errors = _standard_errors(left.known["errors"], evaluator)
        return replace(response, standard_errors=errors)
    if left.known.keys() & {"lb", "ub"}:
        bounds = read_bounds(left.known.get("lb"), left.known.get("ub"), evaluator)
        return check_within(replace(response, bounds=bounds), evaluator.rows)
    return response


def _outcome(left: Left, evaluator: Evaluator, labelled: Labelling) -> Response:
    trained = {} if evaluator.training else evaluator.state(_RESPONSE)
    if left.parts and (labelled == "unordered" or trained.get("labels")):
        return _parts(left, evaluator)
    if len(left.parts) > 2:
        raise InputError(
            f"{left.name} has {len(left.parts)} columns, but a binomial has only "
            "successes and failures. For counts use the multinomial family, and for "
            "shares dirichlet."
        )
    if labelled and (left.known or left.status):
        raise InputError(
            "A family of labels takes a plain column on the left of the formula, "
            "without p(), cbind(), se(), censored(), Surv() or truncated()."
        )
    if left.value and left.modelled and left.name in evaluator.learned.get(LATENT, ()):
        noise = noise_of(left.value, left.noise, evaluator)
        return Response(left.name, recorded(left.value, evaluator), noise=noise)
    if left.value and left.status:
        if left.unseen:
            codes = read_events(left.status, left.unseen, evaluator)
        else:
            codes = read_statuses(left.status, left.name, evaluator)
        values, interval = censor(left.value, left.upper, codes, evaluator)
        return Response(left.name, values, interval=interval)
    if left.value and evaluator.training:
        if left.known:
            return Response(left.name, evaluator.floats(left.value))
        return code_response(left.value, evaluator, labelled)
    values = np.full(len(evaluator.rows), np.nan)
    if left.value:
        values = recode_response(left.value, evaluator, trained["labels"])
    labels = tuple(trained["labels"]) if trained["labels"] else None
    return Response(trained["name"], values, labels)


def _parts(left: Left, evaluator: Evaluator) -> Response:
    labels = tuple(each.text.strip("`") for each in left.parts)
    if len(set(labels)) < len(labels):
        raise InputError(f"{left.name} has a column twice.")
    parts = np.column_stack(list(map(evaluator.floats, left.parts)))
    return Response(left.name, 1.0 * parts.argmax(1), labels, parts=parts)


def _standard_errors(node: Node, evaluator: Evaluator) -> np.ndarray:
    errors = evaluator.floats(node)
    if (errors <= 0).any():
        first = int(np.argmax(errors <= 0))
        raise InputError(
            f"Standard errors must be positive, but {node.text!r} is "
            f"{errors[first]:g} in row {evaluator.rows[first]}."
        )
    return errors
