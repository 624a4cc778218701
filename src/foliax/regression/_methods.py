"""The samplers that a regression can be fitted with."""

from collections.abc import Callable

from foliax import inference
from foliax.errors import unknown

METHODS = ("auto", "conjugate_directions")


def sample_with(
    method: str, prepare: Callable[[], inference.Problem], settings: inference.Settings
) -> inference.Result:
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    return inference.run(prepare, settings)
