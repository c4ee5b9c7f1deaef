"""Seeded random jobs of factorisations, whose results do not depend on the signs of any vectors."""

import numpy as np
from numerics import INEXACT, THRESHOLD, adjoint, conditioned, random_array

# A is square, S and M are positive definite, and T is tall. B and C go with A and T. Each group is
# saved by the names that begin with "x".
GROUPS = {
    "lu": {"x_lu": "solve({A}, B)"},
    "det": {"x_sign, x_log": "slogdet({A})"},
    "inv": {"x_inv": "inv({A})"},
    "cholesky": {"x_cholesky": "cholesky({S})", "x_spd": "solve({S}, B, assume=spd)"},
    "qr": {"q, r": "qr({T})", "x_q": "q * sign(diagonal(r))", "x_r": "abs(r)"},
    "wide_qr": {"wq, wr": "qr({T}.T)", "x_wide": "wq @ wr", "x_wr": "abs(diagonal(wr))[:3]"},
    "lstsq": {"x_lstsq": "lstsq({T}, C)"},
    "shortest": {"x_shortest": "lstsq({T}.T, C[: T.shape[1]])"},
    "svd": {"u, x_s, vh": "svd({T})", "x_polar": "u @ vh"},
    "wide_svd": {"wu, x_ws, wvh": "svd({T}.T)", "x_wide_polar": "wu @ wvh"},
    "eigh": {"x_w, v": "eigh({S})", "x_root": "(v * sqrt(x_w)) @ v.H"},
    "eigvalsh": {"x_values": "eigvalsh({M})"},
    "pencil": {"x_pw, pv": "eigh({S}, M)", "x_pencil": "(pv * x_pw) @ pv.H"},
    "lowest": {"x_lw, lv": "eigh(G, subset_by_index=(0, 2))", "x_lowest": "lv @ (lv.H @ B)"},
}
CONDITION = 10


def with_gap(rng, n, dtype):
    """Hermitian, with three eigenvalues well below the others."""
    q = np.linalg.qr(random_array(rng, (n, n), np.result_type(dtype, np.float64)))[0]
    return (q * np.concatenate([[-3, -2.5, -2], rng.uniform(0, 1, n - 3)])) @ adjoint(q)


def random_factorisations(runner, seed, groups, n, tall, dtype=None):
    """Each matrix is used as it is stored, transposed, or after elementwise work."""
    rng = np.random.default_rng(seed)
    dtype = dtype or INEXACT[seed % 4]
    sides = int(rng.choice([1, 5, 20]))
    hermitian = {name: conditioned(rng, (n, n), dtype, CONDITION, definite=True) for name in "SM"}
    hermitian["G"] = with_gap(rng, n, dtype).astype(dtype)
    arrays = {name: (h + adjoint(h)) / 2 for name, h in hermitian.items()}
    arrays["A"] = conditioned(rng, (n, n), dtype, CONDITION)
    arrays["T"] = random_array(rng, tall, dtype)
    arrays["B"] = random_array(rng, (n, sides), dtype)
    arrays["C"] = random_array(rng, (tall[0], sides), dtype)
    steps = {}
    for group in groups:
        seen = {name: rng.choice(["{}", "{}.T", "(2 * {})"]).format(name) for name in "ASM"}
        seen["T"] = rng.choice(["T", "T[::-1]", "(2 * T)"])
        steps |= {names: formula.format(**seen) for names, formula in GROUPS[group].items()}
    job = runner.formulas(steps, **arrays)
    names = [name for names in steps for name in names.split(", ")]
    job["output"]["save"] = [name for name in names if name.startswith("x_")]
    return job


def assert_same_factorisations(results, expected, n):
    assert results.keys() == expected.keys()
    for name, result in results.items():
        assert result.dtype == expected[name].dtype, name
        bound = THRESHOLD * n * np.finfo(result.dtype).eps * max(np.abs(expected[name]).max(), 1)
        np.testing.assert_allclose(result, expected[name], rtol=0, atol=bound, err_msg=name)
