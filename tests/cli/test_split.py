"""Each operation that can be split, in tight memory on one device and on several, against itself
unsplit. Where the inputs are small whole numbers the two must agree exactly."""

import collections
import itertools

import h5py
import numpy as np
import pytest
from numerics import INEXACT, adjoint, assert_product, conditioned, random_array
from numpy.testing import assert_array_equal

TIGHT = ["--memory", "96KiB"]
MACHINES = {
    "one": TIGHT,
    "three": [*TIGHT, "--devices", "0,0,0"],
    "four": [*TIGHT, "--devices", "0,0,0,0"],
}
# Each type meets one of the machines, and each machine a real and a complex type or both.
TYPED = list(zip(INEXACT, ["four", "three", "one", "four"], strict=True))
M, N, K = 83, 71, 97


def whole_numbers(rng, shape, dtype=np.float64):
    imaginary = 1j * rng.integers(-3, 4, shape) if np.dtype(dtype).kind == "c" else 0
    return (rng.integers(-3, 4, shape) + imaginary).astype(dtype)


def count_tasks(runner, job, options):
    """By step and operation."""
    tasks = runner.plan(job, *options)["tasks"]
    return collections.Counter((t["step"], t["op"]) for t in tasks if t["kind"] == "compute")


def run_split(runner, job, machine, options=()):
    runner.run(job, "--no-sync", *MACHINES[machine], *options)
    return runner.results()


def assert_same_when_split(runner, job, machine, *options):
    runner.run(job, "--no-sync", *options)
    expected = runner.results()
    found = run_split(runner, job, machine, options)
    assert found.keys() == expected.keys()
    for name, result in found.items():
        label = str(job["steps"].get(name, name))
        assert result.dtype == expected[name].dtype, label
        assert_array_equal(result, expected[name], label)


def compare(runner, formulas, machine, **arrays):
    job = runner.formulas({f"s{i}": text for i, text in enumerate(formulas)}, **arrays)
    assert_same_when_split(runner, job, machine, "--no-rewrite")


def options_of(**choices):
    names = list(choices)
    return [
        ", ".join(f"{name}={word}" for name, word in zip(names, words, strict=True))
        for words in itertools.product(*(text.split() for text in choices.values()))
    ]


@pytest.mark.parametrize(("dtype", "machine"), TYPED)
def test_general_products(device, dtype, machine):
    rng = np.random.default_rng(1)
    shapes = {"A": (M, K), "B": (K, N), "C": (M, N), "At": (K, M), "Bt": (N, K), "s": ()}
    shapes |= {"X": (3000, 9), "v": (K,), "P": (40, 13, 11), "Q": (2, 1, N, M), "R": (11, 17)}
    arrays = {name: whole_numbers(rng, shape, dtype) for name, shape in shapes.items()}
    formulas = ["A @ B", "At.T @ B", "At.H @ Bt.H", "conj(A) @ Bt.T", "(A + 1) @ (B * 2)"]
    formulas += ["A[::-1, 1::2] @ B[:48]", "A @ v", "v @ B", "X.H @ X[:, :4]", "X @ X[:9]"]
    formulas += ["gemm(A, B, C, 2, -3)", "gemm(A, B, conj(C), s, s + 1)", "gemm(A, B, alpha=s)"]
    formulas += ["gemm(A, B, C / 0, 1, s - s)", "P @ R", "Q @ C", "P.T @ P"]
    formulas += ["stack([A, At.T]) @ stack([B, Bt.H])"]
    compare(device, formulas, machine, **arrays)


@pytest.mark.parametrize(("dtype", "machine"), TYPED)
def test_products_with_a_symmetric_or_triangular_matrix(device, dtype, machine):
    rng = np.random.default_rng(2)
    shapes = {"A": (M, M), "left": (M, N), "right": (N, M), "s": ()}
    arrays = {name: whole_numbers(rng, shape, dtype) for name, shape in shapes.items()}
    formulas = []
    for side in ["left", "right"]:
        for name, uplo in itertools.product(["symm", "hemm"], ["lower", "upper"]):
            scalars = f"{side} + 1, s, 2" if uplo == "lower" else "alpha=3"
            formulas.append(f"{name}(A, {side}, {scalars}, side={side}, uplo={uplo})")
        for options in options_of(uplo="lower upper", trans="N C", diag="unit nonunit"):
            formulas.append(f"trmm(A, {side}, 2, side={side}, {options})")
    compare(device, formulas, machine, **arrays)


