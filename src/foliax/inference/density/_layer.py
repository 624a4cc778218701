"""Train one tall layer on positions and the log density's gradients there.

It minimises the Fisher divergence of the rest given the conditioning variables s, Σ (z
+ σ(s) g)² for z = (y − μ(s)) / σ(s) and the gradient g in y. Where the rest are
conditionally Gaussian that reaches zero on any sample, so a few hundred points fix the
layer far into tails that they never visited.
"""

import numpy as np

from foliax.inference.density._affine import settle
from foliax.samplers import TallFlow
from foliax.samplers._maps import features, linear_features

MAX_MIXED = 100
"""The mixing matrix has d² entries, so beyond this the rest keep the user's axes."""
ITERATIONS = 40  # a backstop: training ends once two steps gain under 2%
MIN_NOISE = 1e-3
"""Without it, bends that cancel on the points would part beyond them."""
MEAN_LOG_NORMAL = -0.635
"""E log |z|."""


def fit_layer(
    positions: np.ndarray,
    gradients: np.ndarray,
    conditioning: list[int],
    like: TallFlow | None = None,
) -> TallFlow:
    """Take Gauss-Newton steps on the mean, the scale and the mixing in turn.

    Its features bend where the points lie, or else where those of `like` do.
    """
    count, dimension = len(conditioning), positions.shape[1]
    first = np.r_[conditioning, np.delete(np.arange(dimension), conditioning)]
    centre, scale = positions.mean(0), positions.std(0) + 1e-300
    if like is not None:
        centre, scale = like.centre, like.scale
    s, y = np.hsplit(((positions - centre) / scale)[:, first], [count])
    f = (gradients * scale)[:, first[count:]]
    terms = features(s)
    slow, linear = terms[:, : linear_features(count)], terms[:, : 1 + count]
    fit_mean, fit_sd = _Regression(terms, count), _Regression(slow, count)

    mixing = None
    if dimension <= MAX_MIXED:
        rest = y - linear @ np.linalg.lstsq(linear, y)[0]
        # With each point's own scale taken out, a funnel's ends do not drown the rest.
        size = np.sqrt((np.sum(rest**2, 1) + 1e-9) / (np.sum(f**2, 1) + 1e-9))[:, None]
        mixing = settle(rest / size**0.5, f * size**0.5).root.T
        y, f = np.linalg.solve(mixing.T, y.T).T, f @ mixing.T

    guess = MEAN_LOG_NORMAL - np.log(np.abs(f) + 1e-9)
    log_sd = fit_sd(np.ones_like(y), guess, np.full(y.shape[1], 3.0))
    mean = np.zeros((terms.shape[1], y.shape[1]))
    sd, noise, losses = _exp(slow @ log_sd), np.ones(y.shape[1]), [np.inf] * 2
    for _ in range(ITERATIONS):
        mean = fit_mean(sd**-2, y + sd**2 * f, noise)
        u = y - terms @ mean
        for _ in range(2):
            z2, g2 = (u / sd) ** 2, (sd * f) ** 2 + 1e-12
            wanted = np.log(sd) + (z2 - g2) / (z2 + g2) / 2
            log_sd = fit_sd(2 * (z2 + g2), wanted, noise)
            sd = _exp(slow @ log_sd)
        noise = np.mean((u / sd + sd * f) ** 2, axis=0)
        losses.append(noise.sum())
        if abs(losses[-3] - losses[-1]) < 0.02 * losses[-1] + 1e-15:
            break
        if mixing is not None and len(mixing) > 1:
            turn = _turn(u, f, sd)
            back = np.linalg.inv(turn)
            y, mean, f, mixing = y @ turn, mean @ turn, f @ back.T, back @ mixing
    return TallFlow(None, mean, log_sd, mixing, np.argsort(first), centre, scale)


def _exp(logarithm: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(logarithm, -50, 50))


class _Regression:
    """Weighted least squares on one set of features, with weights for each target.

    Bends have a normal prior, and so vanish unless the points call for them.
    """

    def __init__(self, terms: np.ndarray, latent_dim: int) -> None:
        self._terms, size = terms, terms.shape[1]
        rows, columns = np.triu_indices(size)
        self._pairs, self._places = (
            terms[:, rows] * terms[:, columns],
            np.empty((size, size), int),
        )
        self._places[rows, columns] = self._places[columns, rows] = np.arange(len(rows))
        self._prior = np.diag(np.where(np.arange(size) > latent_dim, 10.0, 1e-6))

    def __call__(
        self, weights: np.ndarray, targets: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        gram = (weights.T @ self._pairs)[:, self._places]
        gram += gram * np.eye(len(self._prior)) * 1e-13
        gram += (noise[:, None, None] + MIN_NOISE) * self._prior
        right = (weights * targets).T @ self._terms
        return np.linalg.solve(gram, right[..., None])[..., 0].T


def _turn(u: np.ndarray, f: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """A matrix near the identity that better separates the residuals u.

    Its entries (j, k) and (k, j) nearly decouple from all others, as in the
    quasi-Newton methods of independent component analysis.
    """
    miss = u / sd + sd * f
    slope = u.T @ (miss / sd) - (miss * sd).T @ f
    bend = 1.02 * ((u**2).T @ sd**-2 + (sd**2).T @ f**2)
    work = -np.sum(u * f, axis=0)
    most = np.sqrt(bend * bend.T) / 1.02
    cross = np.clip(work + work[:, None], -most, most)
    step = (cross * slope.T - bend.T * slope) / (bend * bend.T - cross**2)
    np.fill_diagonal(step, 0)
    step /= max(1, 2 * np.linalg.norm(step, 2))
    for share in 0.5 ** np.arange(6):
        turn = np.eye(len(step)) + share * step
        after = u @ turn / sd + sd * np.linalg.solve(turn, f.T).T
        if np.sum(after**2) < np.sum(miss**2):
            return turn
    return np.eye(len(step))
