"""The thesis's Figure 5.2.1: Orthogonal Gibbs, and the leaves that it moves on.

    python -m examples.thesis_leaves [picture.png]

The target is the normal family's conjugate prior, in its own posterior geometry. Each
sweep moves along an e-flat leaf, on which θ₂ is fixed, and then along an m-flat leaf,
on which η₁ is.
"""

import sys

import jax
import numpy as np
from matplotlib.figure import Figure

from foliax import geometry, samplers

SWEEPS = 4
STARTS = np.array([[2.2, 0.0], [0.25, 1.2]])
GRID = np.stack(np.meshgrid(np.linspace(0.02, 3, 200), np.linspace(-1, 4, 200)), -1)


def path(kernel, key, start):
    """The chain's positions, and the corner that it turns in each sweep."""

    def sweep(state, key):
        noise = kernel.noise(key, ())
        half = samplers.Sweep(kernel.foliation, kernel.stages[:1])
        corner, _ = half.advance((noise[0], noise[1][:1]), state)
        end, _ = kernel.advance(noise, state)
        return end, (state.position, corner.position, end.position)

    return jax.lax.scan(sweep, kernel.init(start), jax.random.split(key, SWEEPS))[1]


def main(output="leaves.png"):
    prior = geometry.Normal().conjugate_prior(6, [-1.5, 0.7])
    approximation = samplers.laplace(prior.log_density, STARTS[0])
    kernel = samplers.Method("orthogonal_gibbs").kernel(
        prior.log_density, approximation
    )
    log_density = jax.vmap(jax.vmap(prior.log_density))(GRID)
    first_dual = jax.vmap(jax.vmap(prior.gradient))(GRID)[..., 0]
    mixed = geometry.k_cut(prior, 1, 2)

    @jax.jit
    def curve(corner, end):
        heights = corner[1] + (end[1] - corner[1]) * np.linspace(0, 1, 30)[:, None]
        return jax.vmap(mixed.m_leaf(corner).embed)(heights)

    figure = Figure(figsize=(10, 4.5), layout="constrained")
    for seed, axes in enumerate(figure.subplots(1, 2, sharey=True)):
        x, y = GRID[..., 0], GRID[..., 1]
        axes.contourf(
            x, y, np.exp(log_density - log_density.max()), 8, cmap="Greys", alpha=0.5
        )
        starts, corners, ends = jax.jit(path)(
            kernel, jax.random.key(seed), STARTS[seed]
        )
        levels = np.sort(jax.vmap(prior.gradient)(corners)[:, 0])
        axes.contour(
            x, y, first_dual, levels, colors="C3", linewidths=0.6, linestyles="dotted"
        )
        for start, corner, end in zip(starts, corners, ends, strict=True):
            (flat,) = axes.plot(*np.transpose([start, corner]), "C0o-", markersize=3)
            (curved,) = axes.plot(*curve(corner, end).T, "C3")
        axes.plot(*STARTS[seed], "k*", markersize=10)
        axes.set(xlabel="θ₁ = 1 / 2σ²", ylabel="θ₂ = μ / σ²")
        axes.legend([flat, curved], ["e-flat: θ₂ fixed", "m-flat: η₁ fixed"])
    figure.savefig(output)


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    main(*sys.argv[1:])
