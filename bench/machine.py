"""Describe the hardware and the libraries without loading any of them."""

from __future__ import annotations

import importlib.metadata
import os
import platform
import shutil
from collections.abc import Collection

from processes import ProcessError, run_process


def describe_gpus() -> str:
    if shutil.which("nvidia-smi") is None:
        return "no GPU"
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        cards = run_process(query).stdout.splitlines()
    except ProcessError:
        return "no GPU that nvidia-smi can query"
    return "; ".join(card.replace(", ", ", driver ") for card in cards)


def describe_hardware() -> str:
    return f"{describe_gpus()}, {len(os.sched_getaffinity(0))} cores"


def describe_libraries(modules: Collection[str]) -> str:
    versions = set()
    for distribution in importlib.metadata.distributions():
        name = distribution.name or ""
        # CuPy's distributions are named after the toolkit, such as cupy-cuda13x.
        if name.lower().split("-cuda")[0] in modules:
            versions.add(f"{name} {distribution.version}")
    return ", ".join([f"Python {platform.python_version()}", *sorted(versions)])
