"""What the planner makes of textbook formulas: the plan, the numbers, and the failures."""

import numpy as np
import pytest
from numerics import INEXACT, THRESHOLD, adjoint, conditioned, random_array

N, M = 2000, 500
SHAPES = {
    **dict.fromkeys("ABCSYLUD", (N, N)),
    **dict.fromkeys("XW", (N, M)),
    **dict.fromkeys("xyd", (N,)),
    "H": (M, N),
    "T": (4, N, N),
    "s": (),
}
DECLARED = {"S": "spd", "Y": "symmetric", "L": "lower", "U": "upper", "D": "diagonal"}
ARITHMETIC = {"gemm", "syrk", "herk", "trsm", "trmm", "getrf", "potrf"}
FACTORING = 2 * N**3 / 3


def planned(lapipe, steps, *options, save=("r",), dtype="float64"):
    """From the shapes alone."""
    inputs = {
        name: {"file": "absent.h5", "dataset": name, "shape": shape, "dtype": dtype}
        | ({"is": DECLARED[name]} if name in DECLARED else {})
        for name, shape in SHAPES.items()
    }
    steps = {"r": steps} if isinstance(steps, str) else steps
    job = {"inputs": inputs, "steps": steps, "output": {"file": "out.h5", "save": list(save)}}
    return lapipe.plan(job, *options)


def expected_tasks(plan):
    """Those that are in no fallback."""
    fallbacks = {index for index, body in enumerate(plan["bodies"]) if body["passes"] == 0}
    return [task for task in plan["tasks"] if task.get("body") not in fallbacks]


def ops(plan):
    return [task["op"] for task in plan["tasks"] if task["kind"] == "compute"]


def calls(plan):
    return sorted(op for op in ops(plan) if op in ARITHMETIC)


def call_flops(plan):
    return sum(task["flops"] for task in expected_tasks(plan) if task["op"] in ARITHMETIC)


def rules(plan):
    return {rewrite["rule"] for rewrite in plan["rewrites"]}


