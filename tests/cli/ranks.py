"""Runs lapipe under mpirun, with all ranks on this machine."""

import dataclasses
import functools
import os
import re
import shutil
import subprocess

import pytest
from conftest import BINARY, Runner

needs_mpi = pytest.mark.skipif(
    not (BINARY.parent / "lapipe-mpi.so").exists() or not shutil.which("mpirun"), reason="no MPI"
)

SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_orte_execute_quiet": "1",
    # Shared memory and loopback alone.
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_plm_rsh_agent": "false",
    # Containers forbid reading another process's memory.
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    # mpirun would sleep for seconds after a rank has failed.
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "HWLOC_COMPONENTS": "-gl,-opencl",
    # Open MPI leaks, from plugins that are unloaded by the time that a suppression could name them.
    "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":detect_leaks=0",
}

MPIRUN = ["mpirun", "--oversubscribe", "--bind-to", "none"]
# From version 5 on, mpirun cannot be told to leave this out.
EPILOGUE = re.compile(r"^-+\nprterun detected .*?^-+\n", re.MULTILINE | re.DOTALL)


class Ranks(Runner):
    """Like `runner`, on `count` ranks and with --mpi. By rank, `before` has a command that starts
    lapipe, and `after` more arguments."""

    def __init__(self, runner, count, before=None, after=None, flag=("--mpi",)):
        self.folder = runner.folder
        self.backend = runner.backend
        self.environment = {**runner.environment, **SETTINGS}
        self.count, self.before, self.after, self.flag = count, before or {}, after or {}, flag

    def command(self, arguments):
        command = list(MPIRUN)
        for rank in range(self.count):
            command += [":"] * (rank > 0) + ["-np", 1, *self.before.get(rank, ())]
            command += [BINARY, *arguments, *self.flag, *self.after.get(rank, ())]
        return list(map(str, command))

    def __call__(self, *arguments, **options):
        done = super().__call__(*arguments, **options)
        return dataclasses.replace(done, stderr=EPILOGUE.sub("", done.stderr))


@functools.cache
def has_nccl():
    module = BINARY.parent / "lapipe-nccl.so"
    command = ["ldd", module]
    return module.exists() and b"not found" not in subprocess.check_output(command)


def with_a_gpu_each(runner, count):
    """Ranks that NCCL takes for hosts of their own, on one card and over loopback. On the CPU
    backend they are like any others."""
    if runner.backend == "cpu":
        return Ranks(runner, count)
    if not has_nccl():
        pytest.skip("no NCCL")
    ranks = Ranks(runner, count, {r: ["env", f"NCCL_HOSTID=host{r}"] for r in range(count)})
    ranks.environment |= {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
    return ranks


def note_process_ids(ranks):
    """Each rank then leaves its own in the file RANK.pid."""
    for rank in range(ranks.count):
        noting = ["sh", "-c", f'echo $$ > {rank}.pid; exec "$@"', "sh"]
        ranks.before[rank] = [*ranks.before.get(rank, ()), *noting]
    return ranks


def hidden_files(folder):
    return [path.name for path in folder.rglob(".*")]
