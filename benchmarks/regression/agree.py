"""A default fit against a long run of NumPyro's NUTS. Nothing is timed.

    python -m benchmarks.regression.agree structures --draws 4000

Prints each problem's gaps between the two posteriors, in Monte Carlo standard errors:
the root mean square and the largest over all parameters, of means and of variances.
"""

import argparse

import jax
import numpy as np
import numpyro
from arviz_stats.base import array_stats
from numpyro.infer import MCMC, NUTS

import foliax
from benchmarks.regression.problems import PROBLEMS, SUITES, TITLES, problems_named
from benchmarks.regression.samplers import twin_of
from tests.regression.compare import draws_of


def moments(named, names):
    """Means and variances, and their errors. Heavy-tailed scales go by their logs."""
    draws = np.stack(
        [np.log(named[n]) if "horseshoe" in n else named[n] for n in names]
    )
    both = np.stack([draws, (draws - draws.mean((1, 2), keepdims=True)) ** 2])
    return both.mean((2, 3)), array_stats.mcse(both, method="mean")


def compare(name, draws, seed):
    fit = foliax.fit(**PROBLEMS[name](), seed=seed, progress=False)
    ours, twin = draws_of(fit), twin_of(name)
    kernel = NUTS(twin, dense_mass=len(ours) < 30)
    warmup = min(draws // 2, 1000)
    nuts = MCMC(kernel, num_warmup=warmup, num_samples=draws, progress_bar=False)
    nuts.run(jax.random.key(seed))
    theirs = twin.named(nuts.get_samples(group_by_chain=True))
    (a, a_error), (b, b_error) = (moments(each, list(ours)) for each in (ours, theirs))
    gaps = np.abs(a - b) / np.hypot(a_error, b_error)
    cells = [f"{np.sqrt(np.mean(each**2)):.2f}, {each.max():.1f}" for each in gaps]
    print(f"| {TITLES[name]} | {len(ours):,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=[*SUITES, *PROBLEMS])
    parser.add_argument("--draws", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    numpyro.enable_x64()
    for name in problems_named(options.names):
        compare(name, options.draws, options.seed)
