"""What is split, and how well, in plans for H100s. The inputs have shapes and no files."""

import collections
import json

import pytest

EIGHT = ["--devices", "0,1,2,3,4,5,6,7"]
GIB = 2**30
LARGE = 65536
RIDGE = {"G": "X.T @ X + 0.1 * eye(512)", "W": "solve(G, X.T @ Y, assume=spd)"}
RIDGE_SHAPES = {"X": [2**20, 512], "Y": [2**20, 8]}
RIDGE_BYTES = 8 * 2**20 * 520


def declared(steps, shapes, save=None):
    inputs = {
        name: {"file": "absent.h5", "dataset": f"/{name}", "shape": shape, "dtype": "float64"}
        for name, shape in shapes.items()
    }
    saved = save or [list(steps)[-1]]
    return {"inputs": inputs, "steps": steps, "output": {"file": "out.h5", "save": saved}}


def plan_of(runner, job, *options):
    command = ("plan", runner.job(job), "--machine", "h100x8", "--format", "json", *options)
    return json.loads(runner(*command).stdout)


def tasks_of(plan, op):
    return [task for task in plan["tasks"] if task["op"] == op]


def bytes_of(plan, op):
    """Without those of fallbacks, which are not expected to run."""
    skipped = {index for index, body in enumerate(plan["bodies"]) if body["passes"] == 0}
    return sum(task["bytes"] for task in tasks_of(plan, op) if task.get("body") not in skipped)


def moved_in_each_pass(plan):
    return sum(task["bytes"] for task in tasks_of(plan, "transfer") if "body" in task)


def assert_balanced(plan, devices=8):
    flops = collections.Counter()
    for task in plan["tasks"]:
        flops[task["device"]] += task["flops"]
    shares = [flops[device] for device in range(devices)]
    assert max(shares) <= 1.15 * min(shares)


def test_independent_products_are_not_split(lapipe):
    steps = {f"C{i}": f"A{i} @ B{i}" for i in range(8)}
    shapes = {f"{name}{i}": [8192, 8192] for name in "AB" for i in range(8)}
    plan = plan_of(lapipe, declared(steps, shapes, list(steps)), *EIGHT)
    assert sorted(task["device"] for task in tasks_of(plan, "gemm")) == list(range(8))
    assert plan["transfer_bytes"] == 0


def test_fewer_products_than_devices_share_them(lapipe):
    steps = {f"C{i}": f"A{i} @ B{i}" for i in range(4)}
    shapes = {f"{name}{i}": [8192, 8192] for name in "AB" for i in range(4)}
    plan = plan_of(lapipe, declared(steps, shapes, list(steps)), *EIGHT)
    assert_balanced(plan)
    for step in steps:
        assert len({t["device"] for t in tasks_of(plan, "gemm") if t["step"] == step}) == 2


def test_small_work_is_not_split(lapipe):
    plan = plan_of(lapipe, declared({"C": "tanh(A @ A) + 1"}, {"A": [256, 256]}), *EIGHT)
    assert [task["op"] for task in plan["tasks"]] == ["read", "gemm", "elementwise", "write"]


def test_devices_are_started_only_where_they_repay_it(lapipe):
    def devices(steps, shapes):
        return len(plan_of(lapipe, declared(steps, shapes, ["s"]))["peak_bytes"])

    def power(count):
        loop = {"start": {"P": "A"}, "next": {"P": "P @ A"}, "count": count}
        return {"power": {"loop": loop}, "s": "sum(power.P)"}

    assert devices({**RIDGE, "s": "W"}, RIDGE_SHAPES) == 1
    assert devices(power(2), {"A": [8192, 8192]}) == 1
    assert devices(power(2000), {"A": [8192, 8192]}) == 8


@pytest.mark.parametrize("rewriting", [[], ["--no-rewrite"]])
def test_ridge_moves_only_its_partial_sums(lapipe, rewriting):
    plan = plan_of(lapipe, declared(RIDGE, RIDGE_SHAPES), *EIGHT, *rewriting)
    assert_balanced(plan)
    assert bytes_of(plan, "read") == RIDGE_BYTES
    assert plan["transfer_bytes"] <= 8 * 8 * 512 * 520


@pytest.mark.parametrize("devices", [6, 8])
def test_a_large_product(lapipe, devices):
    job = declared({"C": "A @ B"}, {"A": [LARGE, LARGE], "B": [LARGE, LARGE]})
    plan = plan_of(lapipe, job, "--devices", ",".join(map(str, range(devices))))
    assert_balanced(plan, devices)
    assert bytes_of(plan, "read") == 2 * 8 * LARGE**2
    # On a grid of devices, each block of A goes along its row and each of B along its column.
    rows, columns = 2, devices // 2
    assert plan["transfer_bytes"] <= 1.5 * 8 * LARGE**2 * (rows - 1 + columns - 1)


