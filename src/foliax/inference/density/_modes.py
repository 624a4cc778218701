"""Separate modes as problems of their own, whose densities add up to the whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import softmax

from foliax._arrays import log_sum_exp
from foliax.inference import Problem, join
from foliax.inference.density._affine import with_root
from foliax.inference.density._peak import Peak
from foliax.samplers import Mapped, NormalMixture, Target

MAX_MODES = 8  # every chain of a compiled sweep pays for every mode


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Share:
    """π · rₖ, where rₖ = sₖNₖ / Σⱼ sⱼNⱼ is a component's share of a normal mixture."""

    target: Target
    mixture: NormalMixture
    own: Any
    """The index k."""
    offset: Any
    """Added to the log density: the log-determinant that the mode's `Affine` omits."""

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        log_density, draw = self.target.evaluate(position)
        return log_density + self.log_share(position[None])[0], draw

    def gradient(self, position: Array) -> Array:
        slope = jax.grad(lambda x: self.log_share(x[None])[0])(position)
        return self.target.gradient(position) + jnp.where(jnp.isfinite(slope), slope, 0)

    def log_share(self, x: Any) -> Any:
        """log rₖ at each row, in NumPy or JAX."""
        terms = self.mixture.log_terms(x)
        return terms[self.own] - log_sum_exp(terms) + self.offset

    def slope(self, x: np.ndarray) -> np.ndarray:
        """∇ log rₖ = gₖ − Σⱼ rⱼgⱼ at each row, for the components' gradients gⱼ."""
        inverses, terms = self.mixture.inverses, self.mixture.log_terms(x)
        slopes = (self.mixture.means[:, None] - x) @ inverses.mT @ inverses
        shares = np.exp(terms - log_sum_exp(terms))
        return slopes[self.own] - np.einsum("kn,knd->nd", shares, slopes)


def among_modes(problem: Problem, peaks: Sequence[Peak]) -> Problem:
    """Each mode is seen through Laplace's approximation at its peak."""
    masses = softmax([each.log_mass for each in peaks])
    # QR gives the Cholesky factor without squaring the condition number.
    roots = np.array([np.linalg.qr(each.root.T, "r").T for each in peaks])
    roots *= np.sign(roots.diagonal(0, 1, 2))[:, None]
    centres = np.array([each.centre for each in peaks])
    mixture = NormalMixture(masses, centres, roots, np.linalg.inv(roots))
    more = 0.3 * (len(peaks) + 2) * problem.dimension**2
    modes = []
    for index, peak in enumerate(peaks):
        affine = with_root(peak.centre, peak.root)
        volume = np.linalg.slogdet(peak.root)[1]
        share = Share(problem.target, mixture, np.array(index), volume)
        modes.append(
            replace(
                problem,
                target=Mapped(share, affine),
                density_work=problem.density_work + more,
                gradient_work=problem.gradient_work + 2 * more,
            )
        )
    return join(modes, masses)
