"""Functions by themselves, which elementwise.py has only several to a case. They run when named."""

from __future__ import annotations

from surveys.case import Case, Sizes
from surveys.elementwise import CUBE, FEWER, LONG, ROWS, SQUARE, TALL

# By the kind of input that each takes.
UNARY = {
    "": "arctan sinh cosh arcsinh deg2rad rad2deg erf erfc ndtr log_ndtr expit",
    "gaps": "isinf nan_to_num",
    "fraction": "arcsin arccos arctanh ndtri",
    "spread": "arccosh log2 lgamma gamma j0 j1 y0 y1 i0 i1",
}
WITH_GAPS = "nanmin", "nanmax", "nanvar", "nanstd", "nanargmin", "nanargmax"
MATRIX = {"n": (2000, 100)}


def alone(inputs: str, call: str, sizes: Sizes, suffix: str = "", types: str = "ds") -> Case:
    return Case(f"only_{call.split('(')[0]}{suffix}", inputs, call, sizes, types)


CASES = [
    *(
        alone(f"x[n]:{kind}", f"{name}(x)", LONG)
        for kind, names in UNARY.items()
        for name in names.split()
    ),
    alone("x[n] y[n]", "hypot(x, y)", LONG),
    alone("x[n] y[n]", "logaddexp(x, y)", LONG),
    alone("a[n]:spread x[n]:spread", "gammainc(a, x)", FEWER),
    alone("x[n]:spread", "gammaincc(3.5, x)", FEWER),
    alone("x[n]:spread", "chdtrc(1.0, x)", FEWER),
    alone("x[n]", "stdtr(12.0, x)", FEWER),
    alone("x[n]", "stdtr(5000.0, x)", FEWER, "_large_sample", "d"),
    alone("a[n]:spread b[n]:spread x[n]:fraction", "betainc(a, b, x)", FEWER),
    alone("x[n]:spread", "kv(1, x)", FEWER),
    alone("x[n]:spread", "kv(1.3, x)", FEWER, "_of_any_order"),
    *(alone("X[m,n]:gaps", f"{name}(X, axis=1)", ROWS) for name in WITH_GAPS),
    alone("X[m,n]", "logsumexp(X, axis=1)", ROWS),
    alone("X[m,n]", "median(X, axis=1)", ROWS),
    alone("X[m,n]", "median(X, axis=0)", TALL, "_of_columns"),
    alone("x[n]", "median(x)", LONG, "_of_all"),
    alone("X[m,n]", "quantile(X, 0.9, axis=1)", ROWS),
    alone("X[m,n]", "cov(X.T)", ROWS, types="d"),
    alone("X[m,n]", "corrcoef(X.T)", ROWS, types="d"),
    alone("x[n] y[n]", "isclose(x, y)", LONG),
    alone("x[n]", "histogram(x, 200)[0]", LONG, types="d"),
    alone("x[n] xp[k]:sorted fp[k]", "interp(x, xp, fp)", {**LONG, "k": 1000}),
    alone("X[m,n]", "gradient(X, axis=1)", SQUARE),
    alone("Y[m,n] x[n]:sorted", "trapezoid(Y, x)", ROWS),
    alone("i[n]:index<k", "bincount(i, minlength=k)", {**LONG, "k": 1000}, types="l"),
    alone("edges[k]:sorted x[n]", "searchsorted(edges, x)", {**LONG, "k": 1000}),
    alone("X[m,n]", "diff(X)", SQUARE),
    alone("X[m,n]", "pad(X, 2)", SQUARE),
    alone("X[m,n]", "repeat(X, 3, axis=1)", ROWS),
    alone("X[m,n]", "tile(X, (2, 1))", ROWS),
    alone("X[m,n]", "flip(X, (1,)) + X", SQUARE),
    alone("X[m,n]", "fftshift(X)", SQUARE),
    alone("T[b,m,n] C[m,n,k]", "tensordot(T, C)", {**CUBE, "k": 40}),
    alone("P[m,3] Q[n,3]", "cdist(P, Q)", SQUARE),
    alone("P[m,k] Q[n,k]", "cdist(P, Q)", {"m": (3000, 100), "n": (2000, 100), "k": 60}, "_wide"),
    alone("A[n,n]:lower B[n,n]", "solve_triangular(A, B, lower=true)", MATRIX),
    alone("A[n,n]:regular", "cond(A)", {"n": (1000, 80)}),
    alone("A[n,n]:regular", "matrix_rank(A)", {"n": (1000, 80)}),
    alone("A[n,n]:scaled", "matrix_power(A, 5)", MATRIX),
]
