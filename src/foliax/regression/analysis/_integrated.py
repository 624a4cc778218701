"""Each row's likelihood with its true values in `me()` integrated out.

A row's own true value follows its response so closely that importance sampling could
not undo that. Given the measurement it is normal, so Gauss-Hermite's rule serves.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from foliax.regression.analysis._draws import Draws, in_chunks
from foliax.regression.analysis._linear import LinearPredictors
from foliax.regression.data._limits import check_numbers
from foliax.regression.design import Design
from foliax.regression.design._latent import with_departures
from foliax.regression.terms._latent import Departures

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

NODES = 32, 12, 6
"""In each of one, two or three variables. The first resolves a response that tells the
true value three times as well as its measurement does."""


def integrated(
    fit: "Fit", design: Design, draws: Draws
) -> Callable[[np.ndarray], np.ndarray]:
    """From rows to their log-likelihoods, (row, draw). They are at the rows' own draws
    if the variables are too many, or if residuals tie the rows together."""
    count, every = len(design.measured), np.arange(len(design.rows))
    if count > len(NODES) or any(t.section == "residuals" for t in design.effects):
        return fit._scores(design, draws).log_likelihood
    what = f"{draws.count:,} draws of {len(every):,} rows' true values"
    check_numbers((4 + count) * len(every) * draws.count, what)
    nodes, weights = hermegauss(NODES[count - 1])
    total = np.full((len(every), draws.count), -np.inf)
    for at in map(list, product(range(len(nodes)), repeat=count)):
        found = fit._scores(_at_node(design, draws, nodes[at]), draws)
        rows = np.vstack(list(in_chunks(found.log_likelihood, every, found.width)))
        total = np.logaddexp(total, rows + np.log(weights[at] / weights.sum()).sum())
    return total.__getitem__


def _at_node(design: Design, draws: Draws, node: np.ndarray) -> Design:
    """With each true value so many sds from its mean, given its measurement m with the
    error e. Under its model's N(μ, σ²), m has the share s = σ² / (σ² + e²) of that
    mean, and the variance is s e²."""
    values, every = dict[str, np.ndarray](), np.arange(len(design.rows))

    def placed(term: Departures) -> Departures:
        own = values[term.name]
        return replace(term.within(every), impute=lambda draws: own)

    for (name, model), z in zip(design.measured.items(), node, strict=True):
        own, response = draws.within(name), model.response
        assert response.noise is not None
        mean = LinearPredictors(with_departures(model, placed), own, 0, None)(every)[
            "mu"
        ]
        errors, variance = response.noise[:, None], own.last("sigma") ** 2
        share = variance / (variance + errors**2)
        mean = mean + share * (response.values[:, None] - mean)
        values[name] = mean + z * errors * np.sqrt(share)
    return with_departures(design, placed)
