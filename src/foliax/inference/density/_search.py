"""Search a density for separate modes, by climbs from far beyond the pilot chains."""

from collections.abc import Sequence

import numpy as np

from foliax.inference.density._climb import Climbs
from foliax.inference.density._component_peaks import climb_components
from foliax.inference.density._components import Components
from foliax.inference.density._density import WIDTH
from foliax.inference.density._peak import NEAR, Peak, curvature, is_normal, laplace
from foliax.inference.density._starts import along_rays, astray, scattered
from foliax.inference.density._tall import ValueAndGradient
from foliax.samplers import Affine

STEPS, MORE_STEPS = 25, 150
"""Each climb gets the first. Only those that are then high enough get the rest."""
ROUNDS = 6  # a backstop: the search ends once a round finds nothing new
MAX_PEAKS = 40  # more than can be sampled, which is enough to say so
MAX_REFUSED = 8  # ends of climbs that are no peak: a ridge has any number
NEGLIGIBLE = 10
"""A mode with e¹⁰ times less mass than another is left out. That allows for an error of
twenty times in Laplace's estimate, for a mode that holds one draw in a thousand."""
VALLEY = 2.0
"""Chains cross a dip in log density of less than this by themselves."""
FIRST_STEP = 0.01
"""In sds. It measures the curvature, where a whole step would leave a narrow basin."""
SHELLS = 1.35 ** np.arange(24)
"""The widths that are tried for a mode about another: up to 1,000 times its own."""
MAX_GROWTH = 100  # of an sd in one round, since a plateau has no curvature to bound it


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
        climbs.run(STEPS)
        best = np.nanargmax(climbs.heights)
        starts = about.placed(climbs.points)
        root = NEAR * about.root
        values, vectors = curvature(evaluate, starts[best], root)[1:]
        root = root @ vectors / np.sqrt(np.abs(values).clip((NEAR / MAX_GROWTH) ** 2))
        rise, about = (
            climbs.heights[best] - about.height,
            Peak(starts[best], root, climbs.heights[best]),
        )
        if climbs.ended[best] and values[0] > 0 and is_normal(evaluate, about, random):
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
    components: Components | None = None,
) -> list[Peak]:
    """The separate peaks that have some mass, the heaviest first.

    `ends` are those of the pilot chains, the best first, and `affine` their
    coordinates. Each later round starts about the peaks that the one before found.
    """
    top = np.nanmax(evaluate(ends)[0])
    floor = top - 3 * NEGLIGIBLE - 2 * ends.shape[1]
    peaks: list[Peak] = []
    about, extra = [Peak(np.asarray(affine.centre), affine.root, top)], ends
    probing, parts = random.spawn(1)[0], []
    if components:
        tops, parts = climb_components(evaluate, components, about[0], ends, probing)
        extra = np.vstack([ends, tops])
    for _ in range(ROUNDS):
        known = len(peaks)
        for each in about:
            starts = (
                extra,
                scattered(each, random),
                along_rays(evaluate, each, arrays, random),
                astray(evaluate, each, _heavy(peaks) or [each], probing),
            )
            peaks = _climb(evaluate, each, np.vstack(starts), peaks, floor)
            extra = ends[:0]
        heavy = _heavy(peaks)
        about = [each for each in peaks[known:] if any(each is p for p in heavy)]
        alone = len(heavy) == 1 and heavy[0].reaches(ends[0])
        if alone or not about or len(heavy) >= MAX_PEAKS:
            break
    peaks = _separate(evaluate, _heavy(peaks + parts), probing)
    if len(peaks) == 1 and (wide := _surrounding(evaluate, peaks[0], probing)):
        return _heavy([*peaks, wide])
    return peaks


def _heavy(peaks: list[Peak]) -> list[Peak]:
    peaks = sorted(peaks, key=lambda peak: -peak.log_mass)
    return [each for each in peaks if each.log_mass > peaks[0].log_mass - NEGLIGIBLE]


def _climb(
    evaluate: ValueAndGradient,
    about: Peak,
    starts: np.ndarray,
    peaks: list[Peak],
    floor: float,
) -> list[Peak]:
    """Add the peaks that these starts lead to. A climb ends near a known one."""

    climbs, placed = _climbs(evaluate, about, starts, FIRST_STEP), about.placed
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
            new = not any(each.holds(placed(z), climbs.heights[i]) for each in peaks)
            if (
                new
                and len(refused) < MAX_REFUSED
                and np.all(np.linalg.norm(refused - z, axis=1) > 0.5)
            ):
                if peak := laplace(
                    evaluate, placed(z)[0], about.root, climbs.heights[i]
                ):
                    peaks.append(peak)
                else:
                    refused = np.vstack([refused, z])
        seen = climbs.ended
        for each in peaks if step % 3 == 2 else ():
            climbs.active &= ~each.holds(placed(climbs.points), climbs.heights)
        if step >= STEPS:
            climbs.active &= climbs.heights > floor
    return peaks


def _climbs(
    evaluate: ValueAndGradient,
    about: Peak,
    starts: np.ndarray,
    first_step: float = np.inf,
) -> Climbs:
    def whitened(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_p, gradients = evaluate(about.placed(z))
        return log_p, gradients @ about.root

    return Climbs(whitened, about.whitened(starts), first_step)


def _separate(
    evaluate: ValueAndGradient, peaks: list[Peak], random: np.random.Generator
) -> list[Peak]:
    """Those that a valley parts from every heavier one, or else their widths: chains
    keep to where a normal has its mass, and pass a much narrower one by."""

    def apart(first: Peak, second: Peak) -> bool:
        return is_parted(evaluate, first.centre, second.centre) or (
            first.overlap(second) < -VALLEY / 2
            and all(is_normal(evaluate, each, random) for each in (first, second))
        )

    kept: list[Peak] = []
    for peak in peaks:
        if all(apart(peak, each) for each in kept):
            kept.append(peak)
    return kept


def _surrounding(
    evaluate: ValueAndGradient, peak: Peak, random: np.random.Generator
) -> Peak | None:
    """A wider mode that has no peak, since this one stands on it: a spike's slab.

    The mass at a distance r is about π rᵈ a unit of log r. It must rise again beyond a
    valley, in most directions, which it does in no mere heavy tail. The peak's normal
    is then stretched to where that mass is most, and matched to the density there.
    """
    size = len(peak.centre)
    noise = random.standard_normal((WIDTH, size))
    noise *= size**0.5 / np.linalg.norm(noise, axis=1, keepdims=True)
    points = peak.placed((SHELLS[:, None, None] * noise).reshape(-1, size))
    heights = np.median(np.fmax(evaluate(points)[0], -np.inf).reshape(-1, WIDTH), 1)
    masses = heights + size * np.log(SHELLS)
    beyond = masses - np.minimum.accumulate(masses) > VALLEY / 2
    if not (beyond.any() and is_normal(evaluate, peak, random)):
        return None
    best = np.where(beyond, masses, -np.inf).argmax()
    return Peak(peak.centre, SHELLS[best] * peak.root, heights[best] + size / 2)


def is_parted(
    evaluate: ValueAndGradient, first: np.ndarray, second: np.ndarray
) -> bool:
    """Whether the line between two points dips well below both."""
    heights = evaluate(np.linspace(first, second, 32))[0]
    return not heights.min() > heights[[0, -1]].min() - VALLEY
