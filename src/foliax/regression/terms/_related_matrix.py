"""Read, check and keep the labelled matrix of `gr(g, cov=A)` or `gr(g, prec=A)`."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from foliax.errors import InputError, some
from foliax.regression.data._levels import match
from foliax.regression.data._limits import MAX_FIELD_LEVELS
from foliax.regression.data._maps import label_of
from foliax.regression.data._texts import fold
from foliax.regression.data._values import State

MAX_ENTRIES = 25_000_000
"""That are not zero: 5,000 labels if all are related. They add 200 MB to a saved
fit."""
ASYMMETRY = 1e-5
"""In correlations. A file's six digits can differ by so much across the diagonal."""
SOLVES = 256
"""So many columns of a precision's inverse are found at a time."""
_FORMS = (
    "It must be a table with the levels as its index and its columns, a pair of a "
    "matrix and its labels, or a table of entries in three columns."
)


def learn_matrix(given: Any, name: str, levels: int) -> State:
    """Its labels and its packed lower triangle, for so many `levels` with rows."""
    if levels > MAX_FIELD_LEVELS:
        raise InputError(
            f"{levels:,} levels have rows, and the limit is {MAX_FIELD_LEVELS:,}."
        )
    labels, matrix = _read(given, name)
    if matrix.nnz > MAX_ENTRIES:
        raise InputError(
            f"{name!r} has {matrix.nnz:,} entries that are not 0, and the limit is "
            f"{MAX_ENTRIES:,}. Leave out levels that you need not predict."
        )

    def between(entries: Any, k: Any) -> str:
        return f"row {labels[entries.row[k]]!r}, column {labels[entries.col[k]]!r}"

    if not (finite := np.isfinite(matrix.data)).all():
        raise InputError(
            f"{name!r} lacks a number in {between(matrix, finite.argmin())}."
        )
    if (diagonal := matrix.diagonal()).min() <= 0:
        raise InputError(
            f"{name!r} is not positive definite: its diagonal has {diagonal.min():g} "
            f"for {labels[diagonal.argmin()]!r}. Distances will not do."
        )
    gaps, sds = sparse.coo_array(matrix - matrix.T), np.sqrt(diagonal)
    if (far := abs(gaps.data) > ASYMMETRY * sds[gaps.row] * sds[gaps.col]).any():
        raise InputError(f"{name!r} is not symmetric in {between(gaps, far.argmax())}.")
    try:
        _factorised(whole := sparse.csr_array(matrix + matrix.T) / 2)
    except ValueError:
        raise InputError(
            f"{name!r} is not positive definite. Two levels may be identical in it, as "
            "tips with no branch between them are, or its numbers too coarsely rounded."
        ) from None
    sparse.save_npz(packed := io.BytesIO(), sparse.tril(whole, format="csr"), False)
    return {"labels": labels, "lower": base64.b64encode(packed.getvalue()).decode()}


