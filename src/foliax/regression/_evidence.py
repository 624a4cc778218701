"""The marginal likelihood p(y) = ∫ p(y | θ) p(θ) dθ of a fit's model."""

import math
import numbers
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
import xarray as xr

from foliax import inference
from foliax._compiled import holding_programs, short_loops
from foliax._process import one_blas_thread
from foliax.errors import ConvergenceWarning, InputError, some, warn
from foliax.priors import Constant, Prior, parse
from foliax.regression.analysis._elpd import describe_scores
from foliax.regression.analysis._log_prior import check_not_pooled, regression_of
from foliax.regression.model import Regression
from foliax.regression.posterior import build_problem, log_constant, log_volume

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

MIN_EFFORT = 4000
"""Of sweeps: about those of a default fit, for one that was asked for few draws."""
FEW_CHAINS = 8
"""A fit's own number spares compiling, but warm-up learns too little from fewer."""
LARGE_ERROR = 0.3
"""Beyond this few draws carry the estimate, and its error too is uncertain."""
CAUTION = "It depends on the priors, however many rows there are."


class Subject(NamedTuple):
    """What an evidence is of, and so which others it can be compared with."""

    formula: str
    rows: xr.DataArray
    """Described as for `compare`."""
    measured: dict[str, bytes]
    """The columns in `me()`, which are modelled as the response is."""
    semiparametric: list[str]
    """The families that take their shape from the response."""


@dataclass(frozen=True)
class Evidence:
    """What `Fit.evidence` returns.

    Attributes:
        log: The natural logarithm of the marginal likelihood.
        error: The Monte Carlo standard error of that.
        method: "importance sampling" or "bridge sampling".
    """

    log: float
    error: float
    method: str
    _subject: Subject = field(compare=False)
    _defaults: dict[str, Prior] = field(compare=False)

    def __repr__(self) -> str:
        shown = with_error(self.log, self.error)
        return f"Log marginal likelihood: {shown}, by {self.method}\n{CAUTION}"


def evidence(
    fit: "Fit",
    *,
    error: float | None = None,
    seed: int | None = None,
    progress: bool = True,
) -> Evidence:
    """The log marginal likelihood as `.log`, with its Monte Carlo `.error`.

    Args:
        error: The error to reach, even if that takes minutes. By default it stops at
            0.01, or sooner if it has worked as long as the fit did.
        seed: By default the fit's own.
        progress: Whether to show what it is doing.

    Raises:
        InputError: If a prior is flat, or the likelihood is no density, as in a
            quantile regression.

    Warns:
        UserWarning: If any prior is a default. Those are wide, and scaled by the data.
        ConvergenceWarning: If the estimate or its error cannot be trusted.
    """
    found = estimate(fit, error, seed, progress)
    warn_of_defaults("The evidence", list(found._defaults))
    return found


def subject_of(fit: "Fit") -> Subject:
    """Refuses a fit that has no evidence, as far as its rows and families show that."""
    fit._require_posterior("The evidence")
    check_not_pooled(fit)
    if getattr(fit, "_whole", None) is not None:
        raise InputError("This is one response of a joint model. Use the whole fit.")
    design, measured, shaped = fit._training, {}, []
    for part in fit._scored_parts() or [fit]:
        own, family = part._training, part._recipe.observation.family
        family.check_density(own.response)
        shaped += [family.name] * family.semiparametric
        for name, each in own.measured.items():
            recorded: Any = each.response.values, each.response.noise
            measured[name] = np.hstack(recorded).tobytes()
    counted = np.flatnonzero(design.weights)
    labels = {"row": design.rows[counted].to_flat_index().to_numpy()}
    marks = describe_scores(fit, counted) | {"left_out": "rows"}
    rows = xr.DataArray(counted, labels, "row", attrs=marks)
    return Subject(fit.formula, rows, measured, shaped)


def estimate(
    fit: "Fit",
    error: float | None,
    seed: int | None,
    progress: bool,
    subject: Subject | None = None,
) -> Evidence:
    """Without the warning about priors."""
    if not (
        error is None or (isinstance(error, numbers.Real) and 0 < error < math.inf)
    ):
        raise InputError(
            f"error must be a number above 0, such as 0.01, not {error!r}."
        )
    posterior = fit.trace["posterior"]
    chains, thin = posterior.sizes["chain"], posterior.attrs.get("thin", 1)
    settings = inference.Settings(
        chains=chains if chains >= FEW_CHAINS else None,
        seed=posterior.attrs["seed"] if seed is None else seed,
        progress=progress,
    )
    subject = subject or subject_of(fit)
    given = {
        name: parse(prior) if isinstance(prior, str) else prior
        for name, prior in fit._recipe.given_priors.items()
    }
    regression = regression_of(fit, replace(fit._recipe, given_priors=given))
    effort = max(chains * posterior.sizes["draw"] * thin, MIN_EFFORT)
    ending = fit._ending  # Independent proposals restart only to be thorough.
    thorough = bool(ending and ending.independent and ending.restarts)
    found = log_evidence(regression, settings, effort, error, thorough)
    if not found.error <= max(error or 0, LARGE_ERROR) or (
        error and found.error > error
    ):
        cure = " Ask for a smaller one with error=." * (error is None)
        warn(
            f"The log evidence has an error of {found.error:.2g} or more.{cure}",
            ConvergenceWarning,
        )
    elif not fit.converged:
        warn(
            "The fit has not converged, so the evidence may be further off than its "
            "error says.",
            ConvergenceWarning,
        )
    return Evidence(*found, subject, _defaults(regression, given))


def log_evidence(
    regression: Regression,
    settings: inference.Settings,
    effort: int = MIN_EFFORT,
    error: float | None = None,
    thorough: bool = False,
) -> inference.Integral:
    """It reads no draws: the posterior's coordinates are found again."""
    with holding_programs(), short_loops(), one_blas_thread(), jax.enable_x64():
        constant, problem = log_constant(regression), build_problem(regression)
        constant += log_volume(problem)
        found = inference.integrate(problem, settings, effort, error, thorough)
    return found._replace(log=float(found.log + constant))


def _defaults(regression: Regression, named: dict[str, Prior]) -> dict[str, Prior]:
    """The priors that the user did not choose. One that was given for a class, such as
    "group_cor", is known by being the very object, since a default may equal it."""
    parts = regression.parts.items()
    given = {f"{name}_{k}" for name, part in parts for k in part.given}
    given |= {*regression.given, *named}
    every = regression.priors.items()
    given |= {k for k, p in every if any(p is each for each in named.values())}
    return {k: p for k, p in every if k not in given and not isinstance(p, Constant)}


def warn_of_defaults(what: str, names: list[str]) -> None:
    if names:
        warn(
            f"{what} depends on the priors, and those of {some(names, 5)} are "
            "defaults, which are wide and scaled by the data. Doubling a wide prior's "
            "scale halves its model's evidence, so give priors that say what sizes you "
            "expect."
        )


def with_error(value: float, error: float) -> str:
    """Both to the error's second digit."""
    digits = min(max(1 - math.floor(math.log10(error)), 0), 4) if error > 0 else 4
    return f"{value:.{digits}f} ± {error:.{digits}f}"