@pytest.mark.parametrize(("dtype", "machine"), TYPED)
def test_rank_k_updates(device, dtype, machine):
    rng = np.random.default_rng(3)
    shapes = {"A": (M, K), "B": (M, K), "C": (M, M), "X": (2000, 12), "G": (12, 12), "s": ()}
    arrays = {name: whole_numbers(rng, shape, dtype) for name, shape in shapes.items()}
    formulas = ["syrk(A)", "herk(A, trans=C, uplo=upper)", "syr2k(A, B)", "herk(X, trans=C)"]
    for uplo in ["lower", "upper"]:
        formulas += [
            f"syrk(A, C, s, 2, uplo={uplo})",
            f"herk(A, C.H, real(s), -1, uplo={uplo})",
            f"syr2k(A, B, C, 2, s, uplo={uplo})",
            f"her2k(A, B, C, s, 3, uplo={uplo})",
            f"syrk(X, G, 2, 3, trans=T, uplo={uplo})",
            f"her2k(X, X[::-1], G, {'2j' if np.dtype(dtype).kind == 'c' else 2}, trans=C)",
        ]
    compare(device, formulas, machine, **arrays)


@pytest.mark.parametrize(("dtype", "machine"), TYPED)
def test_triangular_solves(device, dtype, machine):
    rng = np.random.default_rng(4)
    arrays = {"A": (random_array(rng, (M, M), dtype) / M + 2 * np.eye(M)).astype(dtype)}
    arrays |= {"left": random_array(rng, (M, N), dtype), "right": random_array(rng, (N, M), dtype)}
    cases = list(itertools.product(["left", "right"], ["lower", "upper"], "NTC"))
    steps = {
        f"s{i}": f"trsm(A, {side}, 2, side={side}, uplo={uplo}, trans={trans}, "
        f"diag={'unit' if i % 2 else 'nonunit'})"
        for i, (side, uplo, trans) in enumerate(cases)
    }
    found = run_split(device, device.formulas(steps, **arrays), machine)
    for i, (side, uplo, trans) in enumerate(cases):
        triangle = (np.tril if uplo == "lower" else np.triu)(arrays["A"])
        if i % 2:
            np.fill_diagonal(triangle, 1)
        triangle = {"N": triangle, "T": triangle.T, "C": adjoint(triangle)}[trans]
        factors = (triangle, found[f"s{i}"])[:: 1 if side == "left" else -1]
        assert_product(*factors, 2 * arrays[side], dtype, steps[f"s{i}"])


@pytest.mark.parametrize(("dtype", "machine"), TYPED)
def test_cholesky_and_its_solves(device, dtype, machine):
    rng = np.random.default_rng(5)
    full = conditioned(rng, (2, 130, 130), dtype, 100, definite=True)
    lower = np.where(np.tri(130, dtype=bool), full, np.nan).astype(dtype)
    small = conditioned(rng, (200, 6, 6), dtype, 100, definite=True)
    b = random_array(rng, (130, 3), dtype)
    steps = {
        "L": "cholesky(A[0])",
        "U": "cholesky(F[1].H, upper=true)",
        "both": "cholesky(A)",
        "many": "cholesky(S)",
        "x": "cho_solve(L, b)",
        "y": "solve(A[1], b[:, 0], assume=spd)",
    }
    job = device.formulas(steps, A=lower, F=full, S=small, b=b)
    assert count_tasks(device, job, MACHINES[machine])["L", "potrf"] > 2
    found = run_split(device, job, machine)
    found["U"] = adjoint(found["U"])
    for name, matrix in {"L": full[0], "U": full[1], "both": full, "many": small}.items():
        assert_array_equal(np.triu(found[name], 1), 0)
        assert_product(found[name], adjoint(found[name]), matrix, dtype, name)
    assert_product(full[0], found["x"], b, dtype, "x")
    assert_product(full[1], found["y"][:, None], b[:, :1], dtype, "y")


@pytest.mark.parametrize("machine", ["one", "four"])
@pytest.mark.parametrize(("place", "value"), [((0, 0), 0), ((77, 77), -1), ((120, 9), np.inf)])
def test_a_failed_cholesky_says_the_same(device, machine, place, value):
    matrix = conditioned(np.random.default_rng(6), (130, 130), np.float64, 10, definite=True)
    matrix[place] = value
    matrix[125, 125] = -1
    job = device.formulas({"L": "cholesky(A)"}, A=matrix)
    whole = device.run(job, "--quiet", status=4).stderr
    assert "cholesky failed" in whole
    assert device.run(job, "--quiet", *MACHINES[machine], status=4).stderr == whole


