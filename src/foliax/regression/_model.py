"""A regression that is ready to sample."""

import gc
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from foliax import inference
from foliax._devices import Split
from foliax._memory import check_memory
from foliax.priors import Prior
from foliax.regression import many
from foliax.regression._fit import Fit
from foliax.regression._stated import Families, Links, state

if TYPE_CHECKING:
    from foliax.samplers import Method


class Model:
    """A formula, data, a family and priors, checked. Print it to see the priors.

    The arguments are those of `foliax.fit`. Later edits to them change nothing.

    Examples:
        >>> rows = {"x": [1, 2, 3, 4], "y": [2.1, 3.9, 6.2, 7.8]}
        >>> Model("y ~ x", rows, priors={"x": "Normal(0, 5)"}).priors["x"]
        Normal(mu=0, sigma=5)
    """

    def __init__(
        self,
        formula: str | Sequence[str],
        data: Any,
        *,
        family: Families = "gaussian",
        link: Links = None,
        priors: Mapping[str, Prior | str] | None = None,
        weights: Any = None,
        missing: Literal["error", "drop"] = "error",
        center_predictors: bool = True,
        adjacency: Any = None,
        matrices: Mapping[str, Any] | None = None,
        rescor: bool = False,
        split: Split = None,
    ) -> None:
        stated = state(
            formula,
            data,
            family=family,
            link=link,
            priors=priors,
            centred=center_predictors,
            split=split,
            weights=weights,
            missing=missing,
            adjacency=adjacency,
            matrices=matrices,
            rescor=rescor,
        )
        cure = "foliax.fit copies them only after sampling, when there is room."
        check_memory(8 * stated.rows.table.size, "A Model's copy of the data", cure)
        self._stated = stated._replace(rows=stated.rows.copy())
        self._split: Split = split
        self.formula, self.notes = stated.recipe.formula, stated.regression.notes
        self.family, self.link = (
            stated.recipe.named("name"),
            stated.recipe.named("link"),
        )

    @property
    def priors(self) -> dict[str, Prior]:
        """Every parameter's prior, by name. The dict can be edited and passed back."""
        return self._stated.regression.priors

    def fit(
        self,
        *,
        chains: int | None = None,
        draws: int | None = None,
        method: "str | Method" = "auto",
        seed: int | None = None,
        progress: bool = True,
        checkpoint: str | os.PathLike[str] | None = None,
        split: Split = None,
    ) -> Fit:
        """Sample the posterior. The arguments are those of `foliax.fit`."""
        split = split or self._split
        settings = inference.Settings(chains, draws, seed, progress, checkpoint, split)
        return self._stated.sample(method, settings)

    def sample_prior(
        self,
        *,
        chains: int | None = None,
        draws: int | None = None,
        seed: int | None = None,
        progress: bool = True,
    ) -> Fit:
        """Sample the prior. The result's `predict` gives prior predictive draws."""
        settings = inference.Settings(chains, draws, seed, progress)
        return self._stated.sample("auto", settings, prior_only=True)

    calibrate = many.calibrate
    power = many.power

    def __str__(self) -> str:
        return self._stated.recipe.description

    __repr__ = __str__


