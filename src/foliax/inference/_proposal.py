"""Independent proposals for a batched target, fitted by importance sampling.

A proposal has three parts. The hyperparameters h are skewed and dependent, and come
from a mixture of normals. The other leading coordinates are

    centre + B h + L (exp(G h) · z).

Mostly z is standard normal. But sometimes all of it is wider, and sometimes one entry
is much wider, so that a tail which the fit has missed shows in the importance weights
w = π / q (Hesterberg 1995). The remaining coordinates are independent, and may be
skewed.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import softmax

from foliax.inference._em import fit_em
from foliax.inference._placement import in_threads
from foliax.inference._problem import Problem
from foliax.inference._skew import Skew, fit_skew
from foliax.samplers import NormalMixture

ALL_WIDER, ONE_WIDER = 0.06, 0.06
"""Their shares. Together they cost at most 12% of the draws."""
WIDE = 3.0
"""One coordinate then reaches six sds as often as a normal reaches two."""
SHARES = 0.6, 0.28, 0.1, 0.02
"""Of components that are fitted to the marginal density, of others that are fitted to a
power of it, of wider copies of those, and of one `WIDE` normal."""
MAX_COMPONENTS, POINTS_A_NUMBER = 8, 3
"""Of a set, which gets no more than leave so many effective points to fit each of their
means and covariances."""
SIGNIFICANT = 2.5
"""In standard errors. A smaller change to a moment would add more noise than it
fits."""
PATCHES, PATCH_SD, PATCH_SHARE = 3, 0.6, 0.05
"""Of the normals that a round adds. They are narrower than the bulk, whose sd is 1, and
ten rounds leave it over half of the proposals."""
CALL_WORK, CALL_NUMBERS, MIN_WIDTH, MAX_WIDTH = 2e7, 1e5, 32, 1024
"""Of one call of the target. Wide calls share Python's cost, narrow ones fit the
cache."""


class Proposed(NamedTuple):
    """The last axis is the point."""

    noise: np.ndarray
    """h, and then z."""
    positions: np.ndarray
    log_densities: np.ndarray
    log_weights: np.ndarray
    draws: np.ndarray


class _Tried(NamedTuple):
    """One round's hyperparameters, (points, ·), and their weights as draws from their
    marginal density and from its power. Each set adds up to its effective size."""

    points: np.ndarray
    near: np.ndarray
    far: np.ndarray


@dataclass(frozen=True)
class Proposal:
    problem: Problem
    mixture: NormalMixture
    centre: np.ndarray
    root: np.ndarray
    """[[I, 0], [B, L]]"""
    growth: np.ndarray
    """G, with rows of 0 for h itself."""
    skew: Skew = Skew()  # noqa: RUF009
    tried: tuple[_Tried, ...] = ()

    @classmethod
    def standard(cls, problem: Problem) -> Self:
        dense = problem.dense
        mixture = NormalMixture.join(
            [_normal(problem, 1), _normal(problem, WIDE)], (0.9, 0.1)
        )
        return cls(
            problem,
            mixture,
            np.zeros(dense),
            np.eye(dense),
            np.zeros((dense, problem.hyperparameters)),
        )

    @property
    def work(self) -> float:
        """Of one point, as timed on models of 5 to 3,500 parameters."""
        return 3000 + self.problem.density_work

    @property
    def width(self) -> int:
        fitting = min(CALL_WORK / self.work, CALL_NUMBERS / self.problem.dimension)
        return 2 ** round(np.log2(np.clip(fitting, MIN_WIDTH, MAX_WIDTH)))

    def draw(self, random: np.random.Generator, count: int) -> Proposed:
        first, dense = self.problem.hyperparameters, self.problem.dense
        noise = random.standard_normal((self.problem.dimension, count))
        noise[:first] = self.mixture.draw(random, count).T
        wider, shares = self._wider()
        which = first + np.searchsorted(np.cumsum(shares), random.random(count))
        noise[first:dense, which == dense] *= wider
        noise[which[which < dense], which < dense] *= WIDE
        return self._place(noise)

    def weigh(self, positions: np.ndarray) -> Proposed:
        leading, rest = np.split(positions, [self.problem.dense])
        leading = np.linalg.solve(self.root, leading - self.centre[:, None])
        leading /= np.exp(self._log_sds(leading))
        return self._place(np.vstack([leading, self.skew.noise(rest)]))

    def skewed(
        self, random: np.random.Generator, affordable: float
    ) -> tuple[Self, float]:
        """Fitted with the leading coordinates held at their centre. Also the variance
        of the log weights that is then left."""
        shape = self.problem.dimension - self.problem.dense, self.width
        held = np.repeat(self.centre[:, None], self.width, 1)

        def log_density(rest: np.ndarray) -> np.ndarray:
            return self._evaluate(np.vstack([held, rest]))[0]

        if not shape[0] or self.problem.selector:
            return self, 0.0
        with np.errstate(all="ignore"):
            calls = partial(self._calls, random)
            skew, variance = fit_skew(log_density, shape, calls, affordable)
        return replace(self, skew=skew), variance

    def trial(self, random: np.random.Generator, count: int) -> tuple[Self, np.ndarray]:
        """The proposal fitted to about so many of its points, and their log weights."""
        noise, log_w = self._points(random, count)
        if not np.isfinite(log_w).mean() > 0.5:
            return self, log_w
        fitted = self._with_moments(noise, clipped(log_w))
        if first := self.problem.hyperparameters:
            fitted = fitted._with_mixture(noise[:first].T, log_w, random)
        return fitted, log_w

    def patched(self, random: np.random.Generator, count: int) -> Self:
        """With further normals where so many of its points had their largest weights
        (Raftery and Bao 2010).

        Round by round those follow a thin arm of the hyperparameters' posterior, which
        a fit to clipped weights never learns of.
        """
        noise, log_w = self._points(random, count)
        h, one = (
            noise[: self.problem.hyperparameters].T,
            _normal(self.problem, PATCH_SD),
        )
        patches = [one._replace(means=h[[i]]) for i in np.argsort(log_w)[-PATCHES:]]
        shares = 1 - PATCH_SHARE, *[PATCH_SHARE / PATCHES] * PATCHES
        mixture = NormalMixture.join([self.mixture, *patches], shares)
        return replace(self, mixture=mixture)

    def each(self, function: Any, items: Any) -> list[Any]:
        """Map over calls of the target, in threads if their arrays are large enough for
        NumPy to let go of Python's lock for long."""
        threaded = self.width < MAX_WIDTH and len(items) > 1
        return in_threads(function, items) if threaded else list(map(function, items))

    def _points(self, random: np.random.Generator, count: int) -> Iterator[np.ndarray]:
        """The noise of about so many, and their log weights."""

        def some(own: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
            found = self.draw(own, self.width)
            return found.noise, found.log_weights

        return map(np.hstack, zip(*self._calls(random, some, count), strict=True))

    def _calls(self, random: np.random.Generator, function: Any, points: int) -> Any:
        return self.each(function, random.spawn(math.ceil(points / self.width)))

    def _place(self, noise: np.ndarray) -> Proposed:
        noise, rest = np.split(noise, [self.problem.dense])
        h, z = np.split(noise, [self.problem.hyperparameters])
        (wider, shares), half = self._wider(), z**2 / 2
        rest, log_q = self.skew.place(rest)
        with np.errstate(over="ignore"):
            one = shares[:-1] @ np.exp(half * (1 - WIDE**-2)) / WIDE
            every = np.exp(half.sum(0) * (1 - wider**-2) - len(z) * math.log(wider))
        log_q += np.log(1 - shares.sum() + one + shares[-1] * every) - half.sum(0)
        log_q += self.mixture.log_density(h.T) - np.log(self.root.diagonal()).sum()
        log_q -= (log_sds := self._log_sds(noise)).sum(0)
        x = np.vstack(
            [self.root @ (np.exp(log_sds) * noise) + self.centre[:, None], rest]
        )
        log_p, draws = self._evaluate(x)
        log_w = np.where(np.isfinite(log_p), log_p - log_q, -np.inf)
        return Proposed(noise.copy(), x, log_p, log_w, draws)

    def _log_sds(self, noise: np.ndarray) -> np.ndarray:
        return self.growth @ _bounded(noise[: self.problem.hyperparameters])

    def _evaluate(self, positions: np.ndarray) -> tuple[np.ndarray, ...]:
        target: Any = self.problem.target
        calls = np.array_split(positions, -(-positions.shape[1] // self.width), 1)
        with np.errstate(all="ignore"):
            found = list(map(target.evaluate_batch, calls))
        return (
            found[0]
            if len(found) == 1
            else tuple(map(np.hstack, zip(*found, strict=True)))
        )

    def _with_moments(self, noise: np.ndarray, w: np.ndarray) -> Self:
        """With the weighted regressions on h of z, and of its square."""
        first, error = self.problem.hyperparameters, SIGNIFICANT * math.sqrt(w @ w)

        def kept(change: np.ndarray, error: float) -> np.ndarray:
            """The non-negative garrotte, which shrinks large changes least."""
            return change * (1 - error**2 / np.maximum(change**2, error**2))

        mean = noise @ w
        standard = noise - mean[:, None]
        sds = np.sqrt(standard**2 @ w)
        standard /= sds[:, None]
        correlations = kept((standard * w) @ standard.T, error)
        np.fill_diagonal(correlations, 1)
        values, vectors = np.linalg.eigh(correlations)
        sds[first:] = np.exp(kept(np.log(sds[first:]), error / math.sqrt(2)))
        root = sds[:, None] * np.linalg.cholesky(
            vectors * values.clip(0.05) @ vectors.T
        )
        root[:, :first] = root[:, :first] @ np.linalg.inv(root[:first, :first])
        mean[first:] = kept(mean[first:], error)
        shift = mean - root[:, :first] @ mean[:first]
        h = _bounded(noise[:first])
        middle, growth = h @ w, np.zeros_like(self.growth)
        spread = np.sqrt((h - middle[:, None]) ** 2 @ w) + 1e-9
        slopes = (standard[first:] ** 2 - 1) * w @ (h.T - middle) / spread / 2
        growth[first:] = kept(slopes, error / 2) / spread
        root *= np.exp(-growth @ middle)
        return replace(
            self,
            centre=self.centre + self.root @ shift,
            root=self.root @ root,
            growth=self.growth + growth,
        )

    def _with_mixture(
        self, h: np.ndarray, log_w: np.ndarray, random: np.random.Generator
    ) -> Self:
        """Fitted to all rounds' points. w · q(h) estimates the marginal density."""
        size, log_q = h.shape[1], self.mixture.log_density(h)
        spread = 1 + math.sqrt(2 / size)  # Moves |h|² by one of its sds.
        both = clipped(log_w), clipped((log_w + log_q) / spread - log_q)
        tried = (*self.tried, _Tried(h, *(w / (w @ w) for w in both)))
        h, *both = map(np.concatenate, zip(*tried, strict=True))
        affordable = both[0].sum() / (POINTS_A_NUMBER * size * (size + 3) / 2)
        count = int(np.clip(affordable, 1, min(2 * size, MAX_COMPONENTS)))
        near, far = (fit_em(h, w / w.sum(), count, random) for w in both)
        parts = near, far, far.widened(spread**0.75), _normal(self.problem, WIDE)
        return replace(self, mixture=NormalMixture.join(parts, SHARES), tried=tried)

    def _wider(self) -> tuple[float, np.ndarray]:
        """The sd when all of z is wider, which moves |z|² by three of its sds. And the
        shares of each entry's being wider, the first's most, and then that of all."""
        size = self.problem.dense - self.problem.hyperparameters
        each = 1 / (4 + np.arange(size))
        shares = np.append(ONE_WIDER * each / each.sum(), ALL_WIDER)
        return math.sqrt(1 + 3 * math.sqrt(2 / max(size, 1))), shares


def _bounded(h: np.ndarray) -> np.ndarray:
    """So that no sd runs away beyond the points that it was fitted to."""
    return h.clip(-3, 3)


def _normal(problem: Problem, sd: float) -> NormalMixture:
    unit = np.eye(problem.hyperparameters)[None]
    return NormalMixture(np.ones(1), 0 * unit.sum(2), unit, unit).widened(sd)


def clipped(log_weights: np.ndarray) -> np.ndarray:
    """Weights that add up to 1. Of n, the √n / 2 largest are cut to their least, so
    that no few points set a fit (Koblents and Míguez 2015)."""
    cut = np.sort(log_weights)[-math.isqrt(len(log_weights)) // 2]
    return softmax(np.minimum(log_weights, cut))
