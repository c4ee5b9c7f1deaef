"""How a plan runs: segments and graphs, memory, --repeat, --verify and the kernel cache."""

import os
import re
import shutil
import subprocess

import h5py
import numpy as np
import pytest
from numerics import assert_product, random_array


def record(runner):
    with h5py.File(runner.folder / "out.h5") as file:
        return dict(file["lapipe"].attrs)


def ancestors(plan, task):
    found, waiting = set(), list(task["after"])
    while waiting:
        earlier = waiting.pop()
        if earlier not in found:
            found.add(earlier)
            waiting += plan["tasks"][earlier]["after"]
    return {plan["tasks"][earlier]["step"] for earlier in found}


def planned(lapipe, steps, save, *assertions, size=1000):
    inputs = {name: {"file": "later.h5", "dataset": name, "shape": [size, size]} for name in "AB"}
    return lapipe.plan(
        {
            "inputs": inputs,
            "steps": steps,
            "assert": assertions,
            "output": {"file": "o.h5", "save": save},
        }
    )


def test_independent_steps_have_no_edge_between_them(lapipe):
    plan = planned(lapipe, {"P": "A @ A @ A @ A", "Q": "B @ B @ B @ B"}, ["P", "Q"])
    for task in plan["tasks"]:
        assert ancestors(plan, task) <= ({"A", "P"} if task["step"] in "AP" else {"B", "Q"})


def test_a_step_does_not_wait_for_a_large_input_that_it_does_not_use(lapipe):
    plan = planned(lapipe, {"p": "sum(A)", "q": "p * sum(B)"}, ["q"])
    assert [(task["step"], task.get("segment")) for task in plan["tasks"][:4]] == [
        ("A", None),
        ("p", 0),
        ("B", None),
        ("q", 1),
    ]


def test_memory_does_not_grow_with_a_chain(lapipe):
    def peak(length):
        steps = {f"s{i + 1}": f"s{i} @ B" for i in range(length)}
        return planned(lapipe, {"s0": "A", **steps}, [f"s{length}"])["peak_bytes"][0]

    assert peak(200) == peak(10) < 6 * 8 * 1000**2


def test_a_kernel_matrix_is_factored_where_it_was_made(lapipe):
    steps = {"K": "2 ** (A @ A) + eye(8000)", "x": "cho_solve(cholesky(K, uplo=lower), A[:, 0])"}
    assert planned(lapipe, steps, ["x"], size=8000)["peak_bytes"][0] < 2.2 * 8 * 8000**2


def test_transposes_and_windows_are_not_copied(lapipe):
    plan = planned(lapipe, {"C": "A.T[1:500, 3:9] @ B[3:9, 100:]"}, ["C"])
    assert [task["op"] for task in plan["tasks"]] == ["read", "read", "gemm", "write"]


@pytest.mark.parametrize("name", ["prune", "fuse", "layout", "tasks", "memory", "segments"])
def test_each_pass_can_be_dumped(lapipe, name):
    job = lapipe.job(lapipe.formulas({"x": "solve(A, A + eye(2))"}, A=np.eye(2)))
    assert "getrf" in lapipe("plan", job, "--backend", "cpu", "--dump", name).stderr


@pytest.mark.threads
def test_repeats_restore_overwritten_inputs_and_rebuild_nothing(device):
    rng = np.random.default_rng(1)
    A, B = random_array(rng, (800, 800)), random_array(rng, (800, 700))
    job = device.formulas({"X": "solve(A, B * 2)"}, A=A.T, B=B)
    job["inputs"]["A"] = {"file": "in.h5", "dataset": "A", "order": "column"}
    assert "the median of 3 repeats" in device.run(job, "--repeat", 3).stderr
    assert_product(A, device.results()["X"], B * 2, np.float64, "X")
    attributes = record(device)
    graphs = device.plan(job)["segments"] if device.backend == "cuda" else 0
    assert attributes["repeats"] == 3
    assert attributes["compute_seconds"] > 0
    assert attributes["graph_instantiations"] == graphs
    assert attributes["graph_launches"] == 4 * graphs


def test_repeats_restore_an_input_that_shares_its_memory(lapipe):
    A = np.ones((1024, 1024))
    job = lapipe.formulas({"a": "sum(A)", "b": "sum(B * a)"}, A=A, B=2 * A)
    assert f"b = {2 * A.size**2}" in lapipe.run(job, "--memory", "12MiB", "--repeat", 2).stdout


def test_an_assertion_waits_for_both_its_sides(lapipe):
    plan = planned(
        lapipe, {"a": "sum(A)", "k": "arange(10)[7] * 1.5", "b": "sum(B)"}, ["a"], "k < b"
    )
    assert "k" in ancestors(plan, [task for task in plan["tasks"] if task["kind"] == "compute"][-1])


def test_an_obstacle_to_keeping_failed_results_is_named_before_the_run(lapipe):
    (lapipe.folder / "out.h5.failed").write_text("notes")
    done = lapipe.run({**lapipe.formulas({"a": "1"}), "assert": ["a > 0"]})
    assert "if this run fails, its results will get another name" in done.stderr


