import jax
import jax.numpy as jnp
import numpy as np
import pytest

from foliax import geometry as geo
from foliax.geometry import Status
from tests.geometry.cases import close, for_all, random_definite, random_skewed, skewed


@pytest.mark.parametrize("size", [1, 4, 40])
def test_elimination_matches_lapack(size):
    rng = np.random.default_rng(0)
    matrix, right = random_definite(rng, size), rng.normal(size=(size, 2))
    solve = jax.jit(geo.solve_definite)
    found = solve(matrix, right)
    close(found.solution, np.linalg.solve(matrix, right))
    close(found.log_determinant, np.linalg.slogdet(matrix)[1])
    units = np.logspace(-30, 30, size)
    assert solve(matrix * units * units[:, None], right).definite
    shifted = matrix - 1.01 * np.linalg.eigvalsh(matrix)[0] * np.eye(size)
    assert not solve(shifted, right).definite


def test_padded_solves_under_vmap():
    rng = np.random.default_rng(1)
    f, size = random_skewed(rng, 4), 200
    used = np.arange(3) < rng.integers(4, size=(size, 1))
    directions = rng.normal(size=(size, 4, 3)) * used[:, None]
    goals = rng.normal(size=(size, 4))
    starts = goals + np.matvec(directions, 3 * rng.normal(size=(size, 3)))

    def solve(start, goal, directions, used):
        _, level, metric = f.expand(goal, directions)
        found = geo.minimize(f, start, directions, jnp.where(used, level, 7.0))
        return found, f(goal), metric

    found, values, metrics = jax.jit(jax.vmap(solve))(starts, goals, directions, used)
    assert found.converged.all()
    close(found.point, goals)
    close(found.value, values)
    blocks = [m[u][:, u] for m, u in zip(np.asarray(metrics), used, strict=True)]
    close(found.log_determinant, [np.linalg.slogdet(m)[1] for m in blocks], 1e-7)


def test_implicit_derivatives_match_unrolled_newton():
    def summary(point, value, log_determinant):
        return jnp.sum(jnp.sin(point)) + value + log_determinant

    def unpack(x):
        return x[:12].reshape(4, 3) / 2, x[12:15], x[15:21].reshape(3, 2), x[21:] / 2

    def implicit(x):
        matrix, start, directions, move = unpack(x)
        padded = jnp.pad(directions, ((0, 0), (0, 1)))
        return summary(*geo.follow(geo.convex(skewed, matrix), start, padded, move)[:3])

    def unrolled(x):
        matrix, start, directions, move = unpack(x)
        level = jax.grad(skewed, 1)(matrix, start) @ directions

        def objective(a):
            return skewed(matrix, start + move + directions @ a) - level @ a

        def step(a, _):
            metric = jax.hessian(objective)(a)
            return a - jnp.linalg.inv(metric) @ jax.grad(objective)(a), metric

        a, metrics = jax.lax.scan(step, jnp.zeros(2), length=20)
        point = start + move + directions @ a
        return summary(
            point, skewed(matrix, point), jnp.log(jnp.linalg.det(metrics[-1]))
        )

    def pairs(x, v):
        def slope(function, at):
            return jax.jvp(function, (at,), (v,))[1]

        gradient, product = jax.jvp(jax.grad(implicit), (x,), (v,))
        first, second = jax.jvp(lambda at: slope(unrolled, at), (x,), (v,))
        return {"first": (gradient @ v, first), "second": (product @ v, second)}

    for_all(pairs, *np.random.default_rng(2).normal(size=(2, 5, 24)), tolerance=1e-8)


def test_gradient_through_a_closure():
    def mode(rate):
        f = geo.convex(lambda x: jnp.sum(jnp.exp(x) - rate * x))
        return geo.minimize(f, [0.0]).point[0]

    close(jax.jit(jax.grad(mode))(4.0), 0.25)


def softplus(x):
    return jnp.sum(jax.nn.softplus(x))


