"""`(1 | gr(g, dist="t"))`: group effects from a Student t, which allows for outliers.

A level's effects are N(0, Σ / w), with w ~ Gamma(ν / 2, ν / 2). So they are a
multivariate t with ν degrees of freedom, and the term's sds are its scales. The trace
holds each level's 1 / √w.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from foliax._arrays import Array, rsqrt, special, xp
from foliax._elementary import exp
from foliax.errors import unknown
from foliax.inference import Variable
from foliax.priors import Gamma, Prior
from foliax.priors._mass import log_scales_mass
from foliax.regression._special import log_gamma, softplus
from foliax.regression.blocks import Moments, Scale, pytree
from foliax.regression.terms._context import Context
from foliax.regression.terms._covariance import Covariance
from foliax.regression.terms._group import Group
from foliax.regression.terms._group_coding import factor_of
from foliax.regression.terms._hyperpriors import Independent
from foliax.regression.terms._term import (
    Conditional,
    Draws,
    Hyperparameter,
    Lookup,
    ModelTerm,
    Parameter,
    TermPrior,
    Unpacked,
)

DISTRIBUTIONS = {"t": True, "student": True, "gaussian": False, "normal": False}
"""Whether each is this kind's. brms says "student" and "gaussian"."""


@dataclass(frozen=True, kw_only=True)
class HeavyTailed(Group):
    options = naming = ("dist",)

    @classmethod
    def claims(cls, piece: Any) -> bool:
        if not super().claims(piece):
            return False
        node = factor_of(piece)[1]["dist"]
        if (name := str(node.value).casefold()) not in DISTRIBUTIONS:
            raise unknown("distribution of group effects", node.value, DISTRIBUTIONS)
        return DISTRIBUTIONS[name]

    def specify(self, contexts: Mapping[str, Context]) -> ModelTerm:
        """ν has the t family's default prior."""
        term: Any = super().specify(contexts)
        name, levels = self.prefix + self.name, len(self.levels)
        width = len(self.columns)
        nu = contexts[term.predictors[0]].pick(Gamma(2.0, 0.1), f"{self.name}_nu")
        scales = Variable(f"{name}_scale", {f"{name}__factor_dim": self.levels})
        own = {
            "nu": Parameter([Variable(f"{name}_nu")]),
            "scales": Parameter([scales], shown=False),
        }
        return replace(
            term,
            priors=term.priors | {f"{name}_nu": nu},
            parameters=term.parameters | own,
            prior=_Prior(
                term.prior,
                Independent.of([nu]),
                np.zeros((width, 1)),
                *np.zeros((2, width, levels, 1)),
            ),
            hyperparameters=(
                *term.hyperparameters,
                Hyperparameter(np.log(10), plateau="high").under(nu),
            ),
            local=(levels, 0),
            effects=(replace(term.effects[0], alike=False),),
            checks=partial(term.checks, moves=None),
        )

    def _conditional(self, draws: Draws, covariances: np.ndarray) -> Conditional:
        effects = self.effects(draws)
        scales = draws.by_level(f"{self.prefix}{self.name}_scale")[1]
        return lambda at: (effects(at), covariances * scales(at)[:, None] ** 2)

    def variance(self, draws: Draws, predictor: str, weights: np.ndarray) -> np.ndarray:
        (nu,) = draws.values(f"{self.prefix}{self.name}_nu")
        with np.errstate(divide="ignore"):
            return super().variance(draws, predictor, weights) * nu / (nu - 2).clip(0)

    def _new(self, draws: Draws, count: int, known: Lookup) -> Lookup:
        normal = super()._new(draws, count, known)
        (nu,) = draws.values(f"{self.prefix}{self.name}_nu")

        def new(levels: np.ndarray) -> np.ndarray:
            streams = self._streams(draws, levels, "w")
            w = [each.gamma(nu / 2, 2 / nu) for each in streams]
            return normal(levels) / np.sqrt(np.reshape(w, (-1, 1, len(nu))))

        return new


@pytree
class _Prior(TermPrior):
    """Its last hyperparameter is log ν, and each level's local parameter places its w.

    Under the Gaussian approximation w is about Gamma(a, b), with 2a = ν + `counted` and
    2b = ν + `squares` (MacKay 1992). So a level with little data is non-centred. Both
    follow the sds: as a variance falls r times, the share γ of an effect that the data
    determine is divided by γ + (1 − γ) r, and so is that effect's mean.
    """

    normal: Covariance
    nu: Independent
    log_sds: np.ndarray
    """(columns, 1): where the approximation was made."""
    counted: np.ndarray
    """(columns, levels, 1): γ there."""
    squares: np.ndarray
    """The squares of the effects' means, whitened by Σ."""

    def _gamma(self, free: Array) -> tuple[Array, Array]:
        """a and b, as (levels, chains)."""
        r = exp(2 * (self.log_sds - free[: len(self.log_sds)]))[:, None]
        kept, nu = 1 / (self.counted + (1 - self.counted) * r), xp.exp(free[-1])
        counted, squares = self.counted * kept, self.squares * r * kept**2
        return (nu + counted.sum(0)) / 2, (nu + squares.sum(0)) / 2

    def log_mass(self, priors: Sequence[Prior]) -> float:
        """Each w has its whole gamma density."""
        return self.normal.log_mass(priors[:-1]) + log_scales_mass(priors[-1:])

    def unpack(self, free: Array, local: Array) -> Unpacked:
        found, nu = self.normal.unpack(free[:-1], local[:0]), xp.exp(free[-1])
        (shape, rate), half = self._gamma(free), nu / 2
        # The square makes the exponential lower tail of log w a normal one.
        sd = 0.85 * rsqrt(shape)
        past = softplus(-sd * local)
        log_w = xp.log(shape / rate) + sd * local - (past**2 - np.log(2) ** 2) / 3
        slope = sd * (1 + 2 / 3 * past * special.expit(-sd * local))
        total = (half * (log_w - exp(log_w) + 1) + xp.log(slope)).sum(0)
        total = total + len(log_w) * (half * (xp.log(half) - 1) - log_gamma(half))
        scales = exp(-log_w / 2)
        return found._replace(
            log_prior=found.log_prior + total + self.nu.log_density_of_logs(free[-1:]),
            values=found.values | {"nu": nu[None], "scales": scales},
            scales=(Scale(found.scales[0].root * scales),),
        )

    def adapt(self, free: Array, mean: np.ndarray, of: Moments) -> tuple[Self, float]:
        root = self.normal.unpack(free[:-1], free[:0]).scales[0].root[..., 0, 0]
        counted = np.einsum("lab,lba->al", of.variance, of.information).clip(0, 1)
        adapted = replace(
            self,
            log_sds=free[: len(root)],
            counted=counted[..., None],
            squares=np.linalg.solve(root, mean)[..., None] ** 2,
        )
        (a, b), (shape, rate) = self._gamma(free), adapted._gamma(free)
        return adapted, float(np.mean(shape * np.log(shape / rate * b / a) ** 2))
