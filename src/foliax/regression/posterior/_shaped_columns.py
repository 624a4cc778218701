"""A submodel's mo() columns, and what a Gaussian approximation makes of their
shapes."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from foliax.errors import InputError
from foliax.regression.posterior._approximation import Approximation
from foliax.regression.posterior._shaped import Reshaping, Shape, Shapes, Shear, Varying
from foliax.regression.posterior._structure import find_structure
from foliax.regression.posterior._submodels import Submodel
from foliax.regression.posterior._system import solve_system
from foliax.regression.terms._monotonic import SharedShape, Shares, departure


class Column(NamedTuple):
    shape: Shape
    part: int
    within: int
    """Its place in that part's matrix."""
    cells: np.ndarray
    """Their columns, (rows, cells)."""
    by_level: list[Any]
    """For each group that it varies by, the loading of its levels × cells."""


def columns_of(submodel: Submodel) -> Iterator[Column]:
    first, terms = 0, submodel.terms
    for i, own in enumerate(submodel.coefficients.values()):
        part = submodel.parts[i]
        every = [(a.key[0], j) for a in part.indexed for j in np.r_[a.columns].tolist()]
        for dense in part.dense:
            if not isinstance(prior := terms[dense.key[0]].prior, Shares):
                continue
            order = own.exact.order
            within = int(prior.column if order is None else order[prior.column])
            if within >= len(own.priors):
                raise InputError(
                    f"{terms[dense.key[0]].name!r} cannot be fixed, or shrunk with "
                    "other coefficients. Give it a prior of its own, such as a Normal."
                )
            varying = {
                Varying(each.key[0], *every[shared.varying]): each
                for each in part.indexed
                if isinstance(shared := terms[each.key[0]].prior, SharedShape)
                and shared.column == prior.column
            }
            shape = Shape(dense.key[0], first + within, tuple(varying))
            yield Column(shape, i, within, dense.values, [*varying.values()])
        first += len(own.priors)


def plain_shapes(submodel: Submodel) -> Shapes | None:
    """Exact in any coordinates, which they leave as they are."""
    each = tuple(column.shape for column in columns_of(submodel))
    return Shapes(each) if each else None


def sheared_shapes(fitted: Approximation, whole: Submodel, turn: np.ndarray) -> Shapes:
    """For the map with the basis `turn`. A shear would cross coefficients' bounds."""
    columns = list(columns_of(whole))
    shapes, cut = tuple(each.shape for each in columns), fitted.structure.early_size
    if fitted.prior.bounded.any():
        return Shapes(shapes)
    precision, gradient = _widened(fitted, columns)
    whiten, count = np.linalg.solve(fitted.basis, turn), len(turn)
    own = _reshaping(fitted, columns, precision[cut:, cut:], gradient, whiten)
    mean = -whiten.T @ precision[cut : cut + count, :cut]
    shear = Shear(
        reshaping=own,
        basis=fitted.prior.values(turn),
        early=tuple(b.keys[0] for b in fitted.blocks[: fitted.structure.early]),
        centre=fitted.effects[:cut, None],
        follow=np.vstack([mean, -own.cross.T @ mean - precision[cut + count :, :cut]]),
    )
    return Shapes(shapes, shear)


def marginal_reshaping(fitted: Approximation, columns: Sequence[Column]) -> Reshaping:
    """With all effects integrated out."""
    (precision, gradient), count = _widened(fitted, columns), len(fitted.basis)
    cut = fitted.structure.early_size
    cross = precision[:cut, cut:]
    rest = precision[cut:, cut:] - cross.T @ np.linalg.solve(
        precision[:cut, :cut], cross
    )
    whiten = np.linalg.inv(linalg.cholesky(rest[:count, :count]))
    return _reshaping(fitted, columns, rest, gradient, whiten)


