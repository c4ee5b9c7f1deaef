"""Elementwise work, reductions, scans, sorts, gathers and scatters."""

from __future__ import annotations

from surveys.case import Case, Sizes, Steps

LONG = {"n": (20_000_000, 50_000)}
SQUARE = {"m": (4500, 200), "n": (4500, 200)}
TALL: Sizes = {"m": (1_000_000, 3000), "n": 20}
WIDE: Sizes = {"m": 20, "n": (1_000_000, 3000)}
ROWS = {"m": (30_000, 200), "n": (700, 200)}
CUBE = {"b": (250, 30), "m": (250, 30), "n": (250, 30)}
POINTS = {"m": (30_000, 600), "n": (9000, 300)}


def vector(name: str, steps: str | Steps, types: str = "ds", inputs: str = "x[n]") -> Case:
    return Case(name, inputs, steps, LONG, types)


def pair(name: str, steps: str | Steps, types: str = "ds") -> Case:
    return vector(name, steps, types, "x[n] y[n]")


MAPS = [
    pair("axpy", "2.5 * x + y", "dscz"),
    pair("polynomial", "((x * y + 1) * x - 2) * y / (3 + x * x)", "dscz"),
    vector("exp_log", "exp(-x) + log(x)", "dscz", "x[n]:positive"),
    vector("near_one", "expm1(x) * log1p(x) + log10(x)", inputs="x[n]:positive"),
    vector("power", "x ** 1.7 + sqrt(x)", inputs="x[n]:positive"),
    vector("trigonometry", "sin(x) * cos(2 * x) + tan(x / 8)"),
    vector("tanh", "tanh(x)"),
    pair("arctan2", "arctan2(y, x)"),
    vector("special", "erf(x) + erfc(2 * x) + lgamma(x)", inputs="x[n]:positive"),
    vector("rounding", "floor(x) + ceil(3 * x) + round(x) * sign(x)"),
    vector("complex_parts", "abs(x) + angle(x) + real(x) * imag(conj(x))", "zc"),
    pair("select", "where(x > y, clip(x, -1, 1), maximum(y, 0) + minimum(x, 0))"),
    vector("clean", "where(isnan(x) | ~isfinite(x), 0, x)", inputs="x[n]:gaps"),
    vector("convert", "astype(x, float32)", "dl"),
    pair("integers", "x // 7 + y % 5", "l"),
    Case("broadcast", "X[m,n] u[m] v[n]", "X * u[:, None] + v", TALL, "dscz"),
    Case("symmetrise", "X[n,n]", "X + X.T", {"n": SQUARE["n"]}, "dscz"),
    Case("geam", "X[m,n] Y[n,m]", "geam(X, Y, 2, 3, transb='T')", SQUARE, "dscz"),
    Case("permute", "X[b,m,n] Y[n,b,m]", "transpose(X, (2, 0, 1)) + Y", CUBE),
    Case("difference", "X[m,n]", "X[1:, 1:] - X[:-1, :-1]", SQUARE),
    Case("roll", "X[m,n]", "roll(X, 3, axis=1) - roll(X, -1, axis=0)", SQUARE),
    Case("triangles", "X[m,n]", "tril(X) - 2 * triu(X, 1)", SQUARE),
    Case("outer", "u[m] v[n]", "outer(u, v)", SQUARE, "dscz"),
    Case("kron", "A[m,m] B[n,n]", "kron(A, B)", {"m": (100, 20), "n": (45, 10)}),
    Case("diag", "u[n]", "diag(u) + eye(n)", {"n": SQUARE["n"]}, "d"),
    Case("concatenate", "X[m,n] Y[m,n]", "concatenate([X, 2 * Y], axis=1)", TALL),
    pair("stack", "reshape(stack([x, y + 1], axis=1), (-1,))"),
    vector("grids", "x + linspace(0, 1, n) + logspace(0, 1, n) + arange(n)", "d"),
    vector("fills", "x * ones(n) + full((n,), 2.0) * ones_like(x) + zeros(n) + zeros_like(x)", "d"),
    # The libraries have different generators, so only the statistics can agree.
    Case(
        "random",
        "",
        "mean(rand((n,), seed=1) + randn((n,), seed=2) ** 2)",
        LONG,
        "d",
        amplification=5e8,
    ),
]

