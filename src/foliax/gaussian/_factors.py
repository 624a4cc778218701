"""Cholesky factors from LAPACK, CHOLMOD and SuperLU, behind one interface."""

import functools
import importlib
import warnings
from typing import Any, Protocol

import numpy as np
from numpy import ndarray
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from foliax.gaussian._inputs import EPS, Matrix, as_dense, not_definite, probes

_BAND_FILL = 5  # a band is worth its zeros up to this many entries for each nonzero
_lapack: Any = linalg.lapack


class Solver(Protocol):
    """What every method provides for a positive definite matrix Q."""

    name: str

    def solve(self, batch: ndarray) -> ndarray:
        """Q⁻¹ times each row."""
        ...

    def draw(self, rng: np.random.Generator, count: int) -> ndarray:
        """Draws from N(0, Q⁻¹), in rows."""
        ...


class DenseFactor:
    name = "dense Cholesky"

    def __init__(self, matrix: ndarray) -> None:
        by_columns = matrix if matrix.flags.f_contiguous else matrix.T
        self.lower, failed = _lapack.dpotrf(by_columns, lower=True, clean=False)
        if failed:
            raise not_definite()

    def solve(self, batch: ndarray) -> ndarray:
        half = _lapack.dtrtrs(self.lower, batch.T, lower=True)[0]
        return self._back(half)

    def draw(self, rng: np.random.Generator, count: int) -> ndarray:
        return self._back(rng.standard_normal((count, len(self.lower))).T)

    def _back(self, z: ndarray) -> ndarray:
        return _lapack.dtrtrs(self.lower, z, lower=True, trans=1, overwrite_b=True)[0].T


class BandFactor:
    name = "banded Cholesky"

    def __init__(self, matrix: Any, width: int) -> None:
        size = matrix.shape[0]
        row = np.repeat(np.arange(size), np.diff(matrix.indptr))
        offset = matrix.indices - row
        upper, band = offset >= 0, np.zeros((size, width + 1))
        band[row[upper], offset[upper]] = matrix.data[upper]
        self.band, failed = _lapack.dpbtrf(band.T, lower=True, overwrite_ab=True)
        if failed:
            raise not_definite()

    def solve(self, batch: ndarray) -> ndarray:
        return _lapack.dpbtrs(self.band, batch.T, lower=True)[0].T

    def draw(self, rng: np.random.Generator, count: int) -> ndarray:
        z = rng.standard_normal((count, self.band.shape[1])).T
        return _lapack.dtbtrs(self.band, z, uplo="L", trans="T", overwrite_b=True)[0].T


class CholmodFactor:
    name = "CHOLMOD"

    def __init__(self, matrix: Any, order: str) -> None:
        try:
            self.factor = cholmod().cho_factor(matrix.T, lower=True, order=order)
        except cholmod().CholmodNotPositiveDefiniteError:
            raise not_definite() from None
        self.place = np.empty(matrix.shape[0], np.intp)
        self.place[self.factor.perm] = np.arange(len(self.place))

    def solve(self, batch: ndarray, system: str = "A") -> ndarray:
        # Its warning reacts to the units of the coordinates. `check_regular` does not.
        category = cholmod().CholmodWarning
        with warnings.catch_warnings(action="ignore", category=category):
            return self.factor.solve(batch.T, system=system).T

    def draw(self, rng: np.random.Generator, count: int) -> ndarray:
        z = rng.standard_normal((count, len(self.place)))
        return self.solve(z, "Lt").take(self.place, 1)


class SuperLuFactor:
    """With no pivoting LU is LDLᵀ, and Q⁻¹ L √D z has the covariance Q⁻¹."""

    name = "SuperLU"

    def __init__(self, matrix: Any) -> None:
        try:
            options = {"SymmetricMode": True}
            self.lu: Any = splu(
                matrix.T, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options
            )
        except RuntimeError as error:
            if "singular" not in str(error):
                raise
            raise not_definite() from None
        pivots = self.lu.U.diagonal()
        if (self.lu.perm_r != self.lu.perm_c).any() or not (pivots > 0).all():
            raise not_definite()
        self.scale = np.sqrt(pivots)

    def solve(self, batch: ndarray) -> ndarray:
        return self.lu.solve(batch.T).T

    def draw(self, rng: np.random.Generator, count: int) -> ndarray:
        z = rng.standard_normal((len(self.scale), count)) * self.scale[:, None]
        return self.solve((self.lu.L @ z)[self.lu.perm_r].T)


@functools.cache
def cholmod() -> Any:
    """scikit-sparse's module, or None unless a release with `system=` is installed."""
    try:
        package = importlib.import_module("sksparse")
        module = importlib.import_module("sksparse.cholmod")
    except ImportError:
        return None
    return module if np.lib.NumpyVersion(package.__version__) >= "0.5.1" else None


def positive_diagonal(matrix: Matrix) -> ndarray:
    diagonal = matrix.diagonal()
    if not diagonal.min() > 0:
        raise not_definite()
    return diagonal


def narrow_band(matrix: Any) -> int | None:
    """The half-width of a sparse matrix's band, if storing all of the band is cheap."""
    size = matrix.shape[0]
    width = int((np.arange(size) - matrix.indices[matrix.indptr[:-1]]).max())
    return width if (width + 1) * size <= _BAND_FILL * matrix.nnz else None


def factorise(matrix: Matrix, order: str = "default") -> Solver:
    """`order` is CHOLMOD's. Its default tries METIS as well as AMD."""
    if not sparse.issparse(matrix):
        matrix = as_dense(matrix)
        factor = DenseFactor(matrix)
    elif (width := narrow_band(matrix)) is not None:
        factor = BandFactor(matrix, width)
    else:
        factor = CholmodFactor(matrix, order) if cholmod() else SuperLuFactor(matrix)
    check_regular(matrix, factor)
    return factor


def rounding(matrix: Matrix) -> float:
    """Scaled to a unit diagonal, a matrix has eigenvalues uncertain by this much."""
    return EPS * max(32, matrix.size / matrix.shape[0])


def check_regular(matrix: Matrix, factor: Solver) -> None:
    """Refuse a singular matrix that rounding let through, by inverse iteration."""
    diagonal = matrix.diagonal()
    if sparse.issparse(matrix):  # diagonal dominance may settle it with no solve
        sums = np.add.reduceat(abs(matrix.data), matrix.indptr[:-1])
        excess, slack = (sums / diagonal).max() - 2, 2 * rounding(matrix)
        # With weak dominance, a zero eigenvalue shows as a small pivot.
        sound = isinstance(factor, CholmodFactor) and factor.factor.rcond > 1e-6
        if excess < (slack if sound else -slack):
            return
    scale, start = np.sqrt(diagonal), probes(1, matrix.shape[0])
    image = factor.solve(start * scale)[0] * scale
    if not image @ start[0] > rounding(matrix) * (image @ image):
        raise not_definite()