def test_only_the_failed_member_of_a_tiled_batch_is_blanked(device):
    matrices = conditioned(np.random.default_rng(6), (2, 90, 90), np.float64, 10, definite=True)
    matrices[0, 60, 60] = -1
    job = device.formulas({"L": "cholesky(A, on_fail=nan)"}, A=matrices)
    whole = device.run(job, "--quiet").stderr
    assert "gave NaN" in whole
    assert device.run(job, "--quiet", *MACHINES["four"]).stderr == whole
    failed, factor = device.results()["L"]
    assert np.isnan(failed).all()
    assert_product(factor, factor.T, matrices[1], np.float64, "L")


@pytest.mark.parametrize("machine", MACHINES)
def test_maps_and_constructors(device, machine):
    rng = np.random.default_rng(7)
    shapes = {"A": (K, K), "v": (K,), "T": (7, 31, 29), "x": (9000,)}
    arrays = {name: whole_numbers(rng, shape) for name, shape in shapes.items()}
    formulas = ["A + A.T", "A * v[:, None] - v", "s0[::-1, ::-3] * 2", "s0[1:] - s0[:-1]", "s0.T"]
    formulas += ["s0[90:3:-7, 5]", "transpose(T + 1, (2, 0, 1)) > 0", "x[2:] + x[1:-1] + x[:-2]"]
    formulas += [
        "tril(s0, -5)",
        "triu(s0, 40)",
        "diagonal(s0, 3)",
        "diagonal(A, -20)",
        "diag(v, 2)",
    ]
    formulas += ["eye(90, 120, 7)", "arange(9000) * x", "linspace(0, 1, 5001)", "zeros((70, 70))"]
    formulas += ["rand((90, 90), seed=1)", "randn((3, 2000), seed=(1, 2), dtype=float32).T"]
    formulas += ["s0[rows]", "A[:, rows]", "roll(s0, 5, axis=1)", "take_along_axis(s0, picks)"]
    formulas += ["conj(s0 * 1j + A).T", "astype(s0, int32)", "s0[40, 50]"]
    arrays |= {"rows": rng.integers(K, size=60), "picks": rng.integers(K, size=(K, 50))}
    compare(device, formulas, machine, **arrays)


@pytest.mark.parametrize("machine", MACHINES)
def test_reductions(device, machine):
    rng = np.random.default_rng(8)
    holes = whole_numbers(rng, (K, K))
    holes[[30, 70, 71], [80, 5, 80]] = np.nan
    arrays = {"A": holes, "T": whole_numbers(rng, (4, 50, 70), np.int32)}
    arrays |= {"Z": whole_numbers(rng, (M, N), np.complex64), "x": whole_numbers(rng, (2, 7000))}
    formulas = []
    for name in ["sum", "min", "max", "argmin", "argmax"]:
        formulas += [f"{name}({x})" for x in ["A + A.T", "T", "Z", "x.T", "T > 2"]]
        formulas += [
            f"{name}({x}, axis={axis})" for x, axis in ["A0", "A1", "T1", "Z0", "x0", "x1"]
        ]
    formulas += ["prod(1 - 2 * (T == 0), axis=(0, 2))", "prod(where(x > 2, -1.0, 1.0))"]
    # Each block of this has one row, and so nothing to reduce.
    arrays["rows"] = whole_numbers(rng, (4, 1500)) * (np.arange(4) == 2)[:, None]
    formulas += ["cumsum(rows, axis=1)"]
    scanned = f"s{len(formulas) - 1}"
    formulas += [f"{name}({scanned}, axis=0)" for name in ["sum", "norm", "argmax", "min"]]
    formulas += ["any(T > 2, axis=0)", "all(T < 3)", "nansum(A)", "trace(A)", "find(x[1] > 2)"]
    compare(device, formulas, machine, **arrays)


@pytest.mark.parametrize("machine", ["one", "three"])
def test_partial_results_lose_no_range_or_precision(device, machine):
    x = np.ones(40000, np.float32)
    x[[0, -1]] = 2.0**60 * np.array([2.0**-30, -(2.0**-30)])
    factors = np.ones(40000, np.float32)
    factors[:4], factors[-4:] = 2.0**60, 2.0**-60
    steps = {"total": "sum(x)", "product": "prod(f)", "length": "norm(huge)"}
    job = device.formulas(steps, x=x, f=factors, huge=np.full(40000, 1e300))
    assert count_tasks(device, job, MACHINES[machine])["total", "sum"] > 4
    found = run_split(device, job, machine)
    assert (found["total"], found["total"].dtype, found["product"]) == (39998, np.float32, 1)
    assert found["length"] == pytest.approx(2e302, rel=1e-14)


