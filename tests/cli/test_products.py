"""dot, outer, kron, einsum and products of stacks, on whole numbers, whose products are exact."""

import numpy as np
import pytest
from numerics import INEXACT, random_array

NAMES = {name: getattr(np, name) for name in ("dot", "vdot", "outer", "kron", "einsum", "stack")}
SHAPES = {"A": (4, 6), "B": (6, 3), "S": (4, 4), "T": (2, 4, 6), "u": (4,), "v": (6,)}

ANY_TYPE = [
    "outer(u, v)",
    "outer(S, v[:0])",
    "kron(A, B)",
    "kron(u, v)",
    "kron(u, B.T)",
    "kron(T, S)",
    "kron(u[0], u[1])",
    "kron(A[:0], B)",
    "einsum('ij,jk->ik', A, B)",
    "einsum('kj, ji', A, B)",
    "einsum('ij,ij', A, A)",
    "einsum('ii', S)",
    "einsum('ii->i', S)",
    "einsum('ij->', A)",
    "einsum('ba', A)",
    "einsum('i,j', u, v)",
    "einsum('...j,jk', T, B)",
    "einsum('b...,b...->...', T, T)",
    "einsum('...ij,...kj->...ki', T, A)",
    "einsum('bij,bkj->bik', T, T)",
    "einsum('bij,bik->kj', T, T)",
    "einsum('bij,cij->cb', T, T)",
    "einsum('i,ii,ij,jk,j->k', u, S, A, B, v)",
    "einsum('ij,ij->j', A, A[:1])",
    "einsum('ij,jk->ik', A[:, :1], B)",
    "einsum('ij,jk->ik', A[:, :0], B[:0])",
    "einsum('ij,jk->ik', A[:1], B[:, :1])",
    "einsum(',i->i', u[0], v)",
]

INEXACT_ONLY = [
    "dot(v, A[1])",
    "vdot(v, A[1])",
    "dot(v[:0], u[:0])",
    "stack([A, T[0], T[1]]) @ stack([B, B + B, B[::-1]])",
    "stack([A.T, T[1].T]) @ stack([S, S.T])",
    "stack([A[1:, :3], S[1:, 1:]]) @ stack([B[:3], B[3:]])",
    "(stack([A[:1], A[1:2]]) @ stack([B[:, :1], B[:, 1:2]]))[::-1]",
    "stack([A, A + A]) @ B",
]


def whole_numbers(dtype):
    rng = np.random.default_rng(4)
    arrays = {name: random_array(rng, shape, dtype) for name, shape in SHAPES.items()}
    return {name: np.round(2 * array).astype(dtype) for name, array in arrays.items()}


@pytest.mark.parametrize("dtype", [np.bool_, np.int32, *INEXACT])
def test_against_numpy(device, dtype):
    arrays = whole_numbers(dtype)
    formulas = ANY_TYPE + (INEXACT_ONLY if dtype in INEXACT else [])
    results = device.compute({f"r{i}": text for i, text in enumerate(formulas)}, **arrays)
    for i, text in enumerate(formulas):
        expected = np.asarray(eval(text, NAMES, arrays))
        assert (results[f"r{i}"].shape, results[f"r{i}"].dtype) == (expected.shape, dtype), text
        np.testing.assert_array_equal(results[f"r{i}"], expected, err_msg=text)


def test_a_long_list_of_products(device):
    stack = np.random.default_rng(5).integers(-9, 10, (150, 3, 3)).astype(float)
    members = [f"T[{i}]" for i in range(len(stack))]
    formula = f"stack([{', '.join(members)}]) @ stack([{', '.join(reversed(members))}])"
    np.testing.assert_array_equal(device.compute({"x": formula}, T=stack)["x"], stack @ stack[::-1])


@pytest.mark.parametrize(
    ("formula", "ops"),
    [
        ("stack([A, T[1]]) @ stack([B, B])", ["gemm_batched"]),
        ("einsum('bij,jk->bik', T, B)", ["gemm"]),
        ("einsum('bij,bik->jk', T, T)", ["syrk", "elementwise"]),
        ("einsum('ij,jk,k->i', A, B, v[:3])", ["gemm", "gemm"]),
    ],
)
def test_planned_as_products(lapipe, formula, ops):
    tasks = lapipe.plan(lapipe.formulas({"x": formula}, **whole_numbers(float)))["tasks"]
    assert [task["op"] for task in tasks if task["kind"] == "compute"] == ops


TENSOR_SHAPES = {"T": (5, 6, 7, 8), "P": (5, 5), "Q": (6, 6), "R": (7, 7), "S": (8, 8), "v": (6,)}
WITHOUT_COPIES = {
    "einsum('pqrs,pi,qj,rk,sl->ijkl', T, P, Q, R, S)": ["gemm"] * 4,
    "einsum('pi,pqrs->iqrs', P, T)": ["gemm"],
    "einsum('pi,pqrs->qrsi', P, T)": ["gemm"],
    "einsum('pqrs,qj->pjrs', T, Q)": ["gemm"],
    "einsum('srqp,qj->pjrs', transpose(T), Q)": ["gemm"],
    "einsum('pqrs,q->prs', T, v)": ["sum"],
    "einsum('pqrs,rs->pqs', T, T[0, 0])": ["sum"],
    "einsum('pqrs,pqrs->q', T, 2 * T)": ["sum"],
}


def test_einsum_leaves_a_tensor_where_it_is(device):
    rng = np.random.default_rng(6)
    arrays = {name: rng.integers(-3, 4, shape) / 1 for name, shape in TENSOR_SHAPES.items()}
    steps = {f"r{i}": text for i, text in enumerate(WITHOUT_COPIES)}
    results = device.compute(steps, **arrays)
    for name, text in steps.items():
        expected = eval(text, {**NAMES, "transpose": np.transpose}, arrays)
        np.testing.assert_array_equal(results[name], expected, text)
        tasks = device.plan(device.formulas({"x": text}, **arrays))["tasks"]
        assert [task["op"] for task in tasks if task["kind"] == "compute"] == WITHOUT_COPIES[text]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("dot(A, B)", "dot needs two vectors of one length, not shapes (4, 6) and (6, 3)"),
        ("vdot(u, v)", "not shapes (4,) and (6,)"),
        ("kron(T, T)", "ambiguous in kron"),
        ("einsum('ij,jk', A)", "the subscripts are for 2 operands, and einsum has 1"),
        ("einsum('ij,jk', A, A)", "'j' has sizes 6 and 4"),
        ("einsum('ii', A[:1])", "'i' has sizes 1 and 6"),
        ("einsum('i', A)", "has shape (4, 6), and 1 subscript"),
        ("einsum('i1', A)", "are letters"),
        ("einsum('ij->ii', A)", "the output has 'i' twice"),
        ("einsum('ij->k', A)", "the output has 'k' but no operand does"),
        ("einsum('i...->i', A)", "the output needs '...' too"),
        ("einsum('abc,def,ghi', T, T, T)", "would need 9 axes"),
    ],
)
def test_errors(lapipe, formula, message):
    job = lapipe.formulas({"x": formula}, **whole_numbers(float))
    assert message in lapipe.check(job, status=1).stderr
