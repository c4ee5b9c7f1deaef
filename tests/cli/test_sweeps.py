"""Sweeps: their values, their results, what runs again, and what is said about their points."""

import itertools
import json
import os
import random
import re

import h5py
import numpy as np
import pytest

RIDGE = {
    "G": "X.T @ X",
    "W": "solve(G + lambda * eye(X.shape[1]), X.T @ y, assume=spd)",
    "error": "norm(X @ W - y)",
}
LOOP = {"loop": {"start": {"v": "A[0]"}, "next": {"v": "s * (A @ A) @ v"}, "count": "c"}}


def sweep_job(sweep, steps, inputs=None, save=None, **more):
    job = {"sweep": sweep, "steps": steps, **({"inputs": inputs} if inputs else {})}
    order = {"order": more.pop("order")} if "order" in more else {}
    return {**job, **more, "output": {"file": "out.h5", "save": save or list(steps), **order}}


def recorded(runner, name="out.h5"):
    """The attributes and datasets of /lapipe, and each swept param under its own name."""
    with h5py.File(runner.folder / name) as file:
        group = file["lapipe"]
        found = {**group.attrs, "timing": group["timing"][()]}
        found["failed_points"] = group["failed_points"][()].tolist()
        for key, item in group["sweep"].items():
            found[key] = item.asstr()[()] if item.dtype == object else item[()]
    return found


def bytes_read(runner, name):
    rows = recorded(runner)["timing"]
    return rows["bytes"][(rows["kind"] == b"read") & (rows["step"] == name.encode())].sum()


def flops_done(runner):
    return recorded(runner)["timing"]["flops"].sum()


def write_runs(runner, rows=(40, 40, 40), **storage):
    """Writes runs/a.h5, runs/b.h5, ..., and gives each one's X and y."""
    (runner.folder / "runs").mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    runs = []
    for name, count in zip("abcdefgh", rows, strict=False):
        runs.append((rng.standard_normal((count, 5)), rng.standard_normal(count)))
        with h5py.File(runner.folder / "runs" / f"{name}.h5", "w") as file:
            file.create_dataset("X", data=runs[-1][0], **storage)
            file.create_dataset("y", data=runs[-1][1], **storage)
    return runs


def ridge_job(runs, lambdas, **more):
    inputs = {"X": "runs/${run}.h5:/X", "y": "runs/${run}.h5:/y"}
    return sweep_job({"run": runs, "lambda": lambdas}, RIDGE, inputs, ["W", "error"], **more)


def ridge_weights(runs, lambdas):
    return [np.linalg.solve(X.T @ X + s * np.eye(5), X.T @ y) for X, y in runs for s in lambdas]


def assert_each_point_is_a_single_run(runner, job):
    runner.run(job, "--no-sync", "--repeat", 1)
    swept = runner.results()
    for point, values in enumerate(itertools.product(*job["sweep"].values())):
        single = {key: value for key, value in job.items() if key != "sweep"}
        single["params"] = dict(zip(job["sweep"], values, strict=True))
        runner.run(single, "--no-sync")
        for name, expected in runner.results().items():
            assert swept[name].dtype == expected.dtype
            tolerance = 1e-5 if expected.dtype == np.float32 else 1e-12
            np.testing.assert_allclose(swept[name][point], expected, tolerance, tolerance)


@pytest.mark.parametrize("storage", [{}, {"compression": "gzip"}], ids=["raw", "gzip"])
def test_every_combination_runs_with_the_last_key_fastest(device, storage):
    runs = write_runs(device, **storage)
    job = ridge_job(["a", "b", "c"], [1, 0.5])
    done = device.run(job, "--repeat", 2, "--verify")
    assert "warning" not in done.stderr
    np.testing.assert_allclose(device.results()["W"], ridge_weights(runs, [1, 0.5]), atol=1e-13)
    record = recorded(device)
    assert record["run"].tolist() == list("aabbcc")
    assert record["lambda"].dtype == np.float64
    assert record["lambda"].tolist() == [1, 0.5] * 3
    assert (record["format"], record["failed_points"], record["params"]) == (1, [], "{}")
    X = json.loads(record["inputs"])["X"]
    assert (X["count"], X["first"]["file"][-4:], X["last"]["file"][-4:]) == (3, "a.h5", "c.h5")


