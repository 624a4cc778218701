"""`car(area)`, `icar(area)` and `bym2(area)`: an effect for each area of a map.

With D the numbers of neighbours and W the adjacency matrix, car has Q = D − ρW and icar
has Q = D − W. BYM2 is sd (√ρ u + √(1 − ρ) v), for independent v, and an icar u whose
variances have geometric mean 1 in each component of the map (Riebler et al. 2016;
Freni-Sterrantino et al. 2018).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg

from foliax._arrays import Array, special, stack, xp
from foliax._elementary import log
from foliax.errors import Advice, InputError, prefixed
from foliax.regression.blocks import Effects, Loadings, Penalty, Scale, pytree
from foliax.regression.data._levels import check_known, match
from foliax.regression.data._maps import learn_map
from foliax.regression.data._values import as_factor
from foliax.regression.formula._syntax import Node
from foliax.regression.terms._context import Context
from foliax.regression.terms._field import (
    Field,
    OneSd,
    diagonal,
    quadratic_forms,
    standardised,
)
from foliax.regression.terms._term import ModelTerm, Parameter, Site, Term, Unpacked


@dataclass(frozen=True, kw_only=True)
class Areal(Field):
    functions, along, as_text = ("car", "icar", "bym2"), "area", True

    @classmethod
    def argument(cls, node: Node) -> Node:
        if node.calls("car") and dict(node.keywords).keys() & {"gr", "type"}:
            raise InputError(
                f"{node.text} is not supported. Give the map as adjacency=, and write "
                "car(area) for brms's escar, icar(area) for its icar and esicar, or "
                "bym2(area)."
            )
        return super().argument(node)

    @classmethod
    def prepare(cls, pieces: Sequence[Node], inputs: Mapping[str, Any]) -> Any:
        """The map of each piece."""
        adjacency = inputs["adjacency"]
        names = {node: cls.argument(node).text for node in pieces}
        if adjacency is not None and not names:
            raise InputError(
                Advice.ADJACENCY,
                " is given, but the formula has no car(), icar() or bym2() term.",
            )
        columns = set(names.values())
        if not (isinstance(adjacency, Mapping) and adjacency.keys() & columns):
            if adjacency is not None and len(columns) > 1:
                raise InputError(
                    "The formula has areas in several columns, so ",
                    Advice.MAP_PER_COLUMN,
                    ".",
                )
            adjacency = dict.fromkeys(names.values(), adjacency)
        maps = {node: adjacency.get(name) for node, name in names.items()}
        for node, found in maps.items():
            if found is None:
                raise InputError(
                    f"{node.text} needs ",
                    Advice.ADJACENCY,
                    f", to say which areas of {names[node]!r} are neighbours.",
                )
        return maps

    @classmethod
    def build(cls, pieces: Sequence[Node], site: Site) -> dict[Any, Term]:
        found, evaluator = {}, site.evaluator
        for node in pieces:
            areas = evaluator.variable(cls.argument(node))
            state = evaluator.state(node.text)
            with prefixed(f"In {node.text}: "):
                factor = as_factor(areas)
                if not state:
                    evaluator.notes += learn_map(state, factor, site.inputs[node])
                positions = match(factor.levels, state["areas"])
                check_known(factor, positions, state["areas"], "area")
            found[node] = cls(
                name=node.text,
                predictor=site.predictor,
                node=node,
                levels=tuple(map(str, state["areas"])),
                index=positions[factor.codes].astype(np.int32),
                edges=np.array(state["edges"], np.int32),
            )
        return found

    def specify(self, contexts: Mapping[str, Context]) -> ModelTerm:
        context = contexts[self.predictor]
        if self.kind == "car":
            return self._proper(context)
        if self.kind == "icar":
            return self._with_fixed(context, *self.intrinsic()[:2])
        penalty = standardised(*self.intrinsic())[0]
        term = self._specified(context, self.levels, penalty, prior=_BYM2)
        (total,) = term.parameters["effects"].variables
        (loading,) = self.loadings[self.predictor].indexed
        both = [total, replace(total, name=f"{total.name}_spatial")]
        loadings = Loadings((loading, replace(loading, key=(0, 1))))
        return replace(
            term,
            parameters=term.parameters | {"effects": Parameter(both, shown=False)},
            effects=(*term.effects, Effects(1, len(self.levels))),
            loadings={self.predictor: loadings},
        )

    def _proper(self, context: Context) -> ModelTerm:
        linked = np.flatnonzero(self.degrees)
        scale = self.degrees[linked] ** -0.5
        matrix = self.laplacian[linked][:, linked].toarray() * scale * scale[:, None]
        spectrum = linalg.eigvalsh(matrix, overwrite_a=True)[:, None]
        diagonals = np.vstack([self.degrees, self.degrees == 0])
        matrices = [*map(diagonal, diagonals), self.laplacian]
        penalty = Penalty(matrices, diagonal=diagonals.sum(0))
        arrays = diagonals, self.edges, np.where(spectrum > 1e-12, spectrum, 0)
        return self._specified(context, self.levels, penalty, *arrays, prior=_ProperCAR)


@pytree
class _ProperCAR(OneSd):
    """Q is (1 − ρ) D + ρ (D − W), and 1 for an island. Up to a constant its determinant
    is Π (1 − ρ + ρλ), over the `spectrum` λ of the normalised Laplacian."""

    diagonals: np.ndarray
    edges: np.ndarray
    spectrum: np.ndarray

    def unpack(self, free: Array, local: Array) -> Unpacked:
        found = super().unpack(free, local)
        rho, rest = special.expit(free[1]), special.expit(-free[1])
        weights = xp.stack([rest, xp.ones_like(rho), rho])

        def log_density(x: Array) -> Array:
            forms = weights * quadratic_forms(x, self.diagonals, self.edges)
            return 0.5 * (log(rest + rho * self.spectrum).sum(0) - forms.sum(0))

        scale = Scale(found.scales[0].root, weights, log_density)
        return found._replace(scales=(scale,))


@pytree
class _BYM2(OneSd):
    def unpack(self, free: Array, local: Array) -> Unpacked:
        sds = (xp.exp(free[0]) * xp.sqrt(special.expit(u)) for u in (free[1], -free[1]))
        found = super().unpack(free, local)
        return found._replace(
            scales=tuple(map(Scale.of_sd, sds)),
            report=lambda b: {"effects": stack([b[0][0] + b[1][0], b[0][0]])},
        )