REDUCTIONS = [
    vector("sum", "sum(x)", "dsczl"),
    pair("dot", "dot(x, y) + vdot(y, x)", "dscz"),
    vector("norm", "norm(x)", "dscz"),
    vector("range", "max(x) - min(x)", "dsl"),
    vector("argmax", "argmax(x)", "dsl"),
    vector("variance", "var(x)"),
    vector("tests", "any(x > 9) | all(x > -9)"),
    vector("find", "find(x > 3.5)"),
    Case("row_sums", "X[m,n]", "sum(X, axis=1)", ROWS, "dscz"),
    Case("column_sums", "X[m,n]", "sum(X, axis=0)", SQUARE, "dscz"),
    Case("short_row_norms", "X[m,n]", "norm(X, axis=1)", TALL),
    Case("tall_column_means", "X[m,n]", "mean(X, axis=0)", TALL),
    Case("wide_column_maxima", "X[m,n]", "max(X, axis=0)", WIDE),
    Case("middle_axis", "X[b,m,n]", "prod(1 + X / 100, axis=1)", CUBE),
    Case("row_argmin", "X[m,n]", "argmin(X, axis=1)", TALL),
    Case("row_deviations", "X[m,n]", "std(X, axis=1)", ROWS),
    Case("missing", "X[m,n]:gaps", "nanmean(X, axis=0) + nansum(X, axis=0)", SQUARE),
    Case("one_norm", "X[m,n]", "norm(X, 1)", SQUARE),
    Case(
        "traces",
        "X[b,n,n]",
        "trace(X) + sum(diagonal(X) ** 2, axis=1)",
        {"b": (50_000, 500), "n": 20},
    ),
    Case("matvec", "A[m,n] x[n]", "A @ x", SQUARE, "dscz"),
    Case("tall_matvec", "A[m,n] x[m]", "A.T @ x", TALL),
]

COMPOSITIONS = [
    Case(
        "softmax",
        "X[m,n]",
        {"E": "exp(X - max(X, axis=1, keepdims=true))", "P": "E / sum(E, axis=1, keepdims=true)"},
        ROWS,
        "sd",
    ),
    Case(
        "logsumexp",
        "X[m,n]",
        {"top": "max(X, axis=1)", "L": "top + log(sum(exp(X - top[:, None]), axis=1))"},
        TALL,
    ),
    Case("unit_rows", "X[m,n]", "X / norm(X, axis=1, keepdims=true)", ROWS),
    Case("standardise", "X[m,n]", "(X - mean(X, axis=0)) / std(X, axis=0)", TALL),
    Case(
        "nearest",
        "P[m,3] Q[n,3]",
        "argmin(sum((P[:, None, :] - Q[None, :, :]) ** 2, axis=2), axis=1)",
        POINTS,
        "d",
        "9 * m * n",
    ),
    Case(
        "gravity",
        "P[n,3] w[n]:positive",
        {
            "D": "P[None, :, :] - P[:, None, :]",
            "r": "sum(D * D, axis=2) + 0.01",
            "F": "sum(D * (w / (r * sqrt(r)))[:, :, None], axis=1)",
        },
        {"n": (7000, 300)},
        flops="18 * n * n",
    ),
    Case(
        "kernel_product", "P[m,4] Q[n,4] y[n]", "exp(P @ Q.T / 4) @ y", POINTS, flops="10 * m * n"
    ),
    Case("gradient", "A[m,n]:scaled x[n]", "A.T @ tanh(A @ x)", ROWS),
]

ORDER = [
    vector("cumsum", "cumsum(x)", "dsczl"),
    Case("row_cumsum", "X[m,n]", "cumsum(X, axis=1)", ROWS),
    Case("column_cumprod", "X[m,n]", "cumprod(1 + X / 100, axis=0)", SQUARE),
    vector("sort", "sort(x)", "dsl"),
    vector("argsort", "take_along_axis(x, argsort(x), axis=0)", "dsl"),
    Case("sort_rows", "X[m,n]", "sort(X, axis=1)", ROWS),
    Case("argsort_short_rows", "X[m,n]", "argsort(X, axis=1)", TALL, "d"),
    vector("merge", "merge(x, y)", inputs="x[n]:sorted y[n]:sorted"),
    vector("gather", "x[i]", "dsl", "x[n] i[n]:index<n"),
    Case("gather_rows", "X[m,n] i[m]:index<m", "take(X, i, axis=0)", TALL),
    Case(
        "scatter_rows",
        "Z[k,n] X[m,n] i[m]:index<k",
        "Z.at[i].add(X)",
        {"m": (1_000_000, 3000), "n": 32, "k": 40},
    ),
    Case(
        "scatter",
        "z[k] x[n] i[n]:index<k",
        "z.at[i].add(x)",
        {"n": (10_000_000, 50_000), "k": (500_000, 2000)},
    ),
    Case("histogram", "z[k] x[n] i[n]:index<k", "z.at[i].add(x)", {**LONG, "k": 200}, "dsl"),
    Case("set_block", "X[m,n]", "X.at[1:-1, 1:-1].set(2 * X[2:, 2:])", SQUARE),
]

