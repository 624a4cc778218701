"""`(1 + x | g)`: effects that vary by the levels of a factor.

Each level's effects are N(0, Σ), independently. All the brackets of one formula that
vary by one factor make one term, whose Σ has a diagonal block for each.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from foliax.errors import unknown
from foliax.inference import Variable
from foliax.regression.blocks import Effects, Indexed, Loadings
from foliax.regression.formula._algebra import Grouping, product_name
from foliax.regression.formula._syntax import Node
from foliax.regression.terms._context import Context, prefix_of
from foliax.regression.terms._covariance import (
    correlation_matrices,
    pairs_of,
)
from foliax.regression.terms._group_checks import group_checks
from foliax.regression.terms._group_coding import (
    Bracket,
    Levels,
    code_brackets,
    factor_of,
    index_levels,
)
from foliax.regression.terms._group_prior import covariance_prior, standardise
from foliax.regression.terms._term import (
    SHARED,
    Conditional,
    Draws,
    Lookup,
    ModelTerm,
    Parameter,
    Piece,
    Priors,
    Site,
    Term,
    known_or_new,
)


class Column(NamedTuple):
    """One that varies, such as `f[b]` of the term `f`."""

    predictor: str
    term: str
    label: str
    """In its brackets, or empty."""
    values: np.ndarray


class Shared(NamedTuple):
    """The place of one response's term in that which several responses share."""

    runs: tuple[int, ...]
    """The joint term's."""
    columns: tuple[int, ...]
    """Where its own columns are in the joint term."""


