"""Loops of ordinary algorithms. Each has a fixed count, so no peer waits for a test."""

from __future__ import annotations

from surveys.case import Case, Steps


def loop(count: int, start: Steps, following: Steps, **steps: str) -> Steps:
    body = {"steps": steps} if steps else {}
    return {"run": {"loop": {"count": count, "start": start, **body, "next": following}}}


NEIGHBOURS = "roll(u, 1, axis=0) + roll(u, -1, axis=0) + roll(u, 1, axis=1) + roll(u, -1, axis=1)"
INNER_NEIGHBOURS = "u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]"
GRID = {"n": (3000, 150)}

CASES = [
    Case(
        "cg",
        "A[n,n]:spd b[n]",
        # The shift slows convergence, which would soon end in 0 / 0.
        {
            **loop(
                12,
                {"x": "zeros_like(b)", "r": "b", "p": "b"},
                {
                    "x": "x + a * p",
                    "r": "r - a * q",
                    "p": "next.r + dot(next.r, next.r) / dot(r, r) * p",
                },
                q="A @ p - 3.5 * p",
                a="dot(r, r) / dot(p, q)",
            ),
            "solution": "run.x",
        },
        {"n": (5000, 300)},
    ),
    Case(
        "newton_logistic",
        "X[m,n] y[m]",
        loop(
            8,
            {"w": "zeros_like(X[0])"},
            {"w": "w - solve(X.T @ (X * (p * (1 - p))[:, None]), g, assume='spd')"},
            p="1 / (1 + exp(-(X @ w)))",
            g="X.T @ (p - 0.5 - 0.5 * sign(y))",
        ),
        {"m": (300_000, 3000), "n": (60, 20)},
        flops="8 * m * n * n",
    ),
    Case(
        "newton_batch",
        "A[b,n,n]:regular f[b,n,1] I[n,n]:spd",
        loop(
            8,
            {"x": "zeros_like(f)"},
            {"x": "x - solve(A + 0.01 * I * (1 - t * t).T, A @ x + 0.01 * I @ t - f)"},
            t="tanh(x)",
        ),
        {"b": (50_000, 500), "n": 6},
    ),
    Case(
        "proximal_gradient",
        "A[m,n]:scaled b[m]",
        loop(
            40,
            {"x": "zeros_like(A[0])"},
            {"x": "sign(z) * maximum(abs(z) - 0.001, 0)"},
            z="x - 0.2 * (A.T @ (A @ x - b))",
        ),
        {"m": (20_000, 400), "n": (1500, 100)},
    ),
    Case(
        "kmeans",
        "X[m,n]",
        loop(
            10,
            {"C": "X[:k]"},
            {"C": "zeros_like(C).at[label].add(X) / members[:, None]"},
            label="argmin(sum(C * C, axis=1) - 2 * (X @ C.T), axis=1)",
            members="zeros_like(C[:, 0]).at[label].add(ones_like(X[:, 0]))",
        ),
        {"m": (1_000_000, 4000), "n": 24, "k": 40},
        "d",
        "10 * 2 * m * n * k",
    ),
    Case(
        "nmf",
        "V[m,n]:positive F[m,k]:positive G[k,n]:positive",
        loop(
            20,
            {"W": "F", "S": "G"},
            {
                "S": "S * (W.T @ V) / (W.T @ W @ S)",
                "W": "W * (V @ next.S.T) / (W @ (next.S @ next.S.T))",
            },
        ),
        {"m": (10_000, 300), "n": (2500, 150), "k": 16},
        flops="20 * 4 * m * n * k",
    ),
    Case(
        "subspace_iteration",
        "A[n,n]:hermitian X[n,k]",
        {
            "run": {
                "loop": {
                    "count": 15,
                    "start": {"V": "X"},
                    "steps": {"Q, R": "qr(A @ V)"},
                    "next": {"V": "Q"},
                }
            }
        },
        {"n": (4000, 200), "k": 20},
        flops="15 * 2 * n * n * k",
        compare="magnitudes",
        amplification=10,
    ),
    Case(
        "power_iteration",
        "A[n,n]:positive v[n]:positive",
        loop(100, {"x": "v"}, {"x": "y / norm(y)"}, y="A @ x"),
        {"n": (2500, 150)},
    ),
    Case(
        "sinkhorn",
        "K[m,n]:positive a[m]:positive b[n]:positive",
        loop(
            40,
            {"u": "a", "v": "b"},
            {"u": "a / sum(a) / (K @ v)", "v": "b / sum(b) / (K.T @ next.u)"},
        ),
        {"m": (5000, 200), "n": (3000, 200)},
    ),
    Case(
        "heat_by_roll",
        "U[n,n]",
        loop(60, {"u": "U"}, {"u": f"0.6 * u + 0.1 * ({NEIGHBOURS})"}),
        GRID,
    ),
    Case(
        "jacobi_by_slices",
        "U[n,n]",
        loop(60, {"u": "U"}, {"u": f"u.at[1:-1, 1:-1].set(0.25 * ({INNER_NEIGHBOURS}))"}),
        GRID,
    ),
    Case(
        "oscillators",
        "Q[n] P[n]",
        loop(100, {"q": "Q", "p": "P"}, {"p": "p - 0.01 * sin(q)", "q": "q + 0.01 * next.p"}),
        {"n": (2_000_000, 5000)},
    ),
    Case(
        "newton_schulz",
        "A[n,n]:spd",
        loop(8, {"X": "A / 50"}, {"X": "2 * X - X @ (A @ X)"}),
        {"n": (1200, 50)},
        flops="8 * 4 * n**3",
    ),
]
