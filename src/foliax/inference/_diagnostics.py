"""ESS and R-hat of Vehtari et al. (2021), for many parameters at once.

ArviZ loops over parameters in Python, which costs more than sampling does. The tests
hold these figures to ArviZ's, with its tail ESS taken at the quantiles `TAILS`.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import fft
from scipy.special import ndtri

from foliax.inference._placement import in_threads

TAILS = (0.05, 0.95)
"""Tail ESS is the lesser ESS of the indicators of draws below these quantiles, as in
the paper. `arviz.summary` takes p and 1 − p from `rcParams["stats.ci_prob"]`, by
default 0.89, which is too far inside to vouch for the ends of a 95% interval."""
MIN_DRAWS = 4  # each half of a chain needs two, for a variance


class Diagnostics(NamedTuple):
    """One entry a parameter; NaN where there are too few draws to tell."""

    ess_bulk: np.ndarray
    ess_tail: np.ndarray
    r_hat: np.ndarray

    @property
    def ess(self) -> np.ndarray:
        return np.minimum(self.ess_bulk, self.ess_tail)


def diagnose(draws: np.ndarray) -> Diagnostics:
    """Diagnose draws with axes (chain, draw, parameter)."""
    chains, length, parameters = draws.shape
    if length < MIN_DRAWS:
        return Diagnostics(*np.full((3, parameters), np.nan))
    size = 2 * chains * (length // 2)
    scores = ndtri((np.arange(2 * size - 1) / 2 + 0.625) / (size + 0.25))
    scores = scores.astype(np.float32)
    step = max(8, 2**17 // size) if size < 2**17 else 1

    def some(first: int) -> np.ndarray:
        part = np.moveaxis(draws[..., first : first + step], 2, 0).copy()
        with np.errstate(divide="ignore", invalid="ignore"):
            return _diagnose(part, scores)

    parts = in_threads(some, range(0, parameters, step))
    return Diagnostics(*np.concatenate(parts, axis=1))


def suspects(draws: np.ndarray, count: int) -> list[int]:
    """The parameters whose half chains differ most in their means, or in their mean
    distances from the centre. That is R-hat without ranks, at a tenth of its cost."""
    half, step = draws.shape[1] // 2, max(1, 2**18 // draws[..., 0].size)

    def some(first: int) -> np.ndarray:
        part = draws[:, : 2 * half, first : first + step]
        part = (part - part[0, 0]).astype(np.float32).reshape(-1, half, part.shape[2])
        found = 0
        with np.errstate(all="ignore"):
            for _ in range(2):
                means = part.mean(1)
                part = np.abs(part - means.mean(0))
                squares = np.einsum("ijk,ijk->k", part, part)
                found = np.fmax(found, means.var(0) / squares)
        return np.asarray(found)

    found = np.concatenate(in_threads(some, range(0, draws.shape[2], step)))
    return np.argsort(found)[-count:].tolist()


def _diagnose(draws: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Rows of `Diagnostics` for draws with axes (parameter, chain, draw)."""
    half = draws.shape[2] // 2
    split = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
    flat = split.reshape(len(split), -1)
    order = np.argsort(flat) + flat.shape[1] * np.arange(len(flat))[:, None]
    ordered = flat.ravel()[order]
    normal = _normal_scores(ordered, order, scores).reshape(split.shape)

    # Distances from the median form two sorted runs, which a stable sort merges fast.
    middle = flat.shape[1] // 2
    distance = np.abs(ordered - ordered[:, middle - 1 : middle + 1].mean(1)[:, None])
    merge = np.argsort(distance, kind="stable") + order.min(1)[:, None]
    folded = _normal_scores(distance.ravel()[merge], order.ravel()[merge], scores)
    r_hat = np.maximum(_r_hat(normal), _r_hat(folded.reshape(split.shape)))

    if draws.size > split.size:
        ordered = np.sort(draws.reshape(len(draws), -1))
    tails = []
    for share in TAILS:
        cut = ordered[:, int(share * (ordered.shape[1] - 1)), None, None]
        tails.append(ess((split <= cut).astype(np.float32)))
    return np.stack([ess(normal), np.minimum(*tails), r_hat])


def _normal_scores(
    ordered: np.ndarray, order: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """The score of each sorted value's rank, ties sharing one, at its place `order`."""
    new = np.ones(ordered.shape, bool)
    new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    ranks = np.broadcast_to(np.arange(ordered.shape[1]), ordered.shape)[new]
    ties = np.diff(np.flatnonzero(new), append=ordered.size)
    normal = np.empty(ordered.size, np.float32)
    normal[order.ravel()] = np.repeat(scores[2 * ranks + ties - 1], ties)
    return normal


def _r_hat(draws: np.ndarray) -> np.ndarray:
    """√(var(chain means) / mean(chain variances) + 1 − 1/n), for chains of n draws."""
    between = draws.mean(2).var(1, ddof=1)
    within = draws.var(2, ddof=1).mean(1)
    return np.sqrt((between / within).astype(float) + 1 - 1 / draws.shape[2])


def ess(draws: np.ndarray) -> np.ndarray:
    """ESS = draws / (1 + 2 Σₖ ρₖ), summed over Geyer's initial monotone sequence."""
    _, chains, length = draws.shape
    means = draws.mean(2, keepdims=True)
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum: Any = fft.rfft(draws - means, padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(1)
    covariance = np.asarray(fft.irfft(power.astype(float), padded))[:, :length] / length
    within = covariance[:, :1] * length / (length - 1)
    total = covariance[:, :1] + means.var(1, ddof=1)
    correlation = 1 - (within - covariance) / total
    correlation[:, 0] = 1

    count = max(1, (length - 1) // 2)
    even = correlation[:, 0 : 2 * count : 2]
    pairs = even + correlation[:, 1 : 2 * count : 2]
    summed = np.logical_and.accumulate(pairs > 0, axis=1)
    summed[:, -1] = False
    last = np.arange(len(pairs)), summed.sum(1)
    extra = np.where((even[last] > 0) | (pairs[last] >= 0), even[last], 0)
    time = 2 * np.sum(np.minimum.accumulate(pairs, axis=1) * summed, axis=1) - 1 + extra
    size = chains * length
    found = size / np.maximum(time, 1 / np.log10(size))
    return np.where(total[:, 0] > 0, found, size)
