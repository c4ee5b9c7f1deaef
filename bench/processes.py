"""Run a process and measure it.

A child's peak memory starts from its parent's, so the launcher loads no array library: whatever
needs one is a script of its own.
"""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

BENCH = Path(__file__).resolve().parent

Command = Sequence[str | Path]


class ProcessError(Exception):
    """A process failed. The message has its command and its standard error."""


@dataclass(frozen=True)
class Finished:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    stdout: str


def run_process(command: Command, environment: Mapping[str, str] | None = None) -> Finished:
    words = [str(word) for word in command]
    variables = {**os.environ, **(environment or {})}
    # Files, since a full pipe would block the child while wait4 waits for it.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        start = time.perf_counter()
        child = subprocess.Popen(words, stdout=stdout, stderr=stderr, env=variables, cwd=BENCH)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        stderr.seek(0)
        if child.returncode != 0:
            raise ProcessError(
                f"{shlex.join(words)} ended with status {child.returncode}:\n"
                + stderr.read().decode(errors="replace")
            )
        cpu_seconds = usage.ru_utime + usage.ru_stime
        return Finished(seconds, cpu_seconds, usage.ru_maxrss * 1024, stdout.read().decode())


def run_script(name: str, *arguments: str | Path) -> str:
    return run_process([sys.executable, BENCH / name, *arguments]).stdout
