"""--devices, --machine and the limits on memory, and what `plan` says of several devices."""

import itertools
import json
import re
import shutil
import subprocess

import h5py
import numpy as np
import pytest
from conftest import ROOT

GIB = 2**30
SMALL = {"steps": {"x": "ones(3)"}, "output": {"file": "out.h5", "save": ["x"]}}

PINNED = """
    inputs:
      A: in.h5:/A
    steps:
      B: {expr: A @ A, device: 0}
      it:
        loop:
          start: {x: B}
          steps:
            y: {expr: x + 1, device: 2}
          next: {x: y}
          count: 3
    output: {file: out.h5, save: [it.x]}
"""


@pytest.fixture
def pinned(lapipe):
    lapipe.data(A=2 * np.eye(100))
    return PINNED


def machine(lapipe, text):
    return "--machine", lapipe.job(text, "machine.yaml")


def test_logical_devices_share_their_cards_memory(lapipe):
    whole = lapipe.plan(SMALL)["memory_bytes"]
    plan = lapipe.plan(SMALL, "--devices", "0,0,0,0")
    assert (len(plan["peak_bytes"]), plan["memory_bytes"]) == (4, whole // 4)
    plan = lapipe.plan(SMALL, "--machine", "h100x4", "--devices", "3,1,3")
    assert (len(plan["peak_bytes"]), plan["memory_bytes"]) == (3, 39 * GIB)


def test_the_cpus_devices_leave_less_of_the_host_for_spills(lapipe):
    plan = lapipe.plan(SMALL)
    assert plan["host_memory_bytes"] == 0
    limited = lapipe.plan(SMALL, "--devices", "0,0", "--memory", "1MiB")
    assert limited["host_memory_bytes"] == plan["memory_bytes"] // 2 - 2 * 2**20
    for text, size in {"0": 0, "3G": 3 * GIB, "3 GB": 3 * 10**9}.items():
        assert lapipe.plan(SMALL, "--host-memory", text)["host_memory_bytes"] == size


@pytest.mark.parametrize(
    ("line", "status", "phrase"),
    [
        ("--devices 0,,0", 2, "expected ordinals such as 0 or 0,1,2,3, not '0,,0'"),
        ("--devices 0-3", 2, "expected ordinals"),
        ("--devices " + ",".join("0" * 65), 2, "at most 64 devices"),
        ("--devices 0,1", 3, "no device 1; the cpu backend sees 1, and 0,0 makes two"),
        ("--machine h100x2 --devices 0,2", 3, "no device 2; the --machine has 2"),
        ("--machine h100x3", 2, "neither a file nor one of h100x1, h100x2, h100x4 or h100x8"),
        ("--machine .", 1, "--machine"),
        ("--memory 0", 2, "expected a size"),
        ("--host-memory -1", 2, "expected a size"),
        ("--scratch=", 2, "the path is empty"),
    ],
)
def test_a_wrong_choice_is_refused(lapipe, line, status, phrase):
    done = lapipe("plan", lapipe.job(SMALL), "--backend", "cpu", *line.split(), status=status)
    assert phrase in done.stderr


@pytest.mark.parametrize("command", ["plan", "check"])
def test_a_described_machine_loads_no_backend(lapipe, command):
    traced = {"LD_DEBUG": "files"}
    loaded = lapipe(command, lapipe.job(SMALL), "--machine", "h100x8", env=traced).stderr
    assert "libyaml" in loaded
    assert not re.search(r"lapipe-\w+\.so|libcuda", loaded)


@pytest.mark.parametrize("command", ["run", "plan", "check"])
def test_a_pin_beyond_the_devices_is_an_error_at_its_place(lapipe, pinned, command):
    done = lapipe(command, lapipe.job(pinned), "--backend", "cpu", "--devices", "0,0", status=1)
    assert "job.yaml:9:34: error: there is no device 2: the job has 2 devices" in done.stderr


def test_check_judges_pins_only_if_it_is_told_the_devices(lapipe, pinned):
    lapipe.check(pinned)
    lapipe.check(pinned, "--machine", "h100x4")
    (report,) = json.loads(
        lapipe.check(pinned, "--machine", "h100x2", "--format", "json", status=1).stdout
    )
    assert [found["line"] for found in report["diagnostics"]] == [9]


def test_a_pinned_job_is_verified_and_its_devices_recorded(device, pinned):
    done = device.run(pinned, "--devices", "0,0,0", "--verify")
    assert "relative difference from the CPU 0.00e+00" in done.stderr
    np.testing.assert_array_equal(device.results()["it/x"], 4 * np.eye(100) + 3)
    with h5py.File(device.folder / "out.h5") as file:
        assert file["lapipe"].attrs["devices"] == "0,0"  # the second has no work


def test_a_machine_file_gives_the_plan_its_figures(lapipe, pinned):
    described = """
        devices:
          count: 3
          model: Abacus
          memory: 2 GB
          arithmetic: 2 Mflop/s
          latency: 0
          start_first: 500 ms
        links: {between_devices: 80 kB/s, latency: 0.25 s}
        host: {spill_memory: 0}
        files: {read: 40 kB/s}
    """
    plan = lapipe.plan(pinned, *machine(lapipe, described))
    assert (plan["machine"], len(plan["peak_bytes"])) == ("Abacus", 3)
    assert (plan["memory_bytes"], plan["host_memory_bytes"]) == (2 * 10**9, 0)
    seconds = {
        task["op"]: task["predicted_seconds"] for task in plan["tasks"] if task["bytes"] >= 80000
    }
    assert [seconds[op] for op in ("read", "gemm", "transfer")] == [2, 1, 1.25]
    assert lapipe.plan(pinned, *machine(lapipe, described), "--memory", "1G")["memory_bytes"] == GIB


@pytest.mark.parametrize(
    ("keys", "teraflops"),
    [
        ("", [50, 57, 50, 57]),
        ("arithmetic: 2 Tflop/s", [2, 2, 2, 2]),
        ("arithmetic_float32: 8 Tflop/s", [8, 57, 8, 57]),
        ("arithmetic_float32: 8 Tflop/s, arithmetic: 2 Tflop/s", [8, 2, 8, 2]),
        ("arithmetic_complex64: 3 Tflop/s, arithmetic_complex128: 1 Tflop/s", [50, 57, 3, 1]),
    ],
)
def test_each_type_has_its_own_rate(lapipe, keys, teraflops):
    types = ["float32", "float64", "complex64", "complex128"]
    job = {
        "inputs": {
            t: {"file": "no.h5", "dataset": t, "shape": [4096] * 2, "dtype": t} for t in types
        },
        "steps": {f"{t}_square": f"{t} @ {t}" for t in types},
        "output": {"file": "out.h5", "save": [f"{t}_square" for t in types]},
    }
    tasks = lapipe.plan(job, *machine(lapipe, f"devices: {{latency: 0, {keys}}}"), "--no-rewrite")[
        "tasks"
    ]
    rates = {t["step"]: t["flops"] / t["predicted_seconds"] for t in tasks if t["op"] == "gemm"}
    assert [rates[f"{t}_square"] / 1e12 for t in types] == pytest.approx(teraflops, rel=1e-4)


def test_a_transfer_between_nodes_takes_the_slower_link(lapipe, pinned):
    described = """
        devices: {count: 2}
        links: {between_devices: 80 kB/s, latency: 0.25 s}
        nodes: {count: 3, link: 8 kB/s, latency: 2 s}
    """

    def seconds(devices):
        plan = lapipe.plan(pinned, *machine(lapipe, described), "--devices", devices)
        return {task["predicted_seconds"] for task in plan["tasks"] if task["op"] == "transfer"}

    assert (max(seconds("4,0,5")), max(seconds("1,0,2"))) == (1.25, 12)


def test_a_slow_network_keeps_a_product_on_one_node(lapipe):
    steps = {"A": "rand((36000, 36000), seed=1)", "x": "max(cholesky(A @ A))"}
    job = {"steps": steps, "output": {"file": "out.h5", "save": ["x"]}}

    def used(link):
        described = machine(lapipe, f"{{devices: {{count: 2}}, nodes: {{count: 2, link: {link}}}}}")
        return {task["device"] for task in lapipe.plan(job, *described)["tasks"]}

    assert used("200 GB/s") > used("10 MB/s") == {0, 1}


@pytest.mark.parametrize(
    "steps", [{"G": "X.T @ X", "total": "sum(X * X)"}, {"Y": "X * 2", "Z": "X * 3"}]
)
def test_cheap_steps_stay_with_the_large_input_that_they_share(lapipe, steps):
    with h5py.File(lapipe.folder / "in.h5", "w") as file:
        file.create_dataset("X", (786432, 16), float, fillvalue=1)[0] = 2
    job = {
        "inputs": {"X": "in.h5:/X"},
        "steps": steps,
        "output": {"file": "out.h5", "save": [*steps]},
    }
    described = machine(lapipe, "{devices: {count: 1}, nodes: {count: 2, link: 5 GB/s}}")
    tasks = lapipe.plan(job, *described, "--devices", "0,1")["tasks"]
    assert sum(task["bytes"] for task in tasks if task["op"] == "transfer") < 2**20


def test_the_manuals_machine_file_is_the_built_in_one(lapipe, pinned):
    text = re.search(r"```yaml\n(devices:.*?)```", (ROOT / "docs/devices.md").read_text(), re.S)[1]
    built_in = lapipe.plan(pinned, "--machine", "h100x8")
    assert lapipe.plan(pinned, *machine(lapipe, text)) == built_in
    assert lapipe.plan(pinned, *machine(lapipe, "devices: {count: 8}")) == built_in


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("devices: 8", "1:10: error: 'devices' must be a mapping"),
        ("device: {count: 2}", "did you mean 'devices'?"),
        ("links: {latncy: 1 us}", "1:9: error: unknown key 'latncy' in 'links'"),
        ("devices: {count: 0}", "1:18: error: 'count' must be from 1 to 64"),
        ("devices: {memory: 80}", "1:19: error: 'memory' must be a size such as 80 GiB"),
        ("devices: {arithmetic: 5 GB/s}", "must be a rate such as 57 Tflop/s, not '5 GB/s'"),
        ("links: {to_host: 100 Gb/s}", "must be a rate in bytes"),
        ("files: {read: 0 GB/s}", "1:15: error: 'read' cannot be as low as 0 GB/s"),
        ('devices: {model: "a\\nb"}', "'model' must be one line"),
        ("devices: {shared_memory: 1 KiB}", "1:26: error: a GPU has at least 48.0 KiB"),
        ("nodes: 2", "write nodes: {count: 8}"),
        ("{devices: {count: 8}, nodes: {count: 9}}", "9 nodes of 8 devices are more than the 64"),
        ("[1, 2]", "a machine must be a mapping"),
    ],
)
def test_a_wrong_machine_file_is_reported_at_its_place(lapipe, text, message):
    stderr = lapipe.check(SMALL, *machine(lapipe, text), status=1).stderr
    assert stderr.startswith("machine.yaml:")
    assert message in stderr


