"""Search a density for separate modes, by climbs from far beyond the pilot chains."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from foliax.inference.density._climb import Climbs
from foliax.inference.density._tall import ValueAndGradient
from foliax.samplers import Affine

RADII = 3 * 1.35 ** np.arange(14)
"""Where a ray is probed, in sds: out to 150, and closely enough to meet the near slope
of a mode that is a quarter as wide as it is far."""
MAX_RAYS = 8  # of each kind: along an axis, and along all of one array's entries
SPREADS, UNITS = (4, 12, 40), (2, 6)
"""Of random starts: in the posterior's sds, and in the parameters' own units."""
CLIMBS = 32  # random starts a round: two calls a step
STEPS, MORE_STEPS = 25, 150
"""Each climb gets the first. Only those that are then high enough get the rest."""
ROUNDS = 6  # a backstop: the search ends once a round finds nothing new
MAX_PEAKS = 40  # more than can be sampled, which is enough to say so
NEGLIGIBLE = 10
"""A mode with e¹⁰ times less mass than another is left out. That allows for an error of
twenty times in Laplace's estimate, for a mode that holds one draw in a thousand."""
VALLEY = 2.0
"""Chains cross a dip in log density of less than this by themselves."""
FLAT = 8.0
"""One sd from a peak a normal has fallen by ½. If the density has fallen by this on
both sides, the peak is a point on a curved ridge."""
NEAR = 0.01  # in sds, for differences of gradients: far above rounding
MAX_GROWTH = 100  # of an sd in one round, since a plateau has no curvature to bound it
MAX_MISFIT = 0.5
"""Of (z + g)² a coordinate, at draws from Laplace's approximation: an sd that is 30%
off. In a funnel's neck it is over 10."""


class Peak(NamedTuple):
    """Laplace's approximation, in the density's own coordinates."""

    centre: np.ndarray
    root: np.ndarray
    height: float

    @property
    def log_mass(self) -> float:
        return self.height + np.linalg.slogdet(self.root)[1]

    def placed(self, z: np.ndarray) -> np.ndarray:
        return self.centre + z @ self.root.T

    def distances(self, points: np.ndarray) -> np.ndarray:
        """In its own sds."""
        return np.linalg.norm(
            np.linalg.solve(self.root, (points - self.centre).T), axis=0
        )


@np.errstate(all="ignore")
def summit(
    evaluate: ValueAndGradient, starts: np.ndarray, random: np.random.Generator
) -> Peak | None:
    """The peak that these starts climb to, if the posterior about it is roughly normal.

    Chains would take ten times as many gradients to get there. Between climbs the
    coordinates are fitted to the curvature at the highest point, as in Newton's method.
    """
    size = starts.shape[1]
    about = Peak(starts[0], np.eye(size), -np.inf)
    for _ in range(ROUNDS):
        climbs = _climbs(evaluate, about, starts)
        for _ in range(STEPS):
            if climbs.active.any():
                climbs.step()
        best = np.nanargmax(climbs.heights)
        starts = about.placed(climbs.points)
        root = NEAR * about.root
        values, vectors = _curvature(evaluate, starts[best], root)[1:]
        root = root @ vectors / np.sqrt(np.abs(values).clip((NEAR / MAX_GROWTH) ** 2))
        rise, about = (
            climbs.heights[best] - about.height,
            Peak(starts[best], root, climbs.heights[best]),
        )
        if climbs.ended[best] and values[0] > 0:
            z = random.standard_normal(starts.shape)
            misfits = np.square(z + evaluate(about.placed(z))[1] @ root).mean(1)
            if np.median(misfits) < MAX_MISFIT:
                return about
        if not rise > 0.1:
            break
    return None


@np.errstate(all="ignore")
def find_modes(
    evaluate: ValueAndGradient,
    affine: Affine,
    ends: np.ndarray,
    arrays: Sequence[slice],
    random: np.random.Generator,
) -> list[Peak]:
    """The separate peaks that have some mass, the heaviest first.

    `ends` are those of the pilot chains, the best first, and `affine` their
    coordinates. Each later round starts about the peaks that the one before found.
    """
    floor = np.nanmax(evaluate(ends)[0]) - 3 * NEGLIGIBLE - 2 * ends.shape[1]
    peaks: list[Peak] = []
    about, extra = [Peak(np.asarray(affine.centre), affine.root, 0.0)], ends
    for _ in range(ROUNDS):
        known = len(peaks)
        for each in about:
            starts = np.vstack([extra, _starts(evaluate, each, arrays, random)])
            peaks = _climb(evaluate, each, starts, peaks, floor)
            extra = ends[:0]
        heavy = _heavy(peaks)
        about = [each for each in peaks[known:] if any(each is p for p in heavy)]
        alone = (
            len(heavy) == 1
            and heavy[0].distances(ends[:1]) < 4 + 2 * ends.shape[1] ** 0.5
        )
        if alone or not about or len(heavy) >= MAX_PEAKS:
            break
    return _separate(evaluate, _heavy(peaks))


def _heavy(peaks: list[Peak]) -> list[Peak]:
    peaks = sorted(peaks, key=lambda peak: -peak.log_mass)
    return [each for each in peaks if each.log_mass > peaks[0].log_mass - NEGLIGIBLE]


