"""Chunks compressed with zstd, lz4 and blosc, which the tests make with those libraries."""

import ctypes
import ctypes.util
import struct

import h5py
import numpy as np
import pytest
from reading import assert_all_read, assert_refused, create, needs

VALUES = np.arange(6000.0).reshape(60, 100) // 7
VALUES[30:] = np.random.default_rng(0).integers(0, 2**62, (30, 100)).view("f8")  # does not shrink
ROWS = 20


def compress(library, function, arguments):
    room = ctypes.create_string_buffer(1 << 16)
    call = getattr(ctypes.CDLL(ctypes.util.find_library(library)), function)
    length = call(*arguments(room, ctypes.c_size_t(len(room))))
    assert length > 0
    return room.raw[:length]


def zstd(data):
    size = ctypes.c_size_t(len(data))
    return compress("zstd", "ZSTD_compress", lambda *room: (*room, data, size, 3))


def blosc(data):
    sizes = ctypes.c_size_t(8), ctypes.c_size_t(len(data))
    rest = b"lz4", ctypes.c_size_t(0), 1
    return compress("blosc", "blosc_compress_ctx", lambda *room: (5, 2, *sizes, data, *room, *rest))


def lz4(data, block_bytes=3000):
    def framed(block):
        packed = compress(
            "lz4", "LZ4_compress_default", lambda room, size: (block, room, len(block), size.value)
        )
        stored = packed if len(packed) < len(block) else block
        return struct.pack(">I", len(stored)) + stored

    blocks = (data[at : at + block_bytes] for at in range(0, len(data), block_bytes))
    return struct.pack(">QI", len(data), block_bytes) + b"".join(map(framed, blocks))


CODECS = pytest.mark.parametrize(
    ("number", "encode"),
    [
        pytest.param(number, encode, marks=needs(encode.__name__), id=encode.__name__)
        for number, encode in [(32015, zstd), (32004, lz4), (32001, blosc)]
    ],
)


@pytest.fixture(autouse=True)
def no_plugins(monkeypatch):
    monkeypatch.setenv("HDF5_PLUGIN_PRELOAD", "::")


def write(file, name, number, encode):
    options = {"chunks": (ROWS, 100), "compression": number, "allow_unknown_filter": True}
    dataset = file.create_dataset(name, VALUES.shape, "f8", **options)
    for row in range(0, len(VALUES), ROWS):
        dataset.id.write_direct_chunk((row, 0), encode(VALUES[row : row + ROWS].tobytes()))
    return dataset


@CODECS
def test_on_the_threads_and_through_the_library(lapipe, number, encode):
    with create(lapipe) as file:
        layout = h5py.VirtualLayout((60, 50), "f8")
        layout[...] = h5py.VirtualSource(write(file, "threads", number, encode))[:, ::2]
        file.create_virtual_dataset("library", layout)
    assert_all_read(lapipe, {"threads": VALUES, "library": VALUES[:, ::2]})


@CODECS
def test_damaged_chunks(lapipe, number, encode):
    for damage, phrase in [
        (lambda data: encode(data)[:-9], "does not decompress"),
        (lambda data: encode(data)[:5], "does not decompress"),
        (lambda data: encode(2 * data), "does not decompress"),
        (lambda data: encode(data[:800]), "wrong length"),
    ]:
        with create(lapipe) as file:
            write(file, "x", number, damage)
        assert_refused(lapipe, phrase)
