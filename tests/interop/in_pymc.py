"""The same models in PyMC."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from tests.interop.posteriordb import interaction


def kidiq(kid_score, mom_hs, mom_iq, **_):
    beta, sigma = pm.Flat("beta", shape=4), pm.HalfCauchy("sigma", 2.5)
    pm.Normal("y", interaction(mom_hs, mom_iq) @ beta, sigma, observed=kid_score)


def earnings(earn, height, male, **_):
    beta, sigma = pm.Flat("beta", shape=4), pm.HalfFlat("sigma")
    pm.Normal("y", interaction(height, male) @ beta, sigma, observed=np.log(earn))


def diamonds(X, Y, **_):
    centred = X[:, 1:] - X[:, 1:].mean(0)
    b = pm.Normal("b", shape=centred.shape[1])
    intercept = pm.StudentT("Intercept", 3, mu=8, sigma=10)
    sigma = pm.HalfStudentT("sigma", 3, sigma=10)
    pm.Normal("y", intercept + centred @ b, sigma, observed=Y)


def kilpisjarvi_mod(x, y, pmualpha, psalpha, pmubeta, psbeta, **_):
    alpha, beta = (
        pm.Normal("alpha", pmualpha, psalpha),
        pm.Normal("beta", pmubeta, psbeta),
    )
    pm.Normal("y", alpha + beta * x, pm.HalfFlat("sigma"), observed=y)


def eight_schools(y, sigma, centred=False, **_):
    pm.modelcontext(None).add_coord("school", list("ABCDEFGH"))
    mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
    if centred:
        theta = pm.Normal("theta", mu, tau, dims="school")
    else:
        z = pm.Normal("z", dims="school")
        theta = pm.Deterministic("theta", mu + tau * z, dims="school")
    errors = pm.Data("errors", sigma, dims="school")
    pm.Normal("y", theta, errors, observed=y, dims="school")


def gp_pois_regr(x, k, centred=False, **_):
    rho, alpha = pm.Gamma("rho", 25, 4), pm.HalfNormal("alpha", 2)
    kernel = alpha**2 * pt.exp(-0.5 * (x[:, None] - x) ** 2 / rho**2)
    root = pt.linalg.cholesky(kernel + 1e-10 * np.eye(len(x)))
    if centred:
        f = pm.MvNormal("f", np.zeros(len(x)), chol=root)
    else:
        f = pm.Deterministic("f", root @ pm.Normal("z", shape=len(x)))
    pm.Poisson("k", pt.exp(f), observed=k)


def garch(y, sigma1, **_):
    mu, alpha0 = pm.Flat("mu"), pm.HalfFlat("alpha0")
    alpha1 = pm.Uniform("alpha1", 0, 1)
    beta1 = pm.Uniform("beta1", 0, 1 - alpha1)
    pm.Potential("flat", pt.log1p(-alpha1))
    first = pt.as_tensor(np.float64(sigma1**2))
    rest = pytensor.scan(
        lambda shock, variance, beta1: shock + beta1 * variance,
        sequences=[alpha0 + alpha1 * (y[:-1] - mu) ** 2],
        outputs_info=[first],
        non_sequences=[beta1],
        return_updates=False,
    )
    pm.Normal("y", mu, pt.sqrt(pt.concatenate([first[None], rest])), observed=y)


def low_dim_gauss_mix(y, **_):
    ordered = pm.distributions.transforms.ordered
    mu = pm.Normal("mu", 0, 2, shape=2, transform=ordered, initval=[-1, 1])
    sigma, theta = pm.HalfNormal("sigma", 2, shape=2), pm.Beta("theta", 5, 5)
    first, second = (pm.logp(pm.Normal.dist(mu[i], sigma[i]), y) for i in range(2))
    pm.Potential("y", pt.logaddexp(pt.log(theta) + first, pt.log1p(-theta) + second))


def build(name, **data):
    with pm.Model() as model:
        globals()[name](**data)
    return model
