"""Row programs: reductions and thin products that run as one task with their neighbours.

Without a GPU the emulator runs its kernels, planned for two multiprocessors, so that small arrays
get the tilings of large ones.
"""

import json
import re

import numpy as np
import pytest
import test_random_jobs

RNG = np.random.default_rng(19)


def normal(*shape, dtype=np.float64):
    values = RNG.standard_normal(shape)
    if np.issubdtype(dtype, np.complexfloating):
        values = values + 1j * RNG.standard_normal(shape)
    return values.astype(dtype)


def runner_for(request, kind):
    runner = request.getfixturevalue({"cpu": "lapipe", "cuda": "gpu"}.get(kind, kind))
    runner.environment["LAPIPE_EMULATE_MULTIPROCESSORS"] = "2"
    # On a real machine, some of these arrays are too small to gain.
    if kind != "emulator":
        runner.environment["LAPIPE_ALGORITHM"] = "rows.generated"
    return runner


@pytest.fixture(params=["emulator", "cpu", "cuda"])
def rows(request):
    return runner_for(request, request.param)


def by_numpy(steps, arrays):
    known = dict(vars(np))
    known |= {"norm": np.linalg.norm, "true": True}
    known |= {
        name: array.astype(np.promote_types(array.dtype, np.float64))
        for name, array in arrays.items()
    }
    with np.errstate(all="ignore"):
        for name, formula in steps.items():
            known[name] = eval(formula, known)
    return known


def job_of(runner, steps, arrays):
    """Steps with names in lower case are saved."""
    job = runner.formulas(steps, **arrays)
    job["output"]["save"] = [name for name in steps if name.islower()]
    return job


def operations(plan):
    return [task["op"] for task in plan["tasks"] if task["kind"] == "compute"]


def assert_agrees(runner, steps, arrays, *options):
    runner.run(job_of(runner, steps, arrays), "--no-sync", "--force", *options)
    expected = by_numpy(steps, arrays)
    for name, found in runner.results().items():
        if found.dtype.kind in "bi":
            np.testing.assert_array_equal(found, expected[name], name)
            continue
        size = np.abs(expected[name][np.isfinite(expected[name])]).max(initial=0)
        tolerance = 30 * np.finfo(found.dtype).eps * size
        np.testing.assert_allclose(found, expected[name], 0, tolerance, err_msg=name)


def with_faults(matrix):
    matrix[3, 2], matrix[5, -1], matrix[7, 0], matrix[-1, 1] = np.nan, np.inf, -np.inf, np.nan
    return matrix


def softmax(axis):
    return {
        "E": f"exp(X - max(X, axis={axis}, keepdims=true))",
        "p": f"E / sum(E, axis={axis}, keepdims=true)",
    }


NEAREST = {
    "D": "sum((P[:, None, :] - Q[None, :, :]) ** 2, axis=2)",
    "nearest": "argmin(D, axis=1)",
    "distance": "min(D, axis=1)",
}
FORCES = {
    "D": "P[None, :, :] - P[:, None, :]",
    "R": "sum(D * D, axis=2) + 0.01",
    "force": "sum(D * (w / (R * sqrt(R)))[:, :, None], axis=1)",
}
LOGISTIC = {
    "Z": "A @ x",
    "loss": "sum(log1p(exp(-y * Z)))",
    "gradient": "A.T @ (1 / (1 + exp(-Z)) - y)",
}

