"""Run a case in lapipe."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

import h5py
from processes import Command, run_process

from surveys import data
from surveys.case import Instance

REPEATS = 5


@dataclass(frozen=True)
class Lapipe:
    program: Path
    backend: str
    folder: Path

    def run(self, instance: Instance, *options: str) -> Path:
        job, output = (self.folder / f"{instance.name}.{end}" for end in ("yaml", "out.h5"))
        inputs = {
            source.name: {"file": f"{instance.name}.h5", "dataset": source.name}
            | ({"is": "spd"} if source.kind == "covariance" else {})
            for source in instance.inputs
        }
        sections = {"params": instance.sizes, "inputs": inputs, "steps": instance.steps}
        text = {name: section for name, section in sections.items() if section}
        text["output"] = {"file": output.name, "save": instance.results}
        job.write_text(json.dumps(text, indent=2))
        command: Command = [self.program, "run", job, "--backend", self.backend, *options]
        run_process([*command, "--quiet", "--no-sync", "--force"])
        return output

    def results(self, instance: Instance) -> tuple[list[data.Array], int]:
        """Samples of the results, and the bytes of the whole results."""
        output = self.run(instance)
        with h5py.File(output, "r") as file:
            results = [file[name.replace(".", "/")][()] for name in instance.results]
        output.unlink()
        return data.sample(instance, results), sum(result.nbytes for result in results)

    def time(self, instance: Instance) -> tuple[float, list[str]]:
        """The seconds of the arithmetic, and a line for each task of the first run."""
        output = self.run(instance, "--repeat", str(REPEATS))
        with h5py.File(output, "r") as file:
            seconds = float(file["lapipe"].attrs["compute_seconds"])
            tasks = [
                f"{row['seconds'] * 1e3:9.3f} ms  {(row['op'] + b': ' + row['algorithm']).decode()}"
                for row in file["lapipe/timing"][()]
                if row["kind"] == b"compute"
            ]
        output.unlink()
        return seconds, tasks