def covariance_among(levels: Sequence[str], state: State) -> np.ndarray:
    packed = io.BytesIO(base64.b64decode(state["lower"]))
    lower = sparse.load_npz(packed)
    at = _positions(levels, state["labels"])
    matrix = sparse.csr_array(lower + sparse.tril(lower, -1).T)
    if not state["precision"]:
        return matrix[at][:, at].toarray()
    factor = _factorised(matrix)
    unit = sparse.eye_array(lower.shape[0], format="csr")
    parts = np.array_split(at, -(-len(at) // SOLVES))
    return np.vstack([factor.solve(unit[part].toarray())[:, at] for part in parts])  # pyright: ignore[reportIndexIssue]


def _factorised(matrix: Any) -> Any:
    """Past a tenth of its entries, LAPACK is quicker than a sparse factorisation."""
    from foliax.gaussian._factors import factorise

    return factorise(
        matrix.toarray() if matrix.nnz > matrix.shape[0] ** 2 / 10 else matrix
    )


def _read(given: Any, name: str) -> tuple[list[Any], Any]:
    """Its labels, and its entries in their order."""
    if hasattr(given, "to_pandas"):
        given = given.to_pandas()
    if isinstance(given, tuple) and len(given) == 2 and np.ndim(given[1]) == 1:
        cells, rows, columns = given[0], given[1], given[1]
    elif not isinstance(given, pd.DataFrame):
        raise InputError(f"{name!r} has no labels. {_FORMS}")
    elif given.shape[1] == 3 and len(given) > 3:
        return _read_entries(given, name)
    else:
        rows = given.index
        if given.shape[1] == len(given) + 1:
            rows, given = given.iloc[:, 0], given.iloc[:, 1:]
        elif _unlabelled(rows):
            rows = given.columns
            if _unlabelled(rows):
                raise InputError(f"{name!r} has no labels but its positions. {_FORMS}")
        cells, columns = given.apply(pd.to_numeric, errors="coerce"), given.columns
    rows, columns = list(map(label_of, rows)), list(map(label_of, columns))
    try:
        matrix = sparse.csc_array(
            cells if sparse.issparse(cells) else np.asarray(cells, float), dtype=float
        )
    except (TypeError, ValueError):
        raise InputError(
            f"{name!r} holds something other than numbers. {_FORMS}"
        ) from None
    if not rows or matrix.shape != (len(rows),) * 2:
        raise InputError(
            f"{name!r} has {len(rows):,} labels, and the shape {matrix.shape}. {_FORMS}"
        )
    if (order := match(rows, columns)).min() < 0:
        raise InputError(
            f"The row {rows[order.argmin()]!r} of {name!r} is not among its columns, "
            f"{some(columns)}. {_FORMS}"
        )
    if (repeated := pd.Index(order).duplicated()).any():
        raise InputError(f"{name!r} has the label {rows[repeated.argmax()]!r} twice.")
    return rows, matrix[:, order].tocoo()


def _unlabelled(axis: pd.Index) -> bool:
    return isinstance(axis, pd.RangeIndex) and axis.equals(pd.RangeIndex(len(axis)))


def _read_entries(table: pd.DataFrame, name: str) -> tuple[list[Any], Any]:
    """A row's label, a column's, and a value. One of each symmetric pair is enough."""
    ends = pd.Series(table.iloc[:, :2].to_numpy(object).ravel())
    if ends.isna().any():
        raise InputError(f"An entry of {name!r} lacks a label.")
    found = ends.map(label_of)
    codes, texts = pd.factorize(found.map(str))
    labels, pairs = found.groupby(codes).first().tolist(), np.sort(codes.reshape(-1, 2))
    values = pd.to_numeric(table.iloc[:, 2], errors="coerce").to_numpy(float)  # pyright: ignore[reportAttributeAccessIssue]
    _, first, which = np.unique(pairs @ [len(texts), 1], True, True)
    if (differ := ~np.isclose(values, values[first][which], ASYMMETRY, 0, True)).any():
        i, j = pairs[differ.argmax()]
        raise InputError(
            f"{name!r} has two values for {labels[i]!r} and {labels[j]!r}."
        )
    upper: Any = sparse.coo_array((values[first], pairs[first].T), (len(texts),) * 2)
    return labels, sparse.coo_array(upper + sparse.triu(upper, 1).T)


def _positions(levels: Sequence[str], labels: Sequence[Any]) -> np.ndarray:
    """A column of fractions spells the level 7 as 7.0."""
    found, whole = match(levels, labels), [each.removesuffix(".0") for each in levels]
    return (
        found if found.min() >= 0 else np.where(found < 0, match(whole, labels), found)
    )


def check_labels(levels: Sequence[str], labels: Sequence[Any], name: str) -> None:
    positions = _positions(levels, labels)
    if absent := [level for level, at in zip(levels, positions, strict=True) if at < 0]:
        spellings = {fold(str(each).replace("_", " ")): each for each in labels}
        other = spellings.get(fold(absent[0].replace("_", " ")))
        raise InputError(
            f"{len(absent):,} of {len(levels):,} levels are not in {name!r}: "
            f"{some(absent)}. "
            + (
                f"Its labels are {some(labels)}."
                if other is None
                else f"It has {other!r}: spell them alike."
            )
        )
    if (same := pd.Index(positions).duplicated()).any():
        raise InputError(
            f"Two levels are the label {labels[positions[same.argmax()]]!r} of "
            f"{name!r}."
        )
