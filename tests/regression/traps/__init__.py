"""Small problems on which a sampler can settle in the wrong place, each with its truth.

A kind of trap takes a random generator, whose ranges straddle the point at which one
explanation of the data takes over from the other. Its truth takes the model's priors,
and gives the moments of some variables, or of their logarithms.
"""

import warnings

import numpy as np

import foliax
from tests.regression.traps import families, terms, usual

ESS = 1000
ERRORS = 4.5
"""Standard errors at that ESS. One right answer in 100,000 lies beyond them."""
KINDS = {
    kind.__name__: kind for each in (usual, families, terms) for kind in each.KINDS
}


def spring(kind, number, seeds):
    """Fit one problem with each seed. Yields the fit, and what it has wrong."""
    formula, data, truth, options = KINDS[kind](np.random.default_rng(number))
    model = foliax.Model(formula, data, **options)
    right = truth(model.priors)
    for seed in seeds:
        with warnings.catch_warnings(
            action="ignore", category=foliax.ConvergenceWarning
        ):
            fit = model.fit(seed=seed, progress=False)
        yield fit, list(faults(fit, right))


def faults(fit, right):
    for key, (mean, sd, kurtosis) in right.items():
        name, _, label = key.removeprefix("log ").rstrip("]").partition("[")
        draws = fit.trace["posterior"][name]
        draws = draws.sel({draws.dims[2]: label}) if label else draws
        draws = np.log(draws.values) if key.startswith("log ") else draws.values
        off = abs(draws.mean() - mean) / sd, abs(draws.var() / sd**2 - 1)
        if not np.max([off[0], off[1] / np.sqrt(kurtosis - 1)]) < ERRORS / np.sqrt(ESS):
            found = f"{draws.mean():.4g} ± {draws.std():.3g}"
            yield f"{key} is {found}, not {mean:.4g} ± {sd:.3g}"
