"""The samplers that a regression can be fitted with."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from foliax import inference
from foliax.errors import unknown

if TYPE_CHECKING:
    from foliax.samplers import Method

ENGINE = ("auto", "conjugate_directions")
METHODS = (*ENGINE, "gibbs", "orthogonal_gibbs", "orthogonal_gradient")


def sample_with(
    method: "str | Method",
    prepare: Callable[[], inference.Problem],
    settings: inference.Settings,
) -> inference.Result:
    if method in ENGINE:
        return inference.run(prepare, settings)

    # Only the named methods pay for importing the geometry.
    from foliax.inference.thesis import run_method
    from foliax.regression._generator import start_of
    from foliax.samplers import Method

    if not isinstance(method, Method) and method not in METHODS:
        raise unknown("method", method, METHODS)
    named = method if isinstance(method, Method) else Method(method)
    return run_method(lambda: start_of(named, prepare()), settings)
