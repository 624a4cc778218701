"""What `gr()`, `mm()` and tags accept, and how they refuse the rest."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from scipy import sparse

import foliax
from foliax.priors import LKJ, HalfNormal
from foliax.regression.design import build_design
from foliax.regression.terms import _related_matrix
from tests.regression.analysis.made_up import made_up
from tests.regression.simulate import relatedness, table

DATA = table("gaussian").assign(odd=lambda d: np.where(d.parent % 2, "yes", "no"))
A = relatedness()
TEXTS = A.rename(index=str, columns=str)
ENTRIES = A.stack().loc[lambda values: values != 0].reset_index()
FORMS = {
    "table": A,
    "rows and columns in two orders": A.sort_index(),
    "sorted": A.loc[np.arange(80), np.arange(80)],
    "texts": TEXTS,
    "floats": A.rename(index=float, columns=float),
    "first column": A[::-1].reset_index(),
    "polars": pl.from_pandas(TEXTS.reset_index()),
    "arrow, with no index": pa.table(TEXTS.reset_index(drop=True)),
    "xarray": xr.DataArray(A),
    "pair": (A.to_numpy(), A.index),
    "sparse pair": (sparse.csr_matrix(A.to_numpy()), list(A.index)),
    "entries": ENTRIES,
    "one triangle": ENTRIES[ENTRIES.level_0 <= ENTRIES.level_1][::-1],
}


def related(matrix, option="cov"):
    formula = f"y ~ (1 | gr(many, {option}=A))"
    return build_design(formula, DATA, matrices={"A": matrix}).effects[0]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_covariance(form):
    """A fit depends on the matrix through that alone."""
    fitted, inverse = np.arange(70), pd.DataFrame(np.linalg.inv(A), A.index, A.index)
    found = related(FORMS[form]).covariance
    np.testing.assert_allclose(found, A.loc[fitted, fitted], 1e-14)
    found = related(FORMS[form], "prec").covariance
    np.testing.assert_allclose(found, inverse.loc[fitted, fitted], atol=1e-12)


def test_a_sparse_precision_leaves_levels_without_rows_out():
    steps = sparse.diags_array([-0.4, 1, -0.4], offsets=[-1, 0, 1], shape=(700, 700))
    labels = np.random.default_rng(0).permutation(700)
    at = np.argsort(labels)[:70]
    right = np.linalg.inv(steps.toarray())[np.ix_(at, at)]
    found = related((steps, labels), "prec").covariance
    np.testing.assert_allclose(found, right, atol=1e-12)


def test_the_default_prior_follows_the_matrixs_units():
    first, second = (
        foliax.Model("y ~ (1 | gr(many, cov=A))", DATA, matrices={"A": each}).priors
        for each in (A, 1e8 * A)
    )
    assert second["1|many_sigma"].lam == pytest.approx(1e4 * first["1|many_sigma"].lam)


def changed(*cells):
    found = A.copy()
    for row, column, value in cells:
        found.loc[row, column] = value
    return found


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (A.drop(index=[3, 5], columns=[3, 5]), "2 of 70 levels are not in 'A': '3'"),
        (A.to_numpy(), "'A' has no labels"),
        (sparse.eye_array(80), "'A' has no labels"),
        ((A.to_numpy(), None), "'A' has no labels"),
        (pd.DataFrame(A.to_numpy()), "no labels but its positions"),
        (pd.DataFrame(), "no labels but its positions"),
        ((A.to_numpy(), range(79)), "79 labels, and the shape (80, 80)"),
        (A.iloc[:, :60], "80 labels, and the shape (80, 60)"),
        (([["a", "b"], ["c", "d"]], [0, 1]), "something other than numbers"),
        (A.rename(index={4: 5}, columns={4: 5}), "the label 5 twice"),
        (A.rename(columns={4: 99}), "The row 4 of 'A' is not among its columns"),
        (changed((2, 3, np.nan)), "lacks a number in row 2, column 3"),
        (changed((2, 3, np.inf)), "lacks a number in row 2, column 3"),
        (changed((2, 3, 0)), "not symmetric in row"),
        (changed((2, 3, 9), (3, 2, 9)), "not positive definite. Two levels"),
        (A * 0 + 1, "not positive definite. Two levels"),
        (changed((7, 7, 0)), "its diagonal has 0 for 7"),
        (pd.concat([ENTRIES, ENTRIES[:1] * [1, 1, 2]]), "two values for"),
        (ENTRIES.replace({"level_0": {3: None}}), "lacks a label"),
        (ENTRIES.query("level_0 != level_1"), "its diagonal has 0"),
    ],
)
@pytest.mark.parametrize("option", ["cov", "prec"])
def test_a_bad_matrix_is_refused(matrix, message, option):
    with pytest.raises(foliax.InputError, match=re.escape(message)) as error:
        related(matrix, option)
    assert str(error.value).startswith(f"In gr(many, {option}=A): ")


def test_identical_levels_are_refused_whatever_the_rounding():
    for twice in range(80):
        order = [twice, *range(80)]
        with pytest.raises(foliax.InputError, match="not positive definite"):
            related((A.to_numpy()[np.ix_(order, order)] / 3, range(81)))


def test_another_spelling_of_a_label_is_pointed_out():
    data = {"y": [1, 2], "g": ["Homo sapiens", "Pan"]}
    matrices = {"A": (np.eye(2), ["Homo_sapiens", "Pan"])}
    with pytest.raises(foliax.InputError, match="It has 'Homo_sapiens'"):
        foliax.Model("y ~ (1 | gr(g, cov=A))", data, matrices=matrices)


@pytest.mark.parametrize("limit", ["MAX_ENTRIES", "MAX_FIELD_LEVELS"])
def test_limits(limit, monkeypatch):
    monkeypatch.setattr(_related_matrix, limit, 69)
    with pytest.raises(foliax.InputError, match="the limit is 69"):
        related(A)


@pytest.mark.parametrize(
    ("terms", "matrices", "message"),
    [
        ("(1 | gr(few, cov=A))", None, "needs the matrix 'A' in matrices"),
        ("(1 | gr(few, cov=A))", A, "matrices must be a dict"),
        ("(1 | gr(few, cov=A))", {"B": A}, "Unknown matrix 'A'"),
        ("(1 | few)", {"A": A}, "uses the matrix 'A'"),
        ("(1 | gr(few, cov=2))", {"A": A}, "cov takes a matrix's name"),
        ("(1 | gr(few, cov=solve(A)))", {"A": A}, "solve"),
        ("(1 | gr(few, Cov=A))", {"A": A}, "Did you mean 'cov'"),
        ("(1 | gr(few, cov=A)) + (1 | few)", {"A": A}, "a copy of it"),
        ("(1 | gr(few, cov=A, dist='t'))", {"A": A}, "and one option"),
        ("(1 | gr(few, many))", None, "and one option"),
        ("(1 | gr(few, dist='cauchy'))", None, "Unknown distribution"),
        ("gr(few)", None, "the whole right side of a bar"),
        ("(1 | gr(few, by=kind))", None, "must lie in one of 'kind', but '"),
        ("(1 | gr(row, by=many))", None, "70 levels, and the limit is 50"),
        ("(1 | mm(few))", None, "two columns or more"),
        ("(1 | mm(few, many, weights=[x]))", None, "a weight for each"),
        ("(1 | mm(few, many, scale=x))", None, "scale=True"),
        ("(1 | mm(few, many, cov=A))", None, "argument of mm(): 'cov'"),
        ("(1 | mm(few, many, weights=[x, z]))", None, "negative or all 0"),
        ("(1 | mm(few, many, weights=[0, 0]))", None, "negative or all 0"),
        ("(1 | p | few); sigma ~ (1 | p | many)", None, "The tag p is on both"),
        (
            "(1 | p | few); sigma ~ (1 | q | gr(few, dist='t'))",
            None,
            "differ in their gr() options",
        ),
    ],
)
def test_a_bad_term_is_refused(terms, matrices, message):
    with pytest.raises(foliax.InputError, match=re.escape(message)):
        foliax.Model(f"y ~ {terms}", DATA, matrices=matrices)


@pytest.mark.parametrize(
    ("term", "new", "message"),
    [
        ("gr(parent, cov=A)", {"parent": [3, 99]}, "not in 'A': '99'"),
        ("gr(parent, by=odd)", {"parent": [99], "odd": ["maybe"]}, "'maybe'"),
        ("gr(parent, by=odd)", {"parent": [99, 99], "odd": ["no", "yes"]}, "lie in"),
    ],
)
def test_a_bad_new_level_is_refused(term, new, message):
    matrices = {"A": A} if "cov" in term else None
    with pytest.raises(foliax.InputError, match=message):
        made_up(f"y ~ (1 | {term})", DATA, matrices=matrices).predict(new)


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ("", [0.5, 0.5]),
        (", weights=[w, 1]", [0.75, 0.25]),
        (", weights=cbind(w, 1), scale=FALSE", [3, 1]),
        (", scale=False", [1, 1]),
    ],
)
def test_members_share_their_levels_with_these_weights(options, weights):
    data = {"y": [1, 2, 4], "a": ["p", "q", "q"], "b": ["r", "p", "q"], "w": [3] * 3}
    fit = made_up(f"y ~ 0 + (1 | mm(a, b{options}))", data)
    effects = fit.trace["posterior"]["1|mm(a, b)"].values
    right = effects[..., [[0, 2], [1, 0], [1, 1]]] @ weights
    np.testing.assert_allclose(fit.predict(), right)


@pytest.mark.parametrize(
    ("terms", "key", "names"),
    [
        ("(1 | gr(parent, by=odd))", "1|parent_sigma[no]", ["1|parent_sigma[no]"]),
        (
            "(1 | gr(parent, by=odd))",
            "1|parent_sigma",
            ["1|parent_sigma[no]", "1|parent_sigma[yes]"],
        ),
        ("(x | gr(parent, by=odd))", "parent_cor[no]", ["parent_cor[no]"]),
        ("(1 | gr(few, dist='t'))", "few_nu", ["few_nu"]),
        ("(1 | mm(few, many))", "group_sd", ["1|mm(few, many)_sigma"]),
        ("(1 | p | few); sigma ~ (1 | p | few)", "group_cor", ["few_cor"]),
        (
            "(1 | p | few); sigma ~ (1 | p | few)",
            "sigma_group_sd",
            ["sigma_1|few_sigma"],
        ),
    ],
)
def test_priors_by_name(terms, key, names):
    prior = LKJ(3) if "cor" in key else HalfNormal(3)
    priors = foliax.Model(f"y ~ {terms}", DATA, priors={key: prior}).priors
    assert [name for name in priors if priors[name] == prior] == names
    assert foliax.Model(f"y ~ {terms}", DATA, priors=priors).priors == priors
