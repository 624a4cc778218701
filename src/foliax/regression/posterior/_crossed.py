"""Directions in which the effects of crossed factors can offset one another.

Each block is placed as if the others stood still. But in a Latin square the subjects'
slopes can mimic a pattern among the items' intercepts, and the posterior is much wider
along that trade. With W the map from noise to effects and G the likelihood's precision
between blocks, the noise has the precision I + WᵀGW. Its least eigenvalues λ, with
eigenvectors U, are undone by x → x + U (1 / √λ − 1) Uᵀx.
"""

from typing import Any

import numpy as np
from scipy import sparse

from foliax._arrays import Array, xp
from foliax.regression.blocks import Conditional, NestedBlock, pytree, static

DIRECTIONS = 4
"""For each column of the widest factor. The factors' means trade in one, and a Latin
square adds more: with strong slopes, four gave three times the ESS of one."""
ITERATIONS = 30
"""Of the power method. An eigenvalue that matters stands out in far fewer."""
LEAST = 1e-3
"""A smaller eigenvalue depends too much on the sds to be undone once and for all."""


@pytree
class Crossed:
    blocks: tuple[int, ...] = static()
    vectors: tuple[np.ndarray, ...]
    """Each block's rows of U."""
    gains: np.ndarray

    def widen(self, noises: list[Array]) -> list[Array]:
        own = dict(zip(self.blocks, self.vectors, strict=True))
        along = self.gains * sum(xp.matmul(u.T, noises[i]) for i, u in own.items())
        return [
            x + xp.matmul(own[i], along) if i in own else x
            for i, x in enumerate(noises)
        ]


def find_crossed(fitted: Any, conditionals: list[Conditional]) -> Crossed | None:
    """None unless two late factors are crossed, and one has slopes."""
    structure, effects = fitted.structure, fitted.submodel.effects
    keys = {
        i: block.keys[0]
        for i, block in enumerate(fitted.blocks)
        if i >= structure.early
        and isinstance(block, NestedBlock)
        and len(block.keys) == 1
    }
    if len(keys) < 2 or (count := max(effects[k].width for k in keys.values())) < 2:
        return None

    def root(i: int) -> Any:
        """W, from one column's noise at a time, in all levels at once."""
        width, levels = structure.places[keys[i]].shape
        noise, none = np.eye(width, width + 1).repeat(levels, 0), np.zeros((0, 1))
        placed = conditionals[i].place(fitted.scales, noise, np.ones(1), none, none)
        columns = (b[:, :-1] - b[:, -1:] for b in placed.effects[keys[i]])
        return sparse.block_array([[*map(sparse.diags_array, b.T)] for b in columns])

    spans = [structure.spans[i] for i in keys]
    gram: Any = sparse.csr_array(structure.gram(fitted.system.curvature))
    between = sparse.block_array(
        [[gram[a, b] * (a != b) for b in spans] for a in spans]
    )
    roots: Any = sparse.block_diag([*map(root, keys)], "csr")
    basis = image = np.random.default_rng(0).normal(
        size=(roots.shape[0], DIRECTIONS * count)
    )
    for _ in range(ITERATIONS):
        basis = np.linalg.qr(len(keys) * basis - image).Q
        image = roots.T @ (between @ (roots @ basis))
    values, turn = np.linalg.eigh(basis.T @ image)
    cuts = np.cumsum([span.stop - span.start for span in spans])[:-1]
    gains = (1 + values[:, None]).clip(LEAST) ** -0.5 - 1
    return Crossed(tuple(keys), tuple(np.split(basis @ turn, cuts)), gains)
