"""Fit the Gaussian approximation, by iteratively reweighted least squares.

The likelihood is expanded on average over each row's uncertainty, as in Gaussian
variational inference, and not at the mode. That keeps an sd from collapsing when there
are about as many parameters as rows, and suits skewed posteriors better. Nothing here
needs to be exact: a poor approximation costs time, never correctness.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from foliax.regression.blocks import (
    Block,
    Conditional,
    CurvesBlock,
    DenseExpansion,
    EigenbasisBlock,
    Key,
    Moments,
)
from foliax.regression.data._chunks import chunks, triangle
from foliax.regression.posterior._bounds import within
from foliax.regression.posterior._coefficient_prior import StandIn
from foliax.regression.posterior._damping import Damping
from foliax.regression.posterior._expansion import Expander, Expansion
from foliax.regression.posterior._main_effects import find_mains, seen_through_field
from foliax.regression.posterior._scoring import Objective, ascend, backtrack
from foliax.regression.posterior._structure import Structure, find_structure
from foliax.regression.posterior._submodels import (
    Hyperparameters,
    Slot,
    Submodel,
    scales_of,
)
from foliax.regression.posterior._system import prior_times, solve_system

MAX_SPREAD = 2.5
"""Four nodes cannot average over a wider sd of a log or logit."""
SETTLED = 0.05
"""A squared step, in sds, which warm-up hardly notices."""
MAX_EFFECTS = 2**15
"""At all the points that are evaluated together, so that they stay in the cache."""


class Hold(NamedTuple):
    """What stays as it is for a few turns, while the rest adapt to a new start."""

    turns: int = 0
    places: Sequence[int] = ()
    """Among the hyperparameters."""
    coefficients: bool = False
    prior_power: Any = 1.0


class Approximation:
    """One submodel's reference point, and the expansion there.

    Attributes:
        basis: Of the coefficients. It nearly whitens them, given the effects.
        spread: The sd of each row's predictor.
    """

    def __init__(self, expander: Expander, submodel: Submodel) -> None:
        self.expander, self.submodel, self.rows = expander, submodel, submodel.rows
        self.across, self.hyperparameters = expander.across, submodel.hyperparameters
        self.structure, self.blocks = find_structure(submodel, self.across)
        self.mains = dict(find_mains(self))
        self.prior = StandIn(submodel.coefficients.values())
        starts, bases = zip(
            *map(self._start, range(len(submodel.predictors))), strict=True
        )
        self.basis: Any = linalg.block_diag(*bases)
        self.effects = np.zeros(self.structure.size)
        self.hyper = np.zeros(len(submodel.described))
        self.hyper_precision, self.hold = np.eye(len(self.hyper)), Hold()
        self.bounds = np.reshape([e.bounds for e in submodel.described], (-1, 2))
        self.set_hyper(range(len(self.hyper)), [e.start for e in submodel.described])
        self.set_coefficients(np.concatenate(starts), narrowing=1)

    @property
    def predicted(self) -> Any:
        """Its first predictor."""
        return next(iter(self.submodel.predictors.values()))

    @property
    def slots(self) -> Sequence[Slot]:
        """Of the predictors that the family reads."""
        return self.submodel.slots

    @property
    def constants(self) -> dict[int, np.ndarray]:
        """By likelihood, the places of the family's parameters among its
        hyperparameters."""
        places = self.hyperparameters.places
        likelihoods = enumerate(self.expander.likelihoods)
        own = ((k, places.get(each.constants, ())) for k, each in likelihoods)  # pyright: ignore
        return {number: each for number, each in own if len(each)}

    @property
    def base(self) -> np.ndarray:
        """The predictors without the effects."""
        return self.rows.offset + self.rows.matrix @ self.coefficients

    @property
    def eta(self) -> np.ndarray:
        return self.base + self.structure.times(self.effects)

    @property
    def mean_leverage(self) -> float:
        """The effective number of parameters for each row, if the response is
        continuous. The data on a dispersion are (1 − this)² times as informative."""
        data = self.expander.likelihoods[self.submodel.slots[0][0]]
        if not data.observation.family.continuous:
            return 0.0
        used = self.across.total(self.system.curvature @ self.spread**2)
        return float(used / (data.summary[1].sum() or 1))

    @property
    def covariance_root(self) -> np.ndarray:
        """Of the coefficients, with all effects integrated out."""
        cut = self.structure.early_size
        root = linalg.cholesky(self.system.dense)[cut:, cut:]
        return linalg.solve_triangular(root, self.basis.T, trans=1).T

    def working(self) -> tuple[Structure, np.ndarray]:
        """The effects' and the coefficients' columns in the rows that have the system's
        curvature."""
        return self.structure, self.rows.matrix

    def moments(self, key: Key) -> Moments:
        return next(block for block in self.blocks if key in block.keys).moments(key)

    def set_hyper(self, places: Any, values: Any, margin: float = 0.5) -> None:
        """They are kept within their bounds, by that margin."""
        places = list(places)
        self.hyper[places] = within(values, self.bounds[places], margin)
        for number, own in self.constants.items():
            self.expander.fixed[number] = self.hyper[own]

    def set_coefficients(self, coefficients: np.ndarray, narrowing: float) -> None:
        """Move them, and divide their sds by `narrowing`."""
        self.basis = self.basis / narrowing
        self.coefficients = self.prior.inside(coefficients, self.basis)
        self._root: np.ndarray | None = None
        self._publish()

    def iterate(self) -> bool:
        """Move everything once, and say whether that was little."""
        if self._root is not None:
            self.basis = linalg.solve_triangular(self._root, self.basis.T, trans=1).T
        self._made_at = self.hyper.copy()
        spread, hold = self._spread(), self.hold
        if self._root is None or hold.turns:
            self.spread, self._damping = spread, Damping()
        else:
            self.spread, self._damping = self._damping.apply(
                self.spread, spread, self.across
            )
        if hold.coefficients:
            moved = self._step_constants()
        else:
            moved = self._step() + self._step_constants() + self._step_blocks()
            self._root = linalg.cholesky(self.system.coefficients)
        self.hold = hold._replace(turns=hold.turns - 1) if hold.turns > 1 else Hold()
        if hold.turns or self._root is None:
            return False
        return bool(
            moved < SETTLED and np.all(np.abs(np.log(np.diag(self._root))) < 0.2)
        )

    def finish(self) -> None:
        """Go back to the point at which the last system was made."""
        self.hyper = self._made_at
        for block in self.blocks:
            block.finish()

    def conditionals(self, turn: np.ndarray | None = None) -> list[Conditional]:
        """Each block's. The late ones follow the coefficients in `basis` · `turn`."""
        structure, found = self.structure, []
        cut, follow = structure.early_size, self.system.follow
        spans = structure.spans[: structure.early]
        early = self.system.conditionals([*(span.start for span in spans), cut])
        for block, span, (precision, own) in zip(
            self.blocks, spans, early, strict=False
        ):
            if isinstance(block, CurvesBlock):
                found.append(
                    block.in_turn(self._dense(), span.start, self.effects[span])
                )
                continue
            (key,) = block.keys
            rotated = EigenbasisBlock(key, self.submodel.effects[key])
            rotated.assume(self.scales)
            rotated.study(precision - block.prior_times(np.eye(block.size)))
            found.append(
                rotated.conditional(np.column_stack([self.effects[span], -own]))
            )
        follow = (
            follow[:, :0]
            if turn is None
            else np.hstack([follow[:, :cut], follow[:, cut:] @ turn])
        )
        late = slice(structure.early, None)
        for block, span in zip(self.blocks[late], structure.spans[late], strict=True):
            own = follow[span.start - cut : span.stop - cut]
            block = seen_through_field(self, block, final=turn is not None)
            found.append(block.conditional(np.column_stack([self.effects[span], -own])))
        return found

    def _dense(self) -> DenseExpansion:
        """After the last step."""
        cut, system = self.structure.early_size, self.system
        early = prior_times(self.blocks[: self.structure.early], np.eye(cut))
        own = self.prior_gradient - self.prior_precision @ system.coefficients_step
        prior: Any = linalg.block_diag(early, self.prior_precision)
        return DenseExpansion(
            system.dense, prior, np.append(-early @ self.effects[:cut], own)
        )

    def _start(self, i: int) -> tuple[np.ndarray, np.ndarray]:
        """One predictor's coefficients, and a basis that centres and scales them."""
        own, rows = list(self.submodel.coefficients.values())[i], self.submodel.parts[i]
        link, centre, spread = list(self.submodel.predictors.values())[i]
        count = self.expander.likelihoods[self.submodel.slots[i][0]].summary[1].sum()
        sds = spread / own.spreads / np.sqrt(count * len(own.priors) + 1)
        basis = np.diag(sds)
        found = within(np.zeros(len(sds)), [prior.bounds for prior in own.priors], sds)
        if own.intercept:
            basis[0] -= own.means * sds
            found[0] = centre - own.means @ found
        elif link == "log":  # Other columns, such as a factor's, must stand in.
            ones = np.ones(len(rows.offset))
            factor = triangle(rows.matrix, centre * ones, ones, across=self.across)
            columns, level = factor[:, :-1] / own.spreads, factor[:, -1]
            fitted = np.linalg.lstsq(columns, level, 1e-3)[0] / own.spreads
            if self.across.every(np.allclose(rows.matrix @ fitted, centre, atol=3)):
                found = fitted
        return found, basis

    def _publish(self) -> None:
        self._eta = self.eta
        self.expander.etas |= self.expander.by_slot(self.submodel.slots, self._eta)

    def _spread(self) -> np.ndarray:
        variance, rows = np.empty(len(self.rows.offset)), self.rows
        for chunk in chunks(len(variance)):
            directions = rows.matrix[chunk] @ self.basis
            variance[chunk] = np.einsum("ij,ij->i", directions, directions)
        for loading in (*rows.indexed, *rows.dense) if self._root is not None else ():
            variance += loading.variance(self.moments(loading.key))
        # A row with no spread would have no curvature that differences could find.
        floor = 1e-6 * (variance.mean() or self.predicted.spread**2)
        spread = np.sqrt(variance + floor)
        parts = self.expander.by_slot(self.submodel.slots, spread).values()
        for part, each in zip(parts, self.submodel.predictors.values(), strict=True):
            part.clip(0, np.inf if each.link == "identity" else MAX_SPREAD, part)
        return spread

    def _expand(self, eta: np.ndarray, slopes: bool = True) -> Expansion:
        return self.expander.expand(self.slots, eta, self.spread, slopes)

    def _step(self) -> float:
        """Move coefficients and effects. Returns the squared step, in sds."""
        structure, matrix, total = self.structure, self.rows.matrix, self.across.total
        here, working = self._expand(self._eta), self.working()
        free = self.hyperparameters.by_term(self.hyper[:, None])
        self.scales = {
            (number, i): scale
            for number, _, count in self.hyperparameters.sizes
            if self.submodel.terms[number].effects
            for i, scale in enumerate(
                self.hyperparameters.priors[number].stand_in(
                    free[number], np.zeros((count, 1))
                )
            )
        }
        for block in self.blocks:
            block.assume(self.scales)
        effects_gradient = -prior_times(self.blocks, self.effects[:, None])[:, 0]
        self.prior_gradient, self.prior_precision = self.prior.expand(
            self.coefficients, self.basis, self.hold.prior_power
        )
        gradients = (
            total(structure.transposed(here.slope)) + effects_gradient,
            total(here.slope @ matrix) @ self.basis + self.prior_gradient,
        )
        self.system = solve_system(
            working[0],
            self.blocks,
            here.curvature,
            matrix=working[1],
            basis=self.basis,
            prior=self.prior_precision,
            gradients=gradients,
        )
        u, a = self.system.effects_step, self.system.coefficients_step
        rise = effects_gradient @ u + self.prior_gradient @ a
        bend = (
            u @ prior_times(self.blocks, u[:, None])[:, 0]
            + a @ self.prior_precision @ a
        )
        change = self.basis @ a
        eta_change = matrix @ change + structure.times(u)

        def gain(share: float) -> float:
            if not self.prior.allows(self.coefficients + 1.1 * share * change):
                return -np.inf
            there = self._expand(self._eta + share * eta_change, slopes=False)
            return there.value - here.value + share * rise - share**2 * bend / 2

        share = backtrack(gain)
        self.coefficients = self.coefficients + share * change
        self.effects = self.effects + share * u
        self._publish()
        return bool(share) * (gradients[0] @ u + gradients[1] @ a) / (1 + len(u) / 100)

    def _in_constants(self, number: int) -> Objective:
        return partial(self.expander.in_constants, number, self.slots, self.spread)

    def _step_constants(self) -> float:
        moved = 0.0
        for number, places in self.constants.items():
            own = self.hyperparameters.only(
                [self.expander.likelihoods[number].constants or 0]
            )
            rows = self._in_constants(number)
            moved += self._ascend([rows, partial(_log_evidence, own, None)], places)
        return moved

    def _step_blocks(self) -> float:
        moved, every = 0.0, self.hyperparameters
        for block, conditional in zip(self.blocks, self.conditionals(), strict=True):
            own = every.only(sorted({number for number, _ in block.keys}))
            places = np.concatenate([every.places[number] for number in own.priors])
            moved += self._ascend([partial(_log_evidence, own, conditional)], places)
            moved += self._adapt(block, conditional)
        return moved

    def _adapt(self, block: Block, conditional: Any) -> float:
        """Let the terms with local parameters centre them."""
        moved = 0.0
        for key in (key for key in block.keys if self.submodel.terms[key[0]].local[0]):
            every, mean = self.hyperparameters, self.effects[self.structure.places[key]]
            free = self._made_at[every.places[key[0]], None]
            of = conditional if isinstance(block, CurvesBlock) else block.moments(key)
            prior, step = every.priors[key[0]].adapt(free, mean, of)
            self.hyperparameters = replace(every, priors=every.priors | {key[0]: prior})
            moved += step
        return moved

    def _ascend(self, objectives: Sequence[Objective], places: np.ndarray) -> float:
        """One scoring step on some hyperparameters. Returns its square, in sds."""
        free = np.array([place not in self.hold.places for place in places], bool)
        if not free.any():
            return 0.0
        at, bounds = self.hyper[places], self.bounds[places]
        with np.errstate(all="ignore"):
            step, precision = ascend(objectives, at, free, bounds)
        self.set_hyper(places, at + step, margin=0)
        self.hyper_precision[np.ix_(places, places)] = precision
        return float(step @ precision @ step)


def _log_evidence(
    own: Hyperparameters, effects: Conditional | None, free: np.ndarray
) -> tuple[np.ndarray, None]:
    """Plus the log prior of the hyperparameters. Points are taken a few at a time."""

    def at(points: np.ndarray) -> Any:
        terms = own.unpack(points)
        total = sum(term.log_prior for term in terms.values())
        return total + effects.log_evidence(scales_of(terms)) if effects else total

    count = len(free.T)
    runs = np.clip(count * (effects.size if effects else 0) // MAX_EFFECTS, 1, count)
    return np.hstack([at(each) for each in np.array_split(free, runs, 1)]), None
