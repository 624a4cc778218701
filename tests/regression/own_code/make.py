"""Makes the checkpoint beside it. Run it in this folder, under commit dd6efce."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

import foliax
from foliax.priors import Prior

ROW = np.arange(60)
DATA = {"y": np.sin(ROW) + ROW % 3, "x": np.cos(ROW), "g": ROW % 3}


def fit(path, draws, shift=0.0, power=2):
    """`shift` changes the family's code, and `power` the prior's."""

    @dataclass(frozen=True)
    class Peaked(Prior):
        sigma: float

        @staticmethod
        def log_kernel(x, sigma):
            return -(jnp.abs(x / sigma) ** power)

    return foliax.fit(
        "y ~ x + (1 | g)",
        DATA,
        family=foliax.Family("own", lambda y, mu: -((y + shift - mu) ** 2)),
        priors={"x": Peaked(1.0)},
        chains=4,
        draws=draws,
        seed=0,
        progress=False,
        checkpoint=path,
    )


if __name__ == "__main__":
    print(fit("own.checkpoint", 50).trace["posterior"]["x"].values[:2, 49].tolist())
