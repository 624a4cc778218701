"""The paper's second experiment: the multiscale image model, on Fashion-MNIST.

    python examples/flows_images.py full --setting cpu --seed 0 --plot samples.png

The images come from Debian's package dataset-fashion-mnist, or from any folder with the
original files. With --checkpoint, a run that was stopped goes on where it left off.
"""

import argparse
import gzip
from pathlib import Path

import jax
import numpy as np

from foliax import flows

# The paper gives the architecture, which is `multiscale_flow`'s default, and no more.
SETTINGS = {
    "cpu": {
        "model": {"components": 4, "blocks": 1, "width": 8},
        "training": {"max_steps": 400, "batch_size": 8, "learning_rate": 1e-2},
        "test": 500,
    },
    "paper": {
        "model": {},
        "training": {"max_steps": 200_000, "batch_size": 64, "learning_rate": 1e-3},
        "test": 10_000,
    },
}


def read_images(path):
    """An IDX file of 28 × 28 images, padded with black to 32 × 32."""
    with gzip.open(path) as file:
        images = np.frombuffer(file.read(), np.uint8, offset=16).reshape(-1, 28, 28, 1)
    return np.pad(images, [(0, 0), (2, 2), (2, 2), (0, 0)])


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variant", choices=["full", "factored", "baseline"])
    parser.add_argument("--setting", choices=SETTINGS, default="cpu")
    parser.add_argument(
        "--folder", type=Path, default="/usr/share/datasets/fashion-mnist"
    )
    parser.add_argument("--steps", type=int, help="instead of the setting's")
    parser.add_argument("--batch-size", type=int, help="instead of the setting's")
    parser.add_argument("--test-images", type=int, help="instead of the setting's")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--checkpoint")
    parser.add_argument("--plot", help="a file for a grid of samples")
    args = parser.parse_args(argv)
    if not (args.folder / "train-images-idx3-ubyte.gz").exists():
        parser.error(f"no images in {args.folder}: apt install dataset-fashion-mnist")

    setting = SETTINGS[args.setting]
    train = read_images(args.folder / "train-images-idx3-ubyte.gz")
    test = read_images(args.folder / "t10k-images-idx3-ubyte.gz")
    test = test[: args.test_images or setting["test"]]
    flow = flows.multiscale_flow(
        (32, 32, 1), args.variant, seed=args.seed, **setting["model"]
    )
    changes = {"max_steps": args.steps, "batch_size": args.batch_size}
    training = setting["training"] | {k: v for k, v in changes.items() if v is not None}
    flow = flows.fit(
        train,
        flow,
        validation=0,
        checkpoint=args.checkpoint,
        seed=args.seed,
        **training,
    )
    key = jax.random.key(args.seed)
    bits = flow.bits_per_dim_bound(key, test).mean()
    print(f"Held-out bits per dimension: at most {bits:.3f}")
    if args.plot:
        from foliax import plots

        plots.sample_grid(flow.sample(key, (36,))).savefig(args.plot)


if __name__ == "__main__":
    main()
