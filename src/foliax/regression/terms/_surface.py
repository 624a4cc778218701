"""Smooths of two or three variables: `s(x, z)`, `te(x, z)` and `t2(x, z)`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import prod
from typing import Any

import numpy as np

from foliax.errors import InputError
from foliax.regression.data import AllReduce
from foliax.regression.data._limits import MAX_KNOTS
from foliax.regression.data._values import State
from foliax.regression.formula._algebra import Product, product_name
from foliax.regression.formula._calls import bind
from foliax.regression.formula._evaluate import Evaluator
from foliax.regression.formula._syntax import Node
from foliax.regression.splines import _tensor, _thin_plate
from foliax.regression.splines._basis import measure, on_unit
from foliax.regression.splines._binned import Binned, Ladder, PilotSurface, Size
from foliax.regression.splines._knots import axis_of
from foliax.regression.terms._basis import BasisTerm, check_count
from foliax.regression.terms._smooth import basis_of, period_of
from foliax.regression.terms._term import Piece

MAX_PRODUCTS = 1000
"""Of a tensor product's columns, whose matrix is factorised for every draw."""


@dataclass(frozen=True, kw_only=True)
class Surface(BasisTerm):
    """Its state has the `size` in use, and the `most` that its places allow."""

    def _basis(self, x: np.ndarray, size: Size) -> State:
        raise NotImplementedError

    def _pilot(self, x: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
        """The free columns and the penalised ones, of a basis for these places."""
        raise NotImplementedError

    def _ladder(self, sizes: Sequence[int], limit: int) -> Ladder:
        rungs = [sorted({min(n, most) for n in sizes}) for most in self.state["most"]]
        return Ladder(rungs, limit)

    def pilots(self, across: AllReduce, limit: int, search: bool) -> list[Binned]:
        ladder = Ladder([[n] for n in self.state["size"]], limit)
        ladder = self._ladder(self.sizes, limit) if search else ladder
        return [
            PilotSurface(self._places, self._pilot, ladder, by, across)
            for by in self.multipliers
        ]

    def resized(self, pilots: Sequence[Any], evaluator: Evaluator) -> State:
        ladder = pilots[0].ladder
        needed = max((each.needed for each in pilots), key=prod)
        size = ladder.spare(needed)
        if size == needed != tuple(self.state["most"]):
            evaluator.notes.append(
                f"{self.name} has the most columns that it gets by default, "
                f"{prod(size)}, and the surface may have finer detail than they can "
                "follow."
            )
        x = evaluator.across.joined(self.x)
        return self._basis(x, size) | {"size": list(size)}

    @property
    def sizes(self) -> Sequence[int]:
        raise NotImplementedError

    @property
    def _places(self) -> np.ndarray:
        return self.x


@dataclass(frozen=True, kw_only=True)
class ThinPlate(Surface):
    functions = ("s",)

    @classmethod
    def claims(cls, piece: Piece) -> bool:
        if (
            not (isinstance(piece, Node) and piece.calls("s"))
            or basis_of(piece) == "re"
        ):
            return False
        return any(any(each.columns()) for each in piece.arguments[1:])

    @classmethod
    def arguments(cls, node: Node) -> tuple[tuple[Node, ...], dict[str, Node]]:
        return variables_of(node, 2, lambda *x, k=None, by=None, bs=None: None)

    def learn(self, x: np.ndarray) -> State:
        if self.options.get("bs", "tp") != "tp":
            raise InputError(
                "a smooth of several variables is a thin-plate spline, bs='tp'. For "
                "other margins, write te()."
            )
        check_varying(self.variables, x, 2)
        least, most = x.shape[1] + 2, len(np.unique(x, axis=0))
        k = self.options.get("k", max(least, min(_thin_plate.SIZES[0], most)))
        size = (check_count(k, least, MAX_KNOTS, most),)
        return self._basis(x, size) | {"size": list(size), "most": [most]}

    def columns(self) -> np.ndarray:
        return _thin_plate.thin_plate_columns(self.state, self.x)

    @property
    def sizes(self) -> Sequence[int]:
        return _thin_plate.SIZES

    def _basis(self, x: np.ndarray, size: Size) -> State:
        return _thin_plate.learn_thin_plate(x, *size)

    def _pilot(self, x: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
        return _thin_plate.thin_plate_pilot(x, size)


@dataclass(frozen=True, kw_only=True)
class Tensor(Surface):
    functions = ("te", "t2")

    @classmethod
    def arguments(cls, node: Node) -> tuple[tuple[Node, ...], dict[str, Node]]:
        signature = lambda *x, k=None, by=None, bs=None, period=None: None  # noqa: E731
        return variables_of(node, 2, signature)

    def learn(self, x: np.ndarray) -> State:
        check_varying(self.variables, x, 3)
        most = [
            len(axis_of(measure(own, period), np.unique(own)).values)
            for own, period in zip(x.T, self._periods, strict=True)
        ]
        size = tuple(
            check_count(
                max(3, min(self.sizes[0], n)) if k is None else k, 3, MAX_KNOTS, n
            )
            for k, n in zip(self._each("k"), most, strict=True)
        )
        if prod(size) > MAX_PRODUCTS:
            raise InputError(
                f"the margins make {prod(size):,} columns, and the limit is "
                f"{MAX_PRODUCTS:,}."
            )
        return self._basis(x, size) | {"size": list(size), "most": most}

    def columns(self) -> np.ndarray:
        return _tensor.tensor_columns(self.state["margins"], self.x, self._separate)[1]

    @property
    def sizes(self) -> Sequence[int]:
        return _tensor.SIZES

    @property
    def free(self) -> Sequence[Product]:
        pairs = zip(self.variables, self._periods, strict=True)
        return list(_subsets([node for node, period in pairs if period is None]))

    @property
    def shares(self) -> tuple[Sequence[str], np.ndarray]:
        factors, shares = _tensor.penalties(self.state["margins"], self._separate)
        sets = range(1, 2 ** len(self.variables)) if self._separate else (1, 2, 4)
        labels = [
            product_name(tuple(v for j, v in enumerate(self.variables) if i >> j & 1))
            for i in sets
        ]
        return labels[: shares.shape[1]], shares[factors > 0]

    def _basis(self, x: np.ndarray, size: Size) -> State:
        return {"margins": list(map(_tensor.learn_margin, x.T, size, self._periods))}

    def _pilot(self, x: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
        """It has natural margins, of which a level of `by` may lack some."""
        kept = [j for j, own in enumerate(x.T) if len(np.unique(own.round(9))) > 2]
        if not kept:
            return np.ones((len(x), 1)), x - x.mean(0)
        x = x[:, kept].round(9)
        margins = list(map(_tensor.learn_margin, x.T, np.take(size, kept)))
        return _tensor.tensor_columns(margins, x, separate=False)

    @property
    def _places(self) -> np.ndarray:
        return np.column_stack([*map(on_unit, self.state["margins"], self.x.T)])

    @property
    def _separate(self) -> bool:
        return self.name.startswith("t2")

    @property
    def _periods(self) -> list[float | None]:
        """One period serves the margins that `bs` makes cyclic."""
        bases, periods = self._each("bs"), self._each("period")
        if not isinstance(self.options.get("period"), list | tuple) and "cc" in bases:
            periods = [periods[0] if each == "cc" else None for each in bases]
        return list(map(period_of, bases, periods))

    def _each(self, keyword: str) -> list[Any]:
        given, count = self.options.get(keyword), len(self.variables)
        given = list(given) if isinstance(given, list | tuple) else [given] * count
        if len(given) != count:
            raise InputError(f"{keyword} takes one value, or one for each variable.")
        return given


def variables_of(
    node: Node, least: int, signature: Any
) -> tuple[tuple[Node, ...], dict[str, Node]]:
    given = bind(node, signature).arguments
    variables = given.pop("x", ())
    if not least <= len(variables) <= 3:
        raise InputError(f"In {node.text}: give {least} to 3 variables.")
    return variables, given


def check_varying(variables: Sequence[Node], x: np.ndarray, least: int) -> None:
    for node, own in zip(variables, x.T, strict=True):
        if (count := len(np.unique(own))) < least:
            raise InputError(
                f"{node.text} needs {least} distinct values or more, and has {count}."
            )


def _subsets(nodes: Sequence[Node]) -> Iterator[Product]:
    return (each for n in range(len(nodes) + 1) for each in combinations(nodes, n))
