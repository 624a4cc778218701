"""Tell a thin, curved ridge that the coordinates have left as it is.

Independent proposals would cover only its middle, where it is nearly straight. Their
chains would then agree with each other, and call that part the posterior.
"""

import numpy as np

from foliax.inference import Problem
from foliax.regression.posterior._weigh import probe

PAIRS, REACH = 32, 2.0
"""Opposite points, with twice the posterior's sds, so that they reach its tails."""
MAX_FALL = 5.0
"""Textbook curves stay under 4. At 8, proposals gave an sd that was 6% too small."""


def is_curved(problem: Problem) -> bool:
    """Whether the log density falls far faster than a normal's on both sides of the
    centre, in a quarter of the coefficients' directions. A wall is on one side only."""
    if not problem.batched:
        return False
    first, last = problem.hyperparameters, problem.dense
    steps = np.zeros((PAIRS, problem.dimension))
    steps[:, first:last] = np.random.default_rng(0).normal(
        0, REACH, (PAIRS, last - first)
    )
    points = np.vstack([steps, -steps, 0 * steps[:1]])
    logs = probe(problem, points)[0].clip(-1e300) + 0.5 * (points**2).sum(1)
    falls = logs[-1] - logs[:-1].reshape(2, -1).max(0)
    return bool(np.quantile(falls, 0.75) > MAX_FALL)
