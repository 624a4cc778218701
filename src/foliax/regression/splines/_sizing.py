"""The pilot fits of a model's predictors, which size the smooths that have no `k`."""

from collections.abc import Iterator, Mapping

import numpy as np

from foliax.regression.data import AllReduce, Response
from foliax.regression.splines._binned import Binned
from foliax.regression.splines._pilot import OtherTerms, Pilot

ZEROS = "psi", "zi"
"""The parameters that show in which rows are zero."""


def fit_pilots(
    predictors: Mapping[str, tuple[OtherTerms, list[Binned]]],
    response: Response,
    weights: np.ndarray,
    ordered: bool,
    across: AllReduce,
) -> None:
    """Fit each predictor's smooths to whatever shows their shape.

    The mean's comes first. The share of extra zeros, psi, shows in the zeros. Other
    parameters show in the size of the mean's residuals. `ordered` says whether the
    response's labels, if any, have an order.
    """
    (_, first), *rest = predictors.items()
    exposure = _exposure(response, first[0].offset, weights, across)
    if not across.total(weights @ exposure):
        return
    others = {
        name: Pilot(*each, weights * (exposure > 0), across=across)
        for name, each in rest
    }
    scales = [pilot for name, pilot in others.items() if name not in ZEROS]
    mean = Pilot(*first, weights, exposure, scales=scales, across=across)
    sizes = np.zeros(len(weights))
    for y in _outcomes(response, ordered):
        sizes += abs(mean.fit(y / np.where(exposure, exposure, 1))) * np.sqrt(exposure)
    for name, pilot in others.items():
        if pilot.smooths:
            pilot.fit(1.0 * (response.values == 0) if name in ZEROS else sizes)


def _outcomes(response: Response, ordered: bool) -> Iterator[np.ndarray]:
    labels = len(response.labels or ())
    if response.parts is not None:
        yield from response.parts.T
    elif ordered or labels <= 2:
        yield response.values
    else:
        yield from (1.0 * (response.values == label) for label in range(labels))


def _exposure(
    response: Response, offset: np.ndarray, weights: np.ndarray, across: AllReduce
) -> np.ndarray:
    """The trials, or exp(offset) for counts that it explains better than a constant."""
    y = response.values
    if response.trials is not None:
        return response.trials.clip(0)  # The family refuses the others.
    if across.every(((y >= 0) & (y % 1 == 0)).all()):
        logs = offset - np.max(across.gather(offset.max()))
        exposure = np.exp(logs)
        sums = across.total(weights @ np.c_[y * logs, y, exposure, np.ones(len(y))])
        if sums[2] and sums[0] > sums[1] * np.log(sums[2] / sums[3]):
            return exposure
    return np.ones(len(y))