@pytest.mark.parametrize(
    ("steps", "rule", "flops"),
    [
        ("A @ B @ C @ x", "order", 6 * N**2),
        ({"P": "A @ B", "Q": "P.T @ C", "r": "Q @ x"}, "order", 6 * N**2),
        ({"P": "A @ B", "r": "P @ x + P.T @ y"}, "order", 8 * N**2),
        ("X @ H @ W", "order", 4 * N * M**2),
        ("T @ A @ x", "order", 10 * N**2),
        ("s * A @ B @ x", "order", 4 * N**2),
        ("inv(A) @ X", "solve", FACTORING + 2 * N**2 * M),
        ("H @ inv(A)", "solve", FACTORING + 2 * N**2 * M),
        ("inv(A)[:, 3]", "solve", FACTORING + 2 * N**2),
        ("inv(A).T @ x + inv(A) @ y", "solve", FACTORING + 4 * N**2),
        ("solve(A, x) * solve(A, y)", "share", FACTORING + 4 * N**2),
        ("solve(A, x) * solve(A.T, y)", "inverse", FACTORING + 4 * N**2),
        ("solve(A + B, x) * (inv(A.T + B.T) @ y)", "inverse", FACTORING + 4 * N**2),
        ("inv(inv(A)) @ x", "inverse", FACTORING + 2 * N**2),
        ("inv(L) @ X", "inverse", N**2 * M),
        ("solve(U.T, x)", "inverse", N**2),
        ("inv(tril(A)) @ x", "inverse", N**2),
        ("inv(cholesky(A)).T @ x", "inverse", FACTORING / 2 + N**2),
        ("inv(L @ L.T) @ x", "inverse", 2 * N**2),
        ({"G": "L @ D @ U", "r": "solve(G.T, X)"}, "inverse", 2 * N**2 * M),
        ("H @ inv(U.T @ diag(d) @ U)", "inverse", 2 * N**2 * M),
        ("inv(L @ L) @ x", "inverse", 2 * N**2),
        ("inv(diag(d)) @ A @ inv(D)", "inverse", 0),
        ("exp(A @ B) + sin(A @ B)", "share", 2 * N**3),
        ("exp(A @ B) + sin(B.T @ A.T)", "share", 2 * N**3),
        ("A @ B + A @ C", "factor", 2 * N**3),
        ("A @ C - 2 * B @ C + Y @ C", "factor", 2 * N**3),
        ("inv(A) @ x + inv(A) @ y", "solve", FACTORING + 2 * N**2),
        ("(S + H.T @ H) @ x", "distribute", 2 * N**2 + 4 * N * M),
        ("(A.T @ A + 0.1 * eye(2000)) @ x", "distribute", 4 * N**2),
        ("(diag(d) - X @ H) @ x", "distribute", 4 * N * M),
        ("x @ (eye(2000) - X @ H)", "distribute", 4 * N * M),
        ("X.T @ X", "gram", N * M**2),
        ("W.T @ A.T @ A @ W", "gram", 2 * N**2 * M + N * M**2),
        ("trace(A @ B)", "part", 0),
        ("diagonal(C - 2 * A @ B)", "part", 0),
        ("(A @ B @ C)[:10, 5:25]", "part", 20 * N**2 + 400 * N),
        ("(T @ A)[1]", "part", 2 * N**3),
        ("sum(A @ B, axis=0)", "sum", 2 * N**2),
        ("mean(A @ B, axis=1)", "sum", 2 * N**2),
        ("sum(A @ B)", "sum", 2 * N**2),
        ("sum(inv(A) @ X, axis=0)", "sum", FACTORING + 2 * N**2 + 2 * N * M),
        ("diag(d) @ A @ D @ eye(2000)", "diagonal", 0),
        ("L @ A", "triangle", N**3),
    ],
)
def test_work_of_a_formula(lapipe, steps, rule, flops):
    plan = planned(lapipe, steps)
    assert call_flops(plan) == pytest.approx(flops)
    assert rule in rules(plan)
    as_written = planned(lapipe, steps, "--no-rewrite")
    assert as_written["rewrites"] == []
    assert plan["predicted_compute_seconds"] < as_written["predicted_compute_seconds"]
    saved = sum(rewrite["flops_saved"] for rewrite in plan["rewrites"])
    assert saved >= 0.9 * (as_written["flops"] - plan["flops"])


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("2 * A.T @ B - 3 * C", ["gemm"]),
        ("C - (A @ B.T) / 4", ["gemm"]),
        ("A @ x + y", ["gemm"]),
        ("A @ B + C @ A.T", ["gemm", "gemm"]),
        ("sum(exp(A * B - C) * 2 + abs(A))", ["sum"]),
        ("sum(exp(A)) + max(exp(A))", ["sum", "max", "elementwise"]),
    ],
)
def test_tasks_of_a_formula(lapipe, formula, expected):
    assert ops(planned(lapipe, formula)) == expected


def test_a_chain_gets_the_order_of_least_work(lapipe):
    sizes = [3000, 3500, 1500, 500, 1000, 2000, 2500]
    inputs = {
        f"A{i}": {"file": "absent.h5", "dataset": "A", "shape": sizes[i : i + 2]} for i in range(6)
    }
    output = {"file": "out.h5", "save": {"r": " @ ".join(inputs)}}
    assert call_flops(lapipe.plan({"inputs": inputs, "output": output})) == 2 * 15125e6


def test_a_long_chain_starts_from_its_thin_end(lapipe):
    steps = {"P0": "A", **{f"P{i + 1}": f"P{i} @ {'BC'[i % 2]}" for i in range(299)}}
    assert call_flops(planned(lapipe, steps | {"r": "P299 @ x"})) == 300 * 2 * N**2


def test_brackets_and_saved_values_keep_their_products(lapipe):
    assert call_flops(planned(lapipe, "(A @ B) @ x")) == 2 * N**3 + 2 * N**2
    assert call_flops(planned(lapipe, "(2 * (A @ B) + C) @ x")) >= 2 * N**3
    plan = planned(lapipe, {"P": "A @ B", "r": "P @ x"}, save=["P", "r"])
    assert (calls(plan), plan["rewrites"]) == (["gemm", "gemm"], [])
    plan = planned(lapipe, {"P": "inv(A)", "r": "P @ x"}, save=["P", "r"])
    assert calls(plan) == ["gemm", "getrf", "trsm", "trsm"]