FEWER: Sizes = {"n": (4_000_000, 20_000)}

FUNCTIONS = [
    pair(
        "inverse_functions",
        {
            "u": "x / hypot(x, 2)",
            "angles": "rad2deg(arcsin(u)) + arccos(u) * arctan(deg2rad(y)) + arctanh(u)",
            "r": "angles + arcsinh(sinh(y)) + arccosh(cosh(x) + 1) + log2(logaddexp(x, y + 9))",
        },
    ),
    vector("normal", "ndtr(x) + log_ndtr(x) + ndtri(expit(x)) + gamma(2 + sin(x))"),
    Case(
        "p_values",
        "x[n]:positive",
        "gammainc(3.5, x) * gammaincc(x, 2.0) + chdtrc(4.0, 5 * x) + stdtr(12.0, -x)"
        " + betainc(2.5, 7.0, x / (x + 3))",
        FEWER,
        "d",
    ),
    Case(
        "bessel",
        "x[n]:positive",
        "j0(9 * x) + j1(x) + y0(x) + y1(9 * x) + i0(x) + i1(x) + kv(1, x)",
        FEWER,
        "d",
    ),
    Case(
        "missing_spread",
        "X[m,n]:gaps",
        {
            "spread": "nanmax(X, axis=1) - nanmin(X, axis=1) + nanstd(X, axis=1) + nanvar(X)",
            "r": "spread + nanargmax(X, axis=1) - nanargmin(X, axis=1) + sum(isinf(nan_to_num(X)))",
        },
        ROWS,
        "d",
    ),
    Case(
        "quantiles",
        "X[m,n]",
        "median(X, axis=1) + quantile(X, 0.9, axis=1) + logsumexp(X, axis=1)",
        ROWS,
    ),
    Case("covariance", "X[m,n]", "cov(X.T) + corrcoef(X.T)", ROWS, "d"),
    Case(
        "binning",
        "edges[k]:sorted x[n]",
        "bincount(searchsorted(edges, x), minlength=k + 1)",
        {**LONG, "k": 1000},
    ),
    Case(
        "rearrange",
        "X[m,n]",
        "ravel(squeeze(repeat(diff(pad(X, 1)), 2, axis=0) + tile(pad(X, 1)[:, 1:], (2, 1))))"
        " + flip(X, 0)[0, 0]",
        SQUARE,
    ),
    Case(
        "samples",
        "x[m]:sorted f[m] y[n]",
        {
            "G, V": "meshgrid(y, array([1.0, 2.0]))",
            "Y": "interp(swapaxes(G * V, 0, 1), x, gradient(f))",
            "areas": "trapezoid(column_stack([Y, y]), axis=0) / len(y)",
            "counts": "histogram(y, 3)[0] + sum(isclose(y, 0)) + allclose(y, 0)",
            "ends": "hstack([triu_indices(2, 1)[1], tril_indices(2, -1)[0], percentile(y, 9)])",
            "r": "vstack([areas, counts / len(y), ends])",
        },
        {**FEWER, "m": 1000},
        "d",
    ),
    Case("cross", "P[m,3] Q[m,3]", "cross(P, Q)", {"m": (7_000_000, 20_000)}),
    Case("cdist", "P[m,8] Q[n,8]", "cdist(P, Q)", SQUARE, "d"),
    Case(
        "matrix_functions",
        "A[n,n]:scaled",
        {
            "B": "matrix_power(A / 4, 3) + tensordot(A, A, 1) / 16 + 2 * eye(n)",
            "r": "solve_triangular(B, A) * cond(B) / matrix_rank(B)",
        },
        {"n": (1000, 100)},
        "d",
    ),
]

CASES = MAPS + REDUCTIONS + COMPOSITIONS + ORDER + FUNCTIONS
