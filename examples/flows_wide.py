"""The paper's first experiment: 2-D data widened to 4-D, full against factored.

python examples/flows_wide.py full --data spirals --seed 0 --plot wide.png
"""

import argparse
from functools import partial

import jax
import numpy as np

from foliax import flows


def spirals(rng, count):
    angle = 3 * np.pi * rng.random(count) ** 0.5
    arm = np.stack([np.cos(angle), np.sin(angle)], 1) * (angle / 3)[:, None]
    return arm * rng.choice([-1, 1], (count, 1)) + 0.1 * rng.normal(size=(count, 2))


def checkerboard(rng, count):
    x = rng.uniform(-2, 2, count)
    y = rng.random(count) - 2 * rng.integers(2, size=count) + np.floor(x) % 2
    return np.stack([x, y], 1)


def make_flow(factored, seed):
    """The appendix's architecture. Each coupling includes the logit that follows it."""
    rng = np.random.default_rng(seed)
    noise = partial(flows.MLP, depth=7, width=256)
    conditioner = partial(flows.MLP, depth=4, width=128)

    def coupling():
        return flows.MixtureCoupling(4, components=8, network=conditioner, seed=rng)

    layers = [flows.Wide(2, 4, factored=factored, network=noise, seed=rng)]
    if factored:
        layers.append(flows.Dense(4, seed=rng))
    return flows.Flow([*layers, coupling(), flows.Dense(4, seed=rng), coupling()])


def main(argv=None):
    datasets = {"spirals": spirals, "checkerboard": checkerboard}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variant", choices=["full", "factored"])
    parser.add_argument("--data", choices=datasets, default="spirals")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--checkpoint")
    parser.add_argument("--plot", help="a file for a picture of the density")
    args = parser.parse_args(argv)

    train, test = np.split(
        datasets[args.data](np.random.default_rng(0), 51_000), [-1000]
    )
    flow = flows.fit(
        train,
        make_flow(args.variant == "factored", args.seed),
        validation=0,
        max_steps=args.steps,
        batch_size=64,
        learning_rate=1e-3,
        checkpoint=args.checkpoint,
        seed=args.seed,
    )
    key = jax.random.key(args.seed)
    bound = flow.log_prob_bound(key, test, draws=64).mean()
    estimate = flow.log_prob_estimate(key, test, draws=64).mean()
    print(f"Held-out log density: bound {bound:.3f}, estimate {estimate:.3f}")
    if args.plot:
        from foliax import plots

        plots.density(flow, test).savefig(args.plot)


if __name__ == "__main__":
    main()
