"""`car(area)`, `icar(area)` and `bym2(area)`: an effect for each area of a map.

With D the numbers of neighbours and W the adjacency matrix, car has Q = D − ρW and icar
has Q = D − W. BYM2 is sd (√ρ u + √(1 − ρ) v), for independent v, and an icar u whose
variances have geometric mean 1 in each component of the map (Riebler et al. 2016;
Freni-Sterrantino et al. 2018).

Times a series, as in `bym2(area):ar1(t)`, each is a `Panel`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from foliax.errors import Advice, InputError, prefixed
from foliax.regression.data._levels import check_known, match
from foliax.regression.data._maps import learn_map
from foliax.regression.data._values import as_factor
from foliax.regression.formula._calls import bind
from foliax.regression.formula._syntax import Node
from foliax.regression.terms._context import Context
from foliax.regression.terms._field import Field
from foliax.regression.terms._field_prior import Process, is_small, is_small_for
from foliax.regression.terms._given_others import (
    can_shift,
    from_precision,
    in_space,
    of_bym2,
)
from foliax.regression.terms._graph import Graph
from foliax.regression.terms._panel import Panel
from foliax.regression.terms._temporal import Temporal
from foliax.regression.terms._term import (
    Conditional,
    Draws,
    ModelTerm,
    Piece,
    Priors,
    Site,
    Term,
)


@dataclass(frozen=True, kw_only=True)
class Areal(Field):
    edges: np.ndarray
    """(edges, 2): each pair of neighbours once."""

    functions, along, as_text = ("car", "icar", "bym2"), "area", True
    crosses = Temporal.functions

    @classmethod
    def claims(cls, piece: Piece) -> bool:
        return isinstance(piece, Node) and cls.halves(piece)[0].calls(*cls.functions)

    @classmethod
    def halves(cls, piece: Node) -> list[Node]:
        """The call for the map, and then any for the series."""
        nodes = piece.arguments if piece.kind == "chain" else [piece]
        return sorted(nodes, key=lambda node: not node.calls(*cls.functions))

    @classmethod
    def uses(cls, piece: Node) -> Iterator[tuple[Node, str, bool]]:
        yield cls.argument(piece), cls.role, cls.as_text
        for node in cls.halves(piece)[1:]:
            yield from Temporal.uses(node)

    @classmethod
    def argument(cls, node: Node) -> Node:
        node = cls.halves(node)[0]
        if node.calls("car") and dict(node.keywords).keys() & {"gr", "type"}:
            raise InputError(
                f"{node.text} is not supported. Give the map as adjacency=, and write "
                "car(area) for brms's escar, icar(area) for its icar and esicar, or "
                "bym2(area)."
            )
        nested = (a.chains("|") for a in node.arguments)
        if dict(node.keywords).keys() & {"by", "gr"} or any(nested):
            raise InputError(
                f"{node.text} is not supported. All rows share one map, whatever their "
                f"group. For one that changes in time, write {node.value}(area):ar1(t)."
            )
        return bind(node, lambda area: None).args[0]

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
        found = {}
        for piece in pieces:
            node, *others = cls.halves(piece)
            found[piece] = space = cls._over_map(node, site, piece)
            for other in others:
                if "by" in Temporal.arguments(other):
                    raise InputError(f"In {piece.text}: space by time takes no by=.")
                found[piece] = panel = Panel(
                    name=piece.text,
                    predictor=site.predictor,
                    time=Temporal.shared(other, site, piece.text),
                    space=space,
                    members=space.levels,
                    member_index=space.index,
                    fitted=len(space.levels),
                )
                if site.evaluator.training:
                    panel.check_size()
        return found

    @classmethod
    def _over_map(cls, node: Node, site: Site, piece: Node) -> Self:
        evaluator = site.evaluator
        areas = evaluator.variable(cls.argument(node))
        state = evaluator.state(node.text)
        with prefixed(f"In {piece.text}: "):
            factor = as_factor(areas)
            if not state:
                evaluator.notes += learn_map(state, factor, site.inputs[piece])
            positions = match(factor.levels, state["areas"])
            check_known(factor, positions, state["areas"], "area")
        return cls(
            name=node.text,
            predictor=site.predictor,
            node=node,
            levels=tuple(map(str, state["areas"])),
            index=positions[factor.codes].astype(np.int32),
            edges=np.array(state["edges"], np.int32),
        )

    @cached_property
    def graph(self) -> Graph:
        return Graph(len(self.levels), self.edges)

    def process(self, dense: bool) -> Process:
        if self.kind == "car":
            return self.graph.proper(dense)
        return self.graph.intrinsic(self.kind == "bym2", dense)

    def given_others(self, draws: Draws, priors: Priors) -> Conditional | None:
        sd, rho = (self.draws_of(draws, name) for name in ("sigma", "rho"))
        effects, graph = self.effects(draws), self.graph
        if self.kind == "bym2":
            spatial = draws.by_level(f"{self.variable}_spatial")[1]
            return of_bym2(graph, effects, spatial, sd=sd, rho=rho)
        if self.kind == "icar":
            free = can_shift(priors, self.predictor, sd / graph.size)
            if graph.components.any() or not free:
                return None
            rho = np.ones_like(sd)
        return from_precision(effects, in_space(graph, rho), sd**2)

    def specify(self, contexts: Mapping[str, Context]) -> ModelTerm:
        context, size = contexts[self.predictor], len(self.levels)
        space = self.process(
            is_small_for(size, context) if self.kind == "icar" else is_small(size)
        )
        return self._of_processes(context, self.axes, space.penalties, space=space)
