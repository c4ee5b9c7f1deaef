"""The layer that shows one card as four, and lapipe's CUDA calls under it.

Each test runs on the card, and on a mock of CUDA that copies but computes nothing.
"""

import re
import signal
import subprocess
import time

import numpy as np
import pytest
from conftest import BINARY
from ranks import SETTINGS, Ranks, has_nccl, hidden_files, needs_mpi

BUILD = BINARY.parent
LAYER = BUILD / "fake-gpus.so"
MOCK = BUILD / "mock-cuda.so"
FOUR = ("--devices", "0,1,2,3")

pytestmark = pytest.mark.skipif(
    not (BUILD / "lapipe-cuda.so").exists() or not LAYER.exists(), reason="built without CUDA"
)

# The calls that the layer leaves alone, as it makes no difference which GPU is current.
HARMLESS = r"""
    cudaGet(ErrorString|LastError) | cudaPeekAtLastError | cuda(Driver|Runtime)GetVersion
    | cuda(Stream|Event)Synchronize | cudaEventQuery | cudaStreamUpdateCaptureDependencies
    | cudaLibrary(LoadData|GetKernel|Unload) | cudaFuncGetAttributes | cudaMemGetInfo
    | cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags
    | cudaOccupancyMaxPotentialClusterSize | cudaStreamIsCapturing
    | __cuda(Push|Pop)CallConfiguration | __cuda(Register|Unregister)\w+
    | (cublas|cusolver|cufft|cusparse)GetProperty | cublasGetStatusString | cusolverGetVersion
    | cusolverDn(Create|Destroy)Params | cufftSetAutoAllocation
    | cusparse(GetErrorString|DestroySpMat|DestroyDnVec|SpMV_bufferSize)
"""


def cuda_symbols(path, which):
    listing = subprocess.run(["nm", "-D", which, path], capture_output=True, text=True, check=True)
    return set(re.findall(r" (_*cu\w+)(?:@\S+)?$", listing.stdout, re.MULTILINE))


def test_the_layer_knows_every_call_that_the_backend_makes():
    # cuSOLVERMp is tested on real ranks, which have one GPU each.
    modules = {BINARY, *BUILD.glob("lapipe-*.so")} - {BUILD / "lapipe-cusolvermp.so"}
    imported = set().union(*(cuda_symbols(path, "--undefined-only") for path in modules))
    assert {"cudaMalloc", "cublasDgemm_v2_64", "cusolverDnXpotrf"} <= imported
    unchecked = imported - cuda_symbols(LAYER, "--defined-only")
    unknown = sorted(name for name in unchecked if not re.fullmatch(HARMLESS, name, re.VERBOSE))
    assert unknown == [], "check these in tests/fake_gpus, or list them as harmless"


@pytest.fixture(params=["mock", "cuda"])
def fake(request):
    """A runner under the layer. Its `computes` tells whether results mean anything."""
    computes = request.param == "cuda"
    runner = request.getfixturevalue("gpu" if computes else "lapipe")
    runner.backend = "cuda"
    runner.computes = computes
    runner.environment["LD_PRELOAD"] = str(LAYER) if computes else f"{LAYER}:{MOCK}"
    return runner


def counts(done):
    """How many GPUs worked, and how many direct copies there were between them."""
    found = re.search(r"fake GPUs: no fault; (\d+) worked; (\d+) direct copies", done.stderr)
    assert found, done.stderr
    return int(found[1]), int(found[2])


def plan_product(lapipe, card, dtype, *options):
    """The plan for a product of order 16,384 on a node of four mock cards."""
    lapipe.backend = "cuda"
    lapipe.environment.update(LD_PRELOAD=f"{LAYER}:{MOCK}", MOCK_CUDA_CARD=card)
    matrix = {"file": "absent.h5", "dataset": "A", "shape": [16384, 16384], "dtype": dtype}
    steps = {"x": "norm(A @ A)"}
    job = {"inputs": {"A": matrix}, "steps": steps, "output": {"file": "out.h5", "save": ["x"]}}
    return lapipe.plan(job, *options)


