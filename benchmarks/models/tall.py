"""The sampler's own tall flow beside `foliax.flows.fit`, on 960 draws from a funnel.

    python -m benchmarks.models.tall

The error is the sd of log π − log q over fresh draws: all of them, and those below the
1% quantile of the log variance. Above 1, proposals from q are mostly rejected.
"""

import time

import numpy as np

from foliax import flows
from foliax.inference.density._affine import settle
from foliax.inference.density._tall import choose_flow, encode, forward
from tests.inference.density.test_parts import evaluate_funnel, funnel


def by_least_squares(points):
    flow = choose_flow(*points).flow
    affine = settle(*encode(flow, *points))

    def log_density(x):
        z = encode(flow, x, x)[0]
        return -0.5 * np.sum(affine.whiten(z, z)[0] ** 2, 1) - forward(flow, z)[1]

    return log_density


def by_likelihood(points):
    return flows.fit(points[0], progress=False).log_prob


if __name__ == "__main__":
    random = np.random.default_rng(0)
    points, fresh = funnel(random, 960, 9), funnel(random, 20_000, 9)[0]
    neck = fresh[:, -1] < np.quantile(fresh[:, -1], 0.01)
    ways = {"`foliax.sample`'s": by_least_squares, "`flows.fit`": by_likelihood}
    for title, train in ways.items():
        began = time.process_time()
        log_density = train(points)
        seconds = time.process_time() - began
        errors = evaluate_funnel(fresh)[0] - np.asarray(log_density(fresh))
        cells = f"{seconds:.2f} s | {errors.std():.2f} | {errors[neck].std():.2f}"
        print(f"| {title} | {cells} |", flush=True)
