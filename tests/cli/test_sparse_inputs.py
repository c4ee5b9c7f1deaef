"""The files of sparse matrices: every format means what it does in SciPy, and damage is named."""

import gzip

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_array_equal
from ranks import Ranks, needs_mpi
from reading import assert_input_refused, assert_inputs_read, create, needs, write_user_block

ROWS = np.array([3, 0, 3, 0, 1, 3, 0, 3])
COLUMNS = np.array([5, 2, 0, 2, 4, 5, 1, 3])
BANNER = "%%MatrixMarket matrix coordinate "


def untidy(dtype="f8", layout="csr"):
    """With empty rows and columns, unsorted and repeated entries, and an explicit zero."""
    values = np.array([1, 2, 3, 4, 5, 6, 7, 0]) * (1 - 2j if dtype[0] == "c" else 1)
    if layout == "coo":
        return scipy.sparse.coo_matrix((values.astype(dtype), (ROWS, COLUMNS)), (6, 8))
    lines, indices, count = (ROWS, COLUMNS, 6) if layout == "csr" else (COLUMNS, ROWS, 8)
    order = np.argsort(lines, kind="stable")
    starts = np.searchsorted(lines[order], np.arange(count + 1))
    kind = getattr(scipy.sparse, f"{layout}_matrix")
    return kind((values[order].astype(dtype), indices[order], starts), (6, 8))


def add_group(file, name, matrix, index_type="i4", **storage):
    group = file.create_group(name)
    group.create_dataset("data", data=matrix.data, **storage)
    group.create_dataset("indices", data=matrix.indices.astype(index_type), **storage)
    group.create_dataset("indptr", data=matrix.indptr.astype(index_type), **storage)
    return group


def add_anndata(file, name, matrix, *arguments, **storage):
    group = add_group(file, name, matrix, *arguments, **storage)
    group.attrs.update({"encoding-type": f"{matrix.format}_matrix", "shape": matrix.shape})
    return group


def assert_matrices_read(runner, cases, *arguments):
    """Each as a dense array, and through products on both sides, which read its arrays."""
    assert_inputs_read(runner, cases, *arguments)
    save = {}
    for name, (_, dense) in cases.items():
        save[f"right_{name}"] = f"{name} @ arange({dense.shape[1]})"
        save[f"left_{name}"] = f"{name}.T @ arange({dense.shape[0]})"
    inputs = {name: source for name, (source, _) in cases.items()}
    job = {"inputs": inputs, "output": {"file": "products.h5", "save": save}}
    runner.run(job, "--no-sync", *arguments)
    results = runner.results("products.h5")
    for name, (_, dense) in cases.items():
        assert_array_equal(results[f"right_{name}"], dense @ np.arange(dense.shape[1]), name)
        assert_array_equal(results[f"left_{name}"], dense.T @ np.arange(dense.shape[0]), name)


@pytest.mark.filterwarnings("ignore:The default value for `spmatrix`")
def test_matrix_market(device):
    square = untidy("c16", "coo").toarray()[:, :6]
    lower = np.tril(square, -1)
    matrices = {
        "general": (untidy("f8", "coo"), {}),
        "integer": (untidy("i8", "coo"), {}),
        "complex": (untidy("c16", "coo"), {}),
        "pattern": (untidy("f8", "coo"), {"field": "pattern"}),
        "symmetric": (square + square.T + np.eye(6), {"symmetry": "symmetric"}),
        "skew": ((lower - lower.T).real.astype(int), {"symmetry": "skew-symmetric"}),
        "hermitian": (square + square.conj().T + np.eye(6), {"symmetry": "hermitian"}),
        "zero": (np.zeros((2, 3)), {}),
    }
    cases = {}
    for name, (matrix, options) in matrices.items():
        path = device.folder / f"{name}.mtx"
        scipy.io.mmwrite(path, scipy.sparse.coo_matrix(matrix), **options)
        cases[f"m_{name}"] = (path.name, scipy.io.mmread(path).toarray())
    text = (device.folder / "symmetric.mtx").read_bytes().rstrip()
    (device.folder / "a.mtx.gz").write_bytes(gzip.compress(text[:99]) + gzip.compress(text[99:]))
    cases["zipped"] = ("a.mtx.gz", cases["m_symmetric"][1])
    (device.folder / "typed.mtx").write_bytes(
        b"\xef\xbb\xbf%%matrixmarket MATRIX Coordinate Real General\r\n% a note\r\n\r\n"
        b" 2 100000 4\r\n"
        b"  1\t1e+05  +.5D1 \r\n\r\n% another\r\n2 1 -2. % why\r\n2 02 1e0\r\n1.0 3 7\r\n\r\n "
    )
    typed = np.zeros((2, 100000))
    typed[[0, 1, 1, 0], [-1, 0, 1, 2]] = 5, -2, 1, 7
    cases["typed"] = ("typed.mtx", typed)
    assert_matrices_read(device, cases)


