"""The model at a design's rows, over a choice of draws, one chunk at a time."""

from collections.abc import Callable, Collection, Mapping
from functools import cached_property, partial
from typing import cast

import numpy as np

from foliax.errors import Advice, InputError, unknown
from foliax.regression.analysis._draws import Draws, choose_seed, chunk_length, stream
from foliax.regression.analysis._imputed import with_errors
from foliax.regression.analysis._linear import LinearPredictors, TermDraws
from foliax.regression.analysis._pooling import PooledDistribution
from foliax.regression.analysis._recipe import Recipe
from foliax.regression.analysis._residuals import Conditioned, correlated_term
from foliax.regression.design import Design
from foliax.regression.families import Distribution

type Moved = Mapping[str, np.ndarray] | None

KINDS = ("link", "mean", "response")


class Predictions:
    """Call it with rows' positions for (row, draw), or (row, class, draw).

    `groups` says whether group effects count, or for which grouping columns they do.
    Correlated residuals are conditioned on the responses of `past`, and by default in
    the log-likelihood on the design's own. New ones are drawn `jointly`, or each alone.

    Attributes:
        classes: The labels along the class axis, or None if there is none.
        dtype: Of an array of results. ArviZ tells counts from measurements by it.
        width: How many numbers it takes to compute a row.
    """

    def __init__(
        self,
        recipe: Recipe,
        design: Design,
        draws: Draws,
        seed: int | None = None,
        kind: str = "mean",
        parameter: str | None = None,
        groups: Collection[str] | bool = True,
        *,
        past: Design | None = None,
        jointly: bool = True,
    ) -> None:
        observation, labels = recipe.observation, recipe.labels or ()
        self.design, self.draws, self._observation = design, draws, observation
        self._seed, self._kind = choose_seed(seed), kind
        self._parameter = "mu" if parameter is None else parameter
        self._check()

        labelled, copies = recipe.labelled, observation.family.copies
        reduced = labels[1:] if copies else None
        self.classes = None
        if labelled and self._parameter == "mu":
            drawn = labels if observation.family.takes_parts else None
            self.classes = {"link": reduced, "mean": labels, "response": drawn}[kind]
        self.width = draws.count * (len(labels) if labelled else 1)

        counts = kind == "response" and observation.family.discrete
        self.dtype = np.int64 if counts else np.float64

        self._tables = [
            Predictions(
                fit._recipe,
                own,
                draws.of_part(fit.trace, i, len(design.imputed)),
                self._seed + i,
                kind,
                parameter,
                groups,
                past=past and past.imputed[i][0],
                jointly=jointly,
            )
            for i, (own, fit) in enumerate(design.imputed[: draws.shape[0]])
        ]
        if self._tables:  # Each has its own bases, and perhaps its own baseline hazard.
            return
        self._constants = {name: draws.last(name) for name in observation.constants}
        counted = None if groups is True else groups or ()
        self._linear = LinearPredictors(design, draws, self._seed, copies, counted)
        self._past, self._predicted, self._given = past, None, None
        if term := correlated_term(design, counted):
            own = TermDraws(draws, None, self._seed)
            self._given = partial(Conditioned, term, observation, own, self._linear)
            if jointly and kind == "response":
                self._predicted = self._given(past).drawn()
            elif past is not None:
                self._predicted = self._given(past).given_all

    @cached_property
    def _scored(self) -> Callable[[np.ndarray], Distribution] | None:
        return self._given and self._given(self._past or self.design).given_others

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one row's result."""
        classes = () if self.classes is None else (len(self.classes),)
        return *classes, self.draws.count

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        if self._tables:
            return self.draws.pooled([each(rows) for each in self._tables])
        if self._kind == "link" or self._parameter not in self._observation.predictors:
            values = self._linear(rows)[self._parameter]
        elif self._parameter != "mu":
            values = self.distribution(rows).parameter(self._parameter)
        elif self._kind == "mean":
            values = (self._predicted or self.distribution)(rows).mean()
        else:
            random = stream(self._seed, *self.draws.scope, "response", int(rows[0]))
            response = self.design.response.take(rows)
            values = (self._predicted or self.distribution)(rows).draw(random, response)
        return values if self.classes is None else values.swapaxes(0, 1)

    def log_likelihood(self, rows: np.ndarray, moved: Moved = None) -> np.ndarray:
        """(row, draw), times the rows' weights. In a single fit whose residuals are
        independent, some predictors may be `moved` by so much."""
        if self._tables:
            return self.draws.pooled([e.log_likelihood(rows) for e in self._tables])
        # The last chunk is filled up, so that one compiled program serves them all.
        length = min(chunk_length(self.width), len(self.design.rows))
        padded = np.resize(rows, length)
        response = self.design.response.take(padded)
        if moved and len(rows) < length:
            moved = {k: np.resize(v, (length, v.shape[1])) for k, v in moved.items()}
        distribution = (self._scored or partial(self.distribution, moved=moved))(padded)
        values = distribution.log_likelihood(response)[: len(rows)]
        weights = self.design.weights[rows, None]
        if response.noise is not None:
            weights = weights * (response.noise[: len(rows), None] < np.inf)
        if (weights == 1).all():
            return values
        return np.multiply(values, weights, np.zeros(values.shape), where=weights > 0)

    def distribution(self, rows: np.ndarray, moved: Moved = None) -> Distribution:
        if self._tables:
            parts = [each.distribution(rows) for each in self._tables]
            return cast(Distribution, PooledDistribution(parts, self.draws))
        linear, response = self._linear(rows, moved), self.design.response.take(rows)
        observation, noise = self._observation, response.noise
        if noise is not None and self._parameter == "mu":
            observation = with_errors(observation, linear, noise, self.draws)
        return Distribution(observation, linear, self._constants, response)

    def _check(self) -> None:
        if self._kind == "response_params":
            raise InputError('Bambi\'s kind="response_params" is kind="mean" here.')
        if self._kind not in KINDS:
            raise unknown("kind of prediction", self._kind, KINDS)
        if self._parameter in self._observation.constants:
            raise InputError(
                f"{self._parameter!r} has no formula, so it is the same in every row. "
                "Its draws are in fit.trace."
            )
        if self._parameter not in (known := ["mu", *self.design.others]):
            raise unknown("parameter", self._parameter, known)
        if self._kind == "response" and self._parameter != "mu":
            raise InputError(
                f"The parameter {self._parameter!r} takes ",
                Advice.PREDICT_LINK,
                " or ",
                Advice.PREDICT_MEAN,
                ".",
            )
