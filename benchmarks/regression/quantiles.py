"""How often quantile regression's 95% intervals cover the truth. Nothing is timed.

    python -m benchmarks.regression.quantiles --repeats 400

None of the errors is asymmetric Laplace. A cell has the percentages for the Intercept
and the slope. With `--bands` it has that of the rows' own quantiles, in a quarter of
the rows.
"""

import argparse

import numpy as np
from scipy import stats

import foliax

QUANTILES = 0.1, 0.5, 0.9
ERRORS = {
    "Normal": (stats.norm, 0),
    "Normal, with sd 0.2 + x": (stats.norm, 1),
    "Normal, with sd 0.2 + x for an x that is 0.5 in a quarter of rows, else 0": (
        stats.norm,
        1,
    ),
    "Exponential": (stats.expon, 0),
    "t with 2 degrees of freedom": (stats.t(2), 0),
}


def covers(random, name, quantile, rows, groups=0):
    """Whether each interval of one fit does."""
    law, growth = ERRORS[name]
    x, g = random.uniform(0, 2, rows), np.arange(rows) % (groups or 1)
    x = 0.5 * (x < 0.5) if "quarter" in name else x
    scale = np.array([0.2 if growth else 1, growth])
    y = 1 + x + (scale[0] + scale[1] * x) * law.rvs(size=rows, random_state=random)
    if groups:
        y += random.normal(size=groups)[g]
    fit = foliax.fit(
        "y ~ x + (1 | g)" if groups else "y ~ x",
        {"x": x, "y": y, "g": g},
        family="asymmetriclaplace",
        priors={"quantile": foliax.priors.Constant(quantile)},
        seed=int(random.integers(2**31)),
        progress=False,
    )
    truth, posterior = 1 + scale * law.ppf(quantile), fit.trace["posterior"]
    draws = np.array([posterior[name].values.ravel() for name in ("Intercept", "x")])
    low, high = np.quantile(draws, [0.025, 0.975], axis=1)
    return (low < truth) & (truth < high)


def band_covers(random, formula):
    """At τ = 0.8, in four quarters of 300 rows over which the sd grows tenfold."""
    x, g = np.sort(random.uniform(size=300)), np.arange(300) // 15
    mean = np.sin(6 * x)
    if "g" in formula:
        x, mean = g / 19, random.normal(size=20)[g]
    law = stats.norm(mean, 0.1 * 10**x)
    fit = foliax.fit(
        formula,
        {"x": x, "y": law.rvs(random_state=random), "g": g},
        family="asymmetriclaplace",
        priors={"quantile": foliax.priors.Constant(0.8)},
        seed=int(random.integers(2**31)),
        progress=False,
    )
    band, truth = fit.predict_summary(draws=1000), law.ppf(0.8)
    held = (band["2.5%"] < truth) & (truth < band["97.5%"])
    return held.to_numpy().reshape(4, -1).mean(1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=200)
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument(
        "--groups", type=int, default=0, help="with their own intercepts"
    )
    parser.add_argument("--bands", action="store_true")
    options, random = parser.parse_args(), np.random.default_rng(0)
    for formula in ("y ~ s(x)", "y ~ x + (1 | g)") * options.bands:
        covered = [band_covers(random, formula) for _ in range(options.repeats)]
        cells = [f"{100 * each:.0f}" for each in np.mean(covered, 0)]
        title = formula.replace("|", "\\|")
        print(f"| `{title}` | {' | '.join(cells)} |", flush=True)
    for name in () if options.bands else ERRORS:
        cells = []
        for quantile in QUANTILES:
            given = random, name, quantile, options.rows, options.groups
            covered = [covers(*given) for _ in range(options.repeats)]
            cells.append("{:.0f}, {:.0f}".format(*100 * np.mean(covered, 0)))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