def block_cyclic_cholesky_bytes(size, tiles, rows, columns):
    def owner(i, j):
        return i % rows, j % columns

    sent = 0
    for k in range(tiles):
        for i in range(k, tiles):
            users = {owner(i, j) for j in range(k + 1, i + 1)}
            users |= {owner(below, i) for below in range(i, tiles)}
            sent += len(users - {owner(i, k)})
    return sent * 8 * (size // tiles) ** 2


@pytest.mark.parametrize(
    ("formula", "read"), [("cholesky(A, uplo=L)", 0.55), ("cholesky(A)", 1.05)]
)
def test_a_large_cholesky(lapipe, formula, read):
    plan = plan_of(lapipe, declared({"L": formula}, {"A": [LARGE, LARGE]}), *EIGHT)
    assert_balanced(plan)
    assert plan["transfer_bytes"] <= 1.5 * block_cyclic_cholesky_bytes(LARGE, 32, 2, 4)
    assert bytes_of(plan, "read") < read * 8 * LARGE**2


def test_blocks_stay_where_they_are_from_pass_to_pass(lapipe):
    size = 32768
    smooth = "u.at[1:-1].set(0.5 * (u[:-2] + u[2:]))"
    loop = {"start": {"u": "U"}, "next": {"u": smooth}, "count": 100}
    plan = plan_of(lapipe, declared({"h": {"loop": loop}}, {"U": [size, size]}, ["h.u"]), *EIGHT)
    assert_balanced(plan)
    assert 0 < moved_in_each_pass(plan) <= 8 * 8 * 8 * size
    assert not tasks_of(plan, "assemble")


def test_a_matrix_in_a_loop_never_moves(lapipe):
    loop = {"start": {"x": "b"}, "next": {"x": "A @ x / norm(x)"}, "count": 100}
    job = declared({"power": {"loop": loop}}, {"A": [LARGE, LARGE], "b": [LARGE]}, ["power.x"])
    plan = plan_of(lapipe, job, *EIGHT)
    assert_balanced(plan)
    assert sum(task["bytes"] for task in tasks_of(plan, "transfer")) <= 32 * 8 * LARGE


def chain_of(step, count):
    return {f"s{i + 1}": step.format(last=f"s{i}" if i else "X") for i in range(count)}


SQUARE = {"A": [16384, 16384], "X": [16384, 16384]}
SQUARE_BYTES = 8 * 16384**2


@pytest.mark.parametrize(
    "step",
    ["tanh({last} @ A)", "tanh(A @ {last})", "tanh({last} @ A.T)", "{last} + sin({last} @ A)"],
)
def test_a_chain_of_products_runs_in_bands_and_sends_its_factor_once(lapipe, step):
    plan = plan_of(lapipe, declared(chain_of(step, 12), SQUARE), *EIGHT)
    assert_balanced(plan)
    assert len(tasks_of(plan, "gemm")) == 12 * 8
    assert plan["transfer_bytes"] == 7 * SQUARE_BYTES


def test_a_loop_of_products_runs_in_bands_with_no_transfer_in_a_pass(lapipe):
    loop = {"start": {"x": "X"}, "next": {"x": "tanh(A @ x)"}, "count": 20}
    plan = plan_of(lapipe, declared({"run": {"loop": loop}}, SQUARE, ["run.x"]), *EIGHT)
    assert_balanced(plan)
    assert moved_in_each_pass(plan) <= 8


@pytest.mark.parametrize(
    ("step", "count", "shapes"),
    [
        pytest.param("tanh({last} @ A)", 2, SQUARE, id="short"),
        pytest.param("tanh({last} @ A)", 400, {**SQUARE, "X": [64, 16384]}, id="thin"),
        pytest.param("tanh({last}.T @ A)", 12, SQUARE, id="turned"),
        pytest.param("tanh({last} @ A)", 8, {"A": [LARGE] * 2, "X": [LARGE] * 2}, id="no room"),
    ],
)
def test_a_factor_is_not_kept_whole_where_bands_would_not_pay(lapipe, step, count, shapes):
    plan = plan_of(lapipe, declared(chain_of(step, count), shapes), *EIGHT)
    whole = 8 * shapes["A"][0] * shapes["A"][1]
    assert all(task["bytes"] < whole for task in tasks_of(plan, "gemm"))


def test_a_device_that_would_get_no_task_is_not_started(lapipe):
    steps = {"s0": "X"}
    for i in range(1, 2001):
        loop = {"start": {"x": f"s{i - 1}"}, "next": {"x": "A @ x"}, "count": 50}
        steps |= {f"run{i}": {"loop": loop}, f"s{i}": f"run{i}.x"}
    plan = plan_of(lapipe, declared(steps, {"A": [256, 256], "X": [256, 256]}))
    assert len(plan["peak_bytes"]) == len({task["device"] for task in plan["tasks"]})


def streamed(runner, job, memory):
    """The plans without a limit and with one, on one device."""
    return [plan_of(runner, job, "--devices", "0", *limit) for limit in ([], ["--memory", memory])]


def test_ridge_in_little_memory_reads_its_inputs_once(lapipe):
    whole, tight = streamed(lapipe, declared(RIDGE, RIDGE_SHAPES), "512MiB")
    assert bytes_of(tight, "read") == RIDGE_BYTES
    assert tight["predicted_seconds"] <= 1.2 * whole["predicted_seconds"]


def test_a_product_in_little_memory(lapipe):
    job = declared({"C": "A @ B"}, {"A": [16384, 16384], "B": [16384, 16384]})
    whole, tight = streamed(lapipe, job, "2GiB")
    assert not tasks_of(tight, "spill")
    assert tight["predicted_seconds"] <= 1.3 * whole["predicted_seconds"]


def test_a_batch_passes_through_all_its_steps_a_block_at_a_time(lapipe):
    job = declared({"X": "solve(A, B)"}, {"A": [2**20, 16, 16], "B": [2**20, 16, 1]})
    whole, tight = streamed(lapipe, job, "1GiB")
    assert bytes_of(tight, "read") == bytes_of(whole, "read")
    assert bytes_of(tight, "spill") == 0


def test_the_upper_blocks_of_a_factored_matrix_are_never_made(lapipe):
    # The products are to be counted, so they must not become parts of row programs.
    lapipe.environment["LAPIPE_ALGORITHM"] = "elementwise.generated"
    steps = {
        "s": "sum(P * P, axis=1)",
        "K": "exp(P @ P.T - 0.5 * s[:, None] - 0.5 * s[None, :]) + 0.1 * eye(32768)",
        "L": "cholesky(K)",
        "alpha": "cho_solve(L, y)",
        "logdet": "2 * sum(log(diag(L)))",
    }
    job = declared(steps, {"P": [32768, 16], "y": [32768]}, ["alpha", "logdet"])
    plan = plan_of(lapipe, job, "--devices", "0", "--memory", "4GiB")
    side = len(tasks_of(plan, "potrf"))
    products = [t for t in plan["tasks"] if t["step"] == "K" and t["op"] in ("gemm", "syrk")]
    assert len(products) == side * (side + 1) // 2
    assert max(plan["peak_bytes"]) <= 4 * GIB


@pytest.mark.parametrize("memory", ["78GiB", "12GiB"])
@pytest.mark.parametrize(
    ("start", "following"),
    [
        (None, None),
        ("zeros((256, 2**24))", "H.at[k].set(v * k)"),
        ("zeros((2**24, 256))", "H.at[:, k].set(v + H[:, k // 2])"),
        ("P @ Q", "H.at[k].set(v)"),
    ],
)
def test_a_history_stays_where_it_is(lapipe, start, following, memory):
    loop = {"count": 256, "index": "k", "start": {"v": "x"}, "next": {"v": "sin(v)"}}
    if start:
        loop["start"]["H"], loop["next"]["H"] = start, following
    else:
        loop["collect"] = {"H": "v"}
    shapes = {"x": [2**24], "P": [256, 8], "Q": [8, 2**24]}
    job = declared({"run": {"loop": loop}}, shapes, ["run.H"])
    plan = plan_of(lapipe, job, *EIGHT, "--memory", memory)
    assert moved_in_each_pass(plan) <= 4 * 8 * 2**24
    assert not [task for task in tasks_of(plan, "spill") if "body" in task]


def test_an_input_that_a_loop_keeps_gets_devices_with_room_to_spare(lapipe):
    following = {"s": "s + sum(Z[k * 100 : k * 100 + 100])"}
    loop = {"count": 100, "index": "k", "start": {"s": 0.0}, "next": following}
    job = declared({"run": {"loop": loop}}, {"Z": [20_000_000, 1000]}, ["run.s"])
    assert not [task for task in tasks_of(plan_of(lapipe, job), "read") if "body" in task]


def test_millions_of_blocks_are_refused(lapipe):
    job = lapipe.job(declared({"C": "A @ A"}, {"A": [LARGE, LARGE]}))
    done = lapipe("plan", job, "--machine", "h100x8", "--memory", "1MiB", status=3)
    assert "step 'C' needs too many blocks" in done.stderr
