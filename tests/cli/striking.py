"""Drives lapipe-faulty (tests/faults), which strikes a run at its Nth call of some kind."""

import contextlib
import dataclasses
import os
import resource
import signal
import subprocess

from conftest import BINARY

# Unless this is set, a test strikes at about as many calls as it says, evenly spread.
EVERY_CALL = bool(os.environ.get("LAPIPE_EVERY_FAULT"))


@dataclasses.dataclass
class Strike:
    call: int
    name: str = ""  # of the function that was struck; empty if the run made fewer calls
    status: int = 0
    calls: int = 0
    leaks: list = dataclasses.field(default_factory=list)
    output: str = ""


class Striker:
    def __init__(self, process):
        self.process = process

    def run(self, kind, call, blow):
        """`blow` is "once", "always", a signal, or a function to call during a pause."""
        word = signal.SIGSTOP if callable(blow) else blow
        order = f"{kind} {call} {word if isinstance(word, str) else int(word)}"
        print(order, file=self.process.stdin, flush=True)
        strike = Strike(call)
        for line in self.process.stdout:
            tag, _, rest = line.strip().partition(" ")
            if tag == "@struck":
                strike.name = rest
            elif tag == "@calls":
                strike.calls = int(rest)
            elif tag == "@leaked":
                strike.leaks.append(rest)
            elif tag == "@stopped":
                try:
                    blow()
                finally:
                    os.kill(int(rest), signal.SIGCONT)
            elif tag == "@ended":
                strike.status = int(rest)
                assert "Sanitizer" not in strike.output, strike.output
                assert "runtime error" not in strike.output, strike.output
                return strike
            else:
                strike.output += line
        raise AssertionError(f"lapipe-faulty has ended: {strike}")

    def count(self, kind):
        """Makes a run that nothing strikes, and gives its number of calls."""
        strike = self.run(kind, 0, "once")
        assert (strike.status, strike.leaks) == (0, []), strike
        return strike.calls

    def calls(self, kind, most):
        """Where to strike. Threads make the number of calls vary a little from run to run."""
        count = self.count(kind)
        return range(1, count + 1, 1 if EVERY_CALL else -(-count // most))


def prepare_for_signals():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # A shell starts background jobs with some signals ignored.
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextlib.contextmanager
def striker(runner, *arguments, bare_disk=False):
    """Runs the runner's job.yaml. A bare disk has no locks, fallocate or unnamed files."""
    environment = {**runner.environment, "OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen(
        [BINARY.parent / "lapipe-faulty", "run", "job.yaml", "--backend", "cpu", *arguments],
        cwd=runner.folder,
        env={**environment, "FAULTS_BARE_DISK": "1"} if bare_disk else environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        preexec_fn=prepare_for_signals,
    ) as process:
        yield Striker(process)