@pytest.mark.threads
def test_verify_reports_each_saved_value(device):
    A = random_array(np.random.default_rng(2), (300, 300))
    job = device.formulas({"G": "A.T @ A", "best": "argmax(A)", "holes": "A / 0 * 0"}, A=A)
    stderr = device.run(job, "--verify").stderr
    found = dict(
        re.findall(r"lapipe: verify: /(\w+): relative difference from the CPU (\S+)", stderr)
    )
    assert sorted(found) == ["G", "best", "holes"]
    assert float(found["G"]) < 1e-14
    assert float(found["best"]) == float(found["holes"]) == 0


def test_verify_warns_when_the_backends_disagree(gpu):
    hilbert = "1 / (arange(13)[:, None] + arange(13) + 1)"
    stderr = gpu.run(
        gpu.formulas({"x": f"solve({hilbert}, arange(13), on_fail=ignore)"}), "--verify"
    ).stderr
    assert "warning: verify: /x: relative difference" in stderr


def test_segments_give_the_same_bits_without_graphs(gpu):
    A = random_array(np.random.default_rng(3), (600, 600))
    job = gpu.formulas({"x": "solve(A, A[0])", "n": "norm(cholesky(A @ A.T + eye(600)))"}, A=A)
    gpu.run(job)
    captured = gpu.results()
    gpu.run(job, env={"LAPIPE_NO_GRAPHS": "1"})
    assert record(gpu)["graph_launches"] == 0
    for name, value in gpu.results().items():
        np.testing.assert_array_equal(value, captured[name])


def test_concurrent_jobs_share_a_new_cache(gpu):
    job = gpu.job(gpu.formulas({"s": "sum(arange(100000) % 7)"}))
    environment = {**os.environ, "LAPIPE_CACHE": str(gpu.folder / "cache")}
    command = [gpu.binary, "run", job, "--quiet", "--output"]
    options = {"cwd": gpu.folder, "env": environment, "stdout": subprocess.PIPE, "text": True}
    jobs = [subprocess.Popen([*command, f"{i}.h5"], **options) for i in range(4)]
    expected = f"s = {(np.arange(100000) % 7).sum()}\n"
    assert [process.communicate()[0] for process in jobs] == [expected] * 4
    (entry,) = (gpu.folder / "cache").iterdir()
    written = entry.stat().st_ino
    assert gpu("run", job, env=environment).stdout == expected
    assert entry.stat().st_ino == written
    assert "NVRTC" not in str(record(gpu)["libraries"])
    assert gpu("run", job, env={"LAPIPE_CACHE": "/dev/null/cache"}).stdout == expected


def test_a_job_larger_than_the_device_is_refused(device):
    done = device.run(device.formulas({"x": "eigvals(eye(300000) + 1)"}), status=3)
    assert "not enough memory: step 'x' (geev) cannot be split" in done.stderr
    assert sorted(path.name for path in device.folder.iterdir()) == ["in.h5", "job.yaml"]


def test_hidden_gpus_mean_the_cpu_with_a_notice(gpu):
    job, hidden = gpu.job(gpu.formulas({"x": "1 + 1"})), {"CUDA_VISIBLE_DEVICES": ""}
    assert "shows no GPU, so the CPU backend is used" in gpu("run", job, env=hidden).stderr
    assert record(gpu)["backend"] == "cpu"
    assert "shows no GPU" in gpu("run", job, "--backend", "cuda", env=hidden, status=3).stderr


def test_a_gpu_that_cannot_be_used_is_an_error(gpu):
    for name in ("lapipe", "lapipe-cpu.so"):
        shutil.copy(gpu.binary.parent / name, gpu.folder)
    command = ["./lapipe", "run", gpu.job(gpu.formulas({"x": "1 + 1"}))]
    done = subprocess.run(command, cwd=gpu.folder, capture_output=True, text=True, check=False)
    assert done.returncode == 3
    assert "there is a GPU, but it cannot be used" in done.stderr


def test_more_than_two_billion_elements(gpu):
    n = 46342
    steps = {
        "M": f"arange({n}, dtype=float32)[:, None] % 5 + eye({n})",
        "s": "sum(M.T[-1] + M[-1])",
    }
    steps |= {
        "top": "argmax((M - M[:, :1]) * (arange(M.shape[0]) > 46340))",
        "y": "(M @ M[:, :2])[-1, 1]",
    }
    job = gpu.formulas(steps)
    job["output"]["save"] = ["s", "top", "y"]
    gpu.run(job)
    rows = np.arange(n) % 5
    results = gpu.results()
    assert results["s"] == rows.sum() + n * rows[-1] + 2
    assert results["top"] == n * n - 1 > 2**31
    assert results["y"] == rows[-1] * (rows.sum() + 1) + rows[-1]


def test_scans_and_indexing_past_two_billion_elements(gpu):
    n = 2**31 + 1000
    steps = {
        "odd": f"astype(arange({n}) % 2, float32)",
        "running": "cumsum(odd > 0)[-3:]",
        "picked": f"take(odd.at[{n - 1} - arange(2)].add(5), {n - 3} + arange(3))",
        "found": f"find(odd.at[{n - 2}].set(7) > 1)",
    }
    job = gpu.formulas(steps)
    job["output"]["save"] = ["running", "picked", "found"]
    gpu.run(job)
    results = gpu.results()
    assert results["running"].tolist() == [n // 2 - 1, n // 2 - 1, n // 2]
    assert results["picked"].tolist() == [1, 5, 6]
    assert results["found"] == n - 2