def test_a_residual_is_taken_before_it_is_multiplied(lapipe):
    steps = {"G": "X.T @ X", "g": "X.T @ y", "r": "X.T @ (X @ g - y)"}
    assert rules(planned(lapipe, steps, save=steps)) == {"gram", "fold"}


def test_a_pinned_step_keeps_its_own_work(lapipe):
    plan = planned(lapipe, {"P": {"expr": "A @ B", "device": 0}, "r": "P @ x"})
    assert [task["step"] for task in plan["tasks"] if task["op"] == "gemm"] == ["P", "r"]
    plan = planned(lapipe, {"r": {"expr": "A @ B @ x", "after": ["y"]}})
    assert call_flops(plan) == 4 * N**2


def test_a_cast_ends_a_chain(lapipe):
    plan = planned(lapipe, "astype(A @ B, float64) @ astype(x, float64)", dtype="float32")
    assert call_flops(plan) == 2 * N**3 + 2 * N**2


@pytest.mark.parametrize(("passes", "leaves"), [(2, False), (1000, True)])
def test_a_product_leaves_a_loop_if_the_passes_repay_it(lapipe, passes, leaves):
    loop = {"count": passes, "start": {"v": "x"}, "next": {"v": "A @ B @ v"}}
    tasks = planned(lapipe, {"p": {"loop": loop}, "r": "p.v"})["tasks"]
    assert any(task["flops"] == 2 * N**3 for task in tasks) == leaves


def test_an_addition_in_a_loop_does_not_draw_a_product_in(lapipe):
    def flops(passes):
        loop = {"count": passes, "start": {"V": "C"}, "next": {"V": "exp(V) + A @ inv(Y) @ B"}}
        return planned(lapipe, {"p": {"loop": loop}, "r": "p.V"})["flops"]

    assert flops(20) - flops(10) < N**3


def test_adding_a_diagonal_touches_nothing_else(lapipe):
    tasks = planned(lapipe, "A + 3 * eye(2000)")["tasks"]
    assert sum(task["bytes"] for task in tasks if task["kind"] == "compute") <= 5 * 8 * N


def test_a_kernel_matrix_is_in_memory_once(lapipe):
    job = (lapipe.root / "bench" / "jobs" / "gp.yaml").read_text()
    job = job.replace("gp.h5:/P", "{file: gp.h5, dataset: P, shape: [8192, 16]}")
    job = job.replace("gp.h5:/y", "{file: gp.h5, dataset: y, shape: [8192]}")
    assert lapipe.plan(job)["peak_bytes"][0] <= 1.2 * 8 * 8192**2


def test_ten_operations_are_one_pass_in_place(lapipe):
    plan = planned(lapipe, "maximum((2 * A + B) * (A - 0.5 * B), abs(A)) * B + 1 - A")
    assert ops(plan) == ["elementwise"]
    assert plan["peak_bytes"][0] < 2.01 * 8 * N**2


@pytest.mark.parametrize(
    ("matrix", "is_definite"),
    [
        ("S", True),
        ("X @ X.T + s * eye(2000)", True),
        ("A @ S @ A.T + S", True),
        ("A.T @ inv(S) @ A", True),
        ("A.T @ diag(d) @ A", True),
        ("A.T @ solve(S, A)", True),
        ("Y", False),
        ("A @ S @ B.T", False),
        ("A @ Y @ A.T", False),
        ("S - X @ X.T", False),
    ],
)
def test_cholesky_is_tried_for_definite_matrices(lapipe, matrix, is_definite):
    tried = planned(lapipe, {"G": matrix, "r": "inv(G) @ x"})["rewrites"]
    assert any((one["step"], one["rule"]) == ("r", "cholesky") for one in tried) == is_definite


def test_a_definite_matrix_too_large_for_a_device_is_split_as_it_is_written(lapipe):
    def job(formula):
        matrix = {"file": "absent.h5", "dataset": "S", "shape": [120000, 120000], "is": "spd"}
        return {"inputs": {"S": matrix}, "output": {"file": "out.h5", "save": {"r": formula}}}

    options = ("--machine", "h100x8", "--devices", "0,1,2,3,4,5,6,7")
    assert "getrf" in ops(lapipe.plan(job("inv(S) @ ones(120000)"), *options))
    assert "potrf" in ops(lapipe.plan(job("solve(S, ones(120000), assume=spd)"), *options))


