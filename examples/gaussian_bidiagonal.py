"""The thesis's bidiagonal model, p = 10: its Figure 5.4.1 and Table 5.4.1.

    python examples/gaussian_bidiagonal.py --plot errors.png

The conjugate gradient sampler runs as the thesis runs it: each sweep starts at the last
draw and finds its own directions. Elimination's directions are the same in every sweep.
"""

import argparse

import numpy as np
from arviz_stats import ess

from foliax import gaussian


def bidiagonal(size, rng):
    return np.eye(size) + np.diag(rng.random(size - 1), 1)


def run_chains(precision, shift, chains, length, rng):
    points, draws = rng.random((chains, len(shift))), []
    for _ in range(length):
        points = gaussian.sweep(precision, shift, points, seed=rng).path[:, -1].copy()
        draws.append(points)
    return np.stack(draws, 1)


def errors(draws, counts, mean, covariance):
    """The errors of each chain's first `counts` draws, as root mean squares."""

    def error(x):
        gaps = x.mean(0) - mean, np.cov(x.T) - covariance
        return [np.linalg.norm(gap, 2) ** 2 for gap in gaps]

    return np.mean([[error(x[:n]) for n in counts] for x in draws], 0).T ** 0.5


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chains", type=int, default=200)
    parser.add_argument("--length", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", help="a file for the figure")
    args = parser.parse_args(argv)
    rng = np.random.default_rng(args.seed)
    root, shift = bidiagonal(10, rng), np.ones(10)
    precision, shape = root.T @ root, (args.chains, args.length, 10)
    covariance = np.linalg.inv(precision)
    total = args.chains * args.length
    eliminated = gaussian.sample(precision, shift, total, "elimination", rng)
    samplers = {
        "elimination": eliminated.reshape(shape),
        "conjugate gradient": run_chains(precision, shift, *shape[:2], rng),
    }
    counts, results = np.geomspace(10, args.length, 8).astype(int), {}
    for name, draws in samplers.items():
        least = ess(draws, method="mean", chain_axis=0, draw_axis=1).min() / total
        curves = errors(draws, counts, covariance @ shift, covariance)
        slopes = np.polyfit(np.log(counts), np.log(curves).T, 1)[0]
        results[name] = least, slopes, curves
        print(
            f"{name}: least ESS per draw {least:.3f}; the error of the mean falls as "
            f"N^{slopes[0]:.2f}, and that of the covariance as N^{slopes[1]:.2f}"
        )
    if args.plot:
        from matplotlib.figure import Figure

        figure = Figure((9, 3.5), layout="constrained")
        for i, axes in enumerate(figure.subplots(1, 2)):
            for name, (*_, curves) in results.items():
                axes.loglog(counts, curves[i], "o-", label=name)
            axes.set(xlabel="Draws", ylabel=f"Error of the {['mean', 'covariance'][i]}")
            axes.legend()
        figure.savefig(args.plot)
    return results


if __name__ == "__main__":
    main()
