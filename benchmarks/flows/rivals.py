"""What the default flow is compared with. Each returns its log density, a function."""

import equinox as eqx
import jax
from flowjax.bijections import RationalQuadraticSpline
from flowjax.distributions import Normal
from flowjax.flows import masked_autoregressive_flow
from flowjax.train import fit_to_data
from sklearn.mixture import GaussianMixture


def spline_flow(train, seed):
    """FlowJAX's defaults, but with four times its rate and no limit on epochs."""
    build_key, fit_key = jax.random.split(jax.random.key(seed))
    flow = masked_autoregressive_flow(
        build_key,
        base_dist=Normal(jax.numpy.zeros(train.shape[1])),
        transformer=RationalQuadraticSpline(knots=8, interval=4),
    )
    flow, _ = fit_to_data(
        fit_key, flow, train, learning_rate=2e-3, max_epochs=2000, show_progress=False
    )
    return eqx.filter_jit(jax.block_until_ready(flow).log_prob)


def mixture(train, seed):
    """The best on a tenth of the rows, of mixtures of 1 to 64 normals on the rest.

    The size doubles until it has twice in a row failed to gain.
    """
    held, rest = train[: len(train) // 10], train[len(train) // 10 :].astype(float)
    fits, scores = [], []
    for size in (1, 2, 4, 8, 16, 32, 64):
        fits.append(GaussianMixture(size, random_state=seed).fit(rest))
        scores.append(fits[-1].score(held))
        if max(scores[-2:]) < max(scores):
            break
    return fits[scores.index(max(scores))].score_samples
