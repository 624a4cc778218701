"""What areal and temporal terms share: one effect a level, tied to its neighbours'.

The effects are sd · x, where x has a precision matrix Q made from the graph's
Laplacian. An intrinsic Q is singular, and x then has no mass in its null space.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from foliax._arrays import Array, gather, xp
from foliax.errors import InputError
from foliax.inference import Variable
from foliax.priors import Beta, HalfStudentT
from foliax.regression.blocks import Effects, Indexed, Loadings, Penalty, Scale, pytree
from foliax.regression.formula._calls import bind
from foliax.regression.formula._syntax import Node
from foliax.regression.terms._context import NU, Context, prefix_of
from foliax.regression.terms._hyperpriors import Scalars
from foliax.regression.terms._term import (
    Draws,
    Hyperparameter,
    Lookup,
    ModelTerm,
    Parameter,
    Term,
    TermPrior,
    Unpacked,
)


@pytree
class OneSd(TermPrior):
    """Its hyperparameters are log sd, in the sampler's units, and any rho's logit."""

    scalars: Scalars
    log_typical: np.ndarray
    """(hyperparameters, 1): takes them from the user's units to the sampler's."""

    def unpack(self, free: Array, local: Array) -> Unpacked:
        log_prior, values = self.scalars.unpack(free - self.log_typical)
        return Unpacked(log_prior, {"scalars": values}, (Scale.of_sd(xp.exp(free[0])),))


@dataclass(frozen=True, kw_only=True)
class Penalised(Term):
    """A term of one predictor, with one effect for each of some labels, and one sd."""

    predictor: str

    @property
    def variable(self) -> str:
        return prefix_of(self.predictor) + self.name

    def effects(self, draws: Draws) -> Lookup:
        return draws.by_level(self.variable)[1]

    def _specified(
        self,
        context: Context,
        labels: Any,
        penalty: Penalty,
        *arrays: Any,
        typical: float = 1.0,
        prior: type[OneSd] = OneSd,
    ) -> ModelTerm:
        """A `prior` other than `OneSd` has a rho, and the `arrays` for its own fields.

        `typical` is the effects' size when the sd that users know is 1. That sd's
        default prior has a heavy tail, since a quick wiggle needs a huge one.
        """
        sd, rho = f"{self.name}_sigma", f"{self.name}_rho"
        prefix = prefix_of(self.predictor)
        default = HalfStudentT(NU, context.width / typical)
        priors = {prefix + sd: context.pick(default, sd, self.name)}
        if prior is not OneSd:
            priors[prefix + rho] = context.pick(Beta(1.0, 1.0), rho)
        count = len(priors)
        scalars = Scalars.of(priors.values(), ("log", "logit")[:count])
        effects = Variable(self.variable, {f"{self.variable}_dim": labels})
        starts = Hyperparameter.sd(context.spread), Hyperparameter()
        links = ("log", typical), ("stretched" if penalty.markov else "logit", 1.0)
        every = zip(starts, priors.values(), links, strict=False)
        return ModelTerm(
            name=self.name,
            predictors=(self.predictor,),
            priors=priors,
            parameters={
                "scalars": Parameter(list(map(Variable, priors))),
                "effects": Parameter([effects], shown=False),
            },
            prior=prior(scalars, np.log([[typical], [1.0]])[:count], *arrays),
            hyperparameters=tuple(start.under(p, *link) for start, p, link in every),
            effects=(Effects(1, len(labels), penalty),),
            loadings=self.loadings,
        )


@dataclass(frozen=True, kw_only=True)
class Field(Penalised):
    node: Node
    levels: tuple[str, ...]
    """Every area of the map, or every step from the first time to the last, whether or
    not it has rows."""
    index: np.ndarray
    """Each row's position in `levels`."""
    edges: np.ndarray
    """(edges, 2): each pair of neighbours once."""

    section, noun, role = "fields", "A field", "label"

    @classmethod
    def argument(cls, node: Node) -> Node:
        nested = (a.kind == "chain" and a.value == ("|",) for a in node.arguments)
        if dict(node.keywords).keys() & {"by", "gr"} or any(nested):
            raise InputError(
                f"{node.text} is not supported. All rows share one series or map, "
                "whatever their group."
            )
        signature = (lambda area: None) if cls.along == "area" else lambda time: None
        return bind(node, signature).args[0]

    @classmethod
    def uses(cls, piece: Node) -> Iterator[tuple[Node, str, bool]]:
        yield cls.argument(piece), cls.role, cls.as_text

    @property
    def kind(self) -> str:
        return self.node.value

    @property
    def loadings(self) -> Mapping[str, Loadings]:
        ones = np.ones((len(self.index), 1))
        return {self.predictor: Loadings((Indexed(self.index, ones),))}

    @cached_property
    def degrees(self) -> np.ndarray:
        return np.bincount(self.edges.ravel(), minlength=len(self.levels)).astype(float)

    @cached_property
    def laplacian(self) -> sparse.csr_array:
        steps = differences(self.edges, len(self.levels))
        return sparse.csr_array(steps.T @ steps)

    def intrinsic(self) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
        """The Laplacian, a root of its pseudo-inverse, and each level's component.

        One level of each component is pinned, and the result centred. An island is
        standard normal.
        """
        from scipy.sparse.csgraph import connected_components

        component = connected_components(self.laplacian)[1]
        order, blocks = np.argsort(component, kind="stable"), []
        for members in np.split(order, np.cumsum(np.bincount(component))[:-1]):
            block = np.ones((1, 1))
            if len(free := members[1:]):
                upper = linalg.cholesky(self.laplacian[free][:, free].toarray())
                block = np.pad(linalg.lapack.dtrtri(upper)[0], ((1, 0), (0, 0)))  # pyright: ignore[reportAttributeAccessIssue]
                block -= block.mean(0)
            blocks.append(block)
        root = np.asarray(linalg.block_diag(*blocks))[np.argsort(order)]
        return self.laplacian + diagonal(self.degrees == 0), root, component

    def _with_fixed(self, context: Context, matrix: Any, root: np.ndarray) -> ModelTerm:
        """With a Q that has no parameters, sampled in units of its typical effect."""
        penalty, sizes = standardised(matrix, root, np.zeros(len(root), int))
        return self._specified(context, self.levels, penalty, typical=float(sizes[0]))


def standardised(
    matrix: Any, root: np.ndarray, component: np.ndarray
) -> tuple[Penalty, np.ndarray]:
    """Scaled so that the variances in each component have geometric mean 1, and what
    each level's effect was divided by. The `root` is used up."""
    log_sds = 0.5 * np.log(np.einsum("ij,ij->i", root, root))
    sizes = np.exp(np.bincount(component, log_sds) / np.bincount(component))[component]
    root /= sizes[:, None]
    return Penalty([sparse.csr_array(matrix * sizes[:, None] ** 2)], root), sizes


def quadratic_forms(x: Array, diagonals: Array, edges: Array) -> Array:
    """xᵀMx for some diagonal matrices M, and last for the Laplacian."""
    steps = gather(x, edges[:, 0]) - gather(x, edges[:, 1])
    return xp.vstack([xp.matmul(diagonals, x**2), (steps**2).sum(0)])


def differences(edges: np.ndarray, size: int) -> sparse.csr_array:
    signs, starts = np.tile([1.0, -1.0], len(edges)), 2 * np.arange(len(edges) + 1)
    return sparse.csr_array((signs, edges.ravel(), starts), (len(edges), size))


def diagonal(values: np.ndarray) -> Any:
    return sparse.diags_array(values.astype(float), format="csr")