@pytest.mark.parametrize(
    "f",
    [geo.convex(softplus), geo.Bernoulli()],
    ids=["autodiff", "closed form"],
)
def test_flat_tails(f):
    for start in (-25.0, 0.0, 25.0):
        for mean in (1e-9, 0.3, 0.9999):
            found = geo.minimize(f, [start], level=[mean])
            close(found.result(), np.log([mean / (1 - mean)]))
        for mean in (-3.0, -1e-3, 0.0, 1.0, 1.001, 2.0):
            found = geo.minimize(f, [start], level=[mean])
            assert found.status == Status.NO_SOLUTION, (start, mean)


def test_the_iteration_stays_on_its_branch():
    f = geo.convex(lambda x: jnp.sum(x**-2), domain=geo.Box(0))
    for slope in (1e-6, 1.0, 1e9):
        close(geo.minimize(f, [1.0], level=[-slope]).result(), (2 / slope) ** (1 / 3))
    assert geo.minimize(f, [1.0], level=[1.0]).status == Status.NO_SOLUTION
    assert geo.minimize(f, [-1.0], level=[-1.0]).status == Status.OUTSIDE_DOMAIN


def test_a_bound_that_the_function_does_not_feel():
    rng = np.random.default_rng(3)
    matrix = rng.normal(size=(4, 2)) * 2
    starts, goals = rng.uniform(-1, 1, (500, 2)), rng.uniform(-1.2, 1.2, (500, 2))
    inside = np.abs(goals).max(1) < 1

    def cut_off(bound, x):
        return jnp.where(geo.Box(-bound, bound)(x), skewed(matrix, x), jnp.inf)

    @jax.jit
    def solve(declared, hidden):
        f = geo.convex(cut_off, hidden, domain=geo.Box(-declared, declared))

        def one(start, goal):
            return geo.minimize(f, start, level=jax.grad(skewed, 1)(matrix, goal))

        return jax.vmap(one)(starts, goals)

    found = jax.device_get(solve(1.0, np.inf))
    np.testing.assert_array_equal(found.status, np.where(inside, 0, Status.NO_SOLUTION))
    close(found.point[inside], goals[inside])
    # Written as a cut-off, the same bound jams some solves, and they must say so.
    found = jax.device_get(solve(np.inf, 1.0))
    assert Status.BLOCKED in found.status[inside].tolist()
    assert Status.NO_SOLUTION not in found.status[inside].tolist()
    assert not found.converged[~inside].any()


def test_following_a_leaf_through_a_bounded_domain():
    """In the normal family, θ₁ follows θ₂ so that the mean of y² stays fixed."""
    rng = np.random.default_rng(4)
    f, size = geo.Normal(), 300
    points = np.column_stack([rng.lognormal(size=size), 3 * rng.normal(size=size)])
    moves = np.outer(20 * rng.normal(size=size), [0, 1])
    follow = jax.jit(jax.vmap(geo.follow, (None, 0, None, 0)))
    found = follow(f, points, np.array([[1.0], [0.0]]), moves)
    assert found.converged.all()
    square = (points[:, 1] ** 2 + 2 * points[:, 0]) / (4 * points[:, 0] ** 2)
    second = points[:, 1] + moves[:, 1]
    first = (1 + np.sqrt(1 + 4 * square * second**2)) / (4 * square)
    close(found.point, np.column_stack([first, second]))
    # Moving θ₁ instead, the leaf ends at θ₁ = 0.
    moves = np.outer(rng.normal(size=size), [1, 0])
    found = follow(f, points, np.array([[0.0], [1.0]]), moves)
    exists = points[:, 0] + moves[:, 0] > 0
    np.testing.assert_array_equal(found.status, np.where(exists, 0, Status.NO_SOLUTION))


def test_quadratic_generators_take_one_step():
    rng = np.random.default_rng(5)
    precision, shift = random_definite(rng, 3), rng.normal(size=3)
    f = (geo.Quadratic(precision, shift) + geo.Euclidean()).restrict(geo.Box(-9, 9))
    found = geo.minimize(f, np.ones(3))
    mode = np.linalg.solve(precision + np.eye(3), shift)
    close(found.result(), mode)
    close(found.value, -mode @ shift / 2)
    assert found.steps == 1
    assert geo.minimize(f, np.ones(3), level=[1e3, 0, 0]).status == Status.NO_SOLUTION
    assert geo.minimize(geo.Quadratic(-1.0), [1.0]).status == Status.NOT_CONVEX