def _starts(
    evaluate: ValueAndGradient,
    about: Peak,
    arrays: Sequence[slice],
    random: np.random.Generator,
) -> np.ndarray:
    """Random points, the mirror image, and places where a ray begins to climb again."""
    centre, root, size = about.centre, about.root, len(about.centre)
    noise = random.standard_normal((CLIMBS, size))
    kinds = np.arange(CLIMBS) % (len(SPREADS) + len(UNITS))
    spreads = np.array([*SPREADS, *UNITS])[kinds, None]
    wide = np.where(
        kinds[:, None] < len(SPREADS),
        centre + spreads * noise @ root.T,
        spreads * noise,
    )

    shifts = np.zeros((len(arrays), size))
    for shift, array in zip(shifts, arrays, strict=True):
        shift[array] = 1
    kinds = np.eye(size), shifts[shifts.sum(1) > 1]
    rays = np.vstack([random.permutation(each)[:MAX_RAYS] for each in kinds])
    rays /= np.linalg.norm(np.linalg.solve(root, rays.T), axis=0)[:, None]
    rays = np.vstack([rays, -rays])
    probes = centre + RADII[:, None] * rays[:, None]
    heights, gradients = evaluate(probes.reshape(-1, size))
    heights = np.nan_to_num(heights.reshape(len(rays), -1), nan=-np.inf, neginf=-np.inf)
    rising = np.vecdot(gradients.reshape(probes.shape), rays[:, None]) > 0
    rising[:, 1:] |= heights[:, 1:] > heights[:, :-1]
    heights[~rising] = -np.inf
    best = probes[np.arange(len(rays)), heights.argmax(1)]
    return np.vstack([wide, -centre, best[np.isfinite(heights.max(1))]])


def _climb(
    evaluate: ValueAndGradient,
    about: Peak,
    starts: np.ndarray,
    peaks: list[Peak],
    floor: float,
) -> list[Peak]:
    """Add the peaks that these starts lead to. A climb ends near a known one."""

    climbs, placed = _climbs(evaluate, about, starts), about.placed
    peaks, seen, refused = (
        list(peaks),
        np.zeros(len(starts), bool),
        np.zeros((0, starts.shape[1])),
    )
    for step in range(MORE_STEPS):
        if not climbs.active.any() or len(peaks) >= 2 * MAX_PEAKS:
            break
        climbs.step()
        for i in np.flatnonzero(climbs.ended & ~seen & (climbs.heights > floor)):
            z = climbs.points[i : i + 1]
            new = all(each.distances(placed(z)) > 2 for each in peaks)
            if (
                new
                and len(refused) < MAX_RAYS
                and np.all(np.linalg.norm(refused - z, axis=1) > 0.5)
            ):
                if peak := _laplace(
                    evaluate, placed(z)[0], about.root, climbs.heights[i]
                ):
                    peaks.append(peak)
                else:
                    refused = np.vstack([refused, z])
        seen = climbs.ended
        for each in peaks if step % 3 == 2 else ():
            climbs.active &= each.distances(placed(climbs.points)) > 2
        if step >= STEPS:
            climbs.active &= climbs.heights > floor
    return peaks


def _climbs(evaluate: ValueAndGradient, about: Peak, starts: np.ndarray) -> Climbs:
    def whitened(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_p, gradients = evaluate(about.placed(z))
        return log_p, gradients @ about.root

    return Climbs(whitened, np.linalg.solve(about.root, (starts - about.centre).T).T)


def _curvature(
    evaluate: ValueAndGradient, centre: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The higher log density at either end of each column of `steps`, and the
    eigenvalues and eigenvectors of −H in their units. Those are 0 if it overflows."""
    heights, gradients = evaluate(centre + np.vstack([steps.T, -steps.T]))
    bend = -np.subtract(*np.split(gradients @ steps, 2))
    bend = (bend + bend.T) / 4 if np.isfinite(bend).all() else np.zeros_like(bend)
    values, vectors = np.linalg.eigh(bend)
    return np.fmax(*np.split(heights, 2)), values, vectors


def _laplace(
    evaluate: ValueAndGradient, centre: np.ndarray, guess: np.ndarray, height: float
) -> Peak | None:
    """From differences of gradients: first close by, and then an sd away, where a
    corner looks like any other peak. None at a saddle or on a ridge."""
    root, found = NEAR * guess, None
    for turn in range(3):
        heights, values, vectors = _curvature(evaluate, centre, root)
        if turn and np.any(heights < height - FLAT):
            return None
        if values[0] <= 0:
            break
        found = Peak(centre, root := root @ vectors / np.sqrt(values), height)
        if turn and np.abs(np.log(values)).max() < 0.5:
            break
    return found


def _separate(evaluate: ValueAndGradient, peaks: list[Peak]) -> list[Peak]:
    """Those that a valley parts from every heavier one."""
    kept: list[Peak] = []
    for peak in peaks:
        if all(is_parted(evaluate, peak.centre, each.centre) for each in kept):
            kept.append(peak)
    return kept


def is_parted(
    evaluate: ValueAndGradient, first: np.ndarray, second: np.ndarray
) -> bool:
    """Whether the line between two points dips well below both."""
    heights = evaluate(np.linspace(first, second, 32))[0]
    return not heights.min() > heights[[0, -1]].min() - VALLEY