RELAY = """
    inputs:
      A: {file: absent.h5, dataset: /A, shape: [1000, 1000]}
    steps:
      B: {expr: A @ A, device: 0}
      C: {expr: B @ B, device: 1}
      aside: {expr: sum(B), device: 0}
      it:
        loop:
          start: {x: ones(1000)}
          steps:
            y: {expr: B @ x, device: 0}
            z: {expr: C @ y, device: 1}
          next: {x: z}
          count: 7
    output: {file: out.h5, save: [it.x, aside]}
"""
PAIR = ("--machine", "h100x2", "--devices", "0,1", "--no-rewrite")


def runs(plan, task):
    """How often a task runs, in a plan whose loops do not nest."""
    body = plan["bodies"][task["body"]] if "body" in task else None
    return body["passes"] if body and task["id"] != body["begin"] else 1


def test_the_totals_are_those_of_the_tasks_in_every_pass(lapipe):
    plan = lapipe.plan(RELAY, *PAIR)

    def total(key, **conditions):
        chosen = [task for task in plan["tasks"] if conditions.items() <= task.items()]
        return sum(task[key] * runs(plan, task) for task in chosen)

    for index, work in enumerate(plan["devices"]):
        assert work["flops"] == total("flops", device=index) > 2e9
        busy = total("predicted_seconds", device=index, kind="compute")
        assert work["busy_seconds"] == pytest.approx(busy, rel=1e-4)
        assert work["sent_bytes"] == total("bytes", **{"from": index})
        assert work["received_bytes"] == total("bytes", to=index)
    assert [work["read_bytes"] for work in plan["devices"]] == [8e6, 0]
    flows = {(flow["from"], flow["to"]): flow["bytes"] for flow in plan["transfers"]}
    assert flows == {(0, 1): total("bytes", to=1), (1, 0): total("bytes", to=0)}
    assert plan["transfer_bytes"] == sum(flows.values()) >= 8e6 + 2 * 7 * 8000
    assert plan["spills"] == []


