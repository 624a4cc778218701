"""The multiscale image model of the rectangular flows paper, after Flow++."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from foliax.errors import InputError, unknown
from foliax.flows._coupling import MixtureCoupling
from foliax.flows._flow import Flow
from foliax.flows._images import Dequantise, Squeeze
from foliax.flows._layer import AnyLayer, Shape, as_shape, stack
from foliax.flows._networks import ResidualConv
from foliax.flows._rectangular import Split, Tall
from foliax.flows._square import ActNorm, Dense, Logit

VARIANTS = ("full", "factored", "baseline")
MARGIN = 0.05  # the logit's ends lie this far outside [0, 1], to keep black finite


def multiscale_flow(
    shape: Sequence[int],
    variant: str = "full",
    *,
    scales: int = 3,
    couplings: int = 3,
    components: int = 32,
    blocks: int = 4,
    width: int = 64,
    levels: int = 256,
    cond_dim: int | None = None,
    seed: int = 0,
) -> Flow:
    """A flow for (height, width, channels) images of whole numbers below `levels`.

    Each of the `scales` has `couplings` Flow++ steps, a squeeze, and a layer that
    halves the channels: a full or a factored `Tall`, or for the "baseline" a `Split`.
    One more group of steps follows. The defaults are the paper's sizes.
    """
    shape = as_shape(shape)
    if variant not in VARIANTS:
        raise unknown("variant", variant, VARIANTS)
    if len(shape) != 3 or shape[0] % 2**scales or shape[1] % 2**scales:
        raise InputError(
            f"With {scales} scales, an image is (height, width, channels) with sides "
            f"divisible by {2**scales}, not {shape}."
        )
    rng = np.random.default_rng(seed)
    network = partial(ResidualConv, blocks=blocks, width=width)
    options: dict[str, Any] = {"network": network, "cond_dim": cond_dim, "seed": rng}
    mixtures: dict[str, Any] = options | {"components": components}

    def steps(shape: Shape) -> AnyLayer:
        def step(flip: bool) -> list:
            coupling = MixtureCoupling(shape, flip=flip, **mixtures)
            return [ActNorm(shape), Dense(shape, seed=rng), coupling]

        return stack([step(i % 2 == 1) for i in range(couplings)])

    layers = [Dequantise(shape, levels), Logit(shape, -MARGIN, 1 + MARGIN)]
    for _ in range(scales):
        layers.append(steps(shape))
        if variant == "factored":
            layers.append(Dense(shape, seed=rng))
        squeeze = Squeeze(shape)
        shape, half = squeeze.latent_shape, squeeze.latent_shape[-1] // 2
        if variant == "baseline":
            halve = Split(shape, half)
        else:
            halve = Tall(shape, half, factored=variant == "factored", **options)
        layers += [squeeze, ActNorm(shape), halve]
        shape = halve.latent_shape
    return Flow([*layers, steps(shape)])