def test_a_file_is_read_once_for_each_of_its_own_values(device):
    write_runs(device)
    job = ridge_job(["a", "b", "c"], "logspace(-2, 0, 7)")
    device.run(job)
    assert bytes_read(device, "X") == 3 * 40 * 5 * 8
    sweep = device.plan(job)["sweep"]
    assert (sweep["points"], sweep["plans"], sweep["loads_ahead"]) == (21, 1, True)
    assert [key["variable"] for key in sweep["keys"]] == [False, True]
    assert "G" in sweep["keys"][0]["steps"]
    assert "G" not in sweep["keys"][1]["steps"]
    assert flops_done(device) == pytest.approx(sweep["flops"])


def test_what_no_swept_param_touches_is_done_once(device):
    write_runs(device, [2000])
    inputs = {"X": "runs/a.h5:/X", "y": "runs/a.h5:/y"}
    records = []
    for count in (2, 100):
        job = sweep_job({"lambda": f"logspace(-3, 1, {count})"}, RIDGE, inputs, ["W"])
        device.run(job)
        records.append(recorded(device))
        assert bytes_read(device, "X") == 2000 * 5 * 8
    assert len(records[0]["timing"]) == len(records[1]["timing"])
    assert records[0]["graph_instantiations"] == records[1]["graph_instantiations"]
    assert {"X", "y", "G"} <= set(device.plan(job)["sweep"]["once"])
    text = device("plan", "job.yaml", "--backend", device.backend).stdout
    assert "sweep: 100 points in 1 plan," in text
    assert re.search(r"once: .*\bG\b", text)


@pytest.mark.parametrize(
    ("sweep", "formula", "plans"),
    [
        ({"s": [0.5, 2.0, 3.0]}, "sum(F * s + sqrt(s))", 1),
        ({"n": [2, 5, 3]}, "sum(A[:n, :n])", 3),
        ({"s": [0.5, 2.0], "n": [2, 5, 3]}, "sum(s * (A @ A)[:, :3] @ ones((3, n)))", 3),
        ({"n": [2, 5], "s": [0.5, 2.0]}, "norm(solve(A + s * eye(6), ones((6, n))))", 2),
        ({"axis": [0, 1, 0]}, "sum(A, axis=axis)", 3),
        ({"how": ["general", "lower", "upper"]}, "solve(A, A[0], assume=how)", 3),
        ({"which": [1, "fro", 2]}, "norm(A, ord=which)", 3),
        ({"flag": [True, False]}, "A @ A if flag else A.T", None),
        ({"k": [0, 3, -1]}, "A[k] * k", None),
        ({"seed": [1, 2]}, "randn((3,), seed=seed)", None),
        ({"p": [2, 3, -1]}, "sum(abs(A) ** p)", None),
        ({"k": [-1, 0, 1]}, "10.0 * 10**k", 3),
        ({"c": [0, 3, 1], "s": [0.5, 0.25]}, LOOP, 3),
        ({"s": [0.5, -9.0, 0.25]}, "eigvalsh(A @ A.T) if s * A[0, 0] < 0 else A[0] * s", 1),
        ({"unused": [1, 2]}, "A @ A", 1),
    ],
)
def test_each_point_gives_what_a_single_run_gives(device, sweep, formula, plans):
    A = np.random.default_rng(1).standard_normal((6, 6)) + 6 * np.eye(6)
    device.data(A=A, F=A.astype(np.float32))
    inputs = {"A": "in.h5:/A", "F": "in.h5:/F"}
    job = sweep_job(sweep, {"x": formula}, inputs, ["x.v" if formula is LOOP else "x"])
    assert plans is None or device.plan(job)["sweep"]["plans"] == plans
    assert_each_point_is_a_single_run(device, job)


