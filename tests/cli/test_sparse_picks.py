"""Rows and columns that are picked from a sparse matrix, and a sum that must be left dense."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from test_sparse import MACHINES, N, compare, job_of, operands


@pytest.mark.parametrize("machine", ["whole", "three"])
def test_a_few_lines_as_a_dense_array(lapipe, machine):
    arrays = operands(np.complex128) | {"few": np.arange(N) % 11 == 7}
    picks = ["[[3, 5]]", "[:, few]", "[[9, -1, 5]]", "[:, [7, 2, 7]]", "[::-1, [50, 7]].T[::-1]"]
    picks += ["[keep][:, some[::4]]", "[some[::-4]][:, [9, 7]] + 1"]
    matrices = ["A", "B", "(conj(A) * x - B / y[:, None])", "(A != 0)"]
    formulas = [matrix + pick for matrix in matrices for pick in picks]
    compare(lapipe, formulas, arrays, *MACHINES[machine], stay_sparse=False)


def test_only_the_picked_lines_are_read(lapipe):
    size = 100_000
    k = scipy.sparse.diags([1.0, np.arange(size), 2], [-1, 0, 1], (size, size), format="csr")
    job = job_of(lapipe, {"rows": "K[[3, 5]]", "columns": "K[:, [70, 9]]"}, {"K": k})
    tasks = lapipe.plan(job)["tasks"]
    assert sum(task["bytes"] for task in tasks if task["op"].startswith("read")) < 64 * size
    lapipe.run(job, "--no-sync")
    assert_array_equal(lapipe.results()["rows"], k[[3, 5]].toarray())
    assert_array_equal(lapipe.results()["columns"], k[:, [70, 9]].toarray())


def test_a_sum_of_large_integers_is_exact(lapipe):
    arrays = operands() | {"label": np.arange(N) % 5}
    formulas = ["sum((A != 0) + label * 10 ** 16 + 1, axis=1)"]
    compare(lapipe, formulas, arrays, stay_sparse=False)
