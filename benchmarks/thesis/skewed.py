"""The curved geometry beside the quadratic one, where the posterior is not normal.

    python -m benchmarks.thesis.skewed ordinary separated rare total

Prints, for each posterior, the least ESS a draw and a second of each of `SAMPLERS`.
"""

import sys
import warnings

import jax.numpy as jnp
import numpy as np
import pandas as pd

import foliax
from benchmarks.regression.samplers import measure
from foliax import geometry
from foliax.priors import Normal
from foliax.samplers import Method
from tests.regression.compare import draws_of

TITLES = {
    "ordinary": "Logistic",
    "separated": "Logistic, separated",
    "rare": "Logistic, rare events",
    "total": "Two rates, with only their total counted",
}
SAMPLERS = [
    ("orthogonal_gibbs", "slice", 6_400),
    ("conjugate_directions", "slice", 16_000),
    ("orthogonal_gibbs", "hamiltonian", 16_000),
    ("conjugate_directions", None, 64_000),
]
"""A method, its subsampler and its draws. The last is "auto", as in a long run."""
ROWS, COEFFICIENTS, CHAINS, TOTAL = 160, 10, 32, 10_000


def logistic(kind):
    """The predictors have a correlation of 0.2."""
    random = np.random.default_rng(0)
    x = random.normal(size=(ROWS, COEFFICIENTS - 1))
    x += 0.5 * random.normal(size=(ROWS, 1))
    signal = x @ random.normal(size=x.shape[1])
    score = signal / signal.std() + random.logistic(size=ROWS) * (kind != "separated")
    y = score > (np.sort(score)[-5] if kind == "rare" else 0)  # Four events, or half.
    data = pd.DataFrame(x).add_prefix("x")
    model = foliax.Model(
        "y ~ " + " + ".join(data),
        data.assign(y=y.astype(int)),
        family="bernoulli",
        priors={"Intercept": Normal(0, 10), "coefficients": Normal(0, 10)},
    )

    def sample(name, subsampler, **options):
        method = Method(name, subsampler=subsampler) if subsampler else name
        fit = model.fit(method=method, **options)
        return draws_of(fit), fit.trace["posterior"].attrs

    return sample


def total():
    """A Poisson count of exp θ₁ + exp θ₂. The mass lies on a thin, bent ridge, which is
    a leaf of the Poisson family's own generator."""
    start = np.log([TOTAL / 2, TOTAL / 2])

    def log_density(log_rates):
        rate = jnp.exp(log_rates).sum()
        return TOTAL * jnp.log(rate) - rate - jnp.sum((log_rates - start) ** 2) / 2

    def sample(name, subsampler, **options):
        if name == "orthogonal_gibbs":
            options |= {
                "generator": geometry.Poisson(),
                "directions": np.array([[1, 1], [1, -1]]),
            }
        found = foliax.sample(
            log_density, start, name, subsampler=subsampler, **options
        )
        draws = np.moveaxis(found["posterior"]["x"].values, 2, 0)
        return dict(enumerate(draws)), found["posterior"].attrs

    return sample


def main(kinds):
    warnings.simplefilter("ignore", foliax.ConvergenceWarning)  # The ESS shows it.
    for kind in kinds:
        sample, cells = total() if kind == "total" else logistic(kind), [TITLES[kind]]
        for name, subsampler, draws in SAMPLERS:
            options = {"chains": CHAINS, "seed": 0, "progress": False}
            named, times = sample(name, subsampler, draws=draws // CHAINS, **options)
            found = measure(named, times["sampling_time"], times["warmup_time"])
            cells.append(f"{found['ess_per_draw']:.2g}; {found['rate']:,.0f}")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