@pytest.mark.parametrize("seed", range(int(os.environ.get("LAPIPE_RANDOM_JOBS", 6))))
def test_a_random_sweep_gives_what_its_single_runs_give(device, seed):
    rng = random.Random(seed)
    arrays = np.random.default_rng(seed).standard_normal((3, 6, 4))
    device.data(A=arrays[0, :4], a=arrays[1], b=arrays[2, : rng.choice([5, 6])])
    keys = rng.sample([("s", [0.5, 2.0]), ("n", [2, 3]), ("name", ["a", "b"])], 3)
    steps, loops = {"B": "swept[-4:]"}, {}
    for index in range(10):
        x, y = (rng.choice(["A", "A", *steps]) for _ in range(2))
        loop = {"start": {"v": x}, "next": {"v": f"tanh(v @ {y})"}, "count": rng.choice([2, "n"])}
        steps[f"v{index}"] = rng.choice(
            [
                f"tanh({x} @ {y})",
                f"{x} * s + {y}",
                f"{x}.T - {y}",
                f"{x}[:, :n] @ {y}[:n]",
                f"{x} if n == 2 else {y}",
                f"{x} @ {y} if s * A[0, 0] ** 2 < 1 else {y}",
                f"cholesky({x} @ {x}.T + eye(4))",
                f"{x}.at[n].set({y}[0])",
                f"{x} * eigvalsh({y} + {y}.T)",
                f"loop{index}.v",
            ]
        )
        if steps[f"v{index}"].startswith("loop"):
            loops[f"loop{index}"] = {"loop": loop}
    inputs = {"A": "in.h5:/A", "swept": "in.h5:/${name}"}
    job = sweep_job(dict(keys), steps | loops, inputs, rng.sample(list(steps), 3))
    assert_each_point_is_a_single_run(device, job)


def test_a_new_plan_keeps_what_the_old_one_computed(device):
    ((X, _),) = write_runs(device, [300])
    steps = {"G": "X.T @ X", "x": "sum(cholesky(G[:n, :n]))"}
    job = sweep_job({"n": [1, 2, 3, 4]}, steps, {"X": "runs/a.h5:/X"}, ["x"])
    job["assert"] = ["G[0, 0] < 0"]
    device.run(job, "--repeat", 1, status=4)
    os.rename(device.folder / "out.h5.failed", device.folder / "out.h5")
    expected = [np.linalg.cholesky((X.T @ X)[:n, :n]).sum() for n in (1, 2, 3, 4)]
    np.testing.assert_allclose(device.results()["x"], expected, rtol=1e-12)
    assert bytes_read(device, "X") == X.nbytes
    assert recorded(device)["failed_points"] == [0, 1, 2, 3]


def test_a_new_plan_that_needs_other_early_values_starts_again(device):
    device.data(A=np.random.default_rng(2).standard_normal((6, 6)))
    steps = {"G": "A @ A", "H": "G @ G", "x": "(H @ H)[:n] if n < 3 else (H @ G)[:n]"}
    steps["total"] = "sum(x)"
    job = sweep_job({"n": [1, 4, 2, 5]}, steps, {"A": "in.h5:/A"}, ["total"])
    assert_each_point_is_a_single_run(device, job)


def test_files_of_other_shapes_get_plans_of_their_own(device):
    runs = write_runs(device, [40, 70, 40, 9])
    job = ridge_job(list("abcd"), [1, 0.5])
    assert device.plan(job)["sweep"]["plans"] == 3
    device.run(job, "--repeat", 1)
    np.testing.assert_allclose(device.results()["W"], ridge_weights(runs, [1, 0.5]), atol=1e-13)


def test_a_new_shape_updates_the_graph_in_place(gpu):
    counts = []
    for sizes in ([100, 101], list(range(100, 110))):
        gpu.run(sweep_job({"n": sizes}, {"x": "sum(sqrt(arange(n)))"}))
        expected = [np.sqrt(np.arange(n)).sum() for n in sizes]
        np.testing.assert_allclose(gpu.results()["x"], expected, rtol=1e-13)
        counts.append(recorded(gpu)["graph_instantiations"])
    assert counts[0] == counts[1]


