"""The circular autoregression, p = 25, and the thesis's Figure 5.4.2.

    python examples/gaussian_circular.py --plot eigenvalues.png

Its eigenvalues come in pairs, so gradients give only 13 directions, and the printed
sampler stops there. A two-sided preconditioner parts the pairs. foliax is right with or
without one, since it goes on from a fresh direction.
"""

import argparse

import numpy as np

from foliax import gaussian


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", help="a file for the figure")
    args = parser.parse_args(argv)
    rng, identity = np.random.default_rng(args.seed), np.eye(25)
    ring = np.roll(identity, 1, 0)
    precision = 2 * identity - 0.8 * (ring + ring.T)
    values, vectors = np.linalg.eigh(precision)
    bidiagonal = identity + np.diag(rng.random(24), 1)

    results = {}
    for name, root in [("No preconditioner", identity), ("Preconditioned", bidiagonal)]:
        starts = rng.random((args.draws, 25))
        sweep = gaussian.sweep(precision, start=starts, preconditioner=root, seed=rng)
        ratios = (sweep.path[:, -1] @ vectors).var(0) * values
        steps = np.median((~sweep.fresh).cumprod(1).sum(1))
        spectrum = np.linalg.eigvalsh(root.T @ precision @ root)
        results[name] = steps, ratios, spectrum
        print(
            f"{name}: {1 + (np.diff(spectrum) > 1e-9).sum()} distinct eigenvalues, and "
            f"{steps:.0f} steps before a fresh direction; variances along eigenvectors "
            f"are {ratios.min():.2f} to {ratios.max():.2f} times the truth"
        )
    if args.plot:
        from matplotlib.figure import Figure

        figure = Figure((9, 3.5), layout="constrained")
        for axes, name in zip(figure.subplots(1, 2), results, strict=True):
            axes.plot(range(1, 26), results[name][2], "o")
            axes.set(title=name, xlabel="Index", ylabel="Eigenvalue")
        figure.savefig(args.plot)
    return results


if __name__ == "__main__":
    main()
