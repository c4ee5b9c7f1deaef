"""Products and factorisations of single large matrices."""

from __future__ import annotations

from surveys.case import Case, Steps

ALL = "dscz"
ORDER = {"n": (3000, 150)}
SPECTRAL_ORDER = {"n": (1000, 80)}
NEAR_SQUARE = {"m": (8000, 240), "n": (5000, 150)}
TALL = {"m": (100_000, 2000), "n": (100, 20)}


def square(name: str, inputs: str, steps: str | Steps, cubes: float) -> Case:
    return Case(name, inputs, steps, ORDER, ALL, f"{cubes} * n**3")


def spectral(name: str, inputs: str, steps: str | Steps, cubes: float) -> Case:
    return Case(name, inputs, steps, SPECTRAL_ORDER, "dz", f"{cubes} * n**3", "magnitudes", 100)


def large_spectral(
    name: str, inputs: str, steps: str | Steps, order: int, cubes: float, types: str = ALL
) -> Case:
    sizes = {"n": (order, 150)}
    return Case(name, inputs, steps, sizes, types, f"{cubes} * n**3", "magnitudes", 1000)


def partial(name: str, inputs: str, steps: str | Steps) -> Case:
    sizes = {"n": (5000, 150), "k": (36, 5)}
    return Case(name, inputs, steps, sizes, ALL, "200 * k * n * n", "magnitudes", 1000)


CASES = [
    square("gemm", "A[n,n] B[n,n] C[n,n]", "gemm(A, B, C, 2, 3)", 2),
    Case(
        "single_product",
        "A[m,k] B[k,n]",
        "A @ B",
        dict.fromkeys("mnk", (5200, 150)),
        "sc",
        "2 * m * n * k",
    ),
    square("symm", "A[n,n] B[n,n]", "symm(A, B)", 2),
    square("hemm", "A[n,n]:hermitian B[n,n]", "hemm(A, B)", 2),
    square("syrk", "A[n,n]", "syrk(A)", 1),
    square("herk", "A[n,n]", "herk(A)", 1),
    square("syr2k", "A[n,n] B[n,n]", "syr2k(A, B)", 2),
    square("her2k", "A[n,n] B[n,n]", "her2k(A, B)", 2),
    square("trmm", "A[n,n]:lower B[n,n]", "trmm(A, B)", 1),
    square("trsm", "A[n,n]:lower B[n,n]", "trsm(A, B)", 1),
    square("trsm_vector", "A[n,n]:lower b[n,1]", "trsm(A, b)", 0),
    square("trsm_sides", "A[n,n]:lower B[n,12]", "trsm(A, B)", 0),
    square("solve", "A[n,n]:regular b[n]", "solve(A, b)", 2 / 3),
    square("solve_sides", "A[n,n]:regular B[n,40]", "solve(A, B)", 2 / 3),
    square("spd_solve", "A[n,n]:spd b[n]", "solve(A, b, assume='spd')", 1 / 3),
    square("inv", "A[n,n]:regular", "inv(A)", 2),
    square("cholesky", "A[n,n]:spd B[n,8]", "cho_solve(cholesky(A), B)", 1 / 3),
    square(
        "lu", "A[n,n]:regular B[n,8]", {"F, p": "lu_factor(A)", "X": "lu_solve(F, p, B)"}, 2 / 3
    ),
    square("lu_factor", "A[n,n]:regular", {"F, p": "lu_factor(A)"}, 2 / 3),
    square("slogdet", "A[n,n]:spd", {"s, l": "slogdet(A)"}, 2 / 3),
    Case("expm", "A[n,n]:scaled", "expm(A)", {"n": (2000, 100)}, ALL, "10 * n**3"),
    Case("gram", "X[m,n]", "X.H @ X", TALL, ALL, "m * n * n"),
    Case(
        "square_qr",
        "A[m,n]",
        {"Q, R": "qr(A)"},
        NEAR_SQUARE,
        "dsz",
        "4 * n * n * (m - n / 3)",
        "magnitudes",
        10,
    ),
    Case(
        "square_lstsq",
        "A[m,n] B[m,1]",
        "lstsq(A, B)",
        NEAR_SQUARE,
        "dsz",
        "2 * n * n * (m - n / 3)",
        amplification=10,
    ),
    Case("tall_qr", "A[m,n]", {"Q, R": "qr(A)"}, TALL, ALL, "4 * m * n * n", "magnitudes"),
    Case("tall_lstsq", "A[m,n] B[m,1]", "lstsq(A, B)", TALL, ALL, "2 * m * n * n"),
    Case(
        "tall_svd", "A[m,n]", {"U, s, Vh": "svd(A)"}, TALL, "dz", "6 * m * n * n", "magnitudes", 100
    ),
    spectral("eigh", "A[n,n]:hermitian", {"w, V": "eigh(A)"}, 4),
    spectral("eigvalsh", "A[n,n]:hermitian", "eigvalsh(A)", 4 / 3),
    spectral("svd", "A[n,n]", {"U, s, Vh": "svd(A)"}, 10),
    spectral("svdvals", "A[n,n]", "svdvals(A)", 8 / 3),
    spectral("pinv", "A[n,n]:regular", "pinv(A)", 12),
    Case("large_svd", "A[n,n]", {"U, s, Vh": "svd(A)"}, ORDER, "d", "10 * n**3", "magnitudes", 1e3),
    large_spectral("large_svdvals", "A[n,n]", "svdvals(A)", 2500, 8 / 3),
    large_spectral("large_pinv", "A[n,n]:regular", "pinv(A)", 2500, 12, "ds"),
    large_spectral("large_eigvalsh", "A[n,n]:hermitian", "eigvalsh(A)", 5000, 4 / 3),
    large_spectral(
        "large_eigh",
        "A[n,n]:hermitian",
        {"w, V": "eigh(A)", "quotients": "sum(conj(V) * (A @ V), axis=0)"},
        5000,
        4,
    ),
    partial("lowest_pairs", "A[n,n]:hermitian", {"w, V": "eigh(A)", "Y": "V[:, :k] * w[:k]"}),
    partial("largest_eigenvalues", "A[n,n]:hermitian", "eigvalsh(A)[-k:]"),
    partial("largest_singular_values", "A[n,n]", "svdvals(A)[:k]"),
    partial(
        "truncated_svd", "A[n,n]", {"U, s, Vh": "svd(A)", "Y": "(U[:, :k] * s[:k]) @ Vh[:k, :k]"}
    ),
    Case(
        "eig",
        "A[n,n]",
        {"w, V": "eig(A)", "projections": "sum(conj(V) * ((A + 0j) @ V), axis=0)"},
        {"n": (300, 40)},
        "dz",
        "25 * n**3",
        "sorted magnitudes",
    ),
    Case(
        "einsum_four_index",
        "T[n,n,n,n] C[n,n]:scaled",
        "einsum('pqrs,pi,qj,rk,sl->ijkl', T, C, C, C, C)",
        {"n": (64, 14)},
        ALL,
        "8 * n**5",
    ),
    Case(
        "einsum_middle_axis",
        "T[b,m,n] C[m,k]",
        "einsum('bmn,mk->bkn', T, C)",
        {"b": (250, 30), "m": (250, 30), "n": (250, 30), "k": (100, 20)},
        ALL,
        "2 * b * m * n * k",
    ),
]
