"""The programs lower for CUDA, which takes no GPU and no compiling."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import foliax
from foliax._compiled import REPEATABLE, jit, trace_state_clean
from tests.quick import quick_compilation  # noqa: F401
from tests.regression.kinds import KINDS, model_of
from tests.regression.simulate import problem_of
from tests.shared import SLOW

SAMPLING = "advance", "start", "_gradients"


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
def lowered(monkeypatch):
    """The faults of each outermost program, by name. Those in `last` do not run."""
    found, last, seen, choose = {}, [], set(), jit._program

    def program_of(self, args, kwargs):
        program = choose(self, args, kwargs)
        if trace_state_clean() and program not in seen:
            seen.add(program)
            own = faults(program, for_cuda(program, *args, **kwargs))
            found.setdefault(program.__name__, []).extend(own)
        return program

    def ending(method):
        def call(self, *args, **kwargs):
            if getattr(self, "__name__", None) in last:
                self._program(args, kwargs)
                raise Lowered
            return method(self, *args, **kwargs)

        return call

    monkeypatch.setattr(jit, "_program", program_of)
    monkeypatch.setattr(jit, "__call__", ending(jit.__call__))
    monkeypatch.setattr(jit, "lower", ending(jit.lower))
    return found, last


@pytest.mark.parametrize(
    "kind", [pytest.param(k, marks=[] if k == "groups" else SLOW) for k in KINDS]
)
@pytest.mark.usefixtures("as_gpu")
def test_a_fit(kind, lowered, monkeypatch):
    found, last = lowered
    last += SAMPLING
    with pytest.raises(Lowered):
        model_of(kind).fit(method="conjugate_directions", progress=False)
    assert "advance" in found
    assert not any(found.values()), found


@SLOW
@pytest.mark.usefixtures("as_gpu")
def test_every_program_of_a_log_density(lowered):
    def log_density(x):
        root = jnp.linalg.cholesky(jnp.eye(2) + 0.1 * jnp.outer(x, x))
        return -jnp.sum(x[np.array([0, 1, 1])] ** 2) - jnp.log(root.diagonal()).sum()

    foliax.sample(log_density, np.zeros(2), seed=0, progress=False)
    assert lowered[0]
    assert not any(lowered[0].values()), lowered[0]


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
