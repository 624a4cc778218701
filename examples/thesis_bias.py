"""Orthogonal Gradient as the thesis prints it samples the wrong distribution.

    python -m examples.thesis_bias

Algorithm 7 takes each direction from the gradient at the chain's own state, so the line
along which a point is resampled depends on that point. foliax takes the gradient at a
fresh anchor. This prints both samplers' sds on the chimpanzees, beside the true ones.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from foliax import samplers


class Given(NamedTuple):
    """A rule that returns the one direction it was made with."""

    direction: jax.Array

    def block(self, noise, known, size):
        return self.direction[:, None]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Printed(samplers.DualLeaves):
    """Biased. It shows the rule the chain's state, which `DualLeaves` never does."""

    def leaf(self, memory, state, first, size, end):
        peeking = replace(self, rule=Given(self.generator.gradient(state.position)))
        return samplers.DualLeaves.leaf(peeking, memory, state, first, size, end)


def as_printed(kernel):
    return replace(kernel, foliation=Printed(**vars(kernel.foliation)))


def main(chains=16, draws=300):
    from examples.thesis_chimpanzees import NAMES, TRUE_SDS, posterior

    jax.config.update("jax_enable_x64", True)
    log_density = posterior()
    approximation = samplers.laplace(log_density, np.zeros(len(NAMES)))
    method = samplers.Method("orthogonal_gradient", subsampler="slice")
    corrected = method.kernel(log_density, approximation)

    @jax.jit
    @partial(jax.vmap, in_axes=(None, 0))
    def chain(kernel, key):
        def step(state, key):
            state, _ = kernel.step(key, state)
            return state, state.position

        start = kernel.init(approximation.centre)
        return jax.lax.scan(step, start, jax.random.split(key, 20 + draws))[1][20:]

    keys = jax.random.split(jax.random.key(0), chains)
    rows = {
        "true": TRUE_SDS,
        "corrected": chain(corrected, keys).std((0, 1)),
        "as printed": chain(as_printed(corrected), keys).std((0, 1)),
    }
    print(f"{'sd':<10}", *(f"{name:>6}" for name in NAMES))
    for name, sds in rows.items():
        print(f"{name:<10}", *(f"{sd:6.3f}" for sd in sds))


if __name__ == "__main__":
    main()
