"""Fitting a large field by a sparse factor of its precision, Q / sd² + G.

The likelihood's precision G is diagonal, since a row reads one level. A `companion` is
seen through as noise, as in an `EigenbasisBlock`.

Space by time has Q = T ⊗ S. In modes of time that are conjugate under T and under each
time's information, it is nearly one map for each mode, with no fill between them.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg, sparse

from foliax.regression.blocks._absorber import Absorber, turned
from foliax.regression.blocks._effects import (
    Effects,
    Key,
    Moments,
    Penalty,
    Quadratic,
    Scales,
)
from foliax.regression.blocks._factored import Factored
from foliax.regression.blocks._mode_mixing import MAX_MIXED, ModeMixing
from foliax.regression.blocks._rotated import Anchor, Companion, Coupling
from foliax.regression.blocks._sparse_basis import SparseBasis
from foliax.regression.blocks._tridiagonal import Tridiagonal

DRAWS = 16
"""Give each level's variance to about a fifth, which moves a mean by 0.03 sds."""
NEGLIGIBLE = 3e-4
"""In sds. Leaving out such entries of the factor adds about 10⁻⁵ for each level to the
variance of the log weights. With strong data they are most of it."""
LEAN = 0.5
"""With rho near 0 the data alone would choose the modes of time, as single times, which
suit no other rho. So much of the Laplacian turns them into waves, which suit all."""
INFORMED, SMOOTH, STRONG = 100, 5.0, 0.1
"""A basis takes a fifth of the time of a `Tridiagonal`. It serves if the data's squared
shares of the precision add up to the first, which pins the hyperparameters down, and
if either ρ / (1 − ρ)² or the mean of those squares is as large as the next ones."""
MEETS_DATA = 0.75
"""With so much of the precision from the data, a sigma can come near 0."""