@pytest.mark.parametrize("machine", MACHINES)
def test_windows_and_reshapes(device, machine):
    rng = np.random.default_rng(9)
    shapes = {"A": (96, 90), "B": (40, 90), "v": (90,), "T": (6, 30, 40)}
    arrays = {name: whole_numbers(rng, shape, np.complex64) for name, shape in shapes.items()}
    formulas = ["A + 1", "concatenate([s0, B, v[None], conj(s0)])", "stack([A, s0], axis=2)"]
    formulas += ["concatenate([s0.T, B.T], axis=1) * 2", f"stack([{', '.join(['v'] * 70)}])"]
    formulas += ["s0.at[10:50].set(B)", "conj(s0).at[:9:2, 3].set(7)", "A.at[95:15:-2].add(B)"]
    formulas += ["s0.at[i].set(v)", "s0.at[:, i].set(A[:, 0])", "s0.at[i : i + 40].set(B)"]
    formulas += ["reshape(s0, (-1,))", "reshape(s0.T, (30, 3, 96))", "reshape(T, (1, 180, 40)) + 1"]
    formulas += ["reshape(conj(A), (144, 60))"]
    compare(device, formulas, machine, i=33, **arrays)


@pytest.mark.parametrize("machine", ["one", "three"])
def test_batches(device, machine):
    rng = np.random.default_rng(10)
    # Triangles with shuffled rows and powers of two for pivots are solved exactly. Others would
    # round differently, since a GPU solves a small block by another routine than a large batch.
    pivots = rng.choice([-2, -1, 1, 2], (5, 90, 6, 1))
    triangles = np.triu(whole_numbers(rng, (5, 90, 6, 6)), 1) + pivots * np.eye(6)
    rows = np.argsort(rng.random((5, 90, 6, 1)), axis=2)
    # Scans of powers of two are exact too, in whatever pieces a GPU takes their rows.
    x = rng.choice([-2, -0.5, 0.5, 1, 2], (300, 40))
    arrays = {"A": np.take_along_axis(triangles, rows, axis=2), "x": x}
    formulas = ["solve(A, A[:1, :1])", "det(A)", "cumsum(x, axis=1)", "cumprod(x, axis=0)"]
    compare(device, formulas, machine, **arrays)


def test_operations_with_large_workspaces(device):
    rng = np.random.default_rng(11)
    arrays = {"x": whole_numbers(rng, (700, 400)), "rows": np.arange(40) % 9}
    steps = {"order": "argsort(x)", "added": "x.at[rows].add(x[:40])", "put": "x.at[rows].set(1)"}
    job = device.formulas(steps, **arrays)
    options = ["--memory", "2MiB", "--devices", "0,0"]
    counts = count_tasks(device, job, options)
    assert min(counts["order", "sort"], counts["added", "scatter"]) > 2
    device.run(job, "--no-sync")
    expected = device.results()
    device.run(job, "--no-sync", *options)
    np.testing.assert_equal(device.results(), expected)


@pytest.mark.parametrize("machine", MACHINES)
def test_loops_and_conditionals(device, machine):
    rng = np.random.default_rng(12)
    job = device.formulas({}, A=whole_numbers(rng, (K, K)), x=whole_numbers(rng, (9000,)))
    state = {
        "P": "(P @ A + Q.T) % 5 if k % 2 == 0 else (A @ Q) % 3",
        "Q": "P",
        "R": "R.T.at[k].set(P[k])",
        "u": "u.at[1:-1].set((u[:-2] + u[2:]) % 7)",
        "fixed": "fixed",
    }
    start = {"P": "A", "Q": "eye(97)", "R": "zeros((97, 97))", "u": "x", "fixed": "A.T"}
    loop = {"count": 5, "index": "k", "start": start, "next": state}
    loop |= {"until": "sum(u) > 1e9", "must_converge": False, "collect": {"seen": "u"}}
    job["steps"] = {"run": {"loop": loop}, "other": "run.P @ run.Q if sum(x) != 1e9 else A"}
    job["output"]["save"] = [*(f"run.{name}" for name in state), "run.seen", "other"]
    assert_same_when_split(device, job, machine)


def test_inputs_of_every_kind_are_read_in_boxes(device):
    rng = np.random.default_rng(13)
    matrix = whole_numbers(rng, (150, 120))
    steps = {"a": "A + 1", "b": "Z[5:140:2, ::-3] * 2", "c": "F @ A[:, :9]", "d": "sum(V * V.T)"}
    job = device.formulas({**steps, "e": "A"}, A=matrix)
    with h5py.File(device.folder / "in.h5", "a") as file:
        file.create_dataset("Z", data=matrix, chunks=(32, 50), compression="gzip")
    job["inputs"]["Z"] = "in.h5:/Z"
    job["inputs"]["F"] = {"file": "in.h5", "dataset": "/A", "order": "column", "dtype": "float32"}
    job["inputs"]["V"] = {"values": matrix[:60, :60].tolist()}
    assert_same_when_split(device, job, "three")


