import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline

from foliax.errors import InputError
from foliax.regression.design import build_design, columns_named, columns_used
from tests.regression.design.helpers import again, columns, names

AS_IN_BAMBI = """
x + z
0 + x
x - 1
a + x + flag
0 + a + b
size + loose
a * b
a * b * c
a:b
0 + a:b
a + a:b
x * a
a:x
x + a:x
x:z:a
x * a * b
(a + b + x) ** 2
(a + b) * x - a:x
(a + b):x
C(k)
C(k, Sum) * x
C(a, Treatment('q'))
C(a, Sum('p'))
C(a, contrast=Sum)
T(a, 'r') + S(b)
T(k, ref=10)
0 + S(a)
0 + S(a, omit='q') + b
np.log(x) + np.exp(z) + np.sqrt(x)
I(x**2) + {x/z} + I(x + 2*z - 1)
I(x > 2) + I(a == 'p')
scale(x) * center(z) + standardize(z)
poly(x, 3)
poly(x, 1)
poly(x, degree=2, raw=True)
poly(x, 2):a
bs(x, df=5)
0 + bs(x, 6, degree=2, intercept=True)
bs(x, df=4, lower_bound=0, upper_bound=4)
binary(a, 'q') + B(k)
`x` + np.log(`x`)
""".strip().splitlines()


@pytest.mark.parametrize("right", AS_IN_BAMBI)
def test_matrix_and_names_are_those_of_bambis_formula_library(right, data):
    formulae = pytest.importorskip("formulae")
    theirs = formulae.design_matrices(f"y ~ {right}", data).common
    ours = build_design(f"y ~ {right}", data)
    assert [term.name for term in ours.terms] == list(theirs.terms)
    np.testing.assert_allclose(ours.matrix, theirs.design_matrix, atol=1e-12)
    for term in ours.terms:
        expected = getattr(theirs.terms[term.name], "levels", None)
        width = term.columns.stop - term.columns.start
        if expected is None and width > 1:
            expected = [str(j) for j in range(width)]
        assert term.labels == (expected and tuple(expected))


def test_any_set_of_terms_spans_its_indicators_with_no_column_to_spare(data):
    parts = {name: pd.get_dummies(data[name]).to_numpy(float) for name in "abc"}
    parts["x"] = data[["x"]].to_numpy()
    every = [c for size in range(1, 5) for c in itertools.permutations(parts, size)]
    random = np.random.default_rng(1)
    for _ in range(60):
        terms = [every[i] for i in random.choice(len(every), random.integers(1, 5))]
        intercept = int(random.integers(2))
        blocks = [np.ones((len(data), intercept))]
        for term in terms:
            block = np.ones((len(data), 1))
            for name in term:
                block = np.einsum("ij,ik->ijk", block, parts[name]).reshape(
                    len(data), -1
                )
            blocks.append(block)
        formula = f"y ~ {intercept} + " + " + ".join(map(":".join, terms))
        matrix, rank = build_design(formula, data).matrix, np.linalg.matrix_rank
        assert matrix.shape[1] == rank(matrix) == rank(np.hstack(blocks)), formula
        assert rank(np.hstack([matrix, *blocks])) == matrix.shape[1], formula


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I(-x**2)", lambda d: -(d.x**2)),
        ("I(2^x^2)", lambda d: 2 ** (d.x**2)),
        ("I((x + 1) * 2e-1)", lambda d: (d.x + 1) * 0.2),
        ("I(x - z - 1)", lambda d: d.x - d.z - 1),
        ("I(k ** -1)", lambda d: 1 / d.k),
        ("I(flag + flag)", lambda d: 2.0 * d.flag),
        (
            "I(x > 2 & a != 'p' | k % 2 == 1)",
            lambda d: (d.x > 2) & (d.a != "p") | (d.k == 1),
        ),
        ("maximum(x - 2, 0)", lambda d: (d.x - 2).clip(lower=0)),
        ("log(x):flag", lambda d: np.log(d.x) * d.flag),
    ],
)
def test_arithmetic(text, expected, data):
    np.testing.assert_allclose(columns(text, data)[:, -1], expected(data))


def test_a_slash_nests(data):
    nested, spelt = (build_design(f, data) for f in ("y ~ a / b", "y ~ a + a:b"))
    assert nested.terms == spelt.terms
    np.testing.assert_array_equal(nested.matrix, spelt.matrix)


def test_brackets_stay_in_a_name(data):
    design = build_design("y ~ 0 + I((x+1)*2) + I(x+1*2)", data)
    assert names(design) == ["I((x + 1) * 2)", "I(x + 1 * 2)"]


def test_levels_can_be_listed(data):
    design = build_design("y ~ C(a, levels=['r', 'p', 'q'])", data)
    assert design.terms[1].labels == ("p", "q")
    np.testing.assert_array_equal(design.matrix[:, 1], data.a == "p")