def declaring(runner, steps, structures, **arrays):
    job = runner.formulas(steps, **arrays)
    for name, structure in structures.items():
        job["inputs"][name] = {"file": "in.h5", "dataset": name, "is": structure}
    return job


def assert_solves(matrix, solution, right):
    """By the backward error, row by row, which an explicit inverse does not keep small."""
    wide = matrix.astype(np.result_type(matrix, float))
    scale = abs(wide).sum(axis=1) * abs(solution).max() * np.finfo(matrix.dtype).eps
    assert np.all(abs(wide @ solution - right) <= THRESHOLD * scale)


@pytest.mark.parametrize("dtype", INEXACT)
def test_a_chosen_cholesky_gives_way_to_lu(device, dtype):
    rng, size = np.random.default_rng(1), 130
    definite = conditioned(rng, (size, size), dtype, 1e3, definite=True)
    definite = (definite + adjoint(definite)) / 2
    # Symmetric next to its large elements, and far from it once they have cancelled.
    large = np.diag(np.full(size, 1e18, dtype))
    lopsided = large.copy()
    lopsided[1, 2] = 0.25
    matrices = {"A": definite, "B": definite - np.eye(size, dtype=dtype) / 2}
    inputs = matrices | {"P": lopsided, "Q": -large}
    matrices["C"] = lopsided - large + definite
    b = random_array(rng, size, dtype)
    steps = {"C": "P + Q + A", "row": "b @ inv(A)"}
    steps |= {f"x{name}": f"inv({name}) @ b" for name in matrices}
    job = declaring(device, steps, dict.fromkeys(inputs, "spd"), b=b, **inputs)
    assert calls(device.plan(job)).count("potrf") == 3
    device.run(job, "--no-sync")
    results = device.results()
    for name, matrix in matrices.items():
        assert_solves(matrix, results[f"x{name}"], b)
    assert_solves(definite.T, results["row"], b)


def test_each_pass_of_a_loop_chooses_its_own_factorisation(device):
    size = 130
    matrix, b = np.diag(np.arange(size) + 0.5), np.ones(size)
    matrix[0, -1] = matrix[-1, 0] = 0.25
    loop = {
        "count": 3,
        "index": "k",
        "collect": {"x": f"inv(A + (1 - k) * step * eye({size})) @ b"},
    }
    job = declaring(device, {"p": {"loop": loop}}, {"A": "spd"}, A=matrix, b=b, step=1.0)
    job["output"]["save"] = ["p.x"]
    assert "cholesky" in rules(device.plan(job))
    device.run(job, "--no-sync")
    for k, x in enumerate(device.results()["p/x"]):
        assert_solves(matrix + (1 - k) * np.eye(size), x, b)
    device.data(A=matrix, b=b, step=1.5)
    assert "is singular" in device.run(job, status=4).stderr


def test_the_factors_that_a_job_sees_are_those_of_lu(device):
    matrix = np.eye(130)
    matrix[:2, :2] = [[1, 2], [2, 5]]
    job = declaring(device, {"x": "solve(A, A[0])", "F, p": "lu_factor(A)"}, {"A": "spd"}, A=matrix)
    job["output"]["save"] = ["x", "p"]
    device.run(job, "--no-sync")
    assert device.results()["p"][0] == 1