@pytest.mark.threads
def test_matrix_market_numbers_are_rounded_correctly(lapipe):
    rng = np.random.default_rng(0)
    reals = rng.standard_normal(30000) * 10.0 ** rng.integers(-15, 30, 30000)
    words = [f"{real:.{5 + i % 16}{'efg'[i % 3]}}" for i, real in enumerate(reals)]
    # Halfway between two doubles, or so near it that 64 bits cannot tell.
    words += [f"{int(big) + int(np.spacing(big)) // 2}" for big in rng.uniform(2**54, 9e18, 999)]
    halfway = (np.longdouble(x) + np.spacing(x) / 2 for x in rng.uniform(1, 10, 3000))
    words += [np.format_float_positional(x, 18, unique=False) for x in halfway]
    words += ["4.9e-324", "1e-400", "1.7976931348623157E308", "-inf", "NaN", "0.000", "0e99999"]
    lines = [f"1 {i + 1} {word}\n" for i, word in enumerate(words)]
    path = lapipe.folder / "a.mtx"
    head = f"{BANNER}real general\n1 {len(words)} {len(words)}\n"
    path.write_text(head + "".join(lines))
    assert_inputs_read(lapipe, {"a": ("a.mtx", np.array([[float(word) for word in words]]))})
    lines[25000] = lines[33000] = "1 1 1,5\n"
    path.write_text(head + "".join(lines))
    assert_input_refused(lapipe, "a.mtx", "a.mtx: line 25003, '1 1 1,5', has no value")


def test_damage_to_matrix_market_is_named(lapipe):
    causes = {
        "real general\n2 2 1\n3 1 1\n": "line 3, '3 1 1', has an index out of range",
        "real general\n2 2 1\n1 0 1\n": "counts from 1",
        "real general\n2 2 1\n1 1.5 1\n": "does not start with a row and a column",
        "real general\n2 2 1\n1 1\n": "has no value",
        "integer general\n2 2 1\n1 1 1.5\n": "has no value of the type",
        "real general\n2 2 1\n1 1 1 2\n": "has more on it",
        "real general\n2 2 2\n1 1 1\n": "it has 1 of its 2 entries",
        "real general\n2 2 1\n1 1 1\n2 2 2\n": "more entries than the 1",
        "real general\n2 2 1\n1 1 1.2": "its last number may be cut",
        "real general\n2 2 99\n": "too short",
        "real symmetric\n2 3 0\n": "its sizes are wrong",
        "real general\n2147483648 1 0\n": "an axis of 2^31 or more",
    }
    for text, cause in causes.items():
        (lapipe.folder / "a.mtx").write_text(BANNER + text)
        assert cause in lapipe("show", "a.mtx", status=1).stderr
    whole = gzip.compress(f"{BANNER}real general\n2 2 1\n1 1 1\n".encode())
    for damaged in (whole[:-3], whole[:-8] + bytes(4) + whole[-4:]):
        (lapipe.folder / "a.mtx.gz").write_bytes(damaged)
        assert_input_refused(lapipe, "a.mtx.gz", "its gzip stream is cut or wrong")


