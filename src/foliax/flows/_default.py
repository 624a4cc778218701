"""The flow that `fit` builds for a table."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import paramax
from scipy import linalg

from foliax._process import one_blas_thread
from foliax.errors import InputError
from foliax.flows._checks import refuse
from foliax.flows._clusters import Clusters
from foliax.flows._coupling import MixtureCoupling
from foliax.flows._data import Data
from foliax.flows._flow import Flow
from foliax.flows._gaussian import robust_standardise, typical
from foliax.flows._images import Dequantise
from foliax.flows._layer import AnyLayer, stack
from foliax.flows._networks import MLP
from foliax.flows._rectangular import Tall
from foliax.flows._rosenblatt import Rosenblatt
from foliax.flows._square import Dense, Logit, Standardise
from foliax.flows._start import best_start
from foliax.flows._tables import find_column

MAX_COLUMNS = 4096  # the dense layers cost its cube in every step
FEW = 8  # up to this many latent dimensions, rich mixtures repay their cost
REACH = 2  # networks see standardised values, and few rows lie beyond two sds
DEFENSIVE = 0.01  # the weight of a wide component, and about its cost in nats

type Bounds = Mapping[Any, tuple[float | None, float | None]]


def default_flow(
    data: Data,
    discrete: np.ndarray,
    *,
    bounds: Bounds,
    latent_dim: int | None,
    factored: bool,
    blocks: int,
    components: int | None,
    width: int,
    seed: int,
) -> Flow:
    rng, size = np.random.default_rng(seed), len(discrete)
    if latent_dim is not None and latent_dim not in range(1, size + 1):
        raise InputError(f"`latent_dim` must be from 1 to {size}, not {latent_dim}.")
    x = np.concatenate([data.sample.x, data.validation.x]).astype(float)
    weights = np.concatenate([data.sample.weights, data.validation.weights])

    layers: list[AnyLayer] = []
    if discrete.any():
        layers.append(Dequantise(size, where=discrete))
        x += rng.random(x.shape) * discrete
    if bounds:
        logit = _logit(data, x, bounds, discrete)
        layers.append(logit)
        x = np.array(Flow([logit]).encode(x), float)

    split, condition = len(data.sample.x), data.sample.condition.astype(float)
    # A mixture knows nothing of a condition, and would put seams in a surface.
    free = factored and latent_dim is None and not condition.size
    with one_blas_thread():  # the products are small, and idle threads would spin
        start, clusters = best_start(x, weights, split, clustered=free)
    layers += start.marginals
    latent_dim = latent_dim or start.latent_dim

    options: dict[str, Any] = {
        "network": partial(MLP, width=width, reach=REACH),
        "cond_dim": condition.shape[1] or None,
        "seed": rng,
    }
    loadings = start.loadings
    if factored or latent_dim == size:
        matrix = loadings / start.variances
        matrix[:, :latent_dim] @= _towards_columns(loadings[:, :latent_dim])
        whiten = Dense(size, matrix=matrix)
        layers.append(paramax.non_trainable(whiten))
        if clusters is not None:
            layers += _mixture_layers(clusters, loadings.T @ matrix)
        if latent_dim < size:
            # Learning a correction to the whitening is well conditioned.
            layers.append(Dense(size, matrix=np.eye(size)))
            share = DEFENSIVE / (size - latent_dim)
            tall = Tall(size, latent_dim, factored=True, defensive=share, **options)
            layers.append(tall)
    else:
        noise = np.linalg.norm(loadings[:, latent_dim:], axis=1)
        noise = np.maximum(noise, noise.mean() / 2)
        matrix = loadings[:, :latent_dim]
        layers.append(Tall(size, latent_dim, matrix=matrix, noise=noise, **options))

    components = components or (8 if latent_dim <= FEW else 2)
    defensive = DEFENSIVE if components > 1 else None
    options |= {"components": components, "defensive": defensive}

    # A random rotation would blur the columns again. This deals the values into odd and
    # even, which sets any two in different halves within a few blocks.
    shuffle = np.eye(latent_dim)[:, np.r_[1:latent_dim:2, 0:latent_dim:2]]

    def block() -> list:
        coupling = MixtureCoupling(latent_dim, **options)
        return [coupling, Dense(latent_dim, matrix=shuffle)]

    layers.append(stack([block() for _ in range(blocks)]))
    condition_layer = None
    if condition.size:
        # The networks must tell apart all the conditions that they are trained on.
        condition_layer = robust_standardise(condition, REACH)
    return Flow(
        layers,
        condition_layer=condition_layer,
        columns=data.names,
        condition_columns=data.condition_names,
    )


def _mixture_layers(clusters: Clusters, rotation: np.ndarray) -> list[AnyLayer]:
    """Layers that take the mixture, once rotated, to about a standard normal."""
    weights, means, covariances, _ = clusters
    rotated, zeros = rotation.T @ covariances @ rotation, np.zeros(len(rotation))
    share = DEFENSIVE / len(rotation)
    mixture = Rosenblatt(weights, means @ rotation, rotated, defensive=share)
    # 3.1 sinh(0.515 z) is within 1% of logit Φ(z) up to |z| = 2, and then grows faster.
    return [mixture, Standardise(zeros, zeros + 3.1, zeros, zeros + 0.515)]


def _towards_columns(loadings: np.ndarray) -> np.ndarray:
    """The rotation that brings each principal component closest to a column of its own.

    A table's clusters, ties and edges lie along its columns, and a coupling can follow
    them only along its own axes. Pivoted QR picks the columns, and the polar factor
    solves Procrustes' problem.
    """
    columns = linalg.qr(loadings.T, mode="r", pivoting=True)[-1][: loadings.shape[1]]
    return linalg.polar(loadings[columns].T)[0]


def _logit(data: Data, x: np.ndarray, bounds: Bounds, discrete: np.ndarray) -> Logit:
    lower, upper = np.full(len(discrete), -np.inf), np.full(len(discrete), np.inf)
    for column, ends in bounds.items():
        j = find_column(column, data.names, len(discrete))
        if np.array(ends).shape != (2,):
            raise InputError(f"The bounds of {column!r} must be a pair, not {ends!r}.")
        lower[j] = lower[j] if ends[0] is None else ends[0]
        upper[j] = upper[j] if ends[1] is None else ends[1]
    dtype = np.result_type(data.sample.x.dtype, np.float32)  # as the data was rounded
    outside = (data.low < lower.astype(dtype)) | (data.high > upper.astype(dtype))
    refuse(data, outside, "There are values beyond the bounds in {}.")
    lower = np.where(discrete, np.ceil(lower), lower)
    upper = np.where(discrete, np.floor(upper) + 1, upper)
    end = np.where(np.isfinite(lower), lower, np.where(np.isfinite(upper), upper, 0))
    return Logit(len(discrete), lower, upper, typical(x - end))
