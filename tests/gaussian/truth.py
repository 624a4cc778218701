"""The slow twin of every method, and a test of draws against it."""

import numpy as np
from scipy import linalg, sparse, stats


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else np.atleast_2d(matrix)


def with_spectrum(values, seed=0):
    rng = np.random.default_rng(seed)
    rotation = np.linalg.qr(rng.normal(size=(len(values),) * 2))[0]
    return rotation * values @ rotation.T


def check_draws(x, precision, shift=0, constraints=None, values=0):
    """Along each eigenvector, and in the worst direction, the spread is right."""
    precision, count = dense(precision), len(x)
    basis, origin = np.eye(len(precision)), np.zeros(len(precision))
    if constraints is not None:
        rows = dense(constraints)
        basis = linalg.null_space(rows)
        origin = np.linalg.pinv(rows) @ np.broadcast_to(values, len(rows))
        np.testing.assert_allclose(x @ rows.T - values, 0, atol=1e-9 * abs(x).max())
    spectrum, vectors = np.linalg.eigh(basis.T @ precision @ basis)
    root = basis @ vectors / spectrum**0.5
    white = (x - origin) @ (basis @ vectors * spectrum**0.5)
    white -= (shift - precision @ origin) @ root
    assert abs(white.mean(0)).max() < 5 / count**0.5
    low, high = stats.chi2.ppf([1e-7, 1 - 1e-7], count)
    squares = (white**2).sum(0)
    assert low < squares.min() and squares.max() < high
    assert abs(squares.mean() / count - 1) < 5 * (2 / white.size) ** 0.5
    extremes = np.linalg.eigvalsh(white.T @ white)[[0, -1]] ** 0.5
    assert abs(extremes - count**0.5).max() < len(spectrum) ** 0.5 + 4  # Gordon's bound
