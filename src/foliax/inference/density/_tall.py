"""Choose a tall flow's conditioning variables, from positions and their gradients."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from foliax.inference.density._affine import settle
from foliax.inference.density._layer import MAX_MIXED, fit_layer
from foliax.samplers import TallFlow

MAX_CONDITIONING, MAX_INNER = 5, 2  # features grow as the square of their number
GAIN = 0.75
"""One more variable must leave at most this share of the divergence, since more
features always fit a little better."""
ENOUGH = 0.05
"""A divergence that costs the sampler nothing."""
BINS, TRIED = 6, 3  # bins rank the axes only roughly, so the best few are trained
DIFFERENCE = 1e-7  # about the root of float64's rounding, which suits a forward one

type Points = tuple[np.ndarray, np.ndarray]
type ValueAndGradient = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Gives the log density and the gradient at each position."""


class Trained(NamedTuple):
    flow: TallFlow | None
    conditioning: list[int]
    whitened: Points
    """The points in the flow's coordinates, after the best affine map."""
    misfit: float
    """The divergence of the rest given the conditioning variables, which is all that
    more of those could remove."""

    @property
    def divergence(self) -> float:
        return fisher_divergence(*self.whitened)


def fisher_divergence(z: np.ndarray, gradients: np.ndarray) -> float:
    """Σ var(z + g): the Fisher divergence from a standard normal, but for the mean."""
    return float((z + gradients).var(0).sum())


def choose_flow(
    positions: np.ndarray,
    gradients: np.ndarray,
    most: int = MAX_CONDITIONING,
    first: Sequence[int] = (),
) -> Trained:
    """Add conditioning variables to the `first`, while each removes much divergence."""
    dimension = positions.shape[1]
    # A location that many others depend on shows in no bin, but has a large gradient.
    stiffest = np.argsort(-gradients.std(0) * positions.std(0))
    if first:
        best = _train(positions, gradients, list(first))
    else:
        whitened = settle(positions, gradients).whiten(positions, gradients)
        best = Trained(None, [], whitened, fisher_divergence(*whitened))
    most = min(most, dimension - 1)
    while len(best.conditioning) < most and best.misfit > max(
        ENOUGH, (1 - GAIN) * best.divergence / 2
    ):
        count = TRIED if dimension <= MAX_MIXED else 1
        left = _left_by_each(positions, *best.whitened)
        tried = dict.fromkeys(
            int(j)
            for order, some in ((np.argsort(left), count), (stiffest, 1))
            for j in order[~np.isin(order, best.conditioning)][:some]
        )
        found = [_train(positions, gradients, [*best.conditioning, j]) for j in tried]
        other = min(found, key=lambda each: each.divergence)
        if not other.divergence < GAIN * best.divergence:
            break
        best = other
    return best


def retrain(
    flow: TallFlow,
    positions: np.ndarray,
    gradients: np.ndarray,
    same_knots: bool = False,
) -> TallFlow:
    """A flow of the same shape, which shares its compiled programs."""
    layer = fit_layer(
        positions, gradients, conditioning_axes(flow), flow if same_knots else None
    )
    inner = flow.inner and retrain(
        flow.inner, *_marginal(layer, positions, gradients), same_knots
    )
    return replace(layer, inner=inner)


def conditioning_axes(flow: TallFlow | None) -> list[int]:
    """The axes of the flow's conditioning variables."""
    return [] if flow is None else np.argsort(flow.order)[: flow.latent_dim].tolist()


def _train(positions: np.ndarray, gradients: np.ndarray, axes: list[int]) -> Trained:
    """Condition on `axes`, which get a flow trained on their marginal gradients."""
    flow = fit_layer(positions, gradients, axes)
    if len(axes) > 1:
        flow = replace(flow, inner=_inner(*_marginal(flow, positions, gradients)))
    points = encode(flow, positions, gradients)
    misfit = fisher_divergence(*(each[:, len(axes) :] for each in points))
    return Trained(flow, axes, settle(*points).whiten(*points), misfit)


def _inner(positions: np.ndarray, gradients: np.ndarray) -> TallFlow | None:
    """A flow that conditions on the first variable, unless that is far worse, or none.

    One that conditioned on a later one could suit the bulk and lose a funnel.
    """
    found = choose_flow(positions, gradients, MAX_INNER)
    if found.flow is None:
        return None
    plain = _train(positions, gradients, [0])
    return (found if found.divergence < GAIN**2 * plain.divergence else plain).flow