def test_a_new_shape_updates_the_graph_of_a_loop_too(gpu):
    loop = {
        "count": 1000,
        "start": {"v": "arange(n) + 1.0"},
        "next": {"v": "sort(v / 2)"},
        "until": "sum(v) < 1",
    }
    counts = []
    for sizes in ([100, 130], list(range(100, 250, 30))):
        gpu.run(sweep_job({"n": sizes}, {"x": {"loop": loop}}, None, ["x.iterations"]))
        expected = [int(np.log2(n * (n + 1) / 2)) + 1 for n in sizes]
        np.testing.assert_array_equal(gpu.results()["x/iterations"], expected)
        counts.append(recorded(gpu)["graph_instantiations"])
    assert counts[0] == counts[1]


def test_large_files_load_ahead_if_they_fit_and_in_turn_if_not(device):
    runs = write_runs(device, [60000] * 3)
    job = sweep_job({"f": 'glob("runs/*.h5")'}, {"x": "sum(X, axis=0)"}, {"X": "${f}:/X"})
    plan = device.plan(job)
    tight = ("--memory", plan["peak_bytes"][0] - 1)
    assert plan["sweep"]["loads_ahead"]
    assert not device.plan(job, *tight)["sweep"]["loads_ahead"]
    assert "read in turn" in device("plan", "job.yaml", "--backend", device.backend, *tight).stdout
    for arguments in ((), tight):
        device.run(job, "--repeat", 1, *arguments)
        np.testing.assert_allclose(device.results()["x"], [X.sum(0) for X, _ in runs], rtol=1e-10)


@pytest.mark.parametrize(
    "formula",
    [
        "logspace(-3, 1, 7)",
        "linspace(0, top, count, endpoint=false)",
        "arange(0.1, 0.7, 0.1)",
        "2 ** arange(count)[::-1]",
        "exp(1j * pi * arange(3) / 7)",
        "rand((4,), seed=3)",
    ],
)
def test_a_formula_gives_the_numbers_that_it_gives_in_a_step(lapipe, formula):
    job = sweep_job({"s": formula}, {"x": "s", "all": formula}, params={"top": 0.3, "count": 5})
    lapipe.run(job)
    results = lapipe.results()
    for values in (results["x"], recorded(lapipe)["s"]):
        assert values.dtype == results["all"].dtype
        np.testing.assert_array_equal(values, results["all"][0])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([], "'s' is swept over no values"),
        ([[1, 2]], "a value of 's' must be a single value"),
        ({"from": 1}, "'s' needs values to sweep over"),
        ("(1, 2)", "'s' needs values to sweep over"),
        ("arange(0)", "this has shape (0,)"),
        ("eye(2)", "this has shape (2, 2)"),
        ("arange(10**12)", "a vector of 1 to 1000000 values"),
        ("arange(600000)", "brings the sweep to 1200000 points"),
        ("arange(t)", "cannot depend on 't'"),
        ("arange(x)", "cannot depend on 'x'"),
        ("cumsum(arange(3))", "cannot work this out before the run"),
        ("2 ** arange(-1, 2)", "raised to a negative power"),
        ("logspce(0, 1)", "did you mean 'logspace'"),
        ('glob("*.npy")', "nothing matches *.npy"),
        ('glob("${t}*")', "a pattern cannot hold ${t}, which is swept"),
        ("glob(3)", "glob takes one pattern in quotes"),
    ],
)
def test_bad_values_get_one_error(lapipe, values, message):
    done = lapipe.check(sweep_job({"t": [1, 2], "s": values}, {"x": "s * t"}), status=1)
    assert message in done.stderr
    assert "has 1 error" in done.stderr


def test_the_output_path_cannot_be_swept(lapipe):
    job = sweep_job({"s": [1, 2]}, {"x": "s"})
    done = lapipe.check(job, "--output", "out${s}.h5", status=1)
    assert "the output's path cannot hold ${s}, which is swept" in done.stderr


