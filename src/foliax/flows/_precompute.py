"""Pass the rows through a flow's fixed mixture once, and not in every epoch."""

# Equinox lets a class variable fill an abstract field.
# pyright: reportIncompatibleVariableOverride=false

import itertools
from typing import ClassVar

import numpy as np
from jax import Array

from foliax.flows import _optimise
from foliax.flows._data import Data, Rows, in_batches
from foliax.flows._flow import Flow
from foliax.flows._layer import AnyLayer, Encoded, Given, Layer, Shape, latent_shape
from foliax.flows._rosenblatt import mixture_terms

BATCH = 64  # rows, whose terms for every component then stay in a CPU's cache
# Rows × components × columns. With fewer, the steps save less than compiling costs.
MIN_TERMS = 3_000_000


class Precomputed(Layer):
    """Stands in for fixed layers. A point is their latent point and then their term."""

    shape: Shape
    latent_shape: Shape
    cond_shape: ClassVar[None] = None
    exact: ClassVar[bool] = True

    def encode(self, x: Array, condition: Given = None, key: Given = None) -> Encoded:
        return x[:-1], x[-1]

    def decode(self, z: Array, condition: Given = None, key: Given = None) -> Array:
        raise NotImplementedError("This layer is only trained through.")


def precompute(flow: Flow, data: Data, seed: int) -> tuple[Flow, Data]:
    """A flow and data with the same parameters and log densities, and cheaper steps.

    If the fixed layers dequantise, each row keeps one draw of the noise.
    """
    fixed = list(itertools.takewhile(_is_fixed, flow.layers))
    if not data.in_memory or data.count * mixture_terms(fixed) < MIN_TERMS:
        return flow, data
    head, counter = Flow(fixed), itertools.count()
    layout, _, arrays = _optimise.take_apart(head)
    program, (size,) = _optimise.compiled(_optimise.encode), head.latent_shape

    def encode(rows: Rows) -> Rows:
        parts = [np.empty((0, size + 1), flow.dtype)]
        for batch in in_batches([rows], BATCH):
            key = np.array([seed, next(counter)], np.uint32)
            parts.append(
                program(layout, False, arrays, batch.x.astype(flow.dtype), key)
            )
        return rows._replace(x=np.concatenate(parts)[: len(rows.x)])

    layers = Precomputed((size + 1,), (size,)), *flow.layers[len(fixed) :]
    rest = Flow(layers, flow.base, condition_layer=flow.condition_layer)
    return rest, data.mapped(encode)


def _is_fixed(layer: AnyLayer) -> bool:
    """Whether it gives a vector that depends on no parameter and no condition."""
    trained = _optimise.take_apart(Flow([layer]))[1].size
    return not trained and layer.cond_shape is None and len(latent_shape(layer)) == 1
