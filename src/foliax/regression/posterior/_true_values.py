"""Coordinates that place the true values of `mi()` and `me()` last, row by row.

Their precision, such as 1 / σₓ² + slope² / σ², depends on the other parameters. With as
many of them as rows, a fixed expansion would leave funnels. So the rest is placed as if
they were integrated out, and each row's then come from a Newton step at those very
parameters. With Gaussian families and linear terms that is their exact conditional.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import jax
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from foliax._arrays import Array, gather, split, stack, xp
from foliax.regression.blocks import Key, pytree, static
from foliax.regression.blocks._elimination import eliminate
from foliax.regression.families import ObservationModel
from foliax.regression.model import Likelihood
from foliax.regression.model._true_values import TrueValues
from foliax.regression.posterior._approximation import Approximation
from foliax.regression.posterior._assembly import Mapped
from foliax.regression.posterior._coordinates import Placed
from foliax.regression.posterior._make_map import make_map
from foliax.regression.posterior._reparameterisation import (
    Extension,
    Reparameterisation,
)
from foliax.regression.posterior._second_modes import check_one_mode
from foliax.regression.posterior._target import Inputs, predictor
from foliax.regression.posterior._tiles import Cutting, Part

MOST = 0.8
"""Of the rows. The others tell σ on their own."""


@pytree
class _Reading:
    """The rows of one likelihood that read unknown values, which are at the
    reference."""

    observation: ObservationModel = static()
    constants: int | None = static()
    parts: list[Part]
    statistic: Any
    weight: np.ndarray
    loadings: dict[tuple[int, int], np.ndarray]
    """By the variable and the predictor's place: (rows, 1)."""
    steps: list[np.ndarray]
    """Of differences in each of the family's predictors: about its sd."""
    rows: np.ndarray
    """Each unit's, or a last row of no weight."""

    def linear(self, placed: Placed) -> tuple[list[Array], Array]:
        """The linear predictors, and the family's parameters with no formula."""
        etas = [predictor(Inputs.of(placed, part), part) for part in self.parts]
        return etas, placed.free.get(self.constants or -1, placed.coefficients[:0])

    def composed(self, etas: list[Array]) -> tuple[list[Array], list[dict[int, Array]]]:
        """The family's predictors, and their derivatives in each variable."""
        slopes: Any = [{place: 1.0} for place in range(len(etas))]
        if composition := self.observation.composition:
            etas, slopes = composition.linearise(etas, self.statistic[1])
        found: list[dict[int, Array]] = [{} for _ in self.steps]
        for own, by_place in zip(found, slopes, strict=False):
            for (k, place), values in self.loadings.items():
                if place in by_place:
                    own[k] = own.get(k, 0.0) + by_place[place] * values
        return etas[: len(found)], found

    def kernel(self, etas: Sequence[Array], fixed: Array) -> Array:
        statistic = (
            self.statistic[0] if self.observation.composition else self.statistic
        )
        family = replace(self.observation, composition=None)
        return self.weight * family.kernel(statistic, etas, fixed)

    def expand(self, placed: Placed) -> dict[tuple[int, ...], Array]:
        """For each unit, the gradient under (k,) and the information under (k, l)."""
        linear, fixed = self.linear(placed)
        (etas, slopes), found = self.composed(linear), {}
        middle = self.kernel(etas, fixed)
        for i, (step, own) in enumerate(zip(self.steps, slopes, strict=True)):
            if not own:
                continue
            up, down = (
                self.kernel([*etas[:i], etas[i] + each, *etas[i + 1 :]], fixed)
                for each in (step, -step)
            )
            slope = (up - down) / (2 * step)
            bend = xp.maximum(2 * middle - up - down, 0) / step**2
            for k, a in own.items():
                found[k,] = found.get((k,), 0.0) + slope * a
                for j, b in ((j, b) for j, b in own.items() if j >= k):
                    found[k, j] = found.get((k, j), 0.0) + bend * a * b
        return {key: gather(each, self.rows) for key, each in found.items()}


@pytree
class TrueValuesLast(Extension):
    """A unit holds the unknown values of one row of the table. Arrays for the variables
    are (variable, unit), and a value that is known has no information and no noise."""

    keys: tuple[Key, ...] = static()
    readings: tuple[_Reading, ...]
    reference: np.ndarray
    errors: np.ndarray
    noises: np.ndarray
    """The places of their noise, or one past the last."""
    units: tuple[np.ndarray, ...]
    """Of each variable's levels."""

    @property
    def size(self) -> int:
        return self.rest.size + sum(map(len, self.units))

    @property
    def work(self) -> float:
        """About the nanoseconds of placing one chain's."""
        rows = sum(
            len(e.weight) * (20 + 3 * e.observation.row_work) for e in self.readings
        )
        return rows + 8.0 * len(self.keys) * self.errors.size

    def can_replace_noise(self, data: Likelihood) -> bool:
        """If nearly all rows have an unknown value, σ can near 0 at the slopes that
        give those values the residuals' spread. That makes thin arms."""
        most = self.errors.shape[1] > MOST * len(data.weight)
        return most and data.observation.family.continuous

    def in_float32(self) -> Self:
        return self

    def place(self, position: Array) -> Placed:
        inner, noise = split(position, [self.rest.size, self.size - self.rest.size])
        placed, every = self.rest.place(inner), range(len(self.keys))
        found = [each.expand(placed) for each in self.readings]
        zero = np.zeros((self.errors.shape[1], position.shape[1]))

        def total(*key: int) -> Array:
            parts = [each[key] for each in found if key in each]
            return sum(parts[1:], parts[0]) if parts else zero

        upper = {(k, j): total(k, j) for k in every for j in every[k:]}
        information = [[upper[min(k, j), max(k, j)] for j in every] for k in every]
        canonical = [
            sum((own[j] * self.reference[j, :, None] for j in every), total(k))
            for k, own in enumerate(information)
        ]
        root = np.eye(len(every))[..., None, None] * self.errors[..., None]
        whole = xp.stack([xp.stack(each) for each in information])
        noise = gather(stack([noise, zero[:1]]), self.noises)
        values, more = eliminate(whole, xp.stack(canonical), root).draw(noise, [])
        own = zip(self.keys, values, self.units, strict=True)
        effects = {key: [gather(each, units)] for key, each, units in own}
        return placed._replace(
            effects=placed.effects | effects, log_density=placed.log_density + more
        )


