"""A fit's parameters as their priors see them, and the log prior of its draws.

That is not always as they are reported: an intercept's prior applies with the
predictors centred, for one. Only top-level priors count, as in priorsense (Kallioinen
et al. 2024): those of coefficients, sds, correlations and the like, and not the
distribution of group effects, nor that of shrunk coefficients or their own scales.
"""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
import xarray as xr
from scipy import special

from foliax import priors
from foliax.errors import InputError
from foliax.inference import trace_name
from foliax.priors._mass import RANGES, log_mass
from foliax.regression.analysis._draws import Draws
from foliax.regression.analysis._linear import TermDraws
from foliax.regression.model import Regression
from foliax.regression.terms import Check, ModelTerm
from foliax.regression.terms._covariance import correlation_matrices

if TYPE_CHECKING:
    from foliax.regression._fit import Fit


class Seen(NamedTuple):
    """The draws of what one prior is on."""

    name: str
    """As in `fit.priors`, or of a hyperparameter of a prior that shrinks."""
    prior: priors.Prior
    values: np.ndarray
    """(element, draw). Classes, thresholds and lags that share a prior are elements."""
    link: str
    """Which gives the parameter's range."""
    runs: tuple[int, ...]
    """Of correlations: the sizes of their matrix's diagonal blocks."""

    def log_prior(self) -> np.ndarray:
        """Of each draw, up to a constant."""
        if self.prior.support == "correlations":
            pairs = sum(k * (k - 1) // 2 for k in self.runs)
            own = self.values.reshape(pairs, -1, self.values.shape[1])
            x = np.linalg.slogdet(correlation_matrices(self.runs, own))[1]
            return self.prior.log_kernel(x.clip(-745), **self.prior.arguments).sum(0)
        if self.prior.support == "simplex":
            alpha = np.reshape(self.prior.arguments["alpha"], (-1, 1, 1))
            own = self.values.reshape(len(alpha), -1, self.values.shape[1])
            return self.prior.log_kernel(np.log(own.clip(1e-300)), alpha).sum((0, 1))
        return self._log_kernel(self.values).sum(0)

    def density(self, x: np.ndarray) -> np.ndarray | None:
        """Of one element under the prior. None if the prior is flat or the user's own,
        or is of several numbers that may each have another."""
        prior, sizes = self.prior, set(self.runs) - {1}
        if prior.flat or not prior.built_in or prior.support == "simplex":
            return None
        if prior.support == "correlations":  # Lewandowski et al. (2009)
            shape = prior.arguments["eta"] - 1 + max(sizes) / 2
            own = self._replace(prior=priors.Beta(shape, shape), link="stretched")
            return own.density(x) if len(sizes) == 1 else None
        stretched = self.link == "stretched"
        lower, upper = np.clip(
            prior.limits if stretched else prior.bounds, *RANGES[self.link]
        )
        with np.errstate(all="ignore"):
            found = np.exp(self._log_kernel(x) - log_mass(prior, self.link))
        return np.where((lower <= x) & (x <= upper), found / (1 + stretched), 0)

    def _log_kernel(self, x: np.ndarray) -> np.ndarray:
        base = self.prior.base
        as_logit = base.built_in or self.link != "identity"
        if base.support == "unit" and as_logit:  # Draws may be rounded to 0 or 1.
            x = (1 + x) / 2 if self.link == "stretched" else x
            x = special.logit(np.clip(x, 1e-300, 1 - 1e-16))
        with jax.enable_x64():  # Users write their own priors in JAX.
            given = x if base.built_in else jax.numpy.asarray(x)
            return np.asarray(base.log_kernel(given, *base.arguments.values()))


def as_priors_see(fit: "Fit", draws: Draws) -> list[Seen]:
    """One for each top-level prior but a `Constant`. `draws` are of `fit.trace`.

    Raises:
        InputError: For a pool, whose fits each have their own priors and centres, and
            for a fit that lacks some of its rows.
    """
    check_not_pooled(fit)
    if (whole := getattr(fit, "_whole", None)) is not None:
        prefix, every = f"{fit._recipe.response}_", Draws(whole.trace, draws.count)
        longer = tuple(f"{k}_" for k in whole.responses if k.startswith(prefix))
        return [
            each._replace(name=each.name.removeprefix(prefix))
            for each in as_priors_see(whole, every)
            if each.name.startswith(prefix) and not each.name.startswith(longer)
        ]
    regression = regression_of(fit)
    found, chosen = [], regression.priors
    for each in checks_of(regression, draws):
        prior = each.prior or chosen[each.name]
        if prior.support != "coefficients" and not isinstance(prior, priors.Constant):
            found.append(Seen(each.name, prior, each.values, each.link, each.runs))
    return found


def log_prior(fit: "Fit", draws: Draws) -> dict[str, xr.Dataset]:
    """ArviZ's group of that name, with the sum over each variable's elements. It is
    empty if the fit has no one set of priors."""
    if "pooled" in fit.trace["posterior"].attrs or fit._rows_were_split:
        return {}
    owners = {
        e: name for name in fit._recipe.parameters for e in fit._variable(name)[0]
    }
    found: dict[str, Any] = {}
    for each in as_priors_see(fit, draws):
        name = trace_name(owners.get(each.name, _owner(each.name, fit)))
        found[name] = found.get(name, 0) + each.log_prior().reshape(draws.shape)
    arrays = {name: (("chain", "draw"), each) for name, each in found.items()}
    return {"log_prior": xr.Dataset(arrays, draws.coordinates)}


def _owner(name: str, fit: "Fit") -> str:
    """The variable of a prior whose elements have a further axis, as for classes."""
    owners = (v for v in fit._recipe.parameters if name.startswith(f"{v}["))
    return next(owners, name)


def check_not_pooled(fit: "Fit") -> None:
    if "pooled" in fit.trace["posterior"].attrs:
        raise InputError(
            "Each fit of a pool has priors of its own, scaled and centred on its own "
            "table. Ask this of one of its `fits`."
        )


def regression_of(fit: "Fit", recipe: Any = None) -> Regression:
    """The fit's model again, or that of another `recipe`, from its rows."""
    if fit._rows_were_split:
        raise InputError("This needs all rows, but they were split over processes.")
    return (recipe or fit._recipe).specify(fit._training)


def checks_of(
    regression: Regression, draws: Draws, held: Collection[str] = ()
) -> list[Check]:
    """One for each prior, with values as (element, draw). `held` names the parameters
    that their priors may be holding."""
    found: dict[str, Check] = {}
    for number, term in regression.terms.items():
        part = regression.parts.get(term.response, regression)
        # Classes share a family's constants, and no term of `me()` or of several
        # responses has classes.
        apart = part is regression and bool(term.response or regression.parts)
        shared = apart or number in regression.constants
        classes = None if shared else part.likelihoods[0].observation.family.copies
        own = TermDraws(
            draws.within(term.response) if term.response else draws, classes
        )
        for each in _of_term(term, own, held):
            values = each.values.reshape(-1, draws.count)
            if (first := found.get(each.name)) is not None:
                values = values + first.values
            found[each.name] = each._replace(values=values)
    return list(found.values())


def _of_term(
    term: ModelTerm, draws: TermDraws, held: Collection[str]
) -> Iterator[Check]:
    """Its own checks, and then as it is each other variable or element that has a prior
    of its name."""
    prefix, left = term.response and f"{term.response}_", dict(term.priors)
    for each in term.checks(draws, held) if term.checks else ():
        left.pop(prefix + each.name, None)
        yield each._replace(name=prefix + each.name)
    for variable in (v for p in term.parameters.values() for v in p.variables):
        if not any(name.startswith(variable.name) for name in left):
            continue
        values = draws.values(variable.name)
        parts = [(variable.name, values)]
        if variable.name not in left:
            parts = zip(variable.element_names, values[:, None], strict=False)
        for name, own in parts:
            if (prior := left.pop(name, None)) is None:
                continue
            size = round((2 * len(own)) ** 0.5 + 0.5)
            runs = (size,) if prior.support == "correlations" else ()
            yield Check(
                name, own, "logit" if prior.support == "unit" else "log", runs=runs
            )
