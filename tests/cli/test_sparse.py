"""Formulas of sparse inputs against NumPy on the dense arrays, and what their plans keep sparse."""

import functools
import itertools
import os
import resource

import h5py
import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
from numerics import INEXACT, random_array
from numpy.testing import assert_allclose, assert_array_equal
from ranks import Ranks, needs_mpi
from test_sparse_inputs import add_anndata

M, N = 150, 110
TIGHT = ["--memory", "64KiB"]
MACHINES = {
    "whole": [],
    "tight": TIGHT,
    "three": [*TIGHT, "--devices", "0,0,0"],
    "eight": [*TIGHT, "--devices", "0,0,0,0,0,0,0,0"],
}
NUMPY = {**vars(np), "norm": np.linalg.norm, "true": True, "inv": np.linalg.inv}


def random_sparse(rng, shape, dtype=np.float64, density=0.08):
    """With some empty rows and columns, at the ends too, and some that are nearly full."""
    is_entry = rng.random(shape) < density
    is_entry[5] = is_entry[:, 7] = True
    is_entry[[0, 40, 41, -1]] = is_entry[:, [0, 30, -1]] = False
    return scipy.sparse.csr_array(np.where(is_entry, random_array(rng, shape, dtype), 0))


def operands(dtype=np.float64, seed=1):
    rng = np.random.default_rng(seed)
    shapes = {"x": (N,), "y": (M,), "X": (N, 5), "Y": (M, 3), "batch": (2, N, 3), "D": (M, N)}
    arrays = {name: random_array(rng, shape, dtype) for name, shape in shapes.items()}
    arrays |= {"keep": rng.random(M) < 0.6, "some": np.sort(rng.permutation(N)[:40])}
    arrays |= {"A": random_sparse(rng, (M, N), dtype), "S": random_sparse(rng, (N, N), dtype)}
    return arrays | {"B": random_sparse(rng, (M, N), dtype).tocsc()}


def job_of(runner, steps, arrays, saved=None):
    sparse = {name: a for name, a in arrays.items() if scipy.sparse.issparse(a)}
    for name, matrix in sparse.items():
        with h5py.File(runner.folder / f"{name}.h5", "w") as file:
            add_anndata(file, "X", matrix)
    job = runner.formulas(steps, **{name: arrays[name] for name in arrays.keys() - sparse.keys()})
    job["output"]["save"] = saved or list(steps)
    return job | {"inputs": job.get("inputs", {}) | {name: f"{name}.h5:/X" for name in sparse}}


def numbered(formulas):
    return {f"s{i}": text for i, text in enumerate(formulas)}


def dense_steps(runner, job, *options):
    notes = runner.plan(job, *options)["rewrites"]
    return {note["step"] for note in notes if note["rule"] == "dense-blocks"}


def compare(runner, formulas, arrays, *options, stay_sparse=True):
    steps = numbered(formulas)
    job = job_of(runner, steps, arrays)
    if stay_sparse:
        assert not [steps[name] for name in dense_steps(runner, job, *options)]
    runner.run(job, "--no-sync", *options)
    dense = {name: a.toarray() if scipy.sparse.issparse(a) else a for name, a in arrays.items()}
    results = runner.results()
    for name, text in steps.items():
        with np.errstate(all="ignore"):
            expected = np.asarray(eval(text, NUMPY, dense))
        found = results[name]
        assert found.shape == expected.shape, text
        if expected.dtype.kind not in "fc":
            assert_array_equal(found, expected, text)
            continue
        finite = np.isfinite(expected)
        assert_array_equal(np.isfinite(found), finite, text)
        scale = np.abs(expected[finite]).max(initial=0)
        epsilon = max(np.finfo(a).eps for a in (found.dtype, expected.dtype))
        assert_allclose(found[finite], expected[finite], 0, 300 * epsilon * scale, err_msg=text)


def share_of(runner, formulas, index, shares):
    """All on the CPU. A GPU compiles several kernels for each, and so takes only some."""
    return formulas[index::shares] if runner.backend == "cuda" else formulas


