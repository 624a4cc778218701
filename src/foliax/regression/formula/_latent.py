"""`mi(x)` and `me(x, error)`: variables whose true values are parameters in some rows.

As a column, each is what was recorded, with a typical value in any gap. Terms then add
the effect of the true values' departures from that.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from foliax.errors import InputError
from foliax.regression.formula._calls import bind
from foliax.regression.formula._syntax import Node

if TYPE_CHECKING:
    from foliax.regression.formula._evaluate import Evaluator

LATENT = "`latent`"
"""In `learned`, by the variable's name. For `mi()`: the "centre" that fills its gaps,
whether its departures are on the "log" scale, and whether it has "errors". Where a
formula reads it: the training "rows" that are unknown, and their "levels" in the trace.
"""


def is_latent(node: Node) -> bool:
    return node.calls("mi", "me")


def latents_in(*nodes: Node) -> Iterator[Node]:
    for node in nodes:
        if is_latent(node):
            yield node
        else:
            yield from latents_in(*node.children)


def read_latent(node: Node, left: bool = False) -> tuple[Node, Node | None]:
    """The variable and its standard error. `left` is for a response."""
    if node.calls("me"):
        value, error = bind(node, lambda x, error: None).args
        if not any(value.columns()) or any(latents_in(value, error)):
            raise InputError(f"In {node.text}: me() takes a column and its errors.")
        return value, error
    given = bind(node, lambda x, error=None: None).arguments
    if given["x"].kind != "column":
        raise InputError(
            f"In {node.text}: mi() takes a column's name. Put any function outside it, "
            "as in log(mi(x))."
        )
    if "error" in given and not left:
        raise InputError(
            f"In {node.text}: give the errors on the left of that column's own "
            f"formula, and write mi({given['x'].text}) here."
        )
    return given["x"], given.get("error")


def recorded(value: Node, evaluator: "Evaluator") -> np.ndarray:
    """With any gaps filled."""
    centre = evaluator.learned.get(LATENT, {}).get(value.text, {}).get("centre")
    if centre is None:
        return evaluator.floats(value)
    values = evaluator.bounds(value)
    if (wrong := np.isinf(values)).any():
        row = evaluator.rows[int(wrong.argmax())]
        raise InputError(f"{value.text!r} is infinite in row {row}.")
    return np.where(np.isnan(values), centre, values)


def noise_of(value: Node, error: Node | None, evaluator: "Evaluator") -> np.ndarray:
    """Each row's standard error: 0 if its value is exact, and ∞ if it is missing."""
    gaps = np.isnan(evaluator.bounds(value))
    errors = np.zeros(len(gaps)) if error is None else evaluator.bounds(error)
    if error and (wrong := ~gaps & ~((errors >= 0) & (errors < np.inf))).any():
        first = int(wrong.argmax())
        raise InputError(
            f"The standard error of {value.text!r} must be 0 or more, but "
            f"{error.text!r} is {errors[first]:g} in row {evaluator.rows[first]}."
        )
    return np.where(gaps, np.inf, errors)