@pytest.mark.parametrize("dtype", INEXACT)
def test_a_gram_matrix_is_exactly_symmetric(device, dtype):
    rng = np.random.default_rng(2)
    steps = {"G": "X.H @ X", "K": "X @ X.H / 3 + eye(67)", "batch": "T.H @ T", "plain": "X.T @ X"}
    steps |= {
        "scaled": "real(X[0, 0]) * X[1:] @ X[1:].H / real(X[0, 1])",
        "wide": "X[:9].H @ X[:9] * real(X[1, 1])",
    }
    x, t = random_array(rng, (67, 45), dtype), random_array(rng, (3, 19, 21), dtype)
    for name, gram in device.compute(steps, X=x, T=t).items():
        np.testing.assert_array_equal(gram, gram.T if name == "plain" else adjoint(gram), name)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_a_product_of_triangles_is_inverted_through_them(device, dtype):
    rng = np.random.default_rng(4)
    t = random_array(rng, (3, 9, 9), dtype) + 9 * np.eye(9)
    b, d = random_array(rng, (3, 9, 2), dtype), random_array(rng, 9, dtype) + 9
    lower, upper = np.tril(t), np.triu(t[0])
    products = {
        "L @ L.H": lower @ adjoint(lower),
        "L[1].T @ L[1]": lower[1].T @ lower[1],
        "G.H": adjoint(lower * d @ upper),
        "diag(d) @ U @ U @ diag(d)": d[:, None] * upper @ upper * d,
    }
    steps, expected = {"L": "tril(T)", "U": "triu(T[0])", "G": "L @ diag(d) @ U"}, {}
    for i, (text, product) in enumerate(products.items()):
        inverse = np.linalg.inv(product)
        steps |= {f"P{i}": text, f"w{i}": f"inv(P{i})", f"s{i}": f"solve(P{i}, B)"}
        steps |= {f"r{i}": f"B.T @ inv(P{i}.T)"}
        expected |= {
            f"w{i}": inverse,
            f"s{i}": inverse @ b,
            f"r{i}": (inverse @ b).swapaxes(-1, -2),
        }
    assert "getrf" not in calls(device.plan(device.formulas(steps, T=t, B=b, d=d)))
    results = device.compute(steps, T=t, B=b, d=d)
    for name, value in expected.items():
        assert abs(results[name] - value).max() <= 1e-14 * abs(value).max(), name


@pytest.mark.parametrize("axis", [None, 0, 1, 2, (0, 1), (0, 2), (1, 2)])
def test_a_sum_of_a_product_is_taken_first(device, axis):
    rng = np.random.default_rng(5)
    t, x = (random_array(rng, shape, "complex128") for shape in [(3, 5, 7), (7, 6)])
    a = random_array(rng, (6, 6), "complex128") + 6 * np.eye(6)
    products = {
        "T @ X": t @ x,
        "Q.H": adjoint(2 * t @ x @ a),
        "inv(A) @ X.T @ T.H": np.linalg.inv(a) @ x.T @ adjoint(t),
        "(A - X.T @ X) @ X.H @ T.T": (a - x.T @ x) @ adjoint(x) @ t.swapaxes(1, 2),
    }
    for text, product in products.items():
        steps = {"Q": "2 * T @ X @ A", "P": text, "r": f"mean(P, axis={axis})"}
        job = device.formulas(steps, T=t, X=x, A=a)
        job["output"]["save"] = ["r"]
        assert ("sum" in rules(device.plan(job))) == (axis != 0)
        device.run(job, "--no-sync")
        error = device.results()["r"] - product.mean(axis=axis)
        assert abs(error).max() <= 1e-14 * abs(product).max(), text


def singular_inputs():
    rng = np.random.default_rng(3)
    x = rng.integers(-3, 4, (200, 130)).astype(float)
    x[:, 1] = x[:, 0]
    d = np.r_[np.ones(129), 0]
    return {"A": np.diag(d)[::-1], "X": x, "d": d, "b": np.ones(130)}


SINGULAR = [
    "inv(A{}) @ b",
    "b @ inv(A{})",
    "inv(A{})[:, 0]",
    "inv(inv(A{0}){0}) @ b",
    "inv(diag(d){}) @ b",
    "solve(diag(d), b{})",
    "inv(0 * eye(130){}) @ b",
    "inv(triu(diag(d) + eye(130, k=1)){}) @ b",
    "inv(X.T @ X{}) @ b",
    "inv(A.T{}) @ b",
    "sum(X @ inv(A{}), axis=1)",
    "inv(tril(A.T @ A) @ tril(A.T @ A).T{}) @ b",
    "solve(tril(A + 1) @ diag(d[::-1]) @ triu(A + 1), b{})",
    "inv(tril(A + 1) @ triu(A.T @ A){})[0]",
    "inv(inv(X.T @ X{0}){0})",
    "solve(inv(X.T @ X{0}), b{0})",
    "inv(inv(X.T @ X{0}).T{0})[:2]",
]


