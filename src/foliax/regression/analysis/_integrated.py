"""Each row's likelihood with its true values in `me()` integrated out.

A row's own true value follows its response so closely that importance sampling could
not undo that. Given the measurement it is normal. One is integrated adaptively, and two
or three by Gauss-Hermite's rule.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from foliax.regression.analysis._draws import Draws, in_chunks
from foliax.regression.analysis._linear import LinearPredictors
from foliax.regression.analysis._quadrature import log_integral
from foliax.regression.data._limits import check_numbers
from foliax.regression.design import Design
from foliax.regression.design._latent import with_departures
from foliax.regression.terms._latent import Departures

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

NODES = {2: 12, 3: 6}
"""In each of two or three variables."""
MISSED = 20
"""A draw's own likelihood is at most about the integral divided by the peak's width. If
its logarithm is so much higher, the nodes have missed the peak."""


def integrated(
    fit: "Fit", design: Design, draws: Draws
) -> Callable[[np.ndarray], np.ndarray]:
    """From rows to their log-likelihoods, (row, draw). They are at the rows' own draws
    if the variables are too many, if residuals tie the rows together, or in a row whose
    integral fails."""
    count, every = len(design.measured), np.arange(len(design.rows))
    if count > max(NODES) or any(t.section == "residuals" for t in design.effects):
        return fit._scores(design, draws).log_likelihood
    what = f"{draws.count:,} draws of {len(every):,} rows' true values"
    check_numbers((4 + count) * len(every) * draws.count, what)

    def scores(draws: Draws, node: Any = None) -> np.ndarray:
        own = design if node is None else _at_node(design, draws, node)
        found = fit._scores(own, draws)
        return np.vstack(list(in_chunks(found.log_likelihood, every, found.width)))

    def adaptive(chain: int) -> np.ndarray:
        """Chain by chain, since the rule holds many arrays."""
        own = Draws(fit.trace.isel(draws.selection | {"chain": [chain]}), None)
        start = np.zeros((len(every), own.count))
        return log_integral(lambda t: scores(own, [t]), start)

    if count == 1:
        total = np.hstack([adaptive(chain) for chain in range(draws.shape[0])])
    else:
        nodes, weights = hermegauss(NODES[count])
        total, logs = np.array(-np.inf), np.log(weights / weights.sum())
        for at in map(list, product(range(len(nodes)), repeat=count)):
            total = np.logaddexp(total, scores(draws, nodes[at]) + logs[at].sum())
    plain = scores(draws)
    failed = ~(total > plain - MISSED).all(1)
    total[failed] = plain[failed]
    return total.__getitem__


def _at_node(design: Design, draws: Draws, node: Any) -> Design:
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
