"""The thesis's Tables 5.4.2 and 5.4.3, and its autocorrelation plots.

    python -m examples.thesis_chimpanzees [--data chimpanzees.csv] [--plot picture.png]

The data are those of Silk et al. (2005), as in McElreath's `rethinking` package. The
model is a logistic regression with an intercept for each of seven chimpanzees. Each
sampler makes 10,000 draws, and the thesis's three use slices on blocks of one.
"""

import argparse
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

import foliax

DATA = Path(__file__).parents[2] / "shared" / "data" / "chimpanzees.csv"
NAMES = ["γ1", "γ2", "γ3", "γ4", "γ5", "γ6", "γ7", "β1", "β2"]
TRUE_MEANS = np.array(
    [-0.735, 5.399, -1.044, -1.044, -0.735, 0.218, 1.787, 0.834, -0.13]
)
TRUE_SDS = np.array([0.27, 1.532, 0.28, 0.28, 0.27, 0.268, 0.389, 0.261, 0.298])
"""From importance sampling, with an effective size of 1.9 million."""
PRIOR_VARIANCE = 10
CHAINS, DRAWS = 8, 1250


def posterior(path=DATA):
    """The log density, with the 504 trials merged into 21 distinct rows."""
    trials = pd.read_csv(path, sep=";").eval("both = prosoc_left * condition")
    groups = trials.groupby(["actor", "prosoc_left", "both"])["pulled_left"]
    rows = groups.agg(["sum", "count"]).reset_index()
    design = np.column_stack([pd.get_dummies(rows.actor), rows.prosoc_left, rows.both])
    design, (left, count) = (
        design.astype(float),
        rows[["sum", "count"]].to_numpy(float).T,
    )

    def log_density(x):
        odds = design @ x
        likelihood = left @ odds - count @ jnp.logaddexp(0, odds)
        return likelihood - 0.5 * x @ x / PRIOR_VARIANCE

    return log_density


def run(log_density, method, draws=DRAWS):
    """Draws (chain, draw, parameter), and the seconds that they took after warm-up."""
    start = np.zeros(len(NAMES))
    trace = foliax.sample(log_density, start, method, CHAINS, draws, subsampler="slice")
    return trace["posterior"]["x"].values, trace["posterior"].attrs["sampling_time"]


def run_nuts(log_density):
    """As `run`, for BlackJAX's NUTS with its own warm-up, one chain after another."""
    import blackjax

    def chain(key, state, parameters):
        step = blackjax.nuts(log_density, **parameters).step

        def advance(state, key):
            state, _ = step(key, state)
            return state, state.position

        return jax.lax.scan(advance, state, jax.random.split(key, DRAWS))[1]

    first, *keys = jax.random.split(jax.random.key(0), 1 + CHAINS)
    warm_up = blackjax.window_adaptation(blackjax.nuts, log_density)
    tuned, _ = warm_up.run(first, jnp.zeros(len(NAMES)), 1000)
    compiled = jax.jit(chain).lower(first, *tuned).compile()
    start = time.perf_counter()
    return np.stack(
        [compiled(key, *tuned) for key in keys]
    ), time.perf_counter() - start


def efficiency(draws, seconds):
    ess = array_stats.ess(np.moveaxis(draws, 2, 0))
    low, high, count = ess.min(), ess.max(), draws[..., 0].size
    return {
        "seconds": f"{seconds:.2f}",
        "bulk ESS": f"{low:,.0f} to {high:,.0f}",
        "ESS a second": f"{low / seconds:,.0f} to {high / seconds:,.0f}",
        "autocorrelation time": f"{count / high:.2f} to {count / low:.2f}",
    }


def plot(runs, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3 * len(runs), 3), layout="constrained")
    panels = figure.subplots(1, len(runs), sharey=True, squeeze=False)[0]
    for axes, (name, (draws, _)) in zip(panels, runs.items(), strict=True):
        correlations = array_stats.autocorr(draws[..., NAMES.index("β1")]).mean(0)
        axes.bar(range(16), correlations[:16])
        axes.set(title=name, xlabel="lag")
    panels[0].set_ylabel("autocorrelation of β1")
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--plot", type=Path, default="autocorrelations.png")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    log_density = posterior(options.data)
    methods = ("orthogonal_gradient", "orthogonal_gibbs", "gibbs")
    runs = {method: run(log_density, method) for method in methods}
    runs["NUTS"] = run_nuts(log_density)

    moments = {
        name: [f"{each.mean():.3f} ({each.std():.3f})" for each in draws.T]
        for name, (draws, _) in runs.items()
    }
    mode = foliax.samplers.laplace(log_density, np.zeros(len(NAMES))).centre
    print("Table 5.4.2: mean (sd)")
    print(pd.DataFrame(moments | {"mode": mode.round(3)}, NAMES).to_string())
    print("\nTable 5.4.3: least to greatest over the parameters")
    print(pd.DataFrame({k: efficiency(*v) for k, v in runs.items()}).T.to_string())
    plot(runs, options.plot)


if __name__ == "__main__":
    main()