def test_a_column_may_share_a_contrasts_name(data):
    design = build_design("y ~ C(Treatment, Treatment)", data.assign(Treatment=data.b))
    assert design.terms[1].labels == ("v",)


def test_natural_splines_span_scipys_and_are_straight_outside(data):
    data = data.assign(x=np.linspace(0, 4, len(data)))
    knots = [1, 1.5, 2.2, 3]
    right = "ns(x, knots=[1.5, 2.2], lower_bound=1, upper_bound=3)"
    matrix = build_design(f"y ~ {right}", data).matrix
    spline = CubicSpline(knots, np.eye(4), bc_type="natural")
    inside = data.x.clip(1, 3).to_numpy()
    expected = spline(inside) + (data.x.to_numpy() - inside)[:, None] * spline(
        inside, 1
    )
    assert matrix.shape == expected.shape
    np.testing.assert_allclose(
        matrix @ np.linalg.lstsq(matrix, expected)[0], expected, atol=1e-10
    )


@pytest.mark.parametrize("basis", ["poly(x, 4)", "bs(x, 5)", "ns(x, 4)", "scale(x)"])
def test_a_basis_is_the_same_for_timestamps(basis, data):
    shifted = data.assign(x=1e9 + 1000 * data.x)
    np.testing.assert_allclose(columns(basis, shifted), columns(basis, data), atol=1e-8)


def test_offsets_add_up_and_are_no_terms(data):
    design = build_design("y ~ offset(log(x)) + a + offset(z) + offset(2)", data)
    assert names(design) == ["Intercept", "a[q]", "a[r]"]
    np.testing.assert_allclose(design.offset, np.log(data.x) + data.z + 2)


def test_a_dot_is_every_column_without_another_role(data):
    data = data[["y", "x", "z", "k", "a", "b", "flag"]].assign(id=None)
    design = build_design("y ~ . - id + offset(z) + (1 | a)", data, weights="k")
    assert names(design) == ["Intercept", "x", "b[v]", "flag"]


@pytest.mark.parametrize(
    "name",
    ["a.b", "größe", "身長", "ऊँचाई", "_x", "2nd", "`my var`", "`a+b (%)`", "`7`"],
)
def test_names_in_any_script(name, data):
    renamed = data.rename(columns={"x": 7 if name == "`7`" else name.strip("`")})
    design = build_design(f"y ~ 0 + {name} + log({name})", renamed)
    assert design.terms[0].name == name.strip("`")
    np.testing.assert_array_equal(design.matrix, columns("x + log(x)", data))


def test_an_accent_may_be_composed_or_not(data):
    assert columns("caf\u00e9", data.rename(columns={"x": "cafe\u0301"})).shape[1] == 1


def test_thousands_of_terms():
    values = np.random.default_rng(0).normal(size=(3001, 5))
    table = {f"x{i}": column for i, column in enumerate(values[1:])}
    total = " + ".join(table)
    design = build_design(f"y ~ {total} + I({total})", table | {"y": values[0]})
    np.testing.assert_array_equal(design.matrix[:, 1:-1], values[1:].T)
    np.testing.assert_allclose(design.matrix[:, -1], values[1:].sum(axis=0))


def test_what_was_learned_is_plain_data(data):
    learned = build_design("y ~ scale(x) + bs(z, 4) + poly(x, 2) + C(k)", data).learned
    assert json.loads(json.dumps(learned)) == learned
    assert learned["scale(x)"] == pytest.approx(
        {"mean": data.x.mean(), "sd": data.x.std(ddof=0)}
    )
    assert learned["bs(z, 4)"]["knots"][4] == pytest.approx(data.z.median())
    assert learned["C(k)"] == {"levels": ["1", "2", "10"]}