PRODUCTS = [
    *["A @ x", "A @ X", "y @ A", "Y.T @ B", "A.T @ y", "conj(A).T @ Y", "B @ x", "A @ batch"],
    *["(2 * A - B) @ X", "(S + S.T) @ x", "(diag(x) - S) @ X", "(S - 0.5 * eye(110)) @ x"],
    *["(y[:, None] * A * x) @ X", "y @ (diag(y) @ A @ diag(x))", "(abs(A) ** 2) @ x"],
    *["A.T @ A @ x", "S @ S @ X", "(A.T @ B + 0.1 * eye(110)) @ x", "tril(-S) @ x"],
    *["(S - 2 * S.T @ S).T @ x", "Y @ Y.T @ A @ x"],
    *["A[20:90] @ x", "A[::-3, 10:60:2] @ x[:25]", "y[:9] @ B[3:12, ::-1]", "A[40:42] @ x"],
    *["(A / sqrt(outer(abs(y), abs(x)))) @ x", "y @ (real(y)[:, None] * real(x) * A)"],
    *["A[keep] @ x", "(A * x)[keep][:, some] @ X[:40]", "S[some][:, some].T @ x[:40]"],
    *["(A - mean(A, axis=0)) @ X", "Y.T @ (A - mean(A, axis=0))", "(A + 1) @ x", "(1 - B).T @ y"],
]
REDUCTIONS = [
    *["sum(A)", "sum(A, axis=0)", "sum(B, axis=1)", "mean(A, axis=1)", "mean(B)", "var(A, axis=0)"],
    *["std(A, axis=1)", "std(B)", "norm(A)", "norm(A - B, axis=0)", "norm(A, 1)", "norm(B, inf)"],
    *["max(real(A), axis=1)", "min(abs(A) + 1, axis=0)", "max(-abs(B))", "sum(A != 0, axis=1)"],
    *["any(real(A) > 1, axis=0)", "all(isfinite(A))", "sum(exp(A), axis=1)", "sum(A * x, axis=1)"],
    *["sum(A - x, axis=1)", "norm(A - x)", "sum(A * B)", "sum(A[keep][:, some], axis=0)"],
    *["diag(S)", "diagonal(A, 3)", "trace(B * x)", "diagonal(S.T - 1, -2)[::2] * 2"],
    "diag(S[some][:, some])",
]


@pytest.mark.parametrize(("dtype", "machine"), list(zip(INEXACT, MACHINES, strict=True)))
def test_products_and_reductions(device, dtype, machine):
    formulas = share_of(device, PRODUCTS + REDUCTIONS, INEXACT.index(dtype), 4)
    compare(device, formulas, operands(dtype), *MACHINES[machine])


def test_a_scaling_that_is_not_finite_reaches_the_zeros(device):
    """The sums of the empty rows and columns are zero."""
    by_rows, by_columns = "(A / sum(A, axis=1)[:, None])", "(A / sum(abs(A), axis=0))"
    guarded = f"where(any(A != 0, axis=1)[:, None], {by_rows}, 0)"
    scaled = f"(({guarded} - mean({guarded}, axis=0)) / std({guarded}, axis=0))"
    matrices = [by_rows, by_columns, guarded, f"nan_to_num({by_columns})", scaled, "(A * w)"]
    matrices += ["(A / sqrt(outer(y, x)))", "(A * outer(sum(B != 0, axis=1), w) ** -2.0)"]
    matrices += [f"where(std({guarded}, axis=0) > 0, {scaled}, 0)", f"({by_rows} * x)"]
    uses = ["{} @ x", "y @ {}", "sum(abs({}), axis=0)", "max({})", "all(isfinite({}), axis=0)"]
    arrays = operands()
    # Row 5 stores the column, so it alone has no NaN.
    arrays["w"] = np.where(np.arange(N) == 3, np.inf, 1)
    formulas = [use.format(matrix) for matrix in matrices for use in uses]
    formulas += ["isnan((A * w) @ x)", f"sum(isnan({by_rows}))", f"nansum({by_columns}, axis=1)"]
    compare(device, share_of(device, formulas, 0, 8), arrays)


