"""The layouts that have a faster way of reading give what h5py gives."""

import h5py
import numpy as np
import pytest
from reading import assert_reads, assert_refused, create
from test_chunks import assert_as_h5py

VALUES = np.arange(12 * 6 * 600, dtype="f4").reshape(12, 6, 600)


def assert_whole_and_sliced(runner, names, box):
    with h5py.File(runner.folder / "in.h5", "a") as file:
        for name in names:
            file[f"{name}_box"] = file[name]
    sliced = {f"{name}_box": f"{name}_box[{box}]" for name in names}
    assert_as_h5py(runner, {name: name for name in names} | sliced)


@pytest.mark.threads
def test_narrow_and_small_chunks(device):
    values = np.arange(2500 * 7 * 330, dtype="f4").reshape(2500, 7, 330)
    with create(device) as file:
        file.create_dataset("series", data=values, chunks=(2500, 3, 4))
        file.create_dataset(
            "four_axes", data=values.reshape(2, 1250, 7, 330), chunks=(2, 1250, 2, 2)
        )
        small = file.create_dataset("small", (40, 7, 330), "f8", chunks=(1, 3, 4), compression=1)
        # Out of order in the file, and with a gap.
        small[20:] = values[20:40]
        small[:17] = values[:17]
    assert_whole_and_sliced(device, ["series", "four_axes", "small"], "1:, 1::2, 3:")


def test_large_compressed_chunk(lapipe):
    with create(lapipe) as file:
        file.create_dataset(
            "x", data=VALUES, chunks=(12, 1200, 600), maxshape=(None,) * 3, compression="lzf"
        )
    assert_whole_and_sliced(lapipe, ["x"], "1::2, 2:, 5:")


@pytest.fixture
def virtual(device):
    """Datasets of one shape in in.h5, of which the first four can be read from their sources."""
    with create(device, "sources.h5", userblock_size=512) as file:
        file["raw"] = VALUES
        file["swapped"] = (-VALUES).astype(">f4")
        file["wider"] = VALUES.astype("f8") / 3
        file.create_dataset("chunked", data=VALUES + 0.5, chunks=(5, 4, 70), compression=1)
        file.create_dataset("unwritten", VALUES.shape, "f4", chunks=(5, 4, 70), fillvalue=9)
        raw, swapped, wider, chunked, unwritten = (
            h5py.VirtualSource("sources.h5", name, VALUES.shape, file[name].dtype)
            for name in ["raw", "swapped", "wider", "chunked", "unwritten"]
        )
    at = np.s_
    mappings = {
        "whole": [(at[:], chunked)],
        "stepped": [(at[:4], raw[::3]), (at[4:10], chunked[1::2]), (at[10:], unwritten[:2])],
        "sideways": [(at[..., :300], chunked[..., 1::2]), (at[..., 300:], swapped[..., 7:307])],
        "frames": [(at[i], raw[11 - i]) for i in range(11)] + [(at[11], raw[3:9, 2])],
        "overlapping": [(at[:8], raw[:8]), (at[5:], swapped[:7])],
        "interleaved": [(at[::2], raw[:6]), (at[1::2], swapped[:6])],
        "reshaped": [(at[:2], raw[:4, :3]), (at[2:], swapped[2:])],
        "converted": [(at[:6], raw[:6]), (at[6:], wider[6:])],
    }
    with create(device) as file:
        for name, pairs in mappings.items():
            layout = h5py.VirtualLayout(VALUES.shape, "f4")
            for place, source in pairs:
                layout[place] = source
            file.create_virtual_dataset(name, layout)
    return list(mappings)


@pytest.mark.threads
def test_virtual_datasets(device, virtual):
    assert_whole_and_sliced(device, virtual, "1::2, 1:5, 3:590:7")


def test_joined_virtual_datasets(device, virtual):
    inputs = {"x": {"files": "in*.h5", "dataset": "sideways", "stack": 0}}
    device.run({"inputs": inputs, "output": {"file": "out.h5", "save": {"y": "x"}}}, "--no-sync")
    with h5py.File(device.folder / "in.h5") as file:
        np.testing.assert_array_equal(device.results()["y"], file["sideways"][()][None])


def test_an_index_of_three_levels_and_damage_to_it(lapipe):
    values = np.arange(80 * 900, dtype="f4").reshape(80, 900)
    with create(lapipe, userblock_size=512) as file:
        file.create_dataset("x", data=values, chunks=(2, 7))
    assert_reads(lapipe, values)
    path = lapipe.folder / "in.h5"
    whole = path.read_bytes()
    leaf = whole.rindex(b"TREE\1\0")
    for at, damage in [
        (0, b"TRUE"),
        (5, b"\1"),
        (6, b"\xff\xff"),
        (56, b"\x7f" * 8),
        (24, bytes(4)),
    ]:
        path.write_bytes(whole[: leaf + at] + damage + whole[leaf + at + len(damage) :])
        assert_refused(lapipe, "in.h5")
