"""Terms whose effects share one Gaussian prior: maps, time processes and smooths.

The effects are sd · x, where x has the precision matrix Σ weight(rho) · form over the
`forms` of its kind. The intrinsic kinds have one form, and no mass in its null space.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from foliax.regression.design import Field, Predictor, Smooth

WITH_RHO = ("car", "bym2", "ar1")
PROPER = ("car", "ar1")


@dataclass(frozen=True, eq=False)
class Process:
    name: str
    kind: str
    labels: tuple[str, ...] | range
    design: np.ndarray
    """Each row's level, or for a smooth its columns."""
    edges: np.ndarray

    @classmethod
    def of(cls, term: Field | Smooth) -> "Process":
        if isinstance(term, Smooth):
            labels, edges = range(term.matrix.shape[1]), np.empty((0, 2), np.int32)
            return cls(term.name, "smooth", labels, term.matrix, edges)
        index, edges = (a.astype(np.int32) for a in (term.index, term.edges))
        return cls(term.name, term.kind, term.levels, index, edges)

    @property
    def size(self) -> int:
        return len(self.labels)

    @property
    def scalars(self) -> tuple[str, ...]:
        return (f"{self.name}_sigma", f"{self.name}_rho")[: 1 + (self.kind in WITH_RHO)]

    @property
    def root(self) -> np.ndarray:
        """(levels, rank). For an intrinsic kind, x is this times standard normals."""
        return self._standardised[0]

    @property
    def typical(self) -> float:
        """The size of the effects when the sd that users know is 1."""
        return self._standardised[1]

    @cached_property
    def diagonals(self) -> np.ndarray:
        """(2, levels): a proper kind's first two forms. The Laplacian is the third."""
        if self.kind == "car":
            return np.vstack([self._degrees, self._degrees == 0]).astype(float)
        return np.vstack([np.ones(self.size), 2 - self._degrees])

    @cached_property
    def forms(self) -> list[sparse.csr_array]:
        if self.kind in PROPER:
            return [*(_diagonal(each) for each in self.diagonals), self._laplacian]
        form = self._laplacian + _diagonal(self._degrees == 0)
        if self.kind == "rw2":
            steps = _differences(self.edges[:-1], self.size - 1)
            steps = steps @ _differences(self.edges, self.size)
            form = steps.T @ steps
        return [sparse.csr_array(form * self._standardised[2][:, None] ** 2)]

    @cached_property
    def spectrum(self) -> np.ndarray:
        """Of a map's normalised Laplacian, for the proper CAR's determinant."""
        if self.kind != "car":
            return np.zeros(0)
        linked = np.flatnonzero(self._degrees)
        scale = self._degrees[linked] ** -0.5
        matrix = self._laplacian[linked][:, linked].toarray() * scale * scale[:, None]
        values = linalg.eigvalsh(matrix, overwrite_a=True)
        return np.where(values > 1e-12, values, 0)

    @cached_property
    def _degrees(self) -> np.ndarray:
        return np.bincount(self.edges.ravel(), minlength=self.size)

    @cached_property
    def _laplacian(self) -> sparse.csr_array:
        differences = _differences(self.edges, self.size)
        return sparse.csr_array(differences.T @ differences)

    @cached_property
    def _standardised(self) -> tuple[np.ndarray, float, np.ndarray]:
        """The root, `typical`, and what each level's row of the root was divided by.

        BYM2 scales each component of the map so that its variances have geometric mean
        1 (Riebler et al. 2016; Freni-Sterrantino et al. 2018). The other kinds take one
        scale for all, and that only changes the units in which the sampler works.
        """
        from scipy.sparse.csgraph import connected_components

        if self.kind in PROPER:
            return np.diag(self.diagonals[0].clip(1) ** -0.5), 1.0, np.ones(self.size)
        _, component = connected_components(self._laplacian)
        root = (
            _second_order(self.size) if self.kind == "rw2" else self._first(component)
        )
        log_sds = 0.5 * np.log(np.einsum("ij,ij->i", root, root))
        if self.kind != "bym2":
            component = np.zeros_like(component)
        sizes = np.exp(np.bincount(component, log_sds) / np.bincount(component))
        root /= sizes[component, None]
        return root, 1.0 if self.kind == "bym2" else float(sizes[0]), sizes[component]

    def _first(self, component: np.ndarray) -> np.ndarray:
        """Pin one level of each component, and centre. An island is standard normal."""
        blocks = []
        for members in np.split(
            order := np.argsort(component, kind="stable"),
            np.cumsum(np.bincount(component))[:-1],
        ):
            block = np.ones((1, 1))
            if len(free := members[1:]):
                upper = linalg.cholesky(self._laplacian[free][:, free].toarray())
                block = np.pad(linalg.lapack.dtrtri(upper)[0], ((1, 0), (0, 0)))  # pyright: ignore[reportAttributeAccessIssue]
                block -= block.mean(0)
            blocks.append(block)
        return np.asarray(linalg.block_diag(*blocks))[np.argsort(order)]


def gather_processes(predictor: Predictor) -> tuple[Process, ...]:
    return tuple(map(Process.of, (*predictor.fields, *predictor.smooths)))


def _second_order(size: int) -> np.ndarray:
    """Twice summed steps, less their straight line."""
    times = np.arange(size, dtype=float)
    root = np.maximum(times[:, None] - times[1:-1], 0)
    line = np.linalg.qr(np.vander(times - times.mean(), 2))[0]
    return root - line @ (line.T @ root)


def _differences(edges: np.ndarray, size: int) -> sparse.csr_array:
    signs, starts = np.tile([1.0, -1.0], len(edges)), 2 * np.arange(len(edges) + 1)
    return sparse.csr_array((signs, edges.ravel(), starts), (len(edges), size))


def _diagonal(values: np.ndarray) -> sparse.csr_array:
    return sparse.diags_array(values.astype(float), format="csr")  # pyright: ignore[reportReturnType]
