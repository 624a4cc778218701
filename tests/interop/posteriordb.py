"""posteriordb's models with reference draws, as a NumPyro user would write them.

Each names its variables so that `columns` can line them up with the reference.
"""

import json

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import sample
from numpyro.distributions import constraints

from tests.shared import shared_file


def flat(shape=(), support=constraints.real):
    return dist.ImproperUniform(support, shape, ())


def interaction(first, second):
    return np.column_stack([np.ones(len(first)), first, second, first * second])


def kidiq(kid_score, mom_hs, mom_iq, **_):
    beta, sigma = sample("beta", flat((4,))), sample("sigma", dist.HalfCauchy(2.5))
    sample("y", dist.Normal(interaction(mom_hs, mom_iq) @ beta, sigma), obs=kid_score)


def earnings(earn, height, male, **_):
    beta = sample("beta", flat((4,)))
    sigma = sample("sigma", flat(support=constraints.positive))
    sample("y", dist.Normal(interaction(height, male) @ beta, sigma), obs=np.log(earn))


def diamonds(X, Y, **_):
    centred = X[:, 1:] - X[:, 1:].mean(0)
    b = sample("b", dist.Normal().expand([centred.shape[1]]))
    intercept = sample("Intercept", dist.StudentT(3, 8, 10))
    sigma = sample("sigma", dist.FoldedDistribution(dist.StudentT(3, 0, 10)))
    sample("y", dist.Normal(intercept + centred @ b, sigma), obs=Y)


def kilpisjarvi_mod(x, y, pmualpha, psalpha, pmubeta, psbeta, **_):
    alpha = sample("alpha", dist.Normal(pmualpha, psalpha))
    beta = sample("beta", dist.Normal(pmubeta, psbeta))
    sigma = sample("sigma", flat(support=constraints.positive))
    sample("y", dist.Normal(alpha + beta * x, sigma), obs=y)


def eight_schools(y, sigma, centred=False, **_):
    mu, tau = sample("mu", dist.Normal(0, 5)), sample("tau", dist.HalfCauchy(5))
    with numpyro.plate("school", len(y)):
        if centred:
            theta = sample("theta", dist.Normal(mu, tau))
        else:
            theta = numpyro.deterministic(
                "theta", mu + tau * sample("z", dist.Normal())
            )
        sample("y", dist.Normal(theta, sigma), obs=y)


def gp_pois_regr(x, k, centred=False, **_):
    rho, alpha = sample("rho", dist.Gamma(25, 4)), sample("alpha", dist.HalfNormal(2))
    kernel = alpha**2 * jnp.exp(-0.5 * (x[:, None] - x) ** 2 / rho**2)
    root = jnp.linalg.cholesky(kernel + 1e-10 * np.eye(len(x)))
    if centred:
        f = sample("f", dist.MultivariateNormal(np.zeros(len(x)), scale_tril=root))
    else:
        f = numpyro.deterministic(
            "f", root @ sample("z", dist.Normal().expand(x.shape))
        )
    sample("k", dist.Poisson(jnp.exp(f)), obs=k)


def garch(y, sigma1, **_):
    mu = sample("mu", flat())
    alpha0 = sample("alpha0", flat(support=constraints.positive))
    alpha1 = sample("alpha1", flat(support=constraints.unit_interval))
    beta1 = sample("beta1", dist.Uniform(0, 1 - alpha1))
    numpyro.factor("flat", jnp.log1p(-alpha1))

    def step(variance, shock):
        return (variance := shock + beta1 * variance), variance

    first = jnp.asarray(sigma1**2)
    _, rest = jax.lax.scan(step, first, alpha0 + alpha1 * (y[:-1] - mu) ** 2)
    sample("y", dist.Normal(mu, jnp.sqrt(jnp.append(first, rest))), obs=y)


def low_dim_gauss_mix(y, **_):
    mu = sample("mu", dist.ImproperUniform(constraints.ordered_vector, (), (2,)))
    numpyro.factor("mu_prior", dist.Normal(0, 2).log_prob(mu).sum())
    sigma = sample("sigma", dist.HalfNormal(2).expand([2]))
    theta = sample("theta", dist.Beta(5, 5))
    first, second = (dist.Normal(mu[i], sigma[i]).log_prob(y) for i in range(2))
    numpyro.factor(
        "y", jnp.logaddexp(jnp.log(theta) + first, jnp.log1p(-theta) + second)
    )


NUMPYRO = {
    model.__name__: model
    for model in (
        *(kidiq, earnings, diamonds, kilpisjarvi_mod),
        *(eight_schools, gp_pois_regr, garch, low_dim_gauss_mix),
    )
}


def load(name):
    """The data as arrays, and the reference by each number's name."""
    saved = json.loads(shared_file(f"posteriordb/{name}.json").read_text())
    data = {k: np.array(v) if np.ndim(v) else v for k, v in saved["data"].items()}
    return data, saved["reference"]


def columns(posterior, reference):
    """The (chain, draw) array of each number in the reference, which counts from 1."""

    def column(name):
        variable, _, index = name.rstrip("]").partition("[")
        values = np.asarray(posterior[variable])
        return values[..., int(index) - 1] if index else values

    return {name: column(name) for name in reference}
