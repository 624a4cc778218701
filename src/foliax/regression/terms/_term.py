"""What every kind of term gives. docs/terms.md shows how to add one.

A `Term` is a piece of a formula in some rows. With priors it becomes a `ModelTerm`,
which is plain data, and whose `TermPrior` is all of the term that is ever compiled.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np
from scipy import special

from foliax._arrays import Array, stack
from foliax.errors import InputError
from foliax.inference import Variable
from foliax.priors import Prior
from foliax.regression.blocks import Effects, Loadings, Moments, Scale, pytree
from foliax.regression.formula._algebra import Grouping, Product, Right
from foliax.regression.formula._evaluate import Evaluator
from foliax.regression.formula._syntax import Node
from foliax.regression.terms._context import Context

type Piece = Node | Grouping
type Lookup = Callable[[np.ndarray], np.ndarray]
"""From positions of levels to a new array of their effects: (level, column, draw)."""
type Conditional = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From positions of levels to the normal prior of each, given all the others: how far
its effects lie from their mean, and their covariance, (level or 1, column, column,
draw)."""
type Priors = Mapping[str, Prior]

SHARED = "`shared`"
"""Starts the names of random numbers that are the same for all responses."""

_RANGES: dict[str, tuple[tuple[float, float], Callable[[np.ndarray], np.ndarray]]] = {
    "log": ((0, np.inf), np.log),
    "logit": ((0, 1), special.logit),
    "excess": ((1, np.inf), lambda x: np.log(x - 1)),
    "identity": ((-np.inf, np.inf), np.positive),
    "stretched": ((-1, 1), lambda x: 2 * np.arctanh(x)),
}


class Site(NamedTuple):
    """Where a term is built."""

    predictor: str
    evaluator: Evaluator
    inputs: Any = None
    """What its kind's `prepare` returned, in the training rows."""


class Draws(Protocol):
    """A fit's draws by a variable's name. Any classes count as further draws."""

    @property
    def width(self) -> int: ...

    def __contains__(self, name: str) -> bool: ...

    def values(self, name: str) -> np.ndarray:
        """(element, draw)"""
        ...

    def by_level(self, name: str) -> tuple[int, Lookup]:
        """How many levels the variable has on its last axis, and their effects."""
        ...

    def random(self, *names: str) -> np.random.Generator:
        """Numbers that depend only on the prediction's seed and on the names."""
        ...


class Hyperparameter(NamedTuple):
    """On an unconstrained scale."""

    start: float = 0.0
    is_log_scale: bool = False
    """It is the logarithm of something in the predictor's units."""
    plateau: Literal["low", "high", "both", "none", "group"] = "both"
    """The side on which the likelihood can level off. A group's sd often lies there."""
    column: int | None = None
    """The column of the term's effects, if it is the log sd of one."""
    bounds: tuple[float, float] = (-np.inf, np.inf)
    """Equal ones fix it."""
    restricted: bool = False
    """Those are the limits of a prior that restricts."""
    span: tuple[float, float] | None = None
    """Where to look for other modes, if it is no sd."""

    @classmethod
    def sd(cls, spread: float, column: int = 0, plateau: Any = "low") -> Self:
        """A log sd, which starts at half the `spread` that it could explain."""
        return cls(np.log(spread / 2), True, plateau, column)

    def under(self, prior: Prior, link: str = "log", unit: float = 1.0) -> Self:
        """Within that prior's bounds, if it is link(unit · the prior's parameter).

        The link is "log", "logit", "identity", "excess", the log of x − 1, or
        "stretched", the logit of (1 + x) / 2.
        A term that does not ask for this refuses priors that restrict.
        """
        if not prior.restricts:
            return self
        (least, most), function = _RANGES[link]
        ends = np.clip(prior.limits, least, most) * unit
        with np.errstate(divide="ignore"):
            lower, upper = function(ends).tolist()
        if lower == upper and np.isinf(lower):
            raise InputError(
                f"{prior} leaves no value to a parameter that lies strictly between "
                f"{least:g} and {most:g}."
            )
        margin = min(upper - lower, 2) / 4
        start = float(np.clip(self.start, lower + margin, upper - margin))
        return self._replace(start=start, bounds=(lower, upper), restricted=True)


class Parameter(NamedTuple):
    """Variables of the trace, whose numbers come as one array: (elements, chains)."""

    variables: Sequence[Variable]
    shown: bool = True
    """Summaries show them without being asked for levels."""
    rank: int = 0
    """−1 puts them before the predictor's other variables, and 1 after."""


