"""Formulas that are written with inv, as in a textbook. Covariances are declared `is: spd`."""

from __future__ import annotations

from surveys.case import Case, Sizes, Steps

OBSERVED = {"m": (8000, 400), "n": (2000, 100)}


def formula(name: str, inputs: str, steps: str | Steps, sizes: Sizes, flops: str) -> Case:
    return Case(name, inputs, steps, sizes, "d", flops, amplification=100)


CASES = [
    formula(
        "conditional_covariance",
        "S[n,n]:covariance C[m,n]:scaled T[m,m]:covariance",
        "T - C @ inv(S) @ C.T",
        {"m": (2000, 100), "n": (4000, 200)},
        "n**3 / 3 + m * n * n + m * m * n",
    ),
    formula(
        "riccati_step",
        "A[n,n]:scaled B[n,m]:scaled P[n,n]:covariance Q[n,n]:covariance R[m,m]:covariance",
        "Q + A.T @ P @ A - A.T @ P @ B @ inv(R + B.T @ P @ B) @ B.T @ P @ A",
        {"m": (1500, 75), "n": (3000, 150)},
        "3 * n**3 + 5 * m * n * n + 2 * m * m * n + m**3 / 3",
    ),
    formula(
        "sandwich_covariance",
        "X[m,n] e[m]",
        "inv(X.T @ X) @ X.T @ diag(e**2) @ X @ inv(X.T @ X)",
        OBSERVED,
        "2 * m * n * n + 3 * n**3",
    ),
    formula(
        "two_stage_least_squares",
        "X[m,k] Z[m,n] y[m]",
        {"P": "Z @ inv(Z.T @ Z) @ Z.T", "b": "inv(X.T @ P @ X) @ X.T @ P @ y"},
        {**OBSERVED, "k": (1000, 50)},
        "m * n * (n + 2 * k) + n**3 / 3 + n * k * (n + k)",
    ),
    formula(
        "mahalanobis",
        "S[n,n]:covariance X[m,n]",
        "diagonal(X @ inv(S) @ X.T)",
        {"m": (6000, 300), "n": (3000, 150)},
        "n**3 / 3 + m * n * n",
    ),
]
