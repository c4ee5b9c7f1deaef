"""Run cases in a peer library, which has a process of its own."""

from __future__ import annotations

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from surveys import data
from surveys.case import Instance
from surveys.libraries import LIBRARIES, Function, Library

LONG_SECONDS = 0.5
BURSTS, LONGEST_BURST, BURST_SECONDS = 3, 20, 0.02
# The peers share the card with each other and with lapipe.
JAX_MEMORY = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.3"}

Result = TypeVar("Result")
Outcomes = dict[str, Result | str]  # by the instance's name; a text says why the library failed


class Worker:
    """The side in the peer's process."""

    library: Library
    instances: list[Instance]
    functions: Outcomes[Function]

    @classmethod
    def prepare(cls, name: str, instances: list[Instance]) -> None:
        os.environ.update(JAX_MEMORY)
        cls.library, cls.instances = LIBRARIES[name](), instances
        with ThreadPoolExecutor() as threads:
            functions = threads.map(lambda each: attempt(cls.library.prepare, each), instances)
            cls.functions = {each.name: f for each, f in zip(instances, functions, strict=True)}

    @classmethod
    def for_each(
        cls, work: Callable[[Instance, Function, list[data.Array]], Result], folder: Path
    ) -> Outcomes[Result]:
        def load_and_work(instance: Instance) -> Result | str:
            function = cls.functions[instance.name]
            if isinstance(function, str):
                return function
            inputs = [cls.library.upload_any(x) for x in data.read_inputs(instance, folder)]
            return work(instance, function, inputs)

        outcomes: Outcomes[Result] = {}
        for instance in cls.instances:
            outcomes[instance.name] = outcome = attempt(load_and_work, instance)
            if isinstance(outcome, str):
                cls.functions[instance.name] = outcome
            cls.library.free_memory()
        return outcomes


def attempt(work: Callable[[Instance], Result], instance: Instance) -> Result | str:
    try:
        return work(instance)
    except Exception as error:  # each library has its own ways to say that it lacks something
        return f"{type(error).__name__}: {str(error).strip()[:100]}".splitlines()[0]


def sample(instance: Instance, function: Function, inputs: list[data.Array]) -> list[data.Array]:
    return data.sample(instance, map(Worker.library.download, function(*inputs)))


def seconds(_: Instance, function: Function, inputs: list[data.Array]) -> float:
    """Short calls are issued in bursts with one wait, as in a long script."""

    def time_calls(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count - 1):
            function(*inputs)
        Worker.library.wait(function(*inputs))
        return (time.perf_counter() - start) / count

    Worker.library.wait(inputs)
    # The first call fills the memory pool, and counts only if it is too long to repeat.
    if (first := time_calls(1)) > LONG_SECONDS:
        return first
    single = time_calls(1)
    burst = min(LONGEST_BURST, int(BURST_SECONDS / single))
    if burst < 2:
        return min(first, single)
    return min(single, statistics.median(time_calls(burst) for _ in range(BURSTS)))


class Peer:
    """The side in the survey's process. Each method starts its work and returns."""

    def __init__(self, name: str, instances: list[Instance], folder: Path) -> None:
        self.folder = folder
        self.process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self.prepared = self.process.submit(Worker.prepare, name, instances)

    def samples(self) -> Future[Outcomes[list[data.Array]]]:
        return self.process.submit(Worker.for_each, sample, self.folder)

    def times(self) -> Future[Outcomes[float]]:
        return self.process.submit(Worker.for_each, seconds, self.folder)