@needs("npz")
def test_scipy_archives(lapipe):
    bands = scipy.sparse.dia_matrix((np.arange(1.0, 22).reshape(3, 7), [2, -1, -9]), (5, 8))
    matrices = {
        **{layout: untidy("f4", layout) for layout in ("csr", "csc", "coo")},
        **{f"of_{code}": untidy(code) for code in ("b1", "i4", "i8", "c8", "c16")},
        "sparse_array": scipy.sparse.csr_array(untidy()),
        "blocks": untidy().tobsr((3, 2)),
        "bands": bands,
        "zero": scipy.sparse.csc_matrix((3, 2)),
    }
    for i, (name, matrix) in enumerate(matrices.items()):
        scipy.sparse.save_npz(lapipe.folder / f"{name}.npz", matrix, compressed=i % 2)
    cases = {name: (f"{name}.npz", matrix.toarray()) for name, matrix in matrices.items()}
    assert_matrices_read(lapipe, cases)


def test_groups_of_anndata_and_10x(device):
    cases = {}
    with create(device) as file:
        for layout in ("csr", "csc"):
            tidy = untidy("f4", layout).tocoo().asformat(layout)
            for name, matrix in {layout: untidy("f4", layout), f"tidy_{layout}": tidy}.items():
                add_anndata(file, name, matrix)
                add_anndata(file, f"{name}_gzip", matrix, "i8", compression="gzip", chunks=(3,))
                add_anndata(file, f"{name}_library", matrix, "u2", scaleoffset=0)
                old = add_group(file, f"{name}_old", matrix, ">u4")
                old.attrs.update(h5sparse_format=layout, h5sparse_shape=matrix.shape)
                add_group(file, f"{name}_unmarked", matrix)["shape"] = matrix.shape
                for suffix in ("", "_gzip", "_library", "_old", "_unmarked"):
                    cases[name + suffix] = (f"in.h5:/{name}{suffix}", matrix.toarray())
        counts = untidy("i4", "csc")[:, :6]
        add_group(file, "matrix", counts, "i8").update(shape=counts.shape, barcodes=[b"A"] * 6)
        cases["tenx"] = ("in.h5:/matrix", counts.toarray())
    assert_matrices_read(device, cases)


@needs("mat")
def test_matlab_and_octave(lapipe):
    matrices = {code: untidy(code).tocoo().tocsc() for code in ("f8", "c16", "b1")}
    matrices["zero"] = scipy.sparse.csc_matrix((3, 2))
    scipy.io.savemat(lapipe.folder / "v6.mat", matrices)
    scipy.io.savemat(lapipe.folder / "v7.mat", {"Problem": matrices}, do_compression=True)
    with create(lapipe, "v73.mat", userblock_size=512) as matlab, create(lapipe) as octave:
        for name, matrix in matrices.items():
            # With room for one more entry.
            rows, values = np.append(matrix.indices, 0), np.append(matrix.data, True)
            if name == "c16":
                values = values.view([("real", "f8"), ("imag", "f8")])
            values = values.astype("u1") if name == "b1" else values
            group = matlab.create_group(name)
            group.attrs["MATLAB_class"] = np.bytes_("logical" if name == "b1" else "double")
            group.attrs["MATLAB_sparse"] = np.uint64(matrix.shape[0])
            group["jc"] = matrix.indptr.astype("u8")
            if matrix.nnz:
                group.update(ir=rows.astype("u8"), data=values)
            group = octave.create_group(name)
            group.attrs["OCTAVE_NEW_FORMAT"] = np.uint8(1)
            group["type"] = np.bytes_("sparse bool matrix" if name == "b1" else "sparse matrix")
            group.create_group("value").update(
                {"nr": matrix.shape[0], "nc": matrix.shape[1], "cidx": matrix.indptr[:, None]},
                ridx=rows[:, None],
                data=values[:, None],
            )
    write_user_block(lapipe.folder / "v73.mat", b"MATLAB 7.3 MAT-file")
    places = ["v6.mat:", "v7.mat:/Problem", "v73.mat:", "in.h5:"]
    cases = {
        f"{name}_{i}": (f"{place}/{name}", matrix.toarray())
        for name, matrix in matrices.items()
        for i, place in enumerate(places)
    }
    cases["flags"] = ({"file": "v73.mat", "dataset": "b1", "missing": "nan"}, cases["b1_2"][1])
    assert_matrices_read(lapipe, cases)


