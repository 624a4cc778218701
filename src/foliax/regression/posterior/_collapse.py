"""Decide whether to integrate a Gaussian model's effects out, and prepare for it."""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from foliax.regression.blocks import Effects, Key
from foliax.regression.data._chunks import triangle
from foliax.regression.posterior._approximation import Approximation
from foliax.regression.posterior._bounds import restricted
from foliax.regression.posterior._collapsed import Collapsed, Component, NormalPrior
from foliax.regression.posterior._integrated import Autoregressive, Exchangeable

MAX_HYPERPARAMETERS = 8
"""In more dimensions a mixture of normals takes too many points to fit."""
MAX_WORK, MAX_WORK_IF_NEEDED = 1e5, 3e6
"""Of a density, of which some 10,000 fit that mixture: one second, or thirty."""
FEW_ROWS = 2
"""With so few rows an effect, or fewer, the effects can take sigma's place."""


def collapsed_work(start: Approximation) -> float | None:
    """The work of placing one chain, if integrating out is possible and worth it.

    It is for a field, whose wiggle can pass for noise, and wherever the data hardly
    tell sigma from an sd. Other models are quicker in the usual coordinates.
    """
    (data, *others), effects = start.expander.likelihoods, start.submodel.effects
    observation, last = data.observation, _last(start)
    has_field = any(effects[key].penalty for key in start.structure.index)
    if (
        others
        or (last is None and not has_field)
        or not (observation.family.normal and observation.plain)
        or observation.prior_only
        or not all(each.alike for each in effects.values())
        or any(each.penalty and each.penalty.rough for each in effects.values())
        or any(_is_sparse(each) for key, each in effects.items() if key != last)
        or start.prior.bounded.any()
        or restricted(start.submodel)
        or len(start.hyper) > MAX_HYPERPARAMETERS
    ):
        return None
    levels = 0 if last is None else effects[last].levels
    rows = start.across.total(len(data.weight))
    dense = len(start.coefficients) + start.structure.size - levels + 1
    work = (
        5000 + levels * (60 + 6 * dense + dense**2 / 8) + dense**3 / 20 + 20 * dense**2
    )
    count = data.summary[1].sum() if observation.fixed else rows
    needed = FEW_ROWS * start.structure.size >= count
    affordable = work + 10 * rows <= (MAX_WORK_IF_NEEDED if needed else MAX_WORK)
    if last is not None and (penalty := effects[last].penalty) and not penalty.markov:
        work += 0.12 * levels**2  # The usual coordinates pay for a basis too.
    return work if (needed or has_field) and affordable else None


def collapse(start: Approximation) -> tuple[Collapsed, np.ndarray]:
    """The coordinates, and their basis for the coefficients of the rows' matrix. This
    moves the approximation's coefficients to the reference."""
    structure = start.structure
    total = start.across.total
    data = start.expander.likelihoods[0]
    has_sigma = bool(data.observation.fixed)
    last = _last(start)
    effects = start.submodel.effects
    turn = _least_squares(start, start.predicted.spread if has_sigma else 1.0)
    components = [_dense(key, start) for key in effects if key != last]

    # The products of all columns: the coefficients', the offset, then all effects'.
    known = np.column_stack([start.rows.matrix @ turn, start.base])
    weighted = data.weight[:, None] * known
    cross, own = total(structure.transposed(weighted)), total(known.T @ weighted)
    parts = [[own, cross.T], [cross, structure.gram(data.weight)]]
    gram: Any = sparse.block_array(
        [list(map(sparse.csr_array, row)) for row in parts], format="csr"
    )
    every: Any = sparse.eye_array(gram.shape[0], format="csc")
    picks = {
        k: every[:, len(turn) + 1 + at.ravel()] for k, at in structure.places.items()
    }
    columns = [
        picks[each.key].toarray()
        if each.basis is None
        else picks[each.key] @ each.basis
        for each in components
    ]
    coefficients, offset = np.split(every[:, : len(turn) + 1].toarray(), [-1], axis=1)
    dense = np.hstack([coefficients, *columns, offset])
    image = gram @ dense
    if last is None:  # A proper CAR has no basis for all rho. So no levels are last.
        last, pick, penalty = components[0].key, every[:, :0], None
    else:
        pick, penalty = picks[last], effects[last].penalty

    information = pick.T @ gram.diagonal()
    sums = pick.T @ image
    basis = None
    if penalty and penalty.root is not None:
        information, basis = _eigenbasis(penalty.root, information)
        sums = basis.T @ sums
    means = sums / np.where(information > 0, information, np.inf)[:, None]
    values, vectors = np.linalg.eigh(dense.T @ image - sums.T @ means)
    within = vectors * values.clip(0) @ vectors.T
    within[-1, -1] += has_sigma * data.summary[1] @ data.summary[0] ** 2

    prior = start.prior
    kind = Autoregressive if penalty and penalty.markov else Exchangeable
    gradient, precision = prior.expand(start.coefficients, turn)
    collapsed = Collapsed(
        hyperparameters=start.hyperparameters,
        has_sigma=has_sigma,
        is_log_scale=start.submodel.is_log_scale,
        coefficients=NormalPrior(
            prior.values(start.coefficients)[:, None],
            prior.values(turn),
            precision,
            gradient,
        ),
        components=(*components, Component(last, (1, len(means)), basis, None)),
        integrated=kind(information[:, None], means[:, None]),
        within=within,
        freedom=np.maximum(data.summary[1].sum() - len(turn), 1.0),
    )
    return collapsed, turn


