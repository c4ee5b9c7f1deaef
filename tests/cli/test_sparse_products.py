"""The routines for sparse products and reductions, on rows of every kind. The entries are small
integers, so every order of summing gives SciPy's result exactly."""

import re

import h5py
import numpy as np
import pytest
import scipy.sparse
from numerics import INEXACT, random_array, widen
from numpy.testing import assert_array_equal
from test_fake_gpus import LAYER, counts, fake  # noqa: F401
from test_sparse_inputs import add_anndata

COLUMNS = 3000
needs_layer = pytest.mark.skipif(not LAYER.exists(), reason="built without CUDA")


def row_lengths(kind, rng):
    if kind == "short":
        return rng.integers(0, 8, 701)
    if kind == "medium":
        return rng.integers(10, 50, 301)
    if kind == "long":
        return rng.integers(200, 900, 19)
    lengths = np.where(rng.random(700) < 0.1, 40, 0)
    if kind == "skewed":
        lengths[[0, 17, 18, 399]] = COLUMNS, 128, 1100, 2500
        lengths[400:] = 0
    return lengths


def integers(rng, shape, dtype):
    return np.round(3 * random_array(rng, shape, dtype)).astype(dtype)


def matrix(kind, dtype, rng, draw=integers):
    lengths = row_lengths(kind, rng)
    indices = np.concatenate([np.sort(rng.permutation(COLUMNS)[:n]) for n in lengths])
    arrays = draw(rng, len(indices), dtype), indices, np.append(0, lengths.cumsum())
    return scipy.sparse.csr_matrix(arrays, (len(lengths), COLUMNS))


def job_of(runner, steps, matrices, **arrays):
    job = {"inputs": {}} | runner.formulas(steps, **arrays)
    with h5py.File(runner.folder / "in.h5", "a") as file:
        for name, each in matrices.items():
            add_anndata(file, name, each)
            job["inputs"][name] = f"in.h5:/{name}"
    return job


def compute(runner, job, *options):
    runner.run(job, "--no-sync", "--force", *options)
    return runner.results()


def algorithms(runner, job):
    tasks = runner.plan(job)["tasks"]
    return [task["algorithm"] for task in tasks if task["op"] in ("spmm", "spreduce")]


def assert_products(runner, cases):
    """A case is the kind of rows, the types of the matrix and of X, and the columns of X."""
    rng = np.random.default_rng(1)
    matrices, arrays = {}, {}
    for i, (kind, of_matrix, of_x, columns) in enumerate(cases):
        matrices[f"A{i}"] = matrix(kind, of_matrix, rng)
        arrays[f"X{i}"] = integers(rng, (COLUMNS, columns), of_x)
    steps = {f"Y{i}": f"A{i} @ X{i}" for i in range(len(cases))}
    job = job_of(runner, steps, matrices, **arrays)
    assert len(algorithms(runner, job)) == len(cases)
    found = compute(runner, job)
    for i, case in enumerate(cases):
        expected = matrices[f"A{i}"] @ arrays[f"X{i}"]
        assert_array_equal(found[f"Y{i}"], expected, str(case), strict=True)


def test_products(device):
    types = [*((each, each) for each in INEXACT), ("f4", "c8"), ("i8", "f8"), ("f4", "f8")]
    shapes = [
        (kind, columns)
        for kind in ("short", "medium", "long", "hollow", "skewed")
        for columns in (1, 3, 16, 111)
    ]
    cases = [(kind, *types[i % len(types)], columns) for i, (kind, columns) in enumerate(shapes)]
    assert_products(device, cases)


def test_the_kernels_on_the_emulator(emulator):
    emulator.environment["LAPIPE_EMULATE_MULTIPROCESSORS"] = "132"
    assert_products(emulator, [("skewed", "f8", "f8", 1), ("long", "c8", "c8", 99)])


def test_a_narrow_result_is_stored_by_columns(device):
    rng = np.random.default_rng(9)
    cases = {
        "a": ("f4", "f4", 9),
        "b": ("f8", "c16", 3),
        "c": ("c8", "c8", 2),
        "d": ("f8", "f8", 14),
    }
    matrices = {f"A{name}": matrix("short", case[0], rng) for name, case in cases.items()}
    arrays = {f"X{name}": integers(rng, (COLUMNS, c), x) for name, (_, x, c) in cases.items()}
    steps = {name: f"X{name}.T @ A{name}.T" for name in cases}
    job = job_of(device, steps, matrices, **arrays)
    assert "copy" not in [task["op"] for task in device.plan(job)["tasks"]]
    found = compute(device, job)
    for name in cases:
        assert_array_equal(found[name], (matrices[f"A{name}"] @ arrays[f"X{name}"]).T, name)


def test_reductions(device):
    rng = np.random.default_rng(2)
    matrices = {
        "A": matrix("skewed", "f4", rng),
        "B": matrix("hollow", "i8", rng),
        "C": matrix("skewed", "c16", rng),
        "D": matrix("long", "f8", rng),
    }
    matrices["A"].data[:COLUMNS] = -1 - abs(matrices["A"].data[:COLUMNS])  # a row without a zero
    matrices["A"].data[-1200] = np.nan
    cases = [(f, name) for name in "ABD" for f in ("sum", "min", "max")] + [("sum", "C")]
    job = job_of(device, {f"{f}{name}": f"{f}({name}, axis=1)" for f, name in cases}, matrices)
    assert len(algorithms(device, job)) == len(cases)
    found = compute(device, job)
    for f, name in cases:
        expected = getattr(np, f)(matrices[name].toarray(), axis=1)
        assert_array_equal(found[f + name], expected, f + name, strict=True)


