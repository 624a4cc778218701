"""What R, brms and Bambi call the parts of a model, and what to write here instead.

Look-alikes among these are different models: `negbinomial` is no `binomial`, and
`InverseGamma` no `Gamma`. So a name is corrected only for a slip of one key.
"""

import re
from collections.abc import Iterable


def _table(own: dict[str, str], lacking: str) -> dict[str, str | None]:
    """By `bare` names, advice or None. A key of `own` lists names that share advice."""
    found: dict[str, str | None] = dict.fromkeys(map(bare, lacking.split()))
    for names, advice in own.items():
        found |= dict.fromkeys(map(bare, names.split()), advice)
    return found


def bare(name: str) -> str:
    """A name without its case or punctuation."""
    return "".join(filter(str.isalnum, name.casefold()))


_FAMILIES = _table(
    {
        "normal": "Write 'gaussian'.",
        "student student_t scat t_family": "Write 't'.",
        "negbinomial negbin nbinom nbinom2 nbinomial nb neg_binomial_2": (
            "Write 'negativebinomial'."
        ),
        "zero_inflated_negbinomial zinb": "Write 'zero_inflated_negativebinomial'.",
        "hurdle_negbinomial": "Write 'hurdle_negativebinomial'.",
        "cox.ph coxph": "Write 'cox'.",
        "zip": "For a zero-inflated Poisson, write 'zero_inflated_poisson'.",
        "betar beta_family": "Write 'beta'.",
        "logistic logit binary": "For logistic regression, write 'bernoulli'.",
        "probit": "Write family='bernoulli' and link='probit'.",
        "ordinal ordered ocat polr": "For proportional odds, write 'cumulative'.",
        "multinom": "For one label a row, write 'categorical', or else 'multinomial'.",
        "asym_laplace quantile rq": "Write 'asymmetriclaplace'.",
        "double_exponential": "Write 'laplace'.",
        "exp_mod_normal": "Write 'exgaussian'.",
        "inverse.gaussian": "Write 'wald'.",
        "tw": "Write 'tweedie'.",
        "ziGamma": "Write 'hurdle_gamma'.",
        "truncated_poisson": "Write truncated(y, lb=1), with 'poisson'.",
        "truncated_nbinom2": "Write truncated(y, lb=1), with 'negativebinomial'.",
    },
    "cauchy com_poisson compois dirichlet2 dirichlet_multinomial "
    "discrete_weibull frechet gen_extreme_value genpois geometric gompertz "
    "hurdle_cumulative logistic_normal loglogistic mixture nbinom1 negbinomial2 "
    "ordbeta quasi quasibinomial quasipoisson wiener xbeta zero_inflated_asym_laplace "
    "zero_inflated_beta_binomial",
)

_LINKS = _table(
    {"logistic": "Write 'logit'.", "1/mu^2": "Write 'inverse_squared'."},
    "cauchit log1p loglog logm1 probit_approx softit softplus sqrt squareplus tan_half",
)

_PRIORS = _table(
    {
        "gaussian": "Write Normal(mu, sigma).",
        "std_normal": "Write Normal(0, 1).",
        "t student": "Write StudentT(nu, mu, sigma).",
        "half_t half_student": "Write HalfStudentT(nu, sigma).",
        "double_exponential": "Write Laplace(mu, b).",
        "lkj_corr lkj_corr_cholesky": "Write LKJ(eta).",
        "hs": "Write Horseshoe(share, slab_sigma, slab_nu).",
        "inv_gamma": "Write InverseGamma(alpha, beta).",
        "TruncatedNormal": "Write Truncated(Normal(mu, sigma), lower, upper).",
    },
    "AsymmetricLaplace beta_proportion chi_square ChiSquared decov exp_mod_normal "
    "frechet gumbel hs_plus inv_chi_square inv_wishart lasso LKJCholeskyCov logistic "
    "LogitNormal multi_normal MvNormal pareto R2 rayleigh scaled_inv_chi_square "
    "skew_normal skew_double_exponential Triangular von_mises Wald weibull wishart",
)