def fit(
    formula: str | Sequence[str],
    data: Any,
    *,
    family: Families = "gaussian",
    link: Links = None,
    priors: Mapping[str, Prior | str] | None = None,
    weights: Any = None,
    missing: Literal["error", "drop"] = "error",
    center_predictors: bool = True,
    adjacency: Any = None,
    matrices: Mapping[str, Any] | None = None,
    rescor: bool = False,
    chains: int | None = None,
    draws: int | None = None,
    method: "str | Method" = "auto",
    seed: int | None = None,
    progress: bool = True,
    checkpoint: str | os.PathLike[str] | None = None,
    split: Split = None,
) -> Fit:
    """Sample the exact posterior of a regression.

    Args:
        formula: Such as `"y ~ x + (1 | g)"`. Formulas for the family's other
            parameters follow a semicolon, or come in a list: `["y ~ x", "sigma ~ z"]`.
            So do further responses, each followed by its own parameters' formulas.
        data: A pandas, polars or pyarrow table, or a dict of arrays.
        family: gaussian, t, skew_normal, exgaussian, laplace, asymmetriclaplace,
            lognormal, shifted_lognormal, gamma, exponential, weibull, wald, cox,
            hurdle_gamma, hurdle_lognormal, tweedie, vonmises, beta, zero_inflated_beta,
            zero_one_inflated_beta, bernoulli, binomial, beta_binomial, poisson,
            negativebinomial, zero_inflated_poisson, zero_inflated_negativebinomial,
            zero_inflated_binomial, hurdle_poisson, hurdle_negativebinomial, cumulative,
            sratio, cratio, acat, categorical, multinomial, dirichlet, or a
            `foliax.Family` of your own. Several responses take one family, or a list
            with one for each; likewise `link`.
        link: Another than the family's default, such as probit, or log for relative
            risks.
        priors: By the name of a parameter, a term or a class ("coefficients",
            "group_sd", "group_cor"); the narrowest name wins. The rest get weakly
            informative defaults, scaled to the data.
        weights: A column's name or an array. They multiply each row's log-likelihood.
            Survey weights are `"survey(w)"` or `{"survey": array}`, which scales them
            to the effective number of rows; "frequency" says that they are not.
        missing: "drop" leaves out rows that lack a value the formula uses.
        center_predictors: Whether the Intercept's prior applies with the predictors
            centred. The reported Intercept is uncentred either way.
        adjacency: The map of `car()`, `icar()` and `bym2()`: an edge list, a dict of
            neighbours or a matrix; or a dict of those by the column's name.
        matrices: By the names that `gr(g, cov=A)` or `prec=A` use: a DataFrame whose
            index and columns are the levels, a pair of a matrix and its labels, or a
            table of entries in three columns.
        rescor: Whether the residuals of several Gaussian or t responses are correlated.
        chains: By default 4 for a quick fit. With `draws`, or for a hard model, 32, or
            16 for a large one.
        draws: For each chain. By default, as many as give every parameter an ESS of
            1,000 and an R-hat of 1.01, within a budget.
        method: "auto", which is by far the fastest, or one of the thesis's samplers:
            "gibbs", "orthogonal_gibbs", "orthogonal_gradient", "conjugate_directions",
            or a `foliax.samplers.Method` with options.
        seed: Fixes the draws, whatever the number of cores.
        progress: Whether to show a progress bar.
        checkpoint: A file that keeps the draws as they come. If it exists, the run
            goes on from there, to the draws of one that never stopped.
        split: "chains" or "rows" shares those among all of JAX's devices, and so
            among the processes of `foliax.join_cluster`. By default one is used.

    Ctrl-C after warm-up returns the draws so far, with a warning.

    Raises:
        InputError: If the model cannot be fitted as given.

    Warns:
        ConvergenceWarning: If the draws miss the criteria. They are still returned.

    Examples:
        >>> rows = {"dose": [1, 2, 3, 4], "dead": [1, 4, 13, 18], "n": [20] * 4}
        >>> found = fit("p(dead, n) ~ dose", rows, family="binomial", seed=0)
        >>> found.converged, found.summary().index.tolist()
        (True, ['Intercept', 'dose'])
    """
    settings = inference.Settings(chains, draws, seed, progress, checkpoint, split)
    found = state(
        formula,
        data,
        family=family,
        link=link,
        priors=priors,
        centred=center_predictors,
        split=split,
        weights=weights,
        missing=missing,
        adjacency=adjacency,
        matrices=matrices,
        rescor=rescor,
    ).sample(method, settings)
    gc.collect(
        0
    )  # Only then does JAX let go of the design, which makes room for a copy.
    found._rows = found._rows and found._rows.copy()
    return found