@pytest.mark.parametrize("formula", SINGULAR)
def test_a_singular_matrix_still_fails(device, formula):
    steps = {"lenient": "solve(A, b, on_fail=nan)", "r": formula.format("")}
    job = device.formulas(steps, **singular_inputs())
    errors = device.run(job, status=4).stderr
    assert any("step 'r'" in line and "is singular" in line for line in errors.splitlines())
    job["steps"]["r"] = formula.format(", on_fail=nan")
    assert "step 'r'" in device.run(job, "--no-sync").stderr
    assert np.isnan(device.results()["r"]).all()


@pytest.mark.parametrize("formula", ["M @ b", "solve(M, b)", "A + M"])
def test_a_check_behind_a_mask_is_kept(lapipe, formula):
    steps = {"M": "where(eye(130, dtype=bool), diag(b), inv(diag(d)))", "r": formula}
    job = lapipe.formulas(steps, **singular_inputs())
    job["output"]["save"] = ["r"]
    assert "is singular" in lapipe.run(job, status=4).stderr


def test_a_check_that_only_an_assertion_needs_is_kept(lapipe):
    job = lapipe.formulas({"r": "inv(diag(d)) @ b"}, **singular_inputs())
    job |= {"assert": ["r[0] == 1"], "output": {"file": "out.h5", "save": ["b"]}}
    assert "is singular" in lapipe.run(job, status=4).stderr


@pytest.mark.parametrize("matrix", ["A", "diag(d)", "X.T @ X", "tril(diag(d) + eye(130, k=-1))"])
def test_only_the_side_that_is_taken_can_fail(device, matrix):
    steps = {
        "G": matrix,
        "Gi": "inv(G)",
        "named": "Gi @ b if det(G) != 0 else b",
        "inline": "inv(G.T) @ b if det(G.T) != 0 else b",
        "lenient": "solve(G, b, on_fail=nan)",
    }
    job = device.formulas(steps, **singular_inputs())
    job["output"]["save"] = ["named", "inline", "lenient"]
    device.run(job, "--no-sync")
    assert device.results()["named"].tolist() == device.results()["inline"].tolist() == [1] * 130
    job["steps"]["lenient"] = "inv(G.T) @ b"
    assert "step 'lenient'" in device.run(job, status=4).stderr


@pytest.mark.parametrize(
    ("dtype", "size"), [("float32", 1e-24), ("float32", 2.5e19), ("float64", 1e-170)]
)
def test_a_scale_that_keeps_a_product_in_range_stays_where_it_is(device, dtype, size):
    unit = np.random.default_rng(0).uniform(0.5, 1, (300, 40))
    scale, root = 1 / size, size**-0.25
    steps = {
        "constant": f"({scale} * T.T) @ T",
        "unbracketed": f"{scale} * T.T @ T",
        "right": f"T.T @ (T / {size})",
        "gradual": f"{root} * ({root} * ({root} * ({root} * T.T))) @ T",
        "computed": "(s * T.T) @ T",
        "by_rows": "(T * w[:, None]).T @ T",
        "Z": "T * s * 1.0",
        "named": "Z.T @ T",
    }
    arrays = {"T": size * unit, "s": scale, "w": np.full(300, scale)}
    device.data(**{key: np.asarray(value, dtype) for key, value in arrays.items()})
    inputs = {key: f"in.h5:/{key}" for key in arrays}
    for name in steps.keys() - {"Z"}:
        chosen = {key: steps[key] for key in ("Z", name) if key == name or name == "named"}
        output = {"file": "out.h5", "save": [name]}
        device.run({"inputs": inputs, "steps": chosen, "output": output})
        expected = size * (unit.T @ unit)
        np.testing.assert_allclose(device.results()[name], expected, rtol=1e-5, err_msg=name)


def test_nan_and_extreme_scales_survive(device):
    a, ones = np.ones((40, 40)), np.ones((40, 40))
    a[0, 0] = np.nan
    steps = {
        "constant": "0 * A @ B + B",
        "computed": "z * (A @ B)",
        "addend": "B @ B + 0 * A",
        "zeros": "zeros((40, 40)) @ A",
        "scaled": "diag(B[0]) @ A",
        "huge": "(1e-200 * Z) @ (1e-200 * Z.T)",
    }
    results = device.compute(steps, A=a, B=ones, Z=1e200 * ones, z=0.0)
    np.testing.assert_allclose(results.pop("huge"), 40 * ones, rtol=1e-14)
    assert all(np.isnan(result[0, 0]) for result in results.values())