@pytest.mark.parametrize("params", [{}, {"params": {"s": 9}}], ids=["unlisted", "listed"])
def test_set_pins_a_key_and_the_leading_axis_stays(lapipe, params):
    job = sweep_job({"s": [1, 2, 3], "t": [10, 20]}, {"x": "s * t"}, **params)
    lapipe.run(job)
    assert lapipe.results()["x"].tolist() == [10, 20, 20, 40, 30, 60]
    lapipe.run(job, "--set", "s=7")
    assert lapipe.results()["x"].tolist() == [70, 140]
    assert recorded(lapipe)["s"].tolist() == [7, 7]
    lapipe.run(job, "--set", "s=7", "--set", "t=0.5")
    assert lapipe.results()["x"].tolist() == [3.5]


@pytest.mark.parametrize("values", [[1.5, 2], "linspace(1.5, 2, 2)"])
def test_a_pinned_point_is_that_of_the_whole_sweep(lapipe, values):
    inputs = {"i": {"values": [2 * 10**9], "dtype": "int32"}}
    job = sweep_job({"p": values}, {"x": "i[0] * p", "y": "p ** -i[0]"}, inputs)
    lapipe.run(job, "--set", "p=2")
    assert (lapipe.results()["x"].tolist(), lapipe.results()["y"].tolist()) == ([4e9], [0])
    assert recorded(lapipe)["p"].dtype == np.float64


@pytest.mark.parametrize("values", [[], [[1]], "", "1 +", "arange(0)", "nope", 'glob("none")'])
def test_pinning_passes_over_what_is_wrong_with_the_values(lapipe, values):
    lapipe.run(sweep_job({"p": values}, {"x": "p"}), "--set", "p=2")
    assert lapipe.results()["x"].tolist() == [2]


def test_values_stand_in_paths_as_typed(lapipe):
    lapipe.data("007.h5", v=1.0)
    lapipe.data("1e1.h5", v=2.0)
    job = sweep_job({"id": ["007", "1e1"]}, {"x": "v * id"}, {"v": "${id}.h5:/v"})
    lapipe.run(job)
    assert lapipe.results()["x"].tolist() == [7, 20]


def test_glob_counts_from_the_jobs_folder_and_skips_its_results(lapipe):
    folder = lapipe.folder / "set [1]"
    job = lapipe.job(
        sweep_job({"f": 'glob("*.h5*")'}, {"x": "v"}, {"v": "${f}:/v"}), "set [1]/job.yaml"
    )
    for value, name in enumerate(["B.h5", "a10.h5", "a2.h5"]):
        lapipe.data(folder / name, v=value, w=-value)
    (folder / "out.h5.failed").write_text("")
    (folder / "x.h5.0123.lapipe-tmp").write_text("")
    for arguments, sign in (((), 1), (("--input", "v=${f}:/w"), -1)):
        lapipe("run", job, "--backend", "cpu", *arguments)
        assert lapipe.results(folder / "out.h5")["x"].tolist() == [0, sign, 2 * sign]
    assert recorded(lapipe, folder / "out.h5")["f"].tolist() == ["B.h5", "a10.h5", "a2.h5"]
    for _ in range(2):
        lapipe("run", job, "--backend", "cpu", "--output", folder / "other.h5")
        assert lapipe.results(folder / "other.h5")["x"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("points", "shape"), [(3, (2, 4)), (1100, (1, 1030)), (2, (1,) * 7 + (2,))]
)
def test_the_points_lead_for_a_column_order_reader_too(lapipe, points, shape):
    count = np.prod(shape)
    steps = {"x": f"reshape(arange({count}), {shape}) + {count} * k", "scalar": "k"}
    lapipe.run(sweep_job({"k": f"arange({points})"}, steps, order="column"), "--repeat", 1)
    expected = np.arange(points * count).reshape(points, *shape)
    np.testing.assert_array_equal(lapipe.results()["x"].T, expected)
    np.testing.assert_array_equal(lapipe.results()["scalar"], np.arange(points))


def test_a_saved_value_must_be_alike_at_every_point(lapipe):
    done = lapipe.check(sweep_job({"n": [2, 2, 3, 4]}, {"x": "ones((n,))"}), status=1)
    assert (
        "at point 2 (n = 3): /x is float64 of shape (3,), but at point 0 (n = 2) it is float64 of "
        "shape (2,); likewise at 1 more point: 3 (n = 4)"
    ) in done.stderr


