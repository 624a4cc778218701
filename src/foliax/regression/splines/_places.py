"""Places in one to three dimensions, as rows of an array."""

import numpy as np

MAX_SEEN = 20_000
"""So many rows show well enough where the places lie, for a basis of 500."""


def distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    from scipy.spatial.distance import cdist

    return cdist(first, second)


def spread_out(distinct: np.ndarray, count: int) -> np.ndarray:
    """So many of them, or all. Each is the farthest from those before it."""
    gaps, chosen = np.full(len(distinct), np.inf), []
    for _ in range(min(count, len(distinct))):
        chosen.append(distinct[gaps.argmax()])
        np.minimum(gaps, distances(chosen[-1][None], distinct)[0], out=gaps)
    return np.array(chosen)


def thinned(x: np.ndarray, most: int = MAX_SEEN) -> np.ndarray:
    """A fixed sample of the rows. A stride could fall in step with a grid."""
    if len(x) <= most:
        return x
    return x[np.random.default_rng(0).choice(len(x), most, replace=False)]
