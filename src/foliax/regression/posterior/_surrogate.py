"""Fit the Gaussian surrogate, by iteratively reweighted least squares.

The likelihood is expanded on average over each row's uncertainty, as in Gaussian
variational inference, and not at the mode. That keeps an sd from collapsing when there
are about as many parameters as rows, and suits skewed posteriors better. Nothing here
needs to be exact: a poor surrogate costs time, never correctness.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial.hermite_e import hermegauss
from scipy import linalg

from foliax.regression._families import Family
from foliax.regression._rows import Rows
from foliax.regression.posterior._chart import Hyperparameters
from foliax.regression.posterior._densities import Independent
from foliax.regression.posterior._nest import Nest, log_evidence
from foliax.regression.posterior._structure import Structure
from foliax.regression.posterior._system import System, level_blocks, solve_system
from foliax.regression.posterior._target import total_normaliser

MOST_SPREAD = 2.5
"""Four nodes cannot average over a wider sd of a log or logit."""
MOST_ITERATIONS = 60
NUDGE = 1e-3
"""The step of finite differences in the hyperparameters."""


class Expansion(NamedTuple):
    """The log-likelihood's average over each row's spread, and its derivatives."""

    value: Any
    slope: Any
    curvature: Any
    auxiliary_slope: Any


@dataclass(frozen=True)
class CoefficientPrior:
    """The priors are on `coefficients`, less `means · coefficients` for the first."""

    density: Independent
    centres: np.ndarray
    positive: np.ndarray
    means: np.ndarray

    def values(self, coefficients: np.ndarray) -> np.ndarray:
        values = coefficients.copy()
        values[:1] -= self.means @ coefficients
        return values

    def expand(self, coefficients: np.ndarray, basis: np.ndarray) -> tuple[Any, Any]:
        """The gradient and the precision in `basis`, of a normal that stands in for it.

        Its precision is the secant's from the centre, to suit cusps and heavy tails.
        A positive coefficient is expanded as its logarithm would be, away from zero.
        """
        values, basis = self.values(coefficients), self.values(basis)
        gap = values - self.centres
        reach = np.where(
            self.positive, gap, np.hypot(gap, np.linalg.norm(basis, axis=1))
        )
        slope, bend = map(np.asarray, _bends(self.density, self.centres + reach))
        barrier = self.positive / reach
        precision = np.maximum(np.maximum(-slope / reach, -bend), 0) + barrier**2
        return (slope * gap / reach + barrier) @ basis, (basis.T * precision) @ basis


@dataclass
class Surrogate:
    """The reference point, and the expansion there."""

    family: Family
    rows: Rows
    structure: Structure
    prior: CoefficientPrior
    hyperparameters: Hyperparameters
    coefficients: np.ndarray
    basis: np.ndarray
    effects: np.ndarray
    hyper: np.ndarray

    def fit(self) -> System:
        """Iterate until nothing moves by more than a fraction of its sd."""
        self.hyper_precision = np.eye(len(self.hyper))
        variances: list[np.ndarray] = []
        iterations = 0
        while True:
            directions, hyper = self.rows.matrix @ self.basis, self.hyper.copy()
            self.spread = self._spread(directions, variances)
            system, moved = self._step(directions)
            moved += self._step_auxiliary() + self._step_covariances(system)
            root = linalg.cholesky(system.coefficients)
            settled = moved < 0.05 and np.all(np.abs(np.log(np.diag(root))) < 0.2)
            iterations += 1
            if (settled and iterations > 1) or iterations == MOST_ITERATIONS:
                self.hyper = hyper  # Where the system was made.
                return system
            self.basis = linalg.solve_triangular(root, self.basis.T, trans=1).T
            variances = system.variances

    @property
    def base(self) -> np.ndarray:
        return self.rows.offset + self.rows.matrix @ self.coefficients

    @property
    def eta(self) -> np.ndarray:
        return self.base + self.structure.matrix @ self.effects

    def _spread(
        self, directions: np.ndarray, variances: list[np.ndarray]
    ) -> np.ndarray:
        variance = np.einsum("ij,ij->i", directions, directions)
        for index, z, each in zip(
            self.rows.indices, self.rows.slopes, variances, strict=False
        ):
            for i, j in np.ndindex(each.shape[1:]):
                variance += z[:, i] * z[:, j] * each[index, i, j]
        spread = np.sqrt(variance + (1e-12 * variance.mean() or 1e-12))
        return spread if self.family.link == "identity" else spread.clip(0, MOST_SPREAD)

    def _expand(self, eta: np.ndarray, auxiliary: np.ndarray) -> Expansion:
        rows = self.rows
        data = (
            rows.statistic,
            rows.weight,
            rows.summary,
            self.hyperparameters.auxiliary,
        )
        found = _expand(self.family, *data, eta, self.spread, auxiliary)
        return Expansion(*map(np.asarray, found))

    def _step(self, directions: np.ndarray) -> tuple[System, float]:
        """Move coefficients and effects. Returns the squared step, in sds."""
        auxiliary, matrix = (
            self.hyper[: self.hyperparameters.count],
            self.structure.matrix,
        )
        eta = self.eta
        here = self._expand(eta, auxiliary)
        precisions = self._precisions()
        effects_prior = level_blocks(self.structure, precisions)
        effects_pull = -(effects_prior @ self.effects)
        self.prior_pull, self.prior_precision = self.prior.expand(
            self.coefficients, self.basis
        )
        gradients = (
            here.slope @ matrix + effects_pull,
            here.slope @ directions + self.prior_pull,
        )
        system = solve_system(
            *(self.rows, self.structure, directions, here.curvature),
            *((precisions, self.prior_precision), gradients),
        )
        u, a = system.effects_step, system.coefficients_step
        rise = effects_pull @ u + self.prior_pull @ a
        bend = u @ (effects_prior @ u) + a @ self.prior_precision @ a
        change, eta_change = self.basis @ a, directions @ a + matrix @ u

        def gain(share: float) -> float:
            values = self.prior.values(self.coefficients + 1.1 * share * change)
            if np.any(values[self.prior.positive] <= 0):
                return -np.inf
            there = self._expand(eta + share * eta_change, auxiliary)
            return there.value - here.value + share * rise - share**2 * bend / 2

        share = _backtrack(gain)
        self.coefficients = self.coefficients + share * change
        self.effects = self.effects + share * u
        squared = gradients[0] @ u + gradients[1] @ a
        return system, bool(share) * squared / (1 + len(u) / 100)

    def _step_auxiliary(self) -> float:
        count = self.hyperparameters.count
        if not count:
            return 0.0
        eta = self.eta

        def objective(auxiliary: np.ndarray) -> tuple[Any, Any]:
            found = self._expand(eta, auxiliary)
            return found.value, found.auxiliary_slope

        return self._ascend(objective, slice(count))

    def _step_covariances(self, system: System) -> float:
        count = self.hyperparameters.count
        if count == len(self.hyper):
            return 0.0
        small, wide = system.nests(self.effects)
        fixed = jax.device_put((self.hyperparameters, small + wide, self.hyper[:count]))
        return self._ascend(partial(_evidence, *fixed), slice(count, None))

    def _ascend(self, objective: Callable[[np.ndarray], Any], which: slice) -> float:
        """One scoring step on some hyperparameters. Returns its square, in sds."""
        start = self.hyper[which].copy()
        value, slope = jax.device_get(objective(start))
        nudged = [objective(start + NUDGE * each)[1] for each in np.eye(len(start))]
        bends = np.nan_to_num(slope - np.array(nudged)) / NUDGE
        values, vectors = np.linalg.eigh(bends + bends.T)
        precision = (vectors * np.maximum(np.abs(values) / 2, 0.5)) @ vectors.T
        step = np.linalg.solve(precision, np.nan_to_num(slope))
        step /= max(1, np.abs(step).max() / 1.5)
        step *= _backtrack(
            lambda share: float(objective(start + share * step)[0]) - value
        )
        self.hyper[which] += step
        self.hyper_precision[which, which] = precision
        return float(step @ precision @ step)

    def _precisions(self) -> list[np.ndarray]:
        if not self.structure.shapes:
            return []
        roots = [
            np.linalg.inv(root) for root in _roots(self.hyperparameters, self.hyper)
        ]
        return [root.T @ root for root in roots]


def _backtrack(gain: Callable[[float], float]) -> float:
    """The first of 1, ½, ¼, … that does not lose, or else 0."""
    return next((share for share in 0.5 ** np.arange(30) if gain(share) > -1e-6), 0.0)


@partial(jax.jit, static_argnames="family")
def _expand(
    family: Family,
    statistic: Array,
    weight: Array,
    summary: Any,
    prior: Independent,
    eta: Array,
    spread: Array,
    auxiliary: Array,
) -> Expansion:
    # An even number of nodes: one at the centre would let an exact fit shrink a scale.
    points, shares = hermegauss(4 if len(eta) < 100_000 else 2)
    nodes, shares = eta + points[:, None] * spread, shares / shares.sum()

    def average(nodes: Array, auxiliary: Array) -> Array:
        logs = auxiliary[:, None]
        rest = total_normaliser(family, summary, logs) + prior.log_density_of_logs(logs)
        return family.kernel(statistic, nodes, logs) @ weight @ shares + rest[0]

    value, slopes = jax.value_and_grad(average, (0, 1))(nodes, auxiliary)
    curvature = jnp.maximum(-points @ slopes[0] / spread, 0)  # By Stein's lemma.
    if family.link == "identity":  # An outlier has no curvature, yet holds η near y.
        secant = -(slopes[0] * nodes).sum(0) / (eta**2 + spread**2)
        curvature = jnp.maximum(curvature, secant / 2)
    return Expansion(value, slopes[0].sum(0), curvature, slopes[1])


@jax.jit
def _bends(prior: Independent, values: Array) -> tuple[Array, Array]:
    """The first and second derivatives of each entry's log prior."""
    slope = jax.grad(lambda values: prior.log_density(values[:, None])[0])
    return jax.jvp(slope, (values,), (jnp.ones_like(values),))


@jax.jit
def _roots(hyperparameters: Hyperparameters, hyper: Array) -> list[Array]:
    return [
        jnp.array(root)[..., 0] for root in hyperparameters.unpack(hyper[:, None])[0]
    ]


@jax.jit
@partial(jax.value_and_grad, argnums=3)
def _evidence(
    hyperparameters: Hyperparameters,
    nests: tuple[Nest, ...],
    auxiliary: Array,
    covariances: Array,
) -> Array:
    hyper = jnp.concatenate([auxiliary, covariances])[:, None]
    roots, total, _ = hyperparameters.unpack(hyper)
    for nest in nests:
        total += log_evidence(nest.eliminate(roots, jnp.ones(1), None))
    return total[0]