# The H100's rates are measured. The others are data-sheet peaks at the H100's efficiency.
@pytest.mark.parametrize(
    ("card", "float32", "float64"),
    [
        ("H100", 50, 57),
        ("silent", 50, 57),
        ("A100", 19.5 * 50 / 67, 19.5 * 57 / 67),
        ("B200", 75 * 50 / 67, 37 * 57 / 67),
        ("L40S", 91.6 * 50 / 67, 1.43 * 57 / 67),
    ],
)
def test_a_cards_rates_follow_from_its_attributes(lapipe, card, float32, float64):
    for dtype, teraflops in {"float32": float32, "float64": float64}.items():
        tasks = plan_product(lapipe, card, dtype, "--devices", "0")["tasks"]
        (product,) = (task for task in tasks if task["op"] == "gemm")
        rate = product["flops"] / product["predicted_seconds"]
        assert rate == pytest.approx(teraflops * 1e12, rel=0.01)


@pytest.mark.parametrize(
    ("card", "dtype", "devices"),
    [("L40S", "float64", 4), ("L40S", "float32", 1), ("H100", "float64", 1)],
)
def test_a_card_that_is_slow_in_the_jobs_type_gets_more_devices(lapipe, card, dtype, devices):
    assert len(plan_product(lapipe, card, dtype)["peak_bytes"]) == devices


def plant(fake, *fault, **settings):
    return subprocess.run(
        [BUILD / "planted-faults", *fault],
        env={**fake.environment, "MOCK_CUDA_ARGUMENTS": "4,16", **settings},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )


WRONG = "belongs to GPU 1, but GPU 0 is current"
FOREIGN = "points into the memory of GPU 1, but GPU 0 is to use it"
NO_ACCESS = "GPU 0 copies from GPU 0 to GPU 1, but has not enabled peer access to GPU 1"
FAULTS = {
    "instantiate": f"cudaGraphInstantiate: the graph {WRONG}",
    "update": "cudaGraphExecUpdate: the executable graph belongs to GPU 0, but the graph to GPU 1",
    "graph": f"cudaGraphLaunch: the executable graph {WRONG}",
    "graph-stream": f"cudaGraphLaunch: the stream {WRONG}",
    "compiled-stream": f": the stream {WRONG}",
    "compiled-pointer": f": the word at byte 8 of argument 1 {FOREIGN}",
    "kernel-stream": f"cudaLaunchKernel: the stream {WRONG}",
    "kernel-pointer": f"cudaLaunchKernel: the word at byte 8 of argument 1 {FOREIGN}",
    "configured-pointer": f"cudaLaunchKernelExC: the word at byte 8 of argument 1 {FOREIGN}",
    "shared-limit": "65536 bytes of shared memory, but on GPU 0 may have 49152",
    "event": "cudaEventRecord: the event belongs to GPU 1, but the stream to GPU 0",
    "timing": "cudaEventElapsedTime: the event belongs to GPU 1, but the other event to GPU 0",
    "blas": f"cublasDgemm_v2_64: the cuBLAS handle {WRONG}",
    "blas-stream": f"cublasSetStream_v2: the stream {WRONG}",
    "blas-pointer": f"cublasDgemm_v2_64: argument 12 {FOREIGN}",
    "solver": f"cusolverDnXpotrf_bufferSize: the cuSOLVER handle {WRONG}",
    "solver-stream": f"cusolverDnSetStream: the stream {WRONG}",
    "solver-pointer": f"cusolverDnXpotrf: argument 12 {FOREIGN}",
    "memset": f"cudaMemsetAsync: the destination {FOREIGN}",
    "copy-pointer": f"cudaMemcpyAsync: the source {FOREIGN}",
    "pinned": "the destination is pinned for GPU 1 and not portable, but GPU 0 is to use it",
    "peer": NO_ACCESS,
    "peer-reversed": NO_ACCESS,
}


