"""A starting point for a table: a map for each column, then a Gaussian.

It is all NumPy, so it costs no compiling, and on small tables it is most of the fit.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from paramax import non_trainable
from scipy.special import ndtr, ndtri

from foliax.flows._quantiles import Quantiles, knot_table, to_scores
from foliax.flows._square import Dense, Standardise

STRAIGHT = 1e3  # a width, in standard deviations, at which asinh is linear on the data
OUTER = np.array([0.5, 1, 1.5, 9])  # the most that outer knots add to an end's score
UNEXPLAINED = 0.001, 0.05  # shares of variance: a sum of other columns, and nearly one
HANDICAP = 0.1  # nats a column that residuals must gain, as they blur ties and edges
MAX_REGRESSED = 256  # columns; the search for those costs the cube of their number


class Gaussian(NamedTuple):
    marginals: list  # the layers that lead to it
    directions: np.ndarray  # principal, in columns
    variances: np.ndarray  # along those, falling
    rows: np.ndarray  # after the layers
    log_det: np.ndarray  # of the layers, for each row
    optimism: float  # Akaike's, of a mean log density on the fitted rows

    @property
    def loadings(self) -> np.ndarray:
        return self.directions * self.variances**0.5

    @property
    def white(self) -> np.ndarray:
        """The rows' principal components, scaled to variance 1."""
        return self.rows @ (self.directions / self.variances**0.5)

    @property
    def latent_dim(self) -> int:
        """Components for 95% of the variance. Past 8, only those above the mean."""
        variances = self.variances
        enough = np.searchsorted(variances.cumsum(), 0.95 * variances.sum()) + 1
        return int(min(enough, max(8, (variances > variances.mean()).sum())))

    def score(self, weights: np.ndarray) -> float:
        losses = (self.white**2 + np.log(self.variances)).sum(1) / 2 - self.log_det
        return float(-np.average(losses, weights=weights) - self.optimism)


def gaussians(x: np.ndarray, weights: np.ndarray, split: int) -> Iterator[Gaussian]:
    """With the columns left straight, bent, or sent to normal scores.

    Bending removes skew but curves any plane that the data lies near. So columns that
    others nearly determine may first be replaced by their residuals. The rows before
    `split` are fitted, and the rest are held out.
    """
    head, fitted = slice(split), (x[:split], weights[:split])

    def standardise(centre: np.ndarray, width: np.ndarray) -> tuple:
        layer = _moments(*fitted, centre, width)
        angle = np.arcsinh((x - centre) / width)
        log_slope = -np.log(width * layer[3] * np.cosh(angle))
        return [Standardise(*layer)], (angle - layer[2]) / layer[3], log_slope

    def candidate(layers: list, z: np.ndarray, log_slope: Any, used: float) -> Gaussian:
        """`used` counts the parameters for each column."""
        directions, variances = principal_components(z, weights, split)
        optimism = used * x.shape[1] / split
        return Gaussian(layers, directions, variances, z, log_slope.sum(1), optimism)

    layers, z, log_slope = standardise(x[head].mean(0), STRAIGHT * x[head].std(0))
    yield candidate(layers, z, log_slope, 0)
    yield candidate(*standardise(*_bend(*fitted)), used=2)
    for matrix, sd in _residuals(z[head], weights[head]) if split >= 100 else []:
        knots, scores, mapped, more = _normal_scores(z @ matrix / sd, weights, split)
        maps, used = [*layers], len(knots) - 2 * len(OUTER)
        if min(sd) < 1:
            maps.append(non_trainable(Dense(len(sd), matrix=matrix / sd)))
            used += HANDICAP * split
        # Residuals get their small sds back, to stay out of the principal components.
        maps.append(Quantiles(knots, scores * sd))
        yield candidate(maps, mapped * sd, log_slope + more, used)


def robust_standardise(x: np.ndarray, limit: float) -> Standardise:
    """Close to linear over the bulk of each column, and within ±`limit` on all rows."""
    centre = np.median(x, 0)
    _, width, mean, sd = _moments(x, None, centre, 10 * typical(x - centre))
    furthest = abs(np.arcsinh((x - centre) / width) - mean).max(0)
    return Standardise(centre, width, mean, np.maximum(sd, furthest / limit))


def typical(x: np.ndarray) -> np.ndarray:
    """The median size of each column's entries that are not zero."""
    return np.array([np.median(abs(c[c != 0])) if c.any() else 1.0 for c in x.T])


def _moments(x: np.ndarray, weights: Any, centre: Any, width: Any) -> tuple:
    """`Standardise`'s arguments: those, and the moments of the asinh."""
    angle = np.arcsinh((x - centre) / width)
    mean = np.average(angle, 0, weights)
    sd = np.average((angle - mean) ** 2, 0, weights) ** 0.5
    return centre, width, mean, np.where(np.ptp(angle, axis=0) > 0, sd, 1)


