"""Time `foliax.gaussian.sample` against the same draws from a library's factorisation.

    python -m benchmarks.gaussian.versus_libraries proper 100 100 100 --only foliax
    python -m benchmarks.gaussian.versus_libraries matern 300 300 --repeat 3
    python -m benchmarks.gaussian.versus_libraries dense 2000 --draws 100 --repeat 5

The libraries check nothing. For an intrinsic field they pin a cell of each component,
and centre the draws. CHOLMOD gets its faster ordering: AMD in 2-D, and METIS in 3-D.
Memory is the process's peak so far, and foliax runs first.
"""

import argparse
import json
import resource
import timeit
from functools import partial

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from benchmarks.gaussian.fields import FIELDS, INTRINSIC
from foliax import gaussian
from foliax.gaussian import _factors


def cholmod(precision, z, order):
    if order == "metis":  # the factor may have over 2³¹ entries
        precision.indices = precision.indices.astype(np.int64)
        precision.indptr = precision.indptr.astype(np.int64)
    factor = _factors.cholmod().cho_factor(precision, lower=True, order=order)
    x = np.empty_like(z)
    x[factor.perm] = factor.solve(z, system="Lt")
    return x


def superlu(precision, z):
    options = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    lu = splu(precision, "MMD_AT_PLUS_A", **options)
    return lu.solve((lu.L @ (z * lu.U.diagonal()[:, None] ** 0.5))[lu.perm_r])


def lapack(precision, z):
    upper = linalg.cholesky(precision, check_finite=False)
    return linalg.solve_triangular(upper, z, check_finite=False, overwrite_b=True)


def row(args, ours, theirs):
    field = args.field + (f", {args.draws} draws" if args.draws != 10 else "")
    size = " × ".join(f"{side:,}" for side in args.sides)
    times = f"{1e3 * ours:,g} | {1e3 * theirs:,g} | {ours / theirs:.2f}"
    return f"| {field} | {size} | {times} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("field", choices=[*FIELDS, "dense"])
    parser.add_argument("sides", type=int, nargs="+")
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--repeat", type=int, default=1, help="the least time counts")
    parser.add_argument("--only", choices=["foliax", "library"])
    parser.add_argument("--no-cholmod", action="store_true", help="as if not installed")
    parser.add_argument("--row", action="store_true", help="print Markdown, not JSON")
    args = parser.parse_args()
    if args.row and (args.only or args.no_cholmod or not _factors.cholmod()):
        parser.error("A row needs both times, and CHOLMOD: install foliax[cholmod].")
    if args.no_cholmod:
        _factors.cholmod = lambda: None
    size, constraints = int(np.prod(args.sides)), None
    if args.field == "dense":
        root = np.random.default_rng(0).normal(size=(size, size + 10))
        precision, label, library = root @ root.T, "lapack", lapack
    else:
        precision = FIELDS[args.field](*args.sides).tocsc()
        if args.field in INTRINSIC:
            constraints = gaussian.sum_to_zero(precision)
        label, library = "superlu", superlu
        if _factors.cholmod():
            order = "metis" if len(args.sides) > 2 else "amd"
            label, library = "cholmod", partial(cholmod, order=order)
    result = {"field": args.field, "sides": args.sides, "draws": args.draws}

    def foliax():
        field = gaussian.Gaussian(precision, draws=args.draws, constraints=constraints)
        result["method"] = field.method
        return field.sample(args.draws)

    def peer():
        z = np.random.default_rng(0).normal(size=(args.draws, size)).T
        if constraints is None:
            return library(precision, z)
        pins = constraints.indices[constraints.indptr[:-1]]
        raised = sparse.csc_array((np.ones(len(pins)), (pins, pins)), precision.shape)
        x = library(precision + raised, z)
        return x - constraints.T @ (
            constraints @ x / np.diff(constraints.indptr)[:, None]
        )

    runs = {"foliax": ("foliax", foliax), "library": (label, peer)}
    for name, run in [runs[args.only]] if args.only else runs.values():
        seconds = min(timeit.repeat(run, number=1, repeat=args.repeat))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        result |= {f"{name}_s": float(f"{seconds:.3g}"), f"{name}_gb": round(peak, 2)}
    print(
        row(args, result["foliax_s"], result[f"{label}_s"])
        if args.row
        else json.dumps(result)
    )


if __name__ == "__main__":
    main()