def test_a_program_without_faults_passes_through(fake):
    done = plant(fake)
    assert (done.returncode, counts(done)) == (0, (2, 1))
    assert done.stdout == ("2 3 5 7 3" if fake.computes else "0 0 0 0 0") + ", copied whole\n"


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(fake, fault):
    done = plant(fake, fault)
    assert done.returncode == 99, done.stderr
    assert FAULTS[fault] in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_compiler_takes_over_no_signal(fake, number):
    """An ignored signal stays so, at any moment of a run that compiles."""
    job = fake.job(fake.formulas({"x": "sin(v)"}, v=np.arange(3.0)))
    caches = {"LAPIPE_CACHE": str(fake.folder / "cache"), "CUDA_CACHE_DISABLE": "1"}
    process = subprocess.Popen(
        fake.command(["run", job, "--backend", "cuda", "--quiet"]),
        cwd=fake.folder,
        env=fake.environment | caches,
        preexec_fn=lambda: signal.signal(number, signal.SIG_IGN),
    )
    while process.poll() is None:
        process.send_signal(number)
        time.sleep(0.001)
    assert process.returncode == 0
    assert list((fake.folder / "cache").iterdir())


def test_peer_access_can_be_absent_or_corrupt(fake):
    assert "GPU 0 cannot have peer access to GPU 1" in plant(fake, FAKE_GPUS_NO_PEERS="1").stderr
    assert "copied damaged" in plant(fake, FAKE_GPUS_CORRUPT="0,1").stdout
    assert "copied whole" in plant(fake, FAKE_GPUS_CORRUPT="1,0").stdout


def test_devices_lists_the_peers(fake):
    row = r"\n  2  .* GiB  sm_\d+ +(\S+)\n"
    assert re.search(row, fake("devices").stdout)[1] == "0,1,3"
    assert re.search(row, fake("devices", env={"FAKE_GPUS_NO_PEERS": "1"}).stdout)[1] == "none"


def on(device, formula):
    return {"expr": formula, "device": device}


A = np.random.default_rng(1).standard_normal((300, 300))


def assert_results(fake, **expected):
    if fake.computes:
        for name, value in expected.items():
            np.testing.assert_allclose(fake.results()[name], value, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    "settings",
    [{}, {"FAKE_GPUS_NO_PEERS": "1"}, {"FAKE_GPUS_CORRUPT": "1,2"}, {"LAPIPE_NO_GRAPHS": "1"}],
    ids=str,
)
def test_a_relay_of_products(fake, settings):
    steps = {"B": on(0, "A @ A"), "C": on(1, "B @ A"), "D": on(2, "C @ B"), "E": on(3, "D @ A")}
    done = fake.run(fake.formulas(steps, A=A / 20), "--repeat", 1, env=settings)
    worked, direct = counts(done)
    assert worked == 4
    assert (direct == 0) == ("FAKE_GPUS_NO_PEERS" in settings)
    assert ("GPU 1 straight to GPU 2 arrived damaged" in done.stderr) == (
        "FAKE_GPUS_CORRUPT" in settings
    )
    assert_results(fake, E=np.linalg.matrix_power(A / 20, 6))


def test_loops_on_one_gpu_and_across_two(fake):
    def loop(first, second):
        steps = {"y": on(first, "A @ x"), "z": on(second, "A.T @ y")}
        return {"loop": {"start": {"x": "A[0]"}, "steps": steps, "next": {"x": "z"}, "count": 5}}

    job = fake.formulas({"within": loop(3, 3), "across": loop(1, 2)}, A=A / 30)
    job["output"]["save"] = {"a": "within.x", "b": "across.x"}
    assert counts(fake.run(job, *FOUR, "--no-rewrite"))[0] >= 3
    expected = np.linalg.matrix_power(A.T @ A / 900, 5) @ A[0] / 30
    assert_results(fake, a=expected, b=expected)


