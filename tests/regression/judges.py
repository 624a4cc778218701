"""Draws from a NumPyro model, by samplers that share nothing with foliax."""

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro.infer import MCMC, NUTS, util
from scipy import optimize, special, stats


def nuts_draws(model, draws, **options):
    """With axes (chain, draw, ...). The whole run is one program, since NumPyro would
    otherwise start by compiling each of the model's operations by itself."""

    @jax.jit
    def run(key):
        kernel = NUTS(model, **options)
        chain = MCMC(kernel, num_warmup=500, num_samples=draws, progress_bar=False)
        chain.run(key)
        return chain.get_samples(group_by_chain=True)

    return jax.device_get(run(jax.random.key(0)))


def metropolis_draws(model, draws=12_000):
    """Likewise for a few parameters and one peak, without the seconds that NUTS takes
    to compile. Proposals are independent, and t with 5 degrees of freedom. Their scale
    is the covariance by importance sampling, so their tails are the wider."""
    shapes = jax.eval_shape(
        lambda key: util.initialize_model(key, model).param_info.z, jax.random.key(0)
    )
    start, named = ravel_pytree({k: np.zeros(v.shape) for k, v in shapes.items()})

    def energy(x):
        return util.potential_energy(model, (), {}, named(x))

    def sites(x):
        return util.constrain_fn(model, (), {}, named(x), return_deterministic=True)

    both = jax.jit(jax.value_and_grad(energy))
    evaluate = jax.jit(jax.vmap(lambda x: (energy(x), sites(x))))
    mean = optimize.minimize(both, start, jac=True).x
    curvature = optimize.approx_fprime(mean, lambda x: both(x)[1], 1e-5)
    scale, random = np.linalg.inv(curvature + curvature.T) * 2, np.random.default_rng(0)
    for _ in range(2):
        proposal = stats.multivariate_t(mean, scale, 5)
        points = proposal.rvs(draws, random)
        energies, found = jax.device_get(evaluate(points))
        logs = np.fmax(-energies - proposal.logpdf(points), -np.inf)
        weights = special.softmax(logs)
        mean, scale = weights @ points, np.cov(points.T, aweights=weights)
    assert 1 / (weights @ weights) > draws / 4
    chain = [random.choice(draws, p=weights)]
    for i, slack in enumerate(random.exponential(size=draws)):
        chain.append(i if logs[i] + slack > logs[chain[-1]] else chain[-1])
    return {name: values[None, chain] for name, values in found.items()}