def test_modes_from_poor_starts():
    def wells(x):  # two modes, a saddle at the origin, and concave tails
        return jnp.log1p((x[0] ** 2 - 4) ** 2 + 50 * (x[1] - x[0] ** 2 / 4) ** 2)

    f = geo.convex(wells)
    for start in [[0.0, 0.0], *(30 * np.random.default_rng(6).normal(size=(20, 2)))]:
        found = geo.minimize(f, start, regularize=True, max_steps=1000)
        close(np.abs(found.result()), [2, 1])
    assert geo.minimize(f, [0.0, 0.0]).status == Status.NOT_CONVEX


def test_concavity_met_on_the_way():
    f = geo.convex(lambda x: jnp.sum(jnp.log1p(x**2)))
    assert geo.minimize(f, [0.0], level=[1.5]).status == Status.NOT_CONVEX


@pytest.mark.parametrize("regularize", [False, True])
def test_logistic_modes(regularize):
    rng = np.random.default_rng(7)
    design = rng.normal(size=(60, 3))
    response = rng.uniform(size=60) < 0.5

    def mode(design, response, precision, start):
        family = geo.GeneralizedLinear(geo.Bernoulli(), design)
        f = family + geo.Quadratic(precision, (1.0 * response) @ design)
        return geo.minimize(f, start, regularize=regularize)

    best = mode(design, response, 0.01, np.zeros(3)).result()
    close(design.T @ (response - 1 / (1 + np.exp(-design @ best))), 0.01 * best)
    close(mode(design, response, 0.01, 300 * rng.normal(size=3)).result(), best)
    for units in ([1e-8, 1, 1e8], [1e20, 1e20, 1e20]):
        scaled = mode(design * units, response, 0.0, np.zeros(3)).result() * np.array(
            units
        )
        close(scaled, mode(design, response, 0.0, np.zeros(3)).result())
    separated = mode(design, design[:, 0] > 0, 0.0, np.zeros(3))
    assert separated.status == Status.NO_SOLUTION
    repeated = mode(design[:, [0, 1, 1]], response, 0.0, np.zeros(3))
    assert repeated.status == Status.NOT_CONVEX


def test_poisson_modes_from_rates_of_1e50():
    rng = np.random.default_rng(9)
    design = rng.normal(size=(40, 5))
    f = geo.GeneralizedLinear(geo.Poisson(), design) + geo.Quadratic(0.1)
    solve = jax.vmap(lambda x: geo.minimize(f, x, regularize=True, max_steps=1000))
    found = jax.jit(solve)(20 * rng.normal(size=(200, 5)))
    assert found.converged.all()
    close(np.exp(found.point @ design.T) @ design, -0.1 * found.point)


def test_rounding_and_scale_do_not_stop_convergence():
    def function(centre, scale, constant, x):
        return scale * jnp.sum(jnp.cosh(x - centre) - 0.7 * (x - centre)) + constant

    for centre, scale, constant in [
        (1e10, 1.0, 0.0),
        (0.0, 1.0, 1e15),
        (0.0, 1e-20, 0.0),
    ]:
        f = geo.convex(function, centre, scale, constant)
        found = geo.minimize(f, [centre + 5])
        close(found.result() - centre, np.arcsinh(0.7), 1e-5)


def test_float32_stays_float32():
    rng = np.random.default_rng(8)
    f = jax.tree.map(np.float32, random_skewed(rng, 3))
    points = rng.normal(size=(50, 3)).astype(np.float32)
    chart = geo.k_cut(f, 2, 3)
    back = jax.jit(jax.vmap(lambda x: chart.to_primal(chart.from_primal(x))))(points)
    assert back.dtype == np.float32
    close(back, points, 1e-5)


def test_failure_is_never_a_number():
    def solve(level):
        return geo.minimize(geo.Poisson(), [50.0], level=level, max_steps=5)

    assert solve([1.0]).status == Status.OUT_OF_STEPS
    assert solve([1.0]).steps == 5
    with pytest.raises(ValueError, match="ran out of steps"):
        solve([1.0]).result()
    assert np.isnan(jax.jit(lambda level: solve(level).result())(np.ones(1))).all()
    assert not solve([np.nan]).converged
    assert len({geo.explain(status) for status in Status}) == len(Status)