@pytest.mark.parametrize(("dtype", "machine"), [(np.float64, "whole"), (np.float32, "three")])
def test_an_infinite_offset_keeps_its_sign(lapipe, dtype, machine):
    """Row 5 and column 7 are nearly full, and x[3] is the only zero of x."""
    arrays = operands(dtype)
    arrays["x"][3] = 0
    arrays |= {"w": arrays["X"][:, 0].copy(), "h": arrays["y"].copy(), "m": np.arange(N) != 9}
    arrays["w"][[7, 9, 12]] = np.inf, np.inf, -np.inf
    arrays["h"][[2, 5, 8, 9]] = np.inf, np.inf, -np.inf, np.nan
    matrices = ["where(m, A, inf)", "(A + w)", "(A - h[:, None])", "(A + w[9])"]
    matrices += ["(A - mean(A, axis=0) + w)", "(A + log(sum(abs(A), axis=0)))"]
    uses = ["sum({}, axis=1)", "mean({}, axis=0)", "{} @ X", "{} @ -abs(X)", "{} @ abs(x)"]
    uses += ["Y.T @ {}"]
    formulas = [f"tanh({use.format(matrix)} / 99)" for matrix in matrices for use in uses]
    compare(lapipe, formulas, arrays, *MACHINES[machine])


def test_centred_data_takes_one_sparse_product(lapipe):
    def count_products(matrix):
        job = lapipe.job(job_of(lapipe, {"Z": f"{matrix} @ X"}, operands()))
        return lapipe("plan", job, "--backend", "cpu", "--dump", "sparse").stderr.count("spmm")

    centred = "(A - mean(A, axis=0))"
    scaled = "(A * y[:, None])"
    assert count_products(centred) == count_products("A") < count_products("(A - x)")
    assert count_products(f"({centred} / std(A, axis=0))") == count_products("A")
    assert count_products("(2 * (A - mean(A)) * x)") == count_products("(A * x)")
    assert count_products(f"({scaled} - mean({scaled}, axis=0))") < count_products(
        f"({scaled} - x)"
    )


def test_only_as_written_does_nan_in_a_dense_factor_meet_the_zeros(lapipe):
    arrays = operands()
    arrays["X"][3, 0], arrays["X"][9, 1] = np.inf, np.nan
    compare(lapipe, ["A @ X", "isnan(A @ X)"], arrays, "--no-rewrite")
    lapipe.run(job_of(lapipe, {"Z": "A @ X"}, arrays))
    assert_allclose(lapipe.results()["Z"], arrays["A"] @ arrays["X"], atol=1e-13)


def test_range_types_and_cancellation(lapipe):
    arrays = operands()
    a = arrays["A"]
    offset = a.toarray()
    offset[:, 3] = 1e9 + arrays["y"]
    arrays |= {"H": a * 1e307, "T": a * 1e-300, "I": (a * 1e3).astype(np.int32), "P": a != 0}
    arrays |= {"O": scipy.sparse.csr_array(offset), "Z": scipy.sparse.csr_array((M, N))}
    arrays["centre"] = np.where(np.arange(N) == 3, 1e9, 0.01)
    formulas = ["(O - centre) @ x", "y @ (O - centre)", "I @ x", "sum(I, axis=0)", "min(I, axis=1)"]
    formulas += ["sum(P)", "P @ x", "Z @ x", "max(Z - 1, axis=0)", "diag(Z)", "norm(Z)"]
    compare(lapipe, formulas, arrays)
    steps = {"high": "mean(abs(H), axis=1) / 1e307", "low": "norm(T, axis=0) / 1e-300"}
    lapipe.run(job_of(lapipe, steps, arrays))
    assert_allclose(lapipe.results()["high"], abs(a.toarray()).mean(axis=1))
    assert_allclose(lapipe.results()["low"], np.linalg.norm(a.toarray(), axis=0))


def test_the_rest_is_made_dense_in_blocks(lapipe):
    formulas = ["A + 1", "A.T @ A", "(A * D) @ x", "argmax(A, axis=1)", "A[some[::-1]] @ x", "A[5]"]
    arrays = operands()
    compare(lapipe, formulas, arrays, *MACHINES["three"], stay_sparse=False)
    job = job_of(lapipe, numbered([*formulas, "A @ x"]), arrays)
    assert dense_steps(lapipe, job) == set(numbered(formulas))


