"""Whichever way lapipe reads a dataset, it gives what H5Dread gives, which is what h5py calls."""

import io
import itertools
import os

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reading import create, job

SEEDS = range(int(os.environ.get("LAPIPE_RANDOM_JOBS", "8")))
TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16", "?"]
FILTERS = {
    "shuffle": lambda creation: creation.set_shuffle(),
    "gzip": lambda creation: creation.set_deflate(1),
    "lzf": lambda creation: creation.set_filter(h5py.h5z.FILTER_LZF, h5py.h5z.FLAG_OPTIONAL),
    "fletcher32": lambda creation: creation.set_fletcher32(),
}
# The library overlooks a chunk that comes out too short, as a damaged one of lzf may.
DAMAGED = [kind for kind in FILTERS if kind != "lzf"]


def random_values(rng, shape, dtype):
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return rng.integers(limits.min, min(limits.max, 2**63 - 1), shape, endpoint=True)
    values = rng.standard_normal(shape)
    if dtype.kind == "c":
        return values + 1j * rng.standard_normal(shape)
    return values > 0 if dtype.kind == "b" else values


def random_slices(rng, shape, steps):
    starts = [int(rng.integers(size)) for size in shape]
    return tuple(
        slice(start, int(rng.integers(start, size)) + 1, int(rng.choice(steps)))
        for start, size in zip(starts, shape, strict=True)
    )


def creation_with(filters):
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    for kind in filters:
        FILTERS[kind](creation)
    return creation


