"""A row's likelihood with its own effect integrated out.

An effect that few rows inform follows each of them so closely that importance sampling
cannot undo that. So put the effects of row i's level on a line, b + t·d. Given all that
lies across the line, t has a normal prior, and

    p(yᵢ | the rest, y₋ᵢ) = ∫ p(t) Πⱼ p(yⱼ | t) dt / ∫ p(t) Πⱼ≠ᵢ p(yⱼ | t) dt,

over the rows j of that level. Its reciprocal is an importance ratio for leaving the row
out, as the likelihood's is, and varies far less (Vehtari et al. 2016).
"""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from scipy import sparse

from foliax.regression.analysis._draws import Draws, chunk_length
from foliax.regression.analysis._linear import TermDraws
from foliax.regression.analysis._predictions import Predictions
from foliax.regression.analysis._quadrature import log_integral
from foliax.regression.analysis._residuals import correlated_term
from foliax.regression.terms import Term
from foliax.regression.terms._term import Conditional

if TYPE_CHECKING:
    from foliax.regression._fit import Fit


class OwnEffects:
    """The rows' scores, with the effects of one term of each response integrated out.

    In each row the terms are ranked by how many rows share its level, from rank 0.

    Attributes:
        ranks: How many there are. It is 0 if nothing can be integrated.
    """

    def __init__(self, fit: "Fit", draws: int) -> None:
        views, design = fit._scored_parts(), cast(Any, fit._training)
        tied = getattr(fit._recipe, "rescor", False)
        self._responses = [_Response(each, draws) for each in views or [fit]]
        self._places = np.full((len(self._responses), len(design.weights)), -1)
        for places, each in zip(self._places, views or [fit], strict=True):
            name = each.trace["posterior"].attrs.get("response")
            at = design.parts[name].positions if views else slice(None)
            places[at] = np.arange(len(each._training.rows))
        self.ranks = 0 if tied else max(len(each.terms) for each in self._responses)

    def sizes(self, rows: np.ndarray, rank: int) -> np.ndarray:
        """How many rows each one's integrals read. It is 0 if it has none."""
        found = np.zeros(len(rows), int)
        for each, own in zip(self._responses, self._places[:, rows], strict=True):
            found[own >= 0] += each.chosen(own[own >= 0], rank)[1]
        return found

    def log_likelihood(self, rows: np.ndarray, rank: int) -> np.ndarray:
        """(row, draw). It is NaN in a row whose integrals did not converge."""
        found = np.zeros((len(rows), self._responses[0].scores.draws.count))
        for each, own in zip(self._responses, self._places[:, rows], strict=True):
            found[own >= 0] += each.log_likelihood(own[own >= 0], rank)
        return found


