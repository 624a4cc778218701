"""The constants that the sampler's density leaves out of prior × likelihood.

They come from three places. Each likelihood has the `constant` of its rows. Each term's
prior has its `log_mass`. And the coordinates have their `log_volume`, which includes
what the effects' normal density lacks but for 2π.

Every position that is not one of a term's own parameters has the kernel exp(−z² / 2),
so √(2π) is counted once for all of them, in the integral of a `Problem`.
"""

import math
from typing import Any

from foliax.errors import InputError, listed
from foliax.inference import Problem
from foliax.priors._mass import log_mass
from foliax.regression.model import Regression
from foliax.regression.posterior._submodels import find_submodels
from foliax.regression.terms import ModelTerm

MAX_CONSTANT = 2e14
"""The sampler's density is as large as the constant that it lacks, and float64 then
rounds it by 0.03. Poisson counts reach this when they add up to about 10¹³."""


def check_rounding(regression: Regression) -> None:
    for each in regression.likelihoods:
        family = each.observation.family
        if family.discrete and abs(each.constant) > MAX_CONSTANT:
            raise InputError(
                f"These counts are so large that the {family.name} likelihood is lost "
                "in rounding. They may add up to about 10¹³. The negativebinomial "
                "family has no such limit, nor has a continuous one."
            )


def log_constant(regression: Regression) -> float:
    """Those of the likelihoods and the priors.

    Raises:
        InputError: If a prior is flat, or a term does not know its constant.
    """
    terms = (
        term for each in find_submodels(regression) for term in each.terms.values()
    )
    return sum(e.constant for e in regression.likelihoods) - sum(map(_log_mass, terms))


def log_volume(problem: Problem) -> float:
    """That of the coordinates. Separate modes have each their own in their density."""
    target: Any = problem.target
    if problem.modes:
        return 0.0
    return (target if problem.selector is None else target.target).prior.log_volume


def _log_mass(term: ModelTerm) -> float:
    """Of its prior, with √(2π) taken off for each parameter that is not fixed."""
    total = term.prior.log_mass(list(term.priors.values()))
    penalties = (each.penalty for each in term.effects if each.penalty)
    if total is None or any(
        p.root is None and p.log_constant is None for p in penalties
    ):
        raise InputError(
            f"The evidence needs the normalising constant of the prior of {term.name}, "
            "which this kind of term does not give."
        )
    count = term.local[0] + sum(h.bounds[0] < h.bounds[1] for h in term.hyperparameters)
    if own := term.coefficients:
        total += sum(map(log_mass, own.priors[own.exact.skipped :]))
        count += len(own.priors)
    if total == math.inf:
        raise InputError(
            f"The prior of {listed(k for k, p in term.priors.items() if p.flat)} is "
            "flat, so the model has no evidence: any number could stand for its "
            "density. Give it a prior whose width you can defend."
        )
    if not math.isfinite(total):
        raise InputError(
            f"The bounds of a prior among {listed(term.priors)} leave so little of it "
            "that its mass cannot be computed."
        )
    return total - count * math.log(math.tau) / 2