def test_a_sweep_keeps_the_blocks_that_do_not_change(device):
    job = device.formulas(
        {"G": "A @ A", "H": "(G * t) @ A"}, A=whole_numbers(np.random.default_rng(14), (K, K))
    )
    job |= {"params": {"t": 1.0}, "sweep": {"t": [1.0, 2.0, 3.0]}}
    job["output"]["save"] = ["H"]
    assert_same_when_split(device, job, "four")


def test_checks_see_every_block(device):
    matrix = np.ones((130, 130))
    matrix[100, 20] = 2
    job = device.formulas({"B": "A * 2"}, A=matrix)
    job["assert"] = ["max(B) < 3", "(B > 0)[129, 129]", "B[100, 20] == 2"]
    whole = device.run(job, "--quiet", status=4).stderr
    assert whole.count("error") >= 2
    assert device.run(job, "--quiet", *MACHINES["three"], status=4).stderr == whole


def ancestors(tasks, task):
    found, pending = set(), list(task["after"])
    while pending:
        earlier = pending.pop()
        pending += [] if earlier in found else tasks[earlier]["after"]
        found.add(earlier)
    return found


def test_a_step_waits_for_all_the_blocks_of_another_and_stays_on_its_device(lapipe):
    matrix = whole_numbers(np.random.default_rng(15), (K, K))
    steps = {"first": "A @ A", "second": {"expr": "B @ B", "after": ["first"], "device": 2}}
    job = lapipe.formulas(steps, A=matrix, B=matrix.T)
    tasks = lapipe.plan(job, *MACHINES["four"])["tasks"]
    first, second = ([t for t in tasks if (t["step"], t["op"]) == (s, "gemm")] for s in steps)
    assert len({task["device"] for task in first}) > 1
    assert len(second) > 1
    for task in second:
        assert task["device"] == 2
        assert {earlier["id"] for earlier in first} <= ancestors(tasks, task)
    assert_array_equal(run_split(lapipe, job, "four")["second"], matrix.T @ matrix.T)


def test_work_is_shared_for_speed_alone(lapipe):
    matrix = whole_numbers(np.random.default_rng(16), (1000, 1000), np.float32)
    job = lapipe.formulas({"total": "sum(A @ (A + 1), axis=0)"}, A=matrix)
    options = ["--no-rewrite", "--devices", "0,0,0,0"]
    tasks = lapipe.plan(job, *options)["tasks"]
    assert len({task["device"] for task in tasks if task["op"] == "gemm"}) > 1
    lapipe.run(job, "--no-sync", *options)
    assert_array_equal(lapipe.results()["total"], (matrix @ (matrix + 1)).sum(axis=0))


@pytest.mark.parametrize("step", ["abs({} @ G) - 1", "abs(G.T @ {}) - 1"])
def test_a_chain_of_products_in_bands(device, step):
    rng = np.random.default_rng(2)
    size, count = 1531 if device.backend == "cpu" else 4099, 5
    # Two entries in each column keep the numbers small and whole.
    sparse = np.eye(size)[rng.permutation(size)] - np.eye(size)[rng.permutation(size)]
    steps = {"G": "-A"} | {f"s{i + 1}": step.format(f"s{i}" if i else "X") for i in range(count)}
    job = device.formulas(steps, A=sparse, X=whole_numbers(rng, (size, size)))
    job["output"]["save"] = [f"s{count}"]
    device.run(job, "--no-sync", "--devices", "0")
    expected = device.results()
    for devices in (3, 4):
        several = ["--devices", ",".join("0" * devices), "--no-rewrite"]
        assert count_tasks(device, job, several)[f"s{count}", "gemm"] == devices
        device.run(job, "--no-sync", *several)
        assert_array_equal(device.results()[f"s{count}"], expected[f"s{count}"])


@pytest.mark.parametrize("machine", ["one", "four"])
def test_an_empty_result_is_saved_beside_one_in_blocks(lapipe, machine):
    # Its source is pruned, and comes after far more nodes than the plan keeps.
    unused = "A" + " + A" * 300
    formulas = ["A @ A", f"({unused})[:0]"]
    compare(lapipe, formulas, machine, A=whole_numbers(np.random.default_rng(3), (K, K)))
