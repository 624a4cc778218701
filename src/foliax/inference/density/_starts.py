"""Where climbs start, in the search for separate modes.

A climb takes dozens of gradients, and a probe one. So thousands of points are probed,
and only those that slope away from the known peaks are climbed from.
"""

from collections.abc import Sequence

import numpy as np

from foliax.inference.density._peak import Peak
from foliax.inference.density._tall import ValueAndGradient

SPREADS, UNITS = (4, 12, 40), (2, 6)
"""Of random starts: in the posterior's sds, and in the parameters' own units."""
CLIMBS = 32  # random starts a round: two calls a step
SPACING = 1.2
RADII = 1.5 * SPACING ** np.arange(26)
"""Where to probe, in sds: out to 143, and closely enough for a ray to meet a mode that
is a tenth as wide as the first."""
MAX_RAYS = 32  # of each kind: along an axis, and along all of one array's entries
STEEPER = 2  # a tail that falls as a power of the distance gives `SPACING`
PROBES = 96
"""At each radius: six calls of the density. Twice as many would find a mode that is
only 2^(1/d) times narrower."""
ALIGNED = 0.95
"""A gradient leads to a known peak if it is within 18° of the way: this cosine."""


def scattered(about: Peak, random: np.random.Generator) -> np.ndarray:
    """Random points, and the mirror image."""
    noise = random.standard_normal((CLIMBS, len(about.centre)))
    kinds = np.arange(CLIMBS)[:, None] % (len(SPREADS) + len(UNITS))
    noise *= np.array([*SPREADS, *UNITS])[kinds]
    wide = np.where(kinds < len(SPREADS), about.placed(noise), noise)
    return np.vstack([wide, -about.centre])


def along_rays(
    evaluate: ValueAndGradient,
    about: Peak,
    arrays: Sequence[slice],
    random: np.random.Generator,
) -> np.ndarray:
    """The highest place on each ray that is on a hill: where the density rises again,
    or falls much more steeply than at the next probe."""
    size = len(about.centre)
    shifts = np.zeros((len(arrays), size))
    for shift, array in zip(shifts, arrays, strict=True):
        shift[array] = 1
    kinds = np.eye(size), shifts[shifts.sum(1) > 1]
    rays = np.vstack([random.permutation(each)[:MAX_RAYS] for each in kinds])
    rays /= np.linalg.norm(np.linalg.solve(about.root, rays.T), axis=0)[:, None]
    rays = np.vstack([rays, -rays])
    probes = about.centre + RADII[:, None] * rays[:, None]
    heights, gradients = evaluate(probes.reshape(-1, size))
    heights = np.nan_to_num(heights.reshape(len(rays), -1), nan=-np.inf, neginf=-np.inf)
    slopes = np.vecdot(gradients.reshape(probes.shape), rays[:, None])
    met = slopes > 0
    met[:, 1:] |= heights[:, 1:] > heights[:, :-1]
    met[:, :-1] |= slopes[:, :-1] < STEEPER * slopes[:, 1:]
    heights[~met] = -np.inf
    best = probes[np.arange(len(rays)), heights.argmax(1)]
    return best[np.isfinite(heights.max(1))]


def astray(
    evaluate: ValueAndGradient,
    about: Peak,
    known: Sequence[Peak],
    random: np.random.Generator,
) -> np.ndarray:
    """Of random points about each radius, the one whose gradient points least towards
    the `known` peak whose normal is highest there, in that peak's coordinates.

    Radii do not compete, since far out any density is unlike its normal.
    """
    radii = (RADII * SPACING ** random.uniform(-0.5, 0.5, (PROBES, len(RADII)))).T
    z = random.standard_normal((radii.size, len(about.centre)))
    points = about.placed(z * (radii.ravel() / np.linalg.norm(z, axis=1))[:, None])
    heights, gradients = evaluate(points)
    normals, cosines = [], []
    for peak in known:
        z, g = peak.whitened(points), gradients @ peak.root
        squares = np.vecdot(z, z)
        normals.append(peak.height - squares / 2)
        cosines.append(-np.vecdot(z, g) / np.sqrt(squares * np.vecdot(g, g)))
    cosine = np.array(cosines)[np.argmax(normals, 0), np.arange(len(points))]
    cosine[~np.isfinite(heights + cosine)] = 1
    least = cosine.reshape(radii.shape).argmin(1) + PROBES * np.arange(len(RADII))
    return points[least[cosine[least] < ALIGNED]]
