"""A Laplace approximation in some positions of a problem, from its exact density."""

from dataclasses import replace
from typing import Any

import numpy as np

from foliax._arrays import Array, xp
from foliax.inference import Problem
from foliax.regression.blocks import pytree
from foliax.regression.posterior._prior import Parameters, Prior
from foliax.regression.posterior._scoring import derivatives
from foliax.regression.posterior._weigh import probe

MAX_STEPS = 20
"""Of Newton's method. Five are usual."""
MAX_PAIRED = 60
"""Differences in all pairs of more parameters take longer than warm-up would."""


@pytree
class Preconditioned(Prior):
    """The leading positions first go through an affine map."""

    centre: Any = None
    root: Any = None

    @property
    def log_volume(self) -> float:
        return super().log_volume + np.log(np.diagonal(self.root)).sum()

    def place(self, position: Array) -> Parameters:
        size = len(self.root)
        moved = xp.matmul(self.root, position[:size]) + self.centre
        return super().place(xp.concatenate([moved, position[size:]]))


def preconditioned(problem: Problem, places: np.ndarray) -> tuple[Problem, np.ndarray]:
    """The problem in which those positions are nearly standard normal, and the root
    of their covariance before."""
    at, root = _laplace(problem, places)
    centre, whole = np.zeros((places[-1] + 1, 1)), np.eye(places[-1] + 1)
    centre[places, 0], whole[np.ix_(places, places)] = at, root
    target: Any = problem.target
    prior = Preconditioned(**vars(target.prior), centre=centre, root=whole)
    return replace(problem, target=replace(target, prior=prior)), whole


def _laplace(problem: Problem, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mode in those positions, and a root of their covariance.

    The density is averaged over a few draws of the other positions, as in variational
    inference, since at 0 the effects would leave too little to the residuals.
    """
    noise = np.random.default_rng(0).standard_normal((2, problem.dimension))
    noise = np.vstack([noise, -noise])

    def objective(steps: np.ndarray) -> tuple[np.ndarray, None]:
        found = np.zeros(steps.shape[1])
        for each in noise:
            positions = np.tile(each, (len(found), 1))
            positions[:, places] = at + steps.T @ root.T
            found += probe(problem, positions)[0] / len(noise)
        return found, None

    # Differences are taken in the last step's sds, since σ and ρ may lie on a ridge.
    at, root, shares = np.zeros(len(places)), np.eye(len(places)), 0.5 ** np.r_[-1:11]
    for _ in range(MAX_STEPS):
        with np.errstate(all="ignore"):
            found = derivatives(objective, 0 * at, MAX_PAIRED)[1:]
        slope, bends = (np.nan_to_num(each, posinf=0, neginf=0) for each in found)
        values, vectors = np.linalg.eigh(bends)
        covariance = vectors / np.maximum(np.abs(values), 0.25) @ vectors.T
        steps = np.outer(covariance @ slope, shares)
        at = at + root @ steps[:, objective(steps)[0].argmax()]
        root = root @ np.linalg.cholesky(covariance)
        if slope @ covariance @ slope < 1 and np.abs(values).max() < 10:
            break
    return at, root