def true_values_last(fitted: Approximation) -> Mapped | None:
    """None if there are no such values, or if a Newton step could not be trusted."""
    terms, likelihoods = fitted.submodel.terms, fitted.expander.likelihoods
    keys = [(k, 0) for k, term in terms.items() if isinstance(term.prior, TrueValues)]
    if not (keys and fitted.submodel.composed) or likelihoods[0].observation.prior_only:
        return None
    whole, turn = make_map(fitted, crossed=False)
    found = _assemble(fitted, keys, whole, turn)
    check_one_mode(found, fitted)
    blocks = []
    for block, conditional in zip(fitted.blocks, whole.blocks, strict=True):
        count = sum(key in keys for key in block.keys)
        if not set(block.keys[:count]) <= set(keys):
            return None
        if count < len(block.keys):
            own: Any = conditional
            blocks.append(replace(own, skipped=count, dense=0) if count else own)
    if not all(each.observation.family.concave for each in found.readings):
        return None
    found = replace(found, rest=replace(whole, blocks=tuple(blocks)))
    return Mapped(found, turn, fitted.base, found.work)


def _assemble(
    fitted: Approximation, keys: list[Key], whole: Reparameterisation, turn: np.ndarray
) -> TrueValuesLast:
    submodel, expander = fitted.submodel, fitted.expander
    references = [fitted.effects[fitted.structure.places[key][0]] for key in keys]
    firsts = np.cumsum([0, *map(len, references)])

    # For each likelihood, (variable, row): the level that a row reads, or −1.
    levels: dict[int, np.ndarray] = {}
    for (number, _), part in zip(submodel.slots, submodel.parts, strict=True):
        for each in (each for each in part.indexed if each.key in keys):
            own = levels.setdefault(number, np.full((len(keys), len(each.index)), -1))
            k = keys.index(each.key)
            own[k] = np.where(each.values[:, 0] != 0, firsts[k] + each.index, -1)
    pairs = np.hstack(
        [np.array([k, own.max(0)])[:, k >= 0] for own in levels.values() for k in own]
    )
    graph = sparse.coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (firsts[-1],) * 2)
    count, unit_of = connected_components(graph, directed=False)
    bases = expander.by_slot(submodel.slots, fitted.base)
    spreads = expander.by_slot(fitted.slots, fitted.spread)
    turns = dict(zip(submodel.slots, (turn[e] for e in submodel.columns), strict=True))

    placed = submodel.effects.keys() - keys

    def reading(number: int, last: np.ndarray) -> _Reading:
        used = np.flatnonzero(last >= 0)
        rows = np.full(count, len(used))
        rows[unit_of[last[used]]] = np.arange(len(used))
        data = expander.likelihoods[number].take(used := np.append(used, used[0]))
        loadings, others, own = {}, {}, []
        for place, name in enumerate(data.predictors):
            indexed, base = data.rows[name].indexed, bases[number, place][used]
            for each in (each for each in indexed if each.key in keys):
                loadings[k := keys.index(each.key), place] = each.values
                base = base + each.values[:, 0] * references[k][each.index]
            others[name] = data.rows[name]._replace(
                indexed=tuple(each for each in indexed if each.key in placed),
                dense=tuple(
                    each for each in data.rows[name].dense if each.key in placed
                ),
            )
            own.append((base, turns[number, place]))
        tiles = Cutting(1, 1, len(used)).cut(
            replace(data, rows=others), *zip(*own, strict=True)
        )
        family = range(len(data.observation.predictors))
        return _Reading(
            observation=data.observation,
            constants=data.constants,
            parts=jax.tree.map(lambda a: a[0], tiles.parts),
            statistic=jax.tree.map(lambda a: a[:, None], data.statistic),
            weight=np.append(data.weight[:-1], 0)[:, None],
            loadings=loadings,
            steps=[spreads[number, place][used, None] for place in family],
            rows=rows,
        )

    units = tuple(np.split(unit_of, firsts[1:-1]))
    shape = len(keys), count
    reference = np.zeros(shape)
    errors = np.ones(shape)
    noises = np.full(shape, firsts[-1])
    for k, (key, at) in enumerate(zip(keys, units, strict=True)):
        prior: Any = submodel.terms[key[0]].prior
        reference[k, at], errors[k, at] = references[k], prior.errors[:, 0]
        noises[k, at] = np.arange(firsts[k], firsts[k + 1])
    return TrueValuesLast(
        rest=whole,
        keys=tuple(keys),
        readings=tuple(reading(number, own.max(0)) for number, own in levels.items()),
        reference=reference,
        errors=errors,
        noises=noises,
        units=units,
    )