def test_a_sweep_whose_plans_put_the_same_task_on_different_gpus(fake):
    wide = "ones((n, 3000))"
    steps = {"P": on(1, f"{wide}.T @ {wide}"), "Q": on(2, f"2 * {wide}.T @ {wide}")}
    steps["x"] = "sum(P @ P) if n % 2 == 1 else sum(Q @ Q)"
    job = {"params": {"n": 1}, "sweep": {"n": [401, 402, 403]}, "steps": steps}
    job["output"] = {"file": "out.h5", "save": ["x"]}
    assert counts(fake.run(job, *FOUR, "--no-rewrite"))[0] >= 2
    assert_results(fake, x=np.array([401, 2 * 402, 403]) ** 2 * 3000.0**3)


def test_a_sweep_that_is_partitioned_over_the_gpus(fake):
    job = fake.formulas({"x": "(A + s * eye(300)) @ A"}, A=A)
    job |= {"params": {"s": 0}, "sweep": {"s": list(range(8))}}
    assert counts(fake.run(job, *FOUR))[0] >= 1
    assert_results(fake, x=[(A + s * np.eye(300)) @ A for s in range(8)])


def layer_for_ranks(fake):
    """A command that starts a rank under the layer, which is for lapipe and not for mpirun."""
    nccl = f":{BUILD / 'mock-nccl.so'}" if has_nccl() else ""
    return ["env", "LD_PRELOAD=" + fake.environment.pop("LD_PRELOAD") + nccl]


@needs_mpi
@pytest.mark.parametrize(
    ("visible", "ordinals"),
    [({}, "0,1,2,3"), ({0: "0,1,2,3", 1: "4,5,6,7"}, "0,1,2,3,0,1,2,3")],
    ids=["all see all", "each has its own"],
)
def test_ranks_share_out_the_gpus_that_they_both_see(fake, visible, ordinals):
    if visible and fake.computes:
        pytest.skip("only the mock has GPUs of any number")
    count = ordinals.count(",") + 1
    steps = {f"s{i}": on(i, f"s{i - 1} @ A" if i else "A @ A") for i in range(count)}
    layer = layer_for_ranks(fake)
    seen = {rank: [f"CUDA_VISIBLE_DEVICES={gpus}"] for rank, gpus in visible.items()}
    ranks = Ranks(fake, 2, {rank: [*layer, *seen.get(rank, [])] for rank in range(2)})
    done = ranks.run(fake.formulas(steps, A=A / 20), "--no-rewrite")
    assert done.stderr.count(f"fake GPUs: no fault; {count // 2} worked") == 2
    assert ",".join(re.findall(r"ordinal (\d) of rank", done.stderr)) == ordinals
    assert ("between ranks by NCCL" in done.stderr) == has_nccl()
    assert_results(fake, s3=np.linalg.matrix_power(A / 20, 5))


@needs_mpi
@pytest.mark.skipif(not has_nccl(), reason="no NCCL")
def test_a_broadcast_by_nccl_its_failure_and_doing_without(fake):
    steps = {"B": on(0, "A @ A"), "C": on(1, "B @ B"), "D": on(2, "B @ B.T")}
    job = fake.formulas(steps, A=A)
    ranks = Ranks(fake, 3, dict.fromkeys(range(3), layer_for_ranks(fake)))
    options = ("--devices", "0,1,2", "--no-rewrite")
    done = ranks.run(job, *options, env={"MOCK_NCCL_FAILS": "1"}, status=3)
    assert done.stderr.count("lapipe: error") == 1
    assert "a transfer by NCCL failed" in done.stderr
    assert not hidden_files(fake.folder)
    assert "by NCCL, 2 of them in broadcasts" in ranks.run(job, *options).stderr
    assert_results(fake, D=A @ A @ A.T @ A.T)
    assert "NCCL" not in ranks.run(job, *options, env={"LAPIPE_NO_NCCL": "1"}).stderr
    assert_results(fake, D=A @ A @ A.T @ A.T)