def _bend(x: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre c and width w, from a grid, that bring each asinh((x − c) / w) nearest
    to normal."""
    x, weights = x[:1000], weights[:1000] / weights[:1000].sum()
    spread = typical(x - np.median(x, 0))
    centres = [*np.quantile(x, [0, 0.05, 0.25, 0.5, 0.75, 0.95, 1], 0)]
    centres += [centres[0] - spread, centres[-1] + spread]
    grid = np.array([(c, w * spread) for c in centres for w in (0.1, 0.3, 1, 3, 10)])

    def score(centre: np.ndarray, width: np.ndarray) -> np.ndarray:
        offset = x - centre
        angle = np.arcsinh(offset / width)
        variance = weights @ (angle - weights @ angle) ** 2
        return -np.log(variance + 1e-300) - weights @ np.log(width**2 + offset**2)

    best = np.argmax([score(*point) for point in grid], 0)
    centre, width = grid[best, :, np.arange(len(best))].T
    return centre, width


def _residuals(z: np.ndarray, weights: np.ndarray) -> Iterator[tuple]:
    """Matrices of determinant 1 that replace columns by their residuals, with the sds.

    The first replaces none. Then the column that the rest predict best goes next, as
    long as it leaves less of its variance than each of `UNEXPLAINED` in turn.
    """
    size = z.shape[1]
    matrix, sd = np.eye(size), np.ones(size)
    yield matrix.copy(), sd.copy()
    if len(z) < 5 * size or size > MAX_REGRESSED:
        return
    covariance = z.T * weights / weights.sum() @ z
    precision = np.linalg.inv(covariance + 1e-12 * matrix)
    for limit in UNEXPLAINED:
        before = sd.copy()
        while precision.diagonal().max() * limit > 1:
            j = precision.diagonal().argmax()
            matrix[:, j] = precision[j] / precision[j, j]
            sd[j] = precision[j, j] ** -0.5
            precision = precision - np.outer(matrix[:, j], precision[j])
            precision[j] = precision[:, j] = 0
        if (sd != before).any():
            yield matrix.copy(), sd.copy()


def _normal_scores(z: np.ndarray, weights: np.ndarray, split: int) -> tuple:
    """Knots and their scores, then all the rows' scores and log slopes.

    Rice's rule for a histogram gives 2∛n knots. They are doubled, at most twice, while
    Akaike's criterion gains, as it does for a column with spikes or narrow clusters.
    """
    best, found = -np.inf, ()
    for factor in (2, 4, 8):
        count = round(factor * split ** (1 / 3))
        knots, scores = _knots(z[:split], weights[:split], count)
        mapped, log_slope = to_scores(np, knot_table(knots, scores), z)
        fit = np.average(log_slope - mapped**2 / 2, 0, weights).mean() - count / split
        if fit < best:
            break
        best, found = fit, (knots, scores, mapped, log_slope)
    return found


def _knots(z: np.ndarray, weights: np.ndarray, count: int) -> tuple:
    """Quantiles at evenly spaced normal scores, kept apart where the data has ties.

    The slope at a sharp edge would give a row just beyond it a score of 7 or more. So
    three knots follow at growing distances, up to an sd or more from the edge. A fourth
    keeps the map about straight from there, as its exponential tail makes wild draws.
    """
    scores = ndtri(2 / len(z)) * np.linspace(1, -1, count)
    knots = np.quantile(z, ndtr(scores), 0, weights=weights, method="inverted_cdf")
    gaps = np.maximum(np.diff(knots, axis=0), 1e-4)
    knots = np.cumsum([knots[0], *gaps], 0)
    scores = np.broadcast_to(scores[:, None], knots.shape)

    def beyond(gap: np.ndarray) -> np.ndarray:
        near = np.geomspace(gap, np.maximum(4 * gap, 1), 3)
        distances = np.concatenate([near, 12 * near[-1:]])
        straight = distances * (scores[1] - scores[0]) / gap
        return np.stack([distances, np.minimum(straight, OUTER[:, None])])

    table = np.stack([knots, scores])
    low, high = table[:, :1] - beyond(gaps[0]), table[:, -1:] + beyond(gaps[-1])
    return tuple(np.concatenate([low[:, ::-1], table, high], 1))


def principal_components(z: np.ndarray, weights: np.ndarray, split: int) -> tuple:
    """Principal directions and variances. Held-out rows choose a ridge for them."""
    weighted = z[:split].T * weights[:split] / weights[:split].sum()
    variances, directions = np.linalg.eigh(weighted @ z[:split])
    variances, directions = np.maximum(variances[::-1], 0), directions[:, ::-1]
    if split == len(z):
        return directions, variances + (1e-13 if split > 2 * len(variances) else 0.01)
    held = np.average((z[split:] @ directions) ** 2, 0, weights[split:])
    ridged = variances + np.logspace(-13, 0, 40)[:, None]
    return directions, ridged[(held / ridged + np.log(ridged)).sum(1).argmin()]
