"""The conjugate gradient solver beside the sampler: the thesis's Figure 5.3.1.

    python examples/gaussian_paths.py --plot paths.png

Both move along the same conjugate directions. The solver stops at the lowest point of
each line, and the sampler at a draw about that point.
"""

import argparse

import numpy as np

from foliax import gaussian


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", help="a file for the figure")
    args = parser.parse_args(argv)
    precision, start = np.array([[1, 0.95], [0.95, 1]]), np.array([-1.0, 2.0])
    sweep = gaussian.sweep(precision, start=start, seed=args.seed)
    # In two dimensions the first direction fixes the second, so the solver shares both.
    solver = [start]
    for direction in sweep.directions:
        solver.append(solver[-1] - direction * (direction @ precision @ solver[-1]))
    paths = {"Solver": np.array(solver), "Sampler": sweep.path}
    for name, path in paths.items():
        print(f"{name}: {path.round(3).tolist()}")
    if args.plot:
        from matplotlib.figure import Figure

        reach = 1.5 * abs(sweep.path).max()
        grid = np.stack(np.meshgrid(*[np.linspace(-reach, reach, 200)] * 2), -1)
        distance = np.vecdot(grid, grid @ precision) ** 0.5
        figure = Figure((8, 4), layout="constrained")
        for axes, name in zip(figure.subplots(1, 2), paths, strict=True):
            axes.contour(*grid.T.mT, distance, np.arange(0.5, 4, 0.5), colors="0.8")
            axes.plot(*paths[name].T, "o-")
            axes.annotate("start", start, xytext=(6, 6), textcoords="offset points")
            axes.set(title=name, aspect="equal")
        figure.savefig(args.plot)
    return paths


if __name__ == "__main__":
    main()