def reshape(fitted: Approximation, whole: Submodel) -> None:
    """Give its columns the shapes of its hyperparameters."""
    parts, terms = list(whole.sampled.parts), _terms(fitted)
    for column in columns_of(whole):
        part = parts[column.part]
        change = departure(terms[column.shape.number].values)[:, 0]
        matrix, indexed = part.matrix.copy(), list(part.indexed)
        matrix[:, column.within] += column.cells @ change
        for varying, cells in zip(column.shape.varying, column.by_level, strict=True):
            ones = np.zeros((*fitted.structure.places[varying.group, 0].shape, 1))
            ones[varying.column] = 1
            unit = varying.slopes(terms[varying.group], list(ones))[0]
            added = unit * cells.values * change[cells.index % len(change), None]
            for i, each in enumerate(indexed):
                if each.key == (varying.group, 0):
                    own = np.r_[each.columns] == varying.column
                    indexed[i] = replace(each, values=each.values + own * added)
        parts[column.part] = part._replace(matrix=matrix, indexed=tuple(indexed))
    fitted.submodel = replace(whole, parts=tuple(parts))
    fitted.rows = fitted.submodel.rows
    fitted.structure = find_structure(fitted.submodel, fitted.across)[0]
    fitted.set_coefficients(fitted.coefficients, narrowing=1)


def _terms(fitted: Approximation) -> dict[int, Any]:
    return fitted.hyperparameters.unpack(fitted.hyper[:, None])


def _widened(
    fitted: Approximation, columns: Sequence[Column]
) -> tuple[np.ndarray, np.ndarray]:
    """The precision of the early effects, the coefficients and a `Reshaping`'s γ, and
    the gradient in γ."""
    terms, own, groups = _terms(fitted), [], []
    ends = np.cumsum([0, *(len(part.offset) for part in fitted.submodel.parts)])
    for column in columns:
        slopes = np.zeros((len(column.cells), 1))
        for varying, cells in zip(column.shape.varying, column.by_level, strict=True):
            effects = fitted.effects[fitted.structure.places[varying.group, 0], None]
            found = varying.slopes(terms[varying.group], list(effects))
            slopes = slopes + found[cells.index // column.cells.shape[1]]
        margins = (ends[column.part], ends[-1] - ends[column.part + 1]), (0, 0)
        own.append(np.pad(column.cells, margins))
        groups.append(np.pad(slopes * column.cells, margins))
    added, total = np.hstack([*own, *groups]), fitted.across.total

    here, wider, count = fitted._expand(fitted.eta), copy(fitted), added.shape[1]
    matrix = np.hstack([fitted.rows.matrix @ fitted.basis, added])
    wider.rows = fitted.rows._replace(matrix=matrix)
    structure, matrix = wider.working()
    # The added columns repeat the others, so the system is solved with a ridge on them.
    ridge = np.diag(total(here.curvature @ matrix[:, -count:] ** 2) + 1e-99)
    precision = solve_system(
        structure,
        list(map(copy, fitted.blocks)),
        here.curvature,
        matrix=matrix,
        basis=np.eye(matrix.shape[1]),
        prior=linalg.block_diag(fitted.prior_precision, ridge),  # pyright: ignore[reportArgumentType]
        gradients=(np.zeros(structure.size), np.zeros(matrix.shape[1])),
    ).dense
    precision[-count:, -count:] -= ridge
    return precision, total(here.slope @ added)


def _reshaping(
    fitted: Approximation,
    columns: Sequence[Column],
    precision: np.ndarray,
    gradient: np.ndarray,
    whiten: np.ndarray,
) -> Reshaping:
    """`precision` is of the coefficients, whose part `whiten` whitens, and of γ."""
    terms, places, count = _terms(fitted), [c.shape.place for c in columns], len(whiten)
    span, slopes = np.linalg.qr((fitted.basis[places] @ whiten).T)
    sizes = [each.cells.shape[1] for each in columns]
    owners = np.repeat(np.arange(len(sizes) + 1), [*sizes, sum(sizes)])
    return Reshaping(
        reference=np.vstack([departure(terms[c.shape.number].values) for c in columns]),
        owners=np.eye(len(sizes) + 1)[owners],
        span=span,
        coefficients=np.append(fitted.coefficients[places], 1)[:, None],
        slopes=np.pad(slopes.T, ((0, 1), (0, 0))),
        cross=whiten.T @ precision[:count, count:],
        precision=precision[count:, count:],
        gradient=gradient[:, None],
    )