def test_columns_that_serve_only_as_labels():
    formula = "y ~ . - id + C(a) + C(b) + log(b) + (x | g)"
    assert columns_named(formula) == ["y", "id", "a", "b", "x", "g"]
    used = columns_used("y ~ C(a) + C(b) + log(b) + (x | g)", [])
    assert used == {"y": False, "a": True, "b": False, "x": False, "g": True}
    assert set(columns_used("y ~ . - id", ["y", "id", "z"])) == {"y", "z"}


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x + z", "needs a response"),
        ("~ x", "needs a response"),
        ("y ~", "expected a term, found the end"),
        ("y ~ x +", "expected a term"),
        ("y ~ (x + z", r"or '\)'"),
        ("y ~ x z", "backticks"),
        ("y ~ `x", "never closed"),
        ("y ~ x ~ z", "found '~'"),
        ("y ~ sizee", "Did you mean 'size'"),
        ("y ~ x - sizee", "Did you mean 'size'"),
        ("y ~ scael(x)", "Did you mean 'scale'"),
        ("y ~ np.lg(x)", "Did you mean 'np.log'"),
        ("y ~ print(x)", "Unknown function"),
        ("y ~ x.mean()", "Unknown function"),
        ("y ~ np.load('file')", "Unknown function"),
        ("y ~ log(x).real", "Cannot read"),
        ("y ~ I(x * data)", "Unknown column 'data'"),
        ("y ~ bs(x, dff=4)", "Did you mean 'df'"),
        ("y ~ log(x, 2)", "too many"),
        ("y ~ bs(x)", "df or knots"),
        ("y ~ bs(x, 2)", "at least 3"),
        ("y ~ bs(x, knots=[9])", "must lie between"),
        ("y ~ bs(k, 12)", "tied"),
        ("y ~ poly(k, 3)", "distinct values"),
        ("y ~ T(a, 'qq')", "Did you mean 'q'"),
        ("y ~ I(a == 'qq')", "Did you mean 'q'"),
        ("y ~ C(a, levels=['p', 'q'])", "leaves out 'r'"),
        ("y ~ C(a, Summ)", "Did you mean 'Sum'"),
        ("y ~ log(a)", "must be numeric"),
        ("y ~ x ** 2", r"I\(x \*\* 2\)"),
        ("y ~ 2 * x", "not a term"),
        ("y ~ x + 1 | a", "brackets"),
        ("y ~ I(1 < x < 2)", "two comparisons"),
        ("y ~ I(2)", "does not depend"),
        ("y ~ a:offset(x)", "interaction"),
        ("y ~ p(k, 10)", "left side"),
        ("y ~ y + x", "both the response"),
        ("y + z ~ x", "one variable"),
        ("y ~ 0", "no term"),
        ("y ~ " + "(" * 500 + "x" + ")" * 500, "nested"),
    ],
)
def test_a_bad_formula_is_explained(formula, message, data):
    with pytest.raises(InputError, match=message):
        build_design(formula, data)


def test_scrambled_formulas_work_or_raise_input_errors(data):
    pieces = [
        "x",
        "a",
        "k",
        "flag",
        ".",
        "0",
        "1",
        "2.5",
        "'p'",
        "None",
        "True",
        "[1,2]",
        "Sum()",
        "bs(x,4)",
        "a['p']",
        "-x",
        "(1|a)",
    ]
    calls = [
        "log",
        "I",
        "C",
        "T",
        "S",
        "bs",
        "ns",
        "poly",
        "scale",
        "binary",
        "lower",
        "offset",
        "p",
        "se",
        "minimum",
        "c",
    ]
    operators = ["+", "-", "*", ":", "/", "**", "|", "||", "==", "<", "&", "%"]
    random = np.random.default_rng(2)

    def draw(depth):
        kind = random.integers(4) if depth else 0
        if kind == 0:
            return random.choice(pieces)
        if kind == 1:
            arguments = (draw(depth - 1) for _ in range(random.integers(1, 4)))
            return f"{random.choice(calls)}({', '.join(arguments)})"
        return f"({draw(depth - 1)} {random.choice(operators)} {draw(depth - 1)})"

    built = 0
    for _ in range(600):
        formula = f"{draw(2) if random.random() < 0.2 else 'y'} ~ {draw(2)}"
        try:
            design = build_design(formula, data)
        except InputError:
            continue
        built += 1
        assert np.isfinite(design.matrix).all(), formula
        assert len(names(design)) == design.matrix.shape[1], formula
    assert built > 40


def test_pi_is_the_number_unless_it_is_a_column(data):
    for pi in ("pi", "np.pi"):
        design = build_design(f"y ~ 0 + sin(2 * {pi} * x)", data)
        new = again(design, data.assign(pi=0))
        np.testing.assert_allclose(new.matrix[:, 0], np.sin(2 * np.pi * data.x))
    design = build_design("y ~ 0 + I(pi * x)", data.assign(pi=2))
    assert again(design, {"pi": [3], "x": [2]}).matrix.tolist() == [[6]]
    assert columns_used("y ~ I(pi * x)", ["y", "x"]).keys() == {"y", "x"}
    assert "pi" in columns_used("y ~ I(pi * x)", ["y", "x", "pi"])


@pytest.mark.parametrize(
    ("text", "column", "labels"),
    [
        ("relevel(a, ref='q')", "a", ("p", "r")),
        ("relevel(factor(a), 3)", "a", ("p", "q")),
        ("relevel(factor(k), ref='2')", "k", ("1", "10")),
        ("relevel(k, 10)", "k", ("1", "2")),
    ],
)
def test_relevel(text, column, labels, data):
    design = build_design(f"y ~ {text}", data)
    assert design.terms[1].labels == labels
    expected = data[[column]].astype(str).to_numpy() == np.array(labels)
    np.testing.assert_array_equal(design.matrix[:, 1:], expected)
    np.testing.assert_array_equal(again(design, data[:1]).matrix, design.matrix[:1])