def test_check_names_the_points_of_bad_files_once(lapipe):
    write_runs(lapipe)
    names = ["a", "gone", "b", *(f"lost{i}" for i in range(2000))]
    done = lapipe.check(ridge_job(names, [1, 2]), status=1)
    assert "at point 2 (run = gone, lambda = 1): input 'X': cannot open runs/gone.h5" in done.stderr
    assert "likewise at 4001 more points, among them 6 (run = lost0, lambda = 1)" in done.stderr
    assert "has 2 errors" in done.stderr


def test_a_slip_in_the_job_is_reported_once(lapipe):
    done = lapipe.check(sweep_job({"n": "arange(1, 50)"}, {"x": "sum(ones((n,))) + z"}), status=1)
    assert "at point 0 (n = 1) and all others: unknown name 'z'" in done.stderr
    assert "has 1 error" in done.stderr


def test_a_plan_that_does_not_fit_is_refused_before_the_run(lapipe):
    job = sweep_job({"n": [4, 2000]}, {"x": "sum(sort(reshape(rand((n, n), seed=1), -1)))"})
    done = lapipe.run(job, "--memory", "1MiB", status=3)
    assert "at point 1 (n = 2000): not enough memory" in done.stderr


def test_the_output_never_replaces_a_file_of_any_point(lapipe):
    write_runs(lapipe)
    done = lapipe.run(ridge_job(list("abc"), [1]), "--output", "runs/c.h5", "--force", status=1)
    assert "is a file that the job reads" in done.stderr


def test_failed_assertions_let_the_sweep_finish(device):
    job = sweep_job({"s": [1, 5, 2, 0, 7]}, {"x": "1 / s"})
    job["assert"] = ["x > 0.3"]
    done = device.run(job, status=4)
    assert "at point 1 (s = 5): assertion failed: x > 0.3 (the left side is 0.2" in done.stderr
    assert "likewise at 1 more point: 4 (s = 7)" in done.stderr
    assert "warning: at point 3 (s = 0): /x holds NaN or Inf" in done.stderr
    assert "an assertion failed at 2 of 5 points" in done.stderr
    assert device.results("out.h5.failed")["x"].tolist() == [1, 0.2, 0.5, np.inf, 1 / 7]
    assert recorded(device, "out.h5.failed")["failed_points"] == [1, 4]
    assert not (device.folder / "out.h5").exists()


def test_a_failed_factorisation_names_its_point(device):
    done = device.run(sweep_job({"s": [2, 1, -1, 3]}, {"x": "cholesky(s * eye(2))"}), status=4)
    assert re.search(r"at point 2 \(s = -1\): .*not positive definite", done.stderr)
    assert sorted(os.listdir(device.folder)) == ["job.yaml", "out.h5.failed"]


def test_a_file_that_cannot_be_read_ahead_fails_at_its_own_point(device):
    write_runs(device, compression="gzip")
    with h5py.File(device.folder / "runs/c.h5") as file:
        offset = file["X"].id.get_chunk_info(0).byte_offset
    with open(device.folder / "runs/c.h5", "r+b") as file:
        file.seek(offset)
        file.write(b"damaged")
    done = device.run(ridge_job(list("abc"), [1]), status=1)
    assert "at point 2 (run = c, lambda = 1): cannot read runs/c.h5:/X" in done.stderr


def test_saved_scalars_make_a_table_of_bounded_length(lapipe):
    done = lapipe.run(sweep_job({"s": [1, 10], "word": ["a"]}, {"x": "s / 4", "v": "ones((2,))"}))
    assert done.stdout == "point  s   word  x\n0      1   a     0.25\n1      10  a     2.5\n"
    lines = lapipe.run(sweep_job({"s": "arange(3000)"}, {"x": "-s"})).stdout.splitlines()
    assert (len(lines), lines[21]) == (42, "... 2960 more points")
    assert lines[-1].split() == ["2999", "2999", "-2999"]
    np.testing.assert_array_equal(recorded(lapipe)["s"], np.arange(3000))
