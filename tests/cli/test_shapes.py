"""Reshapes, transposes, joins and rolls, which must move every element exactly."""

import numpy as np
import pytest
from numerics import random_array

NAMES = {
    name: getattr(np, name)
    for name in ("reshape", "transpose", "concatenate", "stack", "roll", "zeros", "ones")
}

FORMULAS = [
    "reshape(A, (6, 4))",
    "reshape(A, -1)",
    "reshape(A.T, (2, -1, 3))",
    "reshape(A[1:3], (3, 4))",
    "reshape(A[::-1, 1::2], (2, 6))",
    "reshape(A, (1, 4, 1, 6))",
    "reshape(reshape(A + A, (8, 3)) * reshape(A, (8, 3)), (2, 12))",
    "reshape(A[1, 2], (1, 1))",
    "reshape(A[:0], (3, -1, 2))",
    "transpose(T)",
    "transpose(T, (2, 0, 1))",
    "reshape(transpose(T, (-1, 0, 1)), (10, 3))",
    "concatenate([A, A[::-1], A[:0], A[:1]])",
    "concatenate([A.T, A.T[:, 1:]], axis=-1)",
    "concatenate([A[:0], A[:0]], axis=1)",
    "concatenate([A[:0], A])",
    "concatenate([A[0], v])",
    "concatenate([zeros(2), v, ones(3), v[::-1]])",
    "stack([A, A + A, A[::-1]])",
    "stack([A, A[::-1]], axis=1)",
    "stack([A, A[::-1]], axis=-1)",
    "stack([A[0, 0], A[1, 1]])",
    "stack([T])",
    "stack([A[:0], A[:0]])",
    "roll(A, 2)",
    "roll(A, -7, axis=1)",
    "roll(T, k, axis=1)",
    "roll(T, (k, 1), axis=(0, -1))",
    "roll(T, 1, axis=(0, 2))",
    "roll(A[:0], 1, axis=0)",
    "roll(A[0, 0], 3)",
]


@pytest.mark.parametrize("dtype", [np.bool_, np.int32, np.float32, np.complex128])
def test_against_numpy(device, dtype):
    rng = np.random.default_rng(1)
    arrays = {"A": random_array(rng, (4, 6), dtype), "T": random_array(rng, (2, 3, 5), dtype)}
    # Whole numbers, whose products are exact.
    arrays = {name: np.round(4 * array).astype(dtype) for name, array in arrays.items()}
    arrays.update(v=rng.standard_normal(3), k=np.int32(-5))
    results = device.compute({f"r{i}": text for i, text in enumerate(FORMULAS)}, **arrays)
    for i, text in enumerate(FORMULAS):
        expected = eval(text, NAMES, arrays)
        assert (results[f"r{i}"].shape, results[f"r{i}"].dtype) == (expected.shape, expected.dtype)
        np.testing.assert_array_equal(results[f"r{i}"], expected, err_msg=text)


def test_shared_memory_is_not_overwritten(device):
    a = random_array(np.random.default_rng(2), (4, 6), np.complex128)
    steps = {"B": "A + 1", "C": "reshape(B, (3, 8))", "D": "C * 2", "E": "B * 4"}
    steps.update(F="reshape(A.H, -1)", G="concatenate([A.H, A.T])")
    job = device.formulas(steps, A=a)
    job["output"]["save"] = list("DEFG")
    device.run(job)
    results = device.results()
    np.testing.assert_array_equal(results["D"], (a + 1).reshape(3, 8) * 2)
    np.testing.assert_array_equal(results["E"], (a + 1) * 4)
    np.testing.assert_array_equal(results["F"], a.conj().T.reshape(-1))
    np.testing.assert_array_equal(results["G"], np.concatenate([a.conj().T, a.T]))


def test_only_what_must_move_has_a_task(lapipe):
    steps = {"B": "reshape(A, (3, 8))", "C": "concatenate([A, A])"}
    tasks = lapipe.plan(lapipe.formulas(steps, A=np.ones((4, 6))))["tasks"]
    assert [task["op"] for task in tasks if task["kind"] == "compute"] == ["concatenate"] * 2


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("reshape(A, (5, -1))", "cannot reshape (4, 6), which has 24 elements, to (5, -1)"),
        ("reshape(A, (-1, -1))", "only one may be"),
        ("reshape(A[:0], (0, -1))", "cannot reshape (0, 6)"),
        ("transpose(A, (0, 0))", "must name each axis of shape (4, 6) once"),
        ("concatenate([A, A.T])", "shapes (4, 6) and (6, 4) do not fit in concatenate"),
        ("concatenate([1, 2])", "there is no axis 0 in shape ()"),
        ("stack([A, A[0]])", "shapes (4, 6) and (6,) do not fit in stack"),
        ("stack([A, A], axis=3)", "there is no axis 3"),
        ("stack(A)", "stack needs a list of arrays, as in stack([a, b])"),
        ("concatenate(A, axis=1)", "concatenate needs a list of arrays"),
        ("roll(A, 1.5)", "a shift must be one integer"),
        ("roll(A, (1, 2))", "one for each axis"),
    ],
)
def test_errors(lapipe, formula, message):
    job = lapipe.formulas({"x": formula}, A=np.ones((4, 6)))
    assert message in lapipe.check(job, status=1).stderr


@pytest.mark.parametrize(
    "formula",
    ["roll(y, 1)", "concatenate([y[:1], y[1:]])", "gemm(A, y)", "geam(y, A[:, :1])", "trsm(A, y)"],
)
def test_a_column_from_an_input_stays_ambiguous(lapipe, formula):
    job = lapipe.formulas({"x": f"{formula} - A[0]"}, A=np.eye(3), y=np.ones((3, 1)))
    assert "shapes (3, 1) and (3,) are ambiguous" in lapipe.check(job, status=1).stderr
