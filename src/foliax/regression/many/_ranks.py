"""Where true values rank among posterior draws, and whether those ranks are uniform."""

import numpy as np
from scipy import special

TESTS = "location", "spread", "shape"


def rank(
    draws: np.ndarray, truth: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """The truth's place among draws (draw, parameter), as a share.

    It is (below + U · (ties + 1)) / (draws + 1) for a uniform U. That is exactly
    uniform if the truth is one more independent draw, however few the draws and many
    the ties.
    """
    below, ties = (draws < truth).sum(0), (draws == truth).sum(0)
    return (below + random.random(len(truth)) * (ties + 1)) / (len(draws) + 1)


def p_values(ranks: np.ndarray) -> np.ndarray:
    """Of the `TESTS` of uniform ranks (repeat, parameter), as (test, parameter).

    Their normal scores have a normal mean and a χ² sum of squares, which show a
    posterior that is off centre or of the wrong width. Kolmogorov's test shows the
    rest.
    """
    from scipy import stats  # Slow to import.

    scores, repeats = special.ndtri(ranks), len(ranks)
    squares = np.sum(scores**2, axis=0)
    tails = special.chdtr(repeats, squares), special.chdtrc(repeats, squares)
    return np.array(
        [
            2 * special.ndtr(-abs(scores.mean(0)) * repeats**0.5),
            2 * np.minimum(*tails),
            stats.kstest(ranks, "uniform", axis=0).pvalue,  # pyright: ignore
        ]
    )


def overall(p: np.ndarray) -> float:
    """Bonferroni's bound on the chance of so small a p-value among these, whatever
    their dependence."""
    return float(min(p.min() * p.size, 1))
