"""Users' priors as pytrees, with the chain on the last axis."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from scipy import linalg

from foliax._arrays import Array, gather, log_sigmoid, log_sum_exp, special, xp
from foliax.errors import InputError
from foliax.priors import Beta, Dirichlet, Prior
from foliax.regression.blocks import pytree, static


class _Share(Beta):
    @staticmethod
    def log_kernel(x: Array, alpha: Array, beta: Array) -> Array:
        return special.xlogy(alpha - 1, x) + special.xlog1py(beta - 1, -x)


@pytree
class Independent:
    """Independent priors on the entries of a vector, evaluated kind by kind."""

    kinds: tuple[type[Prior], ...] = static()
    places: tuple[np.ndarray, ...]
    arguments: tuple[np.ndarray, ...]
    """For each kind, with axes (argument, place, 1)."""

    @classmethod
    def of(cls, priors: Iterable[Prior]) -> Self:
        priors = [prior.base for prior in priors]
        kinds = tuple(dict.fromkeys(map(type, priors)))
        places = [[i for i, p in enumerate(priors) if type(p) is k] for k in kinds]
        arguments = [
            np.array([list(priors[i].arguments.values()) for i in each], float)
            for each in places
        ]
        arguments = tuple(each.T[..., None] for each in arguments)
        return cls(kinds, tuple(map(np.array, places)), arguments)

    @classmethod
    def of_coefficients(cls, priors: Iterable[Prior]) -> Self:
        """There a beta prior is given the value, and not its logit."""
        every = (prior.base for prior in priors)
        return cls.of(_Share(**p.arguments) if type(p) is Beta else p for p in every)

    def _by_kind(self, values: Array) -> list[Array]:
        """The log density of each entry, in the order of `places`."""
        several = len(self.kinds) > 1
        every = zip(self.kinds, self.places, self.arguments, strict=True)
        return [
            kind.log_kernel(gather(values, at) if several else values, *given)
            for kind, at, given in every
        ]

    def by_entry(self, values: np.ndarray) -> np.ndarray:
        """The log density of each entry, in NumPy."""
        found = np.empty(values.shape)
        for places, each in zip(self.places, self._by_kind(values), strict=True):
            found[places] = each
        return found

    def log_density(self, values: Array) -> Array:
        return sum(each.sum(0) for each in self._by_kind(values))

    def log_density_of_logs(self, logs: Array) -> Array:
        return self.log_density(xp.exp(logs)) + logs.sum(0)


@pytree
class Scalars:
    """Parameters that are sampled on the scale of a link."""

    links: tuple[str, ...] = static()
    priors: Independent

    @classmethod
    def of(cls, priors: Iterable[Prior], links: Iterable[str]) -> Self:
        return cls(tuple(links), Independent.of(priors))

    def unpack(self, free: Array) -> tuple[Array, Array]:
        """The log prior of the free values, and the user's values."""
        if set(self.links) <= {"log"}:
            return self.priors.log_density_of_logs(free), xp.exp(free)
        rows, total = [], 0.0
        for link, x in zip(self.links, free, strict=True):
            if link in ("log", "excess"):
                rows, total = [*rows, ((link == "excess") + xp.exp(x),) * 2], total + x
            elif link == "logit":  # A beta prior reads the logit.
                rows = [*rows, (x, special.expit(x))]
                total = total + log_sigmoid(x) + log_sigmoid(-x)
            else:
                rows = [*rows, (x, x)]
        read, values = map(xp.stack, zip(*rows, strict=True))
        return total + self.priors.log_density(read), values


@pytree
class Simplex:
    """K shares under a Dirichlet prior, from K − 1 isometric log ratios.

    Their logarithms are H · free + log α, less a constant, where H's orthonormal
    columns sum to zero. So at 0 the shares are at their prior means.
    """

    alpha: np.ndarray
    """(K, 1)"""
    contrasts: np.ndarray

    @classmethod
    def of(cls, name: str, prior: Dirichlet, count: int) -> Self:
        if isinstance(prior.alpha, tuple) and len(prior.alpha) != count:
            raise InputError(f"{name!r} has {count} shares, so it cannot take {prior}.")
        alpha = np.broadcast_to(prior.alpha, count).astype(float)
        return cls(alpha[:, None], np.array(linalg.helmert(count).T))

    def unpack(self, free: Array) -> tuple[Array, Array]:
        """The log prior of the free values, and the shares' logarithms."""
        logs = xp.matmul(self.contrasts, free) + xp.log(self.alpha)
        logs = logs - log_sum_exp(logs)
        return (Dirichlet.log_kernel(logs, self.alpha) + logs).sum(0), logs