def test_what_a_background_cannot_show_is_made_dense(lapipe):
    arrays = operands()
    arrays |= {"e": 1.0 * (np.arange(N) == 9), "powers": np.arange(N) % 3 - 3.0}
    formulas = ["log(exp(-99 * abs(A)) @ e)", "sum(tanh((A * x) ** powers), axis=1)"]
    formulas += ["sum(tanh((A * x) ** powers), axis=0)", "log(where(A != 0, 1e-30, 1) @ e)"]
    formulas += ["sum(tanh(1 / (A * x - e)), axis=0)", "sum(tanh(x // (A * x)), axis=0)"]
    compare(lapipe, formulas, arrays, stay_sparse=False)
    formulas = ["sum(abs(A * x) ** (powers + 5), axis=0)", "sum(A / (A * x + powers), axis=0)"]
    compare(lapipe, formulas, arrays)


def test_indices_from_a_long_formula_are_left_to_the_run(lapipe):
    arrays = operands()
    steps = {f"i{k + 1}": f"(i{k} + i{k}) // 2" for k in range(60)}
    steps |= {"i0": "some", "z": "A[i60] @ x"}
    lapipe.run(job_of(lapipe, steps, arrays, ["z"]))
    assert_allclose(lapipe.results()["z"], arrays["A"][arrays["some"]] @ arrays["x"], atol=1e-13)


def random_matrix(rng, depth):
    """A formula of shape (N, N) that is often sparse, and may be NaN in some lines."""
    if depth == 0:
        return rng.choice(["S", "S.T", "A[20:130]", "B[:110].T", "A[-1:39:-1]", "diag(x)"])
    inner, other = random_matrix(rng, depth - 1), random_matrix(rng, rng.integers(depth))
    line = rng.choice(["x", "z", "2", "x[4]"]) + rng.choice(["", " * z[:, None]", ""])
    line = rng.choice([line, "z[:, None]", "x[:, None]"])
    forms = ["({a} + {b})", "({a} * {b})", "({a} * ({v}))", "({a} / ({v}))", "({a} - {v})", "{a}.T"]
    forms += ["tanh({a})", "maximum({a}, {b})", "where({v} > 0, {a}, 0)", "where({a} > 0, {b}, 0)"]
    forms += ["(1.0 * ({a} != 0))", "where(isnan({a}), 0, {a})", "triu({a})", "cos({a})"]
    forms += ["({a} / outer(z, x))", "({a} * outer(-abs(x), -z ** 2) ** 0.5)"]
    return rng.choice(forms).format(a=inner, b=other, v=line)


@pytest.mark.parametrize("seed", range(int(os.environ.get("LAPIPE_RANDOM_JOBS", "2"))))
def test_random_formulas(lapipe, seed):
    rng = np.random.default_rng(seed)
    arrays = operands(seed=seed)
    arrays["z"] = np.where(rng.random(N) < 0.03, 0, arrays["y"][:N])
    uses = ["{} @ x", "X.T @ {}", "sum({}, axis=0)", "mean({}, axis=1)", "max({}, axis=1)"]
    uses += ["min({})", "norm({}, axis=0)", "var({}, axis=1)", "diag({})", "sum({} > 0, axis=1)"]
    formulas = [rng.choice(uses).format(random_matrix(rng, rng.integers(5))) for _ in range(25)]
    machine = [*TIGHT, "--devices", ",".join("0" * rng.integers(1, 9))] if seed % 2 else []
    compare(lapipe, formulas, arrays, *machine, stay_sparse=False)


def laplacian(side):
    line = scipy.sparse.diags([-1.0, 2, -1], [-1, 0, 1], (side, side))
    return scipy.sparse.csr_array(scipy.sparse.kronsum(line, 1.3 * line))


CG = {
    "loop": {
        "start": {"u": "0 * b", "r": "b", "p": "b"},
        "steps": {"q": "K @ p + shift * p", "rr": "r @ r", "a": "rr / (p @ q)"},
        "next": {"u": "u + a * p", "r": "r - a * q", "p": "next.r + next.r @ next.r / rr * p"},
        "until": "norm(r) <= 1e-11 * norm(b)",
        "count": 500,
    }
}


def cg_job(runner, side):
    arrays = {"K": laplacian(side), "b": np.cos(np.arange(side * side))}
    job = job_of(runner, {"cg": CG}, arrays, ["cg.u"]) | {"params": {"shift": 2.0}}
    job["inputs"]["K"] = {"file": "K.h5", "dataset": "X", "is": "spd"}
    return job, arrays