def test_damage_to_a_group_is_named(lapipe):
    causes = [
        ("indices", [0, 1, 3], "entry 2 has the index 3, which is out of range"),
        ("indices", [1, 0, -1], "entry 2 has the index -1"),
        ("indices", [0, 2**32 + 1, 2], "holds 4294967297, which is out of range"),
        ("indices", [0.0, 1, 2], "/x/indices holds float64"),
        ("indices", [0, 1], "/x/indices has shape (2,), and should have 3 elements"),
        ("indptr", [0, 2, 3], "should have 4 elements"),
        ("indptr", [1, 2, 2, 3], "start at 1"),
        ("indptr", [0, 2, 1, 3], "fall from 2 to 1"),
        ("indptr", [0, 2, 2, 4], "end at 4, but it has 3 entries"),
        ("indptr", [0, 2, 2, 2], "end at 2, but it has 3 entries"),
        ("shape", [3, 3, 3], "does not have two axes"),
        ("shape", [3, -3], "is no shape"),
        ("format", "", "by rows or by columns"),
    ]
    for member, damaged, cause in causes:
        parts = {"data": [1.0, 2, 3], "indices": [0, 1, 2], "indptr": [0, 2, 2, 3]}
        parts |= {"shape": [3, 3], "format": "csr", member: damaged}
        with create(lapipe) as file:
            file.create_group("x").attrs["format"] = parts.pop("format")
            file["x"].update(parts)
        assert cause in lapipe("show", "in.h5:/x", status=1).stderr
        if "entry" in cause:
            assert_input_refused(lapipe, "in.h5:/x", cause)


@pytest.mark.threads
def test_many_entries_are_shared_among_threads(lapipe):
    rng = np.random.default_rng(1)
    count, shape = 700_000, (700, 900)
    rows = np.sort(rng.integers(0, 650, count))
    starts = np.searchsorted(rows, np.arange(701))
    values = rng.integers(1, 9, count).astype("f4")
    matrix = scipy.sparse.csr_matrix((values, rng.integers(0, 900, count), starts), shape)
    dense = matrix.toarray()
    with create(lapipe) as file:
        add_anndata(file, "untidy", matrix, "i8", chunks=True)
        add_anndata(file, "tidy", scipy.sparse.csc_matrix(dense))
    cases = {name: (f"in.h5:/{name}", dense) for name in ("untidy", "tidy")}
    assert_matrices_read(lapipe, cases, "--memory", "4MiB")


def test_parts_of_a_matrix_in_long_chunks(lapipe):
    """Its values are decoded once and kept, whether its indices need decoding or not."""
    dense = np.random.default_rng(4).integers(0, 3, (300, 400)).astype("f4")
    matrix = scipy.sparse.csr_matrix(dense)
    with create(lapipe) as file:
        for name, members in {"A": ["data", "indices"], "B": ["data"]}.items():
            group = add_anndata(file, name, matrix)
            for member in members:
                elements = group.pop(member)[()]
                group.create_dataset(member, data=elements, chunks=(39_000,), compression="gzip")
    save = {
        "sums": "sum(A[1:] + B[:-1], axis=1)",
        "part": "A[::2] * B[1::2]",
        "left": "sum(B, axis=0)",
    }
    job = {"inputs": {"A": "in.h5:/A", "B": "in.h5:/B"}, "output": {"file": "out.h5", "save": save}}
    lapipe.run(job, "--no-sync", "--memory", "256KiB")
    results = lapipe.results()
    assert_array_equal(results["sums"], (dense[1:] + dense[:-1]).sum(axis=1))
    assert_array_equal(results["part"], dense[::2] * dense[1::2])
    assert_array_equal(results["left"], dense.sum(axis=0))


def test_the_options_of_an_input(lapipe):
    first, second = untidy("i4"), untidy("f8", "csc")
    for name, matrix in {"a1.h5": first, "a2.h5": second}.items():
        with create(lapipe, name) as file:
            add_anndata(file, "X", matrix)["data"].attrs["_FillValue"] = matrix.dtype.type(5)
    kept = second.toarray()
    filled = np.where(kept == 5, -1, kept)
    one, both = {"file": "a2.h5", "dataset": "X"}, {"files": "a?.h5", "dataset": "X", "missing": -1}
    cases = {
        "below": (both | {"concatenate": 0}, np.vstack([filled, filled])),
        "beside": (both | {"concatenate": 1}, np.hstack([filled, filled])),
        "turned": (
            one | {"missing": "keep", "order": "column", "dtype": "int32"},
            np.int32(kept.T),
        ),
    }
    assert_matrices_read(lapipe, cases)
    cases = {
        "stacked": (both | {"stack": 0}, np.stack([filled, filled])),
        "sizes": (one | {"attribute": "shape"}, np.array([6, 8])),
    }
    assert_inputs_read(lapipe, cases, "--force")
    assert_input_refused(lapipe, one, "a2.h5:/X/data has 1 missing value")
    assert_input_refused(lapipe, one | {"missing": 0, "is": "lower"}, "is declared lower")


