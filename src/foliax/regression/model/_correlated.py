"""A likelihood whose residuals are correlated within subjects.

With zᵢ = (yᵢ − ηᵢ) / σᵢ, a subject's z is N(0, R), or multivariate t with the scale
matrix R. So each row alone has the distribution that it would have without the term.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from foliax._arrays import Array, gather, segment_sum, xp
from foliax.errors import InputError
from foliax.regression._special import log_rising
from foliax.regression.blocks import pytree, static
from foliax.regression.blocks._windows import Windows
from foliax.regression.families import ObservationModel
from foliax.regression.terms import Design, ModelTerm
from foliax.regression.terms._correlations import Correlation, Values
from foliax.regression.terms._residuals import Residuals


def has_residuals(observation: ObservationModel) -> bool:
    """Whether the response, or its logarithm, is the predictor plus a residual that is
    seen, and that is normal or t with a scale to learn."""
    family = observation.family
    additive = family.residual and (family.normal or family.student_t)
    return additive and not (family.known_errors or observation.limited)


@pytree
class Correlated:
    term: int = static()
    kind: type[Correlation] = static()
    windows: Windows
    index: np.ndarray
    """(width, rows): each row, and then its past."""
    subject: np.ndarray
    sizes: np.ndarray
    """(subjects, 1)"""

    def weights(self, values: Values) -> Array:
        return self.windows.weights(self.kind.between(values, self.windows))

    def innovations(self, weights: Array, z: Array) -> Array:
        return self.windows.combine(weights, z, self.index)

    def log_likelihood(
        self, values: Values, residuals: Array, auxiliary: Any, weight: Array
    ) -> Array:
        """But for a constant. `auxiliary` is log σ, and for the t family log ν."""
        log_sigma, weights = auxiliary[0], self.weights(values)
        squares = self.innovations(weights, residuals * xp.exp(-log_sigma)) ** 2
        volume = gather(xp.log(weights[0]), self.windows.pattern) - log_sigma
        if len(auxiliary) == 1:
            return weight @ (volume - squares / 2)
        log_nu, n = auxiliary[1], self.sizes
        nu, squares = xp.exp(log_nu), segment_sum(squares, self.subject, len(n))
        own = log_rising(nu / 2, n / 2) - (nu + n) / 2 * xp.log1p(squares / nu)
        return weight @ (volume + gather(own / n, self.subject) - log_nu / 2)


def correlate(
    design: Design, observation: ObservationModel, terms: Sequence[ModelTerm]
) -> Correlated | None:
    """For the rows that have weight, if a term asks for it."""
    numbers = [k for k, term in enumerate(terms) if isinstance(term.prior, Correlation)]
    if not numbers:
        return None
    (term,) = (each for each in design.effects if isinstance(each, Residuals))
    used = np.flatnonzero(design.weights)
    own, weights = term.occasions.take(used), design.weights[used]
    _, first, subject, sizes = np.unique(own.subject, True, True, True)
    if (weights != weights[first][subject]).any():
        raise InputError(
            f"With {term.name} a weight multiplies a whole subject's log-likelihood, "
            "so a subject's rows must have the same one, or 0."
        )
    y = design.response.values[used]
    if sizes.max() > 1 and (y == y[first][subject]).all():
        raise InputError(
            f"The response is constant within each subject, so {term.name} has no "
            "proper posterior. Keep one row of each."
        )
    if observation.family.student_t and (len(sizes) < 2 or "nu" in observation.varying):
        raise InputError(
            f"With {term.name} the t family draws one scale for all of a subject's "
            "rows. That needs several subjects, and a nu with no formula. For one "
            "series with outliers, use ar1()."
        )
    rows = np.arange(len(used))
    index = np.vstack([rows, own.before(own, term.memory)])
    return Correlated(
        term=numbers[0],
        kind=term.correlation,
        windows=Windows.of(own.times(index), stationary=term.correlation.stationary),
        index=np.where(index < 0, rows, index),
        subject=subject,
        sizes=sizes[:, None].astype(float),
    )
