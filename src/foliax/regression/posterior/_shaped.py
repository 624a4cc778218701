"""What the shapes of mo() terms, which are hyperparameters, do to a placed submodel.

The usual map is that of the reference shapes. When shapes move, so do their columns,
and with them the coefficients' conditional. The coefficients are therefore sheared to
the conditional of the shapes at hand. That removes the funnel of a step which few rows
cross, and lets a coefficient change its sign with its shape.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from foliax._arrays import (
    Array,
    cholesky,
    log_determinant,
    solve_lower,
    split,
    stack,
    xp,
)
from foliax.regression.blocks import Key, pytree, static
from foliax.regression.posterior._coordinates import Placed
from foliax.regression.terms._monotonic import departure

JITTER = 1e-8
"""Of a precision that is 1 at the reference, so that rounding leaves it positive."""


class Conditioned(NamedTuple):
    """The coefficients at some shapes. The first axis is the chain."""

    root: Array
    """L, with LLᵀ the precision of t."""
    centre: Array
    """Lᵀ times its mean."""
    follow: Array
    """The rest of u falls by this times (b, 1)."""
    log_evidence: Array


class Reshaping(NamedTuple):
    """A quadratic log posterior in the coefficients' whitened shift u, and in

        γ = (b₁Δ₁, b₂Δ₂, …, Δ₁, Δ₂, …),

    where b are the shaped columns' coefficients, and Δ the changes in their shapes. The
    first half multiplies the cells' columns, and the second those times groups' slopes:

        −½ uᵀu − uᵀ `cross` γ − ½ γᵀ `precision` γ + `gradient`ᵀγ.

    Only t = `span`ᵀu moves b, and the rest of u is integrated out.
    """

    reference: np.ndarray
    """The shapes' departures there, (cells, 1)."""
    owners: np.ndarray
    """Which of (b, 1) each entry of γ has."""
    span: np.ndarray
    coefficients: np.ndarray
    slopes: np.ndarray
    """(b, 1) is `coefficients` + `slopes` · t."""
    cross: np.ndarray
    precision: np.ndarray
    gradient: np.ndarray

    def given(self, departures: Sequence[Array]) -> Conditioned:
        change = stack(departures) - self.reference
        each = xp.vstack([change, change]).T[..., None] * self.owners
        images = xp.matmul(self.cross, each)
        along = xp.matmul(self.span.T, images)
        follow = images - xp.matmul(self.span, along)
        bends = each.mT @ xp.matmul(self.precision, each) - follow.mT @ follow
        first = (self.gradient * each).sum(1)[..., None]
        slope = first - bends @ self.coefficients
        half = (along + xp.matmul(self.slopes.T, bends) / 2) @ self.slopes
        root = cholesky((1 + JITTER) * np.eye(half.shape[1]) + half + half.mT)
        canonical = xp.matmul(self.slopes.T, slope) - along @ self.coefficients
        centre = solve_lower(root, canonical)
        value = (self.coefficients * (first + slope)).sum((1, 2))
        value = (value + (centre**2).sum((1, 2))) / 2 - log_determinant(root)
        return Conditioned(root, centre, follow, value)


@pytree
class Shear:
    reshaping: Reshaping
    """Given the effects that are placed before the coefficients, at their `centre`."""
    basis: np.ndarray
    """Of the coefficients' map."""
    early: tuple[Key, ...] = static()
    centre: np.ndarray
    follow: np.ndarray
    """How the mean of u, and then the gradient in γ, move with those effects."""

    def apply(self, placed: Placed, departures: Sequence[Array]) -> Placed:
        own, shift, mean = self.reshaping, placed.shift, 0.0
        if self.early:
            moved = stack([a for key in self.early for a in placed.effects[key]])
            moved = xp.matmul(self.follow, moved - self.centre).T[..., None]
            mean, change = moved[:, : len(shift)], moved[:, len(shift) :]
            own = own._replace(
                coefficients=own.coefficients
                + xp.matmul(own.slopes @ own.span.T, mean),
                gradient=own.gradient + change,
            )
        given = own.given(departures)
        before = xp.matmul(own.span.T, shift.T[..., None] - mean)
        after = solve_lower(given.root, given.centre + before, transposed=True)
        slopes = own.coefficients + xp.matmul(own.slopes, after)
        step = (xp.matmul(own.span, after - before) - given.follow @ slopes)[..., 0].T
        return placed._replace(
            shift=shift + step,
            coefficients=placed.coefficients + xp.matmul(self.basis, step),
            log_density=placed.log_density - log_determinant(given.root),
        )


class Varying(NamedTuple):
    """A group's slopes that share a shape."""

    number: int
    """Of the term that shapes them, ..."""
    group: int
    """... and of the group's."""
    column: int

    def slopes(self, term: Any, effects: list[Array]) -> Array:
        """(levels, chains), per step."""
        found = term.report([effects])["effects"]
        return split(found, [len(effects[0])] * len(effects))[self.column]


class Shape(NamedTuple):
    number: int
    place: int
    """Its coefficient's, among the submodel's."""
    varying: tuple[Varying, ...]


@pytree
class Shapes:
    each: tuple[Shape, ...] = static()
    shear: Shear | None = None

    def apply(self, placed: Placed) -> Placed:
        """With the effects that follow from the shapes."""
        found = [departure(placed.terms[each.number].values) for each in self.each]
        if self.shear is not None:
            placed = self.shear.apply(placed, found)
        effects = dict(placed.effects)
        for shape, departures in zip(self.each, found, strict=True):
            effects[shape.number, 0] = [placed.coefficients[shape.place] * departures]
            for each in shape.varying:
                slopes = each.slopes(placed.terms[each.group], effects[each.group, 0])
                both = slopes[:, None] * departures
                effects[each.number, 0] = [both.reshape(-1, both.shape[2])]
        return placed._replace(effects=effects)
