"""Find variances that the data cannot tell apart, to explain a fit that fails.

Group terms give the predictors the covariance Σ θⱼ Vⱼ. The θⱼ are their variances and
covariances, and for two rows of one level Vⱼ holds the products of their columns. A
dispersion adds the identity. The θⱼ are identified only if the Vⱼ are linearly
independent, so that the matrix of their inner products is regular.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from foliax.errors import listed
from foliax.regression.model._regression import Likelihood, Regression
from foliax.regression.terms import prefix_of
from foliax.regression.terms._covariance import Covariance, pairs_of

DISPERSIONS = ("sigma", "alpha", "kappa", "phi", "lam", "b")
SINGULAR = 1e-9
"""An eigenvalue, for inner products of 1 on the diagonal, that is only rounding."""


class _Varying(NamedTuple):
    factor: str
    levels: np.ndarray
    columns: np.ndarray
    pairs: np.ndarray
    """(2, parameters): the two columns of each variance and covariance."""
    names: list[str]


def unidentified(regression: Regression) -> str | None:
    """The cause and the cure, for terms of the mean that have the same levels."""
    if regression.across.shared:  # One process's rows prove nothing.
        return None
    causes = (_cause(regression, data) for data in regression.likelihoods)
    return next(filter(None, causes), None)


def _cause(regression: Regression, data: Likelihood) -> str | None:
    alike = list[list[_Varying]]()
    for each in data.mean.indexed:
        term = regression.terms[each.key[0]]
        alone = sum(other.key == each.key for other in data.mean.indexed) == 1
        if alone and isinstance(term.prior, Covariance) and not term.effects[0].penalty:
            pairs = np.hstack(
                [np.diag_indices(len(term.prior.scale)), pairs_of(term.prior.runs)]
            )
            sds = term.parameters["sds"].variables
            names = np.array([v.name for v in sds for _ in range(v.size)])
            pairs = pairs[:, np.isin(pairs, np.r_[each.columns]).all(0)]
            own = _Varying(
                term.name,
                each.index,
                each.values,
                pairs - each.first,
                names[pairs[1]].tolist(),
            )
            same = (terms for terms in alike if _same(terms[0].levels, own.levels))
            if (terms := next(same, None)) is None:
                alike.append(terms := [])
            terms.append(own)
    fixed = () if data.observation.family.own else data.observation.fixed
    prefix = prefix_of(data.predictors[0])
    dispersion = [prefix + each.name for each in fixed if each.name in DISPERSIONS][:1]
    for terms in alike:
        if found := _dependent(terms, data.weight, dispersion):
            factors = " or ".join(dict.fromkeys(term.factor for term in terms))
            return (
                f"The cause is that {listed(found)} are not identified: they explain "
                "the same variation, and the data fix only their sum. Remove a term by "
                f"{factors}, let fewer columns vary, or give {found[0]} a narrow prior."
            )
    return None


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two factors divide the rows in the same way."""
    both = first.astype(np.int64) * (second.max() + 1) + second
    return len({len(np.unique(each)) for each in (first, second, both)}) == 1


def _dependent(
    terms: Sequence[_Varying], weight: np.ndarray, dispersion: list[str]
) -> list[str]:
    """With C = ZᵀWZ in each level, ⟨V_ab, V_cd⟩ = Σ (C_ac C_bd + C_ad C_bc) / 2. A
    row's weight counts as so many equal rows."""
    z = np.hstack([term.columns for term in terms]).T
    firsts = np.cumsum([0, *(term.columns.shape[1] for term in terms)])
    a, b = np.hstack([t.pairs + first for t, first in zip(terms, firsts, strict=False)])
    c = np.array([[np.bincount(terms[0].levels, weight * u * v) for v in z] for u in z])
    inner = np.tensordot(c, c, (2, 2))[a, :, b]
    inner = (inner[:, a, b] + inner[:, b, a]) / 2
    if dispersion:
        border = c.sum(2)[a, b]
        inner = np.block([[weight.sum(), border], [border[:, None], inner]])
    # A covariance that no level informs keeps its prior, which does no harm.
    sizes = np.sqrt(np.diag(inner))
    sizes[sizes == 0] = np.inf
    values, vectors = np.linalg.eigh(
        inner / np.outer(sizes, sizes) + np.diag(sizes == np.inf)
    )
    involved = np.abs(vectors[:, np.abs(values) < SINGULAR]).sum(1) > 1e-3
    names = dispersion + [name for term in terms for name in term.names]
    found = list(dict.fromkeys(np.compress(involved, names).tolist()))
    return found if len(found) > 1 else []
