"""The counted work of a named sampler's sweep, and its limits."""

from typing import NamedTuple

from foliax.errors import InputError
from foliax.inference import Problem
from foliax.samplers import (
    AdaptiveRejection,
    Approximation,
    BlackJax,
    Elliptical,
    Method,
    Slice,
)

MAX_DIMENSION = 500  # every leaf takes dense matrices, at a cost of its cube
MAX_WORK = 1e9
"""Of one chain's sweep: about a second."""
HESSIAN_PRODUCT = 0.5  # in gradients, when many share one linearisation


class Start(NamedTuple):
    """What a named sampler starts from. Positions need not be standardised."""

    problem: Problem
    method: Method
    approximation: Approximation
    column_work: float = HESSIAN_PRODUCT
    """Of one column of the generator's metric, in gradients."""

    def work(self) -> float:
        """Of one chain's sweep."""
        return _sweep_work(self.method, self.problem, self.column_work)


def check_size(method: Method, problem: Problem) -> None:
    """Refuse a problem that the method would take hours over."""
    if problem.dimension > MAX_DIMENSION:
        raise InputError(
            f"{method.name} is limited to {MAX_DIMENSION} parameters, and there are "
            f"{problem.dimension:,}. Use method='auto'."
        )
    if (work := _sweep_work(method, problem, HESSIAN_PRODUCT)) > MAX_WORK:
        raise InputError(
            f"One sweep of {method.name} would take about {work / 1e9:.2g} seconds for "
            f"each chain, and the limit is {MAX_WORK / 1e9:g}. Use method='auto', or "
            "larger blocks with the hamiltonian subsampler."
        )


def _sweep_work(method: Method, problem: Problem, column_work: float) -> float:
    total, end = 0.0, 0
    for stage in method.stages(problem.dimension):
        end += stage.size * stage.blocks
        held, move = end - stage.size, stage.subsampler
        solve = 6 * (problem.gradient_work * (1 + held * column_work) + 0.3 * held**3)
        solve *= method.is_curved and held > 0
        points = {Elliptical: 4, BlackJax: 16}.get(type(move), 1)
        if isinstance(move, Slice | AdaptiveRejection):
            points = 8 * stage.size
        block = points * (solve + problem.density_work) + problem.dimension**2
        block += problem.gradient_work * getattr(move, "kicks", 0)
        if method.name == "orthogonal_gradient":
            block += stage.size * (solve + problem.gradient_work)
        total += stage.blocks * block
    return total
