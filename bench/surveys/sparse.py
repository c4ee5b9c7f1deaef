"""Products with sparse matrices, alone and in loops."""

from __future__ import annotations

from surveys.case import Case, Sizes
from surveys.loops import loop

CG = {
    **loop(
        50,
        {"x": "zeros_like(b)", "r": "b", "p": "b", "rr": "dot(b, b)"},
        {
            "x": "x + a * p",
            "r": "r - a * q",
            "rr": "dot(next.r, next.r)",
            "p": "next.r + next.rr / rr * p",
        },
        q="A @ p",
        a="rr / dot(p, q)",
    ),
    "solution": "run.x",
}
MESH: Sizes = {"n": (2_000_000, 20_000)}
GRAPH: Sizes = {"n": (1_000_000, 10_000), "k": 16}
CELLS: Sizes = {"m": (50_000, 2000), "n": (4000, 500), "k": (300, 40)}

CASES = [
    Case("sparse_cg", "A[n,n]:laplacian<7 b[n]", CG, {"n": (100_000, 8000)}, "d"),
    Case("sparse_cg_large", "A[n,n]:laplacian<7 b[n]", CG, {"n": (10_000_000, 30_000)}, "d"),
    Case(
        "sparse_power",
        "A[n,n]:skewed<k x[n]",
        loop(10, {"v": "x"}, {"v": "w / norm(w)"}, w="A @ v + x"),
        GRAPH,
        amplification=10,
    ),
    Case("sparse_mesh", "A[n,n]:laplacian<7 x[n]", "A @ x", MESH, "dscz"),
    Case("sparse_scattered", "A[n,n]:scattered<k x[n]", "A @ x", GRAPH, "dscz"),
    Case("sparse_skewed", "A[n,n]:skewed<k x[n]", "A @ x", GRAPH, "dscz"),
    Case("sparse_hollow", "A[n,n]:hollow<3 x[n]", "A @ x", MESH, "dscz"),
    Case("sparse_transposed", "A[m,n]:scattered<k x[m]", "A.T @ x", CELLS, "dscz"),
    Case("sparse_mesh_block", "A[n,n]:laplacian<7 X[n,c]", "A @ X", {**MESH, "c": 8}, "dscz"),
    Case("sparse_skewed_block", "A[n,n]:skewed<k X[n,c]", "A @ X", {**GRAPH, "c": 20}, "dscz"),
    Case("sparse_wide_block", "A[m,n]:scattered<k X[n,c]", "A @ X", {**CELLS, "c": 200}, "sdcz"),
    Case("sparse_on_right", "A[n,n]:laplacian<7 X[c,n]", "X @ A", {**MESH, "c": 8}, "dscz"),
]
