"""What the ordinal families share.

Each gives the labels' probabilities from a row's distances below the thresholds,

    aₖ = disc · (thresholdₖ − η − Σⱼ xⱼ δⱼₖ),

where δⱼₖ is how far the effect of a column of `cs()` departs from its average, which is
in η. A higher η always makes higher labels likelier.

The sampler sees an intercept, which can follow group effects, and the gaps between
thresholds: a threshold is its cut point less the intercept. Each column's departures
likewise come from their gaps.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from foliax import priors
from foliax._arrays import Array, xp
from foliax.errors import InputError
from foliax.regression.data import AllReduce, Response
from foliax.regression.families._family import Auxiliary, Statistic, every_row, tally
from foliax.regression.families._links import CHANCES, LATENT_VARIANCES, LINKS
from foliax.regression.families._shared import Labelled
from foliax.regression.families._thresholds import thresholds_term
from foliax.regression.terms import Context, Design, Events, ModelTerm

DISC = Auxiliary("disc")
WELL_INFORMED = 0.1
"""A threshold with less than this share of the best one's information is not
central."""
FAR_FROM_ZERO = 4
"""In sds. Further out, the scale at 0 is an extrapolation that the priors would set."""


@dataclass(frozen=True)
class Ordinal(Labelled):
    equidistant: bool = False
    discriminating: bool = False
    central: tuple[int, ...] = ()
    """The thresholds whose cut points and departures have the mean 0, if not all.

    Few rows or none bound any other. If it counted, the intercept would have to follow
    it along a thin, curved ridge.
    """
    specific: tuple[str, ...] = ()
    """The variables of `cs()`."""
    centres: tuple[float, ...] = ()
    """Their columns' means, or 0, where thresholds are to be equidistant, ..."""
    scales: tuple[float, ...] = ()
    """... and the sds."""
    rows: Any = field(default=None, compare=False)
    """The `Response` that is being predicted."""

    ordered: ClassVar[bool] = False
    """The thresholds must rise."""
    links, max_classes = CHANCES, 200
    labelling, intercept_as, one_mode = "ordered", "threshold", True
    relative = (DISC.name,)
    options: ClassVar = {"threshold": ("flexible", "equidistant")}

    def log_chances(self, distances: Array) -> Array:
        """Of each label, from the aₖ. Both lie along the first axis."""
        raise NotImplementedError

    def sides(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many rows bound each threshold from below, and how many from above."""
        raise NotImplementedError

    @property
    def row_work(self) -> float:  # pyright: ignore[reportIncompatibleVariableOverride]
        return (12.0 + 2 * len(self.scales)) * self.classes

    @property
    def parameters(self) -> tuple[Auxiliary, ...]:  # pyright: ignore[reportIncompatibleVariableOverride]
        link = "log" if self.ordered else "identity"
        links = [link] * self.steps.shape[1]
        links += ["identity"] * len(self.scales) * (self.classes - 2)
        gaps = (Auxiliary(f"gap {i}", each, "none") for i, each in enumerate(links, 1))
        return (*gaps, *[DISC] * self.discriminating)

    @property
    def state(self) -> dict[str, Any]:
        """Without `cs()` any threshold can be central, so that is not kept."""
        own = (each.name for each in fields(self) if each.default in (False, ()))
        found = {name: getattr(self, name) for name in own if getattr(self, name)}
        return {k: v for k, v in found.items() if k != "central" or self.specific}

    def with_state(self, state: Mapping[str, Any]) -> Self:
        hashable = {k: tuple(v) if isinstance(v, list) else v for k, v in state.items()}
        return replace(self, **hashable)

    def with_options(self, **options: str) -> Self:
        return replace(self, equidistant=options["threshold"] == "equidistant")

    def with_formulas(self, design: Design, across: AllReduce) -> Self:
        if (disc := design.others.get(DISC.name)) is None:
            return self
        columns = across.joined(disc.matrix)
        if not disc.population.intercept and any(
            (columns[:, term.columns].sum(1) == 1).all() for term in disc.terms
        ):
            raise InputError(
                "Only ratios of disc are identified, so it is 1 at the reference "
                "level. Remove the `0 +` or `- 1` from its formula."
            )
        far = np.abs(columns.mean(0)) > FAR_FROM_ZERO * columns.std(0)
        for term in disc.terms:
            if (far & ~np.isin(columns, (0, 1)).all(0))[term.columns].any():
                raise InputError(
                    "disc is 1 where its predictors are 0, which is far from all "
                    f"values of {term.name}. Centre that in disc's formula, with "
                    "center()."
                )
        return replace(self, discriminating=True)

    def fitted_to(self, response: Response, weights: Array, across: AllReduce) -> Self:
        codes = response.values.astype(int)
        counts = across.total(np.bincount(codes, weights, self.classes))
        information = np.minimum(*self.sides(counts))
        x, least = response.specific, WELL_INFORMED * information.max()
        # Ordered thresholds also bound each other.
        central = information > (0 if self.ordered and x is None else least)
        found = replace(self, central=tuple(np.flatnonzero(central).tolist()))
        if x is None:
            return found
        centres = across.average(x, weights)
        scales = np.sqrt(across.average((x - centres) ** 2, weights))
        return replace(
            found,
            specific=tuple(f"cs({term.name})" for term in response.specific_terms),
            centres=tuple((centres * (not self.equidistant)).tolist()),
            scales=tuple(np.where(scales > 1e-12 * abs(centres), scales, 1).tolist()),
        )

    def for_rows(self, response: Response) -> Self:
        return replace(self, rows=response)

    def centre(self, thresholds: np.ndarray) -> np.ndarray:
        return thresholds[list(self.central) or slice(None)].mean(0)

    @property
    def free_steps(self) -> np.ndarray:
        """This times the gaps between neighbours is numbers whose centre is 0."""
        steps = np.tri(self.classes - 1, self.classes - 2, -1)
        return steps - self.centre(steps)

    @property
    def steps(self) -> np.ndarray:
        """This times the thresholds' own gaps is the cut points."""
        steps = self.free_steps
        return steps.sum(1)[:, None] if self.equidistant and steps.size else steps

    def statistic(self, response: Response) -> Statistic:
        return response.values.astype(np.int32), *self._columns(response)

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        logs = self.log_chances(self._distances(statistic[1:], eta, auxiliary))
        labels = np.arange(self.classes).reshape(-1, *[1] * (logs.ndim - 1))
        return xp.where(labels == statistic[0], logs, 0).sum(0)

    def value(self, y: Array) -> Array:
        return y.astype(np.int32)

    def summarise(self, value: Array, weight: Array) -> Statistic:
        return tally(value, weight)

    def normaliser(self, value: Array, auxiliary: Array) -> Array:
        return np.zeros(value.shape)

    def mean(self, eta: Array, *values: Array) -> Array:
        columns = [each[:, None] for each in self._columns(self.rows)]
        pairs = zip(self.parameters, values, strict=True)
        auxiliary = [LINKS[parameter.link](each) for parameter, each in pairs]
        return np.exp(self.log_chances(self._distances(columns, eta, auxiliary)))

    def link_variance(self, response: Response, weights: Array, values: Any) -> Array:
        return LATENT_VARIANCES[self.link]

    def events(self, response: Response, parameter: str | None) -> Events:
        if parameter:
            return every_row(response)
        return response.values > 0, response.values < self.classes - 1

    def constant_names(self, fixed: Sequence[Auxiliary]) -> tuple[str, ...]:
        return "threshold", *self.specific

    def constants(
        self,
        fixed: Sequence[Auxiliary],
        response: Response,
        context: Context,
        coefficients: Sequence[priors.Prior],
    ) -> ModelTerm:
        if not (context.intercept and coefficients):
            raise InputError(
                f"Thresholds take the intercept's place in the {self.name} family. "
                "Remove the `0 +` or `- 1` from the formula."
            )
        return thresholds_term(self, response, context, coefficients[0])

    def read_constants(
        self, fixed: Sequence[Auxiliary], trace: Mapping[str, Array], eta: Array
    ) -> tuple[Array, Array]:
        thresholds, more = trace["threshold"], []
        effects = [trace[name].reshape(-1, *thresholds.shape) for name in self.specific]
        every = np.vstack(effects) if effects else ()
        for own, centre, scale in zip(every, self.centres, self.scales, strict=True):
            thresholds = thresholds - centre * (own - self.centre(own))
            more.append(scale * np.diff(own, axis=0))
        gaps = np.diff(thresholds, axis=0)[: self.steps.shape[1]]
        gaps = np.log(gaps) if self.ordered else gaps
        return eta - self.centre(thresholds), np.vstack([gaps, *more])

    def _columns(self, response: Response) -> list[np.ndarray]:
        """Those of `cs()`, standardised."""
        if not self.specific:
            return []
        return list(((response.specific - np.array(self.centres)) / self.scales).T)

    def _distances(
        self, columns: Sequence[Array], eta: Array, auxiliary: Array
    ) -> Array:
        """The aₖ, on a first axis."""
        count, width = self.steps.shape[1], self.classes - 2

        def spread(steps: np.ndarray, gaps: Any) -> Array:
            gaps = xp.stack(list(gaps)) if width else np.zeros((0, 1), eta.dtype)
            found = xp.matmul(steps.astype(eta.dtype), gaps)
            return found.reshape(width + 1, *[1] * (eta.ndim - 1), -1)

        gaps = [xp.exp(each) if self.ordered else each for each in auxiliary[:count]]
        found = spread(self.steps, gaps) - eta
        for j, x in enumerate(columns):
            found = found - x * spread(
                self.free_steps, auxiliary[count + j * width :][:width]
            )
        return found * xp.exp(auxiliary[-1]) if self.discriminating else found
