"""Other libraries' spellings get foliax's or "not supported", never another model."""

import pytest

import foliax
from foliax.errors import InputError
from foliax.regression.design import build_design


def message(call, *arguments, **options):
    with pytest.raises(InputError) as error:
        call(*arguments, **options)
    return str(error.value)


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("k | trials(10) ~ x", "p(successes, trials)"),
        ("y | se(x, sigma=TRUE) ~ 1", "se(y, standard_error)"),
        ("y | weights(x) + cens(flag) ~ 1", "weighted(y, w)"),
        ("y | trunc(lb=0) ~ 1", "truncated(y, lb, ub)"),
        ("y ~ as.factor(k)", "factor(x)"),
        ("y ~ C(a, contr.sum)", "C(x, Sum)"),
        ("y ~ a %in% b", "a:b"),
        ("y ~ I(k %% 2)", "Write %."),
        ("y ~ splines::ns(x, 3)", "without its package"),
        ("y ~ I(!flag)", "x == False"),
        ("y ~ poly(x, 2, raw=T)", "write True"),
        ("y ~ 0 + Intercept + x", "center_predictors=False"),
        ("y ~ hsgp(x, m=10, c=2)", "Write gp(x)"),
        ("y ~ gp(x, cov='matern32')", "kernel="),
        ("y ~ s(a, bs='re')", "(1 | g)"),
        ("y ~ car(W, gr=a, type='bym2')", "bym2(area)"),
        ("y ~ ar1(k + 0 | a)", "ar1(time, by=group)"),
        ("y ~ bs(x, 4, Boundary.knots=c(0, 4))", "lower_bound"),
        ("surv(x, flag) ~ 1", "Did you mean 'Surv'"),
    ],
)
def test_a_term_gets_its_spelling_here(formula, advice, data):
    assert advice in message(build_design, formula, data)


@pytest.mark.parametrize(
    "right",
    "ti(x,z) sar(a) bym(a) lag(x) "  # noqa: SIM905
    "sinh(x) np.cosh(x) log1m(x) (1|gr(a,id=1)) s(x,fx=True) "
    "factor(k,labels=c(1,2,3))".split(),
)
def test_a_term_that_foliax_lacks_gets_no_other(right, data):
    found = message(build_design, f"y ~ {right}", data)
    assert "not supported" in found and "Did you mean" not in found


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"family": "negbinomial"}, "Write 'negativebinomial'"),
        ({"family": "negbinomal"}, "Write 'negativebinomial'"),
        ({"family": "student"}, "Write 't'"),
        ({"family": "zero_inflated_negbinomial"}, "'zero_inflated_negativebinomial'"),
        ({"family": "binomial(link='probit')"}, "family='binomial', and give the link"),
        ({"family": "quasipoisson"}, "not supported"),
        ({"family": "zero_inflated_beta_binomial"}, "not supported"),
        ({"family": "asym_laplace"}, "Write 'asymmetriclaplace'"),
        ({"family": "inverse.gaussian"}, "Write 'wald'"),
        ({"family": "truncated_gaussian"}, "Choose from"),
        ({"family": "bernoulli", "link": "loglog"}, "not supported"),
        ({"family": "bernoulli", "link": "probit_approx"}, "not supported"),
        ({"priors": {"sigma": "inv_gamma(1, 1)"}}, "InverseGamma"),
        ({"priors": {"sigma": "pareto(1, 1)"}}, "not supported"),
        ({"priors": {"x": "double_exponential(0, 1)"}}, "Laplace(mu, b)"),
        ({"priors": {"common": "Normal(0, 1)"}}, "'coefficients'"),
    ],
)
def test_families_links_and_priors(options, advice, data):
    found = message(foliax.Model, "I(1 * flag) ~ x", data, **options)
    assert advice in found and "Did you mean" not in found


def test_a_parameter_of_brms(data):
    assert "'alpha'" in message(foliax.Model, "x ~ 1; shape ~ z", data, family="gamma")
