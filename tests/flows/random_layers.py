from functools import partial

import equinox as eqx
import jax
import numpy as np
from paramax import NonTrainable

from foliax import flows

SMALL_MLP = partial(flows.MLP, width=4, depth=1)
SMALL_CONV = partial(flows.ResidualConv, width=2, blocks=2)


def randomise(tree, seed=0, size=0.3):
    """Move every trained parameter, since a new layer passes almost anything."""
    rng = np.random.default_rng(seed)

    def move(a):
        if not eqx.is_inexact_array(a):
            return a
        moved = np.asarray(a) + size * rng.normal(size=a.shape)
        return jax.device_put(moved.astype(a.dtype))

    return jax.tree.map(move, tree, is_leaf=lambda a: isinstance(a, NonTrainable))