class SparseBlock:
    def __init__(
        self,
        effects: dict[Key, Effects],
        order: np.ndarray | None = None,
        anchor: Anchor | None = None,
    ) -> None:
        """Any second `effects` are the companion. Its levels have the places `order`
        among the first's, in which order its unknowns are."""
        self.keys, self.frozen = tuple(effects), False
        own, *others = effects.values()
        assert own.penalty is not None
        self.size, self._levels = own.levels * len(effects), own.levels
        unit = Penalty([sparse.eye_array(own.levels, format="csr")])
        self._penalties = [own.penalty, *(each.penalty or unit for each in others)]
        self._order = (
            order if order is not None and np.any(np.diff(order) < 0) else None
        )
        self._of_all_modes: dict[str, Any] = {}  # Copies share it, and so their code.
        self._anchor = None
        self._groups = 0 if others else own.penalty.markov + own.penalty.walk
        if anchor and own.penalty.diagonal is not None:
            self._anchor, level = anchor, own.penalty.diagonal[None]
            self._penalties[0] = replace(
                own.penalty, constraints=level, components=None
            )

    def assume(self, scales: Scales) -> None:
        self._variances = [scales[key].root.item() ** 2 for key in self.keys]
        self._weights = [np.asarray(scales[key].weights)[:, 0] for key in self.keys]
        self._precisions = [
            _combined(penalty.matrices, weights / variance)
            for penalty, weights, variance in zip(
                self._penalties, self._weights, self._variances, strict=True
            )
        ]

    def prior_times(self, x: np.ndarray) -> np.ndarray:
        pairs = zip(self._precisions, np.split(x, len(self.keys)), strict=True)
        return np.vstack([matrix @ part for matrix, part in pairs])

    def study(self, gram: Any) -> None:
        from foliax.gaussian._triangular import Triangular

        self._by_level = gram.diagonal()[: self._levels, None]
        self._find_modes()
        h = self._by_cell = turned(self._squares(transposed=True), self._by_level)
        self._spare = np.zeros_like(h)
        """The companion's prior variance in each cell."""
        for other in self._cells[1:]:
            forms = np.column_stack([each.diagonal() for each in other.matrices])
            self._spare = self._variances[1] / (forms @ self._weights[1][:, None])
            self._spare_forms = forms
        self._through = h / (1 + self._spare * h)
        own, seen = self._cells[0], self._through[:, 0]
        squares = [sparse.diags_array(seen**2)] * (len(self.keys) - 1)
        self._parts = [*own.matrices, *squares]
        self._matrix = _combined(own.matrices, self._weights[0] / self._variances[0])
        self._matrix += sparse.diags_array(seen)
        self._use(Triangular(self._matrix, own.order, self._parts))
        self._level_variances = self._estimate_variances()
        self._meets_data = self._information.mean() > MEETS_DATA
        self._exact = self._groups and (self._meets_data or own.markov)

    def finish(self) -> None:
        """A series keeps its exact factor only where the basis would fail."""
        squares, weights = np.sum(self._information**2), self._weights[0]
        smooth = weights[-1] > SMOOTH * weights[0]
        vague = squares < INFORMED or not (smooth or squares > STRONG * self._levels)
        exact = self._meets_data or (vague and self._penalties[0].markov)
        if self._of_all_modes.setdefault("exact", self._groups and exact):
            self._exact = True
            return
        self._exact = False
        sds = np.sqrt(self._level_variances[:, 0])
        self._use(self._basis.factor.pruned(sds, NEGLIGIBLE))
        self._placing = self._basis.compilable()

    def solve(self, residual: np.ndarray) -> np.ndarray:
        """Exact but for space by time, and always within the constraints."""
        back = None if self._modes is None else self._modes.T
        own, *rest = (turned(back, each) for each in np.split(residual, len(self.keys)))
        h, variance = self._by_cell, self._spare / (1 + self._spare * self._by_cell)
        own = own - sum(h * variance * each for each in rest)
        own = self._basis.times(self._basis.transposed(own))
        both = own, *(variance * (each - h * own) for each in rest)
        return np.vstack([turned(self._modes, each) for each in both])

    def moments(self, key: Key) -> Moments:
        """The information is each vector's, and the variance each level's."""
        kept = 1 / (1 + self._spare * self._by_cell)
        if key == self.keys[0]:
            prior = self._forms @ self._weights[0][:, None]
            information = self._information / prior
            variances = turned(self._squares(), kept**2 * self._level_variances)
        else:
            information = self._by_cell
            variances = turned(self._squares(), self._spare * kept)
            variances = variances if self._order is None else variances[self._order]
        return Moments(information[..., None], variances[..., None])

    def conditional(self, means: np.ndarray) -> Factored | Tridiagonal:
        parts, matrices = np.split(means, len(self.keys)), self._penalties[0].matrices
        sums = np.array([matrix.sum(0) for matrix in matrices])
        canonical = self.prior_times(means)[-self._levels :]
        canonical = canonical + self._by_level * np.sum(parts, 0)
        if self._exact:
            return Tridiagonal(
                key=self.keys[0],
                groups=self._groups,
                sums_to_zero=len(self._penalties[0].constraints) > 0,
                tie=np.array(-matrices[-1][0, self._groups]),
                by_level=Quadratic(self._by_level, canonical),
                diagonals=np.column_stack([each.diagonal() for each in matrices]),
                sums=sums,
                anchor=self._anchor,
                log_volume=self._log_constant(),
            )
        basis, modes, h = self._basis, self._modes, self._by_cell
        own, *rest = (turned(self._to_modes, each) for each in parts)
        at, companion, by_cell, forms = basis.inverse(own), None, None, None
        images = np.column_stack([matrix @ parts[0][:, 0] for matrix in matrices])
        images = basis.transposed(turned(None if modes is None else modes.T, images))
        if rest:
            slope = rest[0] / self._spare
            by_cell = Quadratic(h, slope + h * (own + rest[0]))
            forms = self._spare_forms, self._spare_forms[basis.kept]
            from_prior = (1 - self._information) * at[:, :1]
            companion = Companion(
                key=self.keys[1],
                order=self._order,
                variance=self._spare[basis.kept],
                rate=self._rate,
                tilt=self._rate * from_prior
                - basis.transposed(self._through * slope[:, :1]),
            )
        return Factored(
            key=self.keys[0],
            stiff=len(self._cells[0].constraints) > 1,
            basis=self._placing,
            modes=modes,
            mixings=tuple(self._mixings()),
            by_vector=Quadratic(self._information, at),
            coupling=Coupling(
                slopes=images - self._forms * at[:, :1],
                weights=self._weights[0][:, None],
                variance=np.array(self._variances[0]),
                forms=self._forms,
                sums=sums,
            ),
            anchor=self._anchor,
            companion=companion,
            by_cell=by_cell,
            companion_forms=forms,
            by_level=Quadratic(self._by_level, canonical[:, :1]),
            log_constant=self._log_constant(),
        )

    @property
    def information(self) -> np.ndarray:
        return self._by_level[:, 0]

    def absorber(self) -> Absorber | None:
        """None if its conditional takes a shift as it is."""
        return None if self._exact else self._absorber(self._placing)

    def _absorber(self, basis: SparseBasis) -> Absorber:
        h, companion = self._by_cell, None
        if len(self.keys) > 1:
            companion = h * np.sqrt(self._spare / (1 + self._spare * h))
        given = self._through, companion, self._to_modes, self._anchor is not None
        return Absorber(basis, *given)

    def left_over(self, shifts: np.ndarray) -> float:
        """The information that the data keep on these shifts of its levels, in all."""
        cells = turned(self._to_modes, shifts)
        outside = shifts - turned(self._modes, cells)
        whole = np.sum(self._by_level * outside**2) + np.sum(self._by_cell * cells**2)
        return whole - np.sum(self._absorber(self._basis)(shifts) ** 2)

    def _log_constant(self) -> float:
        """A basis measures effects under δ(Cx). An anchored field has one constraint c,
        and its level then adds 1 to every effect, which makes the volume c · 1."""
        own = self._penalties[0]
        volume = (
            np.log(np.sum(own.constraints))
            if self._anchor
            else own.log_constraint_volume
        )
        return float(volume + sum(each.log_constant or 0 for each in self._penalties))

    def _use(self, factor: Any) -> None:
        """The data have the share of each vector's precision that the prior leaves."""
        self._basis, forms = SparseBasis.of(factor, self._cells[0], self._parts)
        self._placing = self._basis
        self._forms, squares = np.split(forms, [len(self._weights[0])], axis=1)
        prior = self._forms @ self._weights[0][:, None] / self._variances[0]
        self._information = (1 - prior).clip(0) * self._through.any()
        self._rate = (squares / (self._information + 1e-12)).clip(0)
        self._rate = np.minimum(
            self._rate, 1 / (self._spare[self._basis.kept] + 1e-300)
        )

    def _find_modes(self) -> None:
        """Also the penalties of the cells."""
        self._modes, self._to_modes, self._cells = None, None, self._penalties
        if (factors := self._penalties[0].factors) is None:
            return
        time, levels = factors[0], self._by_level
        shares = levels.reshape(time.matrices[0].shape[0], -1).mean(1, keepdims=True)
        shares = shares / shares.mean() + 0.05 if shares.any() else shares + 1
        if time.root is not None:
            turn = linalg.svd(np.sqrt(shares) * time.root, full_matrices=False)[2]
            modes = time.root @ turn.T
        else:
            weights = self._weights[0].reshape(len(time.matrices), -1).sum(1)
            lean = np.copysign(
                max(LEAN - abs(weights[-1] / weights[0]) / 2, 0), weights[-1]
            )
            data = np.diagflat(shares) - lean * time.matrices[-1]
            modes = linalg.eigh(data, _combined(time.matrices, weights).toarray())[1]
        self._modes = modes
        self._to_modes = np.linalg.solve(modes.T @ (shares * modes), (shares * modes).T)
        forms = [np.einsum("ij,ij->j", modes, each @ modes) for each in time.matrices]
        diagonal = Penalty([sparse.diags_array(each) for each in forms])
        spaces: Any = (each.factors for each in self._penalties)
        self._cells = [space.repeated(diagonal) for _, space in spaces]

    def _mixings(self) -> Iterator[ModeMixing]:
        factors, modes = self._penalties[0].factors, self._modes
        if (
            not factors
            or modes is None
            or factors[0].root is not None
            or len(modes) > MAX_MIXED
        ):
            return
        matrices = np.array([modes.T @ (each @ modes) for each in factors[0].matrices])
        order = np.argsort(self._basis.kept)
        shares = (1 - self._information[order]).reshape(len(modes), -1).mean(1)
        yield ModeMixing(matrices, shares, order, np.argsort(order))
        if len(self.keys) > 1:
            shares = 1 / (1 + self._spare * self._by_cell)
            yield ModeMixing(matrices, shares.reshape(len(modes), -1).mean(1))

    def _squares(self, transposed: bool = False) -> np.ndarray | None:
        """What takes the cells' variances to the levels'."""
        if self._modes is None:
            return None
        return self._modes.T**2 if transposed else self._modes**2

    def _estimate_variances(self) -> np.ndarray:
        """Of the cells: each one's variance given its neighbours, plus that of its mean
        in some draws. They are scaled to the leverage of the data, which is known."""
        noise = np.random.default_rng(0).normal(size=(len(self._basis.kept), DRAWS))
        draws, diagonal = self._basis.times(noise), self._matrix.diagonal()[:, None]
        means = draws - self._matrix @ draws / diagonal
        found = 1 / diagonal + np.mean(means**2, 1, keepdims=True)
        leverage = np.vdot(self._through, found)
        return found * (self._information.sum() / leverage if leverage > 1e-6 else 1)


def _combined(matrices: Any, weights: np.ndarray) -> Any:
    return sum(w * matrix for w, matrix in zip(weights, matrices, strict=True))