class _Response:
    def __init__(self, fit: "Fit", count: int) -> None:
        design, draws = fit._training, Draws(fit.trace, count)
        self.scores, self.terms = Predictions(fit._recipe, design, draws), []
        tied = correlated_term(design) or design.response.noise is not None
        if not (tied or fit._recipe.observation.family.copies):
            for term in design.all_terms:
                if prior := term.given_others(TermDraws(draws, None), fit.priors):
                    self.terms.append(_Lines(term, prior, self.scores))

    def chosen(self, rows: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's term of that rank and the size of its level, or −1 and 0. A level
        must fit into one chunk."""
        if rank >= len(self.terms):
            return np.full(len(rows), -1), np.zeros(len(rows), int)
        every = np.array([each.sizes[each.level[rows]] for each in self.terms])
        terms = np.argsort(every, 0, stable=True)[rank]
        sizes = every[terms, np.arange(len(rows))]
        small = sizes <= chunk_length(self.scores.width)
        return np.where(small & (sizes > 0), terms, -1), sizes * small

    def log_likelihood(self, rows: np.ndarray, rank: int) -> np.ndarray:
        found = np.empty((len(rows), self.scores.draws.count))
        terms, sizes = self.chosen(rows, rank)
        room = min(chunk_length(self.scores.width), len(self.scores.design.rows))
        for term in np.unique(terms):
            score = self.scores.log_likelihood if term < 0 else self.terms[term]
            own = np.flatnonzero(terms == term)
            for some in packed(own, sizes[own].clip(1), room):
                found[some] = score(rows[some])
        return found


class _Lines:
    """Call it with rows, for their scores with one term's effects integrated out."""

    def __init__(self, term: Term, prior: Conditional, scores: Predictions) -> None:
        self._prior, self._scores = prior, scores
        self._loadings = [
            (name, each) for name, own in term.loadings.items() for each in own.indexed
        ]
        indices = np.array([each.index for _, each in self._loadings])
        self.level, used = indices[0], np.flatnonzero(scores.design.weights)
        pairs = indices[:, used].ravel(), np.tile(used, len(indices))
        shape = indices.max() + 1, len(self.level)
        self._members = sparse.csr_array((np.ones(len(pairs[0])), pairs), shape)

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many rows each level has."""
        return np.diff(self._members.indptr)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """The line's direction is d = Σu, for the level's prior covariance Σ. Then t
        has the prior precision uᵀΣu, and each draw lies at uᵀ(b − mean) / uᵀΣu."""
        levels = self.level[rows]
        members = self._members[levels]
        others, firsts = members.indices, members.indptr[:-1]
        owner = np.repeat(np.arange(len(rows)), self.sizes[levels])
        own = others == rows[owner]
        deviation, covariance = self._prior(levels)
        covariance = np.broadcast_to(covariance, (len(rows), *covariance.shape[1:]))
        columns = self._columns(others, levels[owner], deviation.shape[1])
        name, z = next(iter(columns.items()))
        u = np.ones((len(rows), 1))
        if z.shape[1] > 1:
            curvatures = self._curvatures(others, name, z, deviation[owner]) * ~own
            squares = np.einsum("p,pi,pj->pij", curvatures, z, z)
            u = _steered(
                self._columns(rows, levels, z.shape[1])[name],
                np.add.reduceat(squares, firsts),
                covariance.mean(3),
            )
        direction = np.einsum("rijd,rj->rid", covariance, u)
        sd = np.sqrt(np.einsum("rid,ri->rd", direction, u))
        start = np.einsum("rid,ri->rd", deviation, u) / sd
        direction = (direction / sd[:, None])[owner]
        slopes = {k: np.einsum("pi,pid->pd", v, direction) for k, v in columns.items()}

        def integral(counted: np.ndarray) -> np.ndarray:
            if not counted.any():
                return np.zeros(start.shape)
            at, which = owner[counted], others[counted]
            own = {name: each[counted] for name, each in slopes.items()}
            sums = sparse.csr_array(
                (np.ones(len(at)), (at, np.arange(len(at)))), (len(rows), len(at))
            )

            def log_likelihood(t: np.ndarray) -> np.ndarray:
                shift = (t - start)[at]
                moved = {name: each * shift for name, each in own.items()}
                return sums @ self._scores.log_likelihood(which, moved)

            return log_integral(log_likelihood, start)

        return integral(np.ones_like(own)) - integral(~own)

    def _columns(self, rows: np.ndarray, levels: Any, width: int) -> dict[str, Any]:
        """By predictor, what each row multiplies the effects of a level by."""
        found = {name: np.zeros((len(rows), width)) for name, _ in self._loadings}
        for name, each in self._loadings:
            reads = each.index[rows] == levels
            found[name][:, each.columns] += each.values[rows] * reads[:, None]
        return found

    def _curvatures(
        self, rows: np.ndarray, name: str, z: np.ndarray, effects: np.ndarray
    ) -> np.ndarray:
        """Of the rows' log-likelihoods in a predictor, roughly."""
        h = np.einsum("pi,pid->pd", z, effects).std(1, keepdims=True)
        below, at, above = (
            self._scores.log_likelihood(rows, {name: h * i}).mean(1) for i in (-1, 0, 1)
        )
        found = (2 * at - below - above) / h[:, 0] ** 2
        return np.nan_to_num(found, posinf=0).clip(0)


def _steered(z: np.ndarray, curvature: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """u = (I + CΣ)⁻¹z. Any u is right. With this one, d is the covariance of the
    effects with the row's predictor, given the other rows, whose log-likelihood has the
    curvature C. So what lies across the line says almost nothing of the row."""
    system = np.eye(z.shape[1]) + curvature @ prior
    return np.linalg.solve(system, z[..., None])[..., 0]


def packed(items: np.ndarray, sizes: np.ndarray, room: int) -> Iterator[np.ndarray]:
    """Runs of items whose sizes add up to at most `room`, or single items."""
    first, ends = 0, np.cumsum(sizes)
    while first < len(items):
        full = ends[first] - sizes[first] + room
        last = max(first + 1, ends.searchsorted(full, "right"))
        yield items[first:last]
        first = last