@needs_mpi
def test_a_leader_without_work_starts_no_gpu(fake):
    layer = layer_for_ranks(fake)
    loop = {"start": {"x": "A[0]"}, "steps": {"y": on(1, "A @ x")}, "next": {"x": "y"}}
    job = fake.formulas({"it": {"loop": {**loop, "count": 3}}}, A=A / 30)
    job["output"]["save"] = {"x": "it.x"}
    done = Ranks(fake, 2, dict.fromkeys(range(2), layer)).run(job, "--devices", 2)
    assert sorted(re.findall(r"fake GPUs: no fault; (\d) worked", done.stderr)) == ["0", "1"]
    assert_results(fake, x=np.linalg.matrix_power(A / 30, 3) @ A[0] / 30)


@needs_mpi
def test_each_rank_on_a_card_has_a_reserve_for_its_context(fake):
    job = fake.formulas({"x": "1"})
    one_context = fake.plan(job, "--devices", 0)["memory_bytes"]
    fake.environment["LAPIPE_DISTRIBUTED"] = "never"  # cuSOLVERMp has a reserve of its own
    ranks = Ranks(fake, 3, dict.fromkeys(range(3), layer_for_ranks(fake)))
    for devices, count in [("0", 3), ("0,0,0,0,0,0", 6)]:
        plan = ranks.plan(job, "--devices", devices)
        assert plan["memory_bytes"] == (one_context - 2 * 2**30) // count
    for_nccl = 2**30 * has_nccl()
    assert ranks.plan(job, "--devices", "0,1,2")["memory_bytes"] == one_context - for_nccl


def filling_job(runner, share):
    """Gives each of three devices a matrix that leaves 128 MiB of its share, and calls cuBLAS."""
    rows = (share - 128 * 2**20) // (8 * 2**16)
    steps = {}
    for i in range(3):
        steps[f"M{i}"] = on(i, f"rand(({rows}, 2**16), seed={i})")
        steps[f"P{i}"] = on(i, f"M{i} @ rand((2**16, 8), seed=9)")
        steps[f"m{i}"] = on(i, f"mean(P{i})")
    job = runner.formulas(steps)
    job["output"]["save"] = ["m0", "m1", "m2"]
    return job


@needs_mpi
def test_three_ranks_can_fill_their_shares_of_one_card(gpu):
    ranks = Ranks(gpu, 3)
    share = ranks.plan(gpu.formulas({"x": "1"}), "--devices", 0)["memory_bytes"]
    job = filling_job(gpu, share)
    devices = ranks.plan(job, "--devices", 0, "--no-rewrite")["devices"]
    assert all(device["peak_bytes"] > share - 256 * 2**20 for device in devices)
    ranks.run(job, "--devices", 0, "--no-rewrite")
    np.testing.assert_allclose(list(gpu.results().values()), [2**14] * 3, rtol=0.01)


@needs_mpi
def test_cray_mpich_is_not_asked_for_its_gpu_library(lapipe):
    site = {"LD_PRELOAD": str(BUILD / "mock-cray-mpich.so"), "MPICH_GPU_SUPPORT_ENABLED": "1"}
    done = lapipe.run(lapipe.formulas({"x": "1 + 1"}), "--mpi", env=SETTINGS | site)
    assert "mock Cray MPICH: MPICH_GPU_SUPPORT_ENABLED=0" in done.stderr
    assert lapipe.results() == {"x": 2}


