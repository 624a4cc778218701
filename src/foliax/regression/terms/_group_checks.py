"""A group term's sds and correlations as their priors see them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from foliax.regression.terms._covariance import correlation_matrices, pairs_of
from foliax.regression.terms._term import Check, Draws, Parameter


def group_checks(
    draws: Draws,
    held: Collection[str],
    *,
    names: Sequence[str],
    factor: str,
    columns: Sequence[tuple[str, ...]],
    parameters: Mapping[str, Parameter],
    runs: tuple[int, ...],
    origin: np.ndarray,
    moves: Sequence[tuple[str, float]] | None,
) -> Iterator[Check]:
    """With far slopes centred, the covariance is CΣCᵀ for C = I + `origin`.

    The `names` are of each covariance's sds and then of any correlations. Without
    `moves`, the effects are not plain enough to have scores.
    """
    width, (first, second) = len(columns), pairs_of(runs)
    sds = np.vstack([draws.values(each.name) for each in parameters["sds"].variables])
    sds = sds.reshape(width, -1, draws.width)
    pairs = sds[:0]
    if len(first):
        pairs = draws.values(parameters["cor"].variables[0].name)
        pairs = pairs.reshape(-1, *sds.shape[1:])
    if origin.any():
        turn = (np.eye(width) + origin) * np.moveaxis(sds, 0, 2)[:, :, None]
        whole = turn @ correlation_matrices(runs, pairs) @ turn.mT
        sds = np.sqrt(np.einsum("cdii->icd", whole).clip(1e-300))
        pairs = np.moveaxis(whole[..., first, second], 2, 0) / sds[first] / sds[second]

    def levels(j: int, predictor: Any) -> sparse.csr_array:
        same = (each for each in predictor.effects if each.name == factor)
        term, values = next(
            (t, c.values) for t in same for c in t.columns if c[:3] == columns[j]
        )
        values = values - origin[:, j].sum()
        shape = len(values), len(term.levels)
        return sparse.csr_array((values, (np.arange(shape[0]), term.index)), shape)

    each = iter(names)
    for i in range(sds.shape[1]):
        for j, values in enumerate(sds[:, i, None]):
            own = moves[j] if moves else None
            yield Check(next(each), values, "log", own, partial(levels, j), is_sd=True)
        if len(first):
            yield Check(next(each), pairs[:, i], runs=runs)
