"""Batches of small matrices."""

from __future__ import annotations

from surveys.case import Case, Sizes, Steps

ALL = "dscz"
SQUARE, SPD = "A[b,n,n]:regular", "A[b,n,n]:spd"
TALL = "A[b,m,n]"


def batch(
    name: str,
    inputs: str,
    steps: str | Steps,
    b: int,
    flops: str,
    compare: str = "values",
    **sizes: int,
) -> Case:
    # Eigenvectors are only as accurate as their eigenvalues are far apart.
    amplification = 1 if compare == "values" else 30
    both: Sizes = {"b": (b, max(b // 40, 8)), **sizes}
    title = "_".join(["batch", name, "x".join(map(str, sizes.values()))])
    return Case(title, inputs, steps, both, ALL, f"b * ({flops})", compare, amplification)


def solve(b: int, n: int) -> Case:
    return batch("solve", f"{SQUARE} B[b,n,1]", "solve(A, B)", b, "2 / 3 * n**3", n=n)


def cholesky(b: int, n: int) -> Case:
    return batch("cholesky", SPD, "cholesky(A)", b, "n**3 / 3", n=n)


def qr(b: int, m: int, n: int) -> Case:
    return batch("qr", TALL, {"Q, R": "qr(A)"}, b, "4 * m * n**2", "magnitudes", m=m, n=n)


def lstsq(b: int, m: int, n: int) -> Case:
    return batch("lstsq", f"{TALL} B[b,m,1]", "lstsq(A, B)", b, "2 * m * n**2", m=m, n=n)


def svd(b: int, m: int, n: int) -> Case:
    return batch("svd", TALL, {"U, s, Vh": "svd(A)"}, b, "14 * m * n**2", "magnitudes", m=m, n=n)


def eigh(b: int, n: int) -> Case:
    inputs = "A[b,n,n]:hermitian"
    return batch("eigh", inputs, {"w, V": "eigh(A)"}, b, "9 * n**3", "magnitudes", n=n)


def product(b: int, n: int) -> Case:
    return batch("product", "A[b,n,n] B[b,n,n]", "A @ B", b, "2 * n**3", n=n)


CASES = [
    solve(500_000, 4),
    solve(50_000, 20),
    solve(5000, 48),
    solve(1000, 120),
    solve(200, 280),
    cholesky(100_000, 12),
    cholesky(4000, 64),
    cholesky(200, 250),
    batch("spd_solve", f"{SPD} B[b,n,3]", "solve(A, B, assume='spd')", 2000, "n**3 / 3", n=80),
    batch("inv", SQUARE, "inv(A)", 200_000, "2 * n**3", n=3),
    batch("inv", SQUARE, "inv(A)", 3000, "2 * n**3", n=50),
    batch("det", SQUARE, "det(A)", 200_000, "2 / 3 * n**3", n=6),
    batch("slogdet", SQUARE, {"s, l": "slogdet(A)"}, 2000, "2 / 3 * n**3", n=70),
    batch("trsm", "A[b,n,n]:lower B[b,n,4]", "trsm(A, B)", 10_000, "4 * n**2", n=40),
    qr(2000, 60, 30),
    qr(5000, 8, 4),
    qr(200, 200, 80),
    lstsq(5000, 50, 5),
    lstsq(500, 300, 30),
    svd(500, 30, 20),
    svd(3000, 3, 3),
    svd(100, 100, 40),
    batch("svdvals", TALL, "svdvals(A)", 2000, "4 * m * n**2", m=16, n=12),
    batch("pinv", TALL, "pinv(A)", 1000, "16 * m * n**2", m=24, n=8),
    eigh(20_000, 3),
    eigh(2000, 20),
    eigh(200, 56),
    batch("eigvalsh", "A[b,n,n]:hermitian", "eigvalsh(A)", 10_000, "4 / 3 * n**3", n=10),
    batch("eigvals", "A[b,n,n]", "eigvals(A)", 200, "10 * n**3", "sorted magnitudes", n=8),
    batch("expm", "A[b,n,n]:scaled", "expm(A)", 5000, "12 * n**3", n=12),
    product(500_000, 3),
    product(50_000, 13),
    product(2000, 70),
    batch("matvec", "A[b,n,n] x[b,n,1]", "A @ x", 50_000, "2 * n**2", n=20),
]
