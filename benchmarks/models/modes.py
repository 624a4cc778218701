"""How often the default `foliax.sample` finds and weighs a second mode.

    python -m benchmarks.models.modes --problems 4 --first 4

Each posterior mixes two components, and `init` is the centre of the first. The second
has a weight of 0.1 to 0.9, and each of its sds is the column's ratio times the first's,
give or take 10%. Half of the problems have normal components, and half skewed ones. A
run is right if it converges with a weight that is off by less than 0.06.

With --hidden the sum lies within a loop, where foliax does not read its components.
"""

import argparse
import warnings
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import foliax

RATIOS = 0.1, 0.25, 0.5, 1, 3
PLACES = {
    "any": ("5 to 40 sds away, in any direction", (2, 5, 10, 20)),
    "axis": ("5 to 40 sds away, along an axis", (20,)),
    "near": ("Within 3 sds", (10,)),
}
SHAPE = 9
"""The skewed components are logarithms of gamma variables, with a skewness of −0.34."""


class Mixture(NamedTuple):
    weight: float
    skewed: bool
    units: np.ndarray
    centre: np.ndarray
    sds: np.ndarray

    @classmethod
    def draw(cls, place, size, ratio, number):
        random = np.random.default_rng([size, round(100 * ratio), number])
        way = random.normal(size=size)
        if place == "axis":
            way *= np.arange(size) == random.integers(size)
        share = random.random()
        distance = 3 * share if place == "near" else 5 * 8**share
        return cls(
            random.uniform(0.1, 0.9),
            bool(number % 2),
            np.exp(random.normal(size=size)),
            distance * way / np.linalg.norm(way),
            ratio * np.exp(0.1 * random.normal(size=size)),
        )

    def terms(self, x, xp=jnp):
        def component(z):
            if self.skewed:
                z = z / SHAPE**0.5
                return SHAPE * (z - xp.exp(z)).sum(-1)
            return -0.5 * (z * z).sum(-1)

        z = x / self.units
        second = component((z - self.centre) / self.sds) - np.log(self.sds).sum()
        return np.log1p(-self.weight) + component(z), np.log(self.weight) + second

    def log_density(self, x):
        return jnp.logaddexp(*self.terms(x))

    def in_loop(self, x):
        return jax.lax.map(self.log_density, x[None])[0]

    def outcome(self, hidden=False):
        log_density = self.in_loop if hidden else self.log_density
        with warnings.catch_warnings(action="ignore"):
            trace = foliax.sample(log_density, 0 * self.centre, progress=False)
            first, second = self.terms(trace["posterior"]["x"].values, np)
        weight = np.exp(second - np.logaddexp(first, second)).mean()
        if not trace["posterior"].attrs["converged"]:
            return "warned"
        return "right" if abs(weight - self.weight) < 0.06 else "wrong"


def cell(place, size, ratio, numbers, hidden):
    """How many are right, and in brackets how many more end with a warning."""
    found = [Mixture.draw(place, size, ratio, i).outcome(hidden) for i in numbers]
    warned = found.count("warned")
    return f"{found.count('right')}" + f" ({warned})" * bool(warned)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=4, help="in each cell")
    parser.add_argument("--first", type=int, default=4, help="0 to 3 were tuned on")
    parser.add_argument("--hidden", action="store_true")
    given = parser.parse_args()
    numbers = range(given.first, given.first + given.problems)
    for place, (title, sizes) in PLACES.items():
        for size in sizes:
            cells = [
                cell(place, size, ratio, numbers, given.hidden) for ratio in RATIOS
            ]
            print(f"| {title} | {size} | {' | '.join(cells)} |", flush=True)