@pytest.mark.parametrize("machine", ["whole", "three"])
def test_a_loop_in_a_sweep(device, machine):
    job, arrays = cg_job(device, 30)
    job["sweep"] = {"shift": [2.0, 5.0]}
    device.run(job, *MACHINES[machine])
    for shift, u in zip([2, 5], device.results()["cg/u"], strict=True):
        assert_allclose(arrays["K"] @ u + shift * u, arrays["b"], atol=1e-9)


def test_a_declared_structure_is_checked_on_the_entries(lapipe):
    job = job_of(lapipe, {"z": "S @ x"}, operands())
    for structure in ("symmetric", "lower"):
        job["inputs"]["S"] = {"file": "S.h5", "dataset": "X", "is": structure}
        assert f"is declared {structure}" in lapipe.run(job, status=1).stderr


def test_eigh_looks_at_both_triangles_and_at_the_zeros(lapipe):
    arrays = operands()
    arrays["z"] = np.arange(N) - 3.0
    faults = {"S": "symmetric", "(S + S.T) / z[:, None] / z": "NaN"}
    for matrix, fault in faults.items():
        job = job_of(lapipe, {"w": f"eigvalsh({matrix})[0]"}, arrays)
        assert fault in lapipe.run(job, "--force", status=4).stderr


def test_shapes_that_would_fit_in_the_other_order(lapipe):
    assert "order" in lapipe.check(job_of(lapipe, {"z": "A @ y"}, operands()), status=1).stderr


def test_memory_follows_the_entries_and_the_rest_is_refused(lapipe):
    job, arrays = cg_job(lapipe, 300)
    plan = lapipe.plan(job)
    assert max(plan["peak_bytes"]) < 60 * arrays["K"].nnz
    assert [body["captured"] for body in plan["bodies"]] == [True]
    job["steps"], job["output"]["save"] = {"w": "eigvalsh(K)"}, ["w"]
    refusal = lapipe.run(job, "--memory", "1GiB", status=3).stderr
    assert "Step 'w' makes dense blocks" in refusal
    assert "subset_by_index=" in refusal
    job["steps"] = {"w": "K + 1"}
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (2**24, 2**24))
    refusal = lapipe.run(job, "--memory", "1GiB", status=3, preexec_fn=limit).stderr
    assert "in all, to save it. To keep it sparse" in refusal


def test_bands_are_equal_in_entries(lapipe):
    rng = np.random.default_rng(2)
    skewed = scipy.sparse.csr_array(rng.random((600, 400)) < np.linspace(1, 0, 600)[:, None] ** 4)
    job = job_of(lapipe, {"y": "A @ x"}, {"A": skewed * 1.0, "x": np.ones(400)})
    read = np.zeros(4)
    for task in lapipe.plan(job, "--memory", "256KiB", "--devices", "0,0,0,0")["tasks"]:
        read[task["device"]] += task["bytes"] if task["op"] == "read_entries" else 0
    assert_allclose(read, 2 * skewed.nnz, rtol=0.1)


@pytest.mark.parametrize(
    ("dtype", "options"), [(np.float64, []), (np.complex64, ["--devices=0,0"])]
)
def test_part_of_a_spectrum(lapipe, dtype, options):
    rng = np.random.default_rng(3)
    k, counts = laplacian(20).astype(dtype), random_sparse(rng, (900, 300), dtype, 0.05)
    arrays = {"K": k, "C": counts, "d": 1 + rng.random(400).astype(k.real.dtype)}
    steps = {"w, V": "eigh(d[:, None] * K * d - 0.5 * eye(400), subset_by_index=(0, 3))"}
    steps |= {"top": "eigvalsh(tril(K))[-3:]", "U, s, Vh": "svd(C - mean(C, axis=0), k=4)"}
    job = job_of(lapipe, steps, arrays, ["w", "V", "top", "U", "s", "Vh"])
    for forced in ("eigsh.filtered", "svds.filtered")[: 2 - len(options)]:
        lapipe.run(job, *options, env={"LAPIPE_ALGORITHM": forced})
    found, limit = lapipe.results(), 200 * np.finfo(dtype).eps
    scaled = arrays["d"][:, None] * k.toarray() * arrays["d"] - 0.5 * np.eye(400)
    assert_allclose(found["w"], np.linalg.eigvalsh(scaled)[:4], atol=30 * limit)
    assert_allclose(scaled @ found["V"], found["V"] * found["w"], atol=30 * limit)
    assert_allclose(found["top"], np.linalg.eigvalsh(k.toarray())[-3:], atol=9 * limit)
    centred = counts.toarray() - counts.toarray().mean(axis=0)
    assert_allclose(found["s"], np.linalg.svd(centred, compute_uv=False)[:4], limit)
    assert_allclose(centred @ found["Vh"].conj().T, found["U"] * found["s"], atol=30 * limit)


