"""Coordinates in which a switch shifts each clustered level to one of its clusters.

A switch is a selector as in `samplers._mixture`, whose maps differ by a translation.
The responsibilities are by the nearness of the level's predictor to each cluster.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from foliax._arrays import Array
from foliax.regression.blocks import Key, pytree, static
from foliax.regression.posterior._approximation import Approximation
from foliax.regression.posterior._clusters import CLUSTERS, Clustered, switchable
from foliax.regression.posterior._coordinates import Placed
from foliax.regression.posterior._reparameterisation import (
    Extension,
    Reparameterisation,
)
from foliax.regression.posterior._target import Inputs, predictor
from foliax.regression.posterior._tiles import Part, one_tile
from foliax.samplers import Selector

MIN_SHARE = 1e-3
"""Each cluster is proposed at least so often."""
MAX_BLOCKS = 32
"""Each costs a density."""


@pytree
class Switches(Extension):
    """Positions hold those of the `rest`, then one for each switch. Arrays have the
    switch on their first axis. A spare cluster has a share of 0. A switch's normal
    density lacks its 2π in every mode alike."""

    selectors: Selector
    shifts: np.ndarray
    sigmas: np.ndarray
    part: Part
    """What the predictor reads in one row of each level, less its value there."""
    directions: np.ndarray
    """Of the coefficients, in the map's basis."""
    factors: np.ndarray
    """Places among the `keys`, or −1."""
    levels: np.ndarray
    keys: tuple[Key, ...] = static()

    runs_in_numpy = False

    @property
    def size(self) -> int:
        return self.rest.size + len(self.shifts)

    def place(self, position: Array) -> Placed:
        inner, u = jnp.split(position, [self.rest.size])
        placed = self.rest.place(inner)
        choose = jax.vmap(jax.vmap(Selector.choose, (None, 0)))
        chosen, log_choice = choose(self.selectors, u)
        shifts = jnp.take_along_axis(self.shifts, chosen, 1)

        moved = self.directions.T @ shifts
        effects = dict(placed.effects)
        total = placed.log_density
        for i, key in enumerate(self.keys):
            root = placed.terms[key[0]].scales[key[1]].root
            first, *others = effects[key]
            own = jnp.where(self.factors[:, None] == i, shifts, 0)
            effects[key] = [first.at[self.levels].add(own, mode="drop"), *others]
            total += (
                _squares(root, placed.effects[key]) - _squares(root, effects[key])
            ) / 2
        placed = placed._replace(
            shift=placed.shift + moved,
            coefficients=placed.coefficients + self.rest.coefficients.basis @ moved,
            effects=effects,
        )

        gaps = (
            predictor(Inputs.of(placed, self.part), self.part)[:, None]
            - self.shifts[..., None]
        )
        real = jnp.isfinite(self.selectors.log_shares)[..., None]
        nearness = jnp.where(real, -0.5 * (gaps / self.sigmas) ** 2, -jnp.inf)
        shares = jnp.take_along_axis(
            jax.nn.log_softmax(nearness, 1), chosen[:, None], 1
        )
        return placed._replace(log_density=total + (log_choice + shares[:, 0]).sum(0))


def with_switches(
    rest: Reparameterisation,
    turn: np.ndarray,
    mean: Approximation,
    clustered: Sequence[Clustered],
) -> Switches:
    """`turn` is the map's basis for the coefficients of the rows' matrix."""
    shifts = np.zeros((len(clustered), CLUSTERS))
    cuts = np.full((len(clustered), CLUSTERS - 1), np.inf)
    log_shares = np.full(shifts.shape, -np.inf)
    for i, each in enumerate(clustered):
        count = len(each.shifts)
        shifts[i, :count] = each.shifts
        cuts[i, : count - 1], log_shares[i, :count] = Selector.of(
            each.shares.clip(MIN_SHARE)
        )
    rows = clustered[0].row.mapped(
        lambda *a: np.concatenate(a), *(each.row for each in clustered[1:])
    )
    width, keys = rows.mean.matrix.shape[1], switchable(mean)
    base = rows.mean.offset + rows.mean.matrix @ mean.coefficients[:width]
    return Switches(
        rest=rest,
        selectors=Selector(cuts, log_shares),
        shifts=shifts,
        sigmas=np.array([each.sigma for each in clustered])[:, None, None],
        part=one_tile(rows, base - [each.eta for each in clustered], turn[:width]),
        directions=np.linalg.solve(
            turn, np.array([each.direction for each in clustered]).T
        ).T,
        factors=np.array(
            [keys.index(each.key) if each.key else -1 for each in clustered]
        ),
        levels=np.array([each.level for each in clustered]),
        keys=tuple(keys),
    )


def in_blocks(modes: Sequence[list[Clustered]]) -> tuple[list[list[Clustered]], int]:
    """Each mode's switches, and the number of blocks in which a sweep redraws them.

    A block has about one switch that a fresh draw changes. Blocks and modes must have
    one size, so some get switches with nowhere to go.
    """
    most = max(modes, key=len)
    if not most:
        return list(modes), 0
    changes = max(
        sum(1 - each.shares @ each.shares for each in clustered) for clustered in modes
    )
    blocks = int(np.clip(np.ceil(changes), 1, MAX_BLOCKS))
    count = -(-len(most) // blocks) * blocks
    idle = most[0]._replace(shifts=np.zeros(1), shares=np.ones(1))
    return [
        clustered + [idle] * (count - len(clustered)) for clustered in modes
    ], blocks


def _squares(root: Array, effects: list[Array]) -> Array:
    """Σ |Λ⁻¹b|² over the levels, by forward substitution."""
    solved: list[Array] = []
    for row, each in zip(root, effects, strict=True):
        known = sum(a * v for a, v in zip(row, solved, strict=False))
        solved.append((each - known) / row[len(solved)])
    return sum(((v * v).sum(0) for v in solved), jnp.zeros(()))
