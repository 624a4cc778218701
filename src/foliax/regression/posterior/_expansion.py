"""The log-likelihood's expansion in one predictor, averaged over each row's spread."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial.hermite_e import hermegauss

from foliax.regression._rows import Observations
from foliax.regression.families import Likelihood
from foliax.regression.posterior._densities import Scalars


class Expansion(NamedTuple):
    value: Any
    slope: Any
    curvature: Any
    fixed_slope: Any
    """In the family's fixed parameters. Like `value`, it includes their prior."""


@dataclass
class Expander:
    """What the predictors' surrogates share: the likelihood, and where each stands."""

    likelihood: Likelihood
    data: Observations
    prior: Scalars
    etas: list[np.ndarray]
    fixed: np.ndarray

    def expand(
        self, slot: int, eta: np.ndarray, spread: np.ndarray, fixed: Any = None
    ) -> Expansion:
        """With predictor number `slot` at `eta`, and the rest where they stand."""
        data = self.data.statistic, self.data.weight, self.data.summary, self.prior
        etas = [eta if i == slot else each for i, each in enumerate(self.etas)]
        fixed = self.fixed if fixed is None else fixed
        found = _expand(self.likelihood, np.array(slot), *data, etas, spread, fixed)
        return Expansion(*map(np.asarray, found))


@partial(jax.jit, static_argnums=0)
def _expand(
    likelihood: Likelihood,
    slot: Array,
    statistic: Any,
    weight: Array,
    summary: Any,
    prior: Scalars,
    etas: list[Array],
    spread: Array,
    fixed: Array,
) -> Expansion:
    # An even number of nodes: one at the centre would let an exact fit shrink a scale.
    points, shares = hermegauss(4 if len(weight) < 100_000 else 2)
    statistic = jax.tree.map(lambda a: a[:, None], statistic)

    def average(steps: Array, fixed: Array) -> Array:
        nodes = [(eta + (slot == i) * steps)[..., None] for i, eta in enumerate(etas)]
        fixed = fixed[:, None]
        rest = likelihood.normaliser(summary, fixed) + prior.unpack(fixed)[0]
        kernel = likelihood.kernel(statistic, nodes, fixed)[..., 0]
        return kernel @ weight @ (shares / shares.sum()) + rest[0]

    steps = points[:, None] * spread
    value, slopes = jax.value_and_grad(average, (0, 1))(steps, fixed)
    curvature = jnp.maximum(-points @ slopes[0] / spread, 0)  # By Stein's lemma.
    if likelihood.name == "t" and likelihood.law.residual:
        # An outlier has no curvature, yet holds η near y.
        secant = -(slopes[0] * (etas[0] + steps)).sum(0) / (etas[0] ** 2 + spread**2)
        curvature = jnp.maximum(curvature, (slot == 0) * secant / 2)
    return Expansion(value, slopes[0].sum(0), curvature, slopes[1])