class Check(NamedTuple):
    """A parameter as its prior sees it. Values that terms give under one name add
    up."""

    name: str
    values: np.ndarray
    """(element, draw)"""
    link: str = "identity"
    """As `Hyperparameter.under` takes it."""
    moves: tuple[str, float] | None = None
    """The predictor or the family's parameter that it moves, and the unit of that."""
    columns: Callable[[Any], Any] | None = None
    """From that `Predictor`: how far it moves in each row, in each of some ways."""
    is_sd: bool = False
    runs: tuple[int, ...] = ()
    """Of correlations: the sizes of their matrix's diagonal blocks."""
    prior: Prior | None = None
    """If it is not among the term's `priors`."""


def _as_they_are(effects: list[list[Array]]) -> dict[str, Array]:
    return {"effects": stack(effects[0])} if effects else {}


class Unpacked(NamedTuple):
    """A term at some hyperparameters. Dicts are by the keys of its `parameters`."""

    log_prior: Array
    """Of the unconstrained hyperparameters and local parameters."""
    values: dict[str, Array]
    scales: tuple[Scale, ...] = ()
    """The prior of each of its `effects`."""
    report: Callable[[list[list[Array]]], dict[str, Array]] = _as_they_are
    """From those effects, column by column, to the variables that hold them."""
    with_intercept: Callable[[Array, Array, Array], tuple[Array, dict]] | None = None
    """For a term that takes the intercept's place: from the intercept where its prior
    applies, what centring added to it, and the other coefficients, to more log prior
    and more values."""
    with_sigma: Callable[[Array | None], tuple[Array, dict]] | None = None
    """For a prior that scales with the residual sd: likewise from its logarithm, if
    there is one."""


@pytree
class TermPrior:
    """A pytree, which holds none of the user's names, so that models share code."""

    def __init_subclass__(cls) -> None:
        if "unpack" in vars(cls) and "log_mass" not in vars(cls):
            cls.log_mass = lambda self, priors: None  # An inherited one would be wrong.

    def log_mass(self, priors: Sequence[Prior]) -> float | None:
        """log ∫ exp(log_prior), over its hyperparameters and local parameters, given
        its term's `priors`. Only the evidence needs it, and refuses a term that gives
        None, as any with an `unpack` of its own does by default."""
        return 0.0

    def unpack(self, free: Array, local: Array) -> Unpacked:
        """At (hyperparameters, chains) and (local parameters, chains)."""
        return Unpacked(0.0, {})

    def stand_in(self, free: Array, local: Array) -> tuple[Scale, ...]:
        """The effects' prior in the Gaussian approximation, where `local` is 0."""
        return self.unpack(free, local).scales

    def adapt(self, free: Array, mean: np.ndarray, of: Moments) -> tuple[Self, float]:
        """Centre the local parameters on what the effects' approximation says of them.

        Also returns the mean square of that step, in sds.
        """
        return self, 0.0


@dataclass(frozen=True, kw_only=True)
class ModelTerm:
    name: str
    predictors: tuple[str, ...]
    priors: dict[str, Prior]
    """By the names of single parameters."""
    parameters: dict[str, Parameter]
    prior: TermPrior
    hyperparameters: tuple[Hyperparameter, ...] = ()
    local: tuple[int, int] = (0, 0)
    """How many local parameters it has, such as a scale for each level, and how many
    of the first are correlated with the rest. All are nearly standard normal."""
    effects: tuple[Effects, ...] = ()
    loadings: Mapping[str, Loadings] = field(default_factory=dict)
    """Of those effects, by predictor. The model moves them to its likelihoods."""
    coefficients: Any = None
    """A population term's `Coefficients`."""
    checks: Callable[[Draws, Collection[str]], Iterator[Check]] | None = None
    """From draws, and the parameters that their priors may be holding. Any other
    variable with a prior of its own name is checked as it is."""
    notes: tuple[str, ...] = ()
    grouping: str = ""
    """Its entry in the model's list of groups."""
    remarks: Mapping[str, str] = field(default_factory=dict)
    """What is printed after some priors."""
    moved_priors: bool = False
    """Its priors apply with columns centred that format 1 left uncentred."""
    response: str = ""
    """If there are several: the one whose name its variables and priors have been
    given, of which its `checks` know nothing."""


