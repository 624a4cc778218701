"""`(1 | gr(g, by=f))`: group effects with a covariance for each level of `f`.

Every level of `g` lies in one class of `f`, and its effects are N(0, Σ of that class).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import batched
from typing import Any, Self

import numpy as np

from foliax._arrays import Array, gather, split, xp
from foliax.errors import InputError
from foliax.priors import Prior
from foliax.regression.blocks import Scale, pytree
from foliax.regression.data._levels import check_known
from foliax.regression.data._texts import check_spellings
from foliax.regression.formula._algebra import Grouping
from foliax.regression.terms._context import Context
from foliax.regression.terms._covariance import Covariance
from foliax.regression.terms._group import Group
from foliax.regression.terms._group_coding import factor_of
from foliax.regression.terms._group_prior import covariance_prior, standardise
from foliax.regression.terms._term import (
    Conditional,
    Draws,
    Lookup,
    ModelTerm,
    Site,
    TermPrior,
    Unpacked,
)

MAX_CLASSES = 50
"""Each adds to the compiled code. More would call for a prior that pools their sds."""


@dataclass(frozen=True, kw_only=True)
class ByClass(Group):
    axis: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    classes: np.ndarray = field(default_factory=lambda: np.empty(0))
    """Each level's position on that axis."""

    options = ("by",)

    def _with_option(self, piece: Grouping, site: Site) -> Self:
        evaluator, text = site.evaluator, piece.factor[0].text
        factor = evaluator.factor(factor_of(piece)[1]["by"])
        state = evaluator.state(text)
        if not state and not factor.declared:
            check_spellings(factor)
        labels = state.setdefault("classes", list(factor.labels))
        fitted = state.setdefault("levels", len(self.levels))
        if len(labels) > MAX_CLASSES:
            raise InputError(
                f"In {text}: {factor.name!r} has {len(labels):,} levels, and the limit "
                f"is {MAX_CLASSES}."
            )
        positions = np.arange(len(factor.labels))
        check_known(factor, np.where(positions < len(labels), 0, -1), labels, "level")
        classes = evaluator.across.examples(factor.codes, self.index, len(self.levels))
        # A fitted level's effects are known, whatever class a new row gives it.
        mixed = (classes[self.index] != factor.codes) & (
            evaluator.training | (self.index >= fitted)
        )
        if mixed.any():
            row = int(mixed.argmax())
            both = (labels[i] for i in (factor.codes[row], classes[self.index[row]]))
            raise InputError(
                f"In {text}: each level of {self.name!r} must lie in one of "
                f"{factor.name!r}, but {self.levels[self.index[row]]!r} is in "
                + " and in ".join(map(repr, both))
                + ". If those are different groups, write "
                f"gr({self.name}:{factor.name}, …)."
            )
        axis = {f"{self.prefix}{self.name}__by_dim": tuple(labels)}
        return replace(self, axis=axis, classes=classes.astype(np.int32))

    def specify(self, contexts: Mapping[str, Context]) -> ModelTerm:
        term: Any = super().specify(contexts)
        standardised = standardise(self, contexts)
        (labels,) = self.axis.values()
        each = [covariance_prior(self, contexts, standardised, k) for k in labels]
        priors = {name: prior for _, own, _ in each for name, prior in own.items()}
        return replace(
            term,
            priors=priors,
            parameters=self._parameters(self.axis),
            prior=_Prior(tuple(covariance for covariance, *_ in each), self.classes),
            hyperparameters=tuple(one for *_, own in each for one in own),
            effects=(replace(term.effects[0], alike=False),),
            checks=partial(term.checks, names=list(priors), moves=None),
        )

    def _conditional(self, draws: Draws, covariances: np.ndarray) -> Conditional:
        effects = self.effects(draws)
        return lambda at: (effects(at), covariances[self.classes[at]])

    @property
    def _loads(self) -> list[np.ndarray]:
        (labels,) = self.axis.values()
        return [self.classes[self.index] == i for i in range(len(labels))]

    def _new(self, draws: Draws, count: int, known: Lookup) -> Lookup:
        roots = self._roots(draws)
        return lambda at: np.einsum(
            "lijd,ljd->lid", roots[self.classes[at]], self._noise(draws, at)
        )


@pytree
class _Prior(TermPrior):
    """Its hyperparameters are those of each class's `Covariance` in turn."""

    covariances: tuple[Covariance, ...]
    classes: np.ndarray

    def log_mass(self, priors: Sequence[Prior]) -> float:
        each = batched(priors, len(priors) // len(self.covariances))
        return sum(map(Covariance.log_mass, self.covariances, each))

    def unpack(self, free: Array, local: Array) -> Unpacked:
        count = len(self.covariances)
        pairs = zip(
            self.covariances, split(free, [len(free) // count] * count), strict=True
        )
        each = [covariance.unpack(own, local) for covariance, own in pairs]
        values = {
            key: xp.stack([own.values[key] for own in each], 1).reshape(
                -1, free.shape[1]
            )
            for key in each[0].values
        }
        roots = gather(
            xp.stack([own.scales[0].root[:, :, 0] for own in each]), self.classes
        )
        total = sum(own.log_prior for own in each)
        return Unpacked(
            total, values, (Scale(xp.moveaxis(roots, 0, 2)),), each[0].report
        )
