"""The Gaussian surrogate's linear system: sparse for wide factors, else dense."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from foliax.regression import _pool as pool
from foliax.regression._rows import Rows
from foliax.regression._slabs import slabs
from foliax.regression.posterior._blocks import ProcessBlock
from foliax.regression.posterior._horseshoe import ShrunkBlock
from foliax.regression.posterior._nest import Nest
from foliax.regression.posterior._structure import Structure, level_products

type Block = ProcessBlock | ShrunkBlock


@dataclass(frozen=True)
class System:
    """The joint precision of effects and coefficients, with wide effects eliminated.

    The dense unknowns are the small factors' effects, then the coefficients.
    """

    rows: Rows
    structure: Structure
    curvature: np.ndarray
    precisions: list[np.ndarray]
    """Each factor's prior precision, (columns, columns)."""
    effects: sparse.csr_array
    """The precision of the effects given the coefficients."""
    coefficients: np.ndarray
    """That of the coefficients given the effects."""
    variances: list[np.ndarray]
    """Of each level's effects given all else, (levels, columns, columns)."""
    dense: np.ndarray
    """The precision of the dense unknowns, with the wide effects integrated out."""
    follow: np.ndarray
    """How the wide effects' mean moves with the dense unknowns."""
    effects_step: np.ndarray
    coefficients_step: np.ndarray

    def conditionals(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each small factor, then the coefficients: the precision, and how the mean
        moves with earlier blocks, when later blocks are integrated out."""
        firsts = [self.structure.places[i].start for i in self.structure.small]
        found, left = [], self.dense
        for first in [*firsts, self.structure.small_size][::-1]:
            precision, cross = left[first:, first:], left[first:, :first]
            follow = -np.linalg.solve(precision, cross) if cross.size else cross
            found.insert(0, (precision, follow))
            left = left[:first, :first] + cross.T @ follow
        return found

    def nests(self, effects: np.ndarray) -> tuple[tuple[Nest, ...], tuple[Nest, ...]]:
        """The small and the wide nests, whose mean at the reference is `effects`."""
        small = zip(self.structure.small, self.conditionals(), strict=False)
        return (
            tuple(self._small(i, *conditional, effects) for i, conditional in small),
            tuple(self._wide(factors, effects) for factors in self.structure.nests),
        )

    def means(self, span: slice, effects: np.ndarray) -> np.ndarray:
        """Of some wide effects, and how they fall as each dense unknown moves."""
        cut = self.structure.small_size
        follow = self.follow[span.start - cut : span.stop - cut]
        return np.column_stack([effects[span], -follow])

    def _small(
        self,
        factor: int,
        precision: np.ndarray,
        follow: np.ndarray,
        effects: np.ndarray,
    ) -> Nest:
        shape, prior = self.structure.shapes[factor], self.precisions[factor]
        data = (precision - np.kron(prior, np.eye(shape[1]))).reshape(*shape, *shape)
        _, rotation = np.linalg.eigh(
            np.einsum("albm,ab->lm", data, np.linalg.inv(prior))
        )
        blocks = np.einsum("albr,lr->rab", data @ rotation, rotation)
        values, vectors = np.linalg.eigh(blocks)
        blocks = (vectors * np.maximum(values, 0)[:, None]) @ vectors.mT
        mean = np.column_stack([effects[self.structure.places[factor]], -follow])
        rotated = rotation.T @ mean.reshape(*shape, -1)
        pulls = np.einsum("rab,brd->ard", blocks + prior, rotated)
        information = blocks.transpose(1, 2, 0)[..., None]
        return Nest(
            (factor,), information, (pulls[..., :1],), (pulls[..., 1:],), (), rotation
        )

    def _wide(self, factors: tuple[int, ...], effects: np.ndarray) -> Nest:
        """Factors crossed with these count only through how they follow the dense."""
        structure, span = self.structure, self.structure.span(factors)
        pulls = self.effects[span, span] @ self.means(span, effects)
        cuts = [structure.places[i].stop - span.start for i in factors[:-1]]
        parts = [
            part.reshape(*structure.shapes[i], -1)
            for i, part in zip(factors, np.split(pulls, cuts), strict=True)
        ]
        levels = structure.shapes[factors[0]][1]
        information = level_products(self.rows, self.curvature, factors, levels)
        return Nest(
            factors,
            information.transpose(1, 2, 0)[..., None],
            tuple(part[..., :1] for part in parts),
            tuple(part[..., 1:] for part in parts),
            tuple(structure.parents[i] for i in factors[:-1]),
            None,
        )


def solve_system(
    rows: Rows,
    structure: Structure,
    basis: np.ndarray,
    curvature: np.ndarray,
    blocks: Sequence[Block],
    priors: tuple[list[np.ndarray], sparse.csr_array, np.ndarray],
    gradients: tuple[np.ndarray, np.ndarray],
) -> System:
    """Assemble the system and take its Newton step.

    `priors` are the precisions of each factor, of all effects, and of the coefficients
    in their `basis`.
    `gradients` are those of the effects and the coefficients.
    """
    precisions, cut = priors[0], structure.small_size
    coefficients, mixed = _products(rows.matrix, basis, structure, curvature)
    coefficients += priors[2]
    coefficients += np.diag(1e-13 * np.diag(coefficients) + 1e-100)
    gram = structure.gram(curvature)
    effects = sparse.csr_array(gram + priors[1])
    for block, span in zip(blocks, structure.penalised, strict=True):
        levels = slice(span.start, span.start + block.levels)
        block.study(gram[levels, levels])
    variances = [
        np.linalg.inv(level_products(rows, curvature, (i,), levels) + precisions[i])
        for i, (_, levels) in enumerate(structure.shapes)
    ]

    border = np.hstack([effects[:, :cut].toarray(), mixed])
    known = np.column_stack([-border[cut:], gradients[0][cut:]])
    jacobi = level_blocks(structure, variances)[cut:, cut:]

    def guide(residual: np.ndarray) -> np.ndarray:
        guided = jacobi @ residual
        for block, span in zip(blocks, structure.penalised, strict=True):
            own = slice(span.start - cut, span.stop - cut)
            guided[own] = block.solve(residual[own])
        return guided

    solved = _conjugate_gradients(effects[cut:, cut:], guide, known)
    follow, alone = solved[:, :-1], solved[:, -1]
    dense = np.vstack([border[:cut], np.hstack([mixed[:cut].T, coefficients])])
    # In this form the solver's error adds to the result, and only in second order.
    moved = border[cut:].T @ follow
    dense += moved + moved.T + follow.T @ (effects[cut:, cut:] @ follow)
    gradient = np.concatenate([gradients[0][:cut], gradients[1]])
    step = linalg.cho_solve(
        linalg.cho_factor(dense), gradient + follow.T @ known[:, -1]
    )
    effects_step = np.concatenate([step[:cut], alone + follow @ step])
    return System(
        *(rows, structure, curvature, precisions, effects, coefficients, variances),
        *(dense, follow, effects_step, step[cut:]),
    )


def _products(
    matrix: np.ndarray, basis: np.ndarray, structure: Structure, curvature: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The likelihood's precision among coefficients, and between effects and them."""
    own, mixed = np.zeros_like(basis), np.zeros((structure.size, len(basis)))
    for slab in slabs(len(matrix), structure.size):
        directions = matrix[slab] @ basis
        weighted = curvature[slab, None] * directions
        own += directions.T @ weighted
        mixed += structure.transposed(weighted, slab)
    return pool.total(own), pool.total(mixed)


def level_blocks(structure: Structure, blocks: list[np.ndarray]) -> sparse.csr_array:
    """Over all effects: a block for each level of a factor, or one for all of them."""
    entries = [np.empty(0)], [np.empty(0, int)], [np.empty(0, int)]
    for i, (width, levels) in enumerate(structure.shapes):
        places = structure.places[i].start + np.arange(width * levels)
        places = places.reshape(width, levels).T
        parts = np.broadcast_arrays(blocks[i], places[:, :, None], places[:, None, :])
        for whole, part in zip(entries, parts, strict=True):
            whole.append(part.ravel())
    values, *coordinates = map(np.concatenate, entries)
    return sparse.csr_array((values, coordinates), (structure.size,) * 2)


def _conjugate_gradients(
    matrix: sparse.csr_array,
    guide: Callable[[np.ndarray], np.ndarray],
    known: np.ndarray,
) -> np.ndarray:
    """Solve for all columns at once, which SciPy's solver cannot."""
    solution, residual = np.zeros_like(known), known.copy()
    direction = guide(residual)
    size = np.einsum("ij,ij->j", residual, direction)
    goal = 1e-8 * size
    for _ in range(300):
        if np.all(size <= goal):
            break
        image = matrix @ direction
        length = size / (np.einsum("ij,ij->j", direction, image) + 1e-300)
        solution += length * direction
        residual -= length * image
        guided = guide(residual)
        size, previous = np.einsum("ij,ij->j", residual, guided), size
        direction = guided + size / (previous + 1e-300) * direction
    return solution
