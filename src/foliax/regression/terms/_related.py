"""`(1 | gr(g, cov=A))` and `prec=`: levels whose effects have a known correlation.

The effects are N(0, Σ ⊗ A). For a phylogeny A holds the shared branch lengths. For a
pedigree it is the relationship matrix, whose inverse is sparse. Only levels with rows
are sampled. Given their effects b, others that the matrix holds are

    N(A_nf A_ff⁻¹ b,  Σ ⊗ (A_nn − A_nf A_ff⁻¹ A_fn)).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import linalg

from foliax._devices import digest
from foliax.errors import Advice, InputError, prefixed, unknown
from foliax.regression.blocks import Effects, Penalty
from foliax.regression.data._limits import check_numbers
from foliax.regression.data._values import State
from foliax.regression.formula._algebra import Grouping
from foliax.regression.terms._context import Context
from foliax.regression.terms._given_others import from_precision
from foliax.regression.terms._group import Group
from foliax.regression.terms._group_coding import factor_of
from foliax.regression.terms._related_matrix import (
    check_labels,
    covariance_among,
    learn_matrix,
)
from foliax.regression.terms._term import Conditional, Draws, Lookup, ModelTerm, Site


@dataclass(frozen=True, kw_only=True)
class Related(Group):
    state: State = field(default_factory=dict)
    """The matrix's labels, its packed lower triangle, and whether it is a precision."""

    options = naming = ("cov", "prec")

    @classmethod
    def prepare(cls, pieces: Sequence[Grouping], inputs: Mapping[str, Any]) -> Any:
        given = {} if inputs["matrices"] is None else inputs["matrices"]
        if not isinstance(given, Mapping):
            raise InputError("matrices must be a dict, such as {'A': table}.")
        names = {piece.factor[0].text: _option(piece)[1] for piece in pieces}
        for text, name in names.items():
            if not given:
                raise InputError(
                    f"{text} needs the matrix {name!r} in ", Advice.MATRICES, "."
                )
            if name not in given:
                raise unknown("matrix", name, given)
        for name in given.keys() - names.values():
            raise InputError(
                f"No gr(g, cov=…) or gr(g, prec=…) term uses the matrix {name!r}."
            )
        return given

    def _with_option(self, piece: Grouping, site: Site) -> Self:
        (keyword, name), text = _option(piece), piece.factor[0].text
        state = site.evaluator.state(text)
        with prefixed(f"In {text}: "):
            if not state:
                state.update(learn_matrix(site.inputs[name], name, len(self.levels)))
                state["precision"] = keyword == "prec"
                fingerprint = digest(str(state)).hex()
                site.evaluator.across.agree(f"the matrix {name!r}", fingerprint)
            check_labels(self.levels, state["labels"], name)
        return replace(self, state=state)

    @cached_property
    def covariance(self) -> np.ndarray:
        """A, among its levels."""
        return covariance_among(self.levels, self.state)

    @property
    def typical(self) -> float:
        return float(np.exp(np.log(self.covariance.diagonal()).mean() / 2))

    def specify(self, contexts: Mapping[str, Context]) -> ModelTerm:
        root = linalg.cholesky(self.covariance, lower=True)
        penalty = Penalty([linalg.cho_solve((root, True), np.eye(len(root)))], root)
        effects = Effects(len(self.columns), len(self.levels), penalty)
        return replace(super().specify(contexts), effects=(effects,))

    def _conditional(self, draws: Draws, covariances: np.ndarray) -> Conditional:
        precision = [(1.0, linalg.inv(self.covariance))]
        return from_precision(self.effects(draws), precision, covariances)

    @property
    def _loads(self) -> list[np.ndarray]:
        return [self.covariance.diagonal()[self.index]]

    @property
    def drawn_together(self) -> bool:
        return True

    def _new(self, draws: Draws, count: int, known: Lookup) -> Lookup:
        new = np.arange(count, len(self.levels))
        check_numbers(
            len(self.levels) * len(self.columns) * draws.width,
            f"The levels of {self.name}",
        )
        # The last rows of A's Cholesky factor give the conditional's mean and root.
        root = linalg.cholesky(self.covariance, lower=True)
        fitted = known(np.arange(count)).reshape(count, -1)
        standard = linalg.solve_triangular(root[:count, :count], fitted, lower=True)
        fresh = super()._new(draws, count, known)(new)
        effects = root[count:] @ np.vstack([standard, fresh.reshape(len(new), -1)])
        return lambda levels: effects.reshape(fresh.shape)[levels - count]


def _option(piece: Grouping) -> tuple[str, str]:
    ((keyword, node),) = factor_of(piece)[1].items()
    if node.kind != "literal" or not isinstance(node.value, str):
        raise InputError(f"In {piece.factor[0].text}: {keyword} takes a matrix's name.")
    return keyword, node.value
