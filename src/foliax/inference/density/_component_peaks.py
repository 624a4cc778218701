"""Climb each component of a density that sums over alternatives, by itself."""

from functools import partial

import numpy as np

from foliax.inference.density._climb import Climbs
from foliax.inference.density._components import Components
from foliax.inference.density._peak import Peak, is_normal, laplace
from foliax.inference.density._tall import ValueAndGradient

TRIES, MAX_TRIES = 12, 512
"""So many random picks for each component miss it once in 160,000 times."""
STEPS = 150  # as many as a climb of the density itself gets
DEEP = 100
"""Further below the pilot chains than this, a component is climbed in the logarithm of
its depth. L-BFGS goes up an exponential wall by only a factor of two a step."""
MAX_WEIGHED = 40  # as many as the search keeps of the density's own peaks
SAME_HEIGHT = 0.01  # climbs to one peak end closer than this in log density


@np.errstate(all="ignore")
def climb_components(
    whole: ValueAndGradient,
    components: Components,
    about: Peak,
    ends: np.ndarray,
    random: np.random.Generator,
) -> tuple[np.ndarray, list[Peak]]:
    """The tops of components that are picked at random, and Laplace's approximation at
    those where it suits the `whole`. A low, wide one may make no peak in that.

    Climbs start at the pilot chains' `ends`. `about` has their coordinates and height.
    A component lies below the whole, so if none does, the sums only normalise.
    """
    size, count = len(about.centre), min(TRIES * components.largest, MAX_TRIES)
    starts = np.resize(ends, (count, size))
    picks = random.random((count, components.picks))

    def picked(picks: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        picks = np.broadcast_to(picks, (len(points), components.picks))
        heights, gradients = components.density(np.hstack([points, picks]))
        return heights, gradients[:, :size]

    def flattened(both: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each climb carries its picks as coordinates that have no gradient."""
        heights, gradients = picked(both[:, size:], about.placed(both[:, :size]))
        depths = (heights - about.height) / DEEP
        gradients = gradients @ about.root / np.hypot(1, depths)[:, None]
        return DEEP * np.arcsinh(depths), np.hstack([gradients, 0 * both[:, size:]])

    if np.all(picked(picks, starts)[0] >= np.resize(whole(ends)[0], count)):
        return ends[:0], []
    climbs = Climbs(flattened, np.hstack([about.whitened(starts), picks]), 1)
    climbs.run(STEPS)
    tops, peaks = about.placed(climbs.points[:, :size]), []
    heights = picked(picks, tops)[0]
    left = climbs.ended & (heights <= whole(tops)[0] + SAME_HEIGHT)
    for _ in range(MAX_WEIGHED):
        if not left.any():
            break
        i = np.where(left, heights, -np.inf).argmax()
        peak = laplace(partial(picked, picks[i]), tops[i], about.root, heights[i])
        peaks += [peak] if peak and is_normal(whole, peak, random) else []
        near = peak.holds(tops, heights) if peak else True
        left &= ~(near & (heights > heights[i] - SAME_HEIGHT))
    return tops[np.isfinite(heights)], peaks
