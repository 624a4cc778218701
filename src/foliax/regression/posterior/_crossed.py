"""Directions in which the effects of crossed factors can offset one another.

Each block is placed as if the others stood still. But in a Latin square the subjects'
slopes can mimic a pattern among the items' intercepts, and the posterior is much wider
along that trade. With W the map from noise to effects and G the likelihood's precision
between blocks, the noise has the precision I + WᵀGW. Its least eigenvalues λ, with
eigenvectors U, are undone by x → x + U (1 / √λ − 1) Uᵀx.
"""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from foliax._arrays import Array, gather, xp
from foliax.regression.blocks import Conditional, NestedBlock, pytree, static

DIRECTIONS = 4
"""For each column of the widest factor. The factors' means trade in one, and a Latin
square adds more: with strong slopes, four gave three times the ESS of one."""
ITERATIONS = 30
"""Of the power method. An eigenvalue that matters stands out in far fewer."""
LEAST = 1e-3
"""A smaller eigenvalue depends too much on the sds to be undone once and for all."""
MAX_FOLLOWED, MAX_MET = 2500, 12
"""Of the smaller block's effects: more need too large a dense factor, and each that a
level meets costs a pass over all."""


@pytree
class Crossed:
    blocks: tuple[int, ...] = static()
    vectors: tuple[np.ndarray, ...]
    """Each block's rows of U."""
    gains: np.ndarray

    @property
    def log_volume(self) -> float:
        return float(np.log1p(self.gains).sum())

    def widen(self, noises: list[Array]) -> list[Array]:
        own = dict(zip(self.blocks, self.vectors, strict=True))
        along = self.gains * sum(xp.matmul(u.T, noises[i]) for i, u in own.items())
        return [
            x + xp.matmul(own[i], along) if i in own else x
            for i, x in enumerate(noises)
        ]


@pytree
class Following:
    """Where two blocks offset each other in many directions, as when pupils all
    but nest in schools, the noise of the smaller is given its marginal covariance
    CCᵀ = (I − BᵀB)⁻¹, and that of the larger follows it, by −B."""

    blocks: tuple[int, int] = static()
    root: np.ndarray
    """C, which is triangular."""
    columns: np.ndarray
    """Of B's entries, (most in a row, rows). Spare ones have a value of 0."""
    values: np.ndarray

    @property
    def log_volume(self) -> float:
        return float(np.log(self.root.diagonal()).sum())

    def widen(self, noises: list[Array]) -> list[Array]:
        (small, large), found = self.blocks, list(noises)
        found[small] = xp.matmul(self.root, noises[small])
        for columns, values in zip(self.columns, self.values, strict=True):
            found[large] = found[large] - values[:, None] * gather(
                found[small], columns
            )
        return found


def find_crossed(
    fitted: Any, conditionals: list[Conditional]
) -> Crossed | Following | None:
    """None unless two late factors are crossed, and all but nested or one has
    slopes."""
    structure, effects = fitted.structure, fitted.submodel.effects
    late = list(enumerate(fitted.blocks))[structure.early :]
    nested = {i: block for i, block in late if isinstance(block, NestedBlock)}
    if len(nested) < 2:
        return None
    gram: Any = sparse.csr_array(fitted.working()[0].gram(fitted.system.curvature))

    def root(i: int) -> Any:
        """W. In a lone factor, one column's noise can go to all levels at once."""
        keys, none = nested[i].keys, np.zeros((0, 1))
        width, levels = structure.places[keys[0]].shape
        width, levels = (width, levels) if len(keys) == 1 else (nested[i].size, 1)
        noise = np.eye(width, width + 1).repeat(levels, 0)
        placed = conditionals[i].place(fitted.scales, noise, np.ones(1), none, none)
        columns = [b[:, :-1] - b[:, -1:] for key in keys for b in placed.effects[key]]
        if len(keys) > 1:
            return sparse.csr_array(np.vstack(columns))
        return sparse.block_array([[*map(sparse.diags_array, b.T)] for b in columns])

    lone = [i for i, block in nested.items() if len(block.keys) == 1]
    small, large, *more = sorted(nested, key=lambda i: nested[i].size)
    if not more and large in lone and nested[small].size <= MAX_FOLLOWED:
        between = gram[structure.spans[large], structure.spans[small]]
        found = _following((small, large), root(large).T @ between @ root(small))
        if found is not None:
            return found
    count = max((effects[nested[i].keys[0]].width for i in lone), default=0)
    if len(lone) < 2 or count < 2:
        return None

    spans = [structure.spans[i] for i in lone]
    between = sparse.block_array(
        [[gram[a, b] * (a != b) for b in spans] for a in spans]
    )
    roots: Any = sparse.block_diag([*map(root, lone)], "csr")
    shape = roots.shape[0], DIRECTIONS * count
    basis = image = np.random.default_rng(0).normal(size=shape)
    for _ in range(ITERATIONS):
        basis = np.linalg.qr(len(lone) * basis - image).Q
        image = roots.T @ (between @ (roots @ basis))
    values, turn = np.linalg.eigh(basis.T @ image)
    cuts = np.cumsum([span.stop - span.start for span in spans])[:-1]
    gains = (1 + values[:, None]).clip(LEAST) ** -0.5 - 1
    return Crossed(tuple(lone), tuple(np.split(basis @ turn, cuts)), gains)


def _following(blocks: tuple[int, int], coupling: Any) -> Following | None:
    """None unless each level of the larger block meets only a few of the smaller's."""
    coupling = sparse.csr_array(coupling)
    counts, (rows, size) = np.diff(coupling.indptr), coupling.shape
    if (most := counts.max()) > MAX_MET or not most:
        return None
    try:
        root = linalg.cholesky(np.eye(size) - (coupling.T @ coupling).toarray())
    except linalg.LinAlgError:
        return None
    columns, values = np.zeros((rows, most), np.int32), np.zeros((rows, most))
    real = np.arange(most) < counts[:, None]
    columns[real], values[real] = coupling.indices, coupling.data
    root = linalg.solve_triangular(root, np.eye(size))
    return Following(blocks, root, columns.T.copy(), values.T.copy())
