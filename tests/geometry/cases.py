"""Random generators for the property tests, and shared checks."""

import jax
import jax.numpy as jnp
import numpy as np

from foliax import geometry as geo


def close(actual, expected, tolerance=1e-9):
    np.testing.assert_allclose(
        actual, expected, rtol=tolerance, atol=tolerance, equal_nan=False
    )


def for_all(pairs, *arguments, tolerance=1e-9):
    """Check each named (actual, expected) pair, on each row of the arguments."""
    rows = len(jax.tree.leaves(arguments)[0])
    compiled = jax.jit(pairs)
    for row in range(rows):
        results = compiled(*jax.tree.map(lambda x, row=row: x[row], arguments))
        for name, (actual, expected) in results.items():
            np.testing.assert_allclose(
                actual, expected, tolerance, tolerance, equal_nan=False, err_msg=name
            )


def skewed(matrix, point):
    return jnp.sum(jnp.exp(matrix @ point)) + point @ point / 4


def random_skewed(rng, size, *batch):
    """A generator with no symmetry and no closed forms, on all of space."""
    return geo.convex(skewed, rng.normal(size=(*batch, size + 2, size)) / 2)


def random_definite(rng, size, *batch):
    root = rng.normal(size=(*batch, size, size + 2))
    return root @ root.swapaxes(-1, -2) / size