def search_region(
    collapsed: Collapsed, start: Approximation
) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the sds of a normal that covers all plausible hyperparameters.

    A series that is all but noise, or all but noiseless, has a log ratio beyond ±6.
    Sigma lies within a few tenths of its best value unless the rows are very few.
    """
    sds = np.where(collapsed.is_log_scale[:, 0], 5.0, 3.5)
    if collapsed.has_sigma:
        sds[0] = 0.2 + 1 / np.sqrt(collapsed.freedom)
    log_sigma = collapsed.has_sigma * start.hyper[0]
    return start.hyper - collapsed.is_log_scale[:, 0] * log_sigma, sds


def _last(start: Approximation) -> Key | None:
    """The largest set of effects that can be integrated out level by level."""
    effects = start.submodel.effects
    possible = [
        key
        for key, each in effects.items()
        if key in start.structure.index and each.width == 1
        if not (p := each.penalty) or p.markov == 1 or p.root is not None
    ]
    return max(possible[::-1], key=lambda key: effects[key].levels, default=None)


def _is_sparse(effects: Effects) -> bool:
    """They are then too many, or constrained in a way that `_dense` knows nothing
    of."""
    return effects.penalty is not None and effects.penalty.is_sparse


def _dense(key: Key, start: Approximation) -> Component:
    own = start.submodel.effects[key]
    if own.penalty is None:
        return Component(key, (own.width, own.levels), None, np.eye(own.levels)[None])
    if (root := own.penalty.root) is None:
        matrices = np.array([each.toarray() for each in own.penalty.matrices])
        return Component(key, (own.width, own.levels), None, matrices)
    basis = np.kron(np.eye(own.width), root)
    return Component(
        key, (own.width, root.shape[1]), basis, np.eye(root.shape[1])[None]
    )


def _eigenbasis(root: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each direction's information, and directions that are independent under both the
    prior and the data. For rw2 the information spans a factor of levels⁴, which
    singular values resolve and the eigenvalues of a product would not."""
    _, values, turn = linalg.svd(np.sqrt(weights)[:, None] * root, full_matrices=False)
    return np.where(values > 1e-11 * values[0], values**2, 0), root @ turn.T


def _least_squares(start: Approximation, sigma: float) -> np.ndarray:
    """Fit the coefficients alone, under their prior. Returns a basis that whitens them.

    A heavy-tailed prior's stand-in depends on the fit, and three rounds settle it.
    """
    rows, basis, weight = start.rows, start.basis, start.expander.likelihoods[0].weight
    factor = triangle(rows.matrix, rows.offset, weight, across=start.across)
    matrix, offset = factor[:, :-1] / sigma, factor[:, -1] / sigma
    for _ in range(3 if len(basis) else 0):
        gradient, precision = start.prior.expand(start.coefficients, basis)
        directions = matrix @ basis
        gradient = gradient - (offset + matrix @ start.coefficients) @ directions
        precision = precision + directions.T @ directions
        precision += np.diag(1e-13 * np.diag(precision) + 1e-100)
        turn = np.linalg.inv(linalg.cholesky(precision))
        basis = basis @ turn
        start.coefficients = start.coefficients + basis @ (gradient @ turn)
    return basis