def test_what_is_not_stored_adds_nothing(device):
    rng = np.random.default_rng(3)
    matrices = {kind: matrix(kind, "f8", rng) for kind in ("short", "skewed")}
    x = integers(rng, COLUMNS, "f8")
    x[[0, 1500]] = np.nan, np.inf
    steps = {f"of_{kind}": f"{kind} @ x" for kind in matrices}
    found = compute(device, job_of(device, steps, matrices, x=x))
    for kind, each in matrices.items():
        assert_array_equal(found[f"of_{kind}"], each @ x)


@pytest.mark.parametrize("columns", [1, 5])
def test_products_in_a_loop(device, columns):
    rng = np.random.default_rng(4)
    matrices = {"S": matrix("short", "f8", rng), "H": matrix("hollow", "f8", rng)[:, :701]}
    x = integers(rng, (COLUMNS, columns), "f8")
    following = {"v": "(S.T @ (H.T @ (H @ (S @ v))) + v) % 7"}
    steps = {"run": {"loop": {"count": 3, "start": {"v": "x"}, "next": following}}}
    job = job_of(device, steps, matrices, x=x)
    job["output"]["save"] = ["run.v"]
    assert "bundled" in algorithms(device, job)
    s, h = matrices.values()
    for _ in range(3):
        x = (s.T @ (h.T @ (h @ (s @ x))) + x) % 7
    assert_array_equal(compute(device, job)["run/v"], x)


def test_cusparse_in_a_loop_whose_buffers_held_nan(gpu):
    gpu.environment["LAPIPE_ALGORITHM"] = "spmm.library"
    rng = np.random.default_rng(5)
    types = [*((each, each) for each in INEXACT), ("f4", "c8"), ("f8", "c16")]
    matrices = {f"A{i}": matrix("skewed", pair[0], rng) for i, pair in enumerate(types)}
    arrays = {f"x{i}": integers(rng, COLUMNS + 1, pair[1]) for i, pair in enumerate(types)}
    start = {f"y{i}": f"x{i}[:700]" for i in range(len(types))}
    following = {f"y{i}": f"A{i} @ where(k == 0, nan, x{i})[1:]" for i in range(len(types))}
    steps = {"run": {"loop": {"count": 3, "index": "k", "start": start, "next": following}}}
    job = job_of(gpu, steps, matrices, **arrays)
    job["output"]["save"] = [f"run.{name}" for name in start]
    assert algorithms(gpu, job) == ["library"] * len(types)
    found = compute(gpu, job)
    for i in range(len(types)):
        assert_array_equal(found[f"run/y{i}"], matrices[f"A{i}"] @ arrays[f"x{i}"][1:])


def test_the_same_bits_twice_and_on_any_number_of_threads(device):
    rng = np.random.default_rng(6)
    a = matrix("skewed", "f4", rng, random_array)
    steps = {"y": "A @ X[:, 0]", "Y": "A @ X", "s": "sum(A, axis=1)"}
    job = job_of(device, steps, {"A": a}, X=random_array(rng, (COLUMNS, 40), "f4"))
    device.environment["OMP_NUM_THREADS"] = "1"
    first = compute(device, job)
    device.environment["OMP_NUM_THREADS"] = "2"
    second = compute(device, job)
    for name in steps:
        assert first[name].tobytes() == second[name].tobytes()


@needs_layer
def test_a_dot_product_within_the_product(fake):  # noqa: F811
    fake.environment["FAKE_GPUS_COUNT"] = "1"
    n, dtype = 600_001, np.float32
    rng = np.random.default_rng(7)
    bands = integers(rng, (7, n), dtype)
    a = scipy.sparse.dia_matrix((bands, [-900, -30, -1, 0, 1, 30, 900]), (n, n)).tocsr()
    x, w = integers(rng, (2, n), dtype)
    steps = {"y": "A @ x", "d": "dot(w[::-1], y)"}
    job = job_of(fake, steps, {"A": a}, x=x, w=w)
    dump = fake("plan", fake.job(job), "--backend", fake.backend, "--dump", "tasks").stderr
    assert re.search(r": spmm for .*\n(    reads .*\n){5}(    writes .*\n){2}", dump)
    if fake.computes:
        found = compute(fake, job)
        assert_array_equal(found["y"], a @ x)
        assert found["d"] == dtype(w[::-1] @ widen(a @ x))


@needs_layer
def test_each_gpu_has_its_own_cusparse_handle(fake):  # noqa: F811
    fake.environment["LAPIPE_ALGORITHM"] = "spmm.library"
    rng = np.random.default_rng(8)
    a, x = matrix("skewed", "f8", rng), integers(rng, (2, COLUMNS), "f8")
    steps = {f"y{i}": {"expr": f"A @ x[{i}]", "device": i} for i in range(2)}
    job = job_of(fake, steps, {"A": a}, x=x)
    assert algorithms(fake, job) == ["library"] * 2
    assert counts(fake.run(job, "--no-sync"))[0] == 2
    if fake.computes:
        assert_array_equal(list(fake.results().values()), x @ a.T)