def test_the_components_of_a_large_matrix_make_nothing_dense(device):
    rng = np.random.default_rng(4)
    places = rng.integers(6000, size=40000), rng.integers(800, size=40000)
    counts = scipy.sparse.csr_array((rng.random(40000) * (1 + 9 * (places[1] < 3)), places))
    job = job_of(device, {"s": "svdvals(C - mean(C, axis=0), k=3)"}, {"C": counts})
    assert not dense_steps(device, job)
    assert "dense blocks" not in device("plan", device.job(job), "--machine", "h100x1").stdout
    device.run(job)
    mean = counts.mean(axis=0)
    squares = np.linalg.eigvalsh((counts.T @ counts).toarray() - 6000 * np.outer(mean, mean))
    assert_allclose(device.results()["s"] ** 2, squares[:-4:-1], 1e-12)


def test_a_lumped_mass_keeps_a_pencil_sparse(lapipe):
    k, masses = laplacian(46), 1 + np.arange(46 * 46) % 3.0
    arrays = {"K": k, "M": scipy.sparse.diags(masses, format="csr"), "m": masses}
    steps = {"w, V": "eigh(K, M, subset_by_index=(0, 1))", "top": "eigvalsh(K, diag(m))[-1]"}
    job = job_of(lapipe, steps, arrays, ["w", "V", "top"])
    assert not dense_steps(lapipe, job)
    lapipe.run(job)
    found = lapipe.results()
    lowest = scipy.sparse.linalg.eigsh(k.tocsc(), 2, arrays["M"], sigma=0)[0]
    assert_allclose(found["w"], lowest, 1e-11)
    assert_allclose(k @ found["V"], masses[:, None] * found["V"] * found["w"], atol=1e-12)
    assert_allclose(found["V"].T @ (masses[:, None] * found["V"]), np.eye(2), atol=1e-12)
    arrays["M"].data[7] = -1
    refusal = lapipe.run(job_of(lapipe, steps, arrays, ["w"]), status=4).stderr
    assert "not positive definite" in refusal


def test_a_band_of_a_mesh_gets_only_its_part_of_the_vector(lapipe):
    job, arrays = cg_job(lapipe, 70)
    job["inputs"]["K"] = "K.h5:/X"
    lapipe.run(job, "--memory", "48KiB", "--devices", "0,0")
    u = lapipe.results()["cg/u"]
    assert_allclose(arrays["K"] @ u + 2 * u, arrays["b"], atol=1e-9)


def test_a_sweep_over_files_and_slices_with_ordered_steps(lapipe):
    arrays = operands()
    steps = {"L": "tanh(A * scale)[first : first + 60]", "z": {"expr": "L @ x", "after": ["L"]}}
    job = job_of(lapipe, steps, arrays, ["z"])
    job["inputs"]["A"] = "${name}.h5:/X"
    job["sweep"] = {"name": ["A", "B"], "first": [0, 1, 70], "scale": [1.0, 3.0]}
    lapipe.run(job)
    points = itertools.product(*job["sweep"].values())
    expected = [np.tanh(arrays[a].toarray() * s)[i : i + 60] @ arrays["x"] for a, i, s in points]
    assert_allclose(lapipe.results()["z"], expected, atol=1e-13)


@needs_mpi
def test_ranks(lapipe):
    job, arrays = cg_job(lapipe, 30)
    Ranks(lapipe, 2).run(job, *TIGHT)
    u = lapipe.results()["cg/u"]
    assert_allclose(arrays["K"] @ u + 2 * u, arrays["b"], atol=1e-9)


def test_only_some_of_a_long_diagonal_is_read(lapipe):
    k = scipy.sparse.diags([1.0, np.arange(7000), 2], [-1, 0, 1], (7000, 7000), format="csr")
    lapipe.run(job_of(lapipe, {"d": "(2 * diag(K))[5::3]"}, {"K": k}))
    assert_array_equal(lapipe.results()["d"], 2 * k.diagonal()[5::3])