def test_the_critical_path_is_the_longest_chain_of_edges(lapipe):
    plan = lapipe.plan(RELAY, *PAIR)
    tasks, path = plan["tasks"], plan["critical_path"]
    seconds = [task["predicted_seconds"] * runs(plan, task) for task in tasks]
    finish = []
    for task, own in zip(tasks, seconds, strict=True):
        finish.append(own + max((finish[earlier] for earlier in task["after"]), default=0))
    assert path["seconds"] == pytest.approx(max(finish), rel=1e-4)
    assert path["seconds"] == pytest.approx(sum(seconds[i] for i in path["tasks"]), rel=1e-4)
    assert all(a in tasks[b]["after"] for a, b in itertools.pairwise(path["tasks"]))
    steps = [step["step"] for step in path["steps"]]
    assert steps[:3] == ["A", "B", "C"]
    assert "aside" not in steps


def test_spills_are_shown_apart_from_transfers(lapipe):
    steps = {f"x{i}": {"expr": f"randn((500, 500), seed={i})", "device": 0} for i in range(6)}
    steps["total"] = " + ".join(f"norm({name})" for name in steps)
    steps |= {f"y{i}": f"x{i} / total" for i in range(6)}
    job = {"steps": steps, "output": {"file": "out.h5", "save": [f"y{i}" for i in range(6)]}}
    tight = ("--machine", "h100x1", "--memory", "7MiB")
    for budget, place in (("1GiB", "host"), ("0", "scratch")):
        plan = lapipe.plan(job, *tight, "--host-memory", budget)
        assert (plan["transfer_bytes"], plan["transfers"]) == (0, [])
        assert {(flow["from"], flow["to"]) for flow in plan["spills"]} == {(0, place), (place, 0)}
        assert plan[f"peak_{place}_bytes"] > 0
        text = lapipe("plan", "job.yaml", *tight, "--host-memory", budget).stdout
        assert re.search(f"spills to the {place}.*MiB out and .*MiB back", text)