_TERMS = _table(
    {
        "as.factor": "Write factor(x).",
        "ordered as.ordered": "Write C(x, levels=[...]), lowest first.",
        "as.numeric as.integer": "Convert the column in the data.",
        "frailty": "Write a group term, as in (1 | g).",
        "interaction": "Write a:b.",
        "contr.sum sum": "For the contrast, write C(x, Sum).",
        "contr.treatment": "Write C(x, Treatment).",
        "Q": "Put the name in backticks: `my column`.",
        "hsgp": "Write gp(x), without m or c.",
        "tolower": "Write lower(x).",
        "ceiling": "Write ceil(x).",
        "pmin": "Write minimum(x, y).",
        "pmax": "Write maximum(x, y).",
        "pow": "Write power(x, y).",
        "ln": "Write log(x).",
        "qlogis": "Write logit(x).",
        "plogis expit": "Write inv_logit(x).",
        "cse": "Write cs(x).",
        "pnorm": "Write Phi(x).",
        "where if_else": "Write ifelse(test, yes, no).",
        "nlf lf": "Give each parameter's formula as a further text in the list.",
        "mvbind": "Give each response a formula of its own: ['a ~ x', 'b ~ x'].",
        "bf brmsformula Formula": "Give several formulas as a list of texts.",
    },
    "acos arccos arcsin arctan arma asin asinh atan atanh bym cat cbrt cc cluster "
    "constrained contr.helmert contr.poly cor cosh cosy counts cov cox cr "
    "cumsum cut diag diff Error exp10 expp1 fcor Helmert lag lo log1m "
    "logb ma max mean median min mmc polym prod ps pspline rank rcs "
    "round sar sd seq sinc sinh sort t ti toep tp trunc tt us",
)

_ARGUMENTS = _table(
    {"Boundary.knots": "Write lower_bound and upper_bound."},
    "base bs by center exclude fx gr id labels m ordered origin scale sigma simple sp",
)

_PARAMETERS = _table(
    {
        "shape": "brms's shape is 'alpha' here.",
        "phi": "brms's phi is 'kappa' here.",
        "zi hu": "Here 'psi' is 1 less that: the probability of the count's part.",
        "quantile": (
            "Give the asymmetriclaplace family the prior Constant(0.25), or the like, "
            "for 'quantile'."
        ),
        "disc": "Only the ordinal families have it, and only with a formula.",
    },
    "",
)

CLASSES = _PARAMETERS | _table(
    {
        "b common": "For all coefficients, write 'coefficients'.",
        "sd group_specific": "For all group sds, write 'group_sd'.",
        "cor L": "For all correlations, write 'group_cor'.",
    },
    "",
)
"""Keys of `priors`. The others are the user's own names, which any likeness may fit."""

PARTS = {
    "family": _FAMILIES,
    "link": _LINKS,
    "prior": _PRIORS,
    "term": _TERMS,
    "argument": _ARGUMENTS,
    "family's parameter": _PARAMETERS,
}


def mistyped(name: str, known: Iterable[str]) -> str | None:
    """The one known name from which this is a slip of one key, if there is just one.

    >>> mistyped("poison", ["poisson"]), mistyped("ar2", ["ar1"])
    ('poisson', None)
    """
    known = list(known)
    found = [each for each in known if bare(each) == bare(name)]
    found = found or [each for each in known if _is_slip(bare(name), bare(each))]
    return found[0] if len(found) == 1 else None


def _is_slip(typed: str, meant: str) -> bool:
    """A key added, missed, changed or swapped with the next, but not the first.

    In a digit or a name of two letters, another key is another model.
    """
    if typed[:1] != meant[:1] or re.findall(r"\d", typed) != re.findall(r"\d", meant):
        return False
    if len(meant) < 3:
        return typed == meant + meant[-1]
    a, b = typed, meant
    while a and a[:1] == b[:1]:
        a, b = a[1:], b[1:]
    return a[1:] in (b, b[1:]) or a == b[1:] or a == b[1::-1] + b[2:]
