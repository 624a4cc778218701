"""Multiples of the learning rate for the parameters of image layers.

Adam moves every parameter by about the learning rate in a step. A kernel's entry is
about 0.02 and acts together with hundreds of others, while a mixture's log scale must
move by 4 to fit a black background. A single rate is too fast for one or too slow for
the other, and the gradient explodes. In 150 steps of `multiscale_flow` on
Fashion-MNIST, the values below reach 3.3 bits where a single rate reaches 4.4, and
values three times as large do about as well.
"""

from typing import Any

import equinox as eqx
import jax

from foliax.flows._coupling import MixtureCoupling
from foliax.flows._networks import ResidualConv

BLOCKS, HEAD, MIXTURES = 0.1, 3.0, 10.0


def paces(tree: Any) -> Any:
    """The tree with a multiple in place of each leaf. Most have 1."""

    def is_special(part: Any) -> bool:
        network = part.network if isinstance(part, MixtureCoupling) else part
        return isinstance(network, ResidualConv)

    def assign(part: Any) -> Any:
        if isinstance(part, ResidualConv):
            head = _fill(part.head, HEAD)
            return eqx.tree_at(lambda a: a.head, _fill(part, BLOCKS), head)
        if isinstance(part, MixtureCoupling):
            network = assign(part.network)
            return eqx.tree_at(lambda a: a.network, _fill(part, MIXTURES), network)
        return 1.0

    return jax.tree.map(assign, tree, is_leaf=is_special)


def _fill(tree: Any, value: float) -> Any:
    return jax.tree.map(lambda _: value, tree)
