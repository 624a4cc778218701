"""Compare a model's target with a density that is written out by hand."""

import jax
import numpy as np

from foliax.regression.posterior import build_problem
from tests.regression.posterior.test_density import plain_targets

STEP = 1e-5


def gaps(model, log_posterior):
    """The target less the twin and the log Jacobian, at a few random positions of each
    mode. They are all equal if the target is right. The twin takes a dict of a draw."""
    regression, found = model._stated.regression, []
    variables = [each for part in regression.variables() for each in part]
    cuts = np.cumsum([each.size for each in variables])[:-1]
    with jax.enable_x64():
        for target, size, volume in plain_targets(build_problem(regression)):
            for position in np.random.default_rng(1).normal(size=(4, size, 1)):
                moves = STEP * np.hstack(
                    [np.zeros((size, 1)), np.eye(size), -np.eye(size)]
                )
                density, draws = map(
                    np.asarray, target.evaluate_batch(position + moves)
                )
                jacobian = (draws[:, 1 : size + 1] - draws[:, size + 1 :]) / (2 * STEP)
                parts = zip(variables, np.split(draws[:, 0], cuts), strict=True)
                at = {each.name: part.reshape(each.shape) for each, part in parts}
                stretch = np.linalg.slogdet(jacobian)[1]
                found.append(density[0] + volume - log_posterior(at) - stretch)
    return np.array(found)


def gradient_error(model):
    """Of the compiled gradient, against differences of the density in NumPy."""
    with jax.enable_x64():
        problem = build_problem(model._stated.regression)
        target, size = problem.target, problem.dimension
        position = np.random.default_rng(2).normal(size=(size, 1)) / 2
        up, down = (
            target.evaluate_batch(position + each * np.eye(size))[0]
            for each in (STEP, -STEP)
        )
        found = jax.jit(lambda target, x: target.gradient_batch(x))(target, position)
        return np.abs(np.asarray(found)[:, 0] - (up - down) / (2 * STEP)).max()
