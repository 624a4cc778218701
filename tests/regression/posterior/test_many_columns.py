"""Many columns that vary by a factor, and many classes."""

import jax
import numpy as np
import pandas as pd
import pytest
from jax.test_util import check_grads

import foliax
from foliax.regression.blocks import _nested
from foliax.regression.blocks._elimination import _Batched, _Unrolled, eliminate
from foliax.regression.blocks._matrices import inverse_root, times
from foliax.regression.posterior import _copies
from foliax.regression.posterior._target import Posterior
from tests.quick import quick_compilation  # noqa: F401
from tests.regression.posterior.test_density import gaps
from tests.regression.simulate import problem_of

pytestmark = pytest.mark.usefixtures("x64")


def positive_definite(random, width, *shape):
    rows = random.normal(size=(*shape, 2 * width, width))
    return np.moveaxis(rows.mT @ rows, (-2, -1), (0, 1))


def latin_square(factors):
    """Forty-eight subjects see 32 items, each in one cell of a 2 × 2 × … design."""
    random = np.random.default_rng(0)
    subject, item = np.divmod(np.arange(48 * 32), 32)
    data = {name: ((subject + item) >> k & 1) - 0.5 for k, name in enumerate(factors)}
    first, second = data[factors[0]], data[factors[1]]
    columns = [first**0, first, second, 2 * first * second]
    effects = (
        random.normal(size=(4, 48))[:, subject] + random.normal(size=(4, 32))[:, item]
    )
    y = (columns * effects).sum(0)
    data |= {"y": random.normal(y), "subject": subject, "item": item}
    terms = "*".join(factors)
    return foliax.Model(f"y ~ {terms} + ({terms} | subject) + ({terms} | item)", data)


def in_numpy(problem, positions):
    return jax.device_get(problem.target).evaluate_batch(positions)


def test_the_inverse_root_and_its_gradient():
    matrices = positive_definite(np.random.default_rng(0), 6, 3, 2)
    found = inverse_root(matrices)
    whitened = times(times(found, matrices), found.swapaxes(0, 1))
    np.testing.assert_allclose(whitened.T - np.eye(6), 0, atol=1e-12)
    np.testing.assert_array_equal(np.tril(found.transpose(2, 3, 0, 1), -1), 0)

    @jax.jit
    def solve(a):
        return times(inverse_root(a + a.swapaxes(0, 1)), a[:, :2, :, :1])

    check_grads(solve, (matrices,), 1, ["rev"])


@pytest.mark.parametrize(("width", "outer", "distinct"), [(5, 0, 1), (3, 2, 4)])
def test_whole_matrices_give_what_single_entries_do(
    monkeypatch, width, outer, distinct
):
    random, size = np.random.default_rng(1), width + outer
    information = positive_definite(random, size, distinct, 1)
    root = np.tri(width)[..., None, None] * random.uniform(0.2, 1, (width, width, 1, 1))
    given = information, random.normal(size=(width, 4, 1)), root
    whole = eliminate(*given, multiplier=np.array([1.5]))
    monkeypatch.setattr("foliax.regression.blocks._elimination.MAX_UNROLLED", size)
    single = eliminate(information * np.ones((4, 1)), *given[1:], multiplier=1.5)
    assert (type(whole), type(single)) == (_Batched, _Unrolled)
    noise, parents = np.zeros((width, 4, 1)), list(random.normal(size=(outer, 4, 1)))
    found = [
        (e.log_evidence, e.remainder, e.draw(noise, parents)) for e in (whole, single)
    ]
    jax.tree.map(np.testing.assert_allclose, *found)


@pytest.mark.parametrize("pooled", [False, True])
def test_the_density_is_exact_with_many_crossed_columns(monkeypatch, pooled):
    monkeypatch.setattr(
        _nested.NestedBlock,
        "_are_similar",
        lambda own: pooled and own._effects[0].width > 4,
    )
    formula = "y ~ x + (x * z + exposure | parent) + (z | many)"
    assert np.ptp(gaps(formula, "poisson", gradients=not pooled)) < 1e-5


def test_sixteen_columns_in_a_balanced_design_share_one_factorisation():
    problem = problem_of(latin_square("abcd"))
    blocks = problem.target.prior.maps[0].blocks
    assert [each.information[0].shape for each in blocks] == [(16, 16, 1, 1)] * 2


def test_crossed_effects_are_not_left_much_wider_than_their_noise():
    """Unwidened, the two factors' means trade with a precision of about 0.02."""
    problem = problem_of(latin_square("ab"))
    crossed = problem.target.prior.maps[0].crossed
    steps = np.vstack(crossed.vectors[::-1])  # The first block's positions come last.
    steps = np.pad(steps, ((problem.dense, 0), (0, 0)))
    density = in_numpy(problem, np.hstack([steps, -steps, 0 * steps]))[0].reshape(3, -1)
    assert crossed.gains.max() > 3
    np.testing.assert_allclose([-1, -1, 2] @ density, 1, atol=0.1)


@pytest.mark.parametrize(
    "right", ["x + (z | parent) + s(exposure, k=4)", "0 + (1 | kind)"]
)
def test_the_density_is_exact_with_many_classes(monkeypatch, right):
    monkeypatch.setattr(_copies, "MIN_COPIES", 4)
    found = gaps(
        f"few ~ {right}", "categorical", gradients="x" in right, weights="weight"
    )
    assert np.ptp(found) < 1e-5


def classes(count):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.normal(size=100), "g": np.arange(100) // 10})
    data["y"] = random.permutation(100) % count
    return problem_of(foliax.Model("y ~ x + (1 | g)", data, family="categorical"))


def test_the_program_does_not_grow_with_the_classes():
    def lines(problem):
        lowered = jax.jit(Posterior.gradient_batch).lower(
            problem.target, np.zeros((problem.dimension, 2))
        )
        return lowered.as_text().count("\n")

    assert lines(classes(20)) == lines(classes(8))


def test_classes_give_the_same_draws_together_as_one_by_one(monkeypatch):
    together = classes(8)
    monkeypatch.setattr(_copies, "MIN_COPIES", 100)
    apart = classes(8)
    assert [len(each.target.prior.maps) for each in (together, apart)] == [1, 7]
    positions = np.random.default_rng(1).normal(size=(apart.dimension, 3))
    jax.tree.map(
        np.testing.assert_allclose, *(in_numpy(e, positions) for e in (together, apart))
    )
