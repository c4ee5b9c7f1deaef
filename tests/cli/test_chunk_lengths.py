"""A chunk index of HDF5's oldest kind has no checksum, and the library trusts its lengths."""

import struct

import h5py
import numpy as np
import pytest
from reading import assert_reads, assert_refused, create

VALUES = np.arange(4000) * 7919 % 1000 + 1


def add_chunked(file, name, dtype="i4", **filters):
    if filters.pop("nbit", False):
        stored = h5py.h5t.STD_I32LE.copy()
        stored.set_precision(20)
        creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        creation.set_chunk((50,))
        creation.set_filter(h5py.h5z.FILTER_NBIT)
        h5py.h5d.create(file.id, name.encode(), stored, h5py.h5s.create_simple((4000,)), creation)
        file[name][:] = VALUES
    else:
        file.create_dataset(name, data=VALUES.astype(dtype), chunks=(50,), **filters)


@pytest.mark.parametrize("is_virtual", [False, True])
@pytest.mark.parametrize(
    "storage",
    [
        {},
        {"shuffle": True},
        {"compression": "gzip"},
        {"compression": "lzf", "shuffle": True},
        {"scaleoffset": 0},
        {"scaleoffset": 0, "compression": "lzf"},
        {"scaleoffset": 32},
        {"nbit": True},
    ],
    ids=lambda storage: "-".join(storage) or "plain",
)
def test_a_length_that_cannot_be_right_is_refused(lapipe, storage, is_virtual):
    with create(lapipe, userblock_size=512) as file:
        add_chunked(file, "source" if is_virtual else "x", **storage)
        if is_virtual:
            layout = h5py.VirtualLayout(VALUES.shape, "i8")
            layout[:] = h5py.VirtualSource(".", "source", VALUES.shape)
            file.create_virtual_dataset("x", layout)
    assert_reads(lapipe, VALUES.astype("i8" if is_virtual else "i4"))
    path = lapipe.folder / "in.h5"
    whole = path.read_bytes()
    key = whole.rindex(b"TREE\1\0") + 24
    length, skipped = struct.unpack_from("<II", whole, key)
    damages = [(0, skipped), (length // 2, skipped)] + [(length, 255)] * (length != 200)
    for damage in damages:
        path.write_bytes(whole[:key] + struct.pack("<II", *damage) + whole[key + 8 :])
        assert_refused(lapipe, "cannot read ")
        lapipe("show", "in.h5:/x[49:]", status=1)