# The steps and the arrays of jobs that are one row program.
CASES = {
    "softmax": (softmax(1), {"X": with_faults(normal(67, 1001, dtype=np.float32))}),
    "softmax_of_short_rows": (softmax(1), {"X": with_faults(normal(4099, 10))}),
    "softmax_of_columns": (softmax(0), {"X": normal(150, 333)}),
    "rows_too_long_for_registers": (
        {**softmax(0), "total": "sum(E * X, axis=0)"},
        {"X": normal(5003, 33)},
    ),
    "standardised_images": (
        {"z": "(X - mean(X, axis=(2, 3), keepdims=true)) / std(X, axis=(2, 3), keepdims=true)"},
        {"X": normal(13, 7, 15, 21) + 2},
    ),
    "strided_unit_rows": (
        {"V": "X[::-1, 1:, ::2]", "unit": "V / norm(V, axis=2, keepdims=true)"},
        {"X": normal(70, 8, 90, dtype=np.complex64)},
    ),
    "nearest": (NEAREST, {"P": with_faults(normal(301, 3)), "Q": normal(173, 3).round()}),
    "nearest_in_many_dimensions": (NEAREST, {"P": normal(150, 70), "Q": normal(45, 70)}),
    "distances_at_any_scale": (
        {"least": "min(norm((P[:, None] - Q) * s[:, None, None], axis=2), axis=1) / s"},
        {
            "P": normal(99, 3, dtype=np.float32),
            "Q": normal(200, 3, dtype=np.float32),
            "s": np.logspace(-30, 30, 99, dtype=np.float32),
        },
    ),
    "forces": (FORCES, {"P": normal(203, 3), "w": normal(203)}),
    "kernel_product": (
        {"f": "exp(P @ Q.T / 4) @ Y"},
        {"P": normal(310, 4), "Q": normal(270, 4), "Y": normal(270, 2)},
    ),
    "centres": (
        {"label": "argmin(c - 2 * (X @ C.T), axis=1)"},
        {"X": normal(2100, 12), "C": normal(37, 12), "c": normal(37)},
    ),
    "logistic": (LOGISTIC, {"A": normal(1500, 61) / 8, "x": normal(61), "y": normal(1500)}),
    "normal_equations": (
        {"g": "conj(A).T @ (A @ x - b)"},
        {"A": normal(130, 700, dtype=complex), "x": normal(700) * 1j, "b": normal(130) * 1j},
    ),
    "summary": (
        {"total": "sum(x)", "least": "min(x)", "place": "argmax(x)", "size": "norm(x)"},
        {"x": (normal(50_001) * 3).round()},
    ),
    "summary_of_columns": (
        {"total": "sum(X, axis=0)", "place": "argmin(X, axis=0)", "top": "max(X)"},
        {"X": (normal(3001, 19) * 9).astype(np.int32)},
    ),
}
# The CPU joins no products, nothing that reduces the rows, and no band that is too large.
GPU_ONLY = {
    "rows_too_long_for_registers",
    "kernel_product",
    "centres",
    "logistic",
    "normal_equations",
    "summary",
    "summary_of_columns",
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("kind", ["emulator", "cpu"])
def test_one_task(request, kind, name):
    runner, (steps, arrays) = runner_for(request, kind), CASES[name]
    if kind != "cpu" or name not in GPU_ONLY:
        assert operations(runner.plan(job_of(runner, steps, arrays))) == ["rows"]
    assert_agrees(runner, steps, arrays)


def test_all_cases_in_one_cuda_job(request):
    steps, arrays = {}, {}
    for number, (own_steps, own_arrays) in enumerate(CASES.values()):
        names = re.compile(rf"\b({'|'.join([*own_steps, *own_arrays])})\b")
        for name, formula in own_steps.items():
            steps[f"{name}_{number}"] = names.sub(rf"\1_{number}", formula)
        arrays |= {f"{name}_{number}": array for name, array in own_arrays.items()}
    assert_agrees(runner_for(request, "cuda"), steps, arrays)


def test_infinities_and_ties_in_extremes(rows):
    x = np.tile(normal(70, 25).round(), 12)
    x[0], x[1], x[2, 299], x[3, [17, 250]] = np.inf, -np.inf, np.nan, np.nan
    x[4], x[4, 0], x[5], x[5, 0] = 0.0, -0.0, -0.0, 0.0
    names = ("min", "max", "argmin", "argmax")
    steps = {f"the_{name}": f"{name}(X, axis=1)" for name in names}
    assert operations(rows.plan(job_of(rows, steps, {"X": x}))) == ["rows"]
    assert_agrees(rows, steps, {"X": x})
    assert list(np.signbit(rows.results()["the_max"][4:6])) == [True, False]


def test_the_blocks_of_a_streamed_job_are_joined(rows):
    options = ["--memory", "600KiB"]
    rows.environment["LAPIPE_ALGORITHM"] = "rows.generated"
    arrays = {"X": normal(4096, 32)}
    assert operations(rows.plan(job_of(rows, softmax(1), arrays), *options)).count("rows") > 1
    assert_agrees(rows, softmax(1), arrays, *options)


def test_a_loop_updates_its_carries_in_place(rows):
    rows.environment["LAPIPE_ALGORITHM"] = "rows.generated"
    p, q = normal(5000), normal(5000)
    following = {"p": "p - sin(q) / 8", "q": "q + next.p / 8"}
    loop = {"count": 3, "start": {"p": "P", "q": "Q"}, "next": following}
    job = rows.formulas({"run": {"loop": loop}}, P=p, Q=q)
    job["output"]["save"] = ["run.p", "run.q"]
    tasks = operations(rows.plan(job))
    assert "rows" in tasks
    assert "copy" not in tasks[tasks.index("loop") :]
    rows.run(job, "--no-sync")
    for _ in range(3):
        p = p - np.sin(q) / 8
        q = q + p / 8
    np.testing.assert_allclose(rows.results()["run/p"], p, 0, 1e-14)
    np.testing.assert_allclose(rows.results()["run/q"], q, 0, 1e-14)


def test_a_sweep_scales_the_products(rows):
    a, x = normal(700, 40), normal(40)
    job = rows.formulas({"g": "A.T @ tanh(s * (A @ x)) + s * x"}, A=a, x=x)
    job |= {"params": {"s": 1.0}, "sweep": {"s": [0.0, 1.0, 0.25]}}
    rows.run(job, "--no-sync")
    expected = [a.T @ np.tanh(s * (a @ x)) + s * x for s in (0, 1, 0.25)]
    np.testing.assert_allclose(rows.results()["g"], expected, 0, 1e-11)


@pytest.mark.parametrize("seed", range(100, 106))
def test_a_random_job_with_all_that_can_be_joined(request, seed):
    test_random_jobs.test_random_job(runner_for(request, "cpu"), seed)


def declared(**shapes):
    return {
        name: {"file": "none", "dataset": name, "shape": shape, "dtype": "float64"}
        for name, shape in shapes.items()
    }


def plan_for_h100(lapipe, steps, *options, **shapes):
    saved = [name for name in steps if name.islower()]
    job = {"inputs": declared(**shapes), "steps": steps, "output": {"file": "o.h5", "save": saved}}
    command = ("plan", lapipe.job(job), "--machine", "h100x8", "--format", "json")
    return json.loads(lapipe(*command, *options).stdout)


@pytest.mark.parametrize("devices", ["0", "0,1,2,3"])
def test_no_matrix_of_distances_is_stored(lapipe, devices):
    plan = plan_for_h100(lapipe, FORCES, "--devices", devices, P=[10**6, 3], w=[10**6])
    assert max(plan["peak_bytes"]) < 2**27


def test_a_softmax_overwrites_its_input(lapipe):
    plan = plan_for_h100(lapipe, softmax(1), "--devices", "0", X=[10**5, 1000])
    assert plan["peak_bytes"] == [8 * 10**8]


def test_a_long_variance_reads_its_input_once(lapipe):
    plan = plan_for_h100(lapipe, {"v": "var(x)", "m": "mean(x)"}, "--devices", "0", x=[10**8])
    assert sum(task["bytes"] for task in plan["tasks"] if task["kind"] == "compute") < 1.1 * 8e8


def test_products_that_all_keep_their_scaling_are_planned(lapipe):
    """The blocks of this job have such siblings. Its SVD is too large, and is refused."""
    shapes = {"A": [780, 390], "B": [780, 390]}
    inputs = {
        name: {"file": "absent.h5", "dataset": name, "shape": shape, "dtype": "float64"}
        for name, shape in shapes.items()
    }
    job = lapipe.job({"inputs": inputs, "output": {"file": "out.h5", "save": {"x": "lstsq(A, B)"}}})
    done = lapipe("plan", job, "--machine", "h100x1", "--memory", "8MiB", status=3)
    assert "not enough memory" in done.stderr


def test_a_large_factorisation_stays_in_place_and_in_its_own_order(lapipe):
    steps = {
        "L": "cholesky(exp(P @ P.T) + eye(P.shape[0]))",
        "x": "cho_solve(L, P[:, 0])",
        "d": "sum(log(diag(L)))",
    }
    job = lapipe.formulas(steps, P=normal(20000, 16))
    job["output"]["save"] = ["x", "d"]
    plan = json.loads(
        lapipe("plan", lapipe.job(job), "--machine", "h100x1", "--format", "json").stdout
    )
    matrix = 8 * 20000**2
    assert all(task["bytes"] < matrix / 2 for task in plan["tasks"] if task["op"] == "rows")
    assert plan["devices"][0]["peak_bytes"] < 1.5 * matrix