def test_text_and_dot_show_the_devices_and_the_routes(lapipe):
    text = lapipe("plan", lapipe.job(RELAY), *PAIR).stdout
    assert re.search(r"transfer 0>1 +7.63 MiB .* B ", text)
    assert re.search(r"\n +1 +2.01 Gflop .* MiB +0 B ", text)
    assert re.search(r"from 0 to 1: 7.\d\d MiB in \d+ transfers", text)
    assert re.search(r"critical path: .*\n.* in +1 task +A\n", text)
    dot = lapipe("plan", "job.yaml", *PAIR, "--format", "dot").stdout
    for phrase in ("device 1: 2.01 Gflop", "transfers from 0 to 1: 7.", "t0 [color=red"):
        assert phrase in dot
    if shutil.which("dot"):
        subprocess.run(["dot", "-Tcanon"], input=dot, text=True, capture_output=True, check=True)


def test_the_text_of_a_long_plan_is_short_and_keeps_the_costliest_step(lapipe):
    steps = {"x0": "randn((200, 200), seed=1)"}
    for i in range(1, 1000):
        steps[f"x{i}"] = {"expr": f"x{i - 1} @ x{i - 1}", "device": i * i % 31 % 8}
    steps["heavy"] = {"expr": "x999[0, 0] * sum(cholesky(2 * eye(9000)))", "device": 0}
    job = {"steps": steps, "output": {"file": "out.h5", "save": ["heavy"]}}
    text = lapipe("plan", lapipe.job(job), "--machine", "h100x8", "--no-rewrite").stdout
    assert len(text.splitlines()) < 110
    assert re.search(r"potrf .* heavy\n", text)
    assert "from \\ to" in text
    assert text.splitlines()[-1].startswith("predicted time")
    counts = re.findall(r"^ +(\d+) ", text.split("\n\n")[1], re.MULTILINE)
    assert f"\n{sum(map(int, counts))} tasks in" in text


def test_measured_rates_replace_only_those_that_their_file_gives(lapipe):
    def plan(rates, status=0):
        env = {"LAPIPE_RATES": str(lapipe.job(rates, "rates.yaml"))}
        options = ("--backend", "cpu", "--format", "json")
        return lapipe("plan", lapipe.job(SMALL), *options, env=env, status=status)

    own = json.loads(plan("devices: {start_first: 1 s}").stdout)
    slow = json.loads(plan("devices: {start_first: 3 s, count: 8, memory: 1 KiB}").stdout)
    assert slow.pop("predicted_seconds") == pytest.approx(own.pop("predicted_seconds") + 2)
    assert slow == own and own["machine"].startswith("CPU")
    assert "rates.yaml:1:15" in plan("files: {read: fast}", status=1).stderr
