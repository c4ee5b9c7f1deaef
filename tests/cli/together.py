"""Runs several checks as one job, whose kernels are then compiled side by side.

A check is a generator. It yields its steps, its input arrays and the algorithm of a task that its
plan must have, as "op: name"; it is then sent its results.
"""

import contextlib
import re


def run_together(runner, checks):
    """Gives what lapipe printed."""
    steps, arrays, wanted, results = {}, {}, [], []
    for index, check in enumerate(checks):
        own_steps, own_arrays, task = next(check)
        names = [name for key in own_steps for name in key.split(", ")]
        pattern = re.compile(rf"(?<![.=])\b({'|'.join([*names, *own_arrays])})\b")
        for key, formula in own_steps.items():
            steps[pattern.sub(rf"\1_{index}", key)] = pattern.sub(rf"\1_{index}", formula)
        arrays |= {f"{name}_{index}": array for name, array in own_arrays.items()}
        wanted.append(task)
        results.append({name: f"{name}_{index}" for name in names})
    job = runner.formulas(steps, **arrays)
    job["output"]["save"] = [path for paths in results for path in paths.values()]
    done = runner.run(job, "--no-sync", "--force")
    tasks = [task for task in runner.plan(job)["tasks"] if "algorithm" in task]
    found = runner.results()
    for index, check in enumerate(checks):
        own = [f"{t['op']}: {t['algorithm']}" for t in tasks if t["step"].endswith(f"_{index}")]
        assert any(re.match(wanted[index], task) for task in own), (wanted[index], own)
        with contextlib.suppress(StopIteration):
            check.send({name: found[path] for name, path in results[index].items()})
    return done.stderr