def _marginal(layer: TallFlow, positions: np.ndarray, gradients: np.ndarray) -> Points:
    z, g = encode(layer, positions, gradients)
    return z[:, : layer.latent_dim], g[:, : layer.latent_dim]


def marginal_gradient(
    conditioning: Sequence[int], axis: int, positions: np.ndarray, gradients: np.ndarray
) -> np.ndarray:
    """The gradient along an axis, with the rest following it as a layer has them do.

    It has the same mean as the plain gradient, at each place, and far less noise.
    """
    conditioning = list(dict.fromkeys([axis, *conditioning]))
    if len(conditioning) == positions.shape[1]:
        return gradients[:, axis]
    layer = fit_layer(positions, gradients, conditioning)
    return _marginal(layer, positions, gradients)[1][:, 0] / layer.scale[axis]


def forward(flow: TallFlow, coordinates: np.ndarray) -> tuple[Any, np.ndarray, Any]:
    """`TallFlow.position` for each row, and the chain rule, which takes the gradients
    at those positions to the gradients in the flow's coordinates."""
    count = flow.latent_dim
    s, z = coordinates[:, :count], coordinates[:, count:]
    s, volume, inner = (s, 0, None) if flow.inner is None else forward(flow.inner, s)
    mean, log_sd = flow.given(s)
    sd = np.exp(log_sd)
    rest = mean + (u := sd * z)
    rest = rest if flow.mixing is None else rest @ flow.mixing

    def pull_back(gradients: np.ndarray) -> np.ndarray:
        both = np.empty_like(gradients)
        both[:, flow.order] = gradients * flow.scale
        g, f = both[:, :count], both[:, count:]
        f = f if flow.mixing is None else f @ flow.mixing.T
        rise, growth = slopes(flow, s, (mean, log_sd))
        g = g + (f * (rise + growth * u) + growth).sum(2).T
        return np.concatenate([g if inner is None else inner(g), f * sd], 1)

    placed = np.concatenate([s, rest], 1)[:, flow.order]
    return flow.centre + flow.scale * placed, volume + log_sd.sum(1), pull_back


def slopes(flow: TallFlow, s: np.ndarray, given: Points) -> Points:
    """The derivatives of μ(s) and log σ(s), as `given`: (variable, point, rest)."""
    mean, log_sd = flow.given(s + DIFFERENCE * np.identity(s.shape[1])[:, None])
    return (mean - given[0]) / DIFFERENCE, (log_sd - given[1]) / DIFFERENCE


def encode(flow: TallFlow, positions: np.ndarray, gradients: np.ndarray) -> Points:
    """The flow's coordinates z of the positions, and ∇ log p(z), by the chain rule."""
    z = _coordinates(flow, positions)
    return z, forward(flow, z)[2](gradients)


def _coordinates(flow: TallFlow, positions: np.ndarray) -> np.ndarray:
    standard = ((positions - flow.centre) / flow.scale)[:, np.argsort(flow.order)]
    s, y = np.hsplit(standard, [flow.latent_dim])
    if flow.mixing is not None:
        y = y @ np.linalg.inv(flow.mixing)
    mean, log_sd = flow.given(s)
    s = s if flow.inner is None else _coordinates(flow.inner, s)
    return np.hstack([s, (y - mean) / np.exp(log_sd)])


def _left_by_each(
    positions: np.ndarray, z: np.ndarray, gradients: np.ndarray
) -> np.ndarray:
    """For each axis, the divergence left if the rest were rescaled in bins along it.
    The best scale leaves 2 (sd(z) sd(g) + cov(z, g)) in a bin."""
    worst = np.argsort((z + gradients).var(0))[-MAX_MIXED:]
    z, g = z[:, worst], gradients[:, worst]
    moments = np.hstack([z, g, z * z, g * g, z * g])
    bins = np.argsort(np.argsort(positions, axis=0), axis=0) * BINS // len(positions)
    left = np.zeros(positions.shape[1])
    for each in range(BINS):
        shares = (bins == each) / np.sum(bins == each, axis=0)
        z, g, zz, gg, zg = np.hsplit(shares.T @ moments, 5)
        sds = np.sqrt(np.abs((zz - z * z) * (gg - g * g)))
        left += np.sum(sds + zg - z * g, axis=1)
    return left
