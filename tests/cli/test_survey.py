"""The survey of bench/ covers every function, and its cases agree with NumPy."""

import re
import subprocess
import sys
from pathlib import Path

BENCH = Path(__file__).parents[2] / "bench"


def test_every_function_has_a_case(lapipe):
    functions = set(re.findall(r"^  (\w+)\(", lapipe("ops").stdout, re.MULTILINE))
    families = "batches", "elementwise", "fourier", "loops", "dense"
    cases = "".join((BENCH / "surveys" / f"{family}.py").read_text() for family in families)
    assert len(functions) > 90
    assert functions - set(re.findall(r"(\w+)\(", cases)) == set()


def test_cases_agree_with_numpy(lapipe):
    names = "kmeans", "batch_svd_3x3", "softmax"
    options = "--device", "cpu", "--scales", "small", "--lapipe", lapipe.binary
    command = [sys.executable, BENCH / "survey.py", *options, "--only", *names]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "| all | 3 |" in printed
