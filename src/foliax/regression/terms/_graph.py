"""Processes over a map, from its Laplacian D − W: the intrinsic CAR, BYM2 and the CAR.

An intrinsic precision is singular. The effects then have no mass in its null space, so
they sum to zero on each component. An island is standard normal.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from foliax._arrays import Array, gather, special, xp
from foliax.regression.blocks import Penalty, column_sums, pytree
from foliax.regression.terms._field_prior import (
    InSpace,
    Process,
    Unrelated,
    is_small,
)

SPACING = 0.4
"""Of the logarithms of stand-in eigenvalues. The error falls as exp(−π² / this), which
is 2 · 10⁻¹¹."""


@dataclass(frozen=True)
class Graph:
    size: int
    edges: np.ndarray
    """(edges, 2): each pair of neighbours once."""

    @cached_property
    def degrees(self) -> np.ndarray:
        return np.bincount(self.edges.ravel(), minlength=self.size).astype(float)

    @cached_property
    def laplacian(self) -> sparse.csr_array:
        steps = differences(self.edges, self.size)
        return sparse.csr_array(steps.T @ steps)

    @cached_property
    def components(self) -> np.ndarray:
        from scipy.sparse.csgraph import connected_components

        return connected_components(self.laplacian)[1]

    @cached_property
    def order(self) -> np.ndarray:
        from foliax.gaussian._triangular import minimum_degree

        return minimum_degree(self.laplacian)

    def root(self) -> np.ndarray:
        """Of the Laplacian's pseudo-inverse. One level of each component is pinned, and
        the result centred."""
        order, blocks = np.argsort(self.components, kind="stable"), []
        for members in np.split(order, np.cumsum(np.bincount(self.components))[:-1]):
            block = np.ones((1, 1))
            if len(free := members[1:]):
                upper = linalg.cholesky(self.laplacian[free][:, free].toarray())
                block = np.pad(linalg.lapack.dtrtri(upper)[0], ((1, 0), (0, 0)))  # pyright: ignore[reportAttributeAccessIssue]
                block -= block.mean(0)
            blocks.append(block)
        return np.asarray(linalg.block_diag(*blocks))[np.argsort(order)]

    @cached_property
    def pinned(self) -> Any:
        """The factor of a definite matrix whose draws, once centred, are intrinsic."""
        from foliax.gaussian._triangular import Triangular

        pins = np.zeros(self.size)
        pins[np.unique(self.components, return_index=True)[1]] = 1
        return Triangular(self.laplacian + diagonal(pins), self.order)

    def centred(self, x: np.ndarray) -> np.ndarray:
        """(levels, ·) less each component's mean. Islands stay as they are."""
        members = sparse.csr_array(
            (self.degrees > 0, (self.components, np.arange(self.size))), dtype=float
        )
        return x - members.T @ (members @ x / np.bincount(self.components)[:, None])

    def variances(self) -> np.ndarray:
        """The diagonal of CΣC, for the pinned covariance Σ and the centring C."""
        factor, counts = self.pinned, np.bincount(self.components)[self.components]
        means = factor.backward(factor.forward(1 / counts[:, None]) / factor.pivots)
        rest = (means + self.centred(means))[:, 0]
        return factor.variances() - rest * (self.degrees > 0)

    def sizes(self, variances: np.ndarray, apart: bool) -> np.ndarray:
        """The geometric mean of the sds, over all levels or each component `apart`."""
        labels = self.components * apart
        logs = np.bincount(labels, np.log(variances) / 2) / np.bincount(labels)
        return np.exp(logs)[labels]

    def intrinsic(self, bym2: bool, dense: bool) -> Process:
        """In units of the typical effect, which for BYM2 is each component's own."""
        root = self.root() if dense else None
        variances = self.variances() if root is None else (root**2).sum(1)
        sizes, linked = self.sizes(variances, bym2), self.degrees > 0
        matrix = (self.laplacian + diagonal(~linked)) * sizes[:, None] ** 2
        matrices = [sparse.csr_array(matrix)]
        if root is not None:
            penalty = Penalty(matrices, root / sizes[:, None])
        else:
            penalty = Penalty(
                matrices,
                order=self.order,
                constraints=[linked * 1.0],
                components=self.components,
                log_constant=self._log_root(sizes),
            )
        rank = self.size - len(np.unique(self.components[linked]))
        prior = Intrinsic(self._form(sizes**2), np.array(float(rank)))
        if not bym2:
            return Process((penalty,), prior, float(sizes[0]))
        unit = Penalty([diagonal(np.ones(self.size))], log_constant=0.0)
        return Process((penalty, unit), BYM2(prior, Unrelated(self.size)), link="logit")

    def _log_root(self, sizes: np.ndarray) -> float:
        """½ log |Q| of an intrinsic process in those units. A component's eigenvalues
        multiply to its size times the `pinned` determinant, its spanning trees."""
        counts = np.bincount(self.components)[self.components]
        ranks = 1 - (self.degrees > 0) / counts
        trees = np.log(self.pinned.pivots).sum()
        return (trees + np.sum(np.log(counts) / counts)) / 2 + ranks @ np.log(sizes)

    def proper(self, dense: bool) -> Process:
        diagonals = np.vstack([self.degrees, self.degrees == 0])
        penalty = Penalty(
            [*map(diagonal, diagonals), self.laplacian],
            diagonal=diagonals.sum(0),
            order=None if dense else self.order,
            log_constant=np.log(diagonals.sum(0)).sum() / 2,
        )
        spectrum, counts = self._spectrum()
        form, degrees = self._form(np.ones(self.size)), self.degrees
        prior = Proper(form, degrees, spectrum[:, None], counts[:, None])
        return Process((penalty,), prior, link="logit")

    def normalised(self) -> Any:
        """D^(−½)(D − W)D^(−½). An island's entry is 1."""
        scale = diagonal(np.maximum(self.degrees, 1) ** -0.5)
        return scale @ (self.laplacian + diagonal(self.degrees == 0)) @ scale

    def _spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues λ of that, and how often each counts in Σ log(t + λ).

        A large map gets stand-ins, on a logarithmic grid from below the least possible
        one to above the greatest. Their counts are fitted to exact determinants.
        """
        matrix = self.normalised()
        if is_small(self.size):
            values = linalg.eigvalsh(matrix.toarray(), overwrite_a=True)
            return np.where(values > 1e-12, values, 0), np.ones(self.size)
        from foliax.gaussian._triangular import Triangular

        zeros = len(np.unique(self.components[self.degrees > 0]))
        unit, low = diagonal(np.ones(self.size)), -np.log(self.size * len(self.edges))
        values = np.exp(np.arange(low, 2, SPACING))
        shifts = np.exp(np.arange(low - 1, 4, SPACING))[:, None]
        pivots = (Triangular(matrix + t * unit, self.order).pivots for (t,) in shifts)
        logs = np.array([np.log(each).sum() for each in pivots])
        # As ratios to the determinant for ρ = 0, so that no constant is fitted.
        logs -= (self.size - zeros) * np.log1p(shifts[:, 0]) + zeros * np.log(
            shifts[:, 0]
        )
        counts = linalg.lstsq(np.log((shifts + values) / (shifts + 1)), logs, 1e-12)[0]
        return np.append(values, 0), np.append(counts, zeros)

    def shocks(self, kind: str, rho: Any) -> Callable[[np.random.Generator, int], Any]:
        """A function that draws so many maps of sd 1, as (areas, draws). Each has its
        own `rho`."""
        if kind == "car":
            values, vectors = linalg.eigh(self.normalised().toarray())
            vectors /= np.sqrt(np.maximum(self.degrees, 1))[:, None]
            sds = (1 - rho + rho * values.clip(0)[:, None]) ** -0.5
            return lambda random, _: vectors @ (sds * random.normal(size=sds.shape))
        factor, bym2 = self.pinned, kind == "bym2"
        sizes = self.sizes(self.variances(), True)[:, None] if bym2 else 1

        def draw(random: np.random.Generator, count: int) -> np.ndarray:
            noise = random.normal(size=(1 + bym2, self.size, count))
            found = self.centred(factor.backward(noise[0] / factor.pivots**0.5)) / sizes
            return rho**0.5 * found + (1 - rho) ** 0.5 * noise[1] if bym2 else found

        return draw

    def _form(self, weights: np.ndarray) -> "Form":
        islands = np.flatnonzero(self.degrees == 0).astype(np.int32)
        return Form(self.edges, weights[self.edges[:, 0]], islands, weights[islands])


@pytree
class Form:
    """Weighted sums of squares, of (areas, times, chains)."""

    edges: np.ndarray
    edge_weights: np.ndarray
    islands: np.ndarray
    island_weights: np.ndarray

    def of_differences(self, x: Array) -> Array:
        steps = gather(x, self.edges[:, 0]) - gather(x, self.edges[:, 1])
        return column_sums(steps**2, self.edge_weights)

    def of_islands(self, x: Array) -> Array:
        if not len(self.islands):
            return 0.0
        return column_sums(gather(x, self.islands) ** 2, self.island_weights)


@pytree
class Intrinsic:
    form: Form
    rank: np.ndarray

    def at(self, logit: Array) -> tuple[InSpace, ...]:
        own = self.form
        return (
            InSpace(lambda x: [own.of_differences(x) + own.of_islands(x)], self.rank),
        )


@pytree
class BYM2:
    spatial: Intrinsic
    rest: Unrelated

    def at(self, logit: Array) -> tuple[InSpace, ...]:
        parts = *self.spatial.at(logit), *self.rest.at(logit)
        shares = (xp.sqrt(special.expit(u)) for u in (logit, -logit))
        return tuple(e._replace(share=s) for e, s in zip(parts, shares, strict=True))


@pytree
class Proper:
    """S is (1 − ρ) D + ρ (D − W), and 1 for an island. Up to a constant its determinant
    is Π (1 − ρ + ρλ), over the `spectrum` λ of the normalised Laplacian."""

    form: Form
    degrees: np.ndarray
    spectrum: np.ndarray
    counts: np.ndarray

    def at(self, logit: Array) -> tuple[InSpace, ...]:
        rho, rest = special.expit(logit), special.expit(-logit)

        def forms(x: Array) -> list[Array]:
            alone = column_sums(x**2, self.degrees)
            return [alone, self.form.of_islands(x), self.form.of_differences(x)]

        weights = xp.stack([rest, xp.ones_like(rho), rho])
        log_root = 0.5 * (self.counts * xp.log(rest + rho * self.spectrum)).sum(0)
        return (InSpace(forms, len(self.degrees), weights, log_root),)


def differences(edges: np.ndarray, size: int) -> sparse.csr_array:
    signs, starts = np.tile([1.0, -1.0], len(edges)), 2 * np.arange(len(edges) + 1)
    return sparse.csr_array((signs, edges.ravel(), starts), (len(edges), size))


def diagonal(values: np.ndarray) -> Any:
    return sparse.diags_array(values.astype(float), format="csr")
