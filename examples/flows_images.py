"""The paper's second experiment: the multiscale image model, on Fashion-MNIST.

    python examples/flows_images.py full factored baseline --plot samples.png

The images come from Debian's package dataset-fashion-mnist, or from any folder with the
original files. With --checkpoints, a run that was stopped goes on where it left off.
"""

import argparse
import gzip
import math
from pathlib import Path

import jax
import numpy as np

from foliax import flows

# The paper gives the architecture, which is `multiscale_flow`'s default, and no more.
SETTINGS = {"cpu": (1000, 12), "gpu": (200_000, 64)}  # steps, and images in each
# Shares of the steps, and their learning rates. Once the mixtures have narrowed on the
# black background, the first rate would keep shaking them off it.
SCHEDULE = [(0.25, 3e-3), (0.5, 1e-3), (0.25, 3e-4)]
MODEL = {}  # options for `multiscale_flow`
SHOWN = 12  # images in a row of the plot


def read_images(path):
    """An IDX file of 28 × 28 images, padded with black to 32 × 32."""
    with gzip.open(path) as file:
        images = np.frombuffer(file.read(), np.uint8, offset=16).reshape(-1, 28, 28, 1)
    return np.pad(images, [(0, 0), (2, 2), (2, 2), (0, 0)])


def train(flow, images, steps, batch_size, seed, checkpoints):
    """`checkpoints` is the start of their paths, or None. Each stage has its own."""
    for stage, (share, rate) in enumerate(SCHEDULE):
        flow = flows.fit(
            images,
            flow,
            max_steps=math.ceil(share * steps),
            batch_size=batch_size,
            learning_rate=rate,
            validation=0,
            seed=seed * len(SCHEDULE) + stage,
            checkpoint=checkpoints and f"{checkpoints}-{stage}.npz",
        )
    return flow


def plot(rows, path):
    """A labelled row of images for each entry."""
    from foliax import plots

    figure = plots.sample_grid(np.concatenate(list(rows.values())), columns=SHOWN)
    for i, name in enumerate(rows):
        figure.axes[0].text(-4, 34 * i + 17, name, ha="right", va="center", size=16)
    figure.savefig(path, dpi=70, bbox_inches="tight")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="+", choices=["full", "factored", "baseline"])
    parser.add_argument("--setting", choices=SETTINGS, default="cpu")
    parser.add_argument(
        "--folder", type=Path, default="/usr/share/datasets/fashion-mnist"
    )
    parser.add_argument("--steps", type=int, help="instead of the setting's")
    parser.add_argument("--batch-size", type=int, help="instead of the setting's")
    parser.add_argument("--test-images", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--checkpoints", type=Path, help="a folder for them")
    parser.add_argument("--plot", help="a file for the samples")
    args = parser.parse_args(argv)
    if not (args.folder / "train-images-idx3-ubyte.gz").exists():
        parser.error(f"no images in {args.folder}: apt install dataset-fashion-mnist")

    images = read_images(args.folder / "train-images-idx3-ubyte.gz")
    test = read_images(args.folder / "t10k-images-idx3-ubyte.gz")[: args.test_images]
    steps, batch_size = SETTINGS[args.setting]
    sizes = args.steps or steps, args.batch_size or batch_size
    if args.checkpoints:
        args.checkpoints.mkdir(parents=True, exist_ok=True)
    key, rows, draws = jax.random.key(args.seed), {"data": test[:SHOWN]}, {}
    for variant in args.variants:
        flow = flows.multiscale_flow((32, 32, 1), variant, seed=args.seed, **MODEL)
        checkpoints = args.checkpoints and args.checkpoints / variant
        flow = train(flow, images, *sizes, args.seed, checkpoints)
        bits = flow.bits_per_dim_bound(key, test).mean()
        print(f"{variant}: held-out bits per dimension at most {bits:.3f}", flush=True)
        if args.plot:
            rows[f"{variant}: rebuilt"] = flow.decode(
                flow.encode(rows["data"], key=key)
            )
            draws[f"{variant}: draws"] = flow.sample(key, (SHOWN,))
    if args.plot:
        plot(rows | draws, args.plot)


if __name__ == "__main__":
    main()