def test_a_sweep_over_matrices_with_other_entries(device):
    matrices = [scipy.sparse.eye(5, k=k) * (k + 1) for k in (0, 2, -2)]
    for i, matrix in enumerate(matrices):
        scipy.io.mmwrite(device.folder / f"k{i}.mtx", matrix)
    output = {"file": "out.h5", "save": {"y": "K @ arange(5)"}}
    device.run({"sweep": {"i": [0, 1, 2]}, "inputs": {"K": "k${i}.mtx"}, "output": output})
    assert_array_equal(device.results()["y"], [matrix @ np.arange(5) for matrix in matrices])


def test_a_sweep_over_more_than_the_memory_holds(lapipe):
    """The first two are read from their files in bands, and the others are dropped and reread."""
    rng = np.random.default_rng(2)
    dense = rng.integers(0, 4, (5, 700, 700)).astype("f4")
    dense[2:] *= dense[2:] > 2
    for i, matrix in enumerate(map(scipy.sparse.csr_matrix, dense)):
        with create(lapipe, f"k{i}.h5") as file:
            if i < 2:
                add_anndata(file, "X", matrix, "i8", chunks=i == 1 or None)
            else:
                flipped = scipy.sparse.csr_matrix(dense[i, :, ::-1])
                add_anndata(file, "X", flipped)["indices"][:] = 699 - flipped.indices
    output = {"file": "out.h5", "save": {"y": "K @ arange(700)"}}
    job = {"sweep": {"i": list(range(5))}, "inputs": {"K": "k${i}.h5:/X"}, "output": output}
    lapipe.run(job, "--no-sync", env={"SLURM_MEM_PER_NODE": "16"})
    assert_array_equal(lapipe.results()["y"], dense @ np.arange(700))


@needs_mpi
def test_several_ranks(lapipe):
    matrix = scipy.sparse.random(900, 800, 0.05, random_state=0).ceil()
    scipy.io.mmwrite(lapipe.folder / "a.mtx", matrix, field="integer")
    output = {"file": "out.h5", "save": {"y": "A @ arange(800)", "z": "A.T @ arange(900)"}}
    Ranks(lapipe, 2).run({"inputs": {"A": "a.mtx"}, "output": output}, "--memory", "256KiB")
    assert_array_equal(lapipe.results()["y"], matrix @ np.arange(800))
    assert_array_equal(lapipe.results()["z"], matrix.T @ np.arange(900))


@pytest.mark.parametrize("index", ["", "[::3, 1::2]"])
def test_a_vast_matrix_is_shown_from_its_entries(lapipe, index):
    text = "integer symmetric\n1000000 1000000 3\n1000000 1 -4\n2 2 9\n1000000 1000000 5\n"
    (lapipe.folder / "a.mtx").write_text(BANNER + text)
    assert "sparse COO, 3 stored entries of a triangle" in lapipe("inspect", "a.mtx").stdout
    lines = lapipe("show", f"a.mtx{index}").stdout.splitlines()
    assert lines[1].split()[-1] == "-4]"
    assert lines[-2].split()[-1] == "5]]"
    assert lines[-1].startswith("least -4, greatest " + ("5" if index else "9, mean 6e-12"))


def test_only_headers_are_read_for_a_check(lapipe):
    with h5py.File(lapipe.folder / "in.h5", "w") as file:
        add_anndata(file, "x", untidy())["indices"][0] = 99
    output = {"file": "out.h5", "save": {"y": "x @ ones(8)"}}
    job = {"inputs": {"x": "in.h5:/x"}, "output": output}
    lapipe.check(job)
    assert "has the index 99" in lapipe.run(job, status=1).stderr
