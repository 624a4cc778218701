"""The Gaussian approximation's linear system.

The dense unknowns are the early blocks' effects and then the coefficients. The other,
late, effects are eliminated by conjugate gradients, which their blocks precondition.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse

from foliax.regression.blocks import Block
from foliax.regression.data._chunks import chunks
from foliax.regression.posterior._structure import Structure

TOLERANCE, MAX_STEPS = 1e-8, 300
"""Of conjugate gradients, in squared sds. Stopping early only makes coordinates
worse."""
LOOSE = 1e-3
"""For the further starts of a search, which mostly lead back to a known mode."""


@dataclass(frozen=True)
class System:
    curvature: np.ndarray
    coefficients: np.ndarray
    """Their precision given the effects."""
    dense: np.ndarray
    """The precision of the dense unknowns, with the late effects integrated out."""
    follow: np.ndarray
    """How the late effects' mean moves with the dense unknowns."""
    effects_step: np.ndarray
    coefficients_step: np.ndarray

    def conditionals(
        self, firsts: Sequence[int]
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """For the runs of dense unknowns that start at `firsts`: the precision, and how
        the mean moves with earlier ones, when later ones are integrated out."""
        found, left = [], self.dense
        for first in firsts[::-1]:
            precision, cross = left[first:, first:], left[first:, :first]
            follow = -np.linalg.solve(precision, cross) if cross.size else cross
            found.insert(0, (precision, follow))
            left = left[:first, :first] + cross.T @ follow
        return found


def by_block(
    blocks: Sequence[Block], x: np.ndarray, apply: Callable[[Block], Any]
) -> np.ndarray:
    """A block-diagonal matrix times x, from each block's method for its part."""
    found, first = np.empty(x.shape), 0
    for block in blocks:
        span = slice(first, first := first + block.size)
        found[span] = apply(block)(x[span])
    return found


def prior_times(blocks: Sequence[Block], x: np.ndarray) -> np.ndarray:
    return by_block(blocks, x, lambda block: block.prior_times)


def solve_system(
    structure: Structure,
    blocks: Sequence[Block],
    curvature: np.ndarray,
    *,
    matrix: np.ndarray,
    basis: np.ndarray,
    prior: np.ndarray,
    gradients: tuple[np.ndarray, np.ndarray],
) -> System:
    """Assemble the system, let the blocks study it, and take its Newton step.

    The coefficients have the design `matrix`. In their `basis` they have the precision
    `prior`, and the second of the `gradients`. The first is the effects'.
    """
    cut = structure.early_size
    early = blocks[: structure.early]
    late = blocks[structure.early :]
    coefficients, mixed = _products(matrix, basis, structure, curvature)
    coefficients += prior
    coefficients += np.diag(1e-13 * np.diag(coefficients) + 1e-100)
    gram = structure.gram(curvature)
    for block, span in zip(blocks, structure.spans, strict=True):
        block.study(gram[span, span] if len(blocks) > 1 else gram)

    border = gram[:, :cut].toarray() if sparse.issparse(gram) else gram[:, :cut]
    border, gram = np.hstack([border, mixed]), gram[cut:, cut:] if cut else gram
    border[:cut, :cut] += prior_times(early, np.eye(cut))
    known = np.column_stack([-border[cut:], gradients[0][cut:]])

    def times(x: np.ndarray) -> np.ndarray:
        return gram @ x + prior_times(late, x)

    solved = _conjugate_gradients(
        times,
        lambda x: by_block(late, x, lambda b: b.solve),
        known,
        LOOSE if any(block.frozen for block in late) else TOLERANCE,
    )
    follow, alone = solved[:, :-1], solved[:, -1]
    dense = np.vstack([border[:cut], np.hstack([mixed[:cut].T, coefficients])])
    if follow.size:  # In this form the solver's error counts only in second order.
        moved = border[cut:].T @ follow
        dense += moved + moved.T + follow.T @ times(follow)
    gradient = (
        np.concatenate([gradients[0][:cut], gradients[1]]) + follow.T @ known[:, -1]
    )
    step = linalg.cho_solve(linalg.cho_factor(dense), gradient)
    effects_step = np.concatenate([step[:cut], alone + follow @ step])
    return System(curvature, coefficients, dense, follow, effects_step, step[cut:])


def _products(
    matrix: np.ndarray, basis: np.ndarray, structure: Structure, curvature: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The likelihood's precision among coefficients, and between effects and them."""
    own, mixed = np.zeros_like(basis), np.zeros((structure.size, len(basis)))
    parts = list(chunks(len(matrix), structure.size))
    for chunk in parts:
        directions = matrix[chunk] @ basis
        weighted = curvature[chunk, None] * directions
        own += directions.T @ weighted
        mixed += structure.transposed(weighted, chunk if len(parts) > 1 else None)
    return structure.across.total(own), structure.across.total(mixed)


def _conjugate_gradients(
    times: Callable[[np.ndarray], np.ndarray],
    precondition: Callable[[np.ndarray], np.ndarray],
    known: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """Solve for all columns at once, which SciPy's solver cannot."""
    solution, residual = np.zeros_like(known), known.copy()
    direction = precondition(residual)
    size = np.einsum("ij,ij->j", residual, direction)
    goal = tolerance * size
    for _ in range(MAX_STEPS):
        if np.all(size <= goal):
            break
        image = times(direction)
        length = size / (np.einsum("ij,ij->j", direction, image) + 1e-300)
        solution += length * direction
        residual -= length * image
        guided = precondition(residual)
        size, previous = np.einsum("ij,ij->j", residual, guided), size
        direction = guided + size / (previous + 1e-300) * direction
    return solution