def random_chunks(rng, shape):
    # The axes that can grow decide which kind of index the chunks get.
    limits = tuple(None if rng.random() < 0.3 else size for size in shape)
    chunks = tuple(
        int(rng.integers(max(size // 12, 1), (limit or size + 3) + 1) / rng.choice([1, 3])) or 1
        for size, limit in zip(shape, limits, strict=True)
    )
    return {"chunks": chunks, "maxshape": limits}


def random_storage(rng, shape, dtype, raw_file):
    """Gives the options, and those of its filters that lapipe undoes itself."""
    layout = rng.choice(["contiguous", "compact", "external", "foreign"] + 9 * ["chunks"])
    if layout == "compact" and np.prod(shape) <= 3000:
        creation = creation_with([])
        creation.set_layout(h5py.h5d.COMPACT)
        return {"dcpl": creation}, []
    if layout == "external":
        offset = int(rng.integers(99))
        raw_file.write_bytes(bytes(offset + int(np.prod(shape)) * dtype.itemsize))
        return {"external": [(str(raw_file), offset, h5py.h5f.UNLIMITED)]}, []
    if layout == "foreign" and dtype.kind in "iu" and dtype.isnative:
        return {"scaleoffset": 0, "compression": 1, **random_chunks(rng, shape)}, []
    if layout != "chunks":
        return {}, []
    filters = list(rng.permutation(list(FILTERS))[: rng.integers(4)])
    creation = creation_with(filters)
    if rng.random() < 0.15:
        creation.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    return {"dcpl": creation, **random_chunks(rng, shape)}, filters


def skip_filters(rng, dataset, filters):
    """Stores a few chunks again, each with only some of the filters."""
    starts = [range(0, *sizes) for sizes in zip(dataset.shape, dataset.chunks, strict=True)]
    for corner in itertools.islice(itertools.product(*starts), 0, 12, 3):
        skipped = int(rng.integers(1 << len(filters)))
        kept = creation_with(kind for i, kind in enumerate(filters) if not skipped >> i & 1)
        values = random_values(rng, dataset.chunks, dataset.dtype).astype(dataset.dtype)
        with h5py.File(io.BytesIO(), "w") as scratch:
            twin = scratch.create_dataset("x", data=values, chunks=values.shape, dcpl=kept)
            scratch.flush()
            declined, stored = twin.id.read_direct_chunk((0,) * values.ndim)
        # lzf leaves out what it cannot shrink.
        skipped |= 1 << filters.index("lzf") if declined else 0
        # The library keeps the old mask if the length stays the same.
        dataset.id.write_direct_chunk(corner, stored + b"?")
        dataset.id.write_direct_chunk(corner, stored, filter_mask=skipped)


def add_random_dataset(rng, file, name, longest, folder):
    rank = int(rng.integers(1, 5))
    shape = tuple(int(size) for size in rng.integers(1, longest ** (1 / rank) + 1, rank))
    dtype = np.dtype(rng.choice(["<", ">"]) + rng.choice(TYPES))
    options, filters = random_storage(rng, shape, dtype, folder / f"{name}.raw")
    if dtype.kind in "iuf" and rng.random() < 0.5:
        options["fillvalue"] = 7
    dataset = file.create_dataset(name, shape, dtype, **options)
    values = random_values(rng, shape, dtype).astype(dtype)
    written = random_slices(rng, shape, [1]) if rng.random() < 0.2 else ...
    if rng.random() < 0.95:
        dataset[written] = values[written]
    if filters and rng.random() < 0.4:
        file.flush()
        skip_filters(rng, dataset, filters)
    return dataset


def add_random_way(rng, file, dataset):
    """Makes in.h5 lead to a dataset of data.h5, and gives what holds the attributes."""
    name = dataset.name[1:]
    if rng.random() < 0.85:
        file[name] = h5py.ExternalLink("data.h5", name)
        return dataset
    layout = h5py.VirtualLayout(dataset.shape, dataset.dtype)
    part = random_slices(rng, dataset.shape, [1, 2])
    layout[part] = h5py.VirtualSource("data.h5", name, dataset.shape)[part]
    mapped = np.zeros(dataset.shape, bool)
    mapped[part] = True
    file[f"/mapped/{name}"] = mapped
    return file.create_virtual_dataset(name, layout)


def meant_by(dataset):
    stored = dataset[()]
    values = stored
    if "scale_factor" in dataset.attrs:
        values = stored.astype("f8") * dataset.attrs["scale_factor"]
        values[stored == dataset.attrs["_FillValue"]] = -1
    if dataset.is_virtual:
        values = np.where(dataset.file["mapped"][dataset.name[1:]], values, np.int8(-1))
    return values.T if "lapipe_order" in dataset.attrs else values


@pytest.mark.parametrize("seed", SEEDS)
def test_random_datasets(device, seed):
    rng = np.random.default_rng(seed)
    options = {"libver": ["earliest", "v110"][seed % 2], "userblock_size": [0, 512, 4096][seed % 3]}
    with create(device, "data.h5", **options) as data, create(device) as file:
        for i in range(40):
            dataset = add_random_dataset(
                rng, data, f"x{i}", 3000 if i else 3_000_000, device.folder
            )
            marked = add_random_way(rng, file, dataset)
            if rng.random() < 0.3:
                marked.attrs["lapipe_order"] = "column"
            if dataset.dtype.kind in "iuf" and rng.random() < 0.3:
                marked.attrs.update(scale_factor=0.3, _FillValue=np.array(7, dataset.dtype))
    inputs, save, expected = {}, {}, {}
    with h5py.File(device.folder / "in.h5") as file:
        for name in sorted(file.keys() - {"mapped"}):
            values = meant_by(file[name])
            parts = random_slices(rng, values.shape, [1, 1, 2, 3, 7, 50]) * (rng.random() < 0.6)
            subscripts = ", ".join(f"{part.start}:{part.stop}:{part.step}" for part in parts)
            inputs[name] = {"file": "in.h5", "dataset": name, "missing": -1}
            save[name], expected[name] = f"{name}[{subscripts or '...'}]", values[parts]
    device.run(
        {"inputs": inputs, "output": {"file": "out.h5", "save": save}},
        "--no-sync",
        *(["--devices", "0", "--memory", "2MiB"] if seed % 5 == 4 else []),
        env={"LAPIPE_SHUFFLE": str(seed)} if seed % 4 > 1 else {},
    )
    results = device.results()
    for name, values in expected.items():
        assert results[name].shape == values.shape, name
        assert_array_equal(results[name], values, name)


def read_or_none(path):
    try:
        with h5py.File(path) as file:
            return file["x"][()]
    except OSError:
        return None


@pytest.mark.parametrize("seed", SEEDS)
def test_random_damage_is_an_error_wherever_the_library_finds_one(lapipe, seed):
    rng = np.random.default_rng(seed)
    path = lapipe.folder / "in.h5"
    for filters in itertools.islice(itertools.permutations(DAMAGED, 1 + seed % 3), seed % 2, 6, 2):
        shape = tuple(int(size) for size in rng.integers(5, 40, 2))
        values = rng.integers(0, 9, shape).astype(rng.choice(["u1", ">i2", "f4", "c16"]))
        with create(lapipe, libver=["earliest", "v110"][seed % 2], userblock_size=512) as file:
            options = {"dcpl": creation_with(filters), **random_chunks(rng, shape)}
            dataset = file.create_dataset("x", data=values, **options)
            file.flush()
            stored = dataset.id.read_direct_chunk((0, 0))[1]
            damaged = bytearray(stored)
            damaged[rng.integers(len(stored))] ^= 1 << int(rng.integers(8))
            dataset.id.write_direct_chunk((0, 0), bytes(damaged))
        for length in (path.stat().st_size, rng.integers(path.stat().st_size)):
            os.truncate(path, length)
            expected = read_or_none(path)
            done = lapipe.run(job(), "--no-sync", status=int(expected is None))
            if expected is None:
                assert "in.h5" in done.stderr
            else:
                assert_array_equal(lapipe.results()["x"], expected)