@dataclass(frozen=True, kw_only=True)
class Group(Term):
    """Its name is the factor's."""

    brackets: tuple[Bracket, ...]
    grouped_by: frozenset[str]
    """The table's columns that make the factor."""
    call: str | None
    """The `gr()` or the like that stands for the factor, as it is written."""
    shared: Shared | None = None
    joint: bool = False
    """It holds several responses' brackets, whose own terms give the loadings."""

    section, functions, along = "groups", ("gr",), "group"
    options: ClassVar[tuple[str, ...]] = ()
    """The arguments of `gr()` that make a term of this kind."""

    @classmethod
    def claims(cls, piece: Piece) -> bool:
        if not isinstance(piece, Grouping):
            return False
        given = factor_of(piece)[1].keys()
        known = sorted(name for k in Group.__subclasses__() for name in k.options)
        for name in given - known:
            raise unknown("argument of gr():", name, known, "argument")
        return cls is Group or not given.isdisjoint(cls.options)

    @classmethod
    def uses(cls, piece: Grouping) -> Iterator[tuple[Node, str, bool]]:
        yield from ((node, "number", False) for each in piece.terms for node in each)
        factor, options = factor_of(piece)
        yield from ((node, "group", True) for node in (*factor, *options.values()))

    @classmethod
    def holds_effects(cls, variable: str) -> bool:
        return "|" in variable

    @classmethod
    def build(cls, pieces: Sequence[Grouping], site: Site) -> dict[Any, Term]:
        found = {}
        for piece, brackets in code_brackets(pieces, site, cls._levels).items():
            columns = (name for node in factor_of(piece)[0] for name in node.columns())
            node = piece.factor[0]
            term = cls(
                name=brackets[0].factor,
                brackets=brackets,
                grouped_by=frozenset(columns),
                call=node.text if node.calls(*cls.functions) else None,
            )
            found[piece] = term._with_option(piece, site)
        return found

    @classmethod
    def _levels(cls, piece: Grouping, site: Site) -> Levels:
        factor = factor_of(piece)[0]
        return product_name(factor), *index_levels(factor, site.evaluator)

    def _with_option(self, piece: Grouping, site: Site) -> Self:
        """With what the arguments of its `call` say."""
        return self

    @property
    def typical(self) -> float:
        """The effects' size when their sd is 1."""
        return 1.0

    @property
    def levels(self) -> tuple[str, ...]:
        return self.brackets[0].levels

    @property
    def index(self) -> np.ndarray:
        return self.brackets[0].index

    @cached_property
    def columns(self) -> list[Column]:
        return [
            Column(each.predictor, term.name, name.removeprefix(term.name), values)
            for each in self.brackets
            for term in each.terms
            for name, values in zip(
                term.column_names, each.matrix.T[term.columns], strict=True
            )
        ]

    @property
    def runs(self) -> tuple[int, ...]:
        """The lengths of the runs of columns whose effects are correlated."""
        runs: list[int] = []
        for each in self.brackets:
            width = each.matrix.shape[1]
            width += runs.pop() if each.goes_on else 0
            runs += [width] if each.correlated or each.goes_on else [1] * width
        return tuple(runs)

    @property
    def prefix(self) -> str:
        """Of the variables that concern all its columns."""
        return "" if self.joint else prefix_of(self.brackets[0].predictor)

    @property
    def shared_correlations(self) -> str:
        """The name under which its response's draws have the joint term's."""
        return f"all responses' {self.name}_cor"

    @property
    def loadings(self) -> Mapping[str, Loadings]:
        return self._loadings([each.matrix for each in self.brackets])

    def counts(self, groups: Collection[str]) -> bool:
        return self.grouped_by.issubset(groups)

    def specify(self, contexts: Mapping[str, Context]) -> ModelTerm:
        shift, _, matrices = standardised = standardise(self, contexts)
        covariance, priors, described = covariance_prior(self, contexts, standardised)
        origin = shift * covariance.centred
        far = [
            self._name(self.columns[j], f"|{self.name}") for j in origin.nonzero()[1]
        ]
        note = (
            f"The priors of the sds and correlations by {self.name} apply with the "
            f"columns of {', '.join(far)} centred. The results are uncentred."
        )
        moves = [(c.predictor, contexts[c.predictor].spread) for c in self.columns]
        parameters = self._parameters({})
        return ModelTerm(
            name=self.name,
            predictors=tuple(dict.fromkeys(each.predictor for each in self.brackets)),
            priors=priors,
            parameters=parameters,
            prior=covariance,
            hyperparameters=described,
            effects=(Effects(len(self.columns), len(self.levels)),),
            loadings={} if self.joint else self._loadings(matrices),
            checks=partial(
                group_checks,
                names=list(priors),
                factor=self.name,
                columns=[c[:3] for c in self.columns],
                parameters=parameters,
                runs=self.runs,
                origin=origin,
                moves=moves,
            ),
            notes=(note,) if far else (),
            grouping=f"{self.name} ({len(self.levels):,} levels)",
            moved_priors=bool(far),
        )

    def effects(self, draws: Draws) -> Lookup:
        variables = self._parameters({})["effects"].variables
        counts, parts = zip(*(draws.by_level(v.name) for v in variables), strict=True)

        def known(levels: np.ndarray) -> np.ndarray:
            found = [part(levels) for part in parts]
            return found[0] if len(found) == 1 else np.concatenate(found, axis=1)

        if self.afresh:
            return self._new(draws, 0, known)
        if len(self.levels) == counts[0]:
            return known
        return known_or_new(counts[0], known, self._new(draws, counts[0], known))

    def given_others(self, draws: Draws, priors: Priors) -> Conditional | None:
        """None if they are correlated with another response's effects."""
        if self.shared:
            return None
        roots = self._roots(draws)
        return self._conditional(draws, np.einsum("cikd,cjkd->cijd", roots, roots))

    def _conditional(self, draws: Draws, covariances: np.ndarray) -> Conditional:
        effects = self.effects(draws)
        return lambda at: (effects(at), covariances)

    def variance(self, draws: Draws, predictor: str, weights: np.ndarray) -> np.ndarray:
        """zᵀΣz in each draw, summed over the rows with those weights."""
        own = [j for j, each in enumerate(self.columns) if each.predictor == predictor]
        z = np.array([self.columns[j].values for j in own])
        squares = np.array([z * (weights * each) @ z.T for each in self._loads])
        roots = self._roots(draws)[:, own]
        return np.einsum("cij,cikd,cjkd->d", squares, roots, roots)

    @property
    def _loads(self) -> Sequence[Any]:
        """For each covariance, the multiple of it that each row's effects have."""
        return [1.0]

    def _new(self, draws: Draws, count: int, known: Lookup) -> Lookup:
        """The effects of the levels past the first `count`, which are `known`."""
        root = self._roots(draws)[0]
        return lambda at: np.einsum("ijd,ljd->lid", root, self._noise(draws, at))

    def _noise(self, draws: Draws, levels: np.ndarray) -> np.ndarray:
        """Standard normals, (level, column, draw)."""
        shape = sum((self.shared or self).runs), draws.width
        found = [each.standard_normal(shape) for each in self._streams(draws, levels)]
        return np.reshape(found, (len(levels), *shape))

    def _streams(
        self, draws: Draws, levels: np.ndarray, *names: str
    ) -> Iterator[np.random.Generator]:
        """Random numbers that depend on the term, each level's label and the seed."""
        taken, prefix = set(self.levels), SHARED if self.shared else self.prefix
        for label in map(self.levels.__getitem__, levels):
            whole = label.removesuffix(".0")  # Another row's gap turns 7 into 7.0.
            label = label if whole in taken else whole
            yield draws.random(prefix, self.call or self.name, label, *names)

    def _roots(self, draws: Draws) -> np.ndarray:
        """Of each covariance: (covariance, column, column, draw). They exist even where
        a correlation rounds to 1."""
        parameters, width = self._parameters({}), len(self.columns)
        sds = np.vstack([draws.values(v.name) for v in parameters["sds"].variables])
        sds = sds.reshape(width, -1, draws.width)
        runs, own = self.shared or (self.runs, range(width))
        root = np.tile(np.eye(sum(runs)), (*sds.shape[1:], 1, 1))
        if max(runs) > 1:
            name = f"{self.prefix}{self.name}_cor"
            found = draws.values(self.shared_correlations if self.shared else name)
            root = correlation_matrices(runs, found.reshape(-1, *sds.shape[1:]))
            values, vectors = np.linalg.eigh(root)
            root = (vectors * np.sqrt(values.clip(0))[..., None, :]) @ vectors.mT
        return root.transpose(0, 2, 3, 1)[:, own] * sds.swapaxes(0, 1)[:, :, None]

    def _loadings(self, matrices: Sequence[np.ndarray]) -> dict[str, Loadings]:
        """With these columns for each bracket. Neighbours share one loading."""
        found: dict[str, list[Indexed]] = {}
        firsts = accumulate((matrix.shape[1] for matrix in matrices), initial=0)
        for each, matrix, first in zip(self.brackets, matrices, firsts, strict=False):
            own = found.setdefault(each.predictor, [])
            if own and own[-1].columns.stop == first:
                first, matrix = own[-1].first, np.hstack([own.pop().values, matrix])
            own.append(Indexed(self.index, matrix, first))
        return {name: Loadings(tuple(own)) for name, own in found.items()}

    def _parameters(self, axis: Mapping[str, Sequence[str]]) -> dict[str, Parameter]:
        """The sds and correlations get a last `axis` if there are several sets."""
        sds, effects = [], []
        for each in self.brackets:
            prefix = prefix_of(each.predictor)
            levels = {f"{prefix}{self.name}__factor_dim": self.levels}
            for term in each.terms:
                name = f"{prefix}{term.name}|{self.name}"
                own = {} if term.labels is None else {f"{name}__expr_dim": term.labels}
                sds.append(Variable(f"{name}_sigma", {**own, **axis}))
                effects.append(Variable(name, own | levels))
        found = {"sds": Parameter(sds)}
        names = [self._name(column) for column in self.columns]
        if pairs := [f"{names[i]}, {names[j]}" for i, j in pairs_of(self.runs).T]:
            name = f"{self.prefix}{self.name}_cor"
            found["cor"] = Parameter([Variable(name, {f"{name}_dim": pairs, **axis})])
        return found | {"effects": Parameter(effects, shown=False)}

    def _name(self, column: Column, bar: str = "") -> str:
        prefix = prefix_of(column.predictor).removeprefix(self.prefix)
        return f"{prefix}{column.term}{bar}{column.label}"
