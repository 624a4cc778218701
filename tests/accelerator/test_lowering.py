"""The programs lower for CUDA, which takes no GPU and no compiling."""

import re
from contextlib import suppress
from types import SimpleNamespace
from unittest.mock import Mock, patch

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import foliax
from foliax._compiled import REPEATABLE, jit, trace_state_clean
from foliax.inference._driver import Chains
from tests.quick import quick_compilation  # noqa: F401
from tests.regression import traps
from tests.regression.kinds import KINDS, model_of
from tests.regression.simulate import problem_of
from tests.shared import SLOW

BLOCKS = {
    "groups": "Nested",
    "collapsed": "Collapsed",
    "row effects": "RowEffects",
    "tiny groups": "LevelEffects",
    "crossed": "Following",
    "series": "Tridiagonal",
    "fields": "Rotated",
    "space by time": "Factored Substitution ModeMixing",
    "smooths by": "PlacedCurves",
    "classes": "StackedPrior",
    "missing": "TrueValuesLast",
    "residuals": "Windows",
}
"""What a kind must reach, ..."""
LIMITS = {
    "tiny groups": {
        "posterior._level_fit.MIN_MISFIT": 0,
        "posterior._level_profile.MAX_VAGUE": 3,
    },
    "crossed": {"posterior._structure.SMALL": 0},
    "series": {"terms._field_prior.MAX_DENSE": 0, "blocks._sparse.MEETS_DATA": 0},
}
"""... and the limits that let a small one do so."""


class Lowered(Exception):
    """Ends a fit where it would compile its sampler."""


def for_cuda(program, *args, **kwargs):
    exported = jax.export.export(program, platforms=["cuda"])(*args, **kwargs)
    return exported.mlir_module()


def faults(program, text):
    """What would make it wrong, unrepeatable or impossible on a GPU."""
    options = dict(program._jit_info.compiler_options_kvs)
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*xf32>.*", text)
    found = {
        "TF32": any("HIGHEST" not in each for each in products),
        "unrepeatable": not options.items() >= REPEATABLE.items(),
        "a CPU's option": any("cpu" in f"{each}" for each in options.items()),
        "a call on the host": bool(
            re.search(r"custom_call @\w*(lapack|callback)", text)
        ),
    }
    return [name for name, present in found.items() if present]


@pytest.fixture
def lowered(monkeypatch, as_gpu):
    """The `faults` of each outermost program by its name, and the `classes` among
    their arguments."""
    found = SimpleNamespace(faults={}, classes=set())
    seen, choose = set(), jit._program

    def program_of(self, args, kwargs):
        program = choose(self, args, kwargs)
        if trace_state_clean() and program not in seen:
            seen.add(program)
            own = faults(program, for_cuda(program, *args, **kwargs))
            found.faults.setdefault(program.__name__, []).extend(own)
            found.classes.update(re.findall(r"\w+", str(jax.tree.structure(args))))
        return program

    monkeypatch.setattr(jit, "_program", program_of)
    return found


def assert_lowers(model, lowered, *blocks):
    """The fit runs until it would compile its sampler and its gradient, if it does."""
    compile_all, call = Chains.compile, jit.__call__

    def only_lower(self, *args, **kwargs):
        if not trace_state_clean():
            return call(self, *args, **kwargs)
        self._program(args, kwargs)
        return Mock()

    def end(*args, **kwargs):
        with patch.multiple(jit, __call__=only_lower, lower=only_lower):
            compile_all(*args, **kwargs)
        raise Lowered

    with patch.object(Chains, "compile", end), suppress(Lowered):
        model.fit(method="conjugate_directions", seed=0, progress=False)
    assert "advance" in lowered.faults
    assert not any(lowered.faults.values()), lowered.faults
    assert lowered.classes >= set(blocks)


@pytest.mark.parametrize(
    "kind", [pytest.param(k, marks=[] if k == "groups" else SLOW) for k in KINDS]
)
def test_a_fit(kind, lowered, monkeypatch):
    for name, limit in LIMITS.get(kind, {}).items():
        monkeypatch.setattr(f"foliax.regression.{name}", limit)
    assert_lowers(model_of(kind), lowered, *BLOCKS.get(kind, "").split())


@SLOW
def test_a_fit_with_several_modes(lowered):
    formula, data, _, options = traps.KINDS["torn_groups"](np.random.default_rng(2))
    assert_lowers(foliax.Model(formula, data, **options), lowered, "Switches")


@SLOW
def test_every_program_of_a_log_density(lowered):
    def log_density(x):
        root = jnp.linalg.cholesky(jnp.eye(2) + 0.1 * jnp.outer(x, x))
        return -jnp.sum(x[np.array([0, 1, 1])] ** 2) - jnp.log(root.diagonal()).sum()

    foliax.sample(log_density, np.zeros(2), seed=0, progress=False)
    assert lowered.faults
    assert not any(lowered.faults.values()), lowered.faults


@pytest.mark.parametrize(("backend", "sums"), [("cpu", "f32"), ("gpu", "i64")])
@pytest.mark.usefixtures("x64")
def test_the_pass_over_the_rows_and_the_checks_that_reject_a_cpus(
    backend, sums, monkeypatch
):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    problem = problem_of(model_of("groups"))
    (rows,), position = problem.target.likelihoods, np.zeros((problem.dimension, 2))
    given = rows, rows.read(problem.target.prior.place(position).submodels)
    program = jit(type(rows).gradient)._program(given, {})
    text = for_cuda(program, *given)
    scatters = re.findall(r'(?s)"stablehlo\.scatter".*?: tensor<(\w+)>', text)
    assert set(scatters) == {sums}
    assert faults(program, text) == ["TF32", "unrepeatable"] * (backend == "cpu")
