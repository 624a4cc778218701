"""Precisions of random fields, for benchmarks and tests."""

import numpy as np
from scipy import sparse, spatial


def laplacian(first, second, weights, size):
    links = sparse.csr_array((weights, (first, second)), shape=(size, size))
    links = links + links.T
    return (sparse.diags_array(links.sum(1)) - links).tocsr()


def lattice(*sides, spread=0):
    """The intrinsic field on a grid. The log of each link's weight has sd `spread`."""
    cells = np.arange(np.prod(sides), dtype=np.int32).reshape(sides)
    first, second = (
        np.concatenate([np.delete(cells, end, i).ravel() for i in range(len(sides))])
        for end in (-1, 0)
    )
    weights = np.random.default_rng(0).lognormal(0, spread, len(first))
    return laplacian(first, second, weights, cells.size)


def ridge(precision, amount):
    return precision + amount * sparse.eye_array(precision.shape[0], format="csr")


def proper(*sides):
    """Correlated over about a fifth of the longest side."""
    return ridge(lattice(*sides), (5 / max(sides)) ** 2)


def rough(*sides):
    """Intrinsic, with weights that vary over four orders of magnitude."""
    return lattice(*sides, spread=2)


def matern(*sides):
    """A squared operator, correlated over ten cells. It is not diagonally dominant."""
    root = ridge(lattice(*sides), 0.08)
    return root @ root


def scattered(*sides):
    """Intrinsic, on random points in no order, each joined to its five nearest."""
    size = np.prod(sides)
    points = np.random.default_rng(0).random((size, len(sides)))
    near = spatial.KDTree(points).query(points, 6)[1][:, 1:]
    return laplacian(np.arange(size).repeat(5), near.ravel(), np.ones(near.size), size)


FIELDS = {f.__name__: f for f in (proper, lattice, rough, matern, scattered)}
INTRINSIC = {"lattice", "rough", "scattered"}