def test_under_mps_no_conditional_node_holds_a_cooperative_launch(fake):
    # The inner loop is a bundle of many blocks, and the sort keeps the outer one out of it.
    inner = {"start": {"y": "x"}, "next": {"y": "A @ y / norm(y)"}, "count": 3}
    outer = {"start": {"x": "A[0]"}, "steps": {"inner": {"loop": inner}}, "count": 2}
    outer["next"] = {"x": "sort(inner.y)"}
    matrix = np.random.default_rng(2).standard_normal((1024, 1024))
    job = fake.formulas({"outer": {"loop": outer}}, A=matrix)
    job["output"]["save"] = {"x": "outer.x"}
    unaware = fake.run(job, env={"FAKE_GPUS_MPS": "unreported"}, status=99)
    assert "under MPS a conditional node may hold no cooperative launch" in unaware.stderr
    assert "warning" not in fake.run(job, env={"FAKE_GPUS_MPS": "1"}).stderr
    x = matrix[0]
    for _ in range(2):
        for _ in range(3):
            x = matrix @ x / np.linalg.norm(x)
        x = np.sort(x)
    assert_results(fake, x=x)


def test_a_profiler_is_told_of_each_segment_and_task(fake):
    job = fake.formulas({"x": "tanh(A)"}, A=A)
    told = fake.run(job, env={"NVTX_INJECTION64_PATH": str(BUILD / "mock-profiler.so")}).stderr
    ranges = re.findall("range begins: (.*)", told)
    assert ranges == ["prepare from 'x'", "elementwise 'x'", "run from 'x'"]
    assert told.count("range ends") == 3


def test_the_devices_test_fails_a_gpu_that_does_not_compute(lapipe):
    mocked = {"LD_PRELOAD": f"{LAYER}:{MOCK}"}
    done = lapipe("devices", "--test", "--devices", 2, env=mocked, status=3)
    assert "device 0 (GPU 2): FAILED (element [0, 0] of a product is 0, not" in done.stderr
    assert "WHICH FAILED" in done.stdout


@pytest.fixture
def card(gpu):
    """As `fake`, for what needs arithmetic to get to its end."""
    gpu.environment["LD_PRELOAD"] = str(LAYER)
    gpu.computes = True
    return gpu


def test_every_library_on_a_gpu_other_than_the_first(card):
    S = A @ A.T + 300 * np.eye(300)
    steps = {
        "chol": on(1, "solve(S, A, assume=spd)"),
        "lu": on(2, "solve(S, A)"),
        "batch": on(3, "inv(stack([S[:8, :8], S[8:16, 8:16]]))"),
        "w": on(1, "eigvalsh(S)"),
        "s": on(2, "svdvals(A)"),
        "fit": on(3, "lstsq(A[:, :20], A[:, 20])"),
        "order": on(1, "cumsum(sort(reshape(A, (90000,))))"),
    }
    assert counts(card.run(card.formulas(steps, A=A, S=S), *FOUR))[0] >= 3
    assert_results(
        card,
        chol=np.linalg.solve(S, A),
        lu=np.linalg.solve(S, A),
        batch=np.linalg.inv([S[:8, :8], S[8:16, 8:16]]),
        w=np.linalg.eigvalsh(S),
        s=np.linalg.svd(A, compute_uv=False),
        fit=np.linalg.lstsq(A[:, :20], A[:, 20], rcond=None)[0],
        order=np.cumsum(np.sort(A.ravel())),
    )


def test_the_devices_test_passes(card):
    done = card("devices", "--test")
    assert counts(done)[0] == 4
    assert "on 4 of 4 devices" in done.stderr
    assert "29 checks passed" in done.stderr


def test_the_devices_test_passes_without_peer_access(card):
    done = card("devices", "--test", "--devices", "1,3", env={"FAKE_GPUS_NO_PEERS": "1"})
    assert counts(done) == (2, 0)
    assert done.stderr.count("direct no such route") == 2


def test_the_devices_test_finds_a_corrupt_pair(card):
    done = card("devices", "--test", "--devices", "0,1", env={"FAKE_GPUS_CORRUPT": "1,0"}, status=3)
    assert "device 1 to device 0: direct FAILED" in done.stderr
    assert "1 of 7 checks failed" in done.stderr