@dataclass(frozen=True, kw_only=True)
class Term:
    name: str
    afresh: bool = False
    """If it has groups, whether even the fitted ones get new effects."""

    section: ClassVar[Literal["population", "groups", "fields", "smooths", "residuals"]]
    """Terms come in that order, and within a section in the formula's."""
    functions: ClassVar[tuple[str, ...]] = ()
    noun: ClassVar[str | None] = None
    """For messages, if a call is a whole term. Otherwise it is a grouping factor."""
    role: ClassVar[str] = "number"
    """Of the columns in such a call: "number", "label" or "group"."""
    as_text: ClassVar[bool] = False
    """Any spelling of those serves, so that "07" need not be read as a number."""
    naming: ClassVar[tuple[str, ...]] = ()
    """The keywords whose value is a name, and no column."""
    crosses: ClassVar[tuple[str, ...]] = ()
    """The functions whose calls it may be multiplied by. Such a piece is a chain."""
    kriged: ClassVar[bool] = False
    """It is continuous in its `columns_read`, although its loadings are not."""
    along: ClassVar[str | None] = None
    """What a plot of its effects runs along: "group", "area" or "time"."""

    @classmethod
    def claims(cls, piece: Piece) -> bool:
        return isinstance(piece, Node) and piece.calls(*cls.functions)

    @classmethod
    def uses(cls, piece: Any) -> Iterator[tuple[Node, str, bool]]:
        """Each variable that the piece reads, with its role and `as_text`."""
        for node in piece.children:
            yield node, cls.role, cls.as_text

    @classmethod
    def prepare(cls, pieces: Sequence[Any], inputs: Mapping[str, Any]) -> Any:
        """Check all this kind's pieces before any row is read, and take what they need
        from `adjacency` and `matrices`."""

    @classmethod
    def implied(cls, piece: Any, right: Right, site: Site) -> Sequence[Grouping]:
        """Group terms for what its prior leaves out, unless the formula has them."""
        return ()

    @classmethod
    def build(cls, pieces: Sequence[Any], site: Site) -> dict[Any, "Term"]:
        """The terms of one formula, each under the first of its pieces.

        What they learn from the training rows goes into the evaluator's `state`, which
        is saved with a fit, and is there again for new rows.
        """
        raise NotImplementedError

    @classmethod
    def revise(cls, design: Any, evaluator: Evaluator, ordered: bool) -> Any:
        """The training rows' `Design`, after a look at all its terms and its response,
        whose labels may be `ordered`."""
        return design

    @classmethod
    def holds_effects(cls, variable: str) -> bool:
        """Whether that variable of a trace has this kind's effects."""
        call = variable.partition("(")[0].rpartition("_")[2]
        return call in cls.functions and variable.endswith(")")

    @property
    def loadings(self) -> Mapping[str, Loadings]:
        """For each predictor that it feeds, of the effects that `effects` gives."""
        raise NotImplementedError

    @property
    def unpenalised(self) -> Mapping[Product, Any]:
        """Population terms for what its prior leaves free, unless the formula has them.
        Each comes with its `Numbers`, or None to evaluate it."""
        return {}

    @property
    def columns_read(self) -> Sequence[np.ndarray]:
        """Any columns that it reads other than through its loadings."""
        return ()

    @property
    def drawn_together(self) -> bool:
        """Whether a new level's effects depend on which other new levels the rows have.
        The rows of one prediction must then be in one design."""
        return False

    def counts(self, groups: Collection[str]) -> bool:
        """Whether a prediction has it, if only these grouping columns are to count."""
        return True

    def specify(self, contexts: Mapping[str, Context]) -> ModelTerm:
        raise NotImplementedError

    def effects(self, draws: Draws) -> Lookup:
        """Those of levels that were not fitted too."""
        raise NotImplementedError

    def given_others(self, draws: Draws, priors: Priors) -> Conditional | None:
        """With this, leave-one-out can integrate a level's effects out. Without it,
        rows that need that are refitted. `priors` are the fit's."""
        return None


def known_or_new(count: int, known: Lookup, new: Lookup) -> Lookup:
    """The first `count` levels are known, and the rest new."""

    def lookup(levels: np.ndarray) -> np.ndarray:
        old = levels < count
        found = known(levels[old])
        effects = np.empty((len(levels), *found.shape[1:]))
        effects[old], effects[~old] = found, new(levels[~old])
        return effects

    return lookup
